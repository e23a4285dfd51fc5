//! `fetch-all`: read every row into memory, then hand them on.
//!
//! Memory grows with the table. Choose it when the rows are few and will stay few, or when the job needs them all at once.

use crate::db::source::Source;
use crate::db::{Db, Fetch, paging::Filter};
use crate::error::Result;
use crate::row::{Column, EachRow, OwnedValue, Reader, owned};

/// Reads every row into memory before handing over the first.
#[must_use]
pub struct FetchAll {
    db: Db,
    source: Source,
}

impl_debug!(FetchAll {});

impl FetchAll {
    /// Reads `source` from `db`.
    pub fn new(db: &Db, source: &Source) -> FetchAll {
        FetchAll { db: db.clone(), source: source.clone() }
    }
}

impl Reader for FetchAll {
    fn columns(&self) -> &[Column] {
        self.source.columns()
    }

    fn read(&mut self, each: &mut EachRow) -> Result<()> {
        let mut rows = Vec::new();
        self.source.rows(&Filter::default()).fetch(&self.db, Fetch::Stream, self.columns(), &mut |row| {
            rows.push(owned(row));
            Ok(())
        })?;

        let mut values = Vec::new();
        rows.iter().try_for_each(|row| {
            values.clear();
            values.extend(row.iter().map(OwnedValue::value));
            each(&values)
        })
    }
}
