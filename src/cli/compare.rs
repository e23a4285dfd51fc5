//! `rowgauge compare`

use clap::Args;
use rowgauge_io::error::Result;

use super::config::ConfigOption;
use super::{Command, print, say};
use crate::harness::options::{ForecastOptions, Options, What};
use crate::harness::session::{DEFAULT_REPORT, Session};
use crate::job::Job;
use crate::report::Format;

/// Run several strategies for one job: seed, measure, verify, forecast, and name the one to use.
#[derive(Args)]
#[command(after_help = "\
Examples:
  rowgauge compare --dataset orders --forecast 50M --budget 512MiB
  rowgauge compare --command 'old=php dump.php {db} {out}' --strategy cursor
  rowgauge compare --db shop.db --table invoices
  rowgauge compare update --db mysql://bench@localhost --latency 1ms")]
pub struct Compare {
    /// [default: export]
    #[arg(ignore_case = true)]
    job: Option<Job>,
    #[command(flatten)]
    what: What,
    #[command(flatten)]
    forecast: ForecastOptions,
    #[command(flatten)]
    config: ConfigOption,
}

impl Compare {
    pub fn run(self, words: &[String]) -> Result<u8> {
        let (Command::Compare(mut compare), words) = self.config.load()?.apply(words, None)? else {
            unreachable!("the same words were parsed")
        };
        let folder = compare.what.trials.report.get_or_insert(DEFAULT_REPORT.into()).clone();
        let options = Options { what: compare.what, forecast: compare.forecast, ..Options::default() };
        let results = Session::open(compare.job.unwrap_or_default(), options, &[], &words, true)?.compare()?;
        print(&results.render(Format::Terminal, None)?)?;
        say(&format!("\nReport: {}", folder.join("index.html").display()));
        Ok(results.status())
    }
}
