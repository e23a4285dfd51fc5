//! `offset`: pages by LIMIT and OFFSET.
//!
//! Memory is one page. But the database walks past every earlier row to find each page, so its work grows with the
//! square of the table, and a row deleted meanwhile shifts the pages and hides another. Choose `keyset` in its place.

use crate::db::Db;
use crate::db::source::Source;
use crate::error::{Result, refuse};
use crate::row::page::Page;
use crate::row::{Column, EachRow, Reader};

/// Reads pages by LIMIT and OFFSET.
#[must_use]
pub struct Offset {
    db: Db,
    source: Source,
    chunk: u64,
}

impl_debug!(Offset { chunk });

impl Offset {
    /// Reads `source` in pages of `chunk` rows. It is refused if its rows have no fixed order.
    pub fn new(db: &Db, source: &Source, chunk: u64) -> Result<Offset> {
        if let Some(reason) = source.lacks_total_order() {
            refuse!("these rows cannot be paged safely: {reason}");
        }
        Ok(Offset { db: db.clone(), source: source.clone(), chunk: chunk.max(1) })
    }
}

impl Reader for Offset {
    fn columns(&self) -> &[Column] {
        self.source.columns()
    }

    fn read(&mut self, each: &mut EachRow) -> Result<()> {
        let (mut page, mut offset) = (Page::default(), 0);
        loop {
            page.clear();
            self.db.fill(&mut page, &self.source.offset_page(self.chunk, offset), self.columns())?;
            page.each(self.columns().len(), each)?;
            if (page.len() as u64) < self.chunk {
                return Ok(());
            }
            offset += self.chunk;
        }
    }
}
