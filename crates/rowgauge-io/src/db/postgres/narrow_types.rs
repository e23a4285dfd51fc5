//! Finds the values that PostgreSQL would change in its less usual types, and inside arrays, ranges and composites.

use std::collections::HashSet;

use super::Postgres;
use crate::db::Db;
use crate::db::write::destination::{Mode, NarrowType};
use crate::db::write::exact::ExactValues;
use crate::error::Result;
use crate::row::{Column, Kind, Value};

/// Only PostgreSQL 14 and later have `rngmultitypid`.
const TYPE: &str = "SELECT CASE WHEN typinput = 'array_in'::regproc THEN 'a' ELSE typtype::text END,
        COALESCE(NULLIF(typbasetype, 0), NULLIF(typrelid, 0), (SELECT rngsubtype FROM pg_range r
            WHERE t.oid::text IN (rngtypid::text, to_jsonb(r) ->> 'rngmultitypid')), typelem),
        typtypmod, CASE WHEN typnamespace = 'pg_catalog'::regnamespace THEN format_type(t.oid, \0) END
    FROM pg_type t WHERE t.oid = \0";

const FIELDS: &str = "SELECT atttypid, atttypmod FROM pg_attribute WHERE attrelid = \0 AND attnum > 0 AND NOT attisdropped ORDER BY attnum";

/// The parts of a type that can change a value.
enum Shape {
    Scalar(Column, Option<Casts>),
    Array(Box<Shape>),
    /// A range or a multirange.
    Bounds(Box<Shape>),
    Composite(Vec<Option<Shape>>),
}

/// For a type that only the server can judge: a value must be the same in it as in a type without its limits.
struct Casts {
    narrow: String,
    wide: &'static str,
    /// `5` is five years in an `interval year`, but five seconds where the server reads it without the column.
    numbers_take_unit: bool,
}

/// None for a column whose values [`ExactValues::admit`] judges in full.
pub fn of(db: &Db, column: &Column, oid: &str, modifier: &str, mode: Mode) -> Result<Option<Box<dyn NarrowType>>> {
    let unusual = match column.kind {
        Kind::Other => !["uuid", "json", "jsonb", "enum"].contains(&column.sql_type.as_str()),
        Kind::Decimal => column.limit == Some(0),
        _ => column.sql_type == "name",
    };
    let mut shape = if unusual { Shape::of(db, oid, modifier)? } else { None };
    match &mut shape {
        Some(Shape::Scalar(_, None)) => return Ok(None),
        Some(Shape::Scalar(_, Some(casts))) => {
            casts.numbers_take_unit = casts.wide == "interval" && mode != Mode::Update
        }
        _ => {}
    }
    Ok(shape.map(|shape| Box::new(shape) as _))
}

impl Shape {
    fn of(db: &Db, oid: &str, modifier: &str) -> Result<Option<Shape>> {
        let found = db.strings(TYPE, &[modifier.into(), oid.into()])?.concat();
        let [class, inner, inner_modifier, name] = &found[..] else { return Ok(None) };
        Ok(match class.as_str() {
            "d" => Shape::of(db, inner, inner_modifier)?,
            "a" => Shape::of(db, inner, modifier)?.map(|element| Shape::Array(element.into())),
            "r" | "m" => Shape::of(db, inner, "-1")?.map(|bound| Shape::Bounds(bound.into())),
            "c" => {
                let fields = db.strings(FIELDS, &[inner.as_str().into()])?;
                let fields: Vec<_> =
                    fields.iter().map(|field| Shape::of(db, &field[0], &field[1])).collect::<Result<_>>()?;
                fields.iter().any(Option::is_some).then_some(Shape::Composite(fields))
            }
            "b" if !name.is_empty() => {
                let column = db.describe(&format!("SELECT NULL::{name}"))?.remove(0);
                let wide = match column.sql_type.as_str() {
                    "interval" if modifier != "-1" => Some("interval"),
                    "numeric" if name.contains('-') => Some("numeric"),
                    "char" | "name" => Some("text"),
                    "oid" => Some("bigint"),
                    _ => None,
                };
                let casts = wide.map(|wide| Casts { narrow: name.clone(), wide, numbers_take_unit: false });
                (casts.is_some() || column.limit.is_some() || column.kind == Kind::Date)
                    .then_some(Shape::Scalar(column, casts))
            }
            _ => None,
        })
    }

