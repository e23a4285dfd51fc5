//! What a SQLite table's triggers and conflict clauses mean for a writer.

use sqlparser::dialect::SQLiteDialect;
use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Token, Tokenizer};

use super::Sqlite;
use crate::db::write::destination::{Destination, Mode};
use crate::db::write::target::{Target, Writing};
use crate::db::{Db, Table};
use crate::error::Result;
use crate::row::Column;

impl Writing for Sqlite {
    fn inspect(&self, db: &Db, table: &Table, _: &[Column], _: Mode) -> Result<Destination> {
        let parts =
            db.list("SELECT type FROM sqlite_schema WHERE tbl_name = ? COLLATE NOCASE", &[table.name.as_str().into()])?;
        let has = |part: &str| parts.iter().any(|other| other == part);
        Ok(Destination {
            // RAISE(FAIL) and RAISE(IGNORE) keep the statement's other rows, and RAISE(ROLLBACK) ends the transaction.
            row_by_row: has("trigger"),
            changes_query: has("view").then_some("SELECT total_changes()"),
            conflict_override: (!has("view") && resolves_conflicts(&table.comment)).then_some("OR ABORT"),
            ..Destination::default()
        })
    }

    fn statement_rows(&self, width: usize) -> usize {
        (32_766 / width).min(100)
    }

    fn numbered_rows(&self, target: &Target, rows: usize) -> String {
        format!("(VALUES {})", target.numbered_values(rows))
    }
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
