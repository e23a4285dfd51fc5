//! What a statement does, as far as the decoder needs to know.

use std::rc::Rc;

use crate::meter::statements::{StatementId, is_among};
use crate::meter::wire::recorder::Recorder;
use crate::meter::wire::script::{Sql, Words, table_in, unquoted};
use crate::results::Blocks;

pub struct Statement {
    pub id: StatementId,
    pub kind: Kind,
    pub bytes: u64,
    pub placeholders: u64,
}

pub enum Kind {
    /// It reads or changes rows, and can share its transaction with probes.
    Query {
        /// Or locks the rows that it reads.
        writes: bool,
    },
    /// It defines or empties something, and can share its transaction with probes.
    Definition {
        is_index: bool,
    },
    /// CALL or DO.
    Routine {
        may_commit: bool,
    },
    /// It cannot be probed, but its text tells what it locks.
    Locks(Vec<String>, Blocks),
    /// Its id is that of its query.
    Declare {
        cursor: String,
        is_held: bool,
    },
    Fetch {
        cursor: String,
    },
    Close {
        cursor: String,
    },
    Prepare {
        name: String,
        query: Rc<Statement>,
    },
    Execute {
        name: String,
    },
    Deallocate {
        name: String,
    },
    CopyIn,
    EndsTransaction,
    Other,
}

fn name(token: &str) -> String {
    unquoted(token).unwrap_or_else(|| token.to_ascii_lowercase())
}

/// `written` is its SQL with the values, if that was kept.
pub fn classify(sql: &Sql, written: Option<&[u8]>, recorder: &Recorder) -> Statement {
    let words = Words::of(&sql.text);
    let after = |word: &str| words.find(word).map_or("", |at| sql.text[at + word.len()..].trim_start());
    let [second, last] =
        [sql.head.get(1), sql.head.last()].map(|token| token.map(|token| name(token)).unwrap_or_default());
    let statement = |text, kind| Statement {
        id: recorder.statement(text),
        kind,
        bytes: sql.place.len() as u64,
        placeholders: sql.placeholders,
    };
    let kind = match words.first() {
        "select" | "with" | "values" | "table" | "insert" | "update" | "delete" | "merge" => query(&words),
        "copy" if words.has(&["stdin"]) => Kind::CopyIn,
        "copy" => Kind::Query { writes: !words.has(&["to"]) },
        "declare" => {
            return statement(after("for"), Kind::Declare { cursor: second, is_held: words.has(&["with hold"]) });
        }
        "fetch" | "move" => Kind::Fetch { cursor: last },
        "close" => Kind::Close { cursor: last },
        "commit" | "end" | "abort" | "rollback" if !words.has(&["to"]) => Kind::EndsTransaction,
        "prepare" if !words.has(&["as"]) => Kind::EndsTransaction,
        "prepare" => {
            Kind::Prepare { name: second, query: Rc::new(statement(after("as"), query(&Words::of(after("as"))))) }
        }
        "execute" => Kind::Execute { name: second },
        "deallocate" => Kind::Deallocate { name: last },
        "call" => Kind::Routine { may_commit: true },
        "do" => {
            Kind::Routine { may_commit: written.is_none_or(|sql| Words::of(sql).has(&["commit", "rollback", "call"])) }
        }
        "refresh" | "truncate" => Kind::Definition { is_index: false },
        // These refuse to run in a transaction, and stop nobody.
        _ if words.has(&["concurrently", "finalize"]) => Kind::Other,
        _ if is_among(&second, &["database", "tablespace", "system", "subscription"]) => Kind::Other,
        _ if second == "type" && words.has(&["add value"]) => Kind::Other,
        "create" | "alter" | "drop" => Kind::Definition { is_index: words.has(&["index"]) },
        "lock" => lock(sql, &words),
        "vacuum" if !words.has(&["full"]) => Kind::Other,
        // The planner opens every index, so REINDEX stops readers too.
        "vacuum" | "cluster" | "reindex" => Kind::Locks(rebuilt_tables(sql), Blocks::ReadersAndWriters),
        _ => Kind::Other,
    };
    statement(&sql.text, kind)
}

fn query(words: &Words) -> Kind {
    let has_write =
        || words.has(&["insert into", "delete from", "merge into"]) || words.has(&["update"]) && words.has(&["set"]);
    Kind::Query {
        writes: matches!(words.first(), "insert" | "update" | "delete" | "merge")
            || words.first() == "with" && has_write()
            || words.locks_rows(),
    }
}

fn tables(list: &[String], keywords: &[&str]) -> Vec<String> {
    list.split(|token| token == ",").filter_map(|item| table_in(item, keywords)).map(name).collect()
}

fn lock(sql: &Sql, words: &Words) -> Kind {
    let blocks = if !words.has(&["mode"]) || words.has(&["access exclusive"]) {
        Blocks::ReadersAndWriters
    } else if words.has(&["in share mode", "in share row exclusive", "in exclusive"]) {
        Blocks::Writers
    } else {
        return Kind::Other;
    };
    Kind::Locks(tables(&sql.head, &["lock", "table", "only"]), blocks)
}

/// A statement that names none rebuilds them all.
fn rebuilt_tables(sql: &Sql) -> Vec<String> {
    const KEYWORDS: [&str; 9] =
        ["vacuum", "cluster", "reindex", "full", "freeze", "verbose", "analyze", "table", "index"];
    let has_options = sql.head.get(1).is_some_and(|token| token == "(");
    let options = sql.head.iter().position(|token| has_options && token == ")").map_or(0, |close| close + 1);
    let named = tables(&sql.head[options..], &KEYWORDS);
    if named.is_empty() || named == ["schema"] { vec!["(every table)".into()] } else { named }
}
