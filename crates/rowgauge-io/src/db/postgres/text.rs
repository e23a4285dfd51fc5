//! PostgreSQL's text forms: literals going in, values and COPY lines coming out.

use std::borrow::Cow;

use crate::db::connection::row_builder::RowBuilder;
use crate::error::{Error, Result, refuse};
use crate::row::{Column, EachRow, Kind, Value, push_hex, push_unhexed};

/// Writes each parameter in as a literal without a type, so that the server reads it as the column's own type.
pub fn with_literals<'a>(sql: &'a str, params: &[Value]) -> Result<Cow<'a, str>> {
    if sql.matches('\0').count() != params.len() {
        refuse!("the statement and its values do not match; mark each value with ? or with $1, $2 and so on");
    }
    if params.is_empty() {
        return Ok(sql.into());
    }
    let mut out = Vec::with_capacity(sql.len() + params.iter().map(|param| param.byte_len() + 12).sum::<usize>());
    let mut params = params.iter();
    for piece in sql.split('\0') {
        out.extend_from_slice(piece.as_bytes());
        match params.next() {
            None => {}
            Some(Value::Null) => out.extend_from_slice(b"NULL"),
            Some(value) => {
                // E'' means the same whatever standard_conforming_strings says.
                out.extend_from_slice(b"E'");
                match value {
                    Value::Text(text) => text.iter().for_each(|&byte| {
                        out.extend(std::iter::repeat_n(byte, if matches!(byte, b'\'' | b'\\') { 2 } else { 1 }));
                    }),
                    Value::Blob(bytes) => push_escaped_blob(bytes, &mut out),
                    number => number.spell(&mut out),
                }
                out.push(b'\'');
            }
        }
    }
    match String::from_utf8(out) {
        Ok(sql) if !sql.contains('\0') => Ok(sql.into()),
        _ => Err(Error::rejected("PostgreSQL's text must be UTF-8 without NUL bytes")),
    }
}

pub fn push_escaped_blob(bytes: &[u8], out: &mut Vec<u8>) {
    out.extend_from_slice(b"\\\\x");
    push_hex(bytes, out);
}

/// A value that came as the server's text. `scratch` is for decoding.
#[inline]
pub fn value<'a>(text: Option<&'a [u8]>, column: Option<&Column>, scratch: &'a mut Vec<u8>) -> Value<'a> {
    let Some(text) = text else { return Value::Null };
    match column.map(|column| column.kind) {
        Some(Kind::Integer) => Value::Text(text).as_i64().map_or(Value::Text(text), Value::Int),
        Some(Kind::Blob) if push_unhexed(text, scratch) => Value::Blob(scratch),
        _ => Value::Text(text),
    }
}

/// Hands over one line of COPY's text format.
pub fn emit_copy_line(row: &mut RowBuilder, line: &[u8], columns: &[Column], each: &mut EachRow) -> Result<()> {
    let mut fields = line.strip_suffix(b"\n").unwrap_or(line).split(|&byte| byte == b'\t');
    let field = |place: usize, scratch| {
        let column = &columns[place];
        Ok(match fields.next().ok_or_else(columns_changed)? {
            b"\\N" => Value::Null,
            // The backslash of its `\x` is its only escape.
            [b'\\', hex @ ..] if column.kind == Kind::Blob => value(Some(hex), Some(column), scratch),
            field if field.contains(&b'\\') => Value::Text(unescape(field, scratch)),
            field => value(Some(field), Some(column), scratch),
        })
    };
    row.emit(columns.len(), field, each)
}

pub fn columns_changed() -> Error {
    Error::unavailable("the columns changed while they were being read")
}

fn unescape<'a>(field: &[u8], out: &'a mut Vec<u8>) -> &'a [u8] {
    let mut bytes = field.iter().copied();
    while let Some(byte) = bytes.next() {
        out.push(match (byte == b'\\').then(|| bytes.next()).flatten() {
            None => byte,
            Some(b'b') => 0x08,
            Some(b'f') => 0x0c,
            Some(b'n') => b'\n',
            Some(b'r') => b'\r',
            Some(b't') => b'\t',
            Some(b'v') => 0x0b,
            Some(other) => other,
        });
    }
    out
}
