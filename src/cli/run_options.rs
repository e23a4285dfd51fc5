//! What `compare`, `check` and `profile` share: their flags, laid over `rowgauge.toml`.

use std::path::PathBuf;

use rowgauge_io::error::Result;

use crate::config::Config;
use crate::config::file::{ConfigFile, is_overridden};
use crate::config::flags::Flags;
use crate::harness::DEFAULT_REPORT;
use crate::job::JobName;

#[derive(clap::Args)]
pub struct RunOptions<const LAST: u8> {
    #[command(flatten)]
    pub flags: Flags<LAST>,
    /// Reads further options from this file. [default: rowgauge.toml, if there is one]
    #[arg(long, value_name = "FILE", help_heading = "Configuration")]
    config: Option<PathBuf>,
    /// Your job, as you always run it. Short for: custom --command 'COMMAND...'
    #[arg(last = true, value_name = "COMMAND")]
    pub job_command: Vec<String>,
}

impl<const LAST: u8> RunOptions<LAST> {
    pub fn file(&self) -> Result<ConfigFile> {
        ConfigFile::load(self.config.as_deref())
    }

    /// What the command line alone says.
    pub fn given(&self, job: Option<JobName>) -> Result<Config> {
        let mut config = Config { job, ..Config::default() };
        self.flags.fill(&mut config)?;
        if !self.job_command.is_empty() {
            config.job = config.job.or(config.set.is_empty().then_some(JobName::Custom));
            config.command.push(shell_words::join(&self.job_command));
        }
        Ok(config)
    }

    /// Adds to `words` what the file adds to the command line. The file's settings in `ignored` are left out.
    pub fn config(
        &self,
        job: Option<JobName>,
        check: Option<&str>,
        ignored: &[&str],
        words: &mut Vec<String>,
    ) -> Result<Config> {
        let (file, mut config) = (self.file()?, self.given(job)?);
        let (has_job, has_command) = (config.job.is_some(), !config.command.is_empty());
        let is_given = |key: &str| self.flags.has(key) || key == "job" && has_job || key == "command" && has_command;
        let is_taken = |key: &str| key == "job" || Flags::<LAST>::settings().any(|setting| setting.name() == key);
        let wanted = |key: &str| is_taken(key) && !ignored.contains(&key) && !is_overridden(key, is_given);
        let added = file.fill(&mut config, check, wanted)?;
        if !added.is_empty() {
            let check = check.map(|check| format!(", check `{check}`")).unwrap_or_default();
            super::say(&format!("Using {}{check}.", file.path.display()));
        }
        let before_command = words.iter().position(|word| word == "--").unwrap_or(words.len());
        words.splice(before_command..before_command, added);
        config.report.get_or_insert(DEFAULT_REPORT.into()).extend(check);
        Ok(config)
    }
}
