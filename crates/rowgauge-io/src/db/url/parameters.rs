//! Connection parameters by libpq's names, each with the place that gave it.

use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;

use crate::error::{Result, refuse, unknown};

const SYNONYMS: [(&str, &str); 6] = [
    ("ssl_mode", "sslmode"),
    ("ssl_ca", "sslrootcert"),
    ("ssl_cert", "sslcert"),
    ("ssl_key", "sslkey"),
    ("unix_socket", "socket"),
    ("database", "dbname"),
];

struct Given {
    value: String,
    /// Such as "PGSSLCRL" or "`sslcrl` in the URL".
    origin: String,
}

/// Whoever honours a parameter takes it out, so that what is left can be refused.
#[derive(Default)]
pub struct Parameters(BTreeMap<String, Given>);

impl Parameters {
    /// Reads what follows `scheme://`. A general URL parser rejects the `user@/db?host=/dir` that psql takes.
    pub fn of_url(text: &str) -> Result<Parameters> {
        let (text, query) = text.split_once('?').unwrap_or((text, ""));
        let (authority, database) = text.split_once('/').unwrap_or((text, ""));
        let pairs = query.split('&').map(|pair| pair.split_once('=').unwrap_or((pair, "")));
        if database.contains('@') || pairs.clone().any(|(key, _)| key.contains('@')) {
            refuse!("the URL cannot be read; percent-encode any / ? # or @ in its password (/ is %2F)");
        }
        let (login, place) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let (host, port) = place.rsplit_once(':').filter(|(_, port)| !port.contains(']')).unwrap_or((place, ""));
        let host = host.trim_matches(['[', ']']);

        let mut parameters = Parameters::default();
        let parts = [("host", host), ("port", port), ("user", user), ("password", password), ("dbname", database)];
        for (key, value) in parts.into_iter().chain(pairs) {
            parameters.set(key, &percent_decode_str(value).decode_utf8_lossy(), "the URL");
        }
        Ok(parameters)
    }

    /// Takes pairs of a parameter and its variable.
    pub fn of_environment(variables: &[(&str, &str)]) -> Parameters {
        let given = |&(key, variable): &(&str, &str)| {
            let value = std::env::var(variable).ok().filter(|value| !value.is_empty())?;
            Some((key.to_owned(), Given { value, origin: variable.to_owned() }))
        };
        Parameters(variables.iter().filter_map(given).collect())
    }

    /// An empty value counts as none.
    pub fn set(&mut self, key: &str, value: &str, place: &str) {
        let name = key.to_ascii_lowercase().replace('-', "_");
        let name = SYNONYMS.iter().find(|names| names.0 == name).map_or(name, |names| names.1.to_owned());
        if !value.is_empty() {
            self.0.insert(name, Given { value: value.to_owned(), origin: format!("`{key}` in {place}") });
        }
    }

    /// Fills in what is left out.
    pub fn or(mut self, mut fallback: Parameters) -> Parameters {
        fallback.0.append(&mut self.0);
        fallback
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(|given| given.value.as_str())
    }

    pub fn take(&mut self, key: &str) -> Option<String> {
        self.0.remove(key).map(|given| given.value)
    }

    pub fn take_one_of(&mut self, key: &str, choices: &[&str]) -> Result<Option<String>> {
        match self.take(key) {
            Some(value) if !choices.contains(&value.as_str()) => Err(unknown(key, &value, choices)),
            value => Ok(value),
        }
    }

    pub fn take_parsed<T: std::str::FromStr>(&mut self, key: &str, kind: &str) -> Result<Option<T>> {
        let Some(given) = self.0.remove(key) else { return Ok(None) };
        // The value is not shown: in a mistyped URL it may be the password.
        let Ok(parsed) = given.value.parse() else { refuse!("{} is not {kind}", given.origin) };
        Ok(Some(parsed))
    }

    pub fn retain(&mut self, keep: impl Fn(&str, &str) -> bool) {
        self.0.retain(|key, given| keep(key, &given.value));
    }

    pub fn refuse_the_rest(self) -> Result<()> {
        let Some(Given { origin, .. }) = self.0.into_values().next() else { return Ok(()) };
        refuse!(
            "{origin} is not supported, and to ignore it could change where or how safely rowgauge connects; remove it"
        )
    }
}
