//! `rowgauge check`

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use clap::Args;
use rowgauge_io::error::{Error, OnPath, Result, refuse, unknown};
use rowgauge_io::files::overwrite::{self, Replaces};

use super::config::{Config, ConfigOption};
use super::{Command, print, say};
use crate::harness::check::prepare;
use crate::harness::options::{ForecastOptions, GateOptions, Options, What};
use crate::harness::session::{DEFAULT_REPORT, Session};
use crate::job::Job;
use crate::report::{self, Format};

/// Gate CI: fail when memory or database work grows in a way that it should not.
#[derive(Args)]
#[command(after_help = "\
Examples:
  rowgauge check --command 'php dump.php {db} {out}' --expect rss=flat --expect db_work=linear
  rowgauge check --strategy keyset --forecast 5M --budget 128MiB
  rowgauge check --strategy cursor,keyset --save-baseline baseline.json
  rowgauge check --baseline baseline.json --tolerance heap=5%
  rowgauge check                    # every check in rowgauge.toml")]
pub struct Check {
    /// [default: export]
    #[arg(ignore_case = true)]
    job: Option<Job>,
    #[command(flatten)]
    what: What,
    #[command(flatten)]
    forecast: ForecastOptions,
    #[command(flatten)]
    gate: GateOptions,
    #[command(flatten)]
    config: ConfigOption,
    /// Runs only these of the file's named checks.
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    only: Vec<String>,
}

impl Check {
    pub fn run(self, words: &[String]) -> Result<u8> {
        summary_path().map_or(Ok(()), |path| overwrite::check(&path, Replaces::AnyFile, &[]))?;
        let config = self.config.load()?;
        let mut names = config.check_names();
        if let Some(name) = self.only.iter().find(|name| !names.contains(&name.as_str())) {
            return Err(unknown("check", name, names));
        }
        // A command line that says what to run and what to check is a check of its own.
        let asked = &self.what.strategies;
        let says_what =
            (!self.gate.is_empty() || self.forecast.budget.is_some()) && asked.strategy.len() + asked.command.len() > 0;
        names.retain(|name| if self.only.is_empty() { !says_what } else { self.only.iter().any(|only| only == name) });
        match names.len() {
            0 => return run_one(&config, words, None),
            2.. if self.gate.save_baseline.is_some() => {
                refuse!("--save-baseline writes one check's baseline; name one with --only")
            }
            _ => {}
        }
        let mut statuses = Vec::new();
        for name in names {
            statuses.push(match run_one(&config, words, Some(name)) {
                Err(Error::Interrupted) => return Err(Error::Interrupted),
                Err(error) => {
                    say(&format!("error: check `{name}`: {error}"));
                    error.status()
                }
                Ok(status) => status,
            });
        }
        // A finding outranks a check that could not run.
        Ok(statuses.into_iter().filter(|&status| status > 0).min().unwrap_or(0))
    }
}

fn run_one(config: &Config, words: &[String], name: Option<&str>) -> Result<u8> {
    measure(config, words, name).or_else(|error| {
        append_summary(&format!(
            "**The check {} could not run. The job's log says why.**\n",
            name.unwrap_or_default()
        ))?;
        Err(error)
    })
}

fn measure(config: &Config, words: &[String], name: Option<&str>) -> Result<u8> {
    let (Command::Check(check), words) = config.apply(words, name)? else { unreachable!("the same words were parsed") };
    let (job, mut options) =
        (check.job.unwrap_or_default(), Options { what: check.what, forecast: check.forecast, gate: check.gate });
    let folder = options.what.trials.report.get_or_insert(DEFAULT_REPORT.into());
    folder.extend(name);
    report::files::remove_gate_files(folder);
    let page = folder.join("index.html");
    let baseline = prepare(job, &mut options, false)?;
    let saving = options.gate.save_baseline.clone();
    let results = Session::open(job, options, &[], &words, true)?.check(baseline)?;
    print(&results.render(Format::Terminal, None)?)?;
    say(&format!("\nReport: {}{}", page.display(), if name.is_some() { "\n" } else { "" }));
    if let Some(path) = saving {
        say(&if results.status() == 0 {
            format!("Saved the baseline {}.", path.display())
        } else {
            "No baseline was saved.".to_owned()
        });
    }
    append_summary(&results.render(Format::Markdown, None)?)?;
    Ok(results.status())
}

fn summary_path() -> Option<PathBuf> {
    std::env::var_os("GITHUB_STEP_SUMMARY").filter(|path| !path.is_empty()).map(PathBuf::from)
}

/// GitHub drops a summary of more than 1 MiB whole, so one that would pass that is cut.
fn append_summary(markdown: &str) -> Result<()> {
    const LIMIT: u64 = 1_000_000;
    let Some(path) = &summary_path() else { return Ok(()) };
    let mut file = File::options().append(true).create(true).open(path).on("write", path)?;
    let room = LIMIT.saturating_sub(file.metadata()?.len()) as usize;
    writeln!(file, "{}", &markdown[..markdown.floor_char_boundary(room)]).on("write", path)
}
