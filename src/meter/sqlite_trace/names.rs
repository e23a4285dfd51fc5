//! Tells names from values. SQLite reads a word in double quotes as a string if no column has that name.

use std::collections::HashSet;
use std::ops::Range;
use std::path::Path;

use rowgauge_io::db::{Access, Db, DbUrl};

use crate::meter::statements::lexer::{Lexer, Token};
use crate::meter::statements::{Syntax, Text, is_among};

const MOST_NAMES: usize = 100_000;
/// No value can follow these.
const BEFORE_A_NAME: [&str; 18] = [
    "FROM",
    "JOIN",
    "INTO",
    "UPDATE",
    "TABLE",
    "AS",
    "INDEX",
    "EXISTS",
    "COLUMN",
    "ADD",
    "TO",
    "VIEW",
    "TRIGGER",
    "REFERENCES",
    "CONSTRAINT",
    "SAVEPOINT",
    "RELEASE",
    "WITH",
];

/// Those of the schema, and those that the job has defined since. In lower case.
pub struct Names(HashSet<Vec<u8>>);

/// Where a token stands in its statement.
#[derive(Default)]
struct Position {
    depth: u32,
    starts_with_create: Option<bool>,
    is_in_definition: bool,
    awaits_name: bool,
    is_after_distinct: bool,
}

impl Position {
    fn pass(&mut self, token: Token) {
        let is = |words: &[&str]| matches!(token, Token::Word(word) if is_among(word, words));
        match token {
            Token::Space => return,
            Token::Symbol(b'(') => self.depth = self.depth.saturating_add(1),
            Token::Symbol(b')') => self.depth = self.depth.saturating_sub(1),
            _ => {}
        }
        if *self.starts_with_create.get_or_insert(is(&["CREATE"])) && self.depth == 0 {
            self.is_in_definition = (self.is_in_definition || is(&["TABLE"])) && !is(&["AS"]);
        }
        let starts_column = self.is_in_definition && self.depth == 1 && matches!(token, Token::Symbol(b'(' | b','));
        self.awaits_name =
            starts_column || token == Token::Symbol(b'.') || is(&BEFORE_A_NAME) && !self.is_after_distinct;
        self.is_after_distinct = is(&["DISTINCT"]);
    }
}

fn for_each_token(sql: &[u8], mut take: impl FnMut(Token, Range<usize>)) {
    let mut lexer = Lexer::new(Syntax::Sqlite);
    lexer.feed(sql, &mut take);
    lexer.finish(&mut take);
}

impl Names {
    /// If the schema cannot be read, more names are taken for values.
    pub fn of(file: &Path) -> Names {
        let db = Db::connect(&DbUrl::Sqlite(file.to_owned()), Access::ReadOnly);
        let definitions = db.and_then(|db| db.rows("SELECT sql FROM sqlite_schema WHERE sql IS NOT NULL", &[]));
        let mut names = Names(["rowid", "oid", "_rowid_"].map(Vec::from).into());
        for definition in definitions.unwrap_or_default() {
            names.text_of(definition[0].value().to_string().as_bytes());
        }
        names
    }

    /// The text of a statement. The names that it defines are learnt.
    pub fn text_of(&mut self, sql: &[u8]) -> String {
        let (mut text, mut position) = (Text::default(), Position::default());
        for_each_token(sql, |token, place| {
            let mut is_value = false;
            if let Token::Word(name) | Token::QuotedName([_, name @ .., _]) = token {
                if position.awaits_name || sql.get(place.end) == Some(&b'.') {
                    self.0.extend((self.0.len() < MOST_NAMES).then(|| name.to_ascii_lowercase()));
                } else {
                    is_value = sql[place.start] == b'"' && !self.0.contains(&name.to_ascii_lowercase());
                }
            }
            position.pass(token);
            text.push(if is_value { Token::Literal } else { token });
        });
        text.finish()
    }
}
