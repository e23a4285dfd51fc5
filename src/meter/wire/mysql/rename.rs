//! Puts the copy's name in SQL wherever the source's stands for a database.
//!
//! In doubt it renames: a name that is wrongly changed gives an error, and one that is wrongly kept reaches the source.

use std::ops::Range;

use memchr::memmem;
use mysql_common::constants::StatusFlags;

use crate::meter::statements::Syntax;
use crate::meter::statements::is_among;
use crate::meter::statements::lexer::{Lexer, Token};

const SYSTEM_DATABASES: [&str; 4] = ["information_schema", "performance_schema", "mysql", "sys"];

pub struct Renamer {
    /// The names that stand for the source, in lower case, since some servers ignore case.
    names: Vec<Vec<u8>>,
    scratch: String,
    /// Whether the session may have been told that backslashes do not escape.
    doubts_backslashes: bool,
}

/// A range of the SQL, and what takes its place.
type Edit = (Range<usize>, String);

impl Renamer {
    pub fn new<'a>(names: impl Iterator<Item = &'a [u8]>, scratch: &str, status: StatusFlags) -> Renamer {
        let others = names.filter(|name| *name != scratch.as_bytes() && !is_among(name, &SYSTEM_DATABASES));
        Renamer {
            names: others.map(<[u8]>::to_ascii_lowercase).collect(),
            scratch: scratch.to_owned(),
            doubts_backslashes: status.contains(StatusFlags::SERVER_STATUS_NO_BACKSLASH_ESCAPES),
        }
    }

    /// What a client gets when it asks to use this database.
    pub fn default_database<'a>(&'a self, name: &'a [u8]) -> &'a [u8] {
        if is_among(name, &SYSTEM_DATABASES) { name } else { self.scratch.as_bytes() }
    }

    /// None if the SQL is right as it is. An error says what is refused.
    pub fn rewrite(&mut self, sql: &[u8]) -> Result<Option<Vec<u8>>, &'static str> {
        let lower = sql.to_ascii_lowercase();
        let has = |part: &[u8]| memmem::find(&lower, part).is_some();
        let has_name = self.names.iter().any(|name| has(name) || name.contains(&b'`'));
        self.doubts_backslashes |= has(b"no_backslash_escapes");
        if !has_name && !["use", "drop", "information_schema"].iter().any(|word| has_word(&lower, word.as_bytes())) {
            return Ok(None);
        }
        let edits = self.edits(sql, true)?;
        if self.doubts_backslashes && has(b"\\") && self.edits(sql, false)? != edits {
            return Err("a statement in which backslashes leave it unclear whether the source is named");
        }
        let (mut rewritten, mut copied) = (Vec::new(), 0);
        for (place, text) in &edits {
            rewritten.extend([&sql[copied..place.start], text.as_bytes()].concat());
            copied = place.end;
        }
        Ok((!edits.is_empty()).then(|| [&rewritten, &sql[copied..]].concat()))
    }

    fn edits(&self, sql: &[u8], backslashes: bool) -> Result<Vec<Edit>, &'static str> {
        let mut places = Vec::new();
        find_tokens(sql, 0..sql.len(), backslashes, &mut places);
        let mut edits = Vec::new();
        for places in places.split(|place| &sql[place.clone()] == b";") {
            Statement { renamer: self, sql, places }.add_edits(&mut edits)?;
        }
        Ok(edits)
    }
}

fn has_word(text: &[u8], word: &[u8]) -> bool {
    let is_letter = |at: usize| text.get(at).is_some_and(|byte| byte.is_ascii_alphabetic() || *byte == b'_');
    memmem::find_iter(text, word).any(|at| !is_letter(at.wrapping_sub(1)) && !is_letter(at + word.len()))
}

