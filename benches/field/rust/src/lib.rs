//! The shop's tables and connection, for diesel.

use diesel::prelude::*;

diesel::table! {
    orders {
        id -> Integer,
        reference -> Text,
    }
}

diesel::table! {
    order_items {
        id -> Integer,
        order_id -> Integer,
        sku -> Text,
    }
}

pub fn connect() -> Result<SqliteConnection, Box<dyn std::error::Error>> {
    let url = std::env::var("DATABASE_URL")?;
    Ok(SqliteConnection::establish(url.trim_start_matches("sqlite:///"))?)
}
