//! `rowgauge compare`

use clap::Args;
use rowgauge_io::error::Result;

use super::choice::choice;
use super::print_results;
use super::run_options::RunOptions;
use crate::config::flags::UP_TO_FORECAST;
use crate::harness::Harness;
use crate::job::JobName;

/// Run your job at growing sizes, forecast it and name its faults; or compare strategies for one job.
#[derive(Args)]
#[command(after_help = "\
Examples:
  rowgauge compare --grow postgres://localhost/shop_dev --forecast 5M -- python manage.py report
  rowgauge compare custom --grow shop.db --command 'old=php a.php' --command 'new=php b.php'
  rowgauge compare --dataset orders --forecast 50M --budget 512MiB
  rowgauge compare --command 'old=php dump.php {db} {out}' --strategy cursor
  rowgauge compare --db shop.db --table invoices
  rowgauge compare update --db mysql://bench@localhost --latency 1ms")]
pub struct Compare {
    /// [default: custom with a COMMAND, or else export]
    #[arg(ignore_case = true, value_parser = choice::<JobName>())]
    job: Option<JobName>,
    #[command(flatten)]
    options: RunOptions<UP_TO_FORECAST>,
}

impl Compare {
    pub fn run(self, mut words: Vec<String>) -> Result<u8> {
        let harness = Harness::of_command_line(self.options.config(self.job, None, &[], &mut words)?, words);
        let results = harness.compare()?;
        print_results(&harness, &results)?;
        Ok(results.status())
    }
}
