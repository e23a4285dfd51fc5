//! Reads binary COPY, and spells each value exactly as the server would have.
//!
//! Spelling numbers and times is most of the server's work in an export, and costs us far less than it costs the server.

use std::fmt::LowerExp;
use std::str::FromStr;

use super::text::columns_changed;
use crate::db::connection::row_builder::RowBuilder;
use crate::error::Result;
use crate::row::calendar::{self, DAYS_TO_2000, MICROS_PER_DAY, two_digits};
use crate::row::number::Decimal;
use crate::row::{Column, EachRow, Value, push_uuid};

pub const HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";

/// The types whose text we can spell ourselves.
#[derive(Clone, Copy)]
pub enum Form {
    /// Of this many bytes.
    Integer(usize),
    Text,
    Jsonb,
    Blob,
    Bool,
    Uuid,
    Numeric,
    Float4,
    Float8,
    Date,
    Timestamp,
    Instant,
}

impl Form {
    /// None for a type whose text only the server knows.
    pub fn of(column: &Column) -> Option<Form> {
        Some(match column.sql_type.as_str() {
            "int2" => Form::Integer(2),
            "int4" => Form::Integer(4),
            "int8" => Form::Integer(8),
            "text" | "varchar" | "bpchar" | "name" | "json" | "enum" => Form::Text,
            "jsonb" => Form::Jsonb,
            "bytea" => Form::Blob,
            "bool" => Form::Bool,
            "uuid" => Form::Uuid,
            "numeric" => Form::Numeric,
            "float4" => Form::Float4,
            "float8" => Form::Float8,
            "date" => Form::Date,
            "timestamp" => Form::Timestamp,
            "timestamptz" => Form::Instant,
            _ => return None,
        })
    }

    /// None if the bytes are not of this type.
    #[inline(always)]
    fn decode<'a>(self, bytes: &'a [u8], out: &'a mut Vec<u8>) -> Option<Value<'a>> {
        match self {
            Form::Integer(_) => return integer(bytes).map(Value::Int),
            Form::Text => return Some(Value::Text(bytes)),
            Form::Jsonb => return bytes.strip_prefix(&[1]).map(Value::Text),
            Form::Blob => return Some(Value::Blob(bytes)),
            Form::Bool => return Some(if bytes == [0] { "f" } else { "t" }.into()),
            Form::Uuid => push_uuid(bytes.try_into().ok()?, out),
            Form::Numeric => numeric(bytes, out)?,
            Form::Float4 => float(f32::from_be_bytes(bytes.try_into().ok()?), 1e6, out),
            Form::Float8 => float(f64::from_be_bytes(bytes.try_into().ok()?), 1e15, out),
            Form::Date => date(i32::from_be_bytes(bytes.try_into().ok()?), out),
            Form::Timestamp => timestamp(i64::from_be_bytes(bytes.try_into().ok()?), false, out),
            Form::Instant => timestamp(i64::from_be_bytes(bytes.try_into().ok()?), true, out),
        }
        Some(Value::Text(out))
    }
}

/// Hands over the row that one COPY message holds, if it holds one.
#[inline]
pub fn emit_row(row: &mut RowBuilder, message: &[u8], forms: &[Form], each: &mut EachRow) -> Result<()> {
    let (width, mut rest) =
        message.strip_prefix(HEADER).unwrap_or(message).split_first_chunk().ok_or_else(columns_changed)?;
    match i16::from_be_bytes(*width) {
        -1 => return Ok(()),
        width if width as usize != forms.len() => return Err(columns_changed()),
        _ => {}
    }
    let mut value = |place: usize, out| {
        let length = i32::from_be_bytes(rest.split_off(..4)?.try_into().ok()?);
        match usize::try_from(length) {
            Ok(length) => forms[place].decode(rest.split_off(..length)?, out),
            Err(_) => Some(Value::Null),
        }
    };
    row.emit(forms.len(), |place, out| value(place, out).ok_or_else(columns_changed), each)
}

#[inline]
fn integer(bytes: &[u8]) -> Option<i64> {
    Some(match bytes.len() {
        8 => i64::from_be_bytes(bytes.try_into().ok()?),
        4 => i32::from_be_bytes(bytes.try_into().ok()?).into(),
        _ => i16::from_be_bytes(bytes.try_into().ok()?).into(),
    })
}

