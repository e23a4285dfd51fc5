//! A table or query, resolved: its columns, its order, and whether it can be walked by key.

use serde::{Deserialize, Serialize};

use super::query::{Order, UserQuery};
use crate::db::{Db, Engine, Table};
use crate::error::Result;
use crate::row::{Column, Kind, OwnedValue};

/// Which rows to read: a table or a query, and perhaps the key to walk them by.
///
/// ```
/// let newest_first = rowgauge_io::Selection::table("orders").key("day DESC, id");
/// assert_eq!(newest_first.to_string(), "table orders");
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Selection {
    pub(crate) origin: Origin,
    pub(crate) key: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Origin {
    Table(String),
    Query(String),
}

impl Selection {
    /// Every row of a table or view, in the order of its key.
    pub fn table(name: impl Into<String>) -> Selection {
        Selection { origin: Origin::Table(name.into()), key: None }
    }

    /// The rows of a query, in its own order if it has one.
    pub fn query(sql: impl Into<String>) -> Selection {
        Selection { origin: Origin::Query(sql.into()), key: None }
    }

    /// Names the key, as in `id` or `day DESC, id`. One that repeats is completed with a unique one.
    #[must_use]
    pub fn key(self, columns: impl Into<String>) -> Selection {
        Selection { key: Some(columns.into()), ..self }
    }
}

impl std::fmt::Display for Selection {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.origin {
            Origin::Table(name) => write!(formatter, "table {name}"),
            Origin::Query(sql) => write!(formatter, "query {}", sql.split_whitespace().collect::<Vec<_>>().join(" ")),
        }
    }
}

/// How hard to look for a key. Proving one that has no unique index takes a scan.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum KeySearch {
    Catalog,
    Scan,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct KeyPart {
    /// The fetched column that is sorted and compared.
    pub column: usize,
    /// The fetched column that holds the value to compare it with.
    pub value: usize,
    pub descending: bool,
    pub nullable: bool,
}

/// A [`Selection`] that has been looked up in a database, and that any reader can read.
///
/// ```
/// # let (_folder, db) = rowgauge_io::example_shop()?;
/// let source = rowgauge_io::Source::open(&db, &rowgauge_io::Selection::table("people"))?;
/// assert_eq!(source.columns()[1].name, "name");
/// # Ok::<(), rowgauge_io::Error>(())
/// ```
#[derive(Clone, Serialize, Deserialize)]
pub struct Source {
    pub(crate) engine: Engine,
    #[doc(hidden)]
    pub table: Option<Table>,
    pub(crate) query: Option<UserQuery>,
    /// The columns that are delivered, then any that are read only to find the next page.
    pub(crate) fetched: Vec<Column>,
    /// Each of those as SQL.
    pub(crate) expressions: Vec<String>,
    pub(crate) width: usize,
    /// The order of the rows. It is total unless `unpageable` says otherwise.
    pub(crate) key: Vec<KeyPart>,
    pub(crate) unpageable: Option<String>,
    /// The columns that decide a row's shard.
    pub(crate) split: Vec<usize>,
    /// The last key of a prefix.
    pub(crate) bound: Option<Vec<OwnedValue>>,
    /// What every row must satisfy, as SQL.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) condition: Option<String>,
}

impl std::fmt::Debug for Source {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let from = self.table.as_ref().map(|table| &table.name).or(self.query.as_ref().map(|query| &query.text));
        formatter.debug_struct("Source").field("from", &from).field("columns", &self.columns()).finish_non_exhaustive()
    }
}

impl Source {
    /// The columns of each row.
    pub fn columns(&self) -> &[Column] {
        &self.fetched[..self.width]
    }

    /// Whether the rows have an order that a reader must keep.
    #[doc(hidden)]
    pub fn is_ordered(&self) -> bool {
        !self.key.is_empty()
            || self.query.as_ref().is_some_and(|query| matches!(query.order, Order::Columns(_) | Order::Expression))
    }

    /// Whether the key gives the order. Otherwise a query is run as it was written.
    pub(crate) fn is_keyed(&self) -> bool {
        !self.key.is_empty() && self.query.as_ref().is_none_or(|query| query.order != Order::Expression)
    }

    /// Why it cannot be read in pages by OFFSET, if it cannot.
    #[doc(hidden)]
    pub fn lacks_total_order(&self) -> Option<&str> {
        self.unpageable.as_deref()
    }

    /// Why it cannot be read in pages by key, if it cannot.
    #[doc(hidden)]
    pub fn lacks_key(&self) -> Option<&str> {
        let by_expression =
            "the query is ordered by something that is not among its columns, so it cannot be paged by key";
        self.lacks_total_order().or((!self.is_keyed()).then_some(by_expression))
    }

