//! What the trials of one strategy measured at one size.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize, Serializer};

use super::{MemoryDetail, Metric, SqlActivity};

/// How a trial ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    /// It finished, and its result is right.
    #[default]
    Ok,
    /// It finished, and its result is wrong.
    WrongOutput,
    /// It passed the memory limit.
    OutOfMemory,
    /// It passed the time limit.
    Timeout,
    /// It crashed or returned an error.
    Failed,
    /// It was not started.
    NotRun,
}

impl fmt::Display for Outcome {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// A figure for each metric that was measured.
pub type Figures = BTreeMap<Metric, f64>;

/// Writes whole numbers without a `.0`.
pub(crate) fn serialize_figures<S: Serializer>(figures: &Figures, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(figures.iter().map(|(metric, &value)| {
        let whole = value.fract() == 0.0 && value.abs() < 1e18;
        (metric, if whole { serde_json::Value::from(value as i64) } else { value.into() })
    }))
}

/// One strategy at one size.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Point {
    /// The size.
    pub rows: u64,
    /// How its trials ended.
    pub outcome: Outcome,
    /// Why, if not well.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    /// More of why. It may hold the user's row values, so it is never saved.
    #[serde(skip)]
    pub evidence: Option<String>,
    /// The digest of what was written.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    /// Each metric: the median, where there are several samples.
    #[serde(default, serialize_with = "serialize_figures")]
    pub metrics: Figures,
    /// The figures of each timed trial.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub samples: BTreeMap<Metric, Vec<f64>>,
    /// The seconds that the trial took in which the heap was counted. It waits for no latency and no disk.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub counted_seconds: Option<f64>,
    /// How many times as long as usual a program took to compute, if other programs kept the machine busy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub slowdown: Option<f64>,
    /// Whether the table was small enough that SQLite's page cache was still filling.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub fits_cache: bool,
    /// Seconds and bytes of RSS during one trial. Kept for the largest size.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub timeline: Vec<(f32, u64)>,
    /// Its statements, transactions and locks, as far as it got.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sql: Option<SqlActivity>,
    /// What the trial that counted saw of its memory, beside the metrics.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory: Option<MemoryDetail>,
    /// What other writers did to it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub churn: Option<Churn>,
}

/// A trial during which another session wrote to the table.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Churn {
    /// Inserts, updates and deletes that the other session made.
    pub writes: u64,
    /// Untouched rows that the output lacks.
    pub missed: u64,
    /// Untouched rows that the output holds more than once.
    pub repeated: u64,
    /// The seconds that the slowest write took.
    pub longest_wait: f64,
}

impl Churn {
    /// The untouched rows that were missed or repeated.
    pub(crate) fn wrong_rows(&self) -> u64 {
        self.missed + self.repeated
    }
}

impl Point {
    /// A metric's figure.
    pub fn get(&self, metric: Metric) -> Option<f64> {
        self.metrics.get(&metric).copied()
    }

    /// Half the range of a metric's samples over their median, without the two extremes when there are five or more.
    pub fn spread(&self, metric: Metric) -> Option<f64> {
        let mut samples = self.samples.get(&metric).filter(|samples| samples.len() > 1)?.clone();
        let middle = median(&mut samples);
        let trim = usize::from(samples.len() >= 5);
        (middle > 0.0).then(|| (samples[samples.len() - 1 - trim] - samples[trim]) / 2.0 / middle)
    }
}

/// Sorts `samples`, which must not be empty, and returns their median.
pub(crate) fn median(samples: &mut [f64]) -> f64 {
    samples.sort_by(f64::total_cmp);
    (samples[(samples.len() - 1) / 2] + samples[samples.len() / 2]) / 2.0
}