/// Digits in base 10,000, the first of them worth 10,000 to the power of `weight`.
fn numeric(bytes: &[u8], out: &mut Vec<u8>) -> Option<()> {
    let ([_, weight, sign, scale], digits) = bytes.as_chunks::<2>().0.split_first_chunk()?;
    let (weight, scale) = (i32::from(i16::from_be_bytes(*weight)), usize::from(u16::from_be_bytes(*scale)));
    let mut special = |word: &str| {
        out.extend_from_slice(word.as_bytes());
        Some(())
    };
    match sign[0] {
        0x00 => {}
        0x40 => out.push(b'-'),
        0xc0 => return special("NaN"),
        0xd0 => return special("Infinity"),
        0xf0 => return special("-Infinity"),
        _ => return None,
    }
    let digit = |index: i32| {
        usize::try_from(index)
            .ok()
            .and_then(|index| digits.get(index))
            .map_or(0, |&digit| u32::from(u16::from_be_bytes(digit)))
    };
    let push_digit = |out: &mut Vec<u8>, index| {
        out.extend_from_slice([two_digits(digit(index) / 100), two_digits(digit(index))].as_flattened())
    };
    out.extend_from_slice(itoa::Buffer::new().format(if weight < 0 { 0 } else { digit(0) }).as_bytes());
    (1..=weight).for_each(|index| push_digit(out, index));
    if scale > 0 {
        out.push(b'.');
        let end = out.len() + scale;
        (weight + 1..).take(scale.div_ceil(4)).for_each(|index| push_digit(out, index));
        out.truncate(end);
    }
    Some(())
}

/// `exponent_from` is the size from which the server writes an exponent.
fn float<F>(number: F, exponent_from: f64, out: &mut Vec<u8>)
where
    F: zmij::Float + Into<f64> + LowerExp + FromStr + PartialEq + Copy,
{
    let (wide, mut buffer): (f64, _) = (number.into(), zmij::Buffer::new());
    let text = match wide {
        f64::INFINITY => "Infinity",
        f64::NEG_INFINITY => "-Infinity",
        _ if wide.is_nan() => "NaN",
        _ if wide == 0.0 || (1.0001e-4..exponent_from).contains(&wide.abs()) => buffer.format_finite(number),
        _ => {
            let (sign, (digits, power)) =
                (if wide < 0.0 { "-" } else { "" }, digits_of(number, buffer.format_finite(number)));
            let digits = digits.to_string();
            let (first, rest) = digits.split_at(1);
            &match power + rest.len() as i32 {
                -4 => format!("{sign}0.000{digits}"),
                exponent => format!("{sign}{first}{}{rest}e{exponent:+03}", if rest.is_empty() { "" } else { "." }),
            }
        }
    };
    out.extend_from_slice(text.strip_suffix(".0").unwrap_or(text).as_bytes());
}

/// The digits that the server chooses, and the power of ten of the last. They are the fewest that lie strictly inside
/// the float's interval, so 1e23, which is on its edge, is written with sixteen.
fn digits_of<F: LowerExp + FromStr + PartialEq + Copy>(number: F, shortest: &str) -> (u64, i32) {
    let split = |text: &str| {
        Decimal::parse(text.as_bytes()).and_then(|number| number.digits_and_power()).expect("a float has few digits")
    };
    let sign = if shortest.starts_with('-') { "-" } else { "" };
    let is_inside = |&(digits, power): &(u64, i32)| {
        let nudged = [
            format!("{sign}{digits}.{}1e{power}", "0".repeat(30)),
            format!("{sign}{}.{}e{power}", digits - 1, "9".repeat(30)),
        ];
        nudged.iter().all(|text| text.parse::<F>().is_ok_and(|parsed| parsed == number))
    };
    let rounded = |precision: usize| split(&format!("{number:.precision$e}"));
    let fewest = split(shortest);
    std::iter::once(fewest)
        .chain((fewest.0.ilog10() as usize..16).map(rounded))
        .find(is_inside)
        .unwrap_or_else(|| rounded(16))
}

fn push_day(out: &mut Vec<u8>, days: i64, rest: impl FnOnce(&mut Vec<u8>)) {
    let (year, month, day) = calendar::date_of(days + DAYS_TO_2000);
    calendar::push_date(out, if year > 0 { year } else { 1 - year } as u32, month, day);
    rest(out);
    if year <= 0 {
        out.extend_from_slice(b" BC");
    }
}

fn date(days: i32, out: &mut Vec<u8>) {
    match days {
        i32::MAX => out.extend_from_slice(b"infinity"),
        i32::MIN => out.extend_from_slice(b"-infinity"),
        days => push_day(out, days.into(), |_| {}),
    }
}

fn timestamp(micros: i64, in_utc: bool, out: &mut Vec<u8>) {
    match micros {
        i64::MAX => out.extend_from_slice(b"infinity"),
        i64::MIN => out.extend_from_slice(b"-infinity"),
        micros => push_day(out, micros.div_euclid(MICROS_PER_DAY), |out| {
            let micros = micros.rem_euclid(MICROS_PER_DAY).unsigned_abs();
            out.push(b' ');
            calendar::push_time(out, (micros / 1_000_000) as u32);
            calendar::push_fraction(out, (micros % 1_000_000) as u32, None);
            if in_utc {
                out.extend_from_slice(b"+00");
            }
        }),
    }
}
