//! The one error type, and the exit status for each kind of error.

use std::fmt::{self, Display};
use std::io;
use std::ops::Deref;
use std::path::Path;

/// A result with rowgauge's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

type Source = Box<dyn std::error::Error + Send + Sync>;

/// Why something could not be done. The message is written for the user and holds no password.
///
/// ```
/// let error = rowgauge_io::Error::input("the feed has no prices");
/// assert_eq!((error.status(), error.line()), (2, None));
/// ```
#[derive(Debug)]
#[non_exhaustive]
pub enum Error {
    /// Bad usage or bad input.
    Input(Details),
    /// The database refused a statement or a value. The connection is still usable.
    Rejected(Details),
    /// The database ended this transaction to let another go on.
    Deadlock(Details),
    /// The work could not run or could not finish: a server, a disk or a privilege was lacking.
    Unavailable(Details),
    /// A statement passed its timeout, and was cancelled.
    TimedOut(Details),
    /// Whoever was reading the output has stopped.
    ClosedPipe,
    /// Ctrl-C, or another request to end.
    Interrupted,
}

/// An error's message, as which it dereferences, and what [`Error`]'s methods tell about its cause.
#[derive(Debug)]
pub struct Details(Box<Fields>);

#[derive(Debug, Default)]
struct Fields {
    message: String,
    source: Option<Source>,
    line: Option<u64>,
    column: Option<String>,
    sqlstate: Option<String>,
}

impl<T: Into<String>> From<T> for Details {
    fn from(message: T) -> Details {
        Details(Box::new(Fields { message: message.into(), ..Fields::default() }))
    }
}

impl Details {
    /// Another message for the same cause.
    pub(crate) fn reworded(mut self, message: &str) -> Details {
        self.0.message = message.to_owned();
        self
    }
}

impl Deref for Details {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0.message
    }
}

impl Display for Details {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self)
    }
}

macro_rules! with_details {
    ($details:pat) => {
        Error::Input($details)
            | Error::Rejected($details)
            | Error::Deadlock($details)
            | Error::Unavailable($details)
            | Error::TimedOut($details)
    };
}

impl Error {
    /// An [`Error::Input`].
    pub fn input(message: impl Into<Details>) -> Error {
        Error::Input(message.into())
    }

    /// An [`Error::Rejected`].
    pub fn rejected(message: impl Into<Details>) -> Error {
        Error::Rejected(message.into())
    }

    /// An [`Error::Unavailable`].
    pub fn unavailable(message: impl Into<Details>) -> Error {
        Error::Unavailable(message.into())
    }

    /// Keeps the error that caused this one, as its [`source`](std::error::Error::source).
    #[must_use]
    pub fn caused_by(self, source: impl Into<Source>) -> Error {
        self.change(|fields| fields.source = Some(source.into()))
    }

    /// The exit status of the `rowgauge` command for this error.
    pub fn status(&self) -> u8 {
        match self {
            Error::ClosedPipe => 0,
            Error::Input(_) | Error::Rejected(_) => 2,
            Error::Deadlock(_) | Error::Unavailable(_) | Error::TimedOut(_) => 3,
            Error::Interrupted => 130,
        }
    }

    /// The line of the file at fault, counted from 1.
    pub fn line(&self) -> Option<u64> {
        self.fields()?.line
    }

    /// The name of the column whose value is at fault.
    pub fn column(&self) -> Option<&str> {
        self.fields()?.column.as_deref()
    }

    /// The server's five-character code, such as `23505`. SQLite has none.
    pub fn sqlstate(&self) -> Option<&str> {
        self.fields()?.sqlstate.as_deref()
    }

    /// Puts `place` before the message.
    #[doc(hidden)]
    pub fn at(self, place: impl Display) -> Error {
        self.change(|fields| fields.message = format!("{place}: {}", fields.message))
    }

    /// Records where in a file it is. The message says so itself.
    #[doc(hidden)]
    pub fn located(self, line: Option<u64>, column: Option<&str>) -> Error {
        self.change(|fields| (fields.line, fields.column) = (line, column.map(str::to_owned)))
    }

    pub(crate) fn with_sqlstate(self, sqlstate: Option<&str>) -> Error {
        self.change(|fields| fields.sqlstate = sqlstate.map(str::to_owned))
    }

    fn fields(&self) -> Option<&Fields> {
        if let with_details!(details) = self { Some(&details.0) } else { None }
    }

    fn change(mut self, change: impl FnOnce(&mut Fields)) -> Error {
        if let with_details!(details) = &mut self {
            change(&mut details.0);
        }
        self
    }
}

impl Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            with_details!(details) => details,
            Error::ClosedPipe => "the output was closed",
            Error::Interrupted => "interrupted",
        })
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.fields()?.source.as_deref()?)
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Error {
        use io::ErrorKind::*;
        match error.kind() {
            BrokenPipe => Error::ClosedPipe,
            NotFound | PermissionDenied | NotADirectory | IsADirectory | AlreadyExists | ReadOnlyFilesystem
            | InvalidFilename => Error::input(error.to_string()),
            _ => Error::unavailable(error.to_string()),
        }
        .caused_by(error)
    }
}

/// Names the file that an operation failed on.
pub trait OnPath<T> {
    fn on(self, verb: &str, path: &Path) -> Result<T>;
}

impl<T, E: Into<Error>> OnPath<T> for Result<T, E> {
    fn on(self, verb: &str, path: &Path) -> Result<T> {
        self.map_err(|error| error.into().at(format_args!("cannot {verb} {}", path.display())))
    }
}

/// Returns an [`Error::Input`].
#[doc(hidden)]
#[macro_export]
macro_rules! refuse {
    ($($message:tt)*) => { return Err($crate::Error::input(format!($($message)*))) };
}
pub use refuse;

/// Returns an [`Error::Input`] about a line of a file.
macro_rules! refuse_line {
    ($line:expr, $($message:tt)*) => {
        return Err($crate::Error::input(format!("line {}: {}", $line, format_args!($($message)*))).located(Some($line), None))
    };
}
pub(crate) use refuse_line;

/// The error for a name that is not among `known`.
pub fn unknown<S: AsRef<str>>(what: &str, name: &str, known: impl IntoIterator<Item = S>) -> Error {
    let known: Vec<_> = known.into_iter().map(|name| name.as_ref().to_owned()).collect();
    Error::input(format!("unknown {what} `{name}`; choose from: {}", known.join(", ")))
}
