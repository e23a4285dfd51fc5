//! Writes a spec shaped like a real table. It holds widths and rates, and none of the table's values.

use rowgauge_io::db::source::{KeySearch, Selection, Source};
use rowgauge_io::db::table::Table;
use rowgauge_io::db::{Db, Fetch};
use rowgauge_io::error::Result;
use rowgauge_io::row::number::Decimal;
use rowgauge_io::row::scan::has_any;
use rowgauge_io::row::{Column, Kind, Value};

use super::column::ColumnSpec;

/// Taken from each end of the key, since old and new rows often differ.
const SAMPLE_ROWS: u64 = 5000;
/// Room for 60 million values.
const LEAST_UNIQUE_LENGTH: u32 = 5;

/// What a sample shows of one column.
#[derive(Clone, Default)]
struct Shape {
    nulls: f64,
    empty: f64,
    /// The rest count the values that are neither.
    values: f64,
    bytes: f64,
    shortest: Option<usize>,
    longest: usize,
    whole_digits: f64,
    scale: u64,
    changes: f64,
    last: Vec<u8>,
    integers: f64,
    floats: f64,
    blobs: f64,
    texts: f64,
    uuids: f64,
    awkward: f64,
    documents: f64,
}

impl Shape {
    fn add(&mut self, value: &Value) {
        let mut text = Vec::new();
        value.spell(&mut text);
        let length = if let Value::Blob(bytes) = value { bytes.len() } else { text.len() };
        match value {
            Value::Null => return self.nulls += 1.0,
            Value::Text([]) => return self.empty += 1.0,
            Value::Int(_) => self.integers += 1.0,
            Value::Float(_) => self.floats += 1.0,
            Value::Text(_) => self.texts += 1.0,
            Value::Blob(_) => self.blobs += 1.0,
        }
        self.values += 1.0;
        self.bytes += length as f64;
        (self.shortest, self.longest) =
            (Some(self.shortest.map_or(length, |other| other.min(length))), self.longest.max(length));
        self.whole_digits +=
            text.iter().skip_while(|&&byte| byte == b'-').take_while(|byte| byte.is_ascii_digit()).count() as f64;
        self.scale = self.scale.max(Decimal::parse(&text).map_or(0, |number| number.scale()));
        self.uuids += f64::from(length == 36 && [8, 13, 18, 23].iter().all(|&at| text[at] == b'-'));
        self.awkward += f64::from(!text.is_ascii() || has_any(&text, *b",\"\r\n"));
        let is_json = || serde_json::from_slice::<serde::de::IgnoredAny>(&text).is_ok();
        self.documents += f64::from(matches!(text.first(), Some(b'{' | b'[')) && is_json());
        self.changes += f64::from(text != self.last);
        self.last = text;
    }

    /// SQLite's values tell more than its declared types.
    fn kind(&self, column: &Column) -> Kind {
        let most = |count: f64| count > self.values / 2.0;
        match column.kind {
            _ if most(self.blobs) => Kind::Blob,
            Kind::Bool | Kind::Decimal => column.kind,
            _ if most(self.integers) => Kind::Integer,
            _ if most(self.floats) => Kind::Float,
            Kind::Integer | Kind::Blob if most(self.texts) => Kind::Text,
            kind => kind,
        }
    }

