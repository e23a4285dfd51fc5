//! The ways in which an export can read, by name.

use super::{Cursor, FetchAll, Keyset, Offset};
use crate::db::source::Source;
use crate::db::{Db, Engine};
use crate::error::Result;
use crate::row::Reader;

/// How an export reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[derive(strum::Display, strum::EnumString, strum::EnumMessage, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
#[non_exhaustive]
pub enum ExportStrategy {
    /// One streamed statement.
    Cursor,
    /// PostgreSQL's COPY.
    Copy,
    /// Chunks by key.
    Keyset,
    /// Pages by LIMIT and OFFSET.
    Offset,
    /// Every row into memory first.
    FetchAll,
    /// One statement that the driver fetches whole.
    Buffered,
    /// Ranges of keys, on several workers.
    RangeShards,
}

impl ExportStrategy {
    /// Why a database lacks it, if it does.
    #[doc(hidden)]
    pub fn missing_on(self, engine: Engine) -> Option<&'static str> {
        match self {
            ExportStrategy::Copy if !engine.has_copy() => Some("only PostgreSQL has COPY"),
            ExportStrategy::Buffered if !engine.is_server() => Some("SQLite has no driver that could buffer a result"),
            _ => None,
        }
    }

    #[doc(hidden)]
    pub fn reader(self, db: &Db, source: &Source, chunk: u64) -> Result<Box<dyn Reader>> {
        Ok(match self {
            ExportStrategy::Cursor | ExportStrategy::RangeShards => Box::new(Cursor::new(db, source)),
            ExportStrategy::Copy => Box::new(Cursor::new(db, source).by_bare_copy()),
            ExportStrategy::Buffered => Box::new(Cursor::new(db, source).buffered()),
            ExportStrategy::Keyset => Box::new(Keyset::new(db, source, chunk)?),
            ExportStrategy::Offset => Box::new(Offset::new(db, source, chunk)?),
            ExportStrategy::FetchAll => Box::new(FetchAll::new(db, source)),
        })
    }
}
