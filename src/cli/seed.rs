//! `rowgauge seed`

use clap::Args;
use rowgauge_io::error::Result;
use rowgauge_io::interrupt;
use rowgauge_io::text::units;

use super::progress::Meter;
use crate::dataset::Dataset;

/// Fill a database with a dataset's tables. It replaces only tables that it made.
#[derive(Args)]
#[command(after_help = "\
Examples:
  rowgauge seed --db shop.db --rows 1M
  rowgauge seed --db postgres://bench@localhost/shop --dataset orders --rows 100k")]
pub struct Seed {
    /// A SQLite path, or a postgres:// or mysql:// URL.
    #[arg(long, value_name = "URL")]
    db: String,
    /// A built-in dataset, or the path of a spec.
    #[arg(long, value_name = "NAME|FILE", default_value = "people")]
    dataset: String,
    /// The size, such as 100k.
    #[arg(long, value_name = "N", value_parser = units::parse_count)]
    rows: u64,
    /// Another random seed than the spec's.
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
}

impl Seed {
    pub fn run(self) -> Result<()> {
        let _rolls_back_on_interrupt = interrupt::guard()?;
        let dataset = self.seed.into_iter().fold(Dataset::load(&self.dataset)?, Dataset::with_seed);
        let meter = Meter::new();
        let tables = dataset.seed_reporting(&self.db, self.rows, &mut |share| {
            meter.show((share * self.rows as f64) as u64, Some(share))
        })?;
        let counts: Vec<_> =
            tables.iter().map(|(name, rows)| format!("{} into {name}", units::exact_rows(*rows))).collect();
        meter.finish(&format!("Seeded {}", counts.join(", ")), tables.iter().map(|(_, rows)| rows).sum(), &[]);
        Ok(())
    }
}
