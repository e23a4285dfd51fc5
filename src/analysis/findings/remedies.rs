//! What to change, in the terms of the job's framework where that is plain to see.

use rowgauge_io::db::OnlineChanges::{self, ByAlgorithm, Concurrently};

use super::series::StatementSeries;
use crate::results::{FindingKind, StrategyResult};

/// What a remedy is for.
#[derive(Clone, Copy)]
enum Change {
    Stream,
    LetGo,
    EagerLoad,
    BulkWrite,
    Keyset,
    SplitList,
    CommitChunks,
    IndexOnline,
}

pub struct Framework {
    /// As an explaining trial names it.
    name: &'static str,
    /// One of these ends a word of the command.
    programs: &'static [&'static str],
    /// And one of these is in a statement. None is needed if there are none.
    habits: &'static [&'static str],
    /// In the order of [`Change`].
    terms: [&'static str; 8],
}

const PYTHON: &[&str] = &["python", "python3", ".py"];
const PHP: &[&str] = &["php", "artisan", "console"];

const FRAMEWORKS: [Framework; 8] = [
    Framework {
        name: "django",
        programs: &["manage.py", "django-admin"],
        habits: &[],
        terms: [
            ".iterator(chunk_size=2000); on MySQL, whose driver buffers, .filter(pk__gt=last).order_by(\"pk\")[:2000]",
            "with DEBUG on, Django itself also keeps each query's text",
            ".select_related(…) or .prefetch_related(…)",
            "bulk_create(), bulk_update() or QuerySet.update()",
            ".filter(pk__gt=last).order_by(\"pk\")[:2000]",
            "pass the QuerySet itself to __in",
            "one transaction.atomic() for each range of keys, and none around the loop",
            "AddIndexConcurrently, in a migration with atomic = False",
        ],
    },
    Framework {
        name: "sqlalchemy",
        programs: PYTHON,
        habits: &["select pg_catalog.version()", "PRAGMA read_uncommitted", "SELECT @@lower_case_table_names"],
        terms: [
            ".execution_options(yield_per=2000)",
            "session.expunge_all() after each chunk",
            ".options(selectinload(…)) or joinedload(…)",
            "session.execute(insert(…) or update(…), list_of_rows)",
            ".where(T.id > last).order_by(T.id).limit(2000)",
            "pass a select() to .in_()",
            "session.commit() after each chunk",
            "op.create_index(…, postgresql_concurrently=True) in an autocommit_block()",
        ],
    },
    Framework {
        name: "activerecord",
        programs: &["ruby", "rails", "rake", ".rb"],
        habits: &["\".* FROM \"", "`.* FROM `", "SET intervalstyle", "@@SESSION.sql_auto_is_null"],
        terms: [
            "find_each or in_batches",
            "the query cache also keeps results, outside uncached { … }",
            ".includes(…) or .preload(…)",
            "insert_all, upsert_all or update_all",
            "find_each or in_batches",
            "pass the relation to where(id: …) without pluck",
            "in_batches.update_all(…), with no transaction around it",
            "add_index …, algorithm: :concurrently, with disable_ddl_transaction!",
        ],
    },
    Framework {
        name: "doctrine",
        programs: PHP,
        habits: &["0_.", " t0 WHERE t0."],
        terms: [
            "page by id with setMaxResults(2000), and call $em->clear() after each page",
            "$em->clear() after each chunk",
            "a fetch join: ->join(…)->addSelect(…)",
            "a DQL UPDATE, or one INSERT of many rows",
            "->where('t.id > :last')->orderBy('t.id')->setMaxResults(2000)",
            "a DQL subquery, or array_chunk()",
            "$em->flush() after each chunk, with no transaction around the loop",
            "CREATE INDEX CONCURRENTLY, in a migration whose isTransactional() is false",
        ],
    },
    Framework {
        name: "eloquent",
        programs: PHP,
        habits: &["select * from `", "select * from \""],
        terms: [
            "->lazyById(2000) or ->chunkById(2000, …)",
            "the query log also keeps each query, until DB::disableQueryLog()",
            "->with(…)",
            "insert(), upsert() or update() on a query",
            "->chunkById(2000, …) or ->lazyById(2000)",
            "pass a query to whereIn(), or use array_chunk()",
            "DB::transaction() inside ->chunkById(…), and none around it",
            "CREATE INDEX CONCURRENTLY, in a migration with $withinTransaction = false",
        ],
    },
    Framework {
        name: "knex",
        programs: &["node", "npm", "npx", ".js", ".mjs"],
        habits: &[" from \"", " from `", "insert into \"", "insert into `", "update \"", "update `", "create index \""],
        terms: [
            ".stream(), or .where('id', '>', last).orderBy('id').limit(2000)",
            "a Map or array outside the loop is the usual place",
            ".join(…), or .whereIn(…) for each chunk",
            "knex.batchInsert(…), or .update() with .whereIn(…)",
            ".where('id', '>', last).orderBy('id').limit(2000)",
            "a subquery in .whereIn(…), or knex.batchInsert(…)",
            "one knex.transaction() for each chunk",
            "knex.raw('CREATE INDEX CONCURRENTLY …'), with config = { transaction: false }",
        ],
    },
    Framework {
        name: "pandas",
        programs: &[],
        habits: &[],
        terms: [
            "read_sql(…, chunksize=…), on a connection with stream_results=True",
            "write each frame out, and do not concat them",
            "one query with a JOIN, or DataFrame.merge()",
            "to_sql(…, method=\"multi\", chunksize=1000)",
            "",
            "to_sql(…, chunksize=1000)",
            "",
            "",
        ],
    },
    Framework {
        name: "jdbc",
        programs: &["java", "mvn", "gradle", "gradlew"],
        habits: &[],
        terms: [
            "setFetchSize(2000), with auto-commit off on PostgreSQL and useCursorFetch=true on MySQL",
            "close each Statement and ResultSet",
            "",
            "addBatch() and executeBatch(), with rewriteBatchedStatements=true on MySQL",
            "",
            "",
            "connection.commit() after each batch",
            "",
        ],
    },
];

