//! One run of the harness, from its options to its results.

use std::path::Path;
use std::time::Instant;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use rowgauge_io::db::DbUrl;
use rowgauge_io::error::{Error, OnPath, Result};
use rowgauge_io::files::overwrite::{self, Input, Replaces, has_keys};
use rowgauge_io::files::stored;
use rowgauge_io::interrupt;
use rowgauge_io::text::secret;

use super::plan;
use crate::analysis;
use crate::config::Config;
use crate::git::Repository;
use crate::job::Strategy;
use crate::meter::machine;
use crate::report::files::{self, ReportFile};
use crate::results::{self, Environment, Outcome, Results, RunOptions, StrategyResult};
use crate::sweep::Sweep;

const DEFAULT_FORECAST: u64 = 10_000_000;

pub struct Session {
    pub sweep: Sweep,
    pub config: Config,
    /// Everything but the strategies.
    pub outline: Results,
    started: Instant,
    progress: ProgressBar,
    _interrupts: interrupt::Guard,
}

pub fn shown_command(words: impl IntoIterator<Item = String>) -> String {
    let words: Vec<_> = words.into_iter().collect();
    let after_password_option = |at: usize| at > 0 && secret::is_password_option(&words[at - 1]);
    shell_words::join(
        words
            .iter()
            .enumerate()
            .map(|(at, word)| if after_password_option(at) { "***".into() } else { secret::redact(word) }),
    )
}

fn is_baseline(text: &str) -> bool {
    has_keys(text, &["format", "job", "engine", "data", "strategies"]) && !has_keys(text, &["environment"])
}

impl Session {
    /// `command` is what a reader would type to repeat the run.
    pub fn open(config: Config, functions: &[Strategy], command: &[String], shows_progress: bool) -> Result<Session> {
        let (interrupts, started) = (interrupt::guard()?, Instant::now());
        let style = ProgressStyle::with_template("{bar:24} {elapsed:>4} {wide_msg}").expect("the template is valid");
        let progress = if shows_progress { ProgressBar::new(1) } else { ProgressBar::hidden() }
            .with_style(style)
            .with_finish(ProgressFinish::AndClear);
        let (sweep, database, statement_limits) = plan::sweep(&config, functions, progress.clone())?;
        let runner = &sweep.runner;
        let outline = Results {
            format: results::FORMAT,
            job: runner.job.to_string(),
            options: RunOptions {
                engine: runner.data.engine().to_string(),
                on_server: runner.data.engine().is_server(),
                data: runner.data.describe(),
                table: runner.data.counted_table().filter(|_| runner.job.job().is_users_own()),
                statement_limits: Some(statement_limits),
                forecast: config.forecast.unwrap_or(DEFAULT_FORECAST),
                budget: config.budget,
                max_wait: runner.max_wait.map(|limit| limit.as_secs_f64()),
                latency: runner.latency.as_secs_f64(),
                row_cost: runner.row_cost.0.as_secs_f64(),
                timeout: runner.limits.time.as_secs_f64(),
                memory_limit: runner.limits.memory,
            },
            environment: Environment {
                command: shown_command(command.iter().cloned()),
                rowgauge: env!("CARGO_PKG_VERSION").to_owned(),
                database,
                machine: machine::describe(),
                started: format!("{:.0}", jiff::Timestamp::now()),
                seconds: None,
                seconds_in_trials: None,
                commit: Repository::here().and_then(|repository| repository.working_commit()).ok(),
                debug_build: cfg!(debug_assertions) && sweep.strategies.iter().any(|strategy| !strategy.is_command()),
            },
            ..Results::default()
        };
        Ok(Session { sweep, config, outline, started, progress, _interrupts: interrupts })
    }

