//! `rowgauge profile`

use clap::{Args, ValueEnum};
use rowgauge_io::error::{Result, refuse, unknown};

use super::config::ConfigOption;
use super::{Command, print, say};
use crate::harness::options::{Options, What};
use crate::harness::session::Session;
use crate::job::Job;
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
    what: What,
    #[command(flatten)]
    config: ConfigOption,
}

impl Profile {
    pub fn run(self, words: &[String]) -> Result<u8> {
        let (Command::Profile(mut profile), words) = self.config.load()?.apply(words, None)? else {
            unreachable!("the same words were parsed")
        };
        if !profile.what.strategies.strategy.is_empty() {
            refuse!("a profile is of one strategy, named without --strategy");
        }
        profile.what.strategies.strategy.extend(profile.names.pop());
        let job = |name: &String| {
            Job::from_str(name, true)
                .map_err(|_| unknown("job", name, Job::value_variants().iter().map(Job::to_string)))
        };
        let job = profile.names.first().map(job).transpose()?.unwrap_or_default();
        let (strategy, file) =
            Session::open(job, Options { what: profile.what, ..Options::default() }, &[], &words, true)?.profile()?;
        print(&report::render_profile(&strategy))?;
        say(&format!("\nFor the DHAT viewer: {}", file.display()));
        let wrong = strategy.trouble().and_then(|point| point.detail.as_ref());
        wrong.inspect(|detail| say(&format!("Its result is wrong: {detail}")));
        Ok(wrong.is_some().into())
    }
}