impl Framework {
    pub fn of(strategy: &StrategyResult, statements: &[StatementSeries]) -> Option<&'static Framework> {
        let seen = strategy.lines.iter().flat_map(|lines| &lines.frameworks);
        let is_seen = |framework: &&Framework| seen.clone().any(|name| name == framework.name);
        let looks_like = |framework: &&Framework| {
            let has_habit = |habit: &&str| statements.iter().any(|statement| statement.text.contains(habit));
            strategy.does.split(' ').any(|word| framework.programs.iter().any(|program| word.ends_with(program)))
                && (framework.habits.is_empty() || framework.habits.iter().any(has_habit))
        };
        FRAMEWORKS.iter().find(is_seen).or_else(|| FRAMEWORKS.iter().find(looks_like))
    }
}

pub fn remedy(
    kind: FindingKind,
    framework: Option<&Framework>,
    statement: &str,
    online: Option<OnlineChanges>,
) -> String {
    let statement = statement.to_ascii_uppercase();
    let is_read = statement.starts_with("SELECT") || statement.starts_with("WITH");
    let (change, aim, in_sql) = match kind {
        FindingKind::WholeResult => {
            (Change::Stream, "Read it in pieces", "a server-side cursor, or WHERE id > ? ORDER BY id LIMIT 2000")
        }
        FindingKind::Leak => (Change::LetGo, "Let go of each row once it is done, or bound the cache", ""),
        FindingKind::QueryPerRow if is_read => {
            (Change::EagerLoad, "Fetch them together", "a JOIN, or one IN list for each chunk")
        }
        FindingKind::QueryPerRow => (Change::BulkWrite, "Write many rows in each statement", ""),
        FindingKind::RepeatedScan => (Change::Keyset, "Page by key", "WHERE id > ? ORDER BY id LIMIT 2000"),
        FindingKind::GrowingStatement => (
            Change::SplitList,
            "Send at most a few thousand values at a time, or none",
            "a subquery or JOIN needs no list",
        ),
        FindingKind::LongTransaction => {
            (Change::CommitChunks, "Commit in chunks", "WHERE id > ? AND id <= ?, a few thousand rows at a time")
        }
        FindingKind::TableLock
            if online == Some(Concurrently) && statement.contains(" INDEX ") && statement.starts_with("CREATE") =>
        {
            (Change::IndexOnline, "Build it without the lock", "CREATE INDEX CONCURRENTLY, outside a transaction")
        }
        FindingKind::TableLock => return for_lock(&statement, online).to_owned(),
    };
    match framework
        .map(|framework| framework.terms[change as usize])
        .filter(|terms| !terms.is_empty())
        .unwrap_or(in_sql)
    {
        "" => format!("{aim}."),
        terms if kind == FindingKind::Leak => format!("{aim}; {terms}."),
        terms => format!("{aim}: {terms}"),
    }
}