    /// `labels` are those of an enum.
    fn spec(&self, column: &Column, labels: Vec<String>) -> ColumnSpec {
        let rounded = |number: f64| (number * 1000.0).round() / 1000.0;
        let share = |count: f64, of: f64| Some(rounded(count / of)).filter(|&share| share > 0.0);
        let digits = (self.whole_digits / self.values).round().clamp(1.0, 18.0) as u32;
        let mut spec = ColumnSpec {
            name: column.name.clone(),
            null: share(self.nulls, self.nulls + self.empty + self.values),
            ..ColumnSpec::default()
        };
        let mut bound = |digits: u32| {
            spec.min = Some(if digits <= 1 { 0 } else { 10i64.pow(digits - 1) }.into());
            spec.max = Some((10i64.pow(digits.max(1)) - 1).into());
        };
        let kind = match self.kind(column) {
            _ if !labels.is_empty() => {
                spec.values = Some(labels);
                "choice"
            }
            _ if column.sql_type.starts_with("json") || self.values > 0.0 && self.documents == self.values => {
                let filler = "x".repeat(((self.bytes / self.values) as usize).saturating_sub(r#"{"a":""}"#.len()));
                spec.values = Some(vec![format!(r#"{{"a":"{filler}"}}"#)]);
                "choice"
            }
            Kind::Integer => {
                bound(digits);
                "int"
            }
            kind if kind.is_number() && (kind == Kind::Decimal || self.scale <= 6) => {
                let scale = column.limit.map_or(self.scale, u64::from).min(12) as u32;
                bound(digits.min(15 - scale));
                spec.scale = Some(scale);
                "decimal"
            }
            Kind::Float | Kind::Float32 => {
                bound(digits);
                "float"
            }
            Kind::Bool => "bool",
            Kind::Date => "date",
            Kind::Timestamp | Kind::Instant => {
                let seconds_end = if column.kind == Kind::Instant { 23 } else { 20 };
                spec.scale = Some(self.longest.saturating_sub(seconds_end).min(6) as u32).filter(|&digits| digits > 0);
                "timestamp"
            }
            _ if self.values > 0.0 && self.uuids == self.values => "uuid",
            kind => {
                let (shortest, mean) = (self.shortest.unwrap_or(0) as f64, self.bytes / self.values);
                spec.length = Some([shortest as u32, self.longest as u32]);
                // Lengths lean to one end so as to have the sample's mean.
                let skew = (self.longest as f64 + 1.0 - shortest) / (mean + 0.5 - shortest) - 1.0;
                spec.skew = Some(rounded(skew.clamp(0.001, 1e6))).filter(|&skew| skew.is_finite() && skew != 1.0);
                if kind != Kind::Blob {
                    (spec.awkward, spec.empty) =
                        (share(self.awkward, self.values), share(self.empty, self.empty + self.values));
                }
                if kind == Kind::Blob { "blob" } else { "text" }
            }
        };
        ColumnSpec { kind: kind.into(), ..spec }
    }
}

/// Changes a column so that its values never repeat.
fn make_unique(spec: &mut ColumnSpec) {
    match spec.kind.as_str() {
        "uuid" => {}
        "text" | "blob" | "timestamp" => {
            (spec.unique, spec.empty) = (Some(true), None);
            spec.length = spec.length.map(|[shortest, longest]| [shortest, longest.max(LEAST_UNIQUE_LENGTH)]);
        }
        _ => {
            let start = spec.min.as_ref().and_then(toml::Value::as_integer).filter(|&start| start > 1);
            *spec = ColumnSpec {
                name: spec.name.clone(),
                kind: "id".into(),
                start,
                null: spec.null,
                ..ColumnSpec::default()
            };
        }
    }
}

fn sample(db: &Db, table: &Table, name: &str) -> Result<Vec<Shape>> {
    let mut shapes = vec![Shape::default(); table.columns.len()];
    let source = Source::resolve(db, &Selection::table(name), KeySearch::Catalog)?;
    for end in [Some(source.clone()), source.reversed()].into_iter().flatten() {
        let mut rows = 0;
        end.offset_page(SAMPLE_ROWS, 0).fetch(db, Fetch::Stream, source.columns(), &mut |row| {
            shapes.iter_mut().zip(row).for_each(|(shape, value)| shape.add(value));
            rows += 1;
            Ok(())
        })?;
        if rows < SAMPLE_ROWS {
            break;
        }
    }
    Ok(shapes)
}

/// The spec, and the table's own name.
pub fn spec_for(db: &Db, name: &str) -> Result<(String, String)> {
    let table = Table::open(db, name)?;
    let shapes = sample(db, &table, name)?;
    let spec_of = |(column, shape): (_, &Shape)| Ok(shape.spec(column, db.engine().labels(db, &table, column)?));
    let mut columns = table.columns.iter().zip(&shapes).map(spec_of).collect::<Result<Vec<_>>>()?;
    let key = table.key().unwrap_or_default();
    key.iter().for_each(|&at| columns[at].null = None);
    match *key {
        [] => {}
        [only] => make_unique(&mut columns[only]),
        [first, .., last] => {
            let group = (shapes[first].values / shapes[first].changes).round().max(1.0) as u64;
            [first, last].into_iter().for_each(|at| make_unique(&mut columns[at]));
            key[..key.len() - 1].iter().for_each(|&at| columns[at].repeat = Some(group));
            columns[last].cycle = Some(group);
        }
    }
    let holds_key = |places: &[usize]| !key.is_empty() && key.iter().all(|at| places.contains(at));
    for index in table.indexes.iter().filter(|index| index.unique && !holds_key(&index.columns)) {
        // One column that never repeats makes the whole index unique.
        let free = index.columns.iter().filter(|at| !key.contains(at));
        if let Some(&at) = free.max_by_key(|&&at| (columns[at].kind != "choice", shapes[at].changes as u64)) {
            make_unique(&mut columns[at]);
        }
    }
    let names = |places: &[usize]| {
        toml::Value::from(places.iter().map(|&at| table.columns[at].name.clone()).collect::<Vec<_>>())
    };
    let indexes: Vec<_> =
        table.indexes.iter().filter(|index| index.columns != key).map(|index| names(&index.columns)).collect();
    let mut spec = format!("[[table]]\nname = {}\nrows = \"N\"\n", toml::Value::from(table.name.as_str()));
    if !key.is_empty() {
        spec += &format!("key = {}\n", names(key));
    }
    if !indexes.is_empty() {
        spec += &format!("indexes = {}\n", toml::Value::from(indexes));
    }
    spec += "columns = [\n";
    for column in &columns {
        let mut inline = String::new();
        serde::Serialize::serialize(column, toml::ser::ValueSerializer::new(&mut inline)).expect("a column is a table");
        spec += &format!("  {inline},\n");
    }
    Ok((
        format!(
            "# Shaped like a real table by `rowgauge init`. It holds none of that table's values.\n\
             # For its exact types, constraints and related tables, use `rowgauge init --grow URL`.\n\n{spec}]\n"
        ),
        table.name,
    ))
}
