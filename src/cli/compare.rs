//! `rowgauge compare`

use clap::Args;
use rowgauge_io::error::Result;

use super::choice::choice;
use super::run_options::RunOptions;
use super::{print, say};
use crate::config::flags::UP_TO_FORECAST;
use crate::harness::Harness;
use crate::job::JobName;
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
    #[arg(ignore_case = true, value_parser = choice::<JobName>())]
    job: Option<JobName>,
    #[command(flatten)]
    options: RunOptions<UP_TO_FORECAST>,
}

impl Compare {
    pub fn run(self, mut words: Vec<String>) -> Result<u8> {
        let harness = Harness::of_command_line(self.options.config(self.job, None, &[], &mut words)?, words);
        let results = harness.compare()?;
        print(&results.render(Format::Terminal, None)?)?;
        say(&format!("\nReport: {}", harness.page().display()));
        Ok(results.status())
    }
}