/// Adds the place of each token in that part of the SQL, as the server would read it.
fn find_tokens(sql: &[u8], part: Range<usize>, backslashes: bool, places: &mut Vec<Range<usize>>) {
    let mut each = |token: Token, place: Range<usize>| {
        let place = part.start + place.start..part.end.min(part.start + place.end);
        let text = &sql[place.clone()];
        match token {
            // The server runs what is in these comments.
            Token::Space => {
                let code =
                    text.strip_prefix(b"/*!").or(text.strip_prefix(b"/*M!")).filter(|code| code.ends_with(b"*/"));
                if let Some(code) = code {
                    let version = code.iter().take_while(|byte| byte.is_ascii_digit()).count();
                    find_tokens(sql, place.end - code.len() + version..place.end - 2, backslashes, places);
                }
            }
            // A name may start with a digit, so this may be several.
            Token::Literal if matches!(text, [b'0'..=b'9' | b'.', ..]) => {
                let mut start = place.start;
                for piece in text.chunk_by(|a, b| *a != b'.' && *b != b'.') {
                    places.push(start..start + piece.len());
                    start += piece.len();
                }
            }
            _ => places.push(place),
        }
    };
    let mut lexer = Lexer::new(Syntax::Mysql { backslashes });
    lexer.feed(&sql[part.clone()], &mut each);
    lexer.finish(&mut each);
}

/// What is being read at one depth of brackets.
#[derive(Clone, Copy, Default)]
struct Clause {
    is_in_query: bool,
    /// Whether `a.b` is a table's column here, and not a database's table.
    has_columns: bool,
    /// Whether a comma leads to another table.
    lists_tables: bool,
}

struct Statement<'a> {
    renamer: &'a Renamer,
    sql: &'a [u8],
    places: &'a [Range<usize>],
}

