//! A table or view, as the catalog describes it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::db::{Db, Engine};
use crate::error::{Result, refuse};
use crate::row::{Column, find_column};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Table {
    pub name: String,
    /// Empty on SQLite.
    pub schema: String,
    /// Its name as SQL.
    pub quoted: String,
    pub columns: Vec<Column>,
    /// Plain indexes on whole columns, the primary key first.
    pub indexes: Vec<Index>,
    /// Whether it has a unique index of any other sort.
    pub has_other_unique_index: bool,
    /// Whether the planner relies on unique keys that nothing enforces, so that no query can show them to be false.
    pub has_unenforced_keys: bool,
    /// The name of SQLite's hidden key, where the table has one.
    pub rowid: Option<String>,
    /// Its comment; on SQLite, its whole definition.
    pub comment: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Index {
    pub columns: Vec<usize>,
    /// The columns that run against the first.
    pub against: Vec<usize>,
    /// Whether no two rows are ever equal in its columns, as those compare. Even a primary key may not ensure that.
    pub unique: bool,
    pub primary: bool,
}

/// How a database describes its tables and itself.
pub trait Catalog {
    fn table(&self, db: &Db, schema: Option<&str>, name: &str) -> Result<Option<Table>>;

    /// The queries that list the tables, and the views, that can be named without a schema.
    fn name_queries(&self) -> [&'static str; 2];

    /// The other tables, each as `schema.table`.
    fn qualified_names(&self, _db: &Db) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// The first column of each of a table's foreign keys. None are needed where the database indexes them itself.
    fn referencing_columns(&self, _db: &Db, _table: &Table) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// The most parameters, and the most bytes, of one statement.
    fn statement_limits(&self, db: &Db) -> Result<(u64, u64)>;

    /// Why this user would see only a part of a table, if so.
    fn why_partly_hidden(&self, _db: &Db, _table: &Table) -> Result<Option<&'static str>> {
        Ok(None)
    }

    /// The values of an enum. Empty for any other column.
    fn labels(&self, _db: &Db, _table: &Table, _column: &Column) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    fn estimated_rows(&self, db: &Db, table: &Table) -> Result<Option<i64>>;

    /// Named facts that tell this database from any other.
    fn identity(&self, db: &Db) -> Result<BTreeMap<String, String>>;
}

impl Table {
    /// Finds a table by its name as it stands, or else as `schema.table`, or else in another case.
    pub fn find(db: &Db, name: &str) -> Result<Option<Table>> {
        let lookup = |schema, name| db.engine().table(db, schema, name);
        let mut found = lookup(None, name)?;
        if let (None, Some((schema, name))) = (&found, name.split_once('.')) {
            found = lookup(Some(schema), name)?;
        }
        if found.is_some() {
            return Ok(found);
        }
        let mut names = Table::names_with_views(db)?;
        names.retain(|other| other.to_lowercase() == name.to_lowercase());
        if let [only] = &names[..] { lookup(None, only) } else { Ok(None) }
    }

    pub fn open(db: &Db, name: &str) -> Result<Table> {
        const LISTED: usize = 20;
        if let Some(table) = Table::find(db, name)? {
            return Ok(table);
        }
        match &Table::names_with_views(db)?[..] {
            [] => refuse!("there is no table `{name}`: {} has no tables", db.url()),
            names => {
                let more = if names.len() > LISTED { ", …" } else { "" };
                refuse!("there is no table `{name}`; there are: {}{more}", names[..names.len().min(LISTED)].join(", "))
            }
        }
    }

    /// Refuses a table of which this user would see only a part.
    pub fn require_whole(&self, db: &Db) -> Result<()> {
        match db.engine().why_partly_hidden(db, self)? {
            Some(reason) => refuse!(
                "this user cannot see all of `{}`: {reason}. Connect as a user who can, or use --query, which exports what this one can see",
                self.name
            ),
            None => Ok(()),
        }
    }

    /// The tables that can be named without a schema.
    pub fn names(db: &Db) -> Result<Vec<String>> {
        db.list(db.engine().name_queries()[0], &[])
    }

    /// Those, and the tables of other schemas.
    pub fn all_names(db: &Db) -> Result<Vec<String>> {
        Ok([Table::names(db)?, db.engine().qualified_names(db)?].concat())
    }

    fn names_with_views(db: &Db) -> Result<Vec<String>> {
        let [_, views] = db.engine().name_queries();
        Ok([Table::names(db)?, db.list(views, &[])?].concat())
    }

    /// The columns that are meant to tell rows apart: the primary key, or else the narrowest unique index without NULLs.
    pub fn key(&self) -> Option<&[usize]> {
        self.key_index().map(|index| &index.columns[..])
    }

    pub fn key_index(&self) -> Option<&Index> {
        let usable = |index: &&Index| {
            index.primary || index.unique && index.columns.iter().all(|&at| !self.columns[at].nullable)
        };
        self.indexes.iter().filter(usable).min_by_key(|index| (!index.primary, index.columns.len()))
    }

    /// Whether it is known to be a table with rows of its own, and no view.
    pub fn is_stored(&self) -> bool {
        self.rowid.is_some() || !self.indexes.is_empty()
    }

    pub fn has_unique_index_on(&self, columns: &[usize]) -> bool {
        let same =
            |index: &Index| index.columns.len() == columns.len() && columns.iter().all(|at| index.columns.contains(at));
        self.indexes.iter().any(|index| index.unique && same(index))
    }

    pub fn column(&self, name: &str) -> Result<usize> {
        find_column(&self.columns, name).map_err(|error| error.at(format_args!("table `{}`", self.name)))
    }

    /// Adds the indexes in catalog rows of: index, unique, primary, column, descending, doubtful.
    /// An index that is not plain has an empty column. A doubtful one may let equal rows in, or keep unequal ones out.
    pub(crate) fn add_indexes(&mut self, rows: &[Vec<String>]) {
        for parts in rows.chunk_by(|a, b| a[0] == b[0]) {
            let (unique, primary) = (is_true(&parts[0][1]), is_true(&parts[0][2]));
            let position = |part: &Vec<String>| self.columns.iter().position(|column| column.name == part[3]);
            let against =
                parts.iter().filter(|part| is_true(&part[4]) != is_true(&parts[0][4])).filter_map(position).collect();
            let columns: Option<Vec<_>> = parts.iter().map(position).collect();
            let doubtful = parts.iter().any(|part| is_true(&part[5]));
            self.has_other_unique_index |= unique && (doubtful || columns.is_none());
            self.indexes.extend(columns.map(|columns| Index {
                columns,
                against,
                unique: unique && !doubtful,
                primary,
            }));
        }
        self.indexes.sort_by_key(|index| !index.primary);
    }

    /// Finds the row that has given values in `key`.
    pub fn key_condition(&self, engine: Engine, key: &[usize]) -> String {
        let equal = |&at: &usize| {
            format!("{} = {}", engine.quote(&self.columns[at].name), engine.typed_parameter(&self.columns[at]))
        };
        key.iter().map(equal).collect::<Vec<_>>().join(" AND ")
    }

    /// The catalog's guess at the number of rows. It costs no scan.
    pub fn estimated_rows(&self, db: &Db) -> Result<Option<u64>> {
        let rows = db.engine().estimated_rows(db, self)?;
        Ok(rows.filter(|&rows| rows > 0).map(i64::unsigned_abs))
    }
}

pub(crate) const SOME_COLUMNS: &str = "SELECT is granted on only some of its columns";

pub(crate) fn is_true(text: &str) -> bool {
    matches!(text, "1" | "t")
}