    /// Judges each scalar in a value, and hands those that only the server can judge to `ask`.
    fn check<'s>(&'s self, text: &str, ask: &mut dyn FnMut(&'s Casts, &str)) -> Result<(), String> {
        let mut each = |shape: &'s Shape, parts: Vec<Option<String>>| {
            parts.iter().flatten().try_for_each(|part| shape.check(part, ask))
        };
        match self {
            // What comes before the first brace gives the dimensions.
            Shape::Array(element) => each(element, split(text.find('{').map_or("", |at| &text[at..]), "{},", "null")),
            Shape::Bounds(bound) => each(bound, split(text, "{}[](),", "empty")),
            Shape::Composite(fields) => {
                let parts = split(text.trim().strip_prefix('(').unwrap_or_default(), COMPOSITE_SEPARATORS, "");
                fields.iter().zip(parts).try_for_each(|pair| match pair {
                    (Some(field), Some(part)) => field.check(&part, ask),
                    _ => Ok(()),
                })
            }
            Shape::Scalar(column, casts) => {
                let first_number = text.trim_start().split_once(['-', '.']).map_or("", |(first, _)| first);
                let year_first = first_number.len() > 2 || first_number.parse::<u8>().is_err();
                if column.kind.has_date() && (text.contains('/') || !year_first) {
                    return Err("write the dates inside it like 2024-12-31".into());
                }
                Postgres.admit(column, text.into())?;
                if let Some(casts) =
                    casts.as_ref().filter(|casts| !casts.numbers_take_unit || text.parse::<i32>().is_err())
                {
                    ask(casts, text);
                }
                Ok(())
            }
        }
    }
}

impl NarrowType for Shape {
    fn find_changed(&self, db: &Db, values: &[Value]) -> Result<Option<(usize, String)>> {
        const QUESTIONS_PER_QUERY: usize = 2000;
        let (mut questions, mut asked) = (Vec::new(), HashSet::new());
        for (place, value) in values.iter().enumerate().filter(|(_, value)| **value != Value::Null) {
            let checked = self.check(&value.to_string(), &mut |casts, text| {
                if asked.insert((&casts.narrow, text.to_owned())) {
                    questions.push((place, casts, text.to_owned()));
                }
            });
            if let Err(reason) = checked {
                return Ok(Some((place, reason)));
            }
        }
        for questions in questions.chunks(QUESTIONS_PER_QUERY) {
            let row = |(number, (_, Casts { narrow, wide, .. }, _)): (usize, &(usize, &Casts, String))| {
                format!("({number}, \0::{narrow}::{wide} <> \0::{wide})")
            };
            let rows = questions.iter().enumerate().map(row).collect::<Vec<_>>().join(", ");
            let texts: Vec<_> = questions.iter().flat_map(|(.., text)| [text.as_str().into(); 2]).collect();
            let sql = format!("SELECT min(column1) FROM (VALUES {rows}) questions WHERE column2");
            if let Some(number) = db.probe(|| db.number(&sql, &texts))? {
                let (place, casts, _) = &questions[number as usize];
                return Ok(Some((*place, format!("the type {} would not keep it as it is", casts.narrow))));
            }
        }
        Ok(None)
    }
}

const COMPOSITE_SEPARATORS: &str = ",)";

/// The parts of an array, range or composite, without their quotes. None for one that is empty or is the word `absent`.
/// Text that is malformed is left for the server to refuse.
fn split(text: &str, separators: &str, absent: &str) -> Vec<Option<String>> {
    let keeps_spaces = separators == COMPOSITE_SEPARATORS;
    let (mut parts, mut part, mut in_quotes) = (Vec::new(), String::new(), false);
    // The length of the part up to its last quoted character, if it has quotes.
    let mut quoted = None;
    let mut characters = text.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            '\\' => {
                part.extend(characters.next());
                quoted = Some(part.len());
            }
            '"' if in_quotes && characters.next_if_eq(&'"').is_some() => part.push('"'),
            '"' => (in_quotes, quoted) = (!in_quotes, Some(part.len())),
            _ if in_quotes => part.push(character),
            _ if separators.contains(character) => {
                if !keeps_spaces {
                    part.truncate(part.trim_ascii_end().len().max(quoted.unwrap_or(0)));
                }
                let present = quoted.take().is_some() || !part.is_empty() && !part.eq_ignore_ascii_case(absent);
                parts.push(Some(std::mem::take(&mut part)).filter(|_| present));
            }
            _ if character.is_ascii_whitespace() && part.is_empty() && !keeps_spaces => {}
            _ => part.push(character),
        }
    }
    parts
}
