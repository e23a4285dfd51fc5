//! The export job: every row of the source, once, to a CSV file or to a table.

use std::io::Write;

use rowgauge_io::db::batch::Mode;
use rowgauge_io::db::source::Source;
use rowgauge_io::db::{Access, Db};
use rowgauge_io::error::Result;
use rowgauge_io::row::{Column, Reader, Writer};
use rowgauge_io::strategy::ExportStrategy as By;
use rowgauge_io::strategy::range_shards::Ranges;
use rowgauge_io::strategy::shared_output::SharedOutput;
use rowgauge_io::strategy::workers::{self, Worker};
use rowgauge_io::strategy::{Cursor, Keyset, TableWriter, csv_writer, modulo};

use super::Need::{self, Chunk, Key, NoOrder, Reading, TotalOrder, VisibleKey, Workers};
use super::{COPY_TABLE, Expected, Job, Strategy, Task};
use crate::results::Destination;

pub struct Export;

impl Job for Export {
    fn strategies(&self) -> Vec<Strategy> {
        strategies()
    }

    fn expected(&self, _: &Source) -> Vec<Expected> {
        vec![Expected::Output]
    }

    fn serial_strategy(&self) -> Option<&'static str> {
        Some("cursor")
    }

    fn only_reads(&self) -> bool {
        true
    }
}

fn strategies() -> Vec<Strategy> {
    let to_file = |name, does, choose, needs: &'static [Need], run| Strategy {
        destination: Destination::File,
        ..Strategy::built_in(name, does, choose, needs, run)
    };
    vec![
        to_file(
            "fetch-all",
            "Reads every row into memory, then writes.",
            "When the rows are few and will stay few, or the job needs them all at once.",
            &[],
            |task| read(task, By::FetchAll),
        ),
        to_file(
            "buffered",
            "Loops over a result that the driver has fetched whole, as PHP and psycopg do by default.",
            "Never on purpose: it looks like a cursor and grows like fetch-all.",
            &[Reading(By::Buffered)],
            |task| read(task, By::Buffered),
        ),
        to_file(
            "cursor",
            "Streams one statement, row by row.",
            "By default, unless one long-open statement would hold back other sessions.",
            &[],
            |task| read(task, By::Cursor),
        ),
        to_file(
            "csv-writer",
            "Streams one statement through the csv crate's writer, which writes NULL as an empty string.",
            "In your own Rust code, where that difference does not matter.",
            &[Need::OtherSpelling],
            |task| csv_writer::export(task.cursor()?, task.create_out()?, || task.row_cost.spend()),
        ),
        to_file(
            "copy",
            "Streams through PostgreSQL's COPY.",
            "On PostgreSQL, where it costs the server least.",
            &[Reading(By::Copy)],
            |task| read(task, By::Copy),
        ),
        to_file(
            "offset",
            "Reads pages by LIMIT and OFFSET.",
            "Only for a few pages: each one walks past all earlier rows, and a delete makes it skip one.",
            &[Chunk, TotalOrder],
            |task| read(task, By::Offset),
        ),
        to_file(
            "keyset",
            "Reads chunks by key, each after the last key of the one before.",
            "For a long job on a busy database, or one that must be able to resume.",
            &[Chunk, Key],
            |task| read(task, By::Keyset),
        ),
        Strategy::built_in(
            "batched-upsert",
            "Reads keyset chunks and writes them to a table by multi-row upsert.",
            "To copy into a table in a way that can safely be run again.",
            &[Chunk, Key, VisibleKey, NoOrder],
            batched_upsert,
        ),
        to_file(
            "modulo-filter",
            "Each worker reads every row, and skips the others' in code.",
            "Only when the work per row dwarfs the reading, and the query cannot be changed.",
            &[Workers, NoOrder],
            |task| {
                in_parallel(task, |worker, output| {
                    let source = task.source()?;
                    let cursor = Cursor::new(&worker.db, source).by_bare_copy();
                    output.write_unordered(worker, cursor, |row| {
                        let is_mine = modulo::shard_of(source, row, worker.count) == worker.index;
                        is_mine.then(|| task.row_cost.spend()).is_some()
                    })
                })
            },
        ),
        to_file(
            "modulo-shards",
            "Each worker asks for the rows whose key leaves its remainder.",
            "Across machines that cannot coordinate. The table is scanned once for each worker.",
            &[Workers, NoOrder],
            |task| {
                in_parallel(task, |worker, output| {
                    let source = task.source()?;
                    let cursor =
                        Cursor::new(&worker.db, source).by_bare_copy().only(source.shard(worker.index, worker.count));
                    output.write_unordered(worker, cursor, |_| {
                        task.row_cost.spend();
                        true
                    })
                })
            },
        ),
        to_file(
            "range-shards",
            "Workers take ranges of keys in turn, and write one file in key order.",
            "To use several cores of one machine. The table is read once.",
            &[Chunk, Workers, Need::Ranges],
            |task| {
                let ranges = Ranges::new(task.source()?, Some(task.chunk))?;
                in_parallel(task, |worker, output| {
                    output.write_ranges(worker, task.source()?, &ranges, || task.row_cost.spend())
                })
            },
        ),
    ]
}

fn read(task: &Task, by: By) -> Result<()> {
    task.pump(by.reader(&task.open()?, task.source()?, task.chunk)?, task.csv()?)
}

fn batched_upsert(task: &Task) -> Result<()> {
    let db = task.open()?;
    let destination =
        if task.copy_url.server().is_some() { db.clone() } else { Db::connect(&task.copy_url, Access::ReadWrite)? };
    let mut writer = TableWriter::new(&destination, COPY_TABLE, Mode::Upsert)?.chunk(task.chunk).commit_each_chunk();
    let columns: Vec<Column> = writer.table().columns.clone();
    writer.begin(&columns)?;
    Keyset::new(&db, task.source()?, task.chunk)?.read(&mut |row| {
        task.row_cost.spend();
        writer.write(row)
    })?;
    writer.finish()
}

fn in_parallel(task: &Task, work: impl Fn(&Worker, &SharedOutput) -> Result<u64> + Sync) -> Result<()> {
    let mut file = task.create_out()?;
    let mut sink = |lines: &[u8], _| Ok(file.write_all(lines)?);
    let output = SharedOutput::new(&mut sink, task.source()?, false)?;
    workers::run(task.connections()?, |worker| work(worker, &output)).map(drop)
}
