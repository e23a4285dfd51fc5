//! How a command is told of its database.

use std::process::Command;

use rowgauge_io::db::DbUrl;
use rowgauge_io::db::url::Server;
use url::form_urlencoded::byte_serialize;

pub const DATABASE_URL: &str = "DATABASE_URL";
/// These run Rails, which names a database by its driver.
const RUBY_PROGRAMS: [&str; 4] = ["ruby", "bundle", "rails", "rake"];

/// `{db}` and its parts. None has the password.
pub(super) fn placeholders(db: &DbUrl) -> Vec<(&'static str, String)> {
    let part = |of_server: fn(&Server) -> String| db.server().map(of_server).unwrap_or_default();
    vec![
        ("db", db.to_string()),
        ("db_host", part(|server| server.host.clone())),
        ("db_port", part(|server| server.port.to_string())),
        ("db_user", part(|server| server.user.clone())),
        ("db_name", db.server().map_or_else(|| db.to_string(), |server| server.database.clone().unwrap_or_default())),
        ("db_jdbc", jdbc_url(db, None)),
    ]
}

fn jdbc_url(db: &DbUrl, password: Option<String>) -> String {
    let Some(server) = db.server() else { return format!("jdbc:sqlite:{db}") };
    let encoded = |text: &str| byte_serialize(text.as_bytes()).collect::<String>();
    let host = if server.host.contains(':') { format!("[{}]", server.host) } else { server.host.clone() };
    format!(
        "jdbc:{}://{host}:{}/{}?user={}{}{}",
        db.engine().clients().scheme,
        server.port,
        server.database.as_deref().unwrap_or_default(),
        encoded(&server.user),
        password.map(|password| format!("&password={}", encoded(&password))).unwrap_or_default(),
        db.engine().clients().jdbc_suffix,
    )
}

/// The URL as frameworks take it. It keeps the driver that the user's own `DATABASE_URL` names, as in `mysql+pymysql://`.
pub fn framework_url(db: &DbUrl, program: &str) -> String {
    let (usual, of_rails) = (db.engine().clients().scheme, db.engine().clients().rails_scheme);
    let is_ruby = program.rsplit('/').next().is_some_and(|name| RUBY_PROGRAMS.contains(&name));
    let own = std::env::var(DATABASE_URL).unwrap_or_default();
    let own = own.split_once(':').map(|(scheme, _)| scheme).filter(|scheme| scheme.get(..5) == usual.get(..5));
    let (scheme, url) = (own.unwrap_or(if is_ruby { of_rails } else { usual }), db.reveal());
    match db.server().and(url.split_once("://")) {
        Some((_, rest)) => format!("{scheme}://{rest}"),
        None if scheme == of_rails => format!("{scheme}:{url}"),
        None => format!("{scheme}:///{url}"),
    }
}

/// Tells a child its database. The environment is the only way that a password travels.
pub fn pass_database(command: &mut Command, db: &DbUrl) {
    let password = db.server().and_then(|server| Some((server.password_variable(), server.password()?)));
    command.envs(placeholders(db).into_iter().map(|(name, value)| (super::variable(name), value)));
    command.env("ROWGAUGE_DB", db.reveal());
    command.env("ROWGAUGE_DB_JDBC", jdbc_url(db, password.clone().map(|(_, password)| password)));
    command.envs(password);
}
