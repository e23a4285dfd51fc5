//! The small differences between the databases' SQL. The defaults are standard SQL.

use sqlparser::tokenizer::{Location, Token, Tokenizer};

use crate::db::Engine;
use crate::row::Column;

/// Pairs of a setting and its value.
pub type Settings = &'static [(&'static str, &'static str)];

pub trait Dialect {
    fn parser(&self) -> &'static dyn sqlparser::dialect::Dialect;

    fn version_query(&self) -> &'static str;

    /// An expression that is a fixed whole number for the values of these columns.
    fn hash_of(&self, columns: &[&str]) -> String;

    fn quote(&self, name: &str) -> String {
        format!("\"{}\"", name.replace('"', "\"\""))
    }

    /// What marks a parameter for the driver.
    fn parameter(&self) -> &'static str {
        "?"
    }

    /// A parameter that compares in the column's own type.
    fn typed_parameter(&self, _column: &Column) -> String {
        self.parameter().to_owned()
    }

    /// What to read so as to resume after a column's value, where the value itself compares otherwise than it sorts.
    fn sort_value(&self, _column: &Column, _quoted: &str) -> Option<String> {
        None
    }

    /// Marks a bound on a key as tighter than any that a user's query has.
    fn preferred(&self, bound: String) -> String {
        bound
    }

    /// Not BEGIN, which starts a block of code in MariaDB's ORACLE mode.
    fn begin_writing(&self) -> &'static str {
        "START TRANSACTION"
    }

    /// One statement that copies `columns` from `source` onto the rows of `target` that `join` pairs them with.
    /// The source goes by the name `s` and the target by `t`.
    fn update_from(&self, target: &str, source: &str, join: &str, columns: &[(String, String)]) -> String {
        let set: Vec<_> = columns.iter().map(|(to, from)| format!("{to} = s.{from}")).collect();
        format!("UPDATE {target} AS t SET {} FROM {source} AS s WHERE {join}", set.join(", "))
    }

    /// Lets a session write rows in any order, where any user may ask for that.
    fn without_foreign_keys(&self) -> Settings {
        &[]
    }

    /// Stops a session from waiting for the disk. For scratch data only.
    fn without_durability(&self) -> Settings {
        &[]
    }
}

impl Engine {
    pub fn quote_all<S: AsRef<str>>(self, names: impl IntoIterator<Item = S>) -> String {
        names.into_iter().map(|name| self.quote(name.as_ref())).collect::<Vec<_>>().join(", ")
    }

    /// Each token with the byte at which it starts. Empty for SQL that the tokenizer cannot read.
    pub(super) fn tokens(self, sql: &str) -> Vec<(Token, usize)> {
        let (mut rest, mut at) = (sql.chars(), Location::new(1, 1));
        let mut offset = |start: Location| {
            while at < start
                && let Some(character) = rest.next()
            {
                at = if character == '\n' {
                    Location::new(at.line + 1, 1)
                } else {
                    Location::new(at.line, at.column + 1)
                };
            }
            sql.len() - rest.as_str().len()
        };
        let tokens = Tokenizer::new(self.parser(), sql).tokenize_with_location().unwrap_or_default();
        tokens.into_iter().map(|token| (token.token, offset(token.span.start))).collect()
    }
}
