//! `rowgauge seed`

use std::time::Duration;

use clap::Args;
use rowgauge_io::db::DEFAULT_TIMEOUT;
use rowgauge_io::error::Result;
use rowgauge_io::interrupt;
use rowgauge_io::text::units;

use super::grow_options::GrowOptions;
use super::progress::Meter;
use crate::dataset::Dataset;
use crate::dataset::grow::{self, Grown};

/// Fill a database with a dataset's tables. It replaces only tables that it made.
///
/// With --grow, it makes a grown copy of another database in an empty one.
#[derive(Args)]
#[command(after_help = "\
Examples:
  rowgauge seed --db shop.db --rows 1M
  rowgauge seed --db postgres://bench@localhost/shop --dataset orders --rows 100k
  rowgauge seed --db big.db --grow dev.db --table orders --rows 1M")]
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
    /// Your development database, only read. Its rows are copied and multiplied.
    #[arg(long, value_name = "URL", conflicts_with_all = ["dataset", "seed"])]
    grow: Option<String>,
    /// With --grow: the table whose rows the size counts. [default: the largest]
    #[arg(long, requires = "grow")]
    table: Option<String>,
    #[command(flatten)]
    options: GrowOptions,
    /// With --grow: cancels a statement on the source that takes longer. [default: 60s]
    #[arg(long, value_name = "TIME", value_parser = units::parse_duration, requires = "grow")]
    timeout: Option<Duration>,
}

impl Seed {
    pub fn run(self) -> Result<()> {
        let _rolls_back_on_interrupt = interrupt::guard()?;
        if let Some(source) = &self.grow {
            return self.grow(source);
        }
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

    fn grow(&self, source: &str) -> Result<()> {
        let (source, target) = (grow::parse_url(source)?, grow::parse_url(&self.db)?);
        Grown::check_target(&source, &target)?;
        let grown = self.options.open(source, self.table.clone(), self.timeout.unwrap_or(DEFAULT_TIMEOUT))?;
        let meter = Meter::new();
        let seeded =
            grown.seed(&target, self.rows, &mut |share| meter.show((share * self.rows as f64) as u64, Some(share)))?;
        let (own, all) = (units::exact_rows(self.rows), units::exact(seeded.rows));
        meter.finish(
            &format!("Seeded {own} into {}, and {all} in all,", grown.table()),
            seeded.rows,
            seeded.difference.as_slice(),
        );
        Ok(())
    }
}
