//! The update job: a backfill. It is the user's own `--set`, or else four fields copied from each subscription to its task.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use rowgauge_io::db::backfill::{Backfill, Form};
use rowgauge_io::db::paging::{Filter, Key};
use rowgauge_io::db::source::Source;
use rowgauge_io::db::{Db, Table};
use rowgauge_io::error::Result;
use rowgauge_io::row::Reader;
use rowgauge_io::strategy::range_shards::Ranges;
use rowgauge_io::strategy::{Cursor, FetchAll, Keyset, Offset, modulo, workers};

use super::Need::{Chunk, NoOrder, Upsert, Workers};
use super::{Expected, Job, Schema, Strategy, Task};

const FIELDS: [&str; 4] = ["subscriber_id", "lookup_id", "tags", "expires_at"];
const KEYS_IN_A_STATEMENT: usize = 500;
/// The longest that SQLite's own busy handler sleeps between two tries.
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

pub struct Update;

impl Job for Update {
    fn strategies(&self) -> Vec<Strategy> {
        strategies()
    }

    fn expected(&self, _: &Source) -> Vec<Expected> {
        let copied = FIELDS.map(|field| format!("CASE WHEN s.id IS NULL THEN t.{field} ELSE s.{field} END")).join(", ");
        let tasks =
            format!("SELECT t.id, t.title, {copied} FROM tasks t LEFT JOIN subscriptions s ON s.task_id = t.id");
        vec![Expected::table("tasks", tasks), Expected::unchanged("subscriptions")]
    }

    fn backfill(&self, db: &Db, subscriptions: &Source) -> Result<Option<Backfill>> {
        Backfill::copying(subscriptions, "task_id", Table::open(db, "tasks")?, &FIELDS).map(Some)
    }

    fn serial_strategy(&self) -> Option<&'static str> {
        Some("batched-update")
    }

    fn default_dataset(&self) -> &'static str {
        "subscriptions"
    }

    fn schema(&self) -> Schema {
        &[
            ("subscriptions", &["id", "task_id", "subscriber_id", "lookup_id", "tags", "expires_at"]),
            ("tasks", &["id", "title", "subscriber_id", "lookup_id", "tags", "expires_at"]),
        ]
    }
}

/// The loop that does in a migration what a built-in strategy does, and its chunk. None for the single statement.
/// Only a loop over ranges can run without an application, so it stands for the other ways to work in chunks.
pub fn chunk_loop(strategy: &Strategy) -> Option<(Form, u64)> {
    match strategy.base_name.as_str() {
        "set-based" | "load-all" => None,
        "per-row" => Some((Form::Update, 1)),
        _ => Some((if strategy.needs(Upsert) { Form::Upsert } else { Form::Update }, strategy.chunk)),
    }
}

fn strategies() -> Vec<Strategy> {
    vec![
        Strategy::built_in(
            "load-all",
            "Reads every row that is to change, and saves each by its own UPDATE, all in one transaction.",
            "On a table that is small and will stay small.",
            &[],
            |task| {
                let db = task.open()?;
                save_each(task, &db, FetchAll::new(&db, &task.backfill()?.pending()), u64::MAX)
            },
        ),
        Strategy::built_in(
            "offset",
            "Does the same in pages by LIMIT and OFFSET.",
            "Never, if the update changes what the condition tests. Else rarely: it keeps a scan for each page.",
            &[Chunk],
            |task| {
                let db = task.open()?;
                save_each(task, &db, Offset::new(&db, &task.backfill()?.pending(), task.chunk)?, task.chunk)
            },
        ),
        Strategy::built_in(
            "per-row",
            "Streams the rows, with one committed UPDATE for each.",
            "When each row's lock must be as brief as can be, and time is no object.",
            &[],
            |task| {
                let (db, backfill) = (task.open()?, task.backfill()?);
                let writer = db.beside()?;
                Cursor::new(&db, &backfill.pending()).read(&mut |row| {
                    let row = backfill.walked().with_keys(&[backfill.key_of(row)]);
                    change(task, &writer, || backfill.apply(&writer, Form::Update, &row)).map(drop)
                })
            },
        ),
        Strategy::built_in(
            "batched-update",
            "Walks the key in ranges, with one committed UPDATE for each.",
            "By default on a live table: flat memory, brief locks, and no row is ever created.",
            &[Chunk],
            |task| in_ranges(task, &task.open()?, &ranges(task)?, Form::Update, &Filter::default()).map(drop),
        ),
        Strategy::built_in(
            "batched-upsert",
            "Walks the key in ranges, with one upsert for each.",
            "Only when every row is sure to exist, and nobody else writes: it creates the rows that do not.",
            &[Chunk, Upsert],
            |task| in_ranges(task, &task.open()?, &ranges(task)?, Form::Upsert, &Filter::default()).map(drop),
        ),
        Strategy::built_in(
            "set-based",
            "Runs one UPDATE.",
            "When every row may stay locked until it ends.",
            &[NoOrder],
            |task| task.backfill()?.apply(&task.open()?, Form::Update, &Filter::default()).map(drop),
        ),
        Strategy::built_in(
            "modulo-filter",
            "Each worker reads every row, and skips the others' in code.",
            "Only when the work per row dwarfs the reading, and the query cannot be changed.",
            &[Chunk, Workers],
            |task| workers::run(task.connections()?, |worker| filter_in_code(task, worker)).map(drop),
        ),
        Strategy::built_in(
            "modulo-shards",
            "Each worker walks every range, and updates the rows whose key leaves its remainder.",
            "Across machines that cannot coordinate. The table is scanned once for each worker.",
            &[Chunk, Workers],
            |task| {
                workers::run(task.connections()?, |worker| {
                    let mine = task.backfill()?.walked().shard(worker.index, worker.count);
                    in_ranges(task, &worker.db, &ranges(task)?, Form::Update, &mine)
                })
                .map(drop)
            },
        ),
        Strategy::built_in(
            "range-shards",
            "Workers take ranges of the key in turn.",
            "To use several cores against a server. On SQLite, writers take turns anyway.",
            &[Chunk, Workers],
            |task| {
                let (ranges, all) = (ranges(task)?, Filter::default());
                workers::run(task.connections()?, |worker| in_ranges(task, &worker.db, &ranges, Form::Update, &all))
                    .map(drop)
            },
        ),
    ]
}

