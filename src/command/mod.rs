//! A user's command: split into words as a shell would, and run without one.

mod database;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use rowgauge_io::db::DbUrl;
use rowgauge_io::error::{Error, Result, refuse};
use rowgauge_io::text::secret;
use serde::{Deserialize, Serialize};

pub use self::database::{DATABASE_URL, framework_url, pass_database};

#[derive(Clone)]
pub struct UserCommand {
    /// As the user wrote it, without its name and without passwords.
    pub shown: String,
    assignments: Vec<(String, String)>,
    words: Vec<String>,
}

/// A command with its placeholders filled in.
#[derive(Serialize, Deserialize)]
pub struct Launch {
    words: Vec<String>,
    variables: Vec<(String, String)>,
    folder: Option<PathBuf>,
    /// Where its standard output goes, if that is its result.
    pub stdout: Option<PathBuf>,
}

const TAKES_DATABASE: [&str; 4] = ["{db}", "{db_name}", "{db_jdbc}", "ROWGAUGE_DB"];

fn is_program(word: &str) -> bool {
    which::which(word).is_ok()
}

/// The variable that has the value of the placeholder `name`.
fn variable(name: &str) -> String {
    format!("ROWGAUGE_{}", name.to_uppercase())
}

fn is_variable(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

impl UserCommand {
    /// Reads `NAME=CMD` or `CMD`, and returns the name too. `UPPER_CASE=value` sets a variable unless the value is a program.
    pub fn parse_named(text: &str, reads_environment: bool) -> Result<(String, UserCommand)> {
        let named = text.trim().split_once('=').filter(|(name, rest)| {
            let sets_variable = is_variable(name)
                && *name == name.to_uppercase()
                && !is_program(rest.split(' ').next().unwrap_or(rest));
            !name.is_empty() && !name.contains(|c: char| c.is_whitespace() || c == '\'') && !sets_variable
        });
        let command = UserCommand::parse(named.map_or(text, |(_, rest)| rest), reads_environment)?;
        let file_name = |word: &String| Path::new(word).file_name().map(|name| name.to_string_lossy().into_owned());
        let script =
            command.words.iter().take(3).find(|word| !word.contains(['{', ' ', '=']) && Path::new(word).is_file());
        let name = named.map(|(name, _)| name.to_owned()).or_else(|| file_name(script.unwrap_or(&command.words[0])));
        Ok((name.unwrap_or_default(), command))
    }

    pub fn parse(text: &str, reads_environment: bool) -> Result<UserCommand> {
        secret::remember_for(text);
        let shown = secret::redact(text.trim());
        let mut words = shell_words::split(text).map_err(|error| Error::input(format!("`{shown}`: {error}")))?;
        let assignment = |word: &String| {
            word.split_once('=')
                .filter(|(name, _)| is_variable(name))
                .map(|(name, value)| (name.to_owned(), value.to_owned()))
        };
        // Set by `env`, a variable would replace the one that puts a hook in place.
        if matches!(&words[..], [first, second, ..] if first == "env" && assignment(second).is_some()) {
            words.remove(0);
        }
        let assignments: Vec<_> = words.iter().map_while(assignment).collect();
        words.drain(..assignments.len());
        let is_operator = |word: &&String| {
            ["|", "||", "&&", ";", ">", ">>", "<", "2>&1", "&", ">{out}", "<{in}"].contains(&word.as_str())
        };
        // In quotes it is an argument like any other, such as a separator.
        let is_bare = |word: &&String| text.split_whitespace().any(|bare| bare == *word);
        match words.first() {
            None => refuse!("`{shown}` names no program"),
            Some(_) if let Some(operator) = words.iter().filter(is_operator).find(is_bare) => {
                refuse!(
                    "`{shown}` is run without a shell, so `{operator}` would be a plain argument; wrap it in sh -c '…'"
                )
            }
            Some(_) if !reads_environment && !TAKES_DATABASE.iter().any(|mention| text.contains(mention)) => refuse!(
                "`{shown}` mentions neither {{db}} nor ROWGAUGE_DB, so it would run again and again on the database in its own \
                 settings; pass it {{db}}, or add --reads-env if it reads that variable"
            ),
            Some(program) if !assignments.iter().any(|(name, _)| name == "PATH") && !is_program(program) => {
                refuse!("`{shown}`: there is no program `{}` that can be run", secret::redact(program))
            }
            Some(_) => Ok(UserCommand { shown, assignments, words }),
        }
    }

    pub fn program(&self) -> &str {
        &self.words[0]
    }

    /// Whether it takes `{name}`, or the variable of that name.
    pub fn mentions(&self, name: &str) -> bool {
        let (placeholder, variable) = (format!("{{{name}}}"), variable(name));
        self.words
            .iter()
            .chain(self.assignments.iter().map(|(_, value)| value))
            .any(|word| word.contains(&placeholder) || word.contains(&variable))
    }

    /// Fills in `{db}` and its parts, which have no password, and the other `values`. Each of those is also set as a variable.
    pub fn launch(&self, db: &DbUrl, values: &[(&str, String)]) -> Launch {
        let db = database::placeholders(db);
        let fill = |word: &String| {
            db.iter()
                .chain(values)
                .fold(word.clone(), |word, (name, value)| word.replace(&format!("{{{name}}}"), value))
        };
        let ours = values.iter().map(|(name, value)| (variable(name), value.clone()));
        let theirs = self.assignments.iter().map(|(name, value)| (name.clone(), fill(value)));
        Launch {
            words: self.words.iter().map(fill).collect(),
            variables: ours.chain(theirs).collect(),
            folder: None,
            stdout: None,
        }
    }

    /// As it was written, for a command that has no database.
    pub fn plain(&self) -> Launch {
        Launch { words: self.words.clone(), variables: self.assignments.clone(), folder: None, stdout: None }
    }
}

impl Launch {
    /// None is the working folder.
    pub fn in_folder(self, folder: Option<&Path>) -> Launch {
        Launch { folder: folder.map(Path::to_owned), ..self }
    }

    /// Sets a variable to what `change` makes of the value that the command would have had.
    pub fn change_variable(&mut self, name: &str, change: impl FnOnce(&str) -> String) {
        let own = self.variables.iter().rfind(|(set, _)| set == name).map(|(_, value)| value.clone());
        let value = change(&own.or_else(|| std::env::var(name).ok()).unwrap_or_default());
        self.variables.retain(|(set, _)| set != name);
        self.variables.push((name.to_owned(), value));
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.words[0]);
        command.args(&self.words[1..]).envs(self.variables.iter().cloned()).stdin(Stdio::null());
        self.folder.iter().for_each(|folder| _ = command.current_dir(folder).env("PWD", folder));
        command
    }
}
