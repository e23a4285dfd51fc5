//! MySQL's column types, and values to and from its binary protocol. The text protocol would round a FLOAT.

use mysql::consts::ColumnFlags;
use mysql::consts::ColumnType::*;

use crate::row::calendar::{push_date, push_fraction, push_time};
use crate::row::{Column, Kind, Value};

const BINARY_CHARACTER_SET: u16 = 63;
/// What MySQL reports for a value with no fixed number of decimals, and more.
const NO_FIXED_DECIMALS: u8 = 31;

fn kind_of(column: &mysql::Column) -> (Kind, &'static str) {
    let flagged = |flag| column.flags().contains(flag);
    match column.column_type() {
        MYSQL_TYPE_LONGLONG if flagged(ColumnFlags::UNSIGNED_FLAG) => (Kind::Integer, "bigint unsigned"),
        MYSQL_TYPE_TINY if column.column_length() == 1 => (Kind::Bool, "tinyint(1)"),
        MYSQL_TYPE_TINY | MYSQL_TYPE_SHORT | MYSQL_TYPE_INT24 | MYSQL_TYPE_LONG | MYSQL_TYPE_LONGLONG => {
            (Kind::Integer, "integer")
        }
        MYSQL_TYPE_YEAR => (Kind::Integer, "year"),
        MYSQL_TYPE_BIT => (Kind::Integer, "bit"),
        MYSQL_TYPE_FLOAT => (Kind::Float32, "float"),
        MYSQL_TYPE_DOUBLE => (Kind::Float, "double"),
        MYSQL_TYPE_DECIMAL | MYSQL_TYPE_NEWDECIMAL => (Kind::Decimal, "decimal"),
        MYSQL_TYPE_DATE | MYSQL_TYPE_NEWDATE => (Kind::Date, "date"),
        MYSQL_TYPE_TIME => (Kind::Time, "time"),
        MYSQL_TYPE_DATETIME => (Kind::Timestamp, "datetime"),
        MYSQL_TYPE_TIMESTAMP => (Kind::Instant, "timestamp"),
        MYSQL_TYPE_JSON => (Kind::Text, "json"),
        _ if flagged(ColumnFlags::ENUM_FLAG) => (Kind::Text, "enum"),
        _ if flagged(ColumnFlags::SET_FLAG) => (Kind::Text, "set"),
        _ if column.character_set() == BINARY_CHARACTER_SET => (Kind::Blob, "blob"),
        _ => (Kind::Text, "text"),
    }
}

pub fn describe(column: &mysql::Column) -> Column {
    let (kind, sql_type) = kind_of(column);
    let has_decimals = !matches!(kind, Kind::Text | Kind::Blob | Kind::Date) && column.decimals() < NO_FIXED_DECIMALS;
    let limit = has_decimals.then(|| column.decimals().into());
    Column { sql_type: sql_type.to_owned(), limit, ..Column::new(column.name_str(), kind) }
}

fn spelled<'a>(text: &str, out: &'a mut Vec<u8>) -> Value<'a> {
    out.extend_from_slice(text.as_bytes());
    Value::Text(out)
}

fn unsigned(number: u64, out: &mut Vec<u8>) -> Value<'_> {
    i64::try_from(number).map_or_else(|_| spelled(itoa::Buffer::new().format(number), out), Value::Int)
}

/// `out` is for a value that has to be spelled.
#[inline]
pub fn value<'a>(fetched: &'a mysql::Value, column: &Column, out: &'a mut Vec<u8>) -> Value<'a> {
    let digits = column.limit.map(|digits| digits.min(6) as usize);
    match *fetched {
        mysql::Value::NULL => Value::Null,
        mysql::Value::Int(number) => Value::Int(number),
        mysql::Value::UInt(number) => unsigned(number, out),
        mysql::Value::Float(number) => spelled(zmij::Buffer::new().format(number), out),
        mysql::Value::Double(number) => Value::Float(number),
        mysql::Value::Bytes(ref bytes) => match column.kind {
            Kind::Integer => unsigned(bytes.iter().fold(0, |bits, &byte| bits << 8 | u64::from(byte)), out),
            Kind::Blob => Value::Blob(bytes),
            _ => Value::Text(bytes),
        },
        mysql::Value::Date(year, month, day, hour, minute, second, micros) => {
            push_date(out, year.into(), month.into(), day.into());
            if column.kind != Kind::Date {
                out.push(b' ');
                push_time(out, seconds(0, hour, minute, second));
                push_fraction(out, micros, digits);
            }
            Value::Text(out)
        }
        mysql::Value::Time(negative, days, hour, minute, second, micros) => {
            out.extend(negative.then_some(b'-'));
            push_time(out, seconds(days, hour, minute, second));
            push_fraction(out, micros, digits);
            Value::Text(out)
        }
    }
}

fn seconds(days: u32, hour: u8, minute: u8, second: u8) -> u32 {
    ((days * 24 + u32::from(hour)) * 60 + u32::from(minute)) * 60 + u32::from(second)
}

pub fn parameters(params: &[Value]) -> mysql::Params {
    let parameter = |value: &Value| match *value {
        Value::Null => mysql::Value::NULL,
        Value::Int(number) => mysql::Value::Int(number),
        Value::Float(number) => mysql::Value::Double(number),
        Value::Text(bytes) | Value::Blob(bytes) => mysql::Value::Bytes(bytes.to_vec()),
    };
    params.iter().map(parameter).collect::<Vec<_>>().into()
}
