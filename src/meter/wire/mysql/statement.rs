//! What a statement does, as far as the decoder needs to know.

use std::collections::HashSet;

use crate::meter::statements::{StatementId, is_among};
use crate::meter::wire::recorder::Recorder;
use crate::meter::wire::script::{Sql, Words, table_in, unquoted};
use crate::results::Blocks;

pub struct Statement {
    pub id: StatementId,
    pub kind: Kind,
    pub bytes: u64,
    pub placeholders: u64,
    /// Whether it may examine rows.
    pub has_work: bool,
    /// Whether it opens a table, and so clears the warnings of the statement before it.
    pub clears_warnings: bool,
    /// Whether it asks about the statement before it.
    pub looks_back: bool,
}

pub enum Kind {
    Select {
        counts_found_rows: bool,
        locks_rows: bool,
    },
    /// With the lock that it takes on a table that has no row locks.
    Write(Option<(String, Blocks)>),
    Call,
    /// It commits first.
    Definition,
    /// ALTER TABLE or the like. Without `blocks`, it stops writers only if it copies the table.
    Alter {
        table: String,
        blocks: Option<Blocks>,
    },
    /// It creates or drops a temporary table, and does not commit.
    Temporary,
    LockTables(Vec<(String, Blocks)>),
    UnlockTables,
    Begin,
    EndsTransaction,
    /// It sets something for the next statement or transaction alone.
    SetsNext,
    Other,
}

/// What a server does that its protocol does not show.
#[derive(Default)]
pub struct Tables {
    /// Those whose engine has no row locks, such as MyISAM.
    pub locked_whole: HashSet<String>,
}

fn table(tokens: &[String], keywords: &[&str]) -> String {
    table_in(tokens, keywords).map(|name| unquoted(name).unwrap_or_else(|| name.into())).unwrap_or_default()
}

/// The table that comes after the first of these words.
fn table_after(sql: &Sql, words: &[&str]) -> String {
    let at = sql.head.iter().position(|token| is_among(token, words)).map_or(sql.head.len(), |at| at + 1);
    table(&sql.head[at..], &["if", "not", "exists"])
}

pub fn classify(sql: &Sql, tables: &Tables, recorder: &Recorder) -> Statement {
    let words = Words::of(&sql.text);
    let first = words.first();
    let kind = match first {
        "with" if words.has(&["delete"]) || words.has(&["update"]) && words.has(&["set"]) => Kind::Write(None),
        "select" | "with" | "values" | "table" => {
            Kind::Select { counts_found_rows: words.has(&["sql_calc_found_rows"]), locks_rows: words.locks_rows() }
        }
        "insert" | "replace" | "update" | "delete" | "load" => Kind::Write(write_lock(sql, first, tables)),
        "execute" => Kind::Write(None),
        "call" => Kind::Call,
        "begin" if words.has(&["atomic"]) => Kind::Call,
        "begin" | "start" => Kind::Begin,
        "commit" | "rollback" if !words.has(&["to"]) => Kind::EndsTransaction,
        "lock" => Kind::LockTables(sql.head.split(|token| token == ",").map(table_lock).collect()),
        "unlock" => Kind::UnlockTables,
        "set" if words.has(&["transaction", "insert_id"]) => Kind::SetsNext,
        "create" | "drop" if words.has(&["temporary"]) => Kind::Temporary,
        "alter" | "create" | "drop" | "truncate" | "rename" => definition(sql, &words),
        _ => Kind::Other,
    };
    let reads_tables = words.has(&["from"]);
    const LOOKING_BACK: [&str; 7] =
        ["row_count", "found_rows", "warnings", "errors", "warning_count", "error_count", "diagnostics"];
    Statement {
        id: recorder.statement(&sql.text),
        bytes: sql.place.len() as u64,
        placeholders: sql.placeholders,
        has_work: match kind {
            Kind::Select { .. } | Kind::Write(_) | Kind::Call | Kind::Alter { .. } => true,
            _ => reads_tables || first == "do",
        },
        clears_warnings: matches!(kind, Kind::Write(_)) || matches!(kind, Kind::Select { .. }) && reads_tables,
        looks_back: words.has(&LOOKING_BACK),
        kind,
    }
}

fn write_lock(sql: &Sql, verb: &str, tables: &Tables) -> Option<(String, Blocks)> {
    const MODIFIERS: [&str; 8] =
        ["low_priority", "high_priority", "delayed", "quick", "ignore", "into", "from", "table"];
    let name = if verb == "load" { table_after(sql, &["table"]) } else { table(&sql.head[1..], &MODIFIERS) };
    // Rows can be added at the end while others read.
    let blocks = if verb == "insert" { Blocks::Writers } else { Blocks::ReadersAndWriters };
    tables.locked_whole.contains(&name).then_some((name, blocks))
}

fn table_lock(item: &[String]) -> (String, Blocks) {
    let is_for_writing = item.iter().any(|token| is_among(token, &["write"]));
    (
        table(item, &["lock", "table", "tables"]),
        if is_for_writing { Blocks::ReadersAndWriters } else { Blocks::Writers },
    )
}

fn definition(sql: &Sql, words: &Words) -> Kind {
    let names = |object: &str| {
        sql.head.iter().take(5).take_while(|token| *token != "(").any(|token| is_among(token, &[object]))
    };
    let table = match words.first() {
        "alter" if names("table") => table_after(sql, &["table"]),
        "create" | "drop" if names("index") => table_after(sql, &["on"]),
        _ => return Kind::Definition,
    };
    let asks_for = |lock: &str| ["=", " ", " = "].iter().any(|sign| words.has(&[&format!("lock{sign}{lock}")]));
    let blocks = if asks_for("exclusive") {
        Some(Blocks::ReadersAndWriters)
    } else {
        (asks_for("shared") || words.has(&["fulltext", "spatial"])).then_some(Blocks::Writers)
    };
    Kind::Alter { table, blocks }
}
