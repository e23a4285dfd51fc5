//! A table or query to CSV.

mod part;
mod resumably;

use std::io::Write;
use std::path::Path;

use super::output::{self, Named, Output};
use super::parts::Shard;
use super::pipeline::{Progress, RowCounter};
use crate::csv::CsvWriter;
use crate::db::paging::Filter;
use crate::db::snapshot::Snapshot;
use crate::db::source::{KeySearch, Selection, Source};
use crate::db::{Access, Connection, Db, DbUrl, Engine};
use crate::error::{Error, OnPath, Result, refuse};
use crate::row::{Reader, Writer};
use crate::strategy::range_shards::Ranges;
use crate::strategy::shared_output::SharedOutput;
use crate::strategy::workers::{self, MAX_WORKERS};
use crate::strategy::{Cursor, DEFAULT_CHUNK, ExportStrategy, Keyset};

/// Below this, opening more connections costs more than they save.
const MANY_VALUES: u64 = 200_000;

fn default_workers(engine: Engine, source: &Source) -> usize {
    const MOST_BY_DEFAULT: usize = 4;
    match std::thread::available_parallelism().map_or(1, usize::from) {
        1 => 1,
        // Looking up where each range ends costs a server more than a second core gains.
        2 if engine.is_server() && !source.has_integer_key() => 1,
        // Against a server, one more than the cores keeps them busy while a worker waits between two ranges.
        cores => (cores + usize::from(engine.is_server())).min(MOST_BY_DEFAULT),
    }
}

/// What an export did.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Exported {
    /// The rows in the output.
    pub rows: u64,
    /// How they were read.
    pub strategy: ExportStrategy,
    /// By how many workers.
    pub workers: usize,
    /// The rows that an earlier run had written.
    pub resumed_rows: u64,
}

/// Exports a table or query as CSV, from one consistent state of the data, in flat memory.
///
/// ```
/// use rowgauge_io::{Export, Selection};
/// # let _shop = rowgauge_io::example_shop()?;
///
/// let exported = Export::new("shop.db", Selection::table("people"))
///     .on_progress(|progress| eprintln!("{} rows", progress.rows))
///     .to_file("people.csv")?;
/// assert_eq!(exported.rows, 3);
/// # Ok::<(), rowgauge_io::Error>(())
/// ```
#[must_use]
pub struct Export<'a> {
    url: String,
    selection: Selection,
    strategy: Option<ExportStrategy>,
    chunk: Option<u64>,
    workers: Option<u64>,
    shard: Option<Shard>,
    run: Option<String>,
    resume: bool,
    spreadsheet: bool,
    counter: RowCounter<'a>,
}

