//! The update job: four fields of each subscription are copied onto its task. Other tasks stay as they are.

use rowgauge_io::db::Db;
use rowgauge_io::db::batch::Mode;
use rowgauge_io::db::source::{Selection, Source};
use rowgauge_io::error::Result;
use rowgauge_io::row::{Column, Kind, Reader, Value, Writer, borrowed, owned};
use rowgauge_io::strategy::range_shards::Ranges;
use rowgauge_io::strategy::{Cursor, FetchAll, Keyset, Lookup, Offset, TableWriter, modulo, workers};

use super::Need::{Chunk, Workers};
use super::{Expected, Job, Schema, Strategy, Task};

const FIELDS: [&str; 4] = ["subscriber_id", "lookup_id", "tags", "expires_at"];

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

fn strategies() -> Vec<Strategy> {
    vec![
        Strategy::built_in(
            "load-all",
            "Reads everything, fetches each task by a query of its own, and updates them all at the end.",
            "On a table that is small and will stay small.",
            &[],
            |task| {
                let db = task.open()?;
                fetch_and_update(task, &db, FetchAll::new(&db, task.source()?), u64::MAX)
            },
        ),
        Strategy::built_in(
            "offset",
            "Does the same in pages by LIMIT and OFFSET.",
            "Rarely: it fixes the memory, and keeps a query per row and a scan per page.",
            &[Chunk],
            |task| {
                let db = task.open()?;
                fetch_and_update(task, &db, Offset::new(&db, task.source()?, task.chunk)?, task.chunk)
            },
        ),
        Strategy::built_in(
            "per-row",
            "Streams the subscriptions, with one committed UPDATE for each.",
            "When each row's lock must be as brief as can be, and time is no object.",
            &[],
            |task| {
                let db = task.open()?;
                copy_fields(task, Cursor::new(&db, task.source()?), writer(&db.beside()?, Mode::Update, 1)?, |_| true)
                    .map(drop)
            },
        ),
        Strategy::built_in(
            "batched-update",
            "Reads keyset chunks, and writes each by an update-only statement.",
            "By default on a live table: flat memory, brief locks, and no row is ever created.",
            &[Chunk],
            |task| in_chunks(task, Mode::Update),
        ),
        Strategy::built_in(
            "batched-upsert",
            "Reads keyset chunks, and writes each by a multi-row upsert.",
            "Only when every row is sure to exist: it creates the ones that do not.",
            &[Chunk],
            |task| in_chunks(task, Mode::Upsert),
        ),
        Strategy::built_in(
            "set-based",
            "Runs one UPDATE with a join, inside the database.",
            "When SQL can say it all, and every row may stay locked until it ends.",
            &[],
            |task| {
                let db = task.open()?;
                let columns = FIELDS.map(|field| (field.to_owned(), field.to_owned()));
                db.execute(&db.engine().update_from("tasks", "subscriptions", "t.id = s.task_id", &columns), &[])
                    .map(drop)
            },
        ),
        Strategy::built_in(
            "modulo-filter",
            "Each worker reads every subscription, and skips the others' in code.",
            "Only when the work per row dwarfs the reading, and the query cannot be changed.",
            &[Chunk, Workers],
            |task| {
                let source = task.source()?;
                in_parallel(task, |worker, writer| {
                    let mine = |row: &[Value]| modulo::shard_of(source, row, worker.count) == worker.index;
                    copy_fields(task, Keyset::new(&worker.db, source, task.chunk)?, writer, mine)
                })
            },
        ),
        Strategy::built_in(
            "modulo-shards",
            "Each worker asks for the subscriptions whose id leaves its remainder.",
            "Across machines that cannot coordinate. The table is scanned once for each worker.",
            &[Chunk, Workers],
            |task| {
                let source = task.source()?;
                in_parallel(task, |worker, writer| {
                    let mine =
                        Keyset::new(&worker.db, source, task.chunk)?.only(source.shard(worker.index, worker.count));
                    copy_fields(task, mine, writer, |_| true)
                })
            },
        ),
        Strategy::built_in(
            "range-shards",
            "Workers take ranges of ids in turn.",
            "To use several cores against a server. On SQLite, writers take turns anyway.",
            &[Chunk, Workers],
            |task| {
                let ranges = Ranges::new(task.source()?, Some(task.chunk))?;
                in_parallel(task, |worker, writer| copy_fields(task, ranges.reader(worker), writer, |_| true))
            },
        ),
    ]
}

/// Takes a subscription without its own id: the task's id, then the four fields.
fn writer(db: &Db, mode: Mode, chunk: u64) -> Result<TableWriter> {
    let mut writer = TableWriter::new(db, "tasks", mode)?.chunk(chunk).commit_each_chunk();
    writer.begin(&["id"].iter().chain(&FIELDS).map(|&name| Column::new(name, Kind::Other)).collect::<Vec<_>>())?;
    Ok(writer)
}

fn copy_fields(
    task: &Task,
    mut subscriptions: impl Reader,
    mut tasks: TableWriter,
    keep: impl Fn(&[Value]) -> bool,
) -> Result<u64> {
    let mut rows = 0;
    subscriptions.read(&mut |subscription| {
        if !keep(subscription) {
            return Ok(());
        }
        task.row_cost.spend();
        rows += 1;
        tasks.write(&subscription[1..])
    })?;
    tasks.finish().map(|()| rows)
}

fn in_chunks(task: &Task, mode: Mode) -> Result<()> {
    let db = task.open()?;
    copy_fields(task, Keyset::new(&db, task.source()?, task.chunk)?, writer(&db, mode, task.chunk)?, |_| true).map(drop)
}

fn in_parallel(task: &Task, work: impl Fn(&workers::Worker, TableWriter) -> Result<u64> + Sync) -> Result<()> {
    workers::run(task.connections()?, |worker| work(worker, writer(&worker.db, Mode::Update, task.chunk)?)).map(drop)
}

/// As an ORM does it: fetch each task, change it in memory, and save after every `save_every` of them.
fn fetch_and_update(task: &Task, db: &Db, mut subscriptions: impl Reader, save_every: u64) -> Result<()> {
    let mut lookup = Lookup::new(db, &Selection::table("tasks"), "id")?;
    let mut tasks = writer(db, Mode::Update, task.chunk)?;
    let mut changed: Vec<Vec<_>> = Vec::new();
    let mut save = |changed: &mut Vec<Vec<_>>| {
        tasks.write_together(changed.iter().map(|row| borrowed(row))).map(|()| changed.clear())
    };
    subscriptions.read(&mut |subscription| {
        task.row_cost.spend();
        if lookup.get(subscription[1])?.is_some() {
            changed.push(owned(&subscription[1..]));
        }
        if changed.len() as u64 >= save_every { save(&mut changed) } else { Ok(()) }
    })?;
    save(&mut changed)
}
