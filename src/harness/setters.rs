//! Tells a [`Harness`] what to run.

use std::fmt::Display;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use rowgauge_io::error::Result;
use rowgauge_io::row::{Reader, Writer};

use super::Harness;
use crate::config::flags::{ALL, Flags};
use crate::config::{Config, Field, Setting};
use crate::job::{AnyResult, Code, JobName, Strategy, Task};
use crate::results::{FindingKind, Growth, Metric};

macro_rules! setters {
    ($($(#[$doc:meta])* $field:ident: $type:ty;)*) => {$(
        $(#[$doc])*
        #[allow(clippy::useless_conversion, reason = "some take the field's own type")]
        pub fn $field(mut self, $field: $type) -> Harness {
            self.config.$field.put($field.into());
            self
        }
    )*};
}

impl Harness {
    /// Measures another job.
    pub fn job(mut self, job: JobName) -> Harness {
        self.config.job = Some(job);
        self
    }

    /// Adds a function that does the whole job. For an export, it writes CSV to [`Task::out`].
    pub fn function(mut self, name: &str, run: impl Fn(&Task) -> AnyResult + 'static) -> Harness {
        self.functions.push(Strategy::new(name, "A Rust function of this program.", Code::Function(Arc::new(run))));
        self
    }

    /// Adds an export that joins your reader to our CSV writer.
    pub fn reader<R: Reader>(self, name: &str, open: impl Fn(&Task) -> AnyResult<R> + 'static) -> Harness {
        self.function(name, move |task| Ok(task.pump(open(task)?, task.csv()?)?))
    }

    /// Adds an export that joins our cursor to your writer.
    pub fn writer<W: Writer>(self, name: &str, open: impl Fn(&Task) -> AnyResult<W> + 'static) -> Harness {
        self.function(name, move |task| Ok(task.pump(task.cursor()?, open(task)?)?))
    }

    /// Adds built-in strategies. With none of your own and none named, all of them run.
    pub fn built_in<'a>(self, names: impl IntoIterator<Item = &'a str>) -> Harness {
        names.into_iter().fold(self, |harness, name| harness.option("strategy", name))
    }

    /// Fixes the sizes. Without it, they double until the growth is known.
    pub fn rows(mut self, sizes: impl IntoIterator<Item = u64>) -> Harness {
        self.config.rows.extend(sizes);
        self
    }

    /// Has [`Harness::check`] require at most this growth.
    pub fn expect(self, metric: Metric, at_most: Growth) -> Harness {
        self.option("expect", format!("{metric}={at_most}"))
    }

    /// Has [`Harness::check`] fail on a finding of this kind.
    pub fn deny(self, kind: FindingKind) -> Harness {
        self.option("deny", kind)
    }

    /// Has it fail on every finding but those accepted. `KIND:TEXT` accepts only a statement that holds the text.
    pub fn accept(self, finding: impl Display) -> Harness {
        self.option("accept", finding)
    }

    /// Picks the rows that [`Harness::set`] changes, as `--where` does.
    pub fn condition(self, sql: &str) -> Harness {
        self.option("where", sql)
    }

    /// Opens one route through the fence, written `HOST:PORT`.
    pub fn reach(self, address: &str) -> Harness {
        self.option("reach", address)
    }

    setters! {
        /// Makes scratch databases on this server. With a table or query, it is your own data, which is only read.
        db: impl Into<String>;
        /// Uses a built-in dataset, or the spec at this path.
        dataset: impl Into<String>;
        /// Runs your own seeder once for each size, with `{db}` and `{rows}`.
        setup: impl Into<String>;
        /// Copies this development database, which is only read, and multiplies its rows to each size.
        grow: impl Into<String>;
        /// Adds a table that stays as it is in a grown copy.
        keep: impl Into<String>;
        /// Adds a table that grows, though it was guessed to stay.
        multiply: impl Into<String>;
        /// Declares a reference that has no foreign key, written `TABLE.COLUMN=TABLE.COLUMN`.
        reference: impl Into<String>;
        /// Names the table that the job is about.
        table: impl Into<String>;
        /// Names the query to export.
        query: impl Into<String>;
        /// Names the columns to page by.
        key: impl Into<String>;
        /// Adds what a backfill of the table changes, written `COLUMN = EXPRESSION`.
        set: impl Into<String>;
        /// Adds a command as a strategy, written `[NAME=]CMD`.
        command: impl Into<String>;
        /// Runs your job without the fence.
        unfenced: bool;
        /// Judges your code by a query that returns rows before it runs, and none after.
        verify: impl Into<String>;
        /// Adds a chunk size.
        chunk: u64;
        /// Adds a number of workers, and the strategies that split the job.
        workers: u64;
        /// Names a Redis server.
        redis: impl Into<String>;
        /// Sets the timed trials at each size.
        repeats: u64;
        /// Delays every round trip to a server.
        latency: Duration;
        /// Adds CPU work to each row of a built-in strategy.
        row_cost: Duration;
        /// Also runs each strategy while another session writes.
        churn: bool;
        /// Ends a trial that takes longer.
        timeout: Duration;
        /// Ends a trial that takes more bytes of memory.
        memory_limit: u64;
        /// Stops choosing larger sizes after about this long.
        max_time: Duration;
        /// Writes results and plots to this folder.
        report: impl Into<PathBuf>;
        /// Sets the rows to forecast.
        forecast: u64;
        /// Sets the bytes of RSS that the job may take at that size.
        budget: u64;
        /// Sets the longest that the job may make another writer wait at that size.
        max_wait: Duration;
        /// Then really runs at that size.
        confirm: bool;
        /// Checks the steady metrics against this file.
        baseline: impl Into<PathBuf>;
        /// Writes a baseline, if the other checks pass.
        save_baseline: impl Into<PathBuf>;
    }

    /// Sets any option of `rowgauge check` by its name, such as `("dataset", "orders")`.
    pub fn option(self, name: &str, value: impl Display) -> Harness {
        self.change(|config| Setting::named(name)?.set(config, &value.to_string()).map_err(|error| error.at(name)))
    }

    /// Sets options as they are written on the command line, such as `--forecast 5M --budget 128MiB --churn`.
    pub fn options(self, line: &str) -> Harness {
        self.change(|config| Flags::<ALL>::of_line(line)?.fill(config))
    }

    fn change(mut self, change: impl FnOnce(&mut Config) -> Result<()>) -> Harness {
        if let Err(error) = change(&mut self.config) {
            self.bad_option.get_or_insert(error.to_string());
        }
        self
    }
}
