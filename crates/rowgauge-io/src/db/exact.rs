//! Stops the values that a database would round, cut or replace without a word.

use super::Engine;
use crate::row::number::Decimal;
use crate::row::{Column, Kind, Value};

/// The value to send so that the column stores exactly `value`, or why it cannot.
#[inline]
pub fn admit<'a>(engine: Engine, column: &Column, value: Value<'a>) -> Result<Value<'a>, String> {
    match (column.kind, value) {
        // MySQL takes a short year for a recent one.
        (Kind::Integer, Value::Int(1..100)) if engine == Engine::Mysql && column.sql_type == "year" => {
            Err("a year needs all four digits".into())
        }
        (Kind::Text, Value::Text(text)) if column.limit.is_none_or(|limit| text.len() <= limit as usize) => Ok(value),
        (Kind::Integer | Kind::Decimal, Value::Int(_)) => Ok(value),
        (Kind::Float, Value::Float(number)) if number.is_finite() && column.limit.is_none() => Ok(value),
        (_, Value::Null) if column.nullable => Ok(value),
        _ => admit_rest(engine, column, value),
    }
}

fn admit_rest<'a>(engine: Engine, column: &Column, value: Value<'a>) -> Result<Value<'a>, String> {
    let limit = column.limit.map_or(u64::MAX, u64::from);
    let rounded = || Err(format!("it would be rounded: the column keeps {limit} digits after the point"));
    match (column.kind, value) {
        (Kind::Text, Value::Null) => Err("the column is NOT NULL (in a CSV file, \"\" is the empty string)".into()),
        (_, Value::Null) => Err("the column is NOT NULL".into()),
        (Kind::Text, Value::Text(text)) if String::from_utf8_lossy(text).chars().count() as u64 > limit => {
            Err(format!("the column keeps at most {limit} characters"))
        }
        (Kind::Bool | Kind::Integer, Value::Text(text @ (b"t" | b"f"))) if engine != Engine::Postgres => {
            Ok(Value::Int((text == b"t").into()))
        }
        (Kind::Float | Kind::Float32, Value::Text(text)) if engine != Engine::Postgres => {
            let number = str::from_utf8(text).ok().and_then(|text| match column.kind {
                // Reading it as a double first would round twice.
                Kind::Float32 => text.parse::<f32>().ok().map(f64::from),
                _ => text.parse().ok(),
            });
            match (number, Decimal::parse(text)) {
                (_, Some(exact)) if exact.scale() > limit => rounded(),
                (Some(number), Some(exact))
                    if !number.is_finite() || number == 0.0 && exact.significant_digits() > 0 =>
                {
                    Err("it is out of the column's range".into())
                }
                (Some(number), None) => admit_rest(engine, column, Value::Float(number)),
                (Some(number), Some(_)) => Ok(Value::Float(number)),
                (None, _) => Err("it is not a number".into()),
            }
        }
        (_, Value::Float(number)) => match engine {
            Engine::Sqlite if number.is_nan() => Err("SQLite would store NaN as NULL".into()),
            Engine::Mysql if !number.is_finite() => Err("MySQL has no infinity and no NaN".into()),
            _ if column.limit.is_some() && column.kind.is_number() && scale_of(number) > limit => rounded(),
            _ => Ok(value),
        },
        (Kind::Integer | Kind::Decimal, Value::Text(text)) => match Decimal::parse(text) {
            Some(number) if number.scale() > limit => rounded(),
            Some(number) if engine == Engine::Sqlite => as_sqlite_number(text, &number),
            _ => Ok(value),
        },
        (Kind::Date | Kind::Time | Kind::Timestamp | Kind::Instant, Value::Text(text)) if engine != Engine::Sqlite => {
            if has_longer_fraction(text, limit) {
                return rounded();
            }
            let clock =
                text.iter().position(|&byte| byte == b':').map_or(&[][..], |colon| &text[colon.saturating_sub(2)..]);
            if column.kind == Kind::Date && clock.iter().any(|byte| matches!(byte, b'1'..=b'9')) {
                return Err("the column keeps no time of day".into());
            }
            if column.kind == Kind::Time && has_day(text) {
                return Err("the column keeps no date".into());
            }
            // Sessions run in UTC, so that zone goes without saying. Another would be dropped by a column without zones.
            match text.strip_suffix(b"+00") {
                Some(in_utc) => Ok(Value::Text(in_utc)),
                None if column.kind != Kind::Instant && has_zone(clock) => Err("the column keeps no time zone".into()),
                None => Ok(value),
            }
        }
        // These reach the server as text, and it would round them or guess.
        (Kind::Other, Value::Text(text)) if engine == Engine::Postgres => {
            let bare_number = text.iter().all(|byte| b"0123456789.,- ".contains(byte));
            let in_thousands = |group: &[u8]| group.iter().take_while(|byte| byte.is_ascii_digit()).count() == 3;
            let stray_comma =
                || text.split(|&byte| byte == b',').skip(1).any(|group| bare_number || !in_thousands(group));
            match column.sql_type.as_str() {
                _ if column.limit.is_some() && has_longer_fraction(text, limit) => rounded(),
                "money" if stray_comma() => Err("write money with a decimal point and no grouping".into()),
                "timetz" if has_day(text) => Err("the column keeps no date".into()),
                _ => Ok(value),
            }
        }
        // Any type that SQLite does not know has numeric affinity, which would turn the text `007` into 7.
        (Kind::Bool | Kind::Date | Kind::Time | Kind::Timestamp | Kind::Other, Value::Text(text))
            if engine == Engine::Sqlite =>
        {
            match Decimal::parse(text.trim_ascii()).map(|number| as_sqlite_number(text, &number)) {
                None => Ok(value),
                Some(Ok(number)) if number.to_string().as_bytes() == text => Ok(number),
                Some(_) => Err(format!("SQLite would turn it into a number in a column of type {}", column.sql_type)),
            }
        }
        _ => Ok(value),
    }
}

/// Whether a date comes before a time of day.
fn has_day(text: &[u8]) -> bool {
    text.iter().skip(1).take_while(|&&byte| byte != b':').any(|byte| matches!(byte, b'-' | b'/'))
}

/// Whether a time of day is followed by an offset, or by the name of a zone other than UTC.
fn has_zone(clock: &[u8]) -> bool {
    const NO_ZONES: [&str; 7] = ["Z", "UTC", "GMT", "AM", "PM", "AD", "BC"];
    let Some(end) = clock.iter().skip(2).position(|byte| !matches!(byte, b'0'..=b'9' | b':' | b'.')) else {
        return false;
    };
    let mut words = clock[2 + end..].split(|&byte| byte == b' ').filter(|word| !word.iter().all(u8::is_ascii_digit));
    words.any(|word| !NO_ZONES.iter().any(|other| other.as_bytes().eq_ignore_ascii_case(word)))
}

fn has_longer_fraction(text: &[u8], limit: u64) -> bool {
    let too_long = |fraction: &[u8]| {
        fraction.iter().take_while(|byte| byte.is_ascii_digit()).skip(limit as usize).any(|&digit| digit != b'0')
    };
    text.split(|&byte| byte == b'.').skip(1).any(too_long)
}

fn scale_of(number: f64) -> u64 {
    Decimal::parse(zmij::Buffer::new().format(number).as_bytes()).map_or(0, |exact| exact.scale())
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
