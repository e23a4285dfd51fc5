//! Reads from SQLite's catalog what limits the rows that can be added to each table.

use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::Token;

use super::catalog::kind_of;
use crate::db::growing::{Holds, Schema, SourceColumn, SourceTable};
use crate::db::table::is_true;
use crate::db::{Db, Engine};
use crate::error::Result;
use crate::row::Kind;

const TABLES: &str = "SELECT l.name, l.type, s.sql FROM pragma_table_list l JOIN sqlite_schema s ON s.name = l.name
    WHERE l.schema = 'main' AND s.type = 'table' AND l.name NOT LIKE 'sqlite\\_%' ESCAPE '\\' ORDER BY l.name";

const KEYS: &str = "SELECT l.name, i.name, s.sql FROM pragma_index_list(?) l JOIN pragma_index_xinfo(l.name) i
    LEFT JOIN sqlite_schema s ON s.name = l.name AND s.type = 'index'
    WHERE l.\"unique\" AND l.origin <> 'pk' AND i.key ORDER BY l.name, i.seqno";

/// Where a full-text index has its text.
#[derive(Clone, Copy, PartialEq)]
pub enum FullText {
    /// It grows like a table.
    OfItsOwn,
    /// It is built again from that table.
    OfAnotherTable,
}

impl FullText {
    /// None for any other definition, and for an index that keeps no text.
    pub fn of(definition: &str) -> Option<FullText> {
        let dense: String = definition.to_lowercase().split_whitespace().collect();
        if !dense.starts_with("createvirtualtable") || !dense.contains("usingfts") || dense.contains("usingfts5vocab") {
            return None;
        }
        match dense.split_once("content=") {
            None => Some(FullText::OfItsOwn),
            Some((_, rest)) if rest.starts_with("''") || rest.starts_with("\"\"") => None,
            Some(_) => Some(FullText::OfAnotherTable),
        }
    }
}

/// What is between the first parenthesis and its match, split at the commas of that level.
fn listed(sql: &str) -> Vec<&str> {
    let (mut parts, mut depth, mut start) = (Vec::new(), 0, 0);
    for (token, at) in Engine::Sqlite.tokens(sql) {
        if depth == 1 && matches!(token, Token::Comma | Token::RParen) {
            parts.push(&sql[start..at]);
        }
        match token {
            Token::RParen if depth == 1 => break,
            Token::RParen => depth -= 1,
            Token::LParen => depth += 1,
            _ => {}
        }
        if depth == 1 && matches!(token, Token::Comma | Token::LParen) {
            start = at + 1;
        }
    }
    parts
}

/// The expressions in parentheses that follow a keyword.
fn expressions_after(keyword: Keyword, sql: &str) -> Vec<&str> {
    let found = Engine::Sqlite.tokens(sql).into_iter();
    let found = found.filter(|(token, _)| matches!(token, Token::Word(word) if word.keyword == keyword));
    found.flat_map(|(_, at)| listed(&sql[at..])).collect()
}

/// A declared length is not enforced, but the application may rely on it.
fn holds(declared: &str) -> Holds {
    match kind_of(declared) {
        Kind::Bool => Holds::Fixed,
        Kind::Text => Holds::Text(listed(declared).concat().trim().parse().unwrap_or(usize::MAX)),
        Kind::Date => Holds::Date,
        Kind::Timestamp => Holds::Timestamp,
        _ => Holds::Number(i64::MAX.into()),
    }
}

fn column(name: &str, declared: &str, nullable: bool) -> SourceColumn {
    SourceColumn { name: name.into(), sql_type: String::new(), holds: holds(declared), nullable, is_checked: false }
}

fn read_table(db: &Db, name: &str, definition: &str) -> Result<SourceTable> {
    let engine = Engine::Sqlite;
    let (mut table, named) = (SourceTable::new(name, &engine.quote(name)), [name.into()]);
    let (mut primary, parts) = (Vec::new(), listed(definition));
    if FullText::of(definition).is_some() {
        table.columns.push(column("rowid", "INTEGER", false));
        primary.push((1, engine.quote("rowid")));
    }
    let columns = "SELECT name, type, NOT \"notnull\" AND pk = 0, hidden > 1, pk, cid FROM pragma_table_xinfo(?) WHERE hidden <> 1";
    for row in db.strings(columns, &named)? {
        if is_true(&row[3]) {
            let own = row[5].parse().ok().and_then(|place: usize| parts.get(place)).unwrap_or(&"");
            table.generated.push((row[0].clone(), expressions_after(Keyword::AS, own).join(" ")));
            continue;
        }
        table.columns.push(column(&row[0], &row[1], is_true(&row[2])));
        primary
            .extend(row[4].parse().ok().filter(|&place: &u32| place > 0).map(|place| (place, engine.quote(&row[0]))));
    }
    primary.sort();
    if !primary.is_empty() {
        let parts: Vec<_> = primary.into_iter().map(|(_, name)| name).collect();
        table.add_key(engine, "primary key", &parts, true, true);
    }
    for key in db.strings(KEYS, &named)?.chunk_by(|a, b| a[0] == b[0]) {
        let written = listed(&key[0][2]);
        let part = |(place, row): (usize, &Vec<String>)| match row[1].as_str() {
            "" => written.get(place).unwrap_or(&"").to_string(),
            name => engine.quote(name),
        };
        table.add_key(engine, &key[0][0], &key.iter().enumerate().map(part).collect::<Vec<_>>(), false, true);
    }
    expressions_after(Keyword::CHECK, definition).iter().for_each(|check| table.add_check(engine, check));
    Ok(table)
}

pub fn read(db: &Db) -> Result<Schema> {
    let (mut schema, all) = (Schema::default(), db.strings(TABLES, &[])?);
    let is_full_text = |name: &str| all.iter().any(|row| row[0] == name && FullText::of(&row[2]).is_some());
    for row in &all {
        // Any other virtual table is copied as the tables that it keeps its data in.
        let is_copied = match row[1].as_str() {
            "virtual" => FullText::of(&row[2]) == Some(FullText::OfItsOwn),
            "shadow" => !row[0].rsplit_once('_').is_some_and(|(owner, _)| is_full_text(owner)),
            _ => true,
        };
        if is_copied {
            schema.tables.push(SourceTable { is_internal: row[1] == "shadow", ..read_table(db, &row[0], &row[2])? });
        }
    }
    for child in 0..schema.tables.len() {
        let keys = "SELECT id, \"table\", \"from\", \"to\" FROM pragma_foreign_key_list(?) ORDER BY id DESC, seq";
        for key in db.strings(keys, &[schema.tables[child].name.as_str().into()])?.chunk_by(|a, b| a[0] == b[0]) {
            let Some(parent) = schema.tables.iter().find(|table| table.name.eq_ignore_ascii_case(&key[0][1])) else {
                continue;
            };
            // A key that names no columns refers to the primary key.
            let target = |(place, row): (usize, &Vec<String>)| match parent.primary_key.get(place) {
                Some(&at) if row[3].is_empty() => parent.columns[at].name.clone(),
                _ => row[3].clone(),
            };
            let targets: Vec<_> = key.iter().enumerate().map(target).collect();
            let pairs: Vec<_> = key.iter().zip(&targets).map(|(row, target)| [row[2].as_str(), target]).collect();
            let tables = [schema.tables[child].quoted.clone(), parent.quoted.clone()];
            schema.add_reference([&tables[0], &tables[1]], &pairs, false);
        }
    }
    Ok(schema)
}
