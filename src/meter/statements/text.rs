//! A statement's text: its SQL with the values taken out, and with whatever repeats for each value folded.

use super::lexer::Token;

/// Longer texts are cut, and so may stand for several statements.
const LONGEST_TEXT: usize = 64 * 1024;
/// These start the parts that generated SQL repeats for each row.
const REPEATERS: [&str; 3] = ["WHEN", "OR", "UNION"];
/// How many of them one repeated part may hold.
const REPEATERS_IN_A_PART: usize = 8;
/// A longer run of values, as in MySQL's `FIELD(id, ?, ?, ?)`, is cut short of this many.
const VALUES_IN_A_RUN: usize = 8;
/// These statements name a cursor, savepoint or prepared statement, which drivers number.
const NAMING_VERBS: [&str; 10] =
    ["DECLARE", "FETCH", "MOVE", "CLOSE", "SAVEPOINT", "RELEASE", "ROLLBACK", "PREPARE", "EXECUTE", "DEALLOCATE"];
/// Drivers put these casts on a value and leave them off NULL.
const DRIVER_CASTS: [&str; 9] =
    ["timestamptz", "timestamp", "date", "time", "interval", "bytea", "uuid", "jsonb", "json"];

pub fn is_among(word: impl AsRef<[u8]>, words: &[&str]) -> bool {
    words.iter().any(|other| word.as_ref().eq_ignore_ascii_case(other.as_bytes()))
}

/// Where the value starts, if the text is one setting. There a bare or quoted word is a value too, and may be a key.
fn value_of_setting(text: &str) -> Option<usize> {
    if !is_among(text.split(' ').next()?, &["SET", "PRAGMA"]) {
        return None;
    }
    let start = text
        .find('=')
        .map(|at| at + "=".len())
        .or_else(|| Some(text.to_ascii_uppercase().find(" TO ")? + " TO".len()))?;
    let value = text[start..].trim_start();
    let is_more = value.contains(['=', '(', '@']) || text.to_ascii_uppercase().starts_with("SET STATEMENT ");
    (!is_more).then_some(text.len() - value.len())
}

/// The last token that was kept, as far as it bears on the next.
#[derive(Clone, Copy, Default, PartialEq)]
enum Last {
    #[default]
    Nothing,
    /// `IN`, `VALUES` or `ARRAY`.
    ListWord,
    /// `IS` or `NOT`, after which NULL is no value.
    Test,
    /// A word that a value may follow, such as `THEN`.
    Keyword,
    Name,
    Value,
    Symbol(u8),
}

/// A list in brackets, which is folded unless it turns out to be a query.
#[derive(Clone, Copy)]
struct List {
    /// Where its contents start in the text.
    start: usize,
    /// The depth outside it.
    depth: u32,
    is_folded: bool,
}

/// Builds the text of one statement from its tokens.
#[derive(Default)]
pub struct Text {
    text: Vec<u8>,
    last: Last,
    wants_space: bool,
    depth: u32,
    list: Option<List>,
    /// The text's length after the last folded list, which another row may follow.
    list_end: usize,
    repeaters: Vec<usize>,
    awaits_name: bool,
    is_cut: bool,
}

impl Text {
    pub fn finish(self) -> String {
        let text = String::from_utf8_lossy(&self.text);
        match value_of_setting(&text) {
            Some(start) => format!("{}?", &text[..start]),
            None => text.trim_end_matches([';', ' ']).to_owned() + if self.is_cut { " …" } else { "" },
        }
    }

    pub fn push(&mut self, token: Token) {
        match token {
            Token::Symbol(b'(' | b'[') => self.depth = self.depth.saturating_add(1),
            Token::Symbol(b')' | b']') => self.depth = self.depth.saturating_sub(1),
            _ => {}
        }
        if self.is_cut || self.is_folded_away(token) {
            return;
        }
        match token {
            Token::Space => self.wants_space = !self.text.is_empty(),
            Token::Literal | Token::Placeholder => self.value(),
            Token::Word(word) | Token::QuotedName(word) if self.awaits_name && word.iter().any(u8::is_ascii_digit) => {
                self.awaits_name = false;
                self.write(b"?", Last::Name);
            }
            Token::Word(word) => self.word(word),
            Token::QuotedName(name) => self.write(name, Last::Name),
            Token::Symbol(symbol) => self.symbol(symbol),
        }
    }

    fn is_folded_away(&mut self, token: Token) -> bool {
        let Some(list) = &mut self.list else { return false };
        match token {
            Token::Symbol(close @ (b')' | b']')) if self.depth == list.depth => {
                self.text.truncate(list.start);
                self.text.extend("…".bytes());
                (self.list, self.wants_space) = (None, false);
                self.write(&[close], Last::Value);
                self.list_end = self.text.len();
                return true;
            }
            _ if list.is_folded => return true,
            Token::Space | Token::Symbol(b'(') => return false,
            Token::Word(word) if is_among(word, &["SELECT", "WITH", "VALUES", "TABLE"]) => self.list = None,
            _ => list.is_folded = true,
        }
        self.list.is_some()
    }

