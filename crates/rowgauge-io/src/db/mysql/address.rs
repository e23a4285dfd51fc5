//! Completes a URL from the environment and `~/.my.cnf`.

use super::Mysql;
use super::option_file::OptionFile;
use crate::db::Engine;
use crate::db::url::{Addresses, Parameters, Server, Tls, in_home};
use crate::error::{Result, refuse};

const VARIABLES: [(&str, &str); 4] =
    [("host", "MYSQL_HOST"), ("port", "MYSQL_TCP_PORT"), ("socket", "MYSQL_UNIX_PORT"), ("password", "MYSQL_PWD")];

/// The rest of an option file is about the prompt and the output.
fn is_about_connecting(key: &str) -> bool {
    ["host", "port", "socket", "protocol", "user", "password", "dbname", "init_command"].contains(&key)
        || key.starts_with("ssl")
        || key.starts_with("tls")
}

fn take_switch(given: &mut Parameters, key: &str) -> Option<bool> {
    given.take(key).map(|value| !["0", "off", "false"].contains(&value.to_ascii_lowercase().as_str()))
}

/// MariaDB's client has two switches in place of a mode.
fn take_tls_mode(options: &mut Parameters) -> Result<Option<Tls>> {
    let by_switches = match (take_switch(options, "ssl"), take_switch(options, "ssl_verify_server_cert")) {
        (Some(false), _) => Some(Tls::Disable),
        (_, Some(true)) => Some(Tls::VerifyFull),
        (encrypts, _) => encrypts.map(|_| Tls::Require),
    };
    Ok(options.take("sslmode").as_deref().map(Tls::parse).transpose()?.or(by_switches))
}

impl Addresses for Mysql {
    fn resolve(&self, url: Parameters) -> Result<Server> {
        let mut file = OptionFile::default();
        in_home(".my.cnf").map(|path| file.read(&path, 0)).transpose()?;
        let OptionFile { mut options, skipped } = file;
        options.retain(|key, _| is_about_connecting(key));
        if url.get("user").zip(options.get("user")).is_some_and(|(ours, theirs)| ours != theirs) {
            options.take("password");
        }
        let (file_mode, file_host) = (take_tls_mode(&mut options)?, options.get("host").map(str::to_owned));
        let protocol = options.take("protocol").unwrap_or_default().to_ascii_lowercase();
        let [names_socket, names_port, names_ca] = ["socket", "port", "sslrootcert"].map(|key| url.get(key).is_some());
        // The environment comes before the file, since it is how a child process gets the password that was used.
        let mut given = url.or(Parameters::of_environment(&VARIABLES)).or(options);

        if !names_socket
            && (protocol == "tcp" || names_port || given.get("host").is_some_and(|host| host != "localhost"))
        {
            given.take("socket");
        }
        let mut server = Server { skipped_file: skipped, ..Server::take_from(&mut given, Engine::Mysql, 3306)? };
        if protocol == "socket" && !names_port && server.host == "localhost" && server.socket.is_none() {
            refuse!("~/.my.cnf asks for a socket and names none; add ?socket=FILE to the URL");
        }
        // A `skip-ssl` that is meant for one server must not turn off the checks for another.
        let is_for_this_server = !names_ca && (server.is_local() || file_host.as_ref() == Some(&server.host));
        if let Some(mode) = file_mode.filter(|_| is_for_this_server && given.get("sslmode").is_none()) {
            given.set("sslmode", mode.names().0, "~/.my.cnf");
        }
        let least = server.client_certificate.is_some().then_some(Tls::Require);
        server.choose_tls(&mut given, least)?;
        given.refuse_the_rest()?;
        Ok(server)
    }

    fn password_variable(&self) -> &'static str {
        "MYSQL_PWD"
    }

    fn parameter_names(&self) -> [&'static str; 5] {
        ["socket", "ssl-mode", "ssl-ca", "ssl-cert", "ssl-key"]
    }

    fn tls_name(&self, tls: Tls) -> &'static str {
        tls.names().1
    }
}
