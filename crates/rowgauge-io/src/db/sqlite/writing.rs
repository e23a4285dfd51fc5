//! What a SQLite table's triggers and conflict clauses mean for a writer.

use sqlparser::dialect::SQLiteDialect;
use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Token, Tokenizer};

use crate::db::Db;
use crate::db::destination::Destination;
use crate::db::table::Table;
use crate::error::Result;

pub fn inspect(db: &Db, table: &Table) -> Result<Destination> {
    let parts =
        db.list("SELECT type FROM sqlite_schema WHERE tbl_name = ? COLLATE NOCASE", &[table.name.as_str().into()])?;
    let has = |part: &str| parts.iter().any(|other| other == part);
    Ok(Destination {
        // RAISE(FAIL) and RAISE(IGNORE) keep the statement's other rows, and RAISE(ROLLBACK) ends the transaction.
        row_by_row: has("trigger"),
        written_by_triggers: has("view"),
        resolves_conflicts: !has("view") && resolves_conflicts(&table.comment),
        ..Destination::default()
    })
}

/// Whether a table's definition has an ON CONFLICT clause other than the default.
fn resolves_conflicts(definition: &str) -> bool {
    let Ok(tokens) = Tokenizer::new(&SQLiteDialect {}, definition).tokenize() else { return true };
    let keyword = |token: &Token| match token {
        Token::Whitespace(_) => None,
        Token::Word(word) => Some(word.keyword),
        _ => Some(Keyword::NoKeyword),
    };
    let keywords: Vec<_> = tokens.iter().filter_map(keyword).collect();
    keywords.windows(3).any(|words| words[..2] == [Keyword::ON, Keyword::CONFLICT] && words[2] != Keyword::ABORT)
}

/// Runs a statement on a view, and returns whether its triggers changed anything.
pub fn changes_anything(db: &Db, statement: impl FnOnce() -> Result<u64>) -> Result<bool> {
    let changes = || db.number("SELECT total_changes()", &[]);
    let before = changes()?;
    statement()?;
    Ok(changes()? != before)
}
