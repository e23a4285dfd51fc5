//! `rowgauge profile`

use clap::Args;
use rowgauge_io::error::{Result, refuse};

use super::run_options::RunOptions;
use super::{print, say};
use crate::config::Config;
use crate::config::flags::UP_TO_TRIALS;
use crate::harness::Harness;
use crate::job::JobName;
use crate::report;

/// Show your job's statements and the lines behind them, or where a built-in strategy's memory goes.
#[derive(Args)]
#[command(
    override_usage = "rowgauge profile [OPTIONS] -- COMMAND...\n       rowgauge profile [JOB] <STRATEGY> [OPTIONS]",
    after_help = "\
Examples:
  rowgauge profile --grow postgres://localhost/shop_dev --rows 50k -- python manage.py report
  rowgauge profile fetch-all --rows 100k
  rowgauge profile update load-all"
)]
pub struct Profile {
    /// The job, unless it is export, and then the strategy.
    #[arg(value_name = "[JOB] STRATEGY", num_args = 1..=2)]
    names: Vec<String>,
    #[command(flatten)]
    options: RunOptions<UP_TO_TRIALS>,
}

fn harness(config: Config, words: Vec<String>) -> Result<Harness> {
    if config.rows.len() > 1 {
        refuse!("a profile is of one size; give one --rows");
    }
    Ok(Harness::of_command_line(config, words))
}

impl Profile {
    fn run_command(self, mut words: Vec<String>) -> Result<u8> {
        let job = match &self.names[..] {
            [] => JobName::Custom,
            [job] => JobName::named(job)?,
            _ => refuse!("a profile is of one strategy or one command, and this names both"),
        };
        let config = self.options.config(Some(job), None, &["rows", "strategy"], &mut words)?;
        if config.command.len() != 1 || !config.strategy.is_empty() {
            refuse!("a profile is of one command, given after --, or of one built-in strategy, such as fetch-all");
        }
        let harness = harness(config, words)?;
        print(&report::render_lines(&harness.profile_lines()?))?;
        say(&format!("\nReport: {}", harness.page().display()));
        Ok(0)
    }

    pub fn run(mut self, mut words: Vec<String>) -> Result<u8> {
        let names_command = !self.options.given(None)?.command.is_empty();
        let Some(name) = self.names.pop_if(|name| !names_command && !name.eq_ignore_ascii_case("custom")) else {
            return self.run_command(words);
        };
        let job = self.names.first().map(|job| JobName::named(job)).transpose()?;
        let config = self.options.config(job, None, &["job", "rows", "strategy", "command"], &mut words)?;
        if !config.strategy.is_empty() {
            refuse!("a profile is of one strategy, named without --strategy");
        }
        let (results, file) = harness(config, words)?.run_profile(&name)?;
        let strategy = &results.strategies[0];
        print(&report::render_profile(strategy))?;
        say(&format!("\nFor the DHAT viewer: {}", file.display()));
        let wrong = strategy.trouble().and_then(|point| point.detail.as_ref());
        wrong.inspect(|detail| say(&format!("Its result is wrong: {detail}")));
        Ok(wrong.is_some().into())
    }
}