fn for_lock(statement: &str, online: Option<OnlineChanges>) -> &'static str {
    let has = |words: &[&str]| words.iter().any(|word| statement.contains(word));
    let is = |verbs: &[&str]| verbs.iter().any(|verb| statement.starts_with(verb));
    match online {
        _ if is(&["LOCK"]) && (has(&[" IN SHARE MODE"]) || has(&[" READ"]) && !has(&[" WRITE"])) => {
            "To read one moment's rows, use a REPEATABLE READ transaction, which needs no lock."
        }
        _ if is(&["TRUNCATE"]) => {
            "Update the rows in place, in chunks; or fill a new table, and swap the two by renaming."
        }
        Some(Concurrently) if is(&["REINDEX"]) => "Use REINDEX CONCURRENTLY.",
        Some(Concurrently) if is(&["VACUUM", "CLUSTER"]) => "Use a plain VACUUM, or rebuild the table with pg_repack.",
        Some(ByAlgorithm) if is(&["INSERT", "REPLACE", "UPDATE", "DELETE", "LOAD"]) => {
            "The table's engine has no row locks: convert it to InnoDB, or write in chunks."
        }
        _ if is(&["LOCK"]) => "Lock only the rows, a chunk at a time: SELECT … FOR UPDATE, in short transactions.",
        Some(Concurrently) if is(&["ALTER"]) && has(&[" TYPE "]) => {
            "Add a column of the new type, fill it in chunks, and swap the two by renaming."
        }
        Some(Concurrently) if is(&["REFRESH"]) => "Use REFRESH MATERIALIZED VIEW CONCURRENTLY.",
        Some(Concurrently) if has(&["SET NOT NULL"]) => {
            "First add CHECK (… IS NOT NULL) NOT VALID and validate it, each in a transaction of its own."
        }
        Some(Concurrently) if has(&[" CHECK", "FOREIGN KEY"]) => {
            "Add the constraint NOT VALID, commit, and then VALIDATE CONSTRAINT."
        }
        Some(Concurrently) if has(&[" UNIQUE", "PRIMARY KEY"]) => {
            "Build a unique index CONCURRENTLY, and then add the constraint USING INDEX."
        }
        Some(ByAlgorithm) => {
            "Make only changes that ALGORITHM=INSTANT or LOCK=NONE allows: add a new column and fill it in chunks, or use gh-ost."
        }
        Some(OnlineChanges::None) => {
            "SQLite has one writer at a time: run it while nothing else writes, and fill new columns in chunks."
        }
        _ => "Commit the change of schema by itself, with no rewrite of the table, and then fill the rows in chunks.",
    }
}

/// For a scan that no index was found to end. `unnamed` is its table, if the statement does not name that.
pub fn for_scan(unnamed: Option<&str>, has_more_calls: bool) -> String {
    match unnamed {
        Some(table) => format!("Index the columns of {table} that the foreign key or trigger looks up."),
        None if !has_more_calls => "Write its subquery as a JOIN or NOT EXISTS on equal columns, or as a window function.".into(),
        None => "Go on from the last key (WHERE id > ? ORDER BY id), so that no call starts over; or index what it filters on.".into(),
    }
}
