//! libpq's password file, with lines of `host:port:database:user:password`.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::db::url::Server;
use crate::error::Result;

/// libpq calls its built-in socket folder `localhost`. Which one that is depends on who built it.
const DEFAULT_SOCKET_FOLDERS: [&str; 3] = ["/var/run/postgresql", "/run/postgresql", "/tmp"];

/// The password of the first line that matches. The error says why the file is not used.
pub fn find(file: &Path, server: &Server) -> Result<Option<String>, String> {
    let Some(metadata) = file.metadata().ok().filter(|metadata| metadata.is_file()) else { return Ok(None) };
    if metadata.permissions().mode() & 0o077 != 0 {
        return Err(format!("{} is not used, since others have access to it: chmod 600 it", file.display()));
    }
    let bytes = std::fs::read(file).map_err(|error| format!("cannot read {}: {error}", file.display()))?;
    let host = server.socket.as_ref().map_or(server.host.clone(), |folder| folder.display().to_string());
    let alias = if DEFAULT_SOCKET_FOLDERS.contains(&host.as_str()) { "localhost" } else { &host };
    let (port, database) = (server.port.to_string(), server.database.as_ref().unwrap_or(&server.user));
    Ok(String::from_utf8_lossy(&bytes)
        .lines()
        .filter(|line| !line.starts_with('#'))
        .find_map(|line| {
            [&host, alias].iter().find_map(|host| password_in(line, [host, &port, database, &server.user]))
        })
        .filter(|password| !password.is_empty()))
}

fn password_in(mut line: &str, wanted: [&str; 4]) -> Option<String> {
    for wanted in wanted {
        line = match (line.strip_prefix("*:"), first_field(line)) {
            (Some(rest), _) => rest,
            (None, (field, rest)) => rest.filter(|_| field == wanted)?,
        };
    }
    Some(first_field(line).0)
}

/// Also returns what follows its colon. A backslash escapes the next character.
fn first_field(line: &str) -> (String, Option<&str>) {
    let (mut field, mut characters) = (String::new(), line.chars());
    while let Some(character) = characters.next() {
        match character {
            ':' => return (field, Some(characters.as_str())),
            '\\' => field.push(characters.next().unwrap_or('\\')),
            other => field.push(other),
        }
    }
    (field, None)
}