impl Statement<'_> {
    /// Empty past either end.
    fn token(&self, at: usize) -> &[u8] {
        self.places.get(at).map_or(&[], |place| &self.sql[place.clone()])
    }

    fn is(&self, at: usize, words: &[&str]) -> bool {
        is_among(self.token(at), words)
    }

    /// Whether the token `back` places before this one is among the words.
    fn follows(&self, at: usize, back: usize, words: &[&str]) -> bool {
        self.is(at.wrapping_sub(back), words)
    }

    /// The token without its quotes, in lower case.
    fn bare(&self, at: usize) -> Vec<u8> {
        let mut bare = self.token(at).to_ascii_lowercase();
        if let [quote @ (b'`' | b'"' | b'\''), inner @ .., _] = &bare[..] {
            let runs = inner.chunk_by(|a, b| a == quote && b == quote);
            bare = runs.flat_map(|run| &run[..run.len().div_ceil(2)]).copied().collect();
        }
        bare
    }

    fn is_source(&self, at: usize) -> bool {
        self.renamer.names.contains(&self.bare(at))
    }

    fn is_string(&self, at: usize) -> bool {
        matches!(self.token(at), [b'\'' | b'"', ..])
    }

    fn add_edits(&self, edits: &mut Vec<Edit>) -> Result<(), &'static str> {
        let all = 0..self.places.len();
        if self.is(0, &["DROP"]) && self.is(1, &["DATABASE", "SCHEMA"]) {
            return Err("DROP DATABASE");
        }
        if self.is(0, &["CREATE"]) && self.is(1, &["DATABASE", "SCHEMA"]) && !all.clone().any(|at| self.is_source(at)) {
            return Err("CREATE DATABASE");
        }
        let has_source =
            |at| self.is_string(at) && self.renamer.names.iter().any(|name| has_word(&self.bare(at), name));
        if (self.is(0, &["PREPARE"]) || self.is(1, &["IMMEDIATE"])) && all.clone().any(has_source) {
            return Err("SQL in a string that names the source database");
        }
        let is_on_catalog = all.clone().any(|at| self.bare(at) == b"information_schema");
        // A table or an alias may have the name of its database.
        let names_a_table = all.clone().any(|at| self.is_source(at) && !self.is_string(at) && !self.is(at + 1, &["."]));
        let scratch = &self.renamer.scratch;
        let mut clauses =
            vec![Clause { is_in_query: self.is(0, &["INSERT", "REPLACE", "UPDATE", "DELETE"]), ..Clause::default() }];
        for at in all {
            self.follow_clauses(at, &mut clauses);
            let has_columns = clauses.last().is_some_and(|clause| clause.has_columns);
            let text = if self.follows(at, 1, &[".", "@"]) {
                continue;
            } else if self.is_used(at) || self.is_source(at) && self.is_database(at, names_a_table && has_columns) {
                format!("`{}`", scratch.replace('`', "``"))
            } else if is_on_catalog && self.is_string(at) && self.is_source(at) && self.may_be_schema(at) {
                format!("'{scratch}'")
            } else if is_on_catalog
                && self.is(at, &["?"])
                && self.compared_column(at).is_some()
                && self.may_be_schema(at)
            {
                // The name is bound later, so the server swaps it.
                let unless_source =
                    |value, name: &Vec<u8>| format!("NULLIF({value}, CONVERT(x'{}' USING utf8mb4))", hex(name));
                format!("COALESCE({}, '{scratch}')", self.renamer.names.iter().fold("?".to_owned(), unless_source))
            } else {
                continue;
            };
            edits.push((self.places[at].clone(), text));
        }
        Ok(())
    }

    fn follow_clauses(&self, at: usize, clauses: &mut Vec<Clause>) {
        let depth = clauses.len();
        let clause = &mut clauses[depth - 1];
        let is = |words: &[&str]| self.is(at, words) && !self.follows(at, 1, &[".", "@"]);
        if is(&["("]) {
            let inner =
                Clause { has_columns: clause.has_columns, lists_tables: !clause.has_columns, is_in_query: false };
            clauses.push(inner);
        } else if is(&[")"]) {
            clauses.truncate((depth - 1).max(1));
        } else if is(&["SELECT"]) {
            *clause = Clause { is_in_query: true, has_columns: true, lists_tables: false };
        } else if is(&["JOIN", "STRAIGHT_JOIN"]) && !self.follows(at, 1, &["SELECT"]) {
            *clause = Clause { is_in_query: true, has_columns: false, lists_tables: true };
        } else if is(&["TABLE"]) || is(&[","]) && clause.lists_tables {
            clause.has_columns = false;
        } else if !clause.is_in_query {
            // Such as the FROM in `EXTRACT(DAY FROM t.c)`, or the ON of an index.
        } else if is(&["FROM"]) {
            (clause.has_columns, clause.lists_tables) = (false, true);
        } else if is(&["ON"]) {
            clause.has_columns = true;
        } else if is(&["WHERE", "SET", "HAVING", "DUPLICATE", "BY"]) && !self.follows(at, 2, &["FOR"]) {
            (clause.has_columns, clause.lists_tables) = (true, false);
        }
    }

    /// Whether USE names this, and it is none of the server's own databases.
    fn is_used(&self, at: usize) -> bool {
        at == 1 && self.is(0, &["USE"]) && !is_among(self.bare(at), &SYSTEM_DATABASES)
    }

    /// Whether this name stands for a database. `may_be_table` if `name.b` could be a column here.
    fn is_database(&self, at: usize, may_be_table: bool) -> bool {
        if self.token(at).starts_with(b"'") {
            return false;
        }
        if self.is(at + 1, &["."]) {
            let is_sequence = self.follows(at, 1, &["FOR"]) || self.follows(at, 2, &["NEXTVAL", "LASTVAL", "SETVAL"]);
            return !may_be_table || is_sequence || self.is(at + 3, &[".", "("]);
        }
        let is_shown = self.is(0, &["SHOW"])
            && self.follows(at, 1, &["FROM", "IN"])
            && !self.follows(at, 2, &["COLUMNS", "FIELDS", "INDEX", "INDEXES", "KEYS"]);
        let keywords = if self.follows(at, 1, &["EXISTS"]) { 4 } else { 1 };
        is_shown || self.is(0, &["CREATE", "ALTER", "SHOW"]) && self.follows(at, keywords, &["DATABASE", "SCHEMA"])
    }

    /// The column in `column = value`, given the value.
    fn compared_column(&self, at: usize) -> Option<Vec<u8>> {
        let operator = at.checked_sub(if self.follows(at, 1, &["BINARY"]) { 2 } else { 1 })?;
        self.is(operator, &["=", "LIKE"]).then(|| self.bare(operator.wrapping_sub(1)))
    }

    fn may_be_schema(&self, at: usize) -> bool {
        self.compared_column(at).is_none_or(|column| memmem::find(&column, b"schema").is_some() || column == b")")
    }
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rewritten(sql: &str) -> Result<String, &'static str> {
        let mut renamer = Renamer::new([&b"shop"[..], b"2go"].into_iter(), "copy", StatusFlags::empty());
        Ok(renamer.rewrite(sql.as_bytes())?.map_or(sql.into(), |bytes| String::from_utf8(bytes).unwrap()))
    }

    /// `§` is the source's name where it must change.
    #[test]
    fn the_source_is_renamed_only_where_it_is_a_database() {
        for sql in [
            "USE §",
            "SELECT 1; use §; SELECT §.t.a, shop FROM t, §.u JOIN § . v ON 1 WHERE a = 'shop.t' -- shop.t",
            "SELECT shop.id, t.shop, EXTRACT(DAY FROM shop.at) FROM shop JOIN §.t ON shop.id = t.id, §.u ORDER BY a, shop.id",
            "SELECT shop.*, §.f(shop.id), NEXT VALUE FOR §.s FROM §.shop WHERE shop.id IN (SELECT a FROM (§.t, §.u))",
            "UPDATE shop, §.t SET shop.a = 1, shop.b = 2 WHERE shop.id = 1",
            "INSERT INTO §.t SELECT shop.a FROM shop ON DUPLICATE KEY UPDATE a = shop.a, b = shop.b",
            "DELETE FROM §.2fa WHERE shop = 1",
            "CREATE INDEX shop ON §.t (shop)",
            "ALTER TABLE shop ALTER a SET DEFAULT 1, ADD FOREIGN KEY (a) REFERENCES §.t (a), RENAME TO §.u",
            "/*!40000 ALTER TABLE §.t DISABLE KEYS */",
            "SHOW FULL TABLES FROM §",
            "SHOW COLUMNS FROM shop FROM §",
            "CREATE DATABASE IF NOT EXISTS §",
            "SELECT 'it\\'s shop.t', @shop.a FROM §.t",
        ] {
            for name in ["shop", "`Shop`", "\"shop\"", "2go"] {
                assert_eq!(rewritten(&sql.replace('§', name)), Ok(sql.replace('§', "`copy`")), "with {name}");
            }
        }
        assert_eq!(rewritten("USE other").unwrap(), "USE `copy`");
        assert_eq!(rewritten("USE mysql").unwrap(), "USE mysql");
    }

    #[test]
    fn a_string_is_renamed_only_in_a_look_up_of_the_catalog() {
        let look_up = "SELECT 1 FROM information_schema.tables WHERE table_schema IN ('§') AND table_name = 'shop'";
        assert_eq!(rewritten(&look_up.replace('§', "shop")).unwrap(), look_up.replace('§', "copy"));
        let other = "SELECT 1 FROM t WHERE table_schema = 'shop'";
        assert_eq!(rewritten(other).unwrap(), other);
    }

    #[test]
    fn what_cannot_be_renamed_safely_is_refused() {
        for sql in [
            "drop schema shop",
            "DROP DATABASE other",
            "CREATE DATABASE IF NOT EXISTS test_shop",
            "PREPARE s FROM 'DELETE FROM shop.t'",
            "EXECUTE IMMEDIATE 'DELETE FROM `shop`.t'",
            "SET sql_mode = 'NO_BACKSLASH_ESCAPES'; SELECT 'a\\' FROM shop.t WHERE b = ''",
        ] {
            assert!(rewritten(sql).is_err(), "{sql}");
        }
        assert!(rewritten("CREATE DATABASE IF NOT EXISTS `shop`").is_ok());
    }
}
