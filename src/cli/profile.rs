//! `rowgauge profile`

use clap::Args;
use rowgauge_io::error::{Result, refuse};

use super::run_options::RunOptions;
use super::{print, say};
use crate::config::flags::UP_TO_TRIALS;
use crate::harness::Harness;
use crate::job::JobName;
use crate::report;

/// Show where one strategy's memory goes, by call site.
#[derive(Args)]
#[command(
    override_usage = "rowgauge profile [JOB] <STRATEGY> [OPTIONS]",
    after_help = "\
Examples:
  rowgauge profile fetch-all --rows 100k
  rowgauge profile update load-all"
)]
pub struct Profile {
    /// The job, unless it is export, and then the strategy.
    #[arg(value_name = "[JOB] STRATEGY", required = true, num_args = 1..=2)]
    names: Vec<String>,
    #[command(flatten)]
    options: RunOptions<UP_TO_TRIALS>,
}

impl Profile {
    pub fn run(mut self, mut words: Vec<String>) -> Result<u8> {
        let name = self.names.pop().expect("one is required");
        let job = self.names.first().map(|job| JobName::named(job)).transpose()?;
        let config = self.options.config(job, None, &["job", "rows", "strategy", "command"], &mut words)?;
        if !config.strategy.is_empty() {
            refuse!("a profile is of one strategy, named without --strategy");
        }
        if !config.command.is_empty() {
            refuse!("dhat sees only Rust code in this program; for a command, `compare` shows its RSS over time");
        }
        if config.rows.len() > 1 {
            refuse!("a profile is of one size; give one --rows");
        }
        let (results, file) = Harness::of_command_line(config, words).run_profile(&name)?;
        let strategy = &results.strategies[0];
        print(&report::render_profile(strategy))?;
        say(&format!("\nFor the DHAT viewer: {}", file.display()));
        let wrong = strategy.trouble().and_then(|point| point.detail.as_ref());
        wrong.inspect(|detail| say(&format!("Its result is wrong: {detail}")));
        Ok(wrong.is_some().into())
    }
}
