//! `rowgauge.toml`. Its keys are the command line's options, and are parsed by the same parser.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{Args, CommandFactory, Parser};
use rowgauge_io::error::{Error, Result, refuse, unknown};
use rowgauge_io::files::stored;
use toml::{Spanned, Value};

use super::Command;
use crate::dataset::toml_lines::Lines;

pub const FILE: &str = "rowgauge.toml";
const FORMAT: i64 = 1;
/// Naming one of a pair replaces the other.
const ALTERNATIVES: [[&str; 2]; 3] = [["dataset", "setup"], ["table", "query"], ["baseline", "save-baseline"]];
/// These add up, since replacing one would drop a check in silence.
const CUMULATIVE: [&str; 3] = ["expect", "time-ratio", "tolerance"];

/// Whether giving the option `newer` replaces an earlier `older`.
fn replaces(newer: &str, older: &str) -> bool {
    newer == older && !CUMULATIVE.contains(&older)
        || ALTERNATIVES.iter().any(|pair| pair.contains(&newer) && pair.contains(&older))
}

#[derive(Args)]
#[command(next_help_heading = "Configuration")]
pub struct ConfigOption {
    /// Reads further options from this file. [default: rowgauge.toml, if there is one]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

type Settings = BTreeMap<String, Spanned<Value>>;

#[derive(Default)]
pub struct Config {
    path: PathBuf,
    text: String,
    shared: Settings,
    checks: BTreeMap<String, Settings>,
}

impl ConfigOption {
    pub fn load(&self) -> Result<Config> {
        #[derive(serde::Deserialize)]
        struct Named {
            #[serde(default)]
            checks: BTreeMap<String, Settings>,
        }
        let Some(path) = self.config.as_deref().or(Some(Path::new(FILE)).filter(|path| path.exists())) else {
            return Ok(Config::default());
        };
        let text = stored::read_text(path)?;
        let read = || -> Result<_> {
            let (mut shared, named): (Settings, Named) = (Lines(&text).parse()?, Lines(&text).parse()?);
            shared.remove("checks");
            if shared.remove("format").is_some_and(|format| format.get_ref().as_integer() != Some(FORMAT)) {
                refuse!("this rowgauge reads format {FORMAT}; upgrade rowgauge");
            }
            // A check's name becomes a folder's.
            if let Some(name) = named
                .checks
                .keys()
                .find(|name| name.is_empty() || !name.chars().all(|c| c.is_alphanumeric() || "-_".contains(c)))
            {
                refuse!("the check `{name}` needs a name of letters, digits, - and _");
            }
            Ok((shared, named.checks))
        };
        let (shared, checks) = read().map_err(|error| error.at(path.display()))?;
        Ok(Config { path: path.to_owned(), text, shared, checks })
    }
}

impl Config {
    pub fn check_names(&self) -> Vec<&str> {
        self.checks.keys().map(String::as_str).collect()
    }

    /// Parses the command line again, with what the file adds to it. Returns the command and its words in full.
    pub(super) fn apply(&self, words: &[String], check: Option<&str>) -> Result<(Command, Vec<String>)> {
        let definition = Command::command();
        let matches = definition.clone().try_get_matches_from(words).map_err(first_line)?;
        let (name, given) = matches.subcommand().expect("a command was parsed");
        let find = |command: &str, key: &str| {
            definition
                .find_subcommand(command)?
                .get_arguments()
                .find(|argument| argument.get_long().unwrap_or(argument.get_id().as_str()) == key)
        };
        let is_given = |key: &str| {
            find(name, key).is_some_and(|argument| {
                given.value_source(argument.get_id().as_str()) == Some(ValueSource::CommandLine)
            })
        };
        let normal = |settings: &Settings| -> Vec<_> {
            settings.iter().map(|(key, value)| (key.to_lowercase().replace('_', "-"), value.clone())).collect()
        };
        let own = check.and_then(|check| self.checks.get(check)).map(normal).unwrap_or_default();
        let shared =
            normal(&self.shared).into_iter().filter(|(key, _)| !own.iter().any(|(other, _)| replaces(other, key)));

        let mut all = words.to_vec();
        for (key, value) in shared.chain(own.clone()) {
            let added = Lines(&self.text).read(&value, |value| {
                let Some(argument) =
                    find("check", &key).filter(|_| !["config", "only", "help"].contains(&key.as_str()))
                else {
                    return Err(unknown(
                        "option",
                        &key,
                        definition
                            .find_subcommand("check")
                            .into_iter()
                            .flat_map(|check| check.get_arguments())
                            .filter_map(|argument| argument.get_long()),
                    ));
                };
                let added = as_words(argument, value)?;
                Command::try_parse_from(["rowgauge", "check"].into_iter().chain(added.iter().map(String::as_str)))
                    .map_err(first_line)?;
                Ok(added)
            });
            let added = added.map_err(|error| error.at(self.path.display()))?;
            let overridden = match key.as_str() {
                // A command line that names strategies, or one's own data, means those alone.
                "strategy" | "command" => is_given("strategy") || is_given("command"),
                "dataset" | "setup" if is_given("db") && (is_given("table") || is_given("query")) => true,
                key => ALTERNATIVES
                    .as_flattened()
                    .iter()
                    .chain([&key])
                    .any(|other| replaces(other, key) && is_given(other)),
            };
            if !overridden
                && find(name, &key).is_some()
                && !(name == "profile" && ["job", "rows", "strategy", "command"].contains(&key.as_str()))
            {
                all.extend(added);
            }
        }
        if all.len() > words.len() {
            super::say(&format!(
                "Using {}{}.",
                self.path.display(),
                check.map(|check| format!(", check `{check}`")).unwrap_or_default()
            ));
        }
        Ok((Command::try_parse_from(&all).map_err(|error| first_line(error).at(self.path.display()))?, all))
    }
}

fn first_line(error: clap::Error) -> Error {
    let text = error.to_string();
    let lines = if error.kind() == ErrorKind::InvalidValue { 2 } else { 1 };
    Error::input(
        text.lines().take(lines).map(str::trim).collect::<Vec<_>>().join(" ").trim_start_matches("error: ").to_owned(),
    )
}

fn as_words(argument: &clap::Arg, value: &Value) -> Result<Vec<String>> {
    let option = argument.get_long().map(|long| format!("--{long}"));
    Ok(match (value, &option) {
        (Value::Array(values), _) => {
            values.iter().map(|value| as_words(argument, value)).collect::<Result<Vec<_>>>()?.concat()
        }
        // `expect = { rss = "flat" }`
        (Value::Table(pairs), Some(option)) => {
            pairs.iter().map(|(name, value)| format!("{option}={name}={}", plain(value))).collect()
        }
        (Value::Boolean(on), Some(option)) if !argument.get_action().takes_values() => {
            on.then(|| option.clone()).into_iter().collect()
        }
        (value, Some(option)) => vec![format!("{option}={}", plain(value))],
        (value, None) => vec![plain(value)],
    })
}

fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
