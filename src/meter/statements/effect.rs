//! What a statement does to which table, read from its first words.

use super::lexer::{Lexer, Token};
use super::{Ledger, StatementId, Syntax};

/// The words that matter come first.
const BYTES_READ: usize = 2000;
const MOST_TEMPORARY_TABLES: usize = 200;

#[derive(Debug, PartialEq)]
pub enum Effect {
    Creates {
        table: String,
        is_temporary: bool,
    },
    /// It alters, indexes or drops the table.
    ChangesSchema(String),
    ChangesRows(String),
    Other,
}

impl Effect {
    /// `text` is a statement's text, which has no values.
    pub fn of(text: &str) -> Effect {
        let mut words = Vec::new();
        let mut keep = |token: Token, _| match token {
            Token::Word(word) => words.push(String::from_utf8_lossy(word).into_owned()),
            Token::QuotedName(name) => words.push(unquoted(&String::from_utf8_lossy(name))),
            Token::Symbol(symbol) => words.push(char::from(symbol).into()),
            Token::Literal | Token::Placeholder => words.push("?".into()),
            Token::Space => {}
        };
        let mut lexer = Lexer::new(Syntax::Sqlite);
        lexer.feed(&text.as_bytes()[..text.len().min(BYTES_READ)], &mut keep);
        lexer.finish(&mut keep);

        let upper: Vec<_> = words.iter().map(|word| word.to_ascii_uppercase()).collect();
        let upper: Vec<_> = upper.iter().map(String::as_str).collect();
        let table = |rest: &[&str]| {
            let rest = match rest {
                ["IF", "NOT", "EXISTS", rest @ ..] | ["IF", "EXISTS", rest @ ..] | rest => rest,
            };
            let at = words.len() - rest.len() + if rest.get(1) == Some(&".") { 2 } else { 0 };
            words.get(at).cloned().unwrap_or_default()
        };
        let after = |word: &str| upper.splitn(2, |other| *other == word).nth(1).unwrap_or_default();
        match &upper[..] {
            ["CREATE", "TEMP" | "TEMPORARY", "TABLE", rest @ ..]
            | ["CREATE", "OR", "REPLACE", "TEMPORARY", "TABLE", rest @ ..] => {
                Effect::Creates { table: table(rest), is_temporary: true }
            }
            ["CREATE", "TABLE", rest @ ..] => Effect::Creates { table: table(rest), is_temporary: false },
            ["CREATE", "INDEX" | "UNIQUE", ..] => Effect::ChangesSchema(table(after("ON"))),
            ["ALTER" | "DROP", "TABLE", rest @ ..] | ["DROP", "TEMPORARY", "TABLE", rest @ ..] => {
                Effect::ChangesSchema(table(rest))
            }
            ["INSERT" | "REPLACE", ..] => Effect::ChangesRows(table(after("INTO"))),
            ["COPY", rest @ ..] => Effect::ChangesRows(table(rest)),
            // MySQL can change any table of a join.
            ["UPDATE", rest @ ..]
                if rest.iter().take_while(|word| **word != "SET").any(|word| ["JOIN", ","].contains(word)) =>
            {
                Effect::Other
            }
            ["UPDATE", "OR", _, rest @ ..] | ["UPDATE", rest @ ..] | ["DELETE", "FROM", rest @ ..] => {
                Effect::ChangesRows(table(rest))
            }
            _ => Effect::Other,
        }
    }
}

/// Those of one session on a server. No other session waits for their rows.
#[derive(Default)]
pub struct TemporaryTables(Vec<String>);

impl TemporaryTables {
    /// Notes a statement that defines or drops something.
    pub fn follow(&mut self, ledger: &Ledger, statement: StatementId) {
        let text = ledger.text(statement);
        match Effect::of(&text) {
            Effect::Creates { table, is_temporary: true }
                if self.0.len() < MOST_TEMPORARY_TABLES && !self.has(&table) =>
            {
                self.0.push(table)
            }
            Effect::ChangesSchema(table) if text.starts_with(['D', 'd']) => {
                self.0.retain(|other| !other.eq_ignore_ascii_case(&table))
            }
            _ => {}
        }
    }

    pub fn has(&self, table: &str) -> bool {
        self.0.iter().any(|other| other.eq_ignore_ascii_case(table))
    }

    pub fn are_written_by(&self, ledger: &Ledger, statement: StatementId) -> bool {
        !self.0.is_empty()
            && matches!(Effect::of(&ledger.text(statement)), Effect::ChangesRows(table) if self.has(&table))
    }
}

fn unquoted(name: &str) -> String {
    let mut inner = name.chars();
    let quote = inner.next().and(inner.next_back()).map(String::from).unwrap_or_default();
    inner.as_str().replace(&quote.repeat(2), &quote)
}

#[cfg(test)]
mod tests {
    use super::Effect::*;
    use super::*;

    #[test]
    fn the_table_is_found_however_it_is_written() {
        for (text, effect) in [
            ("create unique index if not exists i on \"a \"\"b\" (c)", ChangesSchema("a \"b".into())),
            ("DROP TABLE IF EXISTS main.[Orders]", ChangesSchema("Orders".into())),
            ("CREATE TEMP TABLE IF NOT EXISTS t(a)", Creates { table: "t".into(), is_temporary: true }),
            ("UPDATE OR IGNORE `t` SET a = ?", ChangesRows("t".into())),
            ("INSERT OR REPLACE INTO t VALUES (…)", ChangesRows("t".into())),
            ("UPDATE t JOIN u USING (id) SET u.a = t.a", Other),
            ("SELECT * FROM t", Other),
        ] {
            assert_eq!(Effect::of(text), effect);
        }
    }
}
