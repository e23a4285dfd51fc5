//! Rows, from a query or from files, reduced to a few numbers that differ if any row does.

use std::io::{self, BufRead};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rowgauge_io::csv::records::{Record, Records};
use rowgauge_io::csv::{iso_in_utc, truth};
use rowgauge_io::db::paging::Sql;
use rowgauge_io::db::{Db, DbUrl, Fetch};
use rowgauge_io::error::{OnPath, Result, refuse};
use rowgauge_io::files::checksum::{hash_of, read_buffered};
use rowgauge_io::interrupt;
use rowgauge_io::row::number::Decimal;
use rowgauge_io::row::{Column, EachRow, Kind, Value, push_unhexed, recycle};
use twox_hash::XxHash3_128;

#[derive(Clone)]
pub struct RowSet {
    pub columns: Vec<Column>,
    pub place: Place,
}

#[derive(Clone)]
pub enum Place {
    /// With its timeout, if it has one.
    Query(DbUrl, Sql, Option<Duration>),
    /// `ours` files must be in our own dialect to the letter. Others may lack the header and differ in form.
    Csv { files: Vec<PathBuf>, ours: bool },
}

/// Each sum wraps, and so ignores the order of the rows.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Digest {
    pub rows: u64,
    /// Of the values by their column's type: `1.50` is `1.5`, and NULL is an empty field.
    pub by_type: u128,
    /// Of the values as they are spelled.
    pub exact: u128,
    /// Changes if two rows change places.
    pub order: u128,
    pub bytes: u64,
}

impl Digest {
    pub fn shown(&self) -> String {
        format!("{:032x}", self.by_type.wrapping_add(self.rows.into()))
    }
}

#[derive(Default)]
pub struct RowHasher {
    by_type: Vec<u8>,
    exact: Vec<u8>,
}

/// Appends what `write` adds, after its length.
fn length_prefixed(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len() + 4;
    out.extend_from_slice(&[0; 4]);
    write(out);
    let length = (out.len() - start) as u32;
    out[start - 4..start].copy_from_slice(&length.to_le_bytes());
}

impl RowHasher {
    /// The row's hash by type, and its exact one.
    pub fn hash(&mut self, columns: &[Column], row: &[Value]) -> (u128, u128) {
        self.by_type.clear();
        self.exact.clear();
        for (column, value) in columns.iter().zip(row) {
            let start = self.exact.len() + 4;
            length_prefixed(&mut self.exact, |out| value.spell(out));
            length_prefixed(&mut self.by_type, |out| push_by_type(out, column.kind, value, &self.exact[start..]));
            self.exact.push(u8::from(*value == Value::Null));
        }
        (XxHash3_128::oneshot(&self.by_type), XxHash3_128::oneshot(&self.exact))
    }
}

fn push_by_type(out: &mut Vec<u8>, kind: Kind, value: &Value, spelled: &[u8]) {
    let text = || str::from_utf8(spelled).ok();
    let mut push_float =
        |number: f64| out.extend_from_slice(&if number.is_nan() { f64::NAN } else { number + 0.0 }.to_le_bytes());
    match (kind, *value) {
        // Not by way of its spelling, so that a fault in that shows.
        (Kind::Float, Value::Float(number)) => push_float(number),
        (Kind::Float, _) if let Some(number) = text().and_then(|text| text.parse().ok()) => push_float(number),
        (Kind::Float32, _) if let Some(number) = text().and_then(|text| text.parse::<f32>().ok()) => {
            push_float(number.into())
        }
        (Kind::Bool, _) if let Some(truth) = text().and_then(truth) => out.push(b'0' + u8::from(truth)),
        (Kind::Integer | Kind::Decimal | Kind::Any, _) if let Some(number) = Decimal::parse(spelled) => {
            number.push_canonical(out)
        }
        (Kind::Date | Kind::Timestamp | Kind::Instant, _) if let Some(moment) = text().and_then(iso_in_utc) => {
            out.extend_from_slice(&moment.duration_since(jiff::civil::DateTime::ZERO).as_nanos().to_le_bytes());
        }
        (Kind::Blob | Kind::Any, _) if push_unhexed(spelled, out) => {}
        _ => out.extend_from_slice(spelled),
    }
}

