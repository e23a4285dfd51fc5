//! The library's face: compare, check, profile and the criterion bridge.

mod against;
mod bench;
mod check;
mod explain;
mod plan;
mod session;
mod setters;

use std::fmt;
use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;

use rowgauge_io::error::{Error, Result, refuse};

use self::session::Session;
use crate::config::Config;
use crate::job::Strategy;
use crate::report::{self, Format};
use crate::results::Results;
use crate::trial::child;

pub const DEFAULT_REPORT: &str = "reports/latest";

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
    config: Config,
    functions: Vec<Strategy>,
    /// Why the first option that could not be set could not be.
    bad_option: Option<String>,
    /// What a reader would type to repeat the run, if this is the `rowgauge` command.
    command_line: Option<Vec<String>>,
}

/// The settings are left out, since they may hold passwords.
impl fmt::Debug for Harness {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let functions: Vec<_> = self.functions.iter().map(|function| &function.name).collect();
        formatter
            .debug_struct("Harness")
            .field("job", &self.config.job)
            .field("functions", &functions)
            .finish_non_exhaustive()
    }
}

impl Harness {
    /// A harness for the export job, on the dataset `people` in a scratch SQLite file.
    pub fn new() -> Harness {
        Harness::default()
    }

    pub(crate) fn of_command_line(config: Config, words: Vec<String>) -> Harness {
        Harness { config, command_line: Some(words), ..Harness::default() }
    }

    /// How results are printed.
    pub(crate) fn format(&self) -> Format {
        if self.config.details { Format::Details } else { Format::Terminal }
    }

    /// The report's HTML page.
    pub(crate) fn page(&self) -> PathBuf {
        self.config.report.clone().unwrap_or(DEFAULT_REPORT.into()).join("index.html")
    }

    fn session(&self, config: Config, functions: &[Strategy], shows_progress: bool) -> Result<Session> {
        let command = self.command_line.clone().unwrap_or_else(|| std::env::args().collect());
        let mut session = Session::open(config, functions, &command, shows_progress || self.command_line.is_some())?;
        session.sweep.prints_sizes = self.command_line.is_some() && !std::io::stderr().is_terminal();
        Ok(session)
    }

    /// Runs `work`, unless this process is a trial.
    fn run(&self, work: impl FnOnce(Config) -> Result<Results>) -> Result<Results> {
        let result = child::serve(&self.functions).unwrap_or_else(|| match &self.bad_option {
            Some(reason) => Err(Error::input(reason)),
            None => self.config.validate().and_then(|()| work(self.config.clone())),
        });
        child::note_returned(&result);
        result
    }

    /// Sweeps, verifies and forecasts. It writes files only if [`Harness::report`] names a folder.
    pub fn compare(&self) -> Result<Results> {
        self.run(|config| {
            if config.has_gate_options() {
                refuse!("this harness has something to check, which only `check` and `bench` do");
            }
            self.session(config, &self.functions, std::io::stdout().is_terminal())?.compare()
        })
    }

    /// Runs the gate. A failed check is in the results, and not an error: see [`Results::assert_passed`].
    pub fn check(&self) -> Result<Results> {
        self.run(|mut config| {
            let baseline = check::prepare(&mut config, !self.functions.is_empty())?;
            self.session(config, &self.functions, false)?.check(baseline)
        })
    }

    /// Runs one trial of one strategy under dhat, prints its call sites, and writes `dhat-heap.json`.
    pub fn profile(&self, strategy: &str) -> Result<Results> {
        let (results, file) = self.run_profile(strategy)?;
        println!("{}\nFor the DHAT viewer: {}", report::render_profile(&results.strategies[0]), file.display());
        Ok(results)
    }

    /// Also returns where dhat's file is.
    pub(crate) fn run_profile(&self, strategy: &str) -> Result<(Results, PathBuf)> {
        let file = self.page().with_file_name(report::files::PROFILE.name);
        let results = self.run(|mut config| {
            let functions: Vec<_> =
                self.functions.iter().filter(|function| function.name == strategy).cloned().collect();
            config.command.clear();
            config.strategy = functions.is_empty().then(|| strategy.to_owned()).into_iter().collect();
            config.report.get_or_insert(DEFAULT_REPORT.into());
            self.session(config, &functions, false)?.profile(&file)
        })?;
        Ok((results, file))
    }

    /// The statements and lines of the one command.
    pub(crate) fn profile_lines(&self) -> Result<Results> {
        self.run(|config| self.session(config, &[], false)?.profile_lines())
    }

    /// Runs the trials under criterion, with peak heap from dhat, then prints the report and writes it.
    /// Return it from the `main` of a bench with `harness = false`.
    pub fn bench(&self) -> ExitCode {
        let ran = self.run(|mut config| {
            if config.against.is_some() {
                refuse!("--against belongs to `check`; criterion has baselines of its own");
            }
            config.report.get_or_insert(DEFAULT_REPORT.into());
            let gate =
                config.has_checks().then(|| check::prepare(&mut config, !self.functions.is_empty())).transpose()?;
            let session = self.session(config, &self.functions, false)?;
            let Some(results) = session.bench(gate)? else { return Ok(Results::default()) };
            println!("{}", results.render(self.format(), None)?);
            eprintln!("Report: {}", self.page().display());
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
