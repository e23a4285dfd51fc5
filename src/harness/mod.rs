//! The library's face: compare, check, profile and the criterion bridge.

mod bench;
pub mod check;
pub mod options;
mod plan;
pub mod session;

use std::io::IsTerminal;
use std::process::ExitCode;
use std::sync::Arc;

use clap::Parser;
use rowgauge_io::error::{Error, Result, refuse};
use rowgauge_io::row::{Reader, Writer};

use self::options::Options;
use self::session::{DEFAULT_REPORT, Session};
use crate::job::{AnyResult, Code, Job, Strategy, Task};
use crate::report::{self, Format};
use crate::results::{Destination, Growth, Metric, Results};
use crate::trial::child;

/// Measures your own Rust code, alone or beside the built-in strategies.
///
/// Each trial runs this program again, up to this harness. So register the same strategies each time, and do no work
/// before it that must not be repeated. It works in `main`, under `cargo bench`, and in a `#[test]`.
///
/// ```no_run
/// use rowgauge::{Growth, Harness, Metric, Transfer};
///
/// #[global_allocator]
/// static ALLOCATOR: rowgauge::Allocator = rowgauge::Allocator;
///
/// Harness::new()
///     .function("mine", |task| {
///         Transfer::from(task.cursor()?).to(&mut task.csv()?)?;
///         Ok(())
///     })
///     .expect(Metric::Heap, Growth::Flat)
///     .check()?
///     .assert_passed();
/// # Ok::<(), rowgauge::Error>(())
/// ```
#[derive(Clone, Default)]
#[must_use = "a harness does nothing until it is run"]
pub struct Harness {
    job: Job,
    functions: Vec<Strategy>,
    arguments: Vec<String>,
    unreadable: Option<String>,
}

impl Harness {
    /// A harness for the export job, on the dataset `people` in a scratch SQLite file.
    pub fn new() -> Harness {
        Harness::default()
    }

    /// Measures another job.
    pub fn job(self, job: Job) -> Harness {
        Harness { job, ..self }
    }

    /// Adds a function that does the whole job. For an export, it writes CSV to [`Task::out`].
    pub fn function(mut self, name: &str, run: impl Fn(&Task) -> AnyResult + 'static) -> Harness {
        let (name, does) = (name.to_owned(), "A Rust function of this program.".to_owned());
        self.functions.push(Strategy {
            name,
            does,
            choose: "",
            code: Code::Function(Arc::new(run)),
            destination: Destination::File,
            needs: &[],
        });
        self
    }

    /// Adds an export that joins your reader to our CSV writer.
    pub fn reader<R: Reader>(self, name: &str, open: impl Fn(&Task) -> AnyResult<R> + 'static) -> Harness {
        self.function(name, move |task| Ok(task.pump(open(task)?, task.csv()?)?))
    }

    /// Adds an export that joins our cursor to your writer.
    pub fn writer<W: Writer>(self, name: &str, open: impl Fn(&Task) -> AnyResult<W> + 'static) -> Harness {
        self.function(name, move |task| Ok(task.pump(task.cursor()?, open(task)?)?))
    }

