//! `rowgauge export`

use std::path::PathBuf;

use clap::Args;
use rowgauge_io::db::source::Selection;
use rowgauge_io::error::Result;
use rowgauge_io::strategy::ExportStrategy;
use rowgauge_io::text::units::{self, parse_count};
use rowgauge_io::transfer::Export;
use rowgauge_io::transfer::parts::Shard;

use super::choice::choice;
use super::progress::Meter;

/// What is exported, and in which form.
#[derive(Args)]
#[group(skip)]
#[command(group = clap::ArgGroup::new("source").required(true))]
pub struct Subject {
    /// The table or view to export.
    #[arg(long, group = "source")]
    table: Option<String>,
    /// The query to export.
    #[arg(long, value_name = "SQL", group = "source", allow_hyphen_values = true)]
    query: Option<String>,
    /// The columns to order, page and shard by, such as "day DESC, id". [default: the primary key]
    #[arg(long, value_name = "COLS")]
    key: Option<String>,
    /// Writes for Excel: a byte-order mark, and no cell that runs as a formula.
    #[arg(long)]
    pub spreadsheet: bool,
}

impl Subject {
    pub fn selection(&self) -> Selection {
        let selection = self
            .table
            .as_ref()
            .map_or_else(|| Selection::query(self.query.clone().unwrap_or_default()), Selection::table);
        self.key.iter().fold(selection, Selection::key)
    }

    pub fn export(&self, db: &str) -> Export<'_> {
        Export::new(db, self.selection()).spreadsheet(self.spreadsheet)
    }
}

/// Write a table or query to CSV: exactly, from one consistent state, in flat memory.
#[derive(Args)]
#[command(after_help = "\
Examples:
  rowgauge export --db shop.db --table orders --out orders.csv
  rowgauge export --db postgres://app@db/shop --query 'SELECT id FROM orders' --out - | gzip >ids.gz
  rowgauge export --db mysql://app@localhost/shop --table orders --out orders.csv --resume
  rowgauge export --db shop.db --table orders --shard 0/4 --out part-0.csv")]
pub struct ExportCommand {
    /// A SQLite path, or a postgres:// or mysql:// URL.
    #[arg(long, value_name = "URL")]
    db: String,
    #[command(flatten)]
    subject: Subject,
    /// The file to write, or - for standard output.
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// How to read. [default: the fastest flat-memory way that is right for the source]
    #[arg(long, ignore_case = true, value_parser = choice::<ExportStrategy>())]
    strategy: Option<ExportStrategy>,
    /// Rows in a chunk, for a strategy that has chunks.
    #[arg(long, value_name = "N", value_parser = parse_count)]
    chunk: Option<u64>,
    /// Reads on this many connections, from one snapshot. The file is the same for any number.
    #[arg(long, value_name = "N", value_parser = parse_count)]
    workers: Option<u64>,
    /// Writes part I of N, counting from 0, for `rowgauge merge`.
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    /// Names the run that this part belongs to: the same for all its parts, and new for each run.
    #[arg(long, value_name = "NAME", requires = "shard")]
    run: Option<String>,
    /// Keeps a checkpoint, and goes on from it if there is one. The file then spans several states of the data.
    #[arg(long)]
    resume: bool,
    /// Fails if there are more rows than this.
    #[arg(long, value_name = "N", value_parser = parse_count)]
    max_rows: Option<u64>,
}

impl ExportCommand {
    pub fn run(self) -> Result<()> {
        let meter = Meter::new();
        let export = self
            .subject
            .export(&self.db)
            .strategy(self.strategy)
            .chunk(self.chunk)
            .workers(self.workers)
            .shard(self.shard);
        let export = self
            .run
            .iter()
            .fold(export, Export::run)
            .resume(self.resume)
            .max_rows(self.max_rows)
            .on_progress(|progress| meter.show(progress.rows, progress.fraction));
        let exported = export.to_file(&self.out)?;
        let notes = [
            (exported.resumed_rows > 0).then(|| format!("resumed after {}", units::exact_rows(exported.resumed_rows))),
            self.resume.then(|| "the file may span several states of the data".to_owned()),
        ];
        let target =
            if self.out.as_os_str() == "-" { "standard output".into() } else { self.out.display().to_string() };
        let workers = if exported.workers > 1 { format!(" on {} workers", exported.workers) } else { String::new() };
        let what =
            format!("Exported {} to {target} by {}{workers}", units::exact_rows(exported.rows), exported.strategy);
        meter.finish(&what, exported.rows - exported.resumed_rows, &notes.into_iter().flatten().collect::<Vec<_>>());
        Ok(())
    }
}
