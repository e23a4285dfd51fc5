//! Finds the values that MySQL would change without a warning, in CHAR, BINARY, ENUM and SET.

use crate::db::Db;
use crate::db::write::destination::NarrowType;
use crate::error::Result;
use crate::row::Value;

enum Narrow {
    Char,
    Binary(usize),
    Enum(Vec<String>),
    Set(Vec<String>),
}

/// `declared` is a column's type as the catalog spells it.
pub fn of(declared: &str) -> Option<Box<dyn NarrowType>> {
    let (name, rest) = declared.split_once('(')?;
    Some(Box::new(match name {
        "char" => Narrow::Char,
        "binary" => Narrow::Binary(rest.split(')').next()?.parse().ok()?),
        "enum" => Narrow::Enum(labels(rest)),
        "set" => Narrow::Set(labels(rest)),
        _ => return None,
    }))
}

/// Reads `'a','it''s'`.
fn labels(list: &str) -> Vec<String> {
    let (mut labels, mut characters) = (Vec::new(), list.chars().peekable());
    while characters.any(|character| character == '\'') {
        let mut label = String::new();
        while let Some(character) = characters.next() {
            label.push(match character {
                '\'' if characters.next_if_eq(&'\'').is_none() => break,
                '\\' => match characters.next() {
                    Some('n') => '\n',
                    Some('r') => '\r',
                    Some('0') => '\0',
                    other => other.unwrap_or('\\'),
                },
                other => other,
            });
        }
        labels.push(label);
    }
    labels
}

/// The catalog shows `?` for a character of four bytes, such as an emoji.
fn is_label(label: &str, text: &str) -> bool {
    label == text
        || label.chars().eq(text.chars().map(|character| if character.len_utf8() == 4 { '?' } else { character }))
}

impl Narrow {
    fn why_changed(&self, value: Value) -> Option<String> {
        let mut spelled = Vec::new();
        let bytes = match value {
            Value::Null => return None,
            Value::Text(bytes) | Value::Blob(bytes) => bytes,
            number => {
                number.spell(&mut spelled);
                &spelled
            }
        };
        let text = || String::from_utf8_lossy(bytes);
        match self {
            Narrow::Char => bytes.ends_with(b" ").then(|| "a CHAR column drops the spaces at its end".into()),
            Narrow::Binary(length) => {
                (bytes.len() < *length).then(|| format!("the column would pad it with zeros to {length} bytes"))
            }
            // MySQL would take another case or accent for a label, and a number for a label's position.
            Narrow::Enum(labels) => {
                let text = text();
                (!labels.iter().any(|label| is_label(label, &text)))
                    .then(|| "it is not one of the column's labels".into())
            }
            Narrow::Set(labels) => {
                let mut rest = labels.iter();
                let kept =
                    bytes.is_empty() || text().split(',').all(|member| rest.any(|label| is_label(label, member)));
                (!kept).then(|| {
                    format!("give the column's labels at most once each, in their order: {}", labels.join(","))
                })
            }
        }
    }
}

impl NarrowType for Narrow {
    fn find_changed(&self, _: &Db, values: &[Value]) -> Result<Option<(usize, String)>> {
        Ok(values.iter().enumerate().find_map(|(place, &value)| Some((place, self.why_changed(value)?))))
    }
}
