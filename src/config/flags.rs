//! The settings as flags of a command line.

use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};
use rowgauge_io::error::{Error, Result};
use rowgauge_io::text::secret;

use super::{Config, Group, SETTINGS, Setting};

/// The flags that were given, of the groups up to `LAST`, each with its value.
pub struct Flags<const LAST: u8>(pub Vec<(&'static Setting, String)>);

pub const UP_TO_TRIALS: u8 = Group::Trials as u8;
pub const UP_TO_FORECAST: u8 = Group::Forecast as u8;
pub const ALL: u8 = Group::Gate as u8;

fn flag(setting: &'static Setting) -> Arg {
    let flag = Arg::new(setting.name()).long(setting.name()).help(setting.help.trim().trim_end_matches('.'));
    let flag = flag.help_heading(<&str>::from(setting.group));
    if setting.is_switch() {
        return flag.num_args(0).default_missing_value("true").action(ArgAction::Set);
    }
    flag.value_name(setting.value_name)
        .action(if setting.is_list { ArgAction::Append } else { ArgAction::Set })
        // SQL may start with a comment.
        .allow_hyphen_values(setting.value_name == "SQL")
        .value_parser(|text: &str| setting.set(&mut Config::default(), text).map(|()| text.to_owned()))
}

impl<const LAST: u8> Flags<LAST> {
    pub fn settings() -> impl Iterator<Item = &'static Setting> {
        SETTINGS.iter().filter(|setting| setting.group as u8 <= LAST)
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.iter().any(|(setting, _)| setting.name() == name)
    }

    pub fn fill(&self, config: &mut Config) -> Result<()> {
        self.0.iter().try_for_each(|(setting, text)| setting.set(config, text))
    }

    /// Reads flags that are written as in a shell. Of two values for one setting, the later wins.
    pub fn of_line(line: &str) -> Result<Self> {
        let words =
            shell_words::split(line).map_err(|error| Error::input(format!("the options cannot be read: {error}")))?;
        let command = Command::new("rowgauge").no_binary_name(true).args_override_self(true).disable_help_flag(true);
        let first_line = |error: clap::Error| {
            let text = secret::redact(&error.to_string());
            Error::input(text.lines().next().unwrap_or_default().trim_start_matches("error: "))
        };
        let matches = Self::augment_args(command).try_get_matches_from(words).map_err(first_line)?;
        Self::from_arg_matches(&matches).map_err(first_line)
    }
}

impl<const LAST: u8> Args for Flags<LAST> {
    fn augment_args(command: Command) -> Command {
        command.args(Self::settings().map(flag))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<const LAST: u8> FromArgMatches for Flags<LAST> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = |setting: &'static Setting| {
            matches.get_many::<String>(&setting.name()).into_iter().flatten().map(move |text| (setting, text.clone()))
        };
        Ok(Flags(Self::settings().flat_map(given).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}
