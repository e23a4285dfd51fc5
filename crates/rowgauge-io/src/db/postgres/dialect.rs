//! PostgreSQL's SQL.

use super::Postgres;
use crate::db::dialect::{Dialect, Settings};

impl Dialect for Postgres {
    fn parser(&self) -> &'static dyn sqlparser::dialect::Dialect {
        &sqlparser::dialect::PostgreSqlDialect {}
    }

    fn version_query(&self) -> &'static str {
        "SELECT 'PostgreSQL ' || split_part(current_setting('server_version'), ' ', 1)"
    }

    fn hash_of(&self, columns: &[&str]) -> String {
        format!("('x' || substr(md5(ROW({})::text), 1, 8))::bit(32)::bigint", columns.join(", "))
    }

    /// The driver writes values in as literals, at a mark that no query can hold: `?` is an operator here.
    fn parameter(&self) -> &'static str {
        "\0"
    }

    fn without_durability(&self) -> Settings {
        &[("synchronous_commit", "off")]
    }
}