fn open(output: &Path) -> Result<impl BufRead> {
    if !output.exists() {
        refuse!("it wrote no file");
    }
    read_buffered(output)
}

impl RowSet {
    pub fn each(&self, each: &mut EachRow) -> Result<()> {
        let mut each = |row: &[Value]| interrupt::check().and_then(|()| each(row));
        match &self.place {
            Place::Query(url, sql, timeout) => {
                sql.fetch(&Db::read_within(url, *timeout)?, Fetch::Stream, &self.columns, &mut each)
            }
            Place::Csv { files, ours } => files.iter().try_for_each(|file| {
                let mut input = open(file)?;
                if !ours && input.fill_buf().on("read", file)?.starts_with("\u{feff}".as_bytes()) {
                    input.consume(3);
                }
                self.each_record(Records::new(input, b',', 1), *ours, &mut each)
            }),
        }
    }

    fn each_record(&self, mut records: Records<impl BufRead>, ours: bool, each: &mut EachRow) -> Result<()> {
        let (mut record, mut spare) = (Record::default(), Vec::new());
        while records.read(&mut record)? {
            if !ours && record.width() < self.columns.len().min(2) && record.text().is_empty() {
                continue;
            }
            if record.width() != self.columns.len() {
                refuse!(
                    "line {} of its output has {} fields, and the source has {} columns",
                    record.line,
                    record.width(),
                    self.columns.len()
                );
            }
            if record.line == 1 && self.is_header(&record, ours)? {
                continue;
            }
            let mut row = recycle(spare);
            row.extend(record.fields().map(|field| {
                if field.text.is_empty() && !field.quoted { Value::Null } else { Value::Text(field.text) }
            }));
            each(&row)?;
            spare = recycle(row);
        }
        Ok(())
    }

    /// A first line is a header if it has the columns' names, or words where a number belongs.
    fn is_header(&self, record: &Record, ours: bool) -> Result<bool> {
        let fields = || record.fields().map(|field| field.text).zip(&self.columns);
        let named = fields().all(|(text, column)| text.eq_ignore_ascii_case(column.name.as_bytes()));
        if ours && !named {
            refuse!("its output does not start with the header");
        }
        let is_word = |text: &[u8]| !text.is_empty() && String::from_utf8_lossy(text).parse::<f64>().is_err();
        Ok(named || fields().any(|(_, column)| column.kind.is_number()) && fields().all(|(text, _)| is_word(text)))
    }

    /// Something that is the same only for the very same bytes or values, in the same order. It costs far less than a digest.
    pub fn identity(&self) -> Result<String> {
        if let Place::Csv { files, ours } = &self.place {
            let hash = |file: &PathBuf| Ok(hash_of(open(file)?, io::sink())?.1);
            return files.iter().map(hash).chain([Ok(ours.to_string())]).collect();
        }
        let (mut hasher, mut tagged) = (XxHash3_128::new(), Vec::new());
        self.each(&mut |row| {
            row.iter().for_each(|value| value.push_tagged(&mut tagged));
            if tagged.len() >= 16 * 1024 {
                hasher.write(tagged.drain(..).as_slice());
            }
            Ok(())
        })?;
        hasher.write(&tagged);
        Ok(hasher.finish_128().to_string())
    }

    pub fn digest(&self) -> Result<Digest> {
        const ODD: u128 = 0x2360_ed05_1fc6_5da4_4385_df64_9fcc_f645;
        let (mut digest, mut hasher) = (Digest::default(), RowHasher::default());
        self.each(&mut |row| {
            let (by_type, exact) = hasher.hash(&self.columns, row);
            digest = Digest {
                rows: digest.rows + 1,
                by_type: digest.by_type.wrapping_add(by_type),
                exact: digest.exact.wrapping_add(exact),
                order: digest.order.wrapping_mul(ODD).wrapping_add(by_type),
                bytes: digest.bytes + (hasher.exact.len() - 4 * row.len()) as u64,
            };
            Ok(())
        })?;
        Ok(digest)
    }
}
