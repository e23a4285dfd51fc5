//! Stops the values that a database would round, cut or replace without a word.

use std::ops::Range;

use crate::error::Result;
use crate::row::number::Decimal;
use crate::row::page::Page;
use crate::row::{Column, Kind, Value};

/// The value to send so that a column stores exactly what was given, or why it cannot.
pub type Admitted<'a> = Result<Value<'a>, String>;

pub trait ExactValues {
    /// Judges a value that is not [`is_plain`]. What is not particular to the database goes on to [`admit_standard`].
    fn admit_unusual<'a>(&self, column: &Column, value: Value<'a>) -> Admitted<'a>;

    #[inline]
    fn admit<'a>(&self, column: &Column, value: Value<'a>) -> Admitted<'a> {
        if is_plain(column, value) { Ok(value) } else { self.admit_unusual(column, value) }
    }

    /// Appends the values at `places` of each row, or returns the row and column of one that is refused, and why.
    /// This loop is compiled for each database, so that no value costs a virtual call.
    fn admit_rows<'a>(
        &self,
        columns: &[Column],
        places: &[usize],
        page: &'a Page,
        rows: Range<usize>,
        admitted: &mut Vec<Value<'a>>,
    ) -> Result<(), (usize, usize, String)> {
        for row in rows {
            for (at, (&place, column)) in places.iter().zip(columns).enumerate() {
                admitted.push(self.admit(column, page.value(row, place)).map_err(|reason| (row, at, reason))?);
            }
        }
        Ok(())
    }
}

/// Whether the value is clearly of the column's type, and fits.
#[inline]
pub fn is_plain(column: &Column, value: Value) -> bool {
    match (column.kind, value) {
        (Kind::Text, Value::Text(text)) => column.limit.is_none_or(|limit| text.len() <= limit as usize),
        (Kind::Integer | Kind::Decimal, Value::Int(_)) => true,
        (Kind::Float, Value::Float(number)) => number.is_finite() && column.limit.is_none(),
        (_, Value::Null) => column.nullable,
        _ => false,
    }
}

pub fn limit_of(column: &Column) -> u64 {
    column.limit.map_or(u64::MAX, u64::from)
}

pub fn rounded(limit: u64) -> Admitted<'static> {
    Err(format!("it would be rounded: the column keeps {limit} digits after the point"))
}

#[inline]
pub fn admit_standard<'a>(column: &Column, value: Value<'a>) -> Admitted<'a> {
    let limit = limit_of(column);
    match (column.kind, value) {
        (Kind::Text, Value::Null) => Err("the column is NOT NULL (in a CSV file, \"\" is the empty string)".into()),
        (_, Value::Null) => Err("the column is NOT NULL".into()),
        (Kind::Text, Value::Text(text)) if String::from_utf8_lossy(text).chars().count() as u64 > limit => {
            Err(format!("the column keeps at most {limit} characters"))
        }
        (_, Value::Float(number)) if column.limit.is_some() && column.kind.is_number() && scale_of(number) > limit => {
            rounded(limit)
        }
        (Kind::Integer | Kind::Decimal, Value::Text(text))
            if Decimal::parse(text).is_some_and(|number| number.scale() > limit) =>
        {
            rounded(limit)
        }
        (Kind::Date | Kind::Time | Kind::Timestamp | Kind::Instant, Value::Text(text)) => {
            if has_longer_fraction(text, limit) {
                return rounded(limit);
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
        _ => Ok(value),
    }
}

/// For a database that must be sent a float as a number, and not as text.
pub fn parse_float(rules: &impl ExactValues, column: &Column, text: &[u8]) -> Admitted<'static> {
    let limit = limit_of(column);
    let number = str::from_utf8(text).ok().and_then(|text| match column.kind {
        // Reading it as a double first would round twice.
        Kind::Float32 => text.parse::<f32>().ok().map(f64::from),
        _ => text.parse().ok(),
    });
    match (number, Decimal::parse(text)) {
        (_, Some(exact)) if exact.scale() > limit => rounded(limit),
        (Some(number), Some(exact)) if !number.is_finite() || number == 0.0 && exact.significant_digits() > 0 => {
            Err("it is out of the column's range".into())
        }
        (Some(number), None) => rules.admit_unusual(column, Value::Float(number)),
        (Some(number), Some(_)) => Ok(Value::Float(number)),
        (None, _) => Err("it is not a number".into()),
    }
}

/// Whether a date comes before a time of day.
pub fn has_day(text: &[u8]) -> bool {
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

pub fn has_longer_fraction(text: &[u8], limit: u64) -> bool {
    let too_long = |fraction: &[u8]| {
        fraction.iter().take_while(|byte| byte.is_ascii_digit()).skip(limit as usize).any(|&digit| digit != b'0')
    };
    text.split(|&byte| byte == b'.').skip(1).any(too_long)
}

fn scale_of(number: f64) -> u64 {
    Decimal::parse(zmij::Buffer::new().format(number).as_bytes()).map_or(0, |exact| exact.scale())
}
