//! The values that MySQL would change without a word.

use super::Mysql;
use crate::db::write::exact::{self, Admitted, ExactValues};
use crate::row::{Column, Kind, Value};

impl ExactValues for Mysql {
    fn admit_unusual<'a>(&self, column: &Column, value: Value<'a>) -> Admitted<'a> {
        match (column.kind, value) {
            (Kind::Bool | Kind::Integer, Value::Text(text @ (b"t" | b"f"))) => Ok(Value::Int((text == b"t").into())),
            (Kind::Float | Kind::Float32, Value::Text(text)) => exact::parse_float(self, column, text),
            (_, Value::Float(number)) if !number.is_finite() => Err("MySQL has no infinity and no NaN".into()),
            _ => exact::admit_standard(column, value),
        }
    }

    #[inline]
    fn admit<'a>(&self, column: &Column, value: Value<'a>) -> Admitted<'a> {
        match (column.kind, value) {
            // MySQL takes a short year for a recent one.
            (Kind::Integer, Value::Int(1..100)) if column.sql_type == "year" => {
                Err("a year needs all four digits".into())
            }
            _ if exact::is_plain(column, value) => Ok(value),
            _ => self.admit_unusual(column, value),
        }
    }
}
