//! Values, columns, and the two traits that rows travel between.

pub mod calendar;
pub mod number;
pub mod page;
pub mod scan;

use serde::{Deserialize, Serialize};

use crate::error::{Result, refuse, unknown};

/// Tells a profile to charge what this module allocates to its caller.
pub const FILE: &str = file!();

/// One value, borrowed from whoever is reading it.
///
/// What has no variant of its own (a decimal, a timestamp, a range) is `Text`, spelled as the database spells it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    /// SQL's NULL.
    Null,
    /// A whole number.
    Int(i64),
    /// A 64-bit float.
    Float(f64),
    /// Text. It is bytes because SQLite does not insist on UTF-8.
    Text(&'a [u8]),
    /// Binary data.
    Blob(&'a [u8]),
}

impl<'a> Value<'a> {
    /// The value as a whole number, if it is one or spells one.
    pub fn as_i64(&self) -> Option<i64> {
        match *self {
            Value::Int(number) => Some(number),
            _ => self.as_str()?.parse().ok(),
        }
    }

    /// The value as a string, if it is text in UTF-8.
    pub fn as_str(&self) -> Option<&'a str> {
        match *self {
            Value::Text(bytes) => str::from_utf8(bytes).ok(),
            _ => None,
        }
    }

    /// Appends the value as our CSV spells it, before quoting. NULL appends nothing.
    #[inline(always)]
    pub fn spell(&self, out: &mut Vec<u8>) {
        match *self {
            Value::Null => {}
            Value::Int(number) => out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes()),
            Value::Float(number) => out.extend_from_slice(zmij::Buffer::new().format(number).as_bytes()),
            Value::Text(bytes) => out.extend_from_slice(bytes),
            Value::Blob(bytes) => {
                out.extend_from_slice(b"\\x");
                push_hex(bytes, out);
            }
        }
    }

    /// Appends a tag and eight bytes: the number itself, or the length of the bytes that follow.
    #[inline]
    #[doc(hidden)]
    pub fn push_tagged(&self, out: &mut Vec<u8>) {
        let (tag, word, rest) = match *self {
            Value::Null => (b'n', 0, &[][..]),
            Value::Int(number) => (b'i', number as u64, &[][..]),
            Value::Float(number) => (b'f', number.to_bits(), &[][..]),
            Value::Text(text) => (b't', text.len() as u64, text),
            Value::Blob(blob) => (b'b', blob.len() as u64, blob),
        };
        out.push(tag);
        out.extend_from_slice(&word.to_le_bytes());
        out.extend_from_slice(rest);
    }

    /// Takes a value that `push_tagged` wrote off the start of `bytes`.
    pub(crate) fn take_tagged(bytes: &mut &'a [u8]) -> Option<Value<'a>> {
        let tag = *bytes.split_off_first()?;
        let word = u64::from_le_bytes(bytes.split_off(..8)?.try_into().ok()?);
        Some(match tag {
            b'n' => Value::Null,
            b'i' => Value::Int(word as i64),
            b'f' => Value::Float(f64::from_bits(word)),
            b't' => Value::Text(bytes.split_off(..word as usize)?),
            b'b' => Value::Blob(bytes.split_off(..word as usize)?),
            _ => return None,
        })
    }

    /// The bytes of text or blob that the value holds.
    #[doc(hidden)]
    pub fn byte_len(&self) -> usize {
        match self {
            Value::Text(bytes) | Value::Blob(bytes) => bytes.len(),
            _ => 0,
        }
    }

    /// The start of the value, quoted, for a message.
    #[doc(hidden)]
    pub fn excerpt(&self) -> String {
        const CHARS: usize = 60;
        match self {
            Value::Null => "NULL".to_owned(),
            Value::Int(_) | Value::Float(_) => self.to_string(),
            _ => {
                let text = self.to_string();
                let start: String = text.chars().take(CHARS).collect();
                format!("{start:?}{}", if start.len() < text.len() { "…" } else { "" })
            }
        }
    }
}

impl std::fmt::Display for Value<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut spelled = Vec::new();
        self.spell(&mut spelled);
        formatter.write_str(&String::from_utf8_lossy(&spelled))
    }
}

impl<'a> From<&'a str> for Value<'a> {
    fn from(text: &'a str) -> Self {
        Value::Text(text.as_bytes())
    }
}

