//! Reads one field as its column's type says. The server is never left to guess.

use super::convention::{Convention, ValueError};
use super::records::Field;
use super::{dates, numbers};
use crate::db::Engine;
use crate::row::number::Decimal;
use crate::row::page::Page;
use crate::row::{Kind, Value, push_unhexed};

pub fn truth(text: &str) -> Option<bool> {
    let is = |words: [&str; 6]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    let is_true = is(["1", "t", "true", "y", "yes", "on"]);
    (is_true || is(["0", "f", "false", "n", "no", "off"])).then_some(is_true)
}

/// Whether a column takes any text as it is.
pub fn is_text(kind: Kind) -> bool {
    matches!(kind, Kind::Text | Kind::Any | Kind::Other)
}

/// Whether other programs write NULL so. Our own files quote such text.
#[inline(always)]
pub fn is_null_marker(text: &[u8]) -> bool {
    matches!(text, b"\\N" | b"NULL")
}

/// Adds the field's value to `row`, or adds nothing and says why.
#[inline]
pub fn push(
    row: &mut Page,
    field: Field,
    kind: Kind,
    engine: Engine,
    convention: &mut Convention,
) -> Result<(), ValueError> {
    let text = field.text;
    let parse = || str::from_utf8(text).ok();
    row.push_value(match kind {
        _ if text.is_empty() && !field.quoted => Value::Null,
        // A type that SQLite does not know, such as UUID or BINARY, may hold blobs.
        Kind::Other if engine.has_loose_types() && text.starts_with(b"\\x") => {
            return push_respelled(row, parse().unwrap_or_default(), Kind::Any, engine, convention);
        }
        Kind::Text | Kind::Other => Value::Text(text),
        Kind::Any if field.quoted => Value::Text(text),
        Kind::Integer if let Some(number) = parse().and_then(|text| text.parse().ok()) => Value::Int(number),
        Kind::Decimal | Kind::Float32 if numbers::is_plain(text, convention) => Value::Text(text),
        Kind::Float if numbers::is_plain(text, convention) => float(text, engine),
        Kind::Date | Kind::Timestamp | Kind::Instant if dates::is_plain(text) => Value::Text(text),
        _ => {
            return push_respelled(
                row,
                parse().ok_or("it is not UTF-8; name the file's encoding with --encoding")?,
                kind,
                engine,
                convention,
            );
        }
    });
    Ok(())
}

/// Parsed here, off the writer's thread, where the database takes floats as such. What does not parse well is left for the writer to refuse.
fn float(text: &[u8], engine: Engine) -> Value<'_> {
    let parsed =
        str::from_utf8(text).ok().filter(|_| engine.has_loose_types()).and_then(|text| text.parse::<f64>().ok());
    parsed.filter(|number| number.is_normal()).map_or(Value::Text(text), Value::Float)
}

/// The number that SQLite would spell exactly so.
fn sqlite_number(text: &str) -> Option<Value<'static>> {
    let number = text.parse().map(Value::Int).or_else(|_| text.parse().map(Value::Float)).ok();
    number.filter(|number| number.to_string() == text && text != "NaN")
}

/// Whether a column without a type would read bare `text` as something other than text. Our own files quote such text.
pub fn spells_number_or_blob(text: &[u8]) -> bool {
    push_unhexed(text, &mut Vec::new()) || str::from_utf8(text).ok().and_then(sqlite_number).is_some()
}

fn push_respelled(
    row: &mut Page,
    exact: &str,
    kind: Kind,
    engine: Engine,
    convention: &mut Convention,
) -> Result<(), ValueError> {
    let text = exact.trim();
    let loose = engine.has_loose_types();
    let (respelled, mut bytes): (String, _);
    bytes = Vec::new();
    let value = match kind {
        Kind::Any if push_unhexed(exact.as_bytes(), &mut bytes) => Value::Blob(&bytes),
        Kind::Any => sqlite_number(exact).unwrap_or(exact.into()),
        // Files that quote every field write NULL as `""`.
        _ if text.is_empty() => Value::Null,
        Kind::Blob if push_unhexed(text.as_bytes(), &mut bytes) => Value::Blob(&bytes),
        Kind::Blob => return Err("it is not binary data, which is written as \\x and hex digits".into()),
        Kind::Bool => match truth(text) {
            Some(truth) => Value::Int(truth.into()),
            None => text
                .parse()
                .ok()
                .filter(|_| !engine.has_booleans())
                .map(Value::Int)
                .ok_or("it is neither true nor false")?,
        },
        Kind::Integer => {
            respelled = numbers::read(text, true, convention)?;
            match Decimal::parse(respelled.as_bytes()).and_then(|number| number.to_i128()) {
                // A spreadsheet saves a long id so, and its last digits are then lost.
                Some(_) if text.contains(['e', 'E']) => {
                    return Err("it has an exponent, so digits of the whole number may be lost".into());
                }
                Some(whole) if let Ok(whole) = i64::try_from(whole) => Value::Int(whole),
                Some(whole) if engine.has_unsigned_integers() => {
                    bytes = whole.to_string().into_bytes();
                    Value::Text(&bytes)
                }
                _ if !respelled.contains('.') => return Err("it is out of the column's range".into()),
                _ => {
                    return Err(ValueError::Invalid(format!(
                        "it is not a whole number (if the point groups thousands, see {})",
                        numbers::OPTION
                    )));
                }
            }
        }
        _ if kind.is_number() && text.parse::<f64>().is_ok() && Decimal::parse(text.as_bytes()).is_none() => {
            match text.parse() {
                Ok(special) if loose => Value::Float(special),
                _ => text.into(),
            }
        }
        _ if kind.is_number() => {
            respelled = numbers::read(text, false, convention)?;
            respelled.as_str().into()
        }
        // SQLite keeps what programs give it: Unix times, Julian days, and ISO text in any of its forms.
        _ if kind.has_date() && text.parse::<f64>().is_ok_and(|number| (1.0..1e6).contains(&number)) => {
            return Err(
                "it looks like a spreadsheet's serial number for a date; format the column as dates, and save again"
                    .into(),
            );
        }
        _ if loose && let Some(number) = sqlite_number(text) => number,
        Kind::Time
            if text.trim_start_matches('-').split([':', '.']).all(|part| part.parse::<u32>().is_ok())
                && text.contains(':') =>
        {
            text.into()
        }
        Kind::Time => match dates::read_clock(text) {
            Some((time, None)) => {
                respelled = time.to_string();
                respelled.as_str().into()
            }
            _ => return Err("it is not a time of day; write it like 23:59:00".into()),
        },
        _ if loose && dates::iso_in_utc(text).is_some() || !loose && dates::is_special_date(text) => text.into(),
        _ => {
            respelled = dates::read(text, kind, convention)?;
            respelled.as_str().into()
        }
    };
    row.push_value(value);
    Ok(())
}