impl_debug!(Export<'a> { selection, strategy, chunk, workers, shard, run, resume });

impl<'a> Export<'a> {
    /// Exports `selection` from the database at `url`, in a read-only session.
    pub fn new(url: &str, selection: Selection) -> Export<'a> {
        let (strategy, chunk, workers, shard, run, resume, spreadsheet, counter) = Default::default();
        Export { url: url.to_owned(), selection, strategy, chunk, workers, shard, run, resume, spreadsheet, counter }
    }

    /// Reads in this way, and not in the fastest that is right for the source.
    pub fn strategy(self, strategy: impl Into<Option<ExportStrategy>>) -> Self {
        Export { strategy: strategy.into(), ..self }
    }

    /// Sets the rows in a chunk, for a strategy that has chunks.
    pub fn chunk(self, rows: impl Into<Option<u64>>) -> Self {
        Export { chunk: rows.into().map(|rows| rows.max(1)), ..self }
    }

    /// Reads on this many connections. The output is the same for any number.
    pub fn workers(self, workers: impl Into<Option<u64>>) -> Self {
        Export { workers: workers.into(), ..self }
    }

    /// Writes one part, with a record beside it for `merge`.
    pub fn shard(self, shard: impl Into<Option<Shard>>) -> Self {
        Export { shard: shard.into(), ..self }
    }

    /// Names the run that this part belongs to. `merge` joins only the parts of one run.
    pub fn run(self, name: impl Into<String>) -> Self {
        Export { run: Some(name.into()), ..self }
    }

    /// Keeps a checkpoint, so that a run that is cut short can be continued. The file then spans several states of the data.
    pub fn resume(self, resume: bool) -> Self {
        Export { resume, ..self }
    }

    /// Writes for Excel: a byte-order mark, and no cell that runs as a formula.
    pub fn spreadsheet(self, spreadsheet: bool) -> Self {
        Export { spreadsheet, ..self }
    }

    /// Fails if there are more rows than this.
    pub fn max_rows(mut self, rows: impl Into<Option<u64>>) -> Self {
        self.counter.max_rows = rows.into();
        self
    }

    /// Calls back every few thousand rows, and at the end.
    pub fn on_progress(mut self, callback: impl FnMut(Progress) + Send + 'a) -> Self {
        self.counter.on_progress = Some(Box::new(callback));
        self
    }

    /// Writes to `path`, or to standard output for `-`. The file appears whole or not at all.
    pub fn to_file(mut self, path: impl AsRef<Path>) -> Result<Exported> {
        let (path, url) = (path.as_ref(), self.url.parse()?);
        if (self.resume || self.shard.is_some()) && output::is_stream(path) {
            refuse!("--resume and --shard need a file to write to");
        }
        self.check(&url)?;
        self.check_files(path, &url)?;
        let db = Db::connect(&url, Access::ReadOnly)?;
        if self.resume {
            return self.resumably(&db, path);
        }
        let origin = self.origin(&db)?;
        let mut out = Named(Output::create(path)?, path);
        let (exported, source) = self.write(&db, &mut out)?;
        out.0.publish().on("write", path)?;
        self.record_part(&db, &source, path, exported, origin)
    }

    /// Writes to `out`.
    pub fn to_writer(mut self, mut out: impl Write + Send) -> Result<Exported> {
        let url = self.url.parse()?;
        if self.resume {
            refuse!("resuming needs a file to write to");
        }
        self.check(&url)?;
        Ok(self.write(&Db::connect(&url, Access::ReadOnly)?, &mut out)?.0)
    }

    /// Refuses options that do not go together.
    fn check(&self, url: &DbUrl) -> Result<()> {
        use ExportStrategy::*;
        let parallel = self.workers > Some(1) || self.strategy == Some(RangeShards);
        match self.strategy {
            _ if self.workers.is_some_and(|workers| !(1..=MAX_WORKERS).contains(&workers)) => {
                refuse!("--workers is from 1 to {MAX_WORKERS}")
            }
            _ if parallel && (self.resume || self.shard.is_some()) => {
                refuse!("--resume and --shard read on one connection; drop --workers")
            }
            Some(strategy) if let Some(reason) = strategy.missing_on(url.engine()) => {
                refuse!("{strategy} cannot run here: {reason}")
            }
            Some(strategy) if parallel && strategy != RangeShards => {
                refuse!("{strategy} has one worker; with --workers the strategy is range-shards")
            }
            Some(strategy) if self.resume && strategy != Keyset => {
                refuse!("--resume reads by keyset, not by {strategy}")
            }
            Some(strategy @ (Offset | FetchAll | Buffered)) if self.shard.is_some() => {
                refuse!("--shard reads by cursor, copy or keyset, not by {strategy}")
            }
            _ => {}
        }
        Ok(())
    }

    fn open(&mut self, db: &Db, search: KeySearch) -> Result<(Source, Filter)> {
        let source = Source::resolve(db, &self.selection, search)?;
        let rows = source.table.as_ref().map(|table| table.estimated_rows(db)).transpose()?.flatten();
        self.counter.expected = rows.map(|rows| rows.div_ceil(self.shard.map_or(1, |shard| shard.count)));
        let filter = self.shard.map(|shard| source.shard(shard.index, shard.count)).unwrap_or_default();
        Ok((source, filter))
    }

    fn is_large(&self, source: &Source) -> bool {
        self.counter.expected >= Some(MANY_VALUES / source.columns().len() as u64)
    }

    fn pages_cheaply(&self, db: &Db, source: &Source) -> Result<bool> {
        Ok(self.counter.expected.is_some() && !self.is_large(source) || source.seeks(db)?)
    }

    fn write(&mut self, db: &Db, out: &mut (dyn Write + Send)) -> Result<(Exported, Source)> {
        use ExportStrategy::*;
        let paged = matches!(self.strategy, Some(Keyset | Offset | RangeShards)) || self.workers > Some(1);
        // Without snapshots, only a single statement sees one state.
        let in_one_statement = if paged { db.engine().lacks_snapshot(db, &self.selection)? } else { None };
        if let (Some(reason), Some(strategy)) = (&in_one_statement, self.strategy) {
            refuse!("{strategy} could mix several states of the data: {reason}; drop --strategy");
        }
        let search = if paged && in_one_statement.is_none() { KeySearch::Scan } else { KeySearch::Catalog };
        let mut snapshot = Snapshot::begin(db, &self.selection)?;
        let (mut source, mut filter) = self.open(db, search)?;
        let workers = self.workers.map_or_else(|| default_workers(db.engine(), &source), |workers| workers as usize);
        let (large, may_choose) = (self.is_large(&source), self.strategy.is_none() && self.shard.is_none());
        let in_ranges = match self.workers {
            _ if !may_choose => self.strategy == Some(RangeShards),
            _ if in_one_statement.is_some() => false,
            // The file is the same on one connection.
            Some(2..) => source.lacks_ranges().is_none() && self.pages_cheaply(db, &source)?,
            _ if !large || !source.is_in_table_key_order() => false,
            _ if source.is_scattered(db)? => db.engine().prefer_sorting(db).map(|()| false)?,
            // A pooler may have no second session to give while the first is held.
            _ if db.is_pooled()? => false,
            _ => workers > 1 && db.engine().shares_snapshots_freely() && source.seeks(db)?,
        };
        if in_ranges {
            Ranges::new(&source, self.chunk)?;
            match snapshot.share(workers) {
                Ok(mut connections) => {
                    // The readers may see a later state, in which the key has to be proved again.
                    let reader = Db::from(connections.pop().expect("there is at least one"));
                    let source = Source::resolve(&reader, &self.selection, search)?;
                    connections.push(reader.into_connection());
                    let ranges = Ranges::new(&source, self.chunk)?;
                    return Ok((self.in_parallel(connections, &source, &ranges, out)?, source.clone()));
                }
                // No one asked for several connections, so a limit on them is no reason to fail.
                Err(Error::Unavailable(_)) if self.strategy.is_none() && self.workers.is_none() => {
                    snapshot = Snapshot::begin(db, &self.selection)?;
                    (source, filter) = self.open(db, search)?;
                }
                Err(error) => return Err(error),
            }
        }
        let strategy = self.strategy.unwrap_or(if db.engine().has_copy() { Copy } else { Cursor });
        let chunk = self.chunk.unwrap_or(DEFAULT_CHUNK);
        let mut reader: Box<dyn Reader> = match strategy {
            Keyset if self.shard.is_some() => Box::new(self::Keyset::new(db, &source, chunk)?.only(filter)),
            _ if self.shard.is_some() => Box::new(self::Cursor::new(db, &source).by_bare_copy().only(filter)),
            _ => strategy.reader(db, &source, chunk)?,
        };
        let mut csv = CsvWriter::new(out).spreadsheet(self.spreadsheet);
        let rows = self.counter.pump(&mut reader, &mut csv, |row, csv| csv.write(row))?;
        snapshot.end()?;
        Ok((Exported { rows, strategy, workers: 1, resumed_rows: 0 }, source))
    }

    fn in_parallel(
        &mut self,
        connections: Vec<Connection>,
        source: &Source,
        ranges: &Ranges,
        out: &mut (dyn Write + Send),
    ) -> Result<Exported> {
        let count = connections.len();
        let mut sink = |lines: &[u8], rows| self.counter.add(rows).and_then(|()| Ok(out.write_all(lines)?));
        let output = SharedOutput::new(&mut sink, source, self.spreadsheet)?;
        let rows = workers::run(connections, |worker| {
            let rows = output.write_ranges(worker, source, ranges, || {})?;
            worker.db.engine().verify_snapshot(&worker.db).map(|()| rows)
        })?;
        out.flush()?;
        self.counter.report(Some(1.0));
        Ok(Exported { rows, strategy: ExportStrategy::RangeShards, workers: count, resumed_rows: 0 })
    }
}
