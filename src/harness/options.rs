//! The harness's options, declared once for the command line, `rowgauge.toml` and the library.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use rowgauge_io::text::units::{parse_count, parse_duration, parse_size};

use crate::analysis::baseline::Tolerance;
use crate::analysis::gate::{Expectation, TimeRatio};

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Data")]
pub struct DataOptions {
    /// A postgres:// or mysql:// server to make scratch databases on. With --table or --query: your data, only read.
    #[arg(long, value_name = "URL")]
    pub db: Option<String>,
    /// A built-in dataset, or the path of a spec.
    #[arg(long, value_name = "NAME|FILE", conflicts_with = "setup")]
    pub dataset: Option<String>,
    /// Your own seeder or migrations, run once for each size with {db} and {rows}.
    #[arg(long, value_name = "CMD")]
    pub setup: Option<String>,
    /// The table to export or import.
    #[arg(long, conflicts_with = "query")]
    pub table: Option<String>,
    /// The query to export.
    #[arg(long, value_name = "SQL", allow_hyphen_values = true)]
    pub query: Option<String>,
    /// The columns to page by, such as "day DESC, id".
    #[arg(long, value_name = "COLS")]
    pub key: Option<String>,
}

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Strategies")]
pub struct StrategyOptions {
    /// Built-in strategies, by name. See `rowgauge list`.
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub strategy: Vec<String>,
    /// Your own command. It gets {db}, {out}, {in}, {rows}, {chunk}, {shard} and {shards}.
    #[arg(long, value_name = "[NAME=]CMD")]
    pub command: Vec<String>,
    /// Your commands read their database from ROWGAUGE_DB.
    #[arg(long)]
    pub reads_env: bool,
    /// For code that changes the database: a query that returns rows before it runs, and none after.
    #[arg(long, value_name = "SQL", allow_hyphen_values = true)]
    pub verify: Option<String>,
    /// Rows in a chunk. Several sizes are compared as separate strategies. [default: 5000]
    #[arg(long, value_name = "N", value_delimiter = ',', value_parser = parse_count)]
    pub chunk: Vec<u64>,
    /// Adds the strategies that split the job, with each of these numbers of workers.
    #[arg(long, value_name = "N", value_delimiter = ',', value_parser = parse_count)]
    pub workers: Vec<u64>,
    /// A Redis server for the strategies that use one.
    #[arg(long, value_name = "URL")]
    pub redis: Option<String>,
}

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Trials")]
pub struct TrialOptions {
    /// The sizes to run, such as 50k,100k,200k. [default: doubling until the growth is known]
    #[arg(long, value_name = "N", value_delimiter = ',', value_parser = parse_count)]
    pub rows: Vec<u64>,
    /// Timed trials at each size. [default: 5, or fewer of a slow one]
    #[arg(long, value_name = "N", value_parser = parse_count)]
    pub repeats: Option<u64>,
    /// Delays every round trip to a server, such as 1ms.
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub latency: Option<Duration>,
    /// Adds CPU work to each row of a built-in strategy, such as 200us.
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub row_cost: Option<Duration>,
    /// Also runs each export while another session inserts, updates and deletes.
    #[arg(long)]
    pub churn: bool,
    /// Ends a trial that takes longer. [default: 60s]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub timeout: Option<Duration>,
    /// Ends a trial that takes more memory. [default: half the machine's]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    pub memory_limit: Option<u64>,
    /// Stops choosing larger sizes after about this long. [default: 20s for plain built-in exports on SQLite, else 2min; 5min for a check]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub max_time: Option<Duration>,
    /// The folder for results and plots. [default: reports/latest]
    #[arg(long, value_name = "DIR")]
    pub report: Option<PathBuf>,
}

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Forecast")]
pub struct ForecastOptions {
    /// The production size to forecast. [default: 10M]
    #[arg(long, value_name = "ROWS", value_parser = parse_count)]
    pub forecast: Option<u64>,
    /// The RSS that the job may take at that size, such as 512MiB.
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    pub budget: Option<u64>,
    /// Then really runs at that size, and prints forecast beside fact.
    #[arg(long)]
    pub confirm: bool,
}

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Gate")]
pub struct GateOptions {
    /// At most this growth: flat, linear or quadratic. STRATEGY:rss=flat applies to one strategy.
    #[arg(long, value_name = "METRIC=GROWTH")]
    pub expect: Vec<Expectation>,
    /// At most this time, as a multiple of another strategy's in the same run.
    #[arg(long, value_name = "A/B=RATIO")]
    pub time_ratio: Vec<TimeRatio>,
    /// Checks the steady metrics against this file, at its sizes.
    #[arg(long, value_name = "FILE", conflicts_with = "save_baseline")]
    pub baseline: Option<PathBuf>,
    /// Writes a baseline, if the other checks pass.
    #[arg(long, value_name = "FILE")]
    pub save_baseline: Option<PathBuf>,
    /// How far a metric may rise above the baseline, such as heap=5%.
    #[arg(long, value_name = "METRIC=PERCENT", value_delimiter = ',')]
    pub tolerance: Vec<Tolerance>,
}

/// What to run, and on what.
#[derive(Args, Clone, Default)]
pub struct What {
    #[command(flatten)]
    pub data: DataOptions,
    #[command(flatten)]
    pub strategies: StrategyOptions,
    #[command(flatten)]
    pub trials: TrialOptions,
}

#[derive(clap::Parser, Clone, Default)]
#[command(no_binary_name = true, args_override_self = true, disable_help_flag = true)]
pub struct Options {
    #[command(flatten)]
    pub what: What,
    #[command(flatten)]
    pub forecast: ForecastOptions,
    #[command(flatten)]
    pub gate: GateOptions,
}

impl GateOptions {
    pub fn is_empty(&self) -> bool {
        self.expect.is_empty() && self.time_ratio.is_empty() && self.baseline.is_none() && self.save_baseline.is_none()
    }
}
