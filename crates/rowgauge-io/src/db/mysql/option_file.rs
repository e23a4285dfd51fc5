//! The client's options in a file such as `~/.my.cnf`.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::db::url::Parameters;
use crate::error::{OnPath, Result, refuse};

const GROUPS: [&str; 5] = ["client", "mysql", "client-server", "client-mariadb", "mariadb-client"];
const DEEPEST_INCLUDE: usize = 10;

#[derive(Default)]
pub struct OptionFile {
    pub options: Parameters,
    /// Why a file was not used.
    pub skipped: Option<String>,
}

impl OptionFile {
    /// A later value replaces an earlier one. A file that is missing has no options.
    pub fn read(&mut self, file: &Path, depth: usize) -> Result<()> {
        let Ok(bytes) = std::fs::read(file) else { return Ok(()) };
        let place = file.display().to_string();
        if file.metadata().on("read", file)?.permissions().mode() & 0o002 != 0 {
            self.skipped = Some(format!("{place} is not used, since anyone can write to it: chmod 600 it"));
            return Ok(());
        }
        if depth > DEEPEST_INCLUDE {
            refuse!("{place} includes itself");
        }
        let mut is_for_clients = false;
        for line in String::from_utf8_lossy(&bytes).lines().map(|line| without_comment(line).trim()) {
            if let Some(folder) = line.strip_prefix("!includedir") {
                let entries = std::fs::read_dir(folder.trim()).into_iter().flatten().flatten();
                let mut files: Vec<_> = entries.map(|entry| entry.path()).collect();
                files.retain(|file| file.extension().is_some_and(|extension| extension == "cnf"));
                files.sort();
                files.iter().try_for_each(|file| self.read(file, depth + 1))?;
            } else if let Some(other) = line.strip_prefix("!include") {
                self.read(Path::new(other.trim()), depth + 1)?;
            } else if let Some(group) = line.strip_prefix('[') {
                is_for_clients = GROUPS.contains(&group.trim_end_matches(']').trim().to_ascii_lowercase().as_str());
            } else if is_for_clients && !line.starts_with(';') {
                let line = line.strip_prefix("loose-").or(line.strip_prefix("loose_")).unwrap_or(line);
                match line.split_once('=') {
                    Some((key, value)) => self.options.set(key.trim(), &unquoted(value.trim()), &place),
                    // Alone, it asks for a prompt.
                    None if line == "password" => {}
                    None => match line.split_once(['-', '_']) {
                        Some(("skip" | "disable", key)) => self.options.set(key, "0", &place),
                        _ => self.options.set(line, "1", &place),
                    },
                }
            }
        }
        Ok(())
    }
}

fn without_comment(line: &str) -> &str {
    let (mut quote, mut escaped) = (None, false);
    for (at, character) in line.char_indices() {
        match character {
            '#' if quote.is_none() => return &line[..at],
            '\'' | '"' if !escaped && quote.is_none() => quote = Some(character),
            _ if !escaped && quote == Some(character) => quote = None,
            _ => {}
        }
        escaped = quote.is_some() && character == '\\' && !escaped;
    }
    line
}

fn unquoted(value: &str) -> String {
    let inside = ['\'', '"'].iter().find_map(|&quote| value.strip_prefix(quote)?.strip_suffix(quote));
    let (mut text, mut characters) = (String::new(), inside.unwrap_or(value).chars());
    while let Some(character) = characters.next() {
        match (character == '\\').then(|| characters.next()).flatten() {
            None => text.push(character),
            Some('b') => text.push('\x08'),
            Some('n') => text.push('\n'),
            Some('r') => text.push('\r'),
            Some('s') => text.push(' '),
            Some('t') => text.push('\t'),
            Some(escaped @ ('\\' | '\'' | '"')) => text.push(escaped),
            Some(other) => text.extend(['\\', other]),
        }
    }
    text
}
