//! `rowgauge import`

use std::path::PathBuf;

use clap::Args;
use rowgauge_io::csv::{DateOrder, DecimalMark};
use rowgauge_io::db::batch::Mode;
use rowgauge_io::error::Result;
use rowgauge_io::text::units::{exact, exact_rows, parse_count};
use rowgauge_io::transfer::{Import, Imported};

use super::choice::choice;
use super::csv_options::CsvArguments;
use super::progress::Meter;

/// Load a CSV file into an existing table: all or nothing, in flat memory.
#[derive(Args)]
#[command(after_help = "\
Examples:
  rowgauge import orders.csv --db shop.db --table orders
  rowgauge import prices.csv --db postgres://app@db/shop --table products --mode update --key sku
  gunzip -c orders.csv.gz | rowgauge import - --db shop.db --table orders --mode upsert")]
pub struct ImportCommand {
    /// The file to read, or - for standard input.
    file: PathBuf,
    /// A SQLite path, or a postgres:// or mysql:// URL.
    #[arg(long, value_name = "URL")]
    db: String,
    /// The table to write to.
    #[arg(long)]
    table: String,
    /// What to do with each row.
    #[arg(long, default_value = "insert", ignore_case = true, value_parser = choice::<Mode>())]
    mode: Mode,
    /// The columns to match rows by. [default: the primary key]
    #[arg(long, value_name = "COLS")]
    key: Option<String>,
    /// The most rows in a batch. [default: 5000, or 50000 for a server's bulk path]
    #[arg(long, value_name = "N", value_parser = parse_count)]
    chunk: Option<u64>,
    #[command(flatten)]
    csv: CsvArguments,
}

impl ImportCommand {
    pub fn run(self) -> Result<()> {
        let meter = Meter::new();
        let (options, format) = self.csv.into_parts();
        let import =
            Import::new(&self.db, &self.table).mode(self.mode).chunk(self.chunk).options(options).format(format);
        let import = self
            .key
            .as_deref()
            .into_iter()
            .fold(import, Import::key)
            .on_progress(|progress| meter.show(progress.rows, progress.fraction));
        let Imported { written, skipped, reading, generated_columns, .. } = import.from_file(&self.file)?;
        let counted = |count: u64, what: &str| (count > 0).then(|| format!("{what}: {}", exact(count)));
        let notes = [
            (self.mode == Mode::Update).then(|| format!("{} unmatched", exact(written.unmatched))),
            reading.separator.filter(|&separator| separator != ',').map(|separator| match separator {
                '\t' => "separator: tab".to_owned(),
                _ => format!("separator: `{separator}`"),
            }),
            reading.padded.then(|| "the space after each separator dropped".to_owned()),
            read_as(&reading.decimal_marks, DecimalMark::Point, "decimal point"),
            read_as(&reading.decimal_marks, DecimalMark::Comma, "decimal comma"),
            read_as(&reading.date_orders, DateOrder::Dmy, "day first (dmy)"),
            read_as(&reading.date_orders, DateOrder::Mdy, "month first (mdy)"),
            counted(skipped.title_lines, "lines skipped above the header"),
            counted(skipped.empty_rows, "empty rows skipped"),
            counted(skipped.null_rows, "empty rows read as NULLs"),
            (!generated_columns.is_empty())
                .then(|| format!("left to the database to compute: {}", generated_columns.join(", "))),
        ];
        let what = format!("Wrote {} to {}", exact_rows(written.rows), self.table);
        meter.finish(&what, written.rows + written.unmatched, &notes.into_iter().flatten().collect::<Vec<_>>());
        Ok(())
    }
}

/// Names the columns that were read by `convention`, if any were.
fn read_as<T: PartialEq>(columns: &[(String, T)], convention: T, label: &str) -> Option<String> {
    let names: Vec<_> = columns.iter().filter(|(_, used)| *used == convention).map(|(name, _)| name.as_str()).collect();
    (!names.is_empty()).then(|| format!("{label}: {}", names.join(", ")))
}
