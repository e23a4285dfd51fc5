//! MySQL's snapshots: which tables have none, and how several connections come by the same one.

use sqlparser::tokenizer::Token;

use super::Mysql;
use crate::db::snapshot::{Snapshot, Snapshots, begin_all};
use crate::db::source::{Origin, Selection};
use crate::db::{Db, Table, Transaction};
use crate::error::{Error, Result};
use crate::row::Value;

impl Snapshots for Mysql {
    fn lock_statement(&self, _: &Db, table: Option<&str>, _: &str) -> Result<Option<String>> {
        Ok(table.map(|table| format!("SELECT 1 FROM {table} LIMIT 0")))
    }

    fn begin_snapshot(&self, db: &Db, at_once: bool) -> Result<Transaction> {
        db.run("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")?;
        let now = if at_once { "WITH CONSISTENT SNAPSHOT," } else { "" };
        db.begin_with(&format!("START TRANSACTION {now} READ ONLY"), None)
    }

    fn share_snapshot(&self, first: Snapshot, readers: &mut Vec<Db>) -> Result<Vec<Transaction>> {
        let Snapshot { db, transaction, locks, table } = first;
        drop(transaction);
        let (Some(table), Some(locks)) = (table, locks) else {
            return Err(Error::input("on MySQL, several workers can share a snapshot of a table, but not of a query"));
        };
        while_writers_wait(&db, readers, &table, || {
            let transactions = begin_all(readers)?;
            readers.iter().try_for_each(|reader| reader.run(&locks)).map(|()| transactions)
        })
    }

    fn lacks_snapshot(&self, db: &Db, selection: &Selection) -> Result<Option<String>> {
        match &selection.origin {
            Origin::Table(name) => why_no_snapshots(db, &Table::open(db, name)?.quoted),
            Origin::Query(sql) => why_no_snapshots(db, sql),
        }
    }
}

/// Runs `begin` while no one can write to `table`.
fn while_writers_wait<T>(db: &Db, readers: &[Db], table: &str, begin: impl FnOnce() -> Result<T>) -> Result<T> {
    readers.iter().chain([db]).try_for_each(|session| session.set(&[("lock_wait_timeout", "10")]))?;
    db.run(&format!("LOCK TABLES {table} READ"))
        .map_err(|error| error.at("several workers need a brief lock (LOCK TABLES) to share a snapshot"))?;
    let begun = begin();
    db.run("UNLOCK TABLES")?;
    begun
}

/// Why a table that `sql` may read, itself or through views, has no snapshots. Any word of it may be a table's name.
fn why_no_snapshots(db: &Db, sql: &str) -> Result<Option<String>> {
    let (mut texts, mut views) = (vec![sql.to_owned()], Vec::new());
    while let Some(text) = texts.pop() {
        let tokens = db.engine().tokens(&text);
        let mut words: Vec<_> = tokens
            .iter()
            .filter_map(|(token, _)| if let Token::Word(word) = token { Some(&*word.value) } else { None })
            .collect();
        words.sort_unstable();
        words.dedup();
        let marks = vec![", ?"; words.len()].concat();
        let named = format!(
            "SELECT table_schema, table_name, table_type, t.engine, e.transactions FROM information_schema.tables t
             LEFT JOIN information_schema.engines e ON e.engine = t.engine
             WHERE table_schema IN (DATABASE(){marks}) AND table_name IN (''{marks})"
        );
        let words: Vec<Value> = words.iter().chain(&words).map(|&word| word.into()).collect();
        for found in db.strings(&named, &words)? {
            let [schema, name, kind, engine, transactions] = &found[..] else { unreachable!("five are selected") };
            if transactions == "NO" {
                return Ok(Some(format!("the engine of `{name}`, {engine}, has no snapshots")));
            }
            if kind == "VIEW" && !views.contains(&found) {
                let view =
                    "SELECT view_definition FROM information_schema.views WHERE table_schema = ? AND table_name = ?";
                match db.list(view, &[schema.as_str().into(), name.as_str().into()])?.concat() {
                    hidden if hidden.is_empty() => {
                        return Ok(Some(format!("the engines under the view `{name}` are unknown without SHOW VIEW")));
                    }
                    definition => texts.push(definition),
                }
                views.push(found);
            }
        }
    }
    Ok(None)
}
