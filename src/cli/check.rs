//! `rowgauge check`

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use clap::Args;
use rowgauge_io::error::{Error, OnPath, Result, refuse, unknown};
use rowgauge_io::files::overwrite::{self, Replaces};

use super::choice::choice;
use super::run_options::RunOptions;
use super::{print_results, say};
use crate::config::flags::ALL;
use crate::harness::Harness;
use crate::job::JobName;
use crate::report::{self, Format};

/// Gate CI: fail on a finding, or when memory or database work grows in a way that it should not.
#[derive(Args)]
#[command(after_help = "\
Examples:
  rowgauge check --grow postgres://localhost/shop_dev -- python manage.py report
  rowgauge check --grow db.sqlite3 --against origin/main -- python manage.py report
  rowgauge check --grow shop.db --accept 'query-per-row:FROM customers' -- ruby mailer.rb
  rowgauge check --command 'php dump.php {db} {out}' --expect rss=flat --expect db_work=linear
  rowgauge check --strategy keyset --forecast 5M --budget 128MiB
  rowgauge check --strategy cursor,keyset --save-baseline baseline.json
  rowgauge check --baseline baseline.json --tolerance heap=5%
  rowgauge check                    # every check in rowgauge.toml")]
pub struct Check {
    /// [default: custom with a COMMAND, or else export]
    #[arg(ignore_case = true, value_parser = choice::<JobName>())]
    job: Option<JobName>,
    #[command(flatten)]
    options: RunOptions<ALL>,
    /// Runs only these of the file's named checks.
    #[arg(long, value_name = "NAME", value_delimiter = ',', help_heading = "Configuration")]
    only: Vec<String>,
}

impl Check {
    pub fn run(self, words: &[String]) -> Result<u8> {
        summary_path().map_or(Ok(()), |path| overwrite::check(&path, Replaces::AnyFile, &[]))?;
        let (file, given) = (self.options.file()?, self.options.given(self.job)?);
        let mut names = file.check_names();
        if let Some(name) = self.only.iter().find(|name| !names.contains(&name.as_str())) {
            return Err(unknown("check", name, names));
        }
        // A command line that says what to run and what to check is a check of its own.
        let says_what = (given.has_checks() || given.job == Some(JobName::Custom))
            && given.strategy.len() + given.command.len() > 0;
        names.retain(|name| if self.only.is_empty() { !says_what } else { self.only.iter().any(|only| only == name) });
        match names.len() {
            0 => return self.run_one(words, None),
            2.. if given.save_baseline.is_some() => {
                refuse!("--save-baseline writes one check's baseline; name one with --only")
            }
            _ => {}
        }
        let mut statuses = Vec::new();
        for name in names {
            statuses.push(match self.run_one(words, Some(name)) {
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

    fn run_one(&self, words: &[String], name: Option<&str>) -> Result<u8> {
        self.measure(words.to_vec(), name).or_else(|error| {
            append_summary(&format!(
                "**The check {} could not run. The job's log says why.**\n",
                name.unwrap_or_default()
            ))?;
            Err(error)
        })
    }

    fn measure(&self, mut words: Vec<String>, name: Option<&str>) -> Result<u8> {
        let config = self.options.config(self.job, name, &[], &mut words)?;
        config.report.iter().for_each(|folder| report::files::remove_gate_files(folder));
        let saving = config.save_baseline.clone();
        let harness = Harness::of_command_line(config, words);
        let results = harness.check()?;
        print_results(&harness, &results)?;
        if let Some(path) = saving {
            say(&if results.status() == 0 {
                format!("Saved the baseline {}.", path.display())
            } else {
                "No baseline was saved.".to_owned()
            });
        }
        name.inspect(|_| say(""));
        append_summary(&results.render(Format::Markdown, None)?)?;
        Ok(results.status())
    }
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
