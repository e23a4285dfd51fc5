//! A walk in the order of a random key meets the table's pages in no order. Once they have outgrown the server's cache,
//! most rows cost a page that is read and a page that is written. Sizes that fit the cache show nothing of that.

/// The low, likely and high cost of one such row, while the operating system still has the pages in memory.
pub const SECONDS_PER_MISS: [f64; 3] = [2e-6, 6e-6, 15e-6];

#[derive(Clone, Copy)]
pub struct CacheMisses {
    /// The size at which the cache is full.
    pub from: f64,
    /// The rows that the figure is for, if not all.
    pub chunk: Option<f64>,
}

impl CacheMisses {
    pub fn at(self, rows: f64) -> f64 {
        self.chunk.unwrap_or(rows) * (1.0 - self.from / rows).max(0.0)
    }
}
