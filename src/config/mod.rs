//! What a run is to do. Flags, `rowgauge.toml` and the builder all fill one [`Config`].

pub mod file;
pub mod flags;

use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use rowgauge_io::error::{Error, Result, refuse, unknown};
use rowgauge_io::text::units::{parse_count, parse_duration, parse_size};

use crate::analysis::baseline::Tolerance;
use crate::analysis::deny::{Accepted, Denied};
use crate::analysis::gate::{Expectation, TimeRatio};
use crate::job::JobName;
use crate::trial::fence::Reach;

/// A heading in `--help`. Each command takes the groups up to one of these.
#[derive(Clone, Copy, PartialEq, PartialOrd, strum::IntoStaticStr)]
pub enum Group {
    Data,
    Strategies,
    Trials,
    Forecast,
    Gate,
}

/// One field of [`Config`], as it is named and written in text.
pub struct Setting {
    field: &'static str,
    pub group: Group,
    /// Empty for a switch. It ends in `,…` if commas separate several values.
    pub value_name: &'static str,
    pub help: &'static str,
    pub is_list: bool,
    put: fn(&mut Config, &str) -> Result<()>,
}

/// What giving a value does to a field.
pub trait Field<T> {
    const IS_LIST: bool = false;
    fn put(&mut self, value: T);
}

impl<T> Field<T> for Option<T> {
    fn put(&mut self, value: T) {
        *self = Some(value);
    }
}

impl<T> Field<T> for Vec<T> {
    const IS_LIST: bool = true;
    fn put(&mut self, value: T) {
        self.push(value);
    }
}

impl Field<bool> for bool {
    fn put(&mut self, value: bool) {
        *self = value;
    }
}

fn parse<T: FromStr<Err: ToString>>(text: &str) -> Result<T> {
    text.parse().map_err(|error: T::Err| Error::input(error.to_string()))
}

