//! The options with which `seed` and `init` describe a grown copy.

use std::time::Duration;

use clap::Args;
use rowgauge_io::db::DbUrl;
use rowgauge_io::error::Result;

use crate::dataset::grow::{Grown, Options};

/// The command must have a `--grow` of its own.
#[derive(Args)]
pub struct GrowOptions {
    /// With --grow: tables that stay as they are, besides the look-up tables that are guessed.
    #[arg(long, value_name = "TABLE,…", value_delimiter = ',', requires = "grow")]
    keep: Vec<String>,
    /// With --grow: tables that grow, though they were guessed to stay.
    #[arg(long, value_name = "TABLE,…", value_delimiter = ',', requires = "grow")]
    pub multiply: Vec<String>,
    /// With --grow: a reference that has no foreign key, such as orders.buyer=customers.id.
    #[arg(long, value_name = "TABLE.COL=TABLE.COL", requires = "grow")]
    pub reference: Vec<String>,
}

impl GrowOptions {
    /// Reads the source, and says what was guessed about it.
    pub fn open(&self, source: DbUrl, table: Option<String>, timeout: Duration) -> Result<Grown> {
        let options = Options {
            table,
            keep: self.keep.clone(),
            multiply: self.multiply.clone(),
            references: self.reference.clone(),
        };
        Grown::open(source, &options, timeout).inspect(|grown| super::say(&grown.guesses()))
    }
}
