//! Fills a database from a dataset, in constant memory.

use rowgauge_io::db::batch::{Batch, Mode};
use rowgauge_io::db::table::Table;
use rowgauge_io::db::{Access, Db, DbUrl, ddl, scratch};
use rowgauge_io::error::{Result, refuse};
use rowgauge_io::interrupt;
use rowgauge_io::row::page::{self, Page};
use rowgauge_io::row::{Column, Value};

use super::{Dataset, TablePlan};

const PAGE_ROWS: usize = 5000;

impl Dataset {
    /// Creates the tables at size `rows`, and returns each one's name and number of rows.
    ///
    /// It replaces tables that rowgauge made, and refuses to touch any other. A missing SQLite file is created.
    pub fn seed(&self, url: &str, rows: u64) -> Result<Vec<(String, u64)>> {
        self.seed_reporting(url, rows, &mut |_| {})
    }

    pub(crate) fn seed_reporting(
        &self,
        url: &str,
        rows: u64,
        progress: &mut dyn FnMut(f64),
    ) -> Result<Vec<(String, u64)>> {
        let url = url.parse()?;
        // A server's disk cannot be seen from here.
        if let DbUrl::Sqlite(path) = &url {
            scratch::require_space(std::path::absolute(path)?.parent().unwrap_or(path), self.estimated_bytes(rows))?;
        }
        self.fill(&Db::connect(&url, Access::Create)?, rows, progress)?;
        Ok(self.tables.iter().map(|table| (table.definition.name.clone(), table.rows.at(rows))).collect())
    }

    pub(crate) fn estimated_bytes(&self, n: u64) -> u64 {
        let bytes = |table: &TablePlan| {
            let mut sample = Page::default();
            self.fill_page(table, &mut sample, n, &mut (0..table.rows.at(n).min(200)));
            let size = |value: Value| value.byte_len() + if value.byte_len() == 0 { 5 } else { 2 };
            let total: usize = (0..sample.len()).flat_map(|row| sample.row(row)).map(size).sum();
            table.rows.at(n).saturating_mul((total / sample.len() + 8) as u64)
        };
        self.tables.iter().map(bytes).fold(0, u64::saturating_add)
    }

    /// `progress` hears the share that is done.
    pub(crate) fn fill(&self, db: &Db, n: u64, progress: &mut dyn FnMut(f64)) -> Result<()> {
        let engine = db.engine();
        for plan in &self.tables {
            for (column, generator) in plan.definition.columns.iter().zip(&plan.generators) {
                if let Some(values) = generator.runs_out(plan.rows.at(n).max(1)) {
                    let (table, column) = (&plan.definition.name, &column.name);
                    refuse!("`{table}.{column}` is unique, and has only {values} values of its length; make it longer");
                }
            }
        }
        let mut replaced = Vec::new();
        for name in self.tables.iter().rev().map(|table| &table.definition.name) {
            match Table::find(db, name)? {
                Some(table) if ddl::is_ours(&table) => replaced.push(table),
                Some(table) => refuse!(
                    "{} already has a table `{}` that rowgauge did not make; nothing was changed",
                    db.url(),
                    table.name
                ),
                None => {}
            }
        }
        // With foreign keys on, dropping a table could delete rows from a user's table that refers to it.
        db.set(engine.without_foreign_keys())?;
        let whole = ddl::is_transactional(engine).then(|| db.begin()).transpose()?;
        replaced.iter().try_for_each(|table| db.run(&format!("DROP TABLE {}", table.quoted)))?;
        let (mut done, total) = (0, self.tables.iter().map(|table| table.rows.at(n)).sum::<u64>());
        for plan in &self.tables {
            ddl::create(db, &plan.definition)?;
            let this_table = whole.is_none().then(|| db.begin()).transpose()?;
            let table = Table::open(db, &plan.definition.name)?;
            let is_defined = |column: &&Column| plan.definition.columns.iter().any(|own| own.name == column.name);
            // MySQL may have added an invisible key.
            let columns: Vec<_> = table.columns.iter().filter(is_defined).cloned().collect();
            let mut batch = Batch::new(db, table, &columns, Mode::Insert, None, true)?;
            let mut rows = 0..plan.rows.at(n);
            let fill = |page: &mut Page| {
                self.fill_page(plan, page, n, &mut rows);
                interrupt::check()
            };
            let drain = |page: &Page| {
                done += page.len();
                progress(done as f64 / total as f64);
                batch.write(page, PAGE_ROWS)
            };
            page::pipeline(fill, drain)
                .map_err(|error| error.at(format_args!("seeding `{}`", plan.definition.name)))?;
            this_table.map(|transaction| transaction.commit()).transpose()?;
            ddl::complete(db, &plan.definition)?;
        }
        whole.map_or(Ok(()), |transaction| transaction.commit())
    }

    fn fill_page(&self, table: &TablePlan, page: &mut Page, n: u64, rows: &mut std::ops::Range<u64>) {
        while !page.is_full(PAGE_ROWS)
            && let Some(row) = rows.next()
        {
            table.generators.iter().for_each(|generator| generator.push(page, self.seed, n, row));
            page.end_row(table.generators.len());
        }
    }
}
