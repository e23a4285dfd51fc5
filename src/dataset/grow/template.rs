//! The source as it was at one moment: its definitions, and its rows in scratch files.

use std::cell::OnceCell;
use std::time::Duration;

use rowgauge_io::db::DbUrl;
use rowgauge_io::db::growing::{
    Definitions, Holds, MOST_SOURCE_ROWS, Original, RowFile, Schema, SourceColumn, SourceTable, too_large,
};
use rowgauge_io::db::scratch::ScratchFolder;
use rowgauge_io::error::{Result, unknown};
use rowgauge_io::row::Value;
use rowgauge_io::text::units;

/// The places of a table and of one of its columns.
pub type ColumnId = (usize, usize);

pub struct Template {
    pub schema: Schema,
    pub definitions: Box<dyn Definitions>,
    pub files: Vec<RowFile>,
    /// Only those of keys are ever read into memory.
    values: Vec<Vec<OnceCell<Values>>>,
    _folder: ScratchFolder,
}

/// A column's value in each row, as text. Bytes are in hexadecimal.
#[derive(Default)]
pub struct Values {
    pub of_rows: Vec<Option<Box<str>>>,
    pub has_bytes: bool,
}

impl Values {
    pub fn present(&self) -> impl Iterator<Item = &str> {
        self.of_rows.iter().filter_map(Option::as_deref)
    }

    fn push(&mut self, value: Value, column: &SourceColumn) {
        let mut spelled = Vec::new();
        match value {
            Value::Null => return self.of_rows.push(None),
            Value::Blob(bytes) => bytes.iter().for_each(|byte| spelled.extend(format!("{byte:02x}").bytes())),
            value => value.spell(&mut spelled),
        }
        self.has_bytes |= matches!(value, Value::Blob(_)) || column.holds == Holds::Bytes;
        let text = String::from_utf8_lossy(&spelled);
        self.of_rows.push(Some(match column.holds {
            Holds::Bytes => text.trim_start_matches("\\x").into(),
            _ if column.sql_type.starts_with("character(") => text.trim_end_matches(' ').into(),
            _ => text.into(),
        }));
    }
}

impl Template {
    pub fn read(url: &DbUrl, timeout: Duration) -> Result<Template> {
        let folder = ScratchFolder::new()?;
        let Original { db, snapshot, schema, definitions } =
            url.engine().open_original(url, timeout, &folder.join(""))?;
        let at_table = |table: &SourceTable| format!("reading `{}`", table.name);
        let mut room = MOST_SOURCE_ROWS as i64;
        for table in &schema.tables {
            let count = format!("SELECT count(*) FROM (SELECT 1 AS one FROM {} LIMIT {}) t", table.own_rows, room + 1);
            room -= db.number(&count, &[]).map_err(|error| error.at(at_table(table)))?.unwrap_or(0);
            if room < 0 {
                return Err(too_large(&format!("more than {}", units::rows(MOST_SOURCE_ROWS))));
            }
        }
        let copy = |(at, table): (usize, &SourceTable)| {
            RowFile::of(&db, table, folder.join(&format!("{at}.rows"))).map_err(|error| error.at(at_table(table)))
        };
        let files = schema.tables.iter().enumerate().map(copy).collect::<Result<_>>()?;
        snapshot.rollback()?;
        let values =
            schema.tables.iter().map(|table| table.columns.iter().map(|_| OnceCell::new()).collect()).collect();
        Ok(Template { schema, definitions, files, values, _folder: folder })
    }

    pub fn name(&self, table: usize) -> &str {
        &self.schema.tables[table].name
    }

    pub fn rows(&self, table: usize) -> usize {
        self.files[table].rows
    }

    pub fn column(&self, (table, column): ColumnId) -> &SourceColumn {
        &self.schema.tables[table].columns[column]
    }

    pub fn column_name(&self, id: ColumnId) -> String {
        format!("{}.{}", self.name(id.0), self.column(id).name)
    }

    pub fn values(&self, id: ColumnId) -> Result<&Values> {
        let cell = &self.values[id.0][id.1];
        if let Some(values) = cell.get() {
            return Ok(values);
        }
        let mut values = Values::default();
        self.files[id.0].read(&mut |row| {
            values.push(row[id.1], self.column(id));
            Ok(())
        })?;
        Ok(cell.get_or_init(|| values))
    }

    /// By its exact name, or else in another case or with its schema.
    pub fn find_table(&self, name: &str) -> Result<usize> {
        let (name, tables) = (name.trim(), &self.schema.tables);
        let is_like = |table: &SourceTable| {
            table.name.eq_ignore_ascii_case(name) || table.quoted.replace('"', "").eq_ignore_ascii_case(name)
        };
        let found = tables.iter().position(|table| table.name == name).or_else(|| tables.iter().position(is_like));
        let own = tables.iter().filter(|table| !table.is_internal);
        found.ok_or_else(|| unknown("table", name, own.map(|table| &table.name)))
    }
}
