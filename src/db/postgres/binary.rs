//! Reads binary COPY, and spells each value exactly as the server would have.
//!
//! Spelling numbers and times is most of the server's work in an export, and costs us far less than it costs the server.

use std::fmt::LowerExp;
use std::str::FromStr;

use crate::calendar::{self, DAYS_TO_2000, MICROS_PER_DAY, two_digits};
use crate::number::Decimal;
use crate::page::Page;
use crate::row::{Column, Value, push_uuid};

/// Adds one value to a row. None if the bytes are not of its type.
pub type Decoder = fn(&[u8], &mut Page) -> Option<()>;

/// None for a type whose text only the server knows.
pub fn decoder(column: &Column) -> Option<Decoder> {
    fn push(row: &mut Page, value: Value) -> Option<()> {
        row.push_value(value);
        Some(())
    }
    Some(match column.sql_type.as_str() {
        "int2" => |bytes, row| push(row, Value::Int(i16::from_be_bytes(bytes.try_into().ok()?).into())),
        "int4" => |bytes, row| push(row, Value::Int(i32::from_be_bytes(bytes.try_into().ok()?).into())),
        "int8" => |bytes, row| push(row, Value::Int(i64::from_be_bytes(bytes.try_into().ok()?))),
        "text" | "varchar" | "bpchar" | "name" | "json" | "enum" => |bytes, row| push(row, Value::Text(bytes)),
        "jsonb" => |bytes, row| push(row, Value::Text(bytes.strip_prefix(&[1])?)),
        "bytea" => |bytes, row| push(row, Value::Blob(bytes)),
        "bool" => |bytes, row| push(row, if bytes == [0] { "f" } else { "t" }.into()),
        "uuid" => |bytes, row| row.push_text(|out| bytes.try_into().ok().map(|bytes| push_uuid(bytes, out))),
        "numeric" => |bytes, row| row.push_text(|out| numeric(bytes, out)),
        "float4" => |bytes, row| {
            row.push_text(|out| Some(f32::from_be_bytes(bytes.try_into().ok()?)).map(|x| float(x, 1e6, out)))
        },
        "float8" => |bytes, row| {
            row.push_text(|out| Some(f64::from_be_bytes(bytes.try_into().ok()?)).map(|x| float(x, 1e15, out)))
        },
        "date" => |bytes, row| row.push_text(|out| date(bytes, out)),
        "timestamp" => |bytes, row| row.push_text(|out| timestamp(bytes, b"", out)),
        "timestamptz" => |bytes, row| row.push_text(|out| timestamp(bytes, b"+00", out)),
        _ => return None,
    })
}

/// Adds the row that one COPY message holds, and says whether it held one.
#[inline]
pub fn push_row(row: &mut Page, message: &[u8], decoders: &[Decoder]) -> Option<bool> {
    const HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
    let (width, mut rest) = message.strip_prefix(HEADER).unwrap_or(message).split_first_chunk()?;
    match i16::from_be_bytes(*width) {
        -1 => return Some(false),
        width if width as usize != decoders.len() => return None,
        _ => {}
    }
    for decode in decoders {
        let (length, after) = rest.split_first_chunk()?;
        rest = after;
        match usize::try_from(i32::from_be_bytes(*length)) {
            Ok(length) => decode(rest.split_off(..length)?, row)?,
            Err(_) => row.push_value(Value::Null),
        }
    }
    Some(true)
}

/// Digits in base 10,000, the first of them worth 10,000 to the power of `weight`.
fn numeric(bytes: &[u8], out: &mut Vec<u8>) -> Option<()> {
    let ([_, weight, sign, scale], digits) = bytes.as_chunks::<2>().0.split_first_chunk()?;
    let (weight, scale) = (i32::from(i16::from_be_bytes(*weight)), usize::from(u16::from_be_bytes(*scale)));
    let (sign, finite) = match sign[0] {
        0x00 => ("", true),
        0x40 => ("-", true),
        0xc0 => ("NaN", false),
        0xd0 => ("Infinity", false),
        0xf0 => ("-Infinity", false),
        _ => return None,
    };
    out.extend_from_slice(sign.as_bytes());
    if !finite {
        return Some(());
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

fn date(bytes: &[u8], out: &mut Vec<u8>) -> Option<()> {
    match i32::from_be_bytes(bytes.try_into().ok()?) {
        i32::MAX => out.extend_from_slice(b"infinity"),
        i32::MIN => out.extend_from_slice(b"-infinity"),
        days => push_day(out, days.into(), |_| {}),
    }
    Some(())
}

fn timestamp(bytes: &[u8], zone: &[u8], out: &mut Vec<u8>) -> Option<()> {
    match i64::from_be_bytes(bytes.try_into().ok()?) {
        i64::MAX => out.extend_from_slice(b"infinity"),
        i64::MIN => out.extend_from_slice(b"-infinity"),
        micros => push_day(out, micros.div_euclid(MICROS_PER_DAY), |out| {
            let micros = micros.rem_euclid(MICROS_PER_DAY);
            out.push(b' ');
            calendar::push_time(out, (micros / 1_000_000) as u32);
            calendar::push_fraction(out, (micros % 1_000_000) as u32, None);
            out.extend_from_slice(zone);
        }),
    }
    Some(())
}
