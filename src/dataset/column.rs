//! One column of a spec: its settings, checked, and turned into a definition and a generator.

use rowgauge_io::csv::iso_in_utc;
use rowgauge_io::db::ddl::{ColumnDef, SqlType};
use rowgauge_io::error::{Error, Result, refuse, unknown};
use serde::{Deserialize, Serialize};

use super::generator::{Generator, Pick, Values};
use super::spec::{check_name, find_table};
use super::{Rows, TablePlan};

const MAX_LENGTH: u32 = 64 << 20;
/// The characters that make a unique text unique, unless it is shorter.
pub const UNIQUE_PREFIX: u32 = 8;

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ColumnSpec {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub table: Option<String>,
    pub start: Option<i64>,
    pub gap: Option<u32>,
    pub values: Option<Vec<String>>,
    pub length: Option<[u32; 2]>,
    pub scale: Option<u32>,
    pub min: Option<toml::Value>,
    pub max: Option<toml::Value>,
    pub skew: Option<f64>,
    pub unique: Option<bool>,
    pub repeat: Option<u64>,
    pub cycle: Option<u64>,
    pub awkward: Option<f64>,
    pub empty: Option<f64>,
    pub null: Option<f64>,
}

/// Each type, with the settings that it takes besides `null`, `repeat` and `cycle`.
const TYPES: [(&str, &[&str]); 14] = [
    ("id", &["start", "gap"]),
    ("uuid", &[]),
    ("ref", &["table", "skew", "unique"]),
    ("int", &["min", "max", "skew"]),
    ("float", &["min", "max", "skew"]),
    ("decimal", &["min", "max", "skew", "scale"]),
    ("bool", &[]),
    ("date", &["min", "max", "skew"]),
    ("timestamp", &["min", "max", "skew", "scale", "unique"]),
    ("name", &[]),
    ("email", &[]),
    ("choice", &["values", "skew"]),
    ("text", &["length", "skew", "unique", "awkward", "empty"]),
    ("blob", &["length", "skew", "unique"]),
];

fn rate(name: &str, rate: Option<f64>) -> Result<f64> {
    Some(rate.unwrap_or(0.0))
        .filter(|rate| (0.0..=1.0).contains(rate))
        .ok_or_else(|| Error::input(format!("{name} is a share from 0 to 1")))
}

impl ColumnSpec {
    pub(super) fn plan(&self, table: &TablePlan, earlier: &[TablePlan]) -> Result<(ColumnDef, Generator)> {
        check_name(&self.name)?;
        let Some(&(kind, allowed)) = TYPES.iter().find(|(kind, _)| kind.eq_ignore_ascii_case(self.kind.trim())) else {
            return Err(unknown("type", &self.kind, TYPES.map(|(kind, _)| kind)));
        };
        let given = toml::Table::try_from(self).expect("a column is a table");
        let takes = |setting: &&String| {
            ["name", "type", "null", "repeat", "cycle"].iter().chain(allowed).any(|known| known == setting)
        };
        if let Some(setting) = given.keys().find(|setting| !takes(setting)) {
            refuse!("the type `{kind}` takes no `{setting}`");
        }
        let pick = match (self.repeat, self.cycle) {
            (None, None) => Pick::Row,
            (Some(times @ 1..), None) => Pick::Repeat(times),
            (None, Some(length @ 1..)) => Pick::Cycle(length),
            _ => refuse!("give either `repeat` or `cycle`, at least 1"),
        };
        let skew = self.skew.unwrap_or(1.0);
        if !(0.001..=1e6).contains(&skew) {
            refuse!("skew is a positive number: 1 is even, and more favours the low end");
        }
        let mut references = None;
        let (sql_type, values) = match kind {
            "ref" => {
                let (sql_type, values, target) = self.reference(table, earlier, pick)?;
                references = Some(target);
                (sql_type, values)
            }
            _ => self.values(kind)?,
        };
        let null = rate("null", self.null)?;
        let stream = twox_hash::XxHash64::oneshot(0, format!("{}\0{}", table.definition.name, self.name).as_bytes());
        let unique = self.unique == Some(true) || matches!(kind, "id" | "uuid");
        Ok((
            ColumnDef { name: self.name.clone(), sql_type, nullable: null > 0.0, references },
            Generator { values, stream, null, skew, unique, pick },
        ))
    }

    fn bounds<T: PartialOrd>(
        &self,
        defaults: (T, T),
        example: &str,
        read: impl Fn(&toml::Value) -> Option<T>,
    ) -> Result<(T, T)> {
        let bound = |value: &Option<toml::Value>, default| match value {
            None => Ok(default),
            Some(value) => read(value)
                .ok_or_else(|| Error::input(format!("{value} is no bound for this type; write it like {example}"))),
        };
        let (min, max) = (bound(&self.min, defaults.0)?, bound(&self.max, defaults.1)?);
        if min > max { refuse!("min is above max") } else { Ok((min, max)) }
    }