    fn value(&mut self) {
        self.write(b"?", Last::Value);
        for next in [&b", ?"[..], b",?"] {
            if self.text.rchunks(next.len()).take_while(|end| *end == next).count() == VALUES_IN_A_RUN {
                self.text.truncate(self.text.len() - next.len());
            }
        }
    }

    fn word(&mut self, word: &[u8]) {
        let starts_item = matches!(self.last, Last::Symbol(b'(' | b',' | b'='));
        if is_among(word, &["NULL", "TRUE", "FALSE"]) && (starts_item || self.last == Last::Keyword) {
            return self.value();
        }
        if self.text.ends_with(b"?::") && is_among(word, &DRIVER_CASTS) {
            self.text.truncate(self.text.len() - 2);
            self.last = Last::Value;
            return self.fold_repeat();
        }
        if self.text.is_empty() {
            self.awaits_name = is_among(word, &NAMING_VERBS);
        } else if is_among(word, &["FOR", "AS"]) {
            self.awaits_name = false;
        }
        if is_among(word, &REPEATERS) {
            self.repeaters.push(self.text.len());
        }
        // In `a = VALUES(a)` it is MySQL's function.
        let is_function = matches!(self.last, Last::Symbol(symbol) if !matches!(symbol, b'(' | b')'));
        let last = if is_among(word, &["IN", "ARRAY"]) || is_among(word, &["VALUES"]) && !is_function {
            Last::ListWord
        } else if is_among(word, &["IS", "NOT"]) {
            Last::Test
        } else if is_among(word, &["SELECT", "THEN", "ELSE", "WHEN", "AND", "BETWEEN"]) {
            Last::Keyword
        } else {
            Last::Name
        };
        self.write(word, last);
    }

    fn symbol(&mut self, symbol: u8) {
        let is_sign =
            symbol == b'-' && matches!(self.last, Last::Keyword | Last::Symbol(b'(' | b',' | b'=' | b'<' | b'>'));
        let is_next_row = symbol == b'(' && self.list_end > 0 && self.text.get(self.list_end..) == Some(b",");
        let opens_list = matches!(symbol, b'(' | b'[') && self.last == Last::ListWord && self.list.is_none();
        if is_next_row {
            self.list = Some(List { start: self.list_end - "…)".len(), depth: self.depth - 1, is_folded: true });
        } else if !is_sign {
            self.write(&[symbol], Last::Symbol(symbol));
            if opens_list {
                self.list = Some(List { start: self.text.len(), depth: self.depth - 1, is_folded: false });
            }
        }
    }

    fn write(&mut self, bytes: &[u8], last: Last) {
        if std::mem::take(&mut self.wants_space) {
            self.text.push(b' ');
        }
        self.text.extend(bytes);
        self.last = last;
        self.fold_repeat();
        self.is_cut = self.text.len() > LONGEST_TEXT;
    }

