//! The one error type, and the exit status that each kind of error earns.

use std::fmt::Display;
use std::io;
use std::path::Path;

/// A result with rowgauge's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why something could not be done. The message is written for the user and holds no password.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Bad usage or bad input.
    #[error("{0}")]
    Input(String),
    /// The database refused a statement or a value. The connection is still usable.
    #[error("{0}")]
    Rejected(String),
    /// The database ended this transaction to let another go on.
    #[error("{0}")]
    Deadlock(String),
    /// The work could not run or could not finish: a server, a disk or a privilege was lacking.
    #[error("{0}")]
    Unavailable(String),
    /// A statement passed its timeout, and was cancelled.
    #[error("{0}")]
    TimedOut(String),
    /// Whoever was reading the output has stopped.
    #[error("the output was closed")]
    ClosedPipe,
    /// Ctrl-C, or another request to end.
    #[error("interrupted")]
    Interrupted,
}

impl Error {
    /// The exit status of the `rowgauge` command for this error.
    pub fn status(&self) -> u8 {
        match self {
            Error::ClosedPipe => 0,
            Error::Input(_) | Error::Rejected(_) => 2,
            Error::Deadlock(_) | Error::Unavailable(_) | Error::TimedOut(_) => 3,
            Error::Interrupted => 130,
        }
    }

    /// Puts `place` before the message.
    pub(crate) fn at(self, place: impl Display) -> Error {
        match self {
            Error::Input(message) => Error::Input(format!("{place}: {message}")),
            Error::Rejected(message) => Error::Rejected(format!("{place}: {message}")),
            Error::Unavailable(message) => Error::Unavailable(format!("{place}: {message}")),
            other => other,
        }
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Error {
        use io::ErrorKind::*;
        match error.kind() {
            BrokenPipe => Error::ClosedPipe,
            NotFound | PermissionDenied | NotADirectory | IsADirectory | AlreadyExists | ReadOnlyFilesystem
            | InvalidFilename => Error::Input(error.to_string()),
            _ => Error::Unavailable(error.to_string()),
        }
    }
}

/// Names the file that an operation failed on.
pub(crate) trait OnPath<T> {
    fn on(self, verb: &str, path: &Path) -> Result<T>;
}

impl<T, E: Into<Error>> OnPath<T> for Result<T, E> {
    fn on(self, verb: &str, path: &Path) -> Result<T> {
        self.map_err(|error| error.into().at(format_args!("cannot {verb} {}", path.display())))
    }
}

/// Returns an [`Error::Input`].
macro_rules! refuse {
    ($($message:tt)*) => { return Err($crate::error::Error::Input(format!($($message)*))) };
}
pub(crate) use refuse;

/// The error for a name that is not among `known`.
pub(crate) fn unknown<S: AsRef<str>>(what: &str, name: &str, known: impl IntoIterator<Item = S>) -> Error {
    let known: Vec<_> = known.into_iter().map(|name| name.as_ref().to_owned()).collect();
    Error::Input(format!("unknown {what} `{name}`; choose from: {}", known.join(", ")))
}