macro_rules! settings {
    ($($group:ident { $(#[doc = $help:literal] $field:ident: $type:ty, $value_name:literal, $parse:expr;)* })*) => {
        #[derive(Clone, Default)]
        pub struct Config {
            pub job: Option<JobName>,
            $($(#[doc = $help] pub $field: $type,)*)*
        }

        pub static SETTINGS: &[Setting] = &[$($(Setting {
            field: stringify!($field),
            group: Group::$group,
            value_name: $value_name,
            help: $help,
            is_list: <$type>::IS_LIST,
            put: |config, text| $parse(text).map(|value| config.$field.put(value)),
        },)*)*];
    };
}

settings! {
    Data {
        /// A postgres:// or mysql:// server to make scratch databases on. With --table or --query: your data, only read.
        db: Option<String>, "URL", parse;
        /// A built-in dataset, or the path of a spec.
        dataset: Option<String>, "NAME|FILE", parse;
        /// Your own seeder or migrations, run once for each size with {db} and {rows}.
        setup: Option<String>, "CMD", parse;
        /// Your development database, only read. Its rows are copied and multiplied to each size.
        grow: Option<String>, "URL", parse;
        /// With --grow: tables that stay as they are, besides the look-up tables that are guessed.
        keep: Vec<String>, "TABLE,…", parse;
        /// With --grow: tables that grow, though they were guessed to stay.
        multiply: Vec<String>, "TABLE,…", parse;
        /// With --grow: a reference that has no foreign key, such as orders.buyer=customers.id.
        reference: Vec<String>, "TABLE.COL=TABLE.COL", parse;
        /// Runs on the data of each size before the job does, such as "python manage.py migrate".
        migrate: Option<String>, "CMD", parse;
        /// The table to export, import or update. With --grow, the table whose rows the size counts.
        table: Option<String>, "TABLE", parse;
        /// The query to export.
        query: Option<String>, "SQL", parse;
        /// The columns to page by, such as "day DESC, id".
        key: Option<String>, "COLS", parse;
    }
    Strategies {
        /// For `update`: what to change in the --table, such as "qty = qty + 1". It may be given several times.
        set: Vec<String>, "SQL", parse;
        /// For `update`: the rows to change. [default: all]
        r#where: Option<String>, "SQL", parse;
        /// Built-in strategies, by name. See `rowgauge list`.
        strategy: Vec<String>, "NAME,…", parse;
        /// Your own command. It gets {db}, {db_host}, {db_port}, {db_user}, {db_name}, {db_jdbc}, {out}, {in}, {rows}, {chunk}, {shard} and {shards}.
        command: Vec<String>, "[NAME=]CMD", parse;
        /// Your commands read their database from ROWGAUGE_DB.
        reads_env: bool, "", parse;
        /// Opens one route through the fence, such as localhost:6379.
        reach: Vec<Reach>, "HOST:PORT,…", parse;
        /// Runs your job without the fence. A command must then take {db}.
        unfenced: bool, "", parse;
        /// For code that changes the database: a query that returns rows before it runs, and none after.
        verify: Option<String>, "SQL", parse;
        /// Rows in a chunk. Several sizes are compared as separate strategies. [default: 5000]
        chunk: Vec<u64>, "N,…", parse_count;
        /// Adds the strategies that split the job, with each of these numbers of workers.
        workers: Vec<u64>, "N,…", parse_count;
        /// A Redis server for the strategies that use one.
        redis: Option<String>, "URL", parse;
    }
    Trials {
        /// The sizes to run, such as 50k,100k,200k. [default: doubling until the growth is known]
        rows: Vec<u64>, "N,…", parse_count;
        /// Timed trials at each size. [default: 5, or fewer of a slow one]
        repeats: Option<u64>, "N", parse_count;
        /// Delays every round trip to a server, such as 1ms.
        latency: Option<Duration>, "TIME", parse_duration;
        /// Adds CPU work to each row of a built-in strategy, such as 200us.
        row_cost: Option<Duration>, "TIME", parse_duration;
        /// Also runs each strategy while another session writes to the table, and times that session's waits.
        churn: bool, "", parse;
        /// Ends a trial, or a statement on your own data, that takes longer. [default: 60s]
        timeout: Option<Duration>, "TIME", parse_duration;
        /// Ends a trial that takes more memory. [default: half the machine's]
        memory_limit: Option<u64>, "SIZE", parse_size;
        /// Stops choosing larger sizes after about this long. [default: on a quiet machine, 1min for a single custom job, 20s for plain built-in exports on SQLite, else 2min; 5min for a check]
        max_time: Option<Duration>, "TIME", parse_duration;
        /// The folder for results and plots. [default: reports/latest]
        report: Option<PathBuf>, "DIR", parse;
    }
    Forecast {
        /// The production size to forecast. [default: 10M]
        forecast: Option<u64>, "ROWS", parse_count;
        /// The RSS that the job may take at that size, such as 512MiB.
        budget: Option<u64>, "SIZE", parse_size;
        /// The longest that the job may make another writer wait at that size. [default: 1s with --set]
        max_wait: Option<Duration>, "TIME", parse_duration;
        /// Then really runs at that size, and prints forecast beside fact.
        confirm: bool, "", parse;
        /// Prints every table: all metrics, growth, statements and locks.
        details: bool, "", parse;
    }
    Gate {
        /// Findings that fail the gate, or all. [default: all, for your own job with nothing else to check]
        deny: Vec<Denied>, "KIND,…", parse;
        /// A finding that does not fail it. KIND:TEXT accepts only a statement that holds the text.
        accept: Vec<Accepted>, "KIND[:TEXT]", parse;
        /// At most this growth: flat, linear or quadratic. STRATEGY:rss=flat applies to one strategy.
        expect: Vec<Expectation>, "METRIC=GROWTH", parse;
        /// At most this time, as a multiple of another strategy's in the same run.
        time_ratio: Vec<TimeRatio>, "A/B=RATIO", parse;
        /// Also runs the code of this commit, in turns, and fails on what is new or worse.
        against: Option<String>, "GIT_REF", parse;
        /// With --against: runs once in each side's folder before anything else, such as "npm run build".
        build: Option<String>, "CMD", parse;
        /// Checks the steady metrics against this file, at its sizes.
        baseline: Option<PathBuf>, "FILE", parse;
        /// Writes a baseline, if the other checks pass.
        save_baseline: Option<PathBuf>, "FILE", parse;
        /// How far a metric may rise above the baseline or base, such as heap=5%.
        tolerance: Vec<Tolerance>, "METRIC=PERCENT,…", parse;
    }
}

impl Setting {
    pub fn named(name: &str) -> Result<&'static Setting> {
        let found = SETTINGS.iter().find(|setting| setting.name() == name);
        found.ok_or_else(|| unknown("option", name, SETTINGS.iter().map(Setting::name)))
    }

    pub fn name(&self) -> String {
        self.field.trim_start_matches("r#").replace('_', "-")
    }

    pub fn is_switch(&self) -> bool {
        self.value_name.is_empty()
    }

    pub fn set(&self, config: &mut Config, text: &str) -> Result<()> {
        match self.value_name.ends_with(",…") {
            true => text.split(',').try_for_each(|text| (self.put)(config, text)),
            false => (self.put)(config, text),
        }
    }
}

impl Config {
    /// Whether it asks for anything that only the gate does.
    pub fn has_gate_options(&self) -> bool {
        !self.expect.is_empty()
            || !self.deny.is_empty()
            || !self.accept.is_empty()
            || !self.time_ratio.is_empty()
            || self.against.is_some()
            || self.baseline.is_some()
            || self.save_baseline.is_some()
    }

    pub fn has_checks(&self) -> bool {
        self.has_gate_options() || self.budget.is_some() || self.max_wait.is_some()
    }

    pub fn job(&self) -> JobName {
        self.job.unwrap_or(if self.set.is_empty() { JobName::default() } else { JobName::Update })
    }

    /// Refuses what is wrong whatever the job and the data.
    pub fn validate(&self) -> Result<()> {
        for (both, one, other) in [
            (self.dataset.is_some() && self.setup.is_some(), "dataset", "setup"),
            (self.grow.is_some() && self.dataset.is_some(), "grow", "dataset"),
            (self.grow.is_some() && self.setup.is_some(), "grow", "setup"),
            (self.table.is_some() && self.query.is_some() && self.grow.is_none(), "table", "query"),
            (!self.set.is_empty() && self.query.is_some(), "set", "query"),
            (self.against.is_some() && self.baseline.is_some(), "against", "baseline"),
            (self.baseline.is_some() && self.save_baseline.is_some(), "baseline", "save-baseline"),
        ] {
            if both {
                refuse!("--{one} cannot be used with --{other}");
            }
        }
        if self.grow.is_none() && [&self.keep, &self.multiply, &self.reference].iter().any(|list| !list.is_empty()) {
            refuse!("--keep, --multiply and --reference describe a grown copy; name its source with --grow");
        }
        if self.set.is_empty() && self.r#where.is_some() {
            refuse!("--where picks the rows that --set changes; add --set, or see --query for an export");
        }
        if !self.set.is_empty() && self.job() != JobName::Update {
            refuse!("--set belongs to the job `update`, and this is `{}`", self.job());
        }
        if self.max_wait.is_some() && self.job().job().only_reads() {
            refuse!("--max-wait limits the locks of a job that writes; for an export, see --churn");
        }
        if self.build.is_some() && self.against.is_none() {
            refuse!("--build makes each side of --against; without that, build the job yourself");
        }
        if self.unfenced && !self.reach.is_empty() {
            refuse!("--reach opens a route through the fence, and with --unfenced there is none");
        }
        let lists = [&self.rows, &self.chunk, &self.workers].into_iter().flatten();
        let mut counts = lists.chain(self.repeats.iter().chain(&self.forecast));
        counts.try_for_each(|count| parse_count(&count.to_string()).map(drop))
    }
}
