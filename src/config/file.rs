//! `rowgauge.toml`. Its keys are the names of the settings, and `job`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use rowgauge_io::error::{Result, refuse};
use rowgauge_io::files::stored;
use toml::{Spanned, Value};

use super::{Config, Setting};
use crate::dataset::toml_lines::Lines;
use crate::job::JobName;

pub const FILE: &str = "rowgauge.toml";
const FORMAT: i64 = 1;
/// Naming one of a pair replaces the other.
const ALTERNATIVES: [[&str; 2]; 6] = [
    ["dataset", "setup"],
    ["dataset", "grow"],
    ["setup", "grow"],
    ["table", "query"],
    ["baseline", "save-baseline"],
    ["baseline", "against"],
];
/// These add up, since replacing one would drop a check in silence.
const CUMULATIVE: [&str; 5] = ["expect", "time-ratio", "tolerance", "deny", "accept"];

/// Whether giving the option `newer` replaces an earlier `older`.
fn replaces(newer: &str, older: &str) -> bool {
    newer == older && !CUMULATIVE.contains(&older)
        || ALTERNATIVES.iter().any(|pair| pair.contains(&newer) && pair.contains(&older))
}

/// Whether a setting of the file gives way to those that `is_given` on the command line.
pub fn is_overridden(key: &str, is_given: impl Fn(&str) -> bool) -> bool {
    match key {
        // A command line that names strategies, or one's own data, means those alone.
        "strategy" | "command" => is_given("strategy") || is_given("command"),
        "dataset" | "setup" if is_given("db") && (is_given("table") || is_given("query")) => true,
        "keep" | "multiply" | "reference" if is_given("dataset") || is_given("setup") => true,
        key => ALTERNATIVES.as_flattened().iter().chain([&key]).any(|other| replaces(other, key) && is_given(other)),
    }
}

type Settings = BTreeMap<String, Spanned<Value>>;

#[derive(Default)]
pub struct ConfigFile {
    pub path: PathBuf,
    text: String,
    shared: Settings,
    checks: BTreeMap<String, Settings>,
}

impl ConfigFile {
    /// Without a path it reads [`FILE`], if there is one.
    pub fn load(path: Option<&Path>) -> Result<ConfigFile> {
        #[derive(serde::Deserialize)]
        struct Named {
            #[serde(default)]
            checks: BTreeMap<String, Settings>,
        }
        let Some(path) = path.or(Some(Path::new(FILE)).filter(|path| path.exists())) else {
            return Ok(ConfigFile::default());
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
        Ok(ConfigFile { path: path.to_owned(), text, shared, checks })
    }

    pub fn check_names(&self) -> Vec<&str> {
        self.checks.keys().map(String::as_str).collect()
    }

    /// Puts into `config` the shared settings and those of `check`, as far as they are `wanted`. All are validated.
    /// Returns the words that would say the same on a command line.
    pub fn fill(&self, config: &mut Config, check: Option<&str>, wanted: impl Fn(&str) -> bool) -> Result<Vec<String>> {
        let normal = |settings: &Settings| -> Vec<_> {
            settings.iter().map(|(key, value)| (key.to_lowercase().replace('_', "-"), value.clone())).collect()
        };
        let own = check.and_then(|check| self.checks.get(check)).map(normal).unwrap_or_default();
        let shared =
            normal(&self.shared).into_iter().filter(|(key, _)| !own.iter().any(|(other, _)| replaces(other, key)));
        let mut words = Vec::new();
        for (key, value) in shared.chain(own.clone()) {
            let target = if wanted(&key) { &mut *config } else { &mut Config::default() };
            let added = Lines(&self.text).read(&value, |value| set(target, &key, value));
            words.extend(added.map_err(|error| error.at(self.path.display()))?.into_iter().filter(|_| wanted(&key)));
        }
        Ok(words)
    }
}

fn set(config: &mut Config, key: &str, value: &Value) -> Result<Vec<String>> {
    if key == "job" {
        config.job = Some(JobName::named(&plain(value))?);
        return Ok(vec![plain(value)]);
    }
    let (setting, texts) = (Setting::named(key)?, texts(value));
    if texts.len() > 1 && !setting.is_list {
        refuse!("`{key}` takes one value");
    }
    let word = |text: String| {
        setting.set(config, &text).map_err(|error| error.at(format_args!("`{key}`")))?;
        Ok(if setting.is_switch() {
            (text == "true").then(|| format!("--{key}"))
        } else {
            Some(format!("--{key}={text}"))
        })
    };
    texts.into_iter().map(word).filter_map(Result::transpose).collect()
}

fn texts(value: &Value) -> Vec<String> {
    match value {
        Value::Array(values) => values.iter().flat_map(texts).collect(),
        // `expect = { rss = "flat" }`
        Value::Table(pairs) => pairs.iter().map(|(name, value)| format!("{name}={}", plain(value))).collect(),
        value => vec![plain(value)],
    }
}

fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
