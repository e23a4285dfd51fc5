//! The values that PostgreSQL would change without a word.

use super::Postgres;
use crate::db::write::exact::{self, Admitted, ExactValues, limit_of};
use crate::row::{Column, Kind, Value};

impl ExactValues for Postgres {
    fn admit_unusual<'a>(&self, column: &Column, value: Value<'a>) -> Admitted<'a> {
        match (column.kind, value) {
            // These reach the server as text, and it would round them or guess.
            (Kind::Other, Value::Text(text)) => {
                let limit = limit_of(column);
                let bare_number = text.iter().all(|byte| b"0123456789.,- ".contains(byte));
                let in_thousands = |group: &[u8]| group.iter().take_while(|byte| byte.is_ascii_digit()).count() == 3;
                let stray_comma =
                    || text.split(|&byte| byte == b',').skip(1).any(|group| bare_number || !in_thousands(group));
                match column.sql_type.as_str() {
                    _ if column.limit.is_some() && exact::has_longer_fraction(text, limit) => exact::rounded(limit),
                    "money" if stray_comma() => Err("write money with a decimal point and no grouping".into()),
                    "timetz" if exact::has_day(text) => Err("the column keeps no date".into()),
                    _ => Ok(value),
                }
            }
            _ => exact::admit_standard(column, value),
        }
    }
}
