//! Tells the user's files from libraries, and reads what a report shows of them.

use std::fs;
use std::io;
use std::path::{Component, Path, PathBuf};

use rowgauge_io::text::secret;

use super::log::{Frame, Stack};
use crate::results::Place;

/// A file is a library's if its path has one of these parts, below the working folder where it is in that. Hooks get them too.
pub const LIBRARIES: [&str; 14] = [
    "/site-packages/",
    "/dist-packages/",
    "/lib/python3",
    "/lib64/python3",
    "/venv/bin/",
    "/.venv/bin/",
    "/vendor/",
    "/node_modules/",
    "/.yarn/",
    "/gems/",
    "/lib/ruby/",
    "/usr/share/",
    "/usr/bin/",
    "/usr/local/bin/",
];
/// These only hand over to a framework, so their lines explain nothing.
const LAUNCHERS: [&str; 8] =
    ["manage.py", "artisan", "bin/console", "bin/rails", "bin/rake", "bin/bundle", "bin/alembic", "bin/django-admin"];
const MOST_CALLERS: usize = 4;
const LINES_AROUND: usize = 3;
const LONGEST_LINE: usize = 200;
const SECRET_WORDS: [&str; 10] =
    ["pass", "pwd", "secret", "token", "apikey", "api_key", "private_key", "credential", "bearer", "identified by"];
/// Calls that take a password with no name beside it.
const LOG_INS: [&str; 4] = ["connect", "new pdo", "mysqli", "login"];

/// A file and a line in it.
pub type Line = (String, u32);

pub fn line_of(stack: &[Frame]) -> Option<Line> {
    stack.first().map(|Frame(file, line, _)| (file.clone(), *line))
}

pub struct Sources {
    /// The working folder.
    root: PathBuf,
}

