//! A walk in the order of a random key meets the table's pages in no order. Once they have outgrown the server's cache,
//! each move to another page costs a read and a write. Sizes that fit the cache show nothing of that.

use crate::results::Scattering;

/// The low, likely and high cost of one such page, while the operating system still has the pages in memory.
pub const SECONDS_PER_MISS: [f64; 3] = [2e-6, 6e-6, 15e-6];

#[derive(Clone, Copy)]
pub struct CacheMisses {
    pub scattering: Scattering,
    /// The rows that the figure is for, if not all.
    pub chunk: Option<f64>,
}

impl CacheMisses {
    pub fn at(self, rows: f64) -> f64 {
        let uncached = (1.0 - self.scattering.outgrows_cache_at as f64 / rows).max(0.0);
        self.chunk.unwrap_or(rows) * self.scattering.pages_per_row * uncached
    }
}