    /// Drops the end of the text if it repeats the part before it.
    fn fold_repeat(&mut self) {
        let count = self.repeaters.len();
        for held in 1..=REPEATERS_IN_A_PART.min(count / 2) {
            let (first, second) = (self.repeaters[count - 2 * held], self.repeaters[count - held]);
            if self.text.get(first..second) == self.text.get(second..) && self.list.is_none() {
                self.text.truncate(second);
                self.repeaters.truncate(count - held);
                self.list_end = 0;
                return;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::super::lexer::{Lexer, Syntax};
    use super::*;

    const POSTGRES: Syntax = Syntax::Postgres { backslashes: false };
    const MYSQL: Syntax = Syntax::Mysql { backslashes: true };

    fn normalize(syntax: Syntax, sql: &[u8]) -> String {
        in_pieces(syntax, &[sql])
    }

    fn in_pieces(syntax: Syntax, pieces: &[&[u8]]) -> String {
        let (mut lexer, mut text) = (Lexer::new(syntax), Text::default());
        pieces.iter().for_each(|piece| lexer.feed(piece, &mut |token, _| text.push(token)));
        lexer.finish(&mut |token, _| text.push(token));
        text.finish()
    }

    #[test]
    fn values_and_comments_are_taken_out_and_names_are_kept() {
        for (syntax, sql, text) in [
            (
                POSTGRES,
                "SELECT \"a 1\", t2.b FROM t2 /* x /* y */ z */ WHERE c = 'it''s' -- me",
                "SELECT \"a 1\", t2.b FROM t2 WHERE c = ?",
            ),
            (POSTGRES, "SELECT $a$ $b$ '$a$, E'\\'x', '\\', $1, -1.5e-3, a-1;", "SELECT ?, ?, ?, ?, ?, a-?"),
            (
                POSTGRES,
                "UPDATE t SET a = NULL, b = '2020-01-01'::date WHERE c IS NOT NULL",
                "UPDATE t SET a = ?, b = ? WHERE c IS NOT NULL",
            ),
            (POSTGRES, "DECLARE \"_curs_140_1\" CURSOR FOR SELECT a1 FROM t", "DECLARE ? CURSOR FOR SELECT a1 FROM t"),
            (POSTGRES, "RELEASE SAVEPOINT s140_x2", "RELEASE SAVEPOINT ?"),
            (MYSQL, "SELECT `a``b`, \"x\\\"y\", _binary'z', 0xFF, 1--1 # me", "SELECT `a``b`, ?, ?, ?, ?--?"),
            (Syntax::Mysql { backslashes: false }, "SELECT 'a\\', 'secret'", "SELECT ?, ?"),
            (
                Syntax::Sqlite,
                "SELECT [a b], x'00' FROM t WHERE a = :a AND b = ?2",
                "SELECT [a b], ? FROM t WHERE a = ? AND b = ?",
            ),
            (POSTGRES, "SET app.token TO \"secret\";", "SET app.token TO ?"),
            (POSTGRES, "SET search_path = acme, public", "SET search_path = ?"),
            (MYSQL, "SET @a = ROW_COUNT()", "SET @a = ROW_COUNT()"),
            (Syntax::Sqlite, "PRAGMA key=secret", "PRAGMA key=?"),
            (Syntax::Sqlite, "SELECT 'never closed", "SELECT ?"),
        ] {
            assert_eq!(normalize(syntax, sql.as_bytes()), text);
        }
    }

    #[test]
    fn a_statement_is_the_same_however_many_values_it_has() {
        for (before, part, between, after, text) in [
            ("a IN (", "-7", ", ", ") LIMIT 5", "a IN (…) LIMIT ?"),
            ("(a, b) IN (", "(1, 'x')", ",", ")", "(a, b) IN (…)"),
            ("a = ANY(ARRAY[", "1", ",", "])", "a = ANY(ARRAY[…])"),
            (
                "INSERT INTO t (a) VALUES ",
                "(now(), NULL)",
                ", ",
                " RETURNING a",
                "INSERT INTO t (a) VALUES (…) RETURNING a",
            ),
            (
                "VALUES",
                "(1)",
                ",",
                " ON DUPLICATE KEY UPDATE a = VALUES(a)",
                "VALUES(…) ON DUPLICATE KEY UPDATE a = VALUES(a)",
            ),
            ("CASE ", "WHEN (id = 1) THEN '1'::date", " ", " ELSE NULL END", "CASE WHEN (id = ?) THEN ? ELSE ? END"),
            ("x OR ", "(a = 1 AND (b = 2 OR c = 3))", " OR ", "", "x OR (a = ? AND (b = ? OR c = ?))"),
        ] {
            for count in [1, 2, 3, 20_000] {
                let sql = format!("{before}{}{after}", vec![part; count].join(between));
                assert_eq!(normalize(POSTGRES, sql.as_bytes()), text, "with {count}");
            }
        }
        let arguments = |count| normalize(MYSQL, format!("ORDER BY FIELD(id{})", ", 1".repeat(count)).as_bytes());
        assert_eq!(arguments(20), arguments(20_000));
        assert_eq!(
            normalize(POSTGRES, b"a IN ((SELECT b FROM t WHERE c IN (1)))"),
            "a IN ((SELECT b FROM t WHERE c IN (…)))"
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..ProptestConfig::default() })]

        #[test]
        fn any_bytes_give_the_same_text_however_they_arrive(
            sql in r#"( IN ?\(| VALUES | OR |::date|\$a?\$|/\*|\*/|[-()\[\],;'"`\\?:#.1e \n]|\PC){0,40}"#,
            cut in 0..200usize,
        ) {
            let (start, end) = sql.as_bytes().split_at(cut.min(sql.len()));
            for syntax in [POSTGRES, MYSQL, Syntax::Sqlite] {
                prop_assert_eq!(in_pieces(syntax, &[start, end]), normalize(syntax, sql.as_bytes()));
            }
        }

        #[test]
        fn no_string_reaches_the_text(value in r#"[-'"`\\;()$/*# \nsecret]{0,20}"#) {
            let doubled = value.replace('\'', "''");
            for (syntax, quoted) in [(POSTGRES, &doubled), (Syntax::Sqlite, &doubled), (MYSQL, &doubled.replace('\\', "\\\\"))] {
                prop_assert_eq!(normalize(syntax, format!("SET a = '{quoted}', b = 1").as_bytes()), "SET a = ?, b = ?");
            }
        }
    }
}
