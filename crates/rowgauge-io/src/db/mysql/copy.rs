//! Copies a whole database, which MySQL has no statement for.

use super::catalog::{TABLE_NAMES, VIEW_NAMES};
use crate::db::{Db, Engine};
use crate::error::{Error, Result};

/// Copies tables, rows, routines, views and triggers from the database of `from` into the empty one of `to`.
pub fn copy_database(from: &Db, to: &Db) -> Result<()> {
    let quote = |name: &str| Engine::Mysql.quote(name);
    let source = quote(&from.list("SELECT DATABASE()", &[])?.concat());
    let definition = |kind: &str, name: &str, column: usize| -> Result<String> {
        Ok(from.strings(&format!("SHOW CREATE {kind} {}", quote(name)), &[])?[0][column]
            .replace(&format!("{source}."), ""))
    };
    to.run("SET foreign_key_checks = 0")?;
    for table in from.list(TABLE_NAMES, &[])? {
        to.run(&definition("TABLE", &table, 1)?)?;
        let stored = "SELECT column_name FROM information_schema.columns
                      WHERE table_schema = DATABASE() AND table_name = ? AND COALESCE(generation_expression, '') = ''";
        let columns = Engine::Mysql.quote_all(from.list(stored, &[table.as_str().into()])?);
        to.run(&format!("INSERT INTO {0} ({columns}) SELECT {columns} FROM {source}.{0}", quote(&table)))?;
    }
    let routines =
        "SELECT routine_type, routine_name FROM information_schema.routines WHERE routine_schema = DATABASE()";
    for routine in from.strings(routines, &[])? {
        to.run(&definition(&routine[0], &routine[1], 2)?)?;
    }
    // A view may rest on another, so those that fail are tried again for as long as others succeed.
    let mut views = from.list(VIEW_NAMES, &[])?;
    while !views.is_empty() {
        let before = views.len();
        views.retain(|view| definition("VIEW", view, 1).and_then(|sql| to.run(&sql)).is_err());
        if views.len() == before {
            return Err(Error::unavailable(format!("cannot copy the view `{}`", views[0])));
        }
    }
    let triggers =
        "SELECT trigger_name FROM information_schema.triggers WHERE trigger_schema = DATABASE() ORDER BY action_order";
    from.list(triggers, &[])?.iter().try_for_each(|trigger| to.run(&definition("TRIGGER", trigger, 2)?))
}
