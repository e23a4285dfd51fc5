//! Text for people: figures with their units, and messages without passwords.

pub mod secret;
pub mod units;
