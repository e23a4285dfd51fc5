//! Splits the SQL of one message into statements as it arrives, in bounded memory.

use std::ops::Range;

use memchr::memmem;

use crate::meter::statements::lexer::{Lexer, Token};
use crate::meter::statements::{Syntax, Text, is_among};

/// The statements of a message are dropped once they take up this much.
const MOST_BYTES: usize = 64 << 20;
/// Enough for the tables that a LOCK lists.
const HEAD_TOKENS: usize = 200;
/// Enough for the table that a statement writes to.
const HEAD_TOKENS_OF_A_QUERY: usize = 8;

/// One statement.
#[derive(Default)]
pub struct Sql {
    /// With no values in it.
    pub text: String,
    /// Its first tokens as they were written, with `?` for a value.
    pub head: Vec<String>,
    /// From after the `;` before it, up to its own.
    pub place: Range<usize>,
    pub placeholders: u64,
}

pub struct Script {
    pub statements: Vec<Sql>,
    /// Whether `statements` has them all.
    pub has_all: bool,
    /// Whether every quote, comment and bracket was closed.
    pub is_closed: bool,
}

pub struct Splitter {
    lexer: Lexer,
    bytes: usize,
    found: Found,
}

#[derive(Default)]
struct Found {
    statements: Vec<Sql>,
    statement_bytes: usize,
    sql: Sql,
    text: Text,
    brackets: usize,
    /// Whether the statement defines a routine, whose body may hold a `;`.
    has_body: bool,
    blocks: usize,
    last: Last,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Last {
    #[default]
    Other,
    /// A `.` or AS, after which a keyword is a name.
    BeforeName,
    End,
}

impl Splitter {
    pub fn new(syntax: Syntax) -> Splitter {
        Splitter { lexer: Lexer::new(syntax), bytes: 0, found: Found::default() }
    }

    pub fn feed(&mut self, sql: &[u8]) {
        self.bytes += sql.len();
        self.lexer.feed(sql, &mut |token, place| self.found.push(token, place));
    }

    pub fn finish(mut self) -> Script {
        let (end, found) = (self.bytes, &mut self.found);
        // This `;` ends the last statement, unless something was left open.
        let mut each = |token: Token, place: Range<usize>| match token {
            Token::Symbol(b';') if place.start > end && found.brackets + found.blocks > 0 => {}
            _ => found.push(token, place),
        };
        self.lexer.feed(b"\n;", &mut each);
        self.lexer.finish(&mut each);
        let is_closed = found.sql.place.start > end;
        found.end_statement(end);
        found.statements.last_mut().into_iter().for_each(|last| last.place.end = last.place.end.min(end));
        Script { has_all: found.statement_bytes <= MOST_BYTES, statements: self.found.statements, is_closed }
    }
}

impl Found {
    fn push(&mut self, token: Token, place: Range<usize>) {
        match token {
            Token::Space => return self.text.push(token),
            Token::Symbol(b';') if self.brackets + self.blocks == 0 => return self.end_statement(place.start),
            Token::Symbol(b'(') => self.brackets += 1,
            Token::Symbol(b')') => self.brackets = self.brackets.saturating_sub(1),
            Token::Placeholder => self.sql.placeholders += 1,
            _ => {}
        }
        self.text.push(token);
        let is_query = self.starts_with(&["SELECT", "INSERT", "UPDATE", "DELETE", "WITH"]);
        if !is_query {
            self.follow_blocks(token);
        }
        if self.sql.head.len() < if is_query { HEAD_TOKENS_OF_A_QUERY } else { HEAD_TOKENS } {
            self.sql.head.push(match token {
                Token::Word(name) | Token::QuotedName(name) => String::from_utf8_lossy(name).into(),
                Token::Symbol(symbol) => char::from(symbol).into(),
                _ => "?".into(),
            });
        }
    }

    fn starts_with(&self, words: &[&str]) -> bool {
        self.sql.head.first().is_some_and(|first| is_among(first, words))
    }

    fn follow_blocks(&mut self, token: Token) {
        let last = std::mem::take(&mut self.last);
        let is =
            |words: &[&str]| matches!(token, Token::Word(word) if last != Last::BeforeName && is_among(word, words));
        if token == Token::Symbol(b'.') || is(&["AS"]) {
            self.last = Last::BeforeName;
        } else if self.brackets > 0 {
            // A `;` is safe in brackets anyway.
        } else if !self.has_body {
            self.blocks = usize::from(self.starts_with(&["BEGIN"]) && is(&["ATOMIC"]));
            self.has_body =
                self.blocks > 0 || self.starts_with(&["CREATE"]) && is(&["FUNCTION", "PROCEDURE", "TRIGGER", "EVENT"]);
        } else if is(&["END"]) && self.blocks > 0 {
            (self.blocks, self.last) = (self.blocks - 1, Last::End);
        } else if last == Last::End {
            // These end what was never counted.
            self.blocks += usize::from(is(&["IF", "LOOP", "WHILE", "REPEAT", "FOR"]));
        } else {
            self.blocks += usize::from(is(&["BEGIN", "CASE"]));
        }
    }

