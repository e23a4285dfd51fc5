//! Keeps passwords out of messages, results and reports.

use std::sync::{Mutex, PoisonError};

const MASK: &str = "***";
/// A shorter password is masked only where its place gives it away: masking every `a` would tell it.
const SHORTEST_SEARCHED: usize = 4;

static KNOWN: Mutex<Vec<String>> = Mutex::new(Vec::new());

pub fn remember(password: &str) {
    let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    if password.len() >= SHORTEST_SEARCHED && !known.iter().any(|other| other == password) {
        known.push(password.to_owned());
    }
}

/// Masks passwords by their place, and every password that this process has been given.
pub fn redact(text: &str) -> String {
    let known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    known.iter().fold(redact_by_place(text), |text, password| text.replace(password, MASK))
}

/// Masks what stands where a password does: `://user:…@`, `password=…`, `--password …`, `MYSQL_PWD=…`, `mysql -p…`.
pub fn redact_by_place(text: &str) -> String {
    mask(text, &mut |_| {})
}

/// Remembers the passwords in a user's command and in the environment, since the command may print them.
pub fn remember_for(command: &str) {
    mask(command, &mut |password| remember(password.trim_matches(['\'', '"'])));
    let named =
        |name: &str| ["PASSWORD", "PASSWD", "_PWD", "SECRET", "TOKEN"].iter().any(|ending| name.ends_with(ending));
    std::env::vars_os()
        .filter(|(name, _)| named(&name.to_string_lossy()))
        .for_each(|(_, value)| remember(&value.to_string_lossy()));
}

fn mask(text: &str, found: &mut dyn FnMut(&str)) -> String {
    let mut redacted = String::new();
    let (mut after_option, mut mysql_client) = (false, false);
    let mut open_quote = None;
    for piece in text.split_inclusive(char::is_whitespace) {
        let word = piece.trim_end();
        if let Some(quote) = open_quote {
            let Some((_, rest)) = piece.split_once(quote) else { continue };
            redacted.push_str(rest);
            open_quote = None;
            continue;
        }
        let lower = word.to_ascii_lowercase();
        let assigned = ["password=", "passwd=", "pwd=", "pass=", "secret=", "token="];
        let start = match assigned.iter().filter_map(|name| Some(lower.find(name)? + name.len())).min() {
            _ if after_option => Some(0),
            None if mysql_client && word.len() > 2 && word.starts_with("-p") => Some(2),
            start => start,
        };
        let (shown, hidden) = word.split_at(start.unwrap_or(word.len()));
        redacted.push_str(&without_url_password(shown, found));
        if let Some(first) = hidden.chars().next() {
            found(hidden);
            redacted.push_str(MASK);
            open_quote = Some(first).filter(|&c| matches!(c, '\'' | '"') && !hidden[1..].contains(c));
        }
        if open_quote.is_none() {
            redacted.push_str(&piece[word.len()..]);
        }
        after_option = is_password_option(word);
        mysql_client |= lower.contains("mysql") || lower.contains("mariadb");
    }
    redacted
}

/// Whether the word after this one is a password.
pub fn is_password_option(word: &str) -> bool {
    word.starts_with('-')
        && ["password", "passwd", "-pass"].iter().any(|ending| word.to_ascii_lowercase().ends_with(ending))
}

fn without_url_password(word: &str, found: &mut dyn FnMut(&str)) -> String {
    // The colon after a scheme is followed by a slash, even in a URL that is mistyped.
    let colon = word.match_indices(':').map(|(at, _)| at).find(|&at| !word[at + 1..].starts_with('/'));
    let span = colon.zip(word.rfind('@')).filter(|(colon, at)| colon < at);
    match span.inspect(|&(colon, at)| found(&word[colon + 1..at])) {
        Some((colon, at)) => format!("{}:{MASK}{}", &word[..colon], &word[at..]),
        None => word.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::redact_by_place;

    #[test]
    fn masks_each_place_that_a_password_takes() {
        for (given, shown) in [
            ("--db postgres://app:p@ss/w@db:5432/shop", "--db postgres://app:***@db:5432/shop"),
            ("postgres://db/shop?password=hunter2", "postgres://db/shop?password=***"),
            ("postgres:/app:hunter2@db/shop", "postgres:/app:***@db/shop"),
            ("PGPASSWORD='two words' psql", "PGPASSWORD=*** psql"),
            ("mariadb -uapp -phunter2 shop", "mariadb -uapp -p*** shop"),
            ("dump --password hunter2 -v", "dump --password *** -v"),
            ("mkdir -pv out; psql postgres://db:5432/shop", "mkdir -pv out; psql postgres://db:5432/shop"),
        ] {
            assert_eq!(redact_by_place(given), shown);
        }
    }
}
