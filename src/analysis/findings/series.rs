//! One statement over the sizes, and how its figures grow.

use strum::VariantArray;

use crate::analysis::model::Model;
use crate::results::{Growth, Measure, Point, SqlActivity, Statement, Usage};

/// Rows examined are estimated from a sample of the calls.
pub const SAMPLING_NOISE: f64 = 0.1;
/// Larger keys have more digits.
const WIDER_VALUES: f64 = 0.05;
/// A small count strays by more than this share, but is then better left unclear.
const MOST_CHANCE: f64 = 0.1;
/// A figure that follows the rows rises at least as their square root. A longer number in a statement's text does not.
const LEAST_POWER: f64 = 0.5;

const QUERY_VERBS: [&str; 8] = ["SELECT", "WITH", "INSERT", "UPDATE", "DELETE", "REPLACE", "MERGE", "CALL"];
const SCHEMA_VERBS: [&str; 8] = ["CREATE", "ALTER", "DROP", "REFRESH", "REINDEX", "CLUSTER", "VACUUM", "OPTIMIZE"];

/// Whether the last figure is clearly above the one before.
pub fn keeps_rising(points: &[(u64, f64)]) -> bool {
    /// Less could be a fixed cost's noise.
    const LEAST_RISE: f64 = 1.02;
    matches!(points, [.., before, last] if last.1 > LEAST_RISE * before.1)
}

/// A figure over the sizes.
pub struct Trend {
    points: Vec<(u64, f64)>,
    model: Option<Model>,
}

impl Trend {
    pub fn of_counts(points: Vec<(u64, f64)>, noise: f64) -> Trend {
        Trend { model: Model::of_counts(&points, noise), points }
    }

    /// For a count of rows. How many of them match a condition is chance, and strays by the count's square root.
    pub fn of_matches(points: Vec<(u64, f64)>) -> Trend {
        let chance = points.last().map_or(0.0, |last| (2.0 / last.1.sqrt()).min(MOST_CHANCE));
        let as_line = || Model::of_counts(&points, chance).filter(|model| model.growth == Growth::Linear);
        Trend { model: Model::of_counts(&points, 0.0).or_else(as_line), points }
    }

    pub fn of_seconds(points: Vec<(u64, f64)>) -> Trend {
        Trend { model: Model::of_seconds(&points), points }
    }

    pub fn growth(&self) -> Growth {
        self.model.as_ref().map_or(Growth::Unclear, |model| model.growth)
    }

    /// The power of the rows that it followed over the last step.
    pub fn power(&self) -> f64 {
        match self.points[..] {
            [.., before, last] if last.1 > 0.0 => (last.1 / before.1).ln() / (last.0 as f64 / before.0 as f64).ln(),
            _ => 0.0,
        }
    }

    /// Whether it rose with the rows over the last step. None if there is no step.
    pub fn keeps_pace(&self) -> Option<bool> {
        (self.points.len() > 1).then(|| self.power() >= LEAST_POWER)
    }

    /// Whether it grows with the rows, or faster. None if it rose as if it did, and the sizes do not bear that out.
    pub fn follows_rows(&self) -> Option<bool> {
        match (self.growth(), self.power() >= LEAST_POWER) {
            (Growth::Unclear, true) => None,
            (Growth::Linear | Growth::Quadratic, keeps_pace) => Some(keeps_pace),
            _ => Some(false),
        }
    }

    pub fn at(&self, rows: f64) -> Option<f64> {
        Some(self.model.as_ref()?.at(rows).value)
    }

    /// Its figure at `rows`, over its last.
    pub fn factor_at(&self, rows: f64) -> Option<f64> {
        Some(self.at(rows)? / self.points.last().filter(|last| last.1 > 0.0)?.1)
    }

    pub fn rows_at(&self, value: f64) -> Option<u64> {
        self.model.as_ref()?.rows_at(value)
    }
}

pub struct StatementSeries<'a> {
    pub text: &'a str,
    /// The largest sizes, as far down as it was sent at each.
    usages: Vec<(u64, &'a Usage)>,
}

impl<'a> StatementSeries<'a> {
    pub fn of(text: &'a str, sizes: &[(&'a Point, &'a SqlActivity)]) -> StatementSeries<'a> {
        let from_largest = sizes.iter().rev().map_while(|(point, sql)| Some((point.rows, sql.statements.get(text)?)));
        let mut usages: Vec<_> = from_largest.collect();
        usages.reverse();
        StatementSeries { text, usages }
    }

    pub fn last(&self) -> &'a Usage {
        self.usages[self.usages.len() - 1].1
    }

    pub fn is_new_since(&self, rows: u64) -> bool {
        self.usages[0].0 > rows
    }

    pub fn figures(&self, measure: Measure) -> impl Iterator<Item = (u64, f64)> {
        self.usages.iter().filter_map(move |(rows, usage)| Some((*rows, usage.get(measure)?)))
    }

    pub fn trend(&self, measure: Measure) -> Trend {
        let points = self.figures(measure).collect();
        match measure {
            Measure::Time => Trend::of_seconds(points),
            Measure::Examined => Trend::of_counts(points, if self.last().calls > 1 { SAMPLING_NOISE } else { 0.0 }),
            Measure::Bytes => Trend::of_counts(points, WIDER_VALUES),
            _ => Trend::of_matches(points),
        }
    }

    pub fn scanned_pages(&self) -> Trend {
        let points = self.usages.iter().filter_map(|(rows, usage)| Some((*rows, usage.scanned_pages? as f64)));
        Trend::of_counts(points.collect(), SAMPLING_NOISE)
    }

    pub fn summary(&self, line: Option<String>) -> Statement {
        let measured = Measure::VARIANTS.iter().filter(|&&measure| self.last().get(measure).is_some());
        let growth = measured.map(|&measure| (measure, self.trend(measure).growth())).collect();
        Statement { text: self.text.to_owned(), line, growth }
    }

    pub fn starts_with_any(&self, verbs: &[&str]) -> bool {
        let verb =
            self.text.trim_start_matches('(').split(|c: char| !c.is_ascii_alphabetic()).next().unwrap_or_default();
        verbs.iter().any(|other| verb.eq_ignore_ascii_case(other))
    }

    /// Whether it reads or writes rows, as BEGIN and SET do not.
    pub fn is_query(&self) -> bool {
        self.starts_with_any(&QUERY_VERBS)
    }

    pub fn is_write(&self) -> bool {
        self.starts_with_any(&QUERY_VERBS[2..7])
    }

    pub fn builds_index(&self) -> bool {
        self.starts_with_any(&SCHEMA_VERBS[4..])
            || self.changes_schema() && self.text.to_ascii_uppercase().contains(" INDEX ")
    }

    pub fn changes_schema(&self) -> bool {
        self.starts_with_any(&SCHEMA_VERBS)
    }
}
