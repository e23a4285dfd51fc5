//! Tells a SQLite file's path from a server's address that is not written as a URL.

use std::path::{Path, PathBuf};

use crate::error::{Result, refuse};

/// The refusal does not show the text, which may hold a password in any place.
pub fn parse(text: &str) -> Result<PathBuf> {
    if names_a_server(text) {
        refuse!(
            "the database looks like a server's address, but is not a URL; write it as postgres://user@host:port/name or \
             mysql://user@host:port/name, or put sqlite: before the name of a file"
        );
    }
    Ok(text.into())
}

fn names_a_server(text: &str) -> bool {
    let lower = text.to_ascii_lowercase();
    if text == ":memory:" || text.starts_with(['/', '.']) && !text.starts_with("//") {
        return false;
    }
    let first_part = text.trim_start_matches('/').split('/').next().unwrap_or(text);
    let has_login = first_part.find(':').is_some_and(|colon| text.trim_start_matches('/')[colon..].contains('@'));
    if has_login || lower.starts_with("jdbc:") || ["://", "password=", "pwd="].iter().any(|sign| lower.contains(sign)) {
        return true;
    }
    let is_file =
        Path::new(first_part).exists() || [".db", ".sqlite", ".sqlite3"].iter().any(|end| lower.ends_with(end));
    !is_file && (first_part.contains([':', '=']) || text.contains('@'))
}
