//! Completes a URL as libpq does: from a service, the environment and the files in the home folder.

use std::path::{Path, PathBuf};

use super::{Postgres, password_file, service_file};
use crate::db::Engine;
use crate::db::url::{Addresses, Parameters, Server, Tls, in_home};
use crate::error::{Result, refuse};

/// libpq's variables, but for those that only set what is in `IGNORED` or what our sessions set themselves.
const VARIABLES: [(&str, &str); 26] = [
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("port", "PGPORT"),
    ("dbname", "PGDATABASE"),
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("passfile", "PGPASSFILE"),
    ("service", "PGSERVICE"),
    ("servicefile", "PGSERVICEFILE"),
    ("options", "PGOPTIONS"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("require_auth", "PGREQUIREAUTH"),
    ("requirepeer", "PGREQUIREPEER"),
    ("requiressl", "PGREQUIRESSL"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
    ("sslcertmode", "PGSSLCERTMODE"),
    ("sslcrl", "PGSSLCRL"),
    ("sslcrldir", "PGSSLCRLDIR"),
    ("sslsni", "PGSSLSNI"),
    ("ssl_min_protocol_version", "PGSSLMINPROTOCOLVERSION"),
    ("ssl_max_protocol_version", "PGSSLMAXPROTOCOLVERSION"),
    ("gssencmode", "PGGSSENCMODE"),
];

/// With one host and no GSSAPI, these change neither where nor how safely we connect.
const IGNORED: [&str; 16] = [
    "fallback_application_name",
    "keepalives",
    "keepalives_idle",
    "keepalives_interval",
    "keepalives_count",
    "tcp_user_timeout",
    "load_balance_hosts",
    "sslcompression",
    "sslkeylogfile",
    "sslnegotiation",
    "min_protocol_version",
    "max_protocol_version",
    "krbsrvname",
    "gsslib",
    "gssdelegation",
    "servicefile",
];

/// Values that ask for no more than we do anyway.
const ACCEPTED_VALUES: [(&str, &[&str]); 7] = [
    ("gssencmode", &["disable", "prefer"]),
    ("sslcertmode", &["disable", "allow"]),
    ("sslsni", &["1"]),
    ("ssl_min_protocol_version", &["tlsv1", "tlsv1.1", "tlsv1.2"]),
    ("ssl_max_protocol_version", &["tlsv1.3"]),
    ("requiressl", &["0", "1"]),
    ("replication", &["0", "false", "no", "off"]),
];

const SESSION_KINDS: [&str; 6] = ["any", "read-write", "read-only", "primary", "standby", "prefer-standby"];

fn default_file(name: &str) -> Option<PathBuf> {
    in_home(".postgresql").map(|folder| folder.join(name)).filter(|file| file.exists())
}

impl Addresses for Postgres {
    fn resolve(&self, mut url: Parameters) -> Result<Server> {
        if url.take_one_of("ssl", &["true"])?.is_some() && url.get("sslmode").is_none() {
            url.set("sslmode", "require", "the URL");
        }
        let mut environment = Parameters::of_environment(&VARIABLES);
        let service_file = url.get("servicefile").or(environment.get("servicefile")).map(PathBuf::from);
        let service = url.take("service").or(environment.take("service"));
        let service = service.map(|name| service_file::read(&name, service_file)).transpose()?;
        let mut given = url.or(service.unwrap_or_default()).or(environment);

        let address = given.take_parsed("hostaddr", "one IP address")?;
        if let Some(address) = address.filter(|_| given.get("host").is_none_or(|host| host.starts_with('/'))) {
            given.set("host", &format!("{address}"), "hostaddr");
        }
        let mut server = Server { address, ..Server::take_from(&mut given, Engine::Postgres, 5432)? };
        let mut keep =
            |name: &str, value: Option<String>| server.own_options.extend(value.map(|value| (name.into(), value)));
        keep("options", given.take("options"));
        keep("channel_binding", given.take_one_of("channel_binding", &["disable", "prefer", "require"])?);
        keep("target_session_attrs", given.take_one_of("target_session_attrs", &SESSION_KINDS)?);
        choose_tls(&mut server, &mut given)?;
        let file = given.take("passfile").map(PathBuf::from).or_else(|| in_home(".pgpass"));
        if let Some(file) = file.filter(|_| server.given_password.is_none()) {
            match password_file::find(&file, &server) {
                Ok(password) => server.given_password = password,
                Err(reason) => server.skipped_file = Some(reason),
            }
        }
        given.retain(|key, value| {
            let is_satisfied =
                |(known, values): &(&str, &[&str])| *known == key && values.contains(&&*value.to_lowercase());
            !IGNORED.contains(&key) && !ACCEPTED_VALUES.iter().any(is_satisfied)
        });
        given.refuse_the_rest()?;
        Ok(server)
    }

    fn password_variable(&self) -> &'static str {
        "PGPASSWORD"
    }

    fn parameter_names(&self) -> [&'static str; 5] {
        ["host", "sslmode", "sslrootcert", "sslcert", "sslkey"]
    }

    fn tls_name(&self, tls: Tls) -> &'static str {
        tls.names().0
    }

    fn socket_file(&self, folder: &Path, port: u16) -> PathBuf {
        folder.join(format!(".s.PGSQL.{port}"))
    }

    fn adapt_to_relay(&self, server: &mut Server) {
        for (_, value) in server.own_options.iter_mut().filter(|option| option.0 == "channel_binding") {
            *value = "disable".into();
        }
    }

    /// An empty database has none of the schemas that the user's `search_path` names. A grown copy has them.
    fn adapt_to_new_database(&self, server: &mut Server) {
        for (name, value) in &mut server.own_options {
            let start = value.to_ascii_lowercase().replace('-', "_").rfind("search_path=");
            if let Some(start) = start.filter(|_| name == "options") {
                let ends = |&(at, _): &(usize, &str)| at > start && !value[..at].ends_with('\\');
                let end = value.match_indices(' ').find(ends).map_or(value.len(), |(at, _)| at);
                value.insert_str(end, if value[..end].ends_with('=') { "public" } else { ",public" });
            }
        }
    }
}

fn choose_tls(server: &mut Server, given: &mut Parameters) -> Result<()> {
    let is_required = server.client_certificate.is_some()
        || given.get("requiressl") == Some("1")
        || given.get("sslnegotiation") == Some("direct")
        || server.own_option("channel_binding") == Some("require");
    server.client_certificate = (server.client_certificate.take().or_else(|| default_file("postgresql.crt")))
        .filter(|_| given.get("sslcertmode") != Some("disable"));
    let mut least = is_required.then_some(Tls::Require);
    if server.client_certificate.is_some() {
        server.client_key = server.client_key.take().or_else(|| default_file("postgresql.key"));
        least = least.or(Some(Tls::Prefer));
    }
    server.choose_tls(given, least)?;
    if server.ca_file.is_none() && (server.tls.verifies() || server.tls == Tls::Require) {
        server.ca_file = default_file("root.crt");
        if server.ca_file.is_some() && server.tls == Tls::Require {
            server.tls = Tls::VerifyCa;
        }
    }
    if let Some(file) = default_file("root.crl").filter(|_| server.tls.verifies()) {
        refuse!("{} lists revoked certificates, and rowgauge cannot check such a list", file.display());
    }
    Ok(())
}
