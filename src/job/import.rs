//! The import job: a CSV file into an empty table, in one transaction.

use std::fs::File;
use std::path::Path;

use rowgauge_io::csv::{CsvOptions, CsvReader};
use rowgauge_io::db::batch::Mode;
use rowgauge_io::db::source::{Selection, Source};
use rowgauge_io::db::{DbUrl, ddl};
use rowgauge_io::error::{OnPath, Result, refuse};
use rowgauge_io::row::{Reader, Writer, borrowed, owned};
use rowgauge_io::strategy::{ExportStrategy, TableWriter};
use rowgauge_io::transfer::{Export, copy_csv};

use super::Need::{Chunk, Reading, Server, VisibleKey};
use super::{Expected, Job, OpenStart, Strategy, Task};

pub struct Import;

impl Job for Import {
    fn strategies(&self) -> Vec<Strategy> {
        strategies()
    }

    fn expected(&self, source: &Source) -> Vec<Expected> {
        source.table.iter().map(|table| Expected::unchanged(&table.quoted)).collect()
    }

    fn prepare(&self, seeded: &DbUrl, source: Option<&Source>, input: &Path, start: &mut OpenStart) -> Result<()> {
        let Some(table) = source.and_then(|source| source.table.as_ref()) else {
            refuse!("an import needs the --table that it fills");
        };
        let file = File::create(input).on("write", input)?;
        Export::new(&seeded.reveal(), Selection::table(&table.name)).workers(1).to_writer(file)?;
        ddl::empty(&start()?, table)
    }
}

fn strategies() -> Vec<Strategy> {
    vec![
        Strategy::built_in(
            "load-all",
            "Parses the whole file into memory, then inserts it in batches.",
            "When the file is small and must be checked as a whole first.",
            &[],
            load_all,
        ),
        Strategy::built_in(
            "per-row",
            "Streams the file, with one INSERT for each row.",
            "On SQLite, where a statement costs no round trip.",
            &[],
            |task| stream(task, Mode::Insert, |writer| writer.without_bulk_path().chunk(1)),
        ),
        Strategy::built_in(
            "batched-insert",
            "Streams the file into multi-row INSERTs.",
            "On SQLite, or where the server's bulk path is switched off.",
            &[Chunk],
            |task| stream(task, Mode::Insert, TableWriter::without_bulk_path),
        ),
        Strategy::built_in(
            "batched-upsert",
            "Streams the file into multi-row upserts.",
            "When some of the rows may be there already.",
            &[Chunk, VisibleKey],
            |task| stream(task, Mode::Upsert, TableWriter::without_bulk_path),
        ),
        Strategy::built_in(
            "bulk-load",
            "Streams the file through COPY or LOAD DATA.",
            "On a server, when every row is new.",
            &[Chunk, Server],
            |task| stream(task, Mode::Insert, |writer| writer),
        ),
        Strategy::built_in(
            "bulk-upsert",
            "Streams each chunk through COPY into a temporary table, and upserts from there.",
            "On PostgreSQL, when some of the rows may be there already.",
            &[Chunk, Reading(ExportStrategy::Copy), VisibleKey],
            |task| stream(task, Mode::Upsert, |writer| writer),
        ),
    ]
}

fn open(task: &Task, mode: Mode) -> Result<(CsvReader, TableWriter)> {
    let Some(table) = &task.source()?.table else { refuse!("an import needs a table") };
    let db = task.open()?;
    let reader = CsvReader::for_table(task.input(), db.engine(), table, &CsvOptions::default(), &Default::default())?;
    Ok((reader, TableWriter::for_table(&db, table.clone(), mode).chunk(task.chunk)))
}

fn stream(task: &Task, mode: Mode, adjust: fn(TableWriter) -> TableWriter) -> Result<()> {
    let (mut reader, writer) = open(task, mode)?;
    copy_csv(&mut reader, &mut adjust(writer), |rows, _| (0..rows).for_each(|_| task.row_cost.spend()))
}

fn load_all(task: &Task) -> Result<()> {
    let (mut reader, writer) = open(task, Mode::Insert)?;
    let mut rows = Vec::new();
    reader.read(&mut |row| {
        task.row_cost.spend();
        rows.push(owned(row));
        Ok(())
    })?;
    let mut writer = writer.without_bulk_path();
    writer.begin(reader.columns())?;
    rows.iter().try_for_each(|row| writer.write(&borrowed(row)))?;
    writer.finish()
}
