//! Tells one database from another, whatever address or path it was reached by.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;

use serde::{Deserialize, Serialize};

use super::{Db, DbUrl, Engine};
use crate::error::{Error, OnPath, Result};

/// Named facts about a database. One that a host or a user cannot read is absent.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Identity(BTreeMap<String, String>);

impl Identity {
    pub fn of(db: &Db) -> Result<Identity> {
        let mut facts = BTreeMap::new();
        match db.url() {
            // The path and the device number depend on where a host has mounted the file. These two do not.
            DbUrl::Sqlite(path) => {
                let file = path.metadata().on("read", path)?;
                facts.insert("inode".into(), file.ino().to_string());
                let created = file.created().ok().and_then(|time| jiff::Timestamp::try_from(time).ok());
                facts.extend(created.map(|time| ("created".into(), time.to_string())));
            }
            DbUrl::Server(_) if db.engine() == Engine::Postgres => {
                for (name, query) in [
                    ("system_identifier", "SELECT system_identifier FROM pg_catalog.pg_control_system()"),
                    ("database_oid", "SELECT oid FROM pg_catalog.pg_database WHERE datname = current_database()"),
                ] {
                    match db.probe(|| db.list(query, &[])) {
                        Ok(value) => _ = facts.insert(name.into(), value.concat()),
                        // The privilege can be revoked. A lost connection fails the next statement too.
                        Err(Error::Rejected(_) | Error::Unavailable(_)) => {}
                        Err(error) => return Err(error),
                    }
                }
            }
            DbUrl::Server(_) => {
                let query = "SHOW GLOBAL VARIABLES WHERE Variable_name IN ('server_uuid', 'hostname', 'port')";
                facts.extend(db.strings(query, &[])?.into_iter().map(|row| (row[0].clone(), row[1].clone())));
                // MariaDB has no UUID. Where there is one, it also outlasts a move to another host.
                if facts.contains_key("server_uuid") {
                    facts.retain(|name, _| name == "server_uuid");
                }
            }
        }
        Ok(Identity(facts))
    }

    pub fn facts(&self) -> impl Iterator<Item = (&String, &String)> {
        self.0.iter()
    }
}
