//! What a connection through a pooler must keep, since each of its transactions may get another server session.

use std::cell::RefCell;

pub struct Pooled {
    /// The statements that each transaction starts with.
    settings: RefCell<String>,
    /// The prepared statements by which the driver looks up types, by name. It expects them to last.
    type_lookups: RefCell<Vec<(String, String)>>,
}

/// The driver's prepared statements that were made in this transaction. A pooler that keeps them gives them other names.
pub const NEW_TYPE_LOOKUPS: &str = "SELECT name, statement FROM pg_prepared_statements
    WHERE name ~ '^s[0-9]+$' AND NOT from_sql AND prepare_time >= now()";

impl Pooled {
    pub fn new(settings: String) -> Pooled {
        Pooled { settings: RefCell::new(settings), type_lookups: RefCell::default() }
    }

    pub fn add_settings(&self, statements: &str) {
        self.settings.borrow_mut().push_str(statements);
    }

    /// The statements of one message are one transaction, unless one of them begins a longer one.
    pub fn after_settings(&self, sql: &str) -> String {
        format!("{}{sql}", self.settings.borrow())
    }

    pub fn prepare_type_lookups(&self) -> String {
        self.type_lookups.borrow().iter().map(|(name, sql)| format!("PREPARE {name} AS {sql};")).collect()
    }

    /// Takes the rows of [`NEW_TYPE_LOOKUPS`], and returns the statements that remove all the look-ups from the session.
    pub fn remove_type_lookups(&self, new: impl IntoIterator<Item = (String, String)>) -> String {
        let mut lookups = self.type_lookups.borrow_mut();
        lookups.extend(new);
        lookups.iter().map(|(name, _)| format!("DEALLOCATE {name};")).collect()
    }
}