    /// Why it cannot be cut into ranges of keys, if it cannot.
    #[doc(hidden)]
    pub fn lacks_ranges(&self) -> Option<&str> {
        let plain = self.key.iter().all(|part| !part.nullable && part.descending == self.key[0].descending);
        self.lacks_key().or((!plain).then_some("ranges need a key without NULLs, in one direction"))
    }

    /// Whether a prefix of it costs what a table of that size would.
    #[doc(hidden)]
    pub fn can_be_bounded(&self) -> bool {
        self.lacks_ranges().is_none() && self.query.as_ref().is_none_or(|query| query.boundable)
    }

    /// The rows up to and including `last`.
    #[doc(hidden)]
    pub fn bounded(&self, last: Vec<OwnedValue>) -> Source {
        Source { bound: Some(last), ..self.clone() }
    }

    pub(crate) fn restricted(&self, condition: Option<String>) -> Source {
        Source { condition, ..self.clone() }
    }

    /// The same rows, with any hidden part of the key among their columns.
    pub(crate) fn with_whole_key(&self) -> Source {
        Source { width: self.fetched.len(), ..self.clone() }
    }

    /// The same table, walked by its hidden key, if it has one.
    pub(crate) fn by_rowid(&self) -> Option<Source> {
        let (rowid, mut source) = (self.table.as_ref()?.rowid.clone()?, self.clone());
        source.fetched.splice(self.width.., [Column { nullable: false, ..Column::new(&rowid, Kind::Integer) }]);
        source.expressions.splice(self.width.., [rowid]);
        let key = vec![KeyPart { column: self.width, value: self.width, descending: false, nullable: false }];
        Some(Source { key, unpageable: None, split: vec![self.width], ..source })
    }

    pub(crate) fn is_by_rowid(&self) -> bool {
        let rowid = self.table.as_ref().and_then(|table| table.rowid.as_ref());
        matches!(&self.key[..], [only] if Some(&self.expressions[only.column]) == rowid)
    }

    /// A table under another name, so that its conditions can stand in a join.
    pub(crate) fn aliased(mut self, alias: &str) -> Source {
        if let Some(table) = &mut self.table {
            table.quoted += &format!(" AS {alias}");
            self.expressions[..table.columns.len()].iter_mut().for_each(|name| *name = format!("{alias}.{name}"));
        }
        self
    }

    /// The same rows from the other end, if they have a key.
    #[doc(hidden)]
    pub fn reversed(&self) -> Option<Source> {
        let key: Vec<_> =
            self.key.iter().map(|part| KeyPart { descending: !part.descending, ..part.clone() }).collect();
        self.is_keyed().then(|| Source { key, ..self.clone() })
    }

    /// Something that changes when a table's hidden keys may have been renumbered, as by VACUUM, if the key is one.
    pub(crate) fn numbering(&self, db: &Db) -> Result<Option<i64>> {
        let hidden = self.key.iter().any(|part| part.column >= self.width);
        if hidden { self.engine.hidden_key_version(db) } else { Ok(None) }
    }

    /// The key's columns, each with whether it descends.
    pub(crate) fn order(&self) -> Vec<(usize, bool)> {
        self.key.iter().map(|part| (part.column, part.descending)).collect()
    }

    /// Where the key is among the delivered columns, if all of it is there and it is unique.
    #[doc(hidden)]
    pub fn visible_key(&self) -> Option<Vec<usize>> {
        let visible =
            self.unpageable.is_none() && self.key.iter().all(|part| part.column < self.width && !part.nullable);
        visible.then(|| self.key.iter().map(|part| part.column).collect())
    }

    /// Whether the key is one ascending whole number.
    pub(crate) fn has_integer_key(&self) -> bool {
        matches!(&self.key[..], [part] if !part.descending && self.fetched[part.column].kind == Kind::Integer)
    }

    /// Whether each range of keys is one stretch of the table itself, so that reading in ranges costs no more than in one go.
    pub(crate) fn is_in_table_key_order(&self) -> bool {
        self.lacks_ranges().is_none() && self.has_table_key()
    }

    /// Whether the key is the table's own.
    pub(crate) fn has_table_key(&self) -> bool {
        let columns: Vec<_> = self.key.iter().map(|part| part.column).collect();
        let own = |table: &Table| table.key().map_or(columns == [table.columns.len()], |key| key == columns);
        self.table.as_ref().is_some_and(own)
    }

    /// The columns that decide a row's shard.
    pub(crate) fn split(&self) -> &[usize] {
        &self.split
    }
}