    fn end_statement(&mut self, end: usize) {
        let next = Sql { place: end + 1..end + 1, ..Sql::default() };
        let mut sql = std::mem::replace(&mut self.sql, next);
        (sql.text, sql.place.end) = (std::mem::take(&mut self.text).finish(), end);
        (self.has_body, self.last) = (false, Last::Other);
        if !sql.head.is_empty() {
            let head_bytes = sql.head.iter().map(|token| size_of::<String>() + token.len()).sum::<usize>();
            self.statement_bytes = self.statement_bytes.saturating_add(size_of::<Sql>() + sql.text.len() + head_bytes);
            self.statements.extend((self.statement_bytes <= MOST_BYTES).then_some(sql));
        }
    }
}

/// The keywords in some SQL. Ask for them in lower case.
pub struct Words(Vec<u8>);

impl Words {
    pub fn of(sql: impl AsRef<[u8]>) -> Words {
        Words(sql.as_ref().to_ascii_lowercase())
    }

    pub fn first(&self) -> &str {
        let first = self.0.split(|byte| !byte.is_ascii_alphabetic()).find(|word| !word.is_empty());
        first.and_then(|word| str::from_utf8(word).ok()).unwrap_or_default()
    }

    /// Where the words first stand by themselves, and not as a quoted name or a part of a name.
    pub fn find(&self, words: &str) -> Option<usize> {
        let is_of_name =
            |at: usize| self.0.get(at).is_some_and(|byte| byte.is_ascii_alphanumeric() || b"_\"`".contains(byte));
        memmem::find_iter(&self.0, words).find(|&at| !is_of_name(at.wrapping_sub(1)) && !is_of_name(at + words.len()))
    }

    pub fn has(&self, any_of: &[&str]) -> bool {
        any_of.iter().any(|words| self.find(words).is_some())
    }

    /// Whether it locks the rows that it reads.
    pub fn locks_rows(&self) -> bool {
        self.has(&["for update", "for no key update", "for share", "lock in share mode"])
    }
}

/// A name without its quotes, or None if it has none.
pub fn unquoted(name: &str) -> Option<String> {
    let quote = name.get(..1).filter(|first| ["\"", "`"].contains(first))?;
    Some(name[1..].strip_suffix(quote)?.replace(&quote.repeat(2), quote))
}

/// The last part of the dotted name that these tokens start with, after any of the keywords.
pub fn table_in<'a>(tokens: &'a [String], keywords: &[&str]) -> Option<&'a str> {
    let start = tokens.iter().position(|token| !is_among(token, keywords))?;
    let mut parts = tokens[start..].chunks(2);
    parts.find(|pair| pair.get(1).is_none_or(|next| next != ".")).map(|pair| pair[0].as_str())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split(syntax: Syntax, sql: &str) -> (Vec<&str>, bool) {
        let mut splitter = Splitter::new(syntax);
        splitter.feed(sql.as_bytes());
        let script = splitter.finish();
        (script.statements.iter().map(|statement| &sql[statement.place.clone()]).collect(), script.is_closed)
    }

    #[test]
    fn a_semicolon_ends_a_statement_only_outside_a_body() {
        let (postgres, mysql) = (Syntax::Postgres { backslashes: false }, Syntax::Mysql { backslashes: true });
        for (syntax, first) in [
            (postgres, "BEGIN"),
            (postgres, "/* ; */ SELECT ';', $$;$$"),
            (postgres, "CREATE RULE r AS ON INSERT TO t DO (SELECT 1; SELECT 2)"),
            (postgres, "CREATE FUNCTION f() RETURNS int BEGIN ATOMIC SELECT CASE WHEN a THEN t.end END; SELECT 2; END"),
            (mysql, "CREATE PROCEDURE p() BEGIN IF a THEN SELECT 1; END IF; CASE a WHEN 1 THEN DO 1; END CASE; END"),
            (mysql, "BEGIN NOT ATOMIC DO 1; END"),
        ] {
            assert_eq!(split(syntax, &format!("{first};; END -- last")), (vec![first, " END -- last"], true));
        }
        for open in ["SELECT 'a", "SELECT (1", "SELECT 1 /* a"] {
            assert_eq!(split(postgres, open), (vec![open], false));
        }
    }
}