macro_rules! value_from {
    ($($from:ty => $variant:ident,)*) => {$(
        impl<'a> From<$from> for Value<'a> {
            fn from(value: $from) -> Self {
                Value::$variant(value.into())
            }
        }
    )*};
}
value_from!(i64 => Int, i32 => Int, u32 => Int, bool => Int, f64 => Float, &'a [u8] => Blob,);

impl<'a> From<&'a String> for Value<'a> {
    fn from(text: &'a String) -> Self {
        text.as_str().into()
    }
}

impl<'a, T: Into<Value<'a>>> From<Option<T>> for Value<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Value::Null, Into::into)
    }
}

pub(crate) fn push_hex(bytes: &[u8], out: &mut Vec<u8>) {
    let start = out.len();
    out.resize(start + 2 * bytes.len(), 0);
    const_hex::encode_to_slice(bytes, &mut out[start..]).expect("two digits for each byte");
}

/// Appends sixteen bytes as a UUID is spelled.
pub fn push_uuid(bytes: &[u8; 16], out: &mut Vec<u8>) {
    for group in [0..4, 4..6, 6..8, 8..10, 10..16] {
        push_hex(&bytes[group], out);
        out.push(b'-');
    }
    out.pop();
}

/// Appends the bytes that `\x0a1b` spells. False if `text` is not of that form.
pub fn push_unhexed(text: &[u8], out: &mut Vec<u8>) -> bool {
    let Some(digits) = text.strip_prefix(b"\\x") else { return false };
    let start = out.len();
    out.resize(start + digits.len() / 2, 0);
    let decoded = const_hex::decode_to_slice(digits, &mut out[start..]).is_ok();
    if !decoded {
        out.truncate(start);
    }
    decoded
}

/// A [`Value`] that owns its bytes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum OwnedValue {
    /// SQL's NULL.
    Null,
    /// A whole number.
    Int(i64),
    /// A 64-bit float.
    Float(#[serde(with = "float_bits")] f64),
    /// Text.
    Text(Vec<u8>),
    /// Binary data.
    Blob(Vec<u8>),
}

/// JSON has no infinity, and a key may be one.
mod float_bits {
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(number: &f64, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_u64(number.to_bits())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
        u64::deserialize(deserializer).map(f64::from_bits)
    }
}

impl OwnedValue {
    /// Lends the value.
    pub fn value(&self) -> Value<'_> {
        match self {
            OwnedValue::Null => Value::Null,
            OwnedValue::Int(number) => Value::Int(*number),
            OwnedValue::Float(number) => Value::Float(*number),
            OwnedValue::Text(bytes) => Value::Text(bytes),
            OwnedValue::Blob(bytes) => Value::Blob(bytes),
        }
    }
}

impl From<Value<'_>> for OwnedValue {
    fn from(value: Value<'_>) -> Self {
        match value {
            Value::Null => OwnedValue::Null,
            Value::Int(number) => OwnedValue::Int(number),
            Value::Float(number) => OwnedValue::Float(number),
            Value::Text(bytes) => OwnedValue::Text(bytes.to_vec()),
            Value::Blob(bytes) => OwnedValue::Blob(bytes.to_vec()),
        }
    }
}

pub fn owned(row: &[Value]) -> Vec<OwnedValue> {
    row.iter().map(|&value| value.into()).collect()
}

pub fn borrowed(row: &[OwnedValue]) -> Vec<Value<'_>> {
    row.iter().map(OwnedValue::value).collect()
}

/// Empties a row and frees it from its lifetime, keeping its allocation for the next.
#[inline]
pub fn recycle<'new>(mut row: Vec<Value<'_>>) -> Vec<Value<'new>> {
    row.clear();
    row.into_iter().map(|_| Value::Null).collect()
}

/// What a column holds, as far as reading and comparing its values goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Kind {
    /// Whole numbers.
    Integer,
    /// 64-bit floats.
    Float,
    /// 32-bit floats.
    Float32,
    /// Exact decimals.
    Decimal,
    /// True or false.
    Bool,
    /// Text.
    Text,
    /// Binary data.
    Blob,
    /// A day.
    Date,
    /// A time of day.
    Time,
    /// A day and a time, in no zone.
    Timestamp,
    /// A moment, which rowgauge spells in UTC.
    Instant,
    /// A SQLite column with no declared type.
    Any,
    /// A type that only the server understands. Its values travel as the server's text.
    Other,
}