fn indent(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

fn words(line: &str) -> impl Iterator<Item = &str> {
    line.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

fn starts_loop(line: &str) -> bool {
    let first = words(line).find(|&word| word != "async");
    matches!(first, Some("for" | "foreach" | "while" | "until" | "loop" | "do"))
        || words(line).any(|word| word == "do" || word == "forEach" || word.contains("each"))
}

fn starts_function(line: &str) -> bool {
    words(line).take(4).any(|word| matches!(word, "def" | "function" | "fn"))
}

/// It errs on the safe side, since all that is lost is a few lines of a report.
fn may_hold_secret(lines: &[&str]) -> bool {
    let (text, quotes) = (lines.join("\n"), ['"', '\'', '`']);
    let lower = text.to_ascii_lowercase();
    let is_given_text = |line: &str| {
        let after_word = SECRET_WORDS.iter().filter_map(|word| Some(line.split_once(word)?.1));
        after_word.into_iter().any(|rest| rest.contains(quotes) || rest.trim_end().ends_with(['=', '(', ':']))
    };
    let logs_in = LOG_INS.iter().flat_map(|call| lower.split(call).skip(1)).any(|rest| {
        let arguments = rest.split(')').next().unwrap_or_default();
        arguments.split(',').skip(1).any(|argument| argument.trim_start().starts_with(quotes))
    });
    let looks_random = |word: &str| word.len() >= 20 && word.bytes().filter(u8::is_ascii_digit).count() >= 3;
    secret::redact(&text) != text || lower.lines().any(is_given_text) || logs_in || words(&text).any(looks_random)
}

impl Sources {
    pub fn here() -> io::Result<Sources> {
        Ok(Sources { root: std::env::current_dir()? })
    }

    pub fn is_own(&self, file: &str) -> bool {
        let path = self.root.join(file);
        let below = Path::new("/").join(path.strip_prefix(&self.root).unwrap_or(&path));
        let is_hook = path.ancestors().nth(2).is_some_and(|folder| folder.join("php/hook.ini").exists());
        !LIBRARIES.iter().any(|part| below.to_string_lossy().contains(part))
            && !LAUNCHERS.iter().any(|launcher| path.ends_with(launcher))
            && path.is_file()
            && !is_hook
    }

    pub fn own(&self, stack: &[Frame]) -> Stack {
        stack.iter().filter(|frame| frame.1 > 0 && self.is_own(&frame.0)).cloned().collect()
    }

    fn shown(&self, Frame(file, line, _): &Frame) -> String {
        let path = self.root.join(file);
        let path = if path.components().any(|part| part == Component::ParentDir) {
            path.canonicalize().unwrap_or(path)
        } else {
            path
        };
        let common = path.components().zip(self.root.components()).take_while(|(a, b)| a == b).count();
        let up = self.root.components().skip(common).map(|_| Component::ParentDir);
        format!("{}:{line}", up.chain(path.components().skip(common)).collect::<PathBuf>().display())
    }

    fn text(&self, file: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.root.join(file)).unwrap_or_default()).into_owned()
    }

    /// The place of a stack of the user's own frames.
    pub fn place(&self, stack: &[Frame]) -> Option<Place> {
        let (Frame(file, number, function), text) = (stack.first()?, self.text(&stack.first()?.0));
        let (lines, at): (Vec<_>, _) = (text.lines().collect(), (*number as usize).checked_sub(1)?);
        let around = |reach: usize| at.saturating_sub(reach)..lines.len().min(at + reach + 1);
        lines.get(at)?;
        // What marks a secret may stand a few lines from it.
        let shown = if may_hold_secret(&lines[around(2 * LINES_AROUND)]) { 0..0 } else { around(LINES_AROUND) };
        let line = self.shown(&Frame(file.clone(), *number, String::new()));
        let mut callers: Vec<_> = stack.iter().map(|frame| self.shown(frame)).collect();
        callers.dedup();
        Some(Place {
            line,
            function: Some(function.clone()).filter(|name| name.starts_with(|c: char| c.is_alphabetic() || c == '_')),
            callers: callers.into_iter().skip(1).take(MOST_CALLERS).collect(),
            source: shown.map(|at| (at as u32 + 1, lines[at].chars().take(LONGEST_LINE).collect())).collect(),
        })
    }

    /// The outermost loop around a line within its function, or else the start of that function.
    pub fn enclosing(&self, (file, number): &Line) -> Option<u32> {
        let (text, mut depth, mut found) = (self.text(file), usize::MAX, None);
        let lines: Vec<_> = text.lines().take(*number as usize).zip(1..).collect();
        for (line, number) in lines.into_iter().rev().filter(|(line, _)| words(line).next().is_some()) {
            if indent(line) < depth {
                depth = indent(line);
                if starts_function(line) {
                    return found.or(Some(number));
                }
                found = starts_loop(line).then_some(number).or(found);
            }
        }
        found
    }

    /// What a line such as `seen.add(x)` or `$this->seen[$id] = $x` adds to.
    pub fn added_to(&self, (file, number): &Line) -> Option<String> {
        let text = self.text(file);
        let line = text.lines().nth((*number as usize).checked_sub(1)?)?.trim_start();
        let name = line.split(|c: char| !c.is_alphanumeric() && !"_$@.->:".contains(c)).next()?;
        let rest = &line[name.len()..];
        let by_method = name
            .rsplit_once('.')
            .filter(|(_, method)| ["push", "set", "add", "addAll", "put", "append"].contains(method));
        let is_assigned =
            rest.starts_with('[') && ["] = ", "] ||= ", "] ??= ", "] << "].iter().any(|end| rest.contains(end));
        let found = by_method.map(|(owner, _)| owner).or((is_assigned || rest.starts_with(" << ")).then_some(name));
        found.filter(|name| !name.is_empty()).map(str::to_owned)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn source_that_may_hold_a_secret_is_told_from_other_source() {
        for secret in [
            "PASSWORD = \"hunter2\"",
            "url = 'postgres://app:hunter2@db/shop'",
            "$pdo = new PDO(\n  $dsn,\n  'app',\n  'hunter2',\n);",
            "DriverManager.getConnection(url, \"app\", \"hunter2\");",
            "'api_key' => 'abc',",
            "client = Client('q7Rk2mZx9LpW4vNc8TbY3hJd')",
        ] {
            assert!(may_hold_secret(&secret.lines().collect::<Vec<_>>()), "{secret}");
        }
        for plain in
            ["for order in db.execute('SELECT * FROM orders'):", "with connect(URL) as db:", "link = base + token(x)"]
        {
            assert!(!may_hold_secret(&[plain]), "{plain}");
        }
    }

    #[test]
    fn a_place_is_in_the_users_own_files_and_relative_to_the_working_folder() {
        let folder = tempfile::tempdir().unwrap();
        let job = "import db\n\ndef main():\n    for page in db.pages():\n        for row in page:\n            seen.add(row)\n    done()\n";
        let files = ["vendor/app/vendor/orm.py", "vendor/app/job.py", "vendor/app/manage.py"];
        for file in files.map(|file| folder.path().join(file)) {
            fs::create_dir_all(file.parent().unwrap()).and_then(|()| fs::write(file, job)).unwrap();
        }
        let sources = Sources { root: folder.path().join("vendor/app") };
        let own =
            sources.own(&files.map(|file| Frame(folder.path().join(file).display().to_string(), 6, "main".into())));
        let place = sources.place(&own).unwrap();
        assert_eq!((place.line.as_str(), place.callers.len(), place.source.len()), ("job.py:6", 0, 5));
        assert_eq!(sources.added_to(&line_of(&own).unwrap()).as_deref(), Some("seen"));
        assert_eq!([6, 7, 1].map(|line| sources.enclosing(&("job.py".into(), line))), [Some(4), Some(3), None]);
    }
}