    fn values(&self, kind: &str) -> Result<(SqlType, Values)> {
        const YEAR_2020: i64 = 1_577_836_800;
        const YEAR_2026: i64 = 1_767_225_600;
        let number = |value: &toml::Value| {
            value.as_float().or(value.as_integer().map(|whole| whole as f64)).filter(|number| number.abs() < 1e300)
        };
        let moment = |value: &toml::Value| {
            let text = value.as_str().map(str::to_owned).or(value.as_datetime().map(ToString::to_string))?;
            let moment = iso_in_utc(&text).filter(|moment| (1000..9000).contains(&moment.year()))?;
            Some(jiff::tz::Offset::UTC.to_timestamp(moment).ok()?.as_second())
        };
        Ok(match kind {
            "id" => match (self.start.unwrap_or(1), self.gap.unwrap_or(1)) {
                (start, gap @ 1..=1_000_000) if start.unsigned_abs() < 1 << 62 => {
                    (SqlType::Int, Values::Id { start, gap: gap.into() })
                }
                _ => refuse!("gap is from 1 to 1000000, and start is within ±4.6e18"),
            },
            "uuid" => (SqlType::Uuid, Values::Uuid),
            "int" => self
                .bounds((0, 1_000_000), "100", toml::Value::as_integer)
                .map(|(min, max)| (SqlType::Int, Values::Int { min, max }))?,
            "float" => {
                self.bounds((0.0, 1.0), "0.5", number).map(|(min, max)| (SqlType::Float, Values::Float { min, max }))?
            }
            "decimal" => {
                let (scale, (min, max)) = (self.scale.unwrap_or(2), self.bounds((0.0, 1000.0), "99.95", number)?);
                let [min, max] = [min, max].map(|bound| (bound * 10f64.powi(scale.min(99) as i32)).round());
                if scale > 14 || min.abs().max(max.abs()) >= 1e15 {
                    refuse!("a decimal has at most 15 digits, so that SQLite keeps it exactly");
                }
                (SqlType::Decimal { precision: 15, scale }, Values::Decimal { min: min as i64, max: max as i64, scale })
            }
            "bool" => (SqlType::Bool, Values::Int { min: 0, max: 1 }),
            "date" | "timestamp" => {
                let (min, max) = self.bounds((YEAR_2020, YEAR_2026), "2024-12-31", moment)?;
                let digits = Some(self.scale.unwrap_or(0)).filter(|_| kind == "timestamp");
                if digits > Some(6) {
                    refuse!("a timestamp has at most 6 digits after the second");
                }
                (digits.map_or(SqlType::Date, SqlType::Timestamp), Values::Moment { min, max, digits })
            }
            "name" => (SqlType::Text(60), Values::Name),
            "email" => (SqlType::Text(100), Values::Email),
            "choice" => match self.values.clone().unwrap_or_default() {
                values if values.is_empty() => refuse!("a choice needs values = [\"a\", \"b\"]"),
                values => {
                    (SqlType::Text(values.iter().map(String::len).max().unwrap_or(1) as u32), Values::Choice(values))
                }
            },
            _ => {
                let [min, max] = self.length.unwrap_or([8, 32]);
                let least = if self.unique == Some(true) { UNIQUE_PREFIX.min(max).max(1) } else { 0 };
                let min = min.max(least);
                if min > max || max > MAX_LENGTH {
                    refuse!("length is [shortest, longest] in bytes, up to 64 MiB");
                }
                let (awkward, empty) = (rate("awkward", self.awkward)?, rate("empty", self.empty)?);
                match kind {
                    "blob" => (SqlType::Blob(max), Values::Blob { min, max }),
                    _ if least > 0 && empty > 0.0 => refuse!("a unique text cannot be empty"),
                    _ => (SqlType::Text(max), Values::Text { min, max, awkward, empty }),
                }
            }
        })
    }

    fn reference(
        &self,
        table: &TablePlan,
        earlier: &[TablePlan],
        pick: Pick,
    ) -> Result<(SqlType, Values, (String, String))> {
        let Some(name) = &self.table else { refuse!("a ref needs the `table` that it refers to") };
        let parent =
            &earlier[find_table(earlier, name).map_err(|error| error.at("a ref goes to a table above its own"))?];
        let [key] = &parent.definition.key[..] else { refuse!("`{name}` needs a key of one column to be referred to") };
        let at = parent.definition.columns.iter().position(|column| column.name == *key).expect("keys are checked");
        let enough = match (pick, table.rows, parent.rows) {
            _ if self.unique != Some(true) => true,
            (Pick::Cycle(length), _, parents) => parents.at(1) >= length,
            (Pick::Repeat(times), Rows::TimesN(own), Rows::TimesN(parents)) => parents * times as f64 >= own,
            (Pick::Row, Rows::TimesN(own), Rows::TimesN(parents)) => parents >= own,
            (_, Rows::Fixed(own), Rows::Fixed(parents)) => parents > pick.index(own - 1),
            _ => false,
        };
        if !enough {
            refuse!("a unique ref needs a row of `{name}` for each of its values, at every size");
        }
        let values = Values::Ref { key: Box::new(parent.generators[at].clone()), rows: parent.rows };
        Ok((parent.definition.columns[at].sql_type.clone(), values, (name.clone(), key.clone())))
    }
}
