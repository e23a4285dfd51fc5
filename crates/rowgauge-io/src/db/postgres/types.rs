//! PostgreSQL's column types.

use tokio_postgres::types::{Kind as TypeKind, Type};

use crate::row::{Column, Kind};

pub fn column(described: &tokio_postgres::Column) -> Column {
    let modifier = u32::try_from(described.type_modifier()).ok();
    let of = described.type_();
    // Of a numeric, the low 11 bits are the scale, which may be negative.
    let scale =
        modifier.map(|modifier| modifier.saturating_sub(4) & 0x7ff).map(|scale| if scale < 0x400 { scale } else { 0 });
    let (kind, limit) = match *of {
        Type::INT2 | Type::INT4 | Type::INT8 => (Kind::Integer, None),
        Type::FLOAT4 => (Kind::Float32, None),
        Type::FLOAT8 => (Kind::Float, None),
        Type::NUMERIC => (Kind::Decimal, scale),
        Type::NUMERIC_ARRAY => (Kind::Other, scale),
        Type::MONEY => (Kind::Other, Some(2)),
        Type::TIMETZ | Type::INTERVAL | Type::TIME_ARRAY | Type::TIMESTAMP_ARRAY | Type::TIMESTAMPTZ_ARRAY => {
            (Kind::Other, Some(modifier.map_or(6, |modifier| (modifier & 0xffff).min(6))))
        }
        Type::NAME => (Kind::Text, Some(63)),
        Type::BOOL => (Kind::Bool, None),
        Type::TEXT | Type::VARCHAR | Type::BPCHAR => (Kind::Text, modifier.map(|modifier| modifier - 4)),
        Type::BYTEA => (Kind::Blob, None),
        Type::DATE => (Kind::Date, None),
        Type::TIME => (Kind::Time, modifier.or(Some(6))),
        Type::TIMESTAMP => (Kind::Timestamp, modifier.or(Some(6))),
        Type::TIMESTAMPTZ => (Kind::Instant, modifier.or(Some(6))),
        _ if of.name() == "citext" => (Kind::Text, None),
        _ => (Kind::Other, None),
    };
    let sql_type = match of.kind() {
        TypeKind::Enum(_) => "enum".to_owned(),
        _ if of.schema() == "pg_catalog" => of.name().to_owned(),
        _ => format!("{}.{}", of.schema(), of.name()),
    };
    Column { sql_type, limit, ..Column::new(described.name(), kind) }
}
