//! Copies and grows a PostgreSQL database. pg_dump supplies the definitions.

use std::path::Path;
use std::time::Duration;

use super::dump::{Dump, Section};
use super::{Postgres, admin, source_schema};
use crate::db::growing::{Definitions, Growing, Original, SourceColumn, require_small};
use crate::db::{Db, DbUrl};
use crate::error::Result;
use crate::row::Value;

const BYTES: &str = "SELECT sum(pg_table_size(oid)) FROM pg_class WHERE relkind = 'r' AND oid >= 16384";

/// The columns that name an ICU locale differ from version to version.
const DATABASE_OPTIONS: &str = "
    SELECT format('ENCODING %L LC_COLLATE %L LC_CTYPE %L', pg_encoding_to_char(encoding), datcollate, datctype)
        || CASE j ->> 'datlocprovider'
            WHEN 'i' THEN format(' LOCALE_PROVIDER icu ICU_LOCALE %L', COALESCE(j ->> 'datlocale', j ->> 'daticulocale'))
            WHEN 'b' THEN format(' LOCALE_PROVIDER builtin BUILTIN_LOCALE %L', j ->> 'datlocale')
            WHEN 'c' THEN ' LOCALE_PROVIDER libc' ELSE '' END
        || COALESCE(' ICU_RULES ' || quote_literal(j ->> 'daticurules'), '')
    FROM pg_database d, to_jsonb(d) j WHERE datname = current_database()";

