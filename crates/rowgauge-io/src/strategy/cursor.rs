//! One statement, read row by row, in the three ways that a result can travel.
//!
//! `cursor` streams. Memory is flat and the database does the least work, but the statement stays open for the whole
//! job: it holds back cleanup on a server, and writers on SQLite without WAL. Choose it unless that matters.
//!
//! `buffered` is the same loop over a result that the driver has already fetched whole, as PHP and psycopg do by
//! default. It looks like a cursor in the code, and its memory grows like fetch-all's.
//!
//! `copy` streams through PostgreSQL's COPY, in binary where we can spell every column ourselves. It costs the server least.

use crate::db::paging::Filter;
use crate::db::snapshot::Snapshot;
use crate::db::source::Source;
use crate::db::{Db, Fetch};
use crate::error::Result;
use crate::row::{Column, EachRow, Reader};

/// Streams the rows of one statement.
///
/// ```
/// # use rowgauge_io::*;
/// # let (_folder, db) = example_shop()?;
/// let people = Source::open(&db, &Selection::table("people"))?;
/// Cursor::new(&db, &people).read(&mut |row| Ok(println!("{}", row[1])))?;
/// # Ok::<(), Error>(())
/// ```
#[must_use]
pub struct Cursor {
    db: Db,
    source: Source,
    filter: Filter,
    fetch: Fetch,
    /// Whether others may be changing the schema.
    guards_snapshot: bool,
}

impl_debug!(Cursor {});

impl Cursor {
    /// Reads `source` from `db`.
    pub fn new(db: &Db, source: &Source) -> Cursor {
        Cursor {
            db: db.clone(),
            source: source.clone(),
            filter: Filter::default(),
            fetch: Fetch::Stream,
            guards_snapshot: false,
        }
    }

    /// Reads through COPY on PostgreSQL. Elsewhere it changes nothing.
    pub fn by_copy(self) -> Cursor {
        Cursor { guards_snapshot: true, ..self.by_bare_copy() }
    }

    /// As [`Cursor::by_copy`], with no statement but the COPY. It is for a snapshot, or a result that is verified.
    #[doc(hidden)]
    pub fn by_bare_copy(self) -> Cursor {
        Cursor { fetch: Fetch::Copy, ..self }
    }

    /// Has a server's driver fetch the whole result first.
    pub(crate) fn buffered(self) -> Cursor {
        Cursor { fetch: Fetch::Buffered, ..self }
    }

    #[doc(hidden)]
    pub fn only(self, filter: Filter) -> Cursor {
        Cursor { filter, ..self }
    }
}

impl Reader for Cursor {
    fn columns(&self) -> &[Column] {
        self.source.columns()
    }

    fn read(&mut self, each: &mut EachRow) -> Result<()> {
        let rows = self.source.rows(&self.filter);
        let snapshot = if self.guards_snapshot { Snapshot::for_copy(&self.db, &rows.text)? } else { None };
        rows.fetch(&self.db, self.fetch, self.columns(), each)?;
        snapshot.map_or(Ok(()), Snapshot::end)
    }
}
