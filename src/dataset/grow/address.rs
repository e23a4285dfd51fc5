//! Where the source is, and where its copies go.

use std::path::Path;

use rowgauge_io::db::DbUrl;
use rowgauge_io::db::url::Server;
use rowgauge_io::error::{Result, refuse};

/// What frameworks call the databases.
const SCHEMES: [(&str, &str); 7] = [
    ("mysql2", "mysql"),
    ("trilogy", "mysql"),
    ("mariadb", "mysql"),
    ("postgis", "postgres"),
    ("pgsql", "postgres"),
    ("psql", "postgres"),
    ("file", "sqlite"),
];

/// Also takes a URL as a framework's settings have it.
pub fn parse_url(text: &str) -> Result<DbUrl> {
    let is_scheme = |scheme: &str| scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+_".contains(c));
    let Some((scheme, rest)) = text.split_once(':').filter(|(scheme, _)| is_scheme(scheme)) else {
        return text.parse();
    };
    // SQLAlchemy puts the driver after a plus.
    let scheme = scheme.split('+').next().unwrap_or(scheme);
    let scheme = SCHEMES.iter().find(|(alias, _)| alias.eq_ignore_ascii_case(scheme)).map_or(scheme, |known| known.1);
    let url: DbUrl = format!("{scheme}:{rest}").parse()?;
    // To Django and SQLAlchemy, a path after three slashes is relative.
    let relative = rest.strip_prefix("///").map(Path::new).filter(|path| path.exists());
    Ok(match (url.file(), relative) {
        (Some(absolute), Some(relative)) if !absolute.exists() => DbUrl::Sqlite(relative.into()),
        _ => url,
    })
}

pub fn require_same_kind(source: &DbUrl, other: &DbUrl) -> Result<()> {
    if source.engine() != other.engine() {
        refuse!("the source is {}, so its copy cannot go on {}, which --db names", source.engine(), other.engine());
    }
    Ok(())
}

/// Where scratch databases are made, given `--db`. None is SQLite.
pub fn scratch_server(source: &DbUrl, db: Option<&DbUrl>) -> Result<Option<Server>> {
    db.map_or(Ok(()), |db| require_same_kind(source, db))?;
    match (source.server(), db) {
        (None, Some(_)) => refuse!("a SQLite source is grown in scratch files; leave --db out"),
        (Some(server), None) if !server.is_local() => refuse!(
            "the source is on another machine, where nothing is made unasked; name a server for the copies, as in --db {}",
            source.engine().example_url()
        ),
        _ => Ok(db.unwrap_or(source).server().cloned()),
    }
}
