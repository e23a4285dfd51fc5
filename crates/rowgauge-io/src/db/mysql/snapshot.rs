//! MySQL's snapshots: which tables have none, and how several connections come by the same one.

use sqlparser::dialect::MySqlDialect;
use sqlparser::tokenizer::{Token, Tokenizer};

use crate::db::Db;
use crate::error::Result;
use crate::row::Value;

/// Runs `begin` while no one can write to `table`.
pub fn while_writers_wait<T>(db: &Db, readers: &[Db], table: &str, begin: impl FnOnce() -> Result<T>) -> Result<T> {
    readers.iter().chain([db]).try_for_each(|session| session.set(&[("lock_wait_timeout", "10")]))?;
    db.run(&format!("LOCK TABLES {table} READ"))
        .map_err(|error| error.at("several workers need a brief lock (LOCK TABLES) to share a snapshot"))?;
    let begun = begin();
    db.run("UNLOCK TABLES")?;
    begun
}

/// Why a table that `sql` may read, itself or through views, has no snapshots. Any word of it may be a table's name.
pub fn lacking(db: &Db, sql: &str) -> Result<Option<String>> {
    let (mut texts, mut views) = (vec![sql.to_owned()], Vec::new());
    while let Some(text) = texts.pop() {
        let tokens = Tokenizer::new(&MySqlDialect {}, &text).tokenize().unwrap_or_default();
        let mut words: Vec<_> = tokens
            .iter()
            .filter_map(|token| if let Token::Word(word) = token { Some(&*word.value) } else { None })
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
