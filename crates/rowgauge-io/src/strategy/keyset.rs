//! `keyset`: chunks by key, each starting after the last key of the one before.
//!
//! Memory is one chunk, and with an index on the key the last chunk costs what the first did. No statement stays open
//! between chunks. Choose it for a long job on a busy database, for one that writes as it reads, or to be able to resume.

use crate::db::Db;
use crate::db::paging::{Filter, Key};
use crate::db::source::Source;
use crate::error::{Error, Result, refuse};
use crate::row::page::Page;
use crate::row::{Column, EachRow, Reader};

/// Reads chunks by key.
///
/// ```
/// # use rowgauge_io::*;
/// # let (_folder, db) = example_shop()?;
/// let mut people = Keyset::new(&db, &Source::open(&db, &Selection::table("people"))?, 5000)?;
/// // No statement is open while the rows of a chunk are handed over, so the same connection can write.
/// people.read(&mut |row| db.execute("INSERT INTO archive VALUES (?, ?)", row).map(drop))?;
/// # Ok::<(), Error>(())
/// ```
#[must_use]
pub struct Keyset {
    db: Db,
    source: Source,
    chunk: u64,
    filter: Filter,
    after: Option<Key>,
}

impl_debug!(Keyset { chunk });

impl Keyset {
    /// Reads `source` in chunks of `chunk` rows. It is refused if it has no key that can be paged safely.
    pub fn new(db: &Db, source: &Source, chunk: u64) -> Result<Keyset> {
        if let Some(reason) = source.lacks_key() {
            refuse!("these rows cannot be paged safely: {reason}");
        }
        Ok(Keyset {
            db: db.clone(),
            source: source.clone(),
            chunk: chunk.max(1),
            filter: Filter::default(),
            after: None,
        })
    }

    #[doc(hidden)]
    pub fn only(self, filter: Filter) -> Keyset {
        Keyset { filter, ..self }
    }

    pub(crate) fn after(self, after: Option<Key>) -> Keyset {
        Keyset { after, ..self }
    }

    /// Hands over each chunk with its last key.
    #[doc(hidden)]
    pub fn chunks(&self, mut each: impl FnMut(&Page, &Key) -> Result<()>) -> Result<()> {
        let (mut page, mut last) = (Page::default(), self.after.clone());
        // Brent's cycle detection: this key is renewed at each power of two, which catches a loop of any length.
        let (mut earlier, mut chunks) = (None, 0u64);
        while let Some(key) = self.source.keyset_page(&self.db, &mut page, &self.filter, last.as_ref(), self.chunk)? {
            if [&last, &earlier].iter().any(|seen| seen.as_ref() == Some(&key)) {
                return Err(Error::unavailable("the walk does not advance: the key compares otherwise than it sorts"));
            }
            each(&page, &key)?;
            if (page.len() as u64) < self.chunk {
                break;
            }
            chunks += 1;
            if chunks.is_power_of_two() {
                earlier = Some(key.clone());
            }
            last = Some(key);
        }
        Ok(())
    }
}

impl Reader for Keyset {
    fn columns(&self) -> &[Column] {
        self.source.columns()
    }

    fn read(&mut self, each: &mut EachRow) -> Result<()> {
        self.chunks(|page, _| page.each(self.columns().len(), each))
    }
}
