//! The command line: one file for each command, which parses, calls the library and prints.

mod check;
mod choice;
mod compare;
mod csv_options;
mod export;
mod gearman;
mod grow_options;
mod import;
mod init;
mod list;
mod merge;
mod profile;
mod progress;
mod report;
mod run_options;
mod seed;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use rowgauge_io::db::{cost, watchdog};
use rowgauge_io::error::{Error, Result};
use rowgauge_io::text::secret;

use crate::harness::Harness;
use crate::results::Results;
use crate::trial::child;

/// Find out whether a database batch job will survive production, why not, and what to change.
#[derive(Parser)]
#[command(name = "rowgauge", version, max_term_width = 100, after_help = EXAMPLES)]
enum Command {
    Compare(compare::Compare),
    Check(check::Check),
    Profile(profile::Profile),
    Report(report::Report),
    Seed(seed::Seed),
    Init(init::Init),
    Export(export::ExportCommand),
    Import(import::ImportCommand),
    Merge(merge::Merge),
    #[command(subcommand)]
    Gearman(gearman::Gearman),
    /// Show the jobs, their strategies and the datasets.
    #[command(after_help = "Example:\n  rowgauge list")]
    List,
    /// Print a script that completes rowgauge's commands in a shell.
    #[command(after_help = "Example:\n  source <(rowgauge completions bash)")]
    Completions {
        /// The shell.
        shell: clap_complete::Shell,
    },
}

const EXAMPLES: &str = "\
Examples:
  rowgauge compare --grow postgres://localhost/shop_dev --forecast 5M -- python manage.py report
  rowgauge check --grow db.sqlite3 --table orders -- node feed.js
  rowgauge compare
  rowgauge export --db shop.db --table orders --out orders.csv

Exit status: 0 done, 1 a failed gate or a wrong result, 2 bad input, 3 could not run or could not decide.";

/// Runs the `rowgauge` command.
pub fn main() -> ExitCode {
    child::serve(&[]);
    cost::tune_sqlite();
    ExitCode::from(run().unwrap_or_else(|error| {
        if !matches!(error, Error::ClosedPipe) {
            say(&format!("error: {}", secret::redact_by_place(&error.to_string())));
        }
        error.status()
    }))
}

fn run() -> Result<u8> {
    let words = std::env::args_os()
        .map(|word| word.into_string().map_err(|word| Error::input(format!("{word:?} is not UTF-8"))));
    let words: Vec<String> = ["rowgauge".to_owned()].into_iter().map(Ok).chain(words.skip(1)).collect::<Result<_>>()?;
    let command = match Command::try_parse_from(&words) {
        Ok(command) => command,
        Err(error) if error.use_stderr() => {
            say(secret::redact_by_place(&error.to_string()).trim_end());
            return Ok(2);
        }
        Err(help) => return Ok(help.print().map(|()| 0)?),
    };
    // The harness and `seed` have something to clean up, and handle signals themselves.
    if matches!(command, Command::Init(_) | Command::Export(_) | Command::Import(_) | Command::Gearman(_)) {
        watchdog::cancel_and_end_on_signal()?;
    }
    match command {
        Command::Compare(compare) => return compare.run(words),
        Command::Check(check) => return check.run(&words),
        Command::Profile(profile) => return profile.run(words),
        Command::Report(report) => report.run(),
        Command::Seed(seed) => seed.run(),
        Command::Init(init) => init.run(),
        Command::Export(export) => export.run(),
        Command::Import(import) => import.run(),
        Command::Merge(merge) => merge.run(),
        Command::Gearman(gearman) => gearman.run(),
        Command::List => print(&list::render()),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "rowgauge", &mut script);
            print(&String::from_utf8_lossy(&script))
        }
    }
    .map(|()| 0)
}

/// Prints a run's results and where its page is. Under GitHub Actions, its findings are also put on their lines.
fn print_results(harness: &Harness, results: &Results) -> Result<()> {
    print(&results.render(harness.format(), None)?)?;
    if let Some(repository) =
        std::env::var_os("GITHUB_WORKSPACE").filter(|_| std::env::var_os("GITHUB_ACTIONS").is_some())
    {
        let folder = std::env::current_dir()?;
        print(&crate::report::render_annotations(results, folder.strip_prefix(repository).unwrap_or(&folder)))?;
    }
    say(&format!("Report: {}", harness.page().display()));
    Ok(())
}

/// Data, to standard output. A reader that has gone away changes no status.
fn print(text: &str) -> Result<()> {
    match io::stdout().write_all(text.as_bytes()).map_err(Error::from) {
        Err(Error::ClosedPipe) => Ok(()),
        result => result,
    }
}

/// A message, to standard error.
fn say(text: &str) {
    let _ = writeln!(io::stderr(), "{text}");
}