    /// Refuses a report or baseline that could not be written. Better to hear now than after the sweep.
    pub(super) fn check_outputs(&self, report: impl IntoIterator<Item = &'static ReportFile>) -> Result<()> {
        let config = &self.config;
        let (url, mut inputs) = (config.db.as_deref().map(str::parse).transpose()?, Vec::<Input>::new());
        if let Some(DbUrl::Sqlite(file)) = &url {
            inputs.push((file, "the database itself"));
        }
        inputs.extend(
            self.sweep.runner.data.grown_from().and_then(DbUrl::file).map(|file| (file, "the database itself")),
        );
        inputs.extend(config.baseline.as_deref().map(|path| (path, "the baseline")));
        let of_baseline = config.save_baseline.as_deref().and_then(Path::parent);
        for folder in config.report.as_deref().into_iter().chain(of_baseline) {
            std::fs::create_dir_all(folder)
                .and_then(|()| tempfile::tempfile_in(Path::new(".").join(folder)))
                .map_err(|error| Error::input(error.to_string()))
                .on("write to", folder)?;
        }
        if let Some(path) = config.save_baseline.as_deref() {
            overwrite::check(path, Replaces::Earlier("baseline", is_baseline), &inputs)?;
            inputs.push((path, "also the baseline to save"));
        }
        let Some(folder) = &config.report else { return Ok(()) };
        report.into_iter().try_for_each(|file| file.check(folder, &inputs))
    }

    /// Sweeps at `sizes`, or at sizes of its own choosing, and confirms the forecast if asked to.
    pub fn measure(&mut self, sizes: &[u64]) -> Result<()> {
        if sizes.is_empty() {
            self.sweep.grow(&self.outline.options)?
        } else {
            self.sweep.run_at(sizes)?
        }
        self.sweep.finish_call_sites()?;
        self.explain_findings()?;
        if self.config.confirm {
            let concluded = self.results().strategies;
            self.sweep.results.splice(..concluded.len(), concluded);
            self.sweep.confirm(self.outline.options.forecast)?;
        }
        Ok(())
    }

    pub fn results(&self) -> Results {
        let of = |strategies: Vec<StrategyResult>| {
            let mut results = Results { strategies, ..self.outline.clone() };
            analysis::conclude(&mut results);
            results
        };
        let Some(side) = &self.sweep.runner.base else { return of(self.sweep.results.clone()) };
        // The base's strategies follow the others, in the same order.
        let (own, of_base) = self.sweep.results.split_at(self.sweep.results.len() / 2);
        let renamed =
            of_base.iter().zip(own).map(|(base, own)| StrategyResult { name: own.name.clone(), ..base.clone() });
        let mut base = of(renamed.collect());
        base.environment.commit = Some(side.checkout.commit.clone());
        Results { base: Some(Box::new(base)), ..of(own.to_vec()) }
    }

    pub fn finish(self, mut results: Results) -> Result<Results> {
        results.environment.seconds = Some(self.started.elapsed().as_secs_f64());
        results.environment.seconds_in_trials = Some(self.sweep.runner.time_in_trials.get().as_secs_f64());
        self.progress.finish_and_clear();
        self.config.report.iter().try_for_each(|folder| results.save(folder))?;
        Ok(results)
    }

    pub fn compare(mut self) -> Result<Results> {
        self.check_outputs(files::of_report(false))?;
        let sizes = self.config.rows.clone();
        // Call sites are seen only in the page.
        if self.config.report.is_some() {
            self.sweep.plan_call_sites(&sizes)?;
        }
        self.measure(&sizes)?;
        let results = self.results();
        self.finish(results)
    }

    /// Profiles the session's one strategy. dhat's file goes to `target`.
    pub fn profile(mut self, target: &Path) -> Result<Results> {
        const DEFAULT_ROWS: u64 = 50_000;
        self.check_outputs([&files::PROFILE])?;
        // A job that writes may commit for each row.
        let default = if self.sweep.runner.job.job().only_reads() { DEFAULT_ROWS } else { DEFAULT_ROWS / 10 };
        let rows = self.sweep.within_own_data(&[self.config.rows.last().copied().unwrap_or(default)])?[0];
        let file = self.sweep.runner.folder.join("dhat-heap.json");
        let mut fixture = self.sweep.fixture(rows)?;
        let strategy = self.sweep.profile(&mut fixture, &[0], file.clone())?.swap_remove(0);
        self.progress.finish_and_clear();
        if strategy.outcome() != Outcome::WrongOutput {
            strategy.require_success()?;
        }
        stored::write(target, &std::fs::read(&file).on("read", &file)?)?;
        Ok(Results { strategies: vec![strategy], ..self.outline })
    }
}