    /// Adds built-in strategies. With none of your own and none named, all of them run.
    pub fn built_in<'a>(self, names: impl IntoIterator<Item = &'a str>) -> Harness {
        names.into_iter().fold(self, |harness, name| harness.option("strategy", name))
    }

    /// Fixes the sizes. Without it, they double until the growth is known.
    pub fn rows(self, sizes: impl IntoIterator<Item = u64>) -> Harness {
        sizes.into_iter().fold(self, |harness, rows| harness.option("rows", rows))
    }

    /// Has [`Harness::check`] require at most this growth.
    pub fn expect(self, metric: Metric, at_most: Growth) -> Harness {
        self.option("expect", format!("{metric}={at_most}"))
    }

    /// Sets any option of `rowgauge check` that takes a value, such as `("dataset", "orders")`.
    pub fn option(mut self, name: &str, value: impl std::fmt::Display) -> Harness {
        self.arguments.push(format!("--{name}={value}"));
        self
    }

    /// Sets options as they are written on the command line, such as `--forecast 5M --budget 128MiB --churn`.
    pub fn options(mut self, line: &str) -> Harness {
        match shell_words::split(line) {
            Ok(words) => self.arguments.extend(words),
            Err(error) => self.unreadable = Some(format!("the options cannot be read: {error}")),
        }
        self
    }

    fn parsed(&self) -> Result<Options> {
        self.unreadable.clone().map_or(Ok(()), |reason| Err(Error::input(reason)))?;
        Options::try_parse_from(&self.arguments).map_err(|error| {
            Error::input(rowgauge_io::text::secret::redact(
                error.to_string().lines().next().unwrap_or_default().trim_start_matches("error: "),
            ))
        })
    }

    fn session(&self, options: Options, shows_progress: bool) -> Result<Session> {
        Session::open(self.job, options, &self.functions, &std::env::args().collect::<Vec<_>>(), shows_progress)
    }

    /// Runs `work`, unless this process is a trial.
    fn run(&self, work: impl FnOnce(Options) -> Result<Results>) -> Result<Results> {
        let result = child::serve(&self.functions).unwrap_or_else(|| work(self.parsed()?));
        child::note_returned(&result);
        result
    }

    /// Sweeps, verifies and forecasts. It writes files only if the option `report` names a folder.
    pub fn compare(&self) -> Result<Results> {
        self.run(|options| {
            if !options.gate.is_empty() {
                refuse!("this harness has something to check, which only `check` and `bench` do");
            }
            self.session(options, std::io::stdout().is_terminal())?.compare()
        })
    }

    /// Runs the gate. A failed check is in the results, and not an error: see [`Results::assert_passed`].
    pub fn check(&self) -> Result<Results> {
        self.run(|mut options| {
            let baseline = check::prepare(self.job, &mut options, !self.functions.is_empty())?;
            self.session(options, false)?.check(baseline)
        })
    }

    /// Runs one trial of one strategy under dhat, prints its call sites, and writes `dhat-heap.json`.
    pub fn profile(&self, strategy: &str) -> Result<Results> {
        self.run(|mut options| {
            let functions = self.functions.iter().filter(|function| function.name == strategy).cloned().collect();
            let only = Harness { functions, ..self.clone() };
            options.what.strategies.command.clear();
            options.what.strategies.strategy =
                only.functions.is_empty().then(|| strategy.to_owned()).into_iter().collect();
            options.what.trials.rows = options.what.trials.rows.pop().into_iter().collect();
            let session = only.session(options, false)?;
            let outline = session.outline.clone();
            let (profiled, file) = session.profile()?;
            println!("{}\nFor the DHAT viewer: {}", report::render_profile(&profiled), file.display());
            Ok(Results { strategies: vec![profiled], ..outline })
        })
    }

    /// Runs the trials under criterion, with peak heap from dhat, then prints the report and writes it.
    /// Return it from the `main` of a bench with `harness = false`.
    pub fn bench(&self) -> ExitCode {
        let ran = self.run(|mut options| {
            let page = options.what.trials.report.get_or_insert(DEFAULT_REPORT.into()).join("index.html");
            let gated = !options.gate.is_empty() || options.forecast.budget.is_some();
            let baseline =
                gated.then(|| check::prepare(self.job, &mut options, !self.functions.is_empty())).transpose()?;
            let Some(results) = self.session(options, false)?.bench(baseline)? else { return Ok(Results::default()) };
            println!("{}", results.render(Format::Terminal, None)?);
            eprintln!("Report: {}", page.display());
            Ok(results)
        });
        ExitCode::from(match ran {
            Ok(results) if results.strategies.is_empty() => 0,
            Ok(results) => results.status(),
            Err(error) => {
                eprintln!("error: {error}");
                error.status()
            }
        })
    }
}