impl Kind {
    #[doc(hidden)]
    pub fn is_number(self) -> bool {
        matches!(self, Kind::Integer | Kind::Float | Kind::Float32 | Kind::Decimal)
    }

    pub(crate) fn has_date(self) -> bool {
        matches!(self, Kind::Date | Kind::Timestamp | Kind::Instant)
    }
}

/// A column of a table, a query or a file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Column {
    /// Its name.
    pub name: String,
    /// What it holds.
    pub kind: Kind,
    /// The database's own name for its type. Empty where there is none.
    pub sql_type: String,
    /// Whether it may hold NULL.
    pub nullable: bool,
    /// The most that it keeps: digits after the point for numbers and times, characters for text.
    pub limit: Option<u32>,
    /// Whether the database computes it, so that it cannot be written.
    pub generated: bool,
}

impl Column {
    /// A column for a reader of your own.
    pub fn new(name: impl Into<String>, kind: Kind) -> Column {
        Column { name: name.into(), kind, sql_type: String::new(), nullable: true, limit: None, generated: false }
    }
}

/// Finds a column by its exact name, or else by one that differs only in case and padding.
pub(crate) fn find_column(columns: &[Column], name: &str) -> Result<usize> {
    let loose = |name: &str| name.trim().to_lowercase();
    let matching = |matches: &dyn Fn(&str) -> bool| -> Vec<usize> {
        (0..columns.len()).filter(|&index| matches(&columns[index].name)).collect()
    };
    let mut found = matching(&|other| other == name);
    if found.is_empty() {
        found = matching(&|other| loose(other) == loose(name));
    }
    match found[..] {
        [index] => Ok(index),
        [] => Err(unknown("column", name, columns.iter().map(|column| &column.name))),
        _ => refuse!("`{name}` is ambiguous: {} columns have that name", found.len()),
    }
}

/// Receives rows one by one. An error stops the reader, which returns it.
pub type EachRow<'f> = dyn FnMut(&[Value<'_>]) -> Result<()> + 'f;

/// A source of rows.
///
/// ```
/// # use rowgauge_io::*;
/// struct Numbers([Column; 1]);
/// impl Reader for Numbers {
///     fn columns(&self) -> &[Column] { &self.0 }
///     fn read(&mut self, each: &mut EachRow) -> Result<()> { (1..=3).try_for_each(|n| each(&[Value::Int(n)])) }
/// }
/// Transfer::from(Numbers([Column::new("n", Kind::Integer)])).to(&mut CsvWriter::new(std::io::stdout()))?;
/// # Ok::<(), Error>(())
/// ```
pub trait Reader {
    /// The columns of every row.
    fn columns(&self) -> &[Column];

    /// Hands each row to `each`. Returns `Ok` only after the last: ending early is an error.
    fn read(&mut self, each: &mut EachRow) -> Result<()>;
}

/// A destination for rows.
///
/// ```
/// # use rowgauge_io::*;
/// # let (_folder, db) = example_shop()?;
/// struct Print;
/// impl Writer for Print {
///     fn begin(&mut self, _: &[Column]) -> Result<()> { Ok(()) }
///     fn write(&mut self, row: &[Value]) -> Result<()> { Ok(println!("{row:?}")) }
///     fn finish(&mut self) -> Result<()> { Ok(()) }
/// }
/// Transfer::from(Cursor::new(&db, &Source::open(&db, &Selection::table("people"))?)).to(&mut Print)?;
/// # Ok::<(), Error>(())
/// ```
pub trait Writer {
    /// Called once, before the first row.
    fn begin(&mut self, columns: &[Column]) -> Result<()>;

    /// Takes one row.
    fn write(&mut self, row: &[Value]) -> Result<()>;

    /// Called once, after the last row. A writer that is dropped without it has failed.
    fn finish(&mut self) -> Result<()>;
}

impl<R: Reader + ?Sized> Reader for Box<R> {
    fn columns(&self) -> &[Column] {
        (**self).columns()
    }

    fn read(&mut self, each: &mut EachRow) -> Result<()> {
        (**self).read(each)
    }
}
