//! Writes binary COPY, which spares the server the parsing of numbers and times.
//!
//! Only plain spellings are read here. Any other is left to the server, whose rules are the ones that count.

use std::str::FromStr;

use jiff::civil::{Date, DateTime, Time, date};

use super::binary::Form;
use crate::row::Value;
use crate::row::number::Decimal;

const EPOCH: Date = date(2000, 1, 1);

/// Appends rows that are laid end to end. None if the server must read one of the values from its text.
pub fn push_rows(out: &mut Vec<u8>, forms: &[Form], values: &[Value]) -> Option<()> {
    for row in values.chunks(forms.len()) {
        out.extend_from_slice(&(forms.len() as i16).to_be_bytes());
        for (&form, &value) in forms.iter().zip(row) {
            out.extend_from_slice(&(-1i32).to_be_bytes());
            if !matches!(value, Value::Null) {
                let start = out.len();
                push_value(out, form, value)?;
                let length = i32::try_from(out.len() - start).ok()?;
                out[start - 4..start].copy_from_slice(&length.to_be_bytes());
            }
        }
    }
    Some(())
}

#[inline]
fn push_value(out: &mut Vec<u8>, form: Form, value: Value) -> Option<()> {
    let mut push = |bytes: &[u8]| out.extend_from_slice(bytes);
    match (form, value) {
        (Form::Text, Value::Text(bytes)) | (Form::Blob, Value::Blob(bytes)) => push(bytes),
        (Form::Jsonb, Value::Text(text)) => [&[1], text].into_iter().for_each(push),
        (Form::Integer(bytes), _) => {
            let (number, unused_bits) = (value.as_i64()?, 64 - 8 * bytes);
            (number << unused_bits >> unused_bits == number).then(|| push(&number.to_be_bytes()[8 - bytes..]))?
        }
        (Form::Bool, Value::Int(0) | Value::Text(b"f" | b"false" | b"0")) => push(&[0]),
        (Form::Bool, Value::Int(1) | Value::Text(b"t" | b"true" | b"1")) => push(&[1]),
        (Form::Float8, Value::Float(number)) if number.is_normal() => push(&number.to_be_bytes()),
        (Form::Float8, Value::Text(text)) => push(&float(text, f64::is_normal)?.to_be_bytes()),
        (Form::Float4, Value::Text(text)) => push(&float(text, f32::is_normal)?.to_be_bytes()),
        (Form::Uuid, Value::Text(text)) => push(&uuid(text)?),
        (Form::Numeric, Value::Text(text)) => numeric(text, out)?,
        (Form::Date, Value::Text(text)) => {
            push(&(day(text)?.duration_since(EPOCH).as_hours() as i32 / 24).to_be_bytes())
        }
        (Form::Timestamp | Form::Instant, Value::Text(text)) => {
            push(&(moment(text)?.duration_since(EPOCH.into()).as_micros() as i64).to_be_bytes())
        }
        (Form::Text | Form::Numeric | Form::Float4 | Form::Float8, Value::Int(_) | Value::Float(_)) => {
            push_value(out, form, value.to_string().as_str().into())?
        }
        _ => return None,
    }
    Some(())
}

/// The server refuses a number that is too large or too small, where parsing would round it.
fn float<F: FromStr + Copy>(text: &[u8], is_normal: fn(F) -> bool) -> Option<F> {
    let number = str::from_utf8(text).ok()?.parse().ok()?;
    (is_normal(number) || Decimal::parse(text)?.significant_digits() == 0).then_some(number)
}

fn uuid(text: &[u8]) -> Option<[u8; 16]> {
    let text: &[u8; 36] = text.try_into().ok()?;
    let mut digits = [0; 32];
    for (group, (from, to)) in [(0, 8), (9, 13), (14, 18), (19, 23), (24, 36)].into_iter().enumerate() {
        digits[from - group..to - group].copy_from_slice(&text[from..to]);
    }
    const_hex::decode_to_array(digits).ok().filter(|_| [8, 13, 18, 23].iter().all(|&at| text[at] == b'-'))
}

#[inline]
fn number(digits: &[u8]) -> Option<i32> {
    digits.iter().try_fold(0, |sum, digit| digit.is_ascii_digit().then(|| 10 * sum + i32::from(digit - b'0')))
}

/// Digits in base 10,000, from the point outwards. The server drops zeros at either end.
fn numeric(text: &[u8], out: &mut Vec<u8>) -> Option<()> {
    const MOST_DIGITS: usize = 1000;
    let (sign, text) = text.strip_prefix(b"-").map_or((0, text), |rest| (0x4000, rest));
    let point = text.iter().position(|&byte| byte == b'.');
    let (whole, fraction) = point.map_or((text, &[][..]), |point| (&text[..point], &text[point + 1..]));
    if whole.is_empty() || text.len() > MOST_DIGITS {
        return None;
    }
    let (before, after) = (whole.rchunks(4).rev(), fraction.chunks(4));
    let header = [before.len() + after.len(), before.len() - 1, sign, fraction.len()];
    header.into_iter().for_each(|word| out.extend_from_slice(&(word as u16).to_be_bytes()));
    let after = after.map(|digits| Some(number(digits)? * 10i32.pow(4 - digits.len() as u32)));
    before
        .map(number)
        .chain(after)
        .try_for_each(|digit| digit.map(|digit| out.extend_from_slice(&(digit as u16).to_be_bytes())))
}

fn day(text: &[u8]) -> Option<Date> {
    let &[y1, y2, y3, y4, b'-', m1, m2, b'-', d1, d2] = text else { return None };
    let year = number(&[y1, y2, y3, y4]).filter(|&year| year > 0)?;
    Date::new(year as i16, number(&[m1, m2])? as i8, number(&[d1, d2])? as i8).ok()
}

/// Sessions run in UTC.
fn moment(text: &[u8]) -> Option<DateTime> {
    let (date, &[b' ' | b'T', h1, h2, b':', m1, m2, b':', s1, s2, ref fraction @ ..]) = text.split_at_checked(10)?
    else {
        return None;
    };
    let nanoseconds = match fraction {
        [] => 0,
        [b'.', digits @ ..] if (1..=6).contains(&digits.len()) => number(digits)? * 10i32.pow(9 - digits.len() as u32),
        _ => return None,
    };
    let time = Time::new(number(&[h1, h2])? as i8, number(&[m1, m2])? as i8, number(&[s1, s2])? as i8, nanoseconds);
    Some(day(date)?.to_datetime(time.ok()?))
}
