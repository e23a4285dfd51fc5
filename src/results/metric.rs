//! Every metric, declared once. Tables, plots, formats and the gate all read this list.

use std::fmt;
use std::str::FromStr;

use rowgauge_io::error::{Error, unknown};
use rowgauge_io::text::units;
use serde::{Deserialize, Serialize};

/// SQLite's default page cache. Until a database is larger, the filling cache looks like growth.
pub const SQLITE_CACHE_BYTES: u64 = 2200 * 1024;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Unit {
    Bytes,
    Seconds,
    Count,
    Share,
    Factor,
}

/// How a metric's growth is judged.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Nature {
    /// A peak, which caches and buffers bend.
    Memory,
    /// A count that repeats from run to run.
    Counter,
    /// A noisy duration.
    Duration,
    /// A quotient of other figures, with no growth of its own.
    Ratio,
}

macro_rules! metrics {
    ($($(#[$doc:meta])* $metric:ident: $name:literal, $label:literal, $unit:ident, $nature:ident, $tolerance:expr;)*) => {
        /// Something that a trial measures. One that cannot be measured is absent, never 0.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[non_exhaustive]
        pub enum Metric {
            $($(#[$doc])* #[serde(rename = $name)] $metric,)*
        }

        impl Metric {
            /// Every metric, in the order that reports show them.
            pub const ALL: &[Metric] = &[$(Metric::$metric),*];

            /// Its name in options and files.
            pub fn name(self) -> &'static str {
                match self { $(Metric::$metric => $name),* }
            }

            pub(crate) fn label(self) -> &'static str {
                match self { $(Metric::$metric => $label),* }
            }

            pub(crate) fn unit(self) -> Unit {
                match self { $(Metric::$metric => Unit::$unit),* }
            }

            pub(crate) fn nature(self) -> Nature {
                match self { $(Metric::$metric => Nature::$nature),* }
            }

            /// The rise that a baseline allows by default. None for a metric too unsteady to keep in one.
            pub(crate) fn tolerance(self) -> Option<f64> {
                match self { $(Metric::$metric => $tolerance),* }
            }
        }
    };
}

metrics! {
    /// Peak resident memory, in bytes.
    Rss: "rss", "peak RSS", Bytes, Memory, Some(0.20);
    /// Peak heap over all threads, SQLite's included, in bytes.
    Heap: "heap", "peak heap", Bytes, Memory, Some(0.02);
    /// Peak resident memory once half the rows have been read, in bytes. It leaves out a peak at start-up.
    WorkingRss: "working_rss", "working RSS", Bytes, Memory, None;
    /// The most that survived a garbage collection on the JVM or Node once half the rows had been read, in bytes.
    LiveHeap: "live_heap", "live heap", Bytes, Memory, None;
    /// Wall-clock seconds.
    Time: "time", "time", Seconds, Duration, None;
    /// Rows over time.
    RowsPerSecond: "rows_per_second", "rows/s", Count, Ratio, None;
    /// Seconds of CPU on the client.
    Cpu: "cpu", "CPU", Seconds, Duration, None;
    /// Calls that took or resized heap memory.
    Allocations: "allocations", "allocations", Count, Counter, Some(0.05);
    /// SQL statements run.
    Statements: "statements", "statements", Count, Counter, Some(0.01);
    /// The database's work, in the strategy's `work_unit`.
    DbWork: "db_work", "db work", Count, Counter, Some(0.05);
    /// Times that the client waited for a server's answer.
    RoundTrips: "round_trips", "round trips", Count, Counter, Some(0.05);
    /// Bytes to and from servers.
    NetworkBytes: "network_bytes", "network", Bytes, Counter, None;
    /// The session's peak memory in the database server plus what the run keeps in Redis, in bytes.
    ServerMemory: "server_memory", "server memory", Bytes, Memory, None;
    /// Seconds that the longest writing transaction was open.
    LongestTransaction: "longest_transaction", "longest txn", Seconds, Duration, None;
    /// The share of look-ups that did not reach the database.
    HitRate: "hit_rate", "hit rate", Share, Ratio, None;
    /// The rows of the busiest worker over the mean. 1 is an even split.
    Imbalance: "imbalance", "imbalance", Factor, Ratio, None;
    /// The time of the same job on one worker over this strategy's.
    SpeedUp: "speed_up", "speed-up", Factor, Ratio, None;
}

impl Unit {
    pub(crate) fn format(self, value: f64) -> String {
        match self {
            Unit::Bytes => units::bytes(value),
            Unit::Seconds => units::seconds(value),
            Unit::Count => units::count(value),
            Unit::Share => format!("{}%", units::figure(value * 100.0)),
            Unit::Factor => format!("{}x", units::figure(value)),
        }
    }
}

impl Metric {
    /// A value of this metric with its unit, such as `64 MiB`.
    pub fn format(self, value: f64) -> String {
        self.unit().format(value)
    }
}

impl fmt::Display for Metric {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

impl FromStr for Metric {
    type Err = Error;

    fn from_str(name: &str) -> Result<Metric, Error> {
        let wanted = name.trim().to_lowercase().replace('-', "_");
        let found = Metric::ALL.iter().find(|metric| metric.name() == wanted);
        found.copied().ok_or_else(|| unknown("metric", name, Metric::ALL.iter().map(|metric| metric.name())))
    }
}

/// What [`Metric::DbWork`] counts. Figures in different units are never compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub enum WorkUnit {
    /// Steps of SQLite's virtual machine.
    #[serde(rename = "VM steps")]
    VmSteps,
    /// Bytes that a command read from a SQLite file.
    #[serde(rename = "bytes read")]
    BytesRead,
    /// Rows that a server examined.
    #[serde(rename = "rows examined")]
    RowsExamined,
}

impl fmt::Display for WorkUnit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// How a metric grows with the number of rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Growth {
    /// It does not grow.
    Flat,
    /// It grows with the rows. N log N counts as linear.
    Linear,
    /// It grows with the square of the rows.
    Quadratic,
    /// The sizes that were measured do not tell.
    Unclear,
}

impl fmt::Display for Growth {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}