/// Runs one transaction of many, and spends the row cost for the rows that it reports.
///
/// SQLite has one lock and no queue for it, so other writers get in only during a pause.
fn change(task: &Task, db: &Db, transaction: impl FnOnce() -> Result<u64>) -> Result<u64> {
    static TURN: Mutex<()> = Mutex::new(());
    let pauses = task.spares_writers && !db.engine().is_server();
    let turn = pauses.then(|| (TURN.lock().unwrap_or_else(PoisonError::into_inner), Instant::now()));
    let rows = transaction()?;
    if let Some((_turn, started)) = turn {
        std::thread::sleep(started.elapsed().min(LONGEST_PAUSE));
    }
    (0..rows).for_each(|_| task.row_cost.spend());
    Ok(rows)
}

fn ranges(task: &Task) -> Result<Ranges<'_>> {
    Ranges::new(task.backfill()?.walked(), Some(task.chunk))
}

fn in_ranges(task: &Task, db: &Db, ranges: &Ranges, form: Form, only: &Filter) -> Result<u64> {
    let (backfill, mut total) = (task.backfill()?, 0);
    backfill.prepare_for_ranges(db)?;
    while let Some(range) = ranges.next(db)? {
        let rows = change(task, db, || backfill.apply(db, form, &range.filter.clone().and(only)))?;
        ranges.done(&range, rows, 0);
        total += rows;
    }
    Ok(total)
}

fn filter_in_code(task: &Task, worker: &workers::Worker) -> Result<u64> {
    let (backfill, db, mut keys, mut total) = (task.backfill()?, &worker.db, Vec::new(), 0);
    let mut save = |keys: &mut Vec<Key>| {
        total += change(task, db, || backfill.apply(db, Form::Update, &backfill.walked().with_keys(keys)))?;
        keys.clear();
        worker.check()
    };
    Keyset::new(db, &backfill.pending(), task.chunk)?.read(&mut |row| {
        if modulo::shard_of(backfill.walked(), row, worker.count) == worker.index {
            keys.push(backfill.key_of(row));
        }
        if keys.len() == KEYS_IN_A_STATEMENT.min(task.chunk as usize) { save(&mut keys) } else { Ok(()) }
    })?;
    if keys.is_empty() { Ok(()) } else { save(&mut keys) }.map(|()| total)
}

/// As an ORM does it: each row is saved by a statement of its own, with a commit after every `page` of them.
fn save_each(task: &Task, db: &Db, mut rows: impl Reader, page: u64) -> Result<()> {
    let (backfill, mut keys) = (task.backfill()?, Vec::new());
    let save = |keys: &mut Vec<Key>| {
        change(task, db, || {
            let transaction = db.begin()?;
            let saved =
                keys.drain(..).map(|key| backfill.apply(db, Form::Update, &backfill.walked().with_keys(&[key])));
            saved.sum::<Result<u64>>().and_then(|rows| transaction.commit().map(|()| rows))
        })
        .map(drop)
    };
    rows.read(&mut |row| {
        keys.push(backfill.key_of(row));
        if keys.len() as u64 == page { save(&mut keys) } else { Ok(()) }
    })?;
    save(&mut keys)
}
