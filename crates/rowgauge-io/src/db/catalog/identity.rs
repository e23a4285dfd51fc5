//! Tells one database from another, whatever address or path it was reached by.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::db::Db;
use crate::error::Result;

/// Named facts about a database. One that a host or a user cannot read is absent.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Identity(BTreeMap<String, String>);

impl Identity {
    pub fn of(db: &Db) -> Result<Identity> {
        db.engine().identity(db).map(Identity)
    }

    pub fn facts(&self) -> impl Iterator<Item = (&String, &String)> {
        self.0.iter()
    }
}
