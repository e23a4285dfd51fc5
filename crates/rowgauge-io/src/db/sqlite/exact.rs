//! The values that SQLite would change without a word.

use super::Sqlite;
use crate::db::write::exact::{self, Admitted, ExactValues, limit_of};
use crate::error::Result;
use crate::row::number::Decimal;
use crate::row::{Column, Kind, Value};

impl ExactValues for Sqlite {
    fn admit_unusual<'a>(&self, column: &Column, value: Value<'a>) -> Admitted<'a> {
        match (column.kind, value) {
            (Kind::Bool | Kind::Integer, Value::Text(text @ (b"t" | b"f"))) => Ok(Value::Int((text == b"t").into())),
            (Kind::Float | Kind::Float32, Value::Text(text)) => exact::parse_float(self, column, text),
            (_, Value::Float(number)) if number.is_nan() => Err("SQLite would store NaN as NULL".into()),
            (Kind::Integer | Kind::Decimal, Value::Text(text)) => match Decimal::parse(text) {
                Some(number) if number.scale() > limit_of(column) => exact::rounded(limit_of(column)),
                Some(number) => as_sqlite_number(text, &number),
                None => Ok(value),
            },
            // Any type that SQLite does not know has numeric affinity, which would turn the text `007` into 7.
            (Kind::Bool | Kind::Date | Kind::Time | Kind::Timestamp | Kind::Other, Value::Text(text)) => {
                match Decimal::parse(text.trim_ascii()).map(|number| as_sqlite_number(text, &number)) {
                    None => Ok(value),
                    Some(Ok(number)) if number.to_string().as_bytes() == text => Ok(number),
                    Some(_) => {
                        Err(format!("SQLite would turn it into a number in a column of type {}", column.sql_type))
                    }
                }
            }
            _ => exact::admit_standard(column, value),
        }
    }
}

/// SQLite has only 64-bit integers and floats.
fn as_sqlite_number(text: &[u8], number: &Decimal) -> Result<Value<'static>, String> {
    if let Some(whole) = number.to_i128().and_then(|whole| i64::try_from(whole).ok()) {
        return Ok(Value::Int(whole));
    }
    let float = str::from_utf8(text).ok().and_then(|text| text.trim().parse::<f64>().ok());
    let survives = |float: &f64| {
        number.significant_digits() <= f64::DIGITS as usize && float.is_normal()
            || Decimal::parse(zmij::Buffer::new().format(*float).as_bytes()).is_some_and(|stored| stored == *number)
    };
    float
        .filter(survives)
        .map(Value::Float)
        .ok_or_else(|| "SQLite would round it to a 64-bit float; use a TEXT column".into())
}