/// Statements that put each sequence where the source's is, and then past the values of the columns that it fills.
const SEQUENCES: &str = "
    SELECT format('SELECT setval(%L, %s)', format('%I.%I', schemaname, sequencename), last_value)
    FROM pg_sequences WHERE last_value IS NOT NULL AND schemaname !~ '^pg_'
    UNION ALL
    SELECT format('SELECT setval(%1$L, max(%2$I)::bigint) FROM %3$s
                   HAVING max(%2$I) >= (SELECT last_value FROM %1$s)', s.seqrelid::regclass, attname, attrelid::regclass)
    FROM (SELECT objid, refobjid, refobjsubid FROM pg_depend
          WHERE classid = 'pg_class'::regclass AND refclassid = 'pg_class'::regclass AND deptype IN ('a', 'i')
          UNION SELECT refobjid, adrelid, adnum FROM pg_depend JOIN pg_attrdef d ON d.oid = objid
          WHERE classid = 'pg_attrdef'::regclass AND refclassid = 'pg_class'::regclass) used (sequence, relation, place)
    JOIN pg_sequence s ON s.seqrelid = sequence AND s.seqincrement > 0
    JOIN pg_class c ON c.oid = relation AND c.relkind IN ('r', 'p') AND NOT c.relispartition AND c.relpersistence <> 't'
    JOIN pg_attribute ON attrelid = relation AND attnum = place JOIN pg_type t ON t.oid = atttypid AND t.typcategory = 'N'";

struct Dumped {
    options: String,
    /// Functions that indexes and materialised views call may rely on it.
    search_path: String,
    settings: admin::DatabaseSettings,
    before_rows: Section,
    after_rows: Section,
    sequences: Vec<String>,
}

impl Growing for Postgres {
    fn open_original(&self, url: &DbUrl, timeout: Duration, folder: &Path) -> Result<Original> {
        let db = Db::read_within(url, Some(timeout))?;
        require_small(db.number(BYTES, &[])?.unwrap_or(0).unsigned_abs())?;
        let dump = || Dump::of(&db, timeout, folder)?.sections();
        // A pooler may have no second session to give while the snapshot holds one.
        let dumped_early = db.is_pooled()?.then(dump).transpose()?;
        let snapshot = db.engine().begin_snapshot(&db, true)?;
        let search_path = db.list("SHOW search_path", &[])?.concat();
        // A policy that would hide rows is then an error.
        db.run("SET LOCAL row_security = off")?;
        let schema = source_schema::read(&db)?;
        let [before_rows, after_rows] = dumped_early.map_or_else(dump, Ok)?;
        let definitions = Dumped {
            options: db.list(DATABASE_OPTIONS, &[])?.concat(),
            search_path,
            settings: admin::DatabaseSettings::of(&db, &current_database(&db)?)?,
            before_rows,
            after_rows,
            sequences: db.list(SEQUENCES, &[])?,
        };
        Ok(Original { db, snapshot, schema, definitions: Box::new(definitions) })
    }

    fn contents_query(&self) -> &'static str {
        "SELECT relname FROM pg_class c WHERE oid >= 16384 AND relkind IN ('r', 'p', 'v', 'm', 'f', 'S')
         AND relpersistence <> 't' AND NOT EXISTS (SELECT FROM pg_depend WHERE objid = c.oid AND deptype = 'e') ORDER BY 1"
    }

    fn add_rows(&self, db: &Db, table: &str, width: usize, values: &[Value]) -> Result<()> {
        db.load(&format!("COPY {table} FROM STDIN"), width, &[], values).map(drop)
    }

    fn insert_into(&self, table: &str, columns: &str) -> String {
        format!("INSERT INTO {table} ({columns}) OVERRIDING SYSTEM VALUE")
    }

    /// A subquery that depends on the number must be the inner loop.
    fn each_for_each(&self, numbers: &str, rows: &str) -> String {
        format!("{numbers} c CROSS JOIN LATERAL (SELECT * FROM {rows} WHERE c.n >= 0 OFFSET 0) s")
    }

    fn character_of(&self, text: &str, place: &str) -> String {
        format!("substr('{text}', ({place})::int, 1)")
    }

    fn eight_hex_digits(&self, number: &str) -> String {
        format!("lpad(to_hex({number}), 8, '0')")
    }

    fn bytes_of_hex(&self, digits: &str) -> String {
        format!("decode({digits}, 'hex')")
    }

    fn days_after(&self, date: &str, days: &str) -> String {
        format!("DATE '{date}' + ({days})::int")
    }

    fn seconds_after(&self, moment: &str, seconds: &str) -> String {
        format!("TIMESTAMP '{moment}' + ({seconds}) * INTERVAL '1 second'")
    }

    fn converted(&self, value: String, column: &SourceColumn) -> String {
        format!("CAST({value} AS {})", column.sql_type)
    }

    fn comparable(&self, column: String) -> String {
        format!("CAST({column} AS text)")
    }
}

fn current_database(db: &Db) -> Result<String> {
    Ok(db.list("SELECT current_database()", &[])?.concat())
}

impl Definitions for Dumped {
    fn database_options(&self) -> Option<&str> {
        Some(&self.options)
    }

    fn difference(&self, db: &Db) -> Result<Option<String>> {
        let differs = db.list(DATABASE_OPTIONS, &[])?.concat() != self.options;
        Ok(differs.then(|| format!("text may sort otherwise than in the source, which has {}", self.options)))
    }

    fn build(&self, db: &Db, load: &mut dyn FnMut() -> Result<()>, prove: &dyn Fn() -> Result<()>) -> Result<()> {
        let whole = db.begin()?;
        db.execute("SELECT set_config('search_path', $1, true)", &[self.search_path.as_str().into()])?;
        // Compiling these simple statements would take longer than it saves.
        db.set(&[("check_function_bodies", "off"), ("standard_conforming_strings", "on"), ("jit", "off")])?;
        self.before_rows.run(db)?;
        load()?;
        self.sequences.iter().try_for_each(|statement| db.run(statement))?;
        self.after_rows.run(db)?;
        prove()?;
        self.settings.apply(db, &current_database(db)?)?;
        let mut rights = self.before_rows.rights.iter().chain(&self.after_rows.rights);
        rights.try_for_each(|statement| admin::run_if_allowed(db, statement))?;
        whole.commit()
    }
}
