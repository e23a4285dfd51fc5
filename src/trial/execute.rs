//! Starts the child of one trial, watches it, and gathers its figures.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use rowgauge_io::cache::RedisCache;
use rowgauge_io::db::{Db, DbUrl, Engine, cost};
use rowgauge_io::error::{Error, Result, refuse};
use rowgauge_io::text::secret;
use rowgauge_io::text::units;

use super::child::{self, Reply, Request, Work};
use super::fence::Fence;
use super::observe::{Fenced, Observer, Watching};
use super::{Fixture, Purpose, Trial};
use crate::command::{DATABASE_URL, UserCommand, framework_url, pass_database};
use crate::job::{Code, Need, REDIS_VARIABLE, Strategy, Task};
use crate::meter;
use crate::meter::lines::{Collector, FOLDER_VARIABLE};
use crate::meter::runtime::{self, Runtimes};
use crate::meter::sqlite_trace::SqliteTrace;
use crate::meter::variable::Variable;
use crate::meter::watch::{self, Ending, Subject, Watched};
use crate::meter::working_memory::SecondHalf;
use crate::results::{Destination, MemoryDetail, Metric, Outcome, WorkUnit};

use super::runner::{Fencing, MIGRATE, Runner};

/// Removes a trial's keys from Redis, however the trial ends.
struct CacheKeys(RedisCache);

impl Drop for CacheKeys {
    fn drop(&mut self) {
        // If Redis is out of reach, they expire.
        let _ = self.0.clear();
    }
}

/// What `db_work` counts.
fn work_unit(engine: Engine, is_seen_from_outside: bool) -> WorkUnit {
    match (engine.is_server(), is_seen_from_outside) {
        (true, _) => WorkUnit::RowsExamined,
        (false, true) => WorkUnit::BytesRead,
        (false, false) => WorkUnit::VmSteps,
    }
}

impl Runner {
    fn work(&self, strategy: &Strategy, task: &Task, runtimes: &Runtimes, hooks: &[Variable]) -> Result<Work> {
        let launch = |command: &UserCommand, shard: usize, out: PathBuf| {
            let values = [
                ("out", out.display().to_string()),
                ("in", task.input.display().to_string()),
                ("rows", task.rows.to_string()),
                ("chunk", task.chunk.to_string()),
                ("shard", shard.to_string()),
                ("shards", task.workers.to_string()),
            ];
            let mut launch = command.launch(&task.url, &values).in_folder(self.folder_of(strategy.is_of_base));
            for variable in runtimes.variables().iter().chain(hooks) {
                launch.change_variable(variable.name, |own| variable.added_to(own));
            }
            launch.stdout = (strategy.destination == Destination::File && !command.mentions("out")).then_some(out);
            launch
        };
        Ok(match &strategy.code {
            Code::BuiltIn(_) => Work::BuiltIn(self.job, strategy.base_name.clone()),
            Code::Function(_) => Work::Function(strategy.base_name.clone(), child::earlier_returns(&self.folder)?),
            Code::Command(command) => Work::Commands(
                self.output_files(strategy)
                    .into_iter()
                    .enumerate()
                    .map(|(shard, out)| launch(command, shard, out))
                    .collect(),
            ),
        })
    }

    fn prepare_cache(&self, url: &str, strategy: &Strategy, task: &Task) -> Result<CacheKeys> {
        let keys = CacheKeys(task.redis(url)?);
        if strategy.warm {
            self.job.job().warm_cache(&task.open()?, task.redis(url)?)?;
        }
        Ok(keys)
    }

    pub(super) fn execute(
        &self,
        fixture: &Fixture,
        strategy: &Strategy,
        purpose: &Purpose,
        mut task: Task,
    ) -> Result<Trial> {
        let redis = self.redis.as_deref().filter(|_| strategy.needs(Need::Redis));
        let mut cache = match redis.map(|url| self.prepare_cache(url, strategy, &task)).transpose() {
            Err(Error::Unavailable(reason)) => return Ok(Trial::ended(Outcome::Failed, reason.to_string())),
            cache => cache?,
        };
        let is_command = strategy.is_command();
        let latency = if matches!(purpose, Purpose::Profiling(_)) { Duration::ZERO } else { self.latency };
        let has_own_settings = Runner::has_own_settings(self.job, &self.data, strategy);
        let build = |all: &Fencing| Fence::build(all.source.as_ref(), &task.url, &all.reach, &self.folder);
        let mut fence = self.fencing.as_ref().filter(|_| has_own_settings).map(build).transpose()?;
        let lines = if let Purpose::Explaining(wanted) = purpose {
            Some(Collector::start(*wanted, &self.folder)?)
        } else {
            None
        };
        let how = Watching {
            counting: purpose.is_counting() || lines.is_some(),
            lines: lines.clone(),
            latency,
            own_client: strategy.is_built_in(),
            scratch: !fixture.is_own(),
            fence: fence.as_mut().and_then(Fence::take_database_listeners).map(|(listeners, address)| Fenced {
                listeners,
                address,
                source_database: self.data.grown_from().and_then(|source| source.server()?.database.clone()),
            }),
        };
        // The trace opens the file as it starts, which the observer must not take for the job.
        let traced = task.url.file().filter(|_| how.counting);
        let trace = traced.map(|file| SqliteTrace::start(file, &self.folder, lines.clone())).transpose()?;
        let observer = Observer::start(&task.url, redis, &how)?;
        let db = std::mem::replace(&mut task.url, observer.db.clone());

        let (path, log) = (self.folder.join("trial.request"), self.folder.join("trial.log"));
        [child::reply_path(&path), child::sessions_path(&path)].iter().for_each(|stale| _ = fs::remove_file(stale));
        let mut command = child::command(&path)?;
        pass_database(&mut command, &task.url);
        fence.iter().for_each(|fence| fence.enclose(&mut command));
        trace.iter().for_each(|trace| trace.attach(&mut command));
        if has_own_settings {
            let program = if let Code::Command(command) = &strategy.code { command.program() } else { "" };
            command.env(DATABASE_URL, framework_url(&task.url, program));
        }
        if !is_command {
            // A backtrace would push the panic's own message out of the last lines.
            command.env("RUST_BACKTRACE", "0");
        }
        command.envs(observer.redis.iter().map(|url| (REDIS_VARIABLE, url)));
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(File::create(&log)?);
        let runtimes = Runtimes::new(self.budget, is_command && purpose.is_counting(), &self.folder.join("heaps"))?;
        let hooks = lines.as_ref().map(|lines| lines.variables()).unwrap_or_default();
        command.envs(lines.iter().map(|lines| (FOLDER_VARIABLE, lines.folder())));
        let request = Request { work: self.work(strategy, &task, &runtimes, &hooks)?, purpose: purpose.clone(), task };
        fs::write(&path, serde_json::to_vec(&request).map_err(|error| Error::input(error.to_string()))?)?;

        let delivered_rows = || trace.as_ref().map_or_else(|| observer.delivered_rows(), SqliteTrace::delivered_rows);
        let follows_rows = *purpose == Purpose::Counting && !strategy.is_built_in();
        let rows = follows_rows.then_some((fixture.rows, &delivered_rows as &dyn Fn() -> u64));
        let subject = Subject { is_launcher: is_command, scratch: path.parent(), rows };
        let mut run = || watch::run_subject(&mut command, self.limits, subject.clone());
        let started = Instant::now();
        let watched = match self.base.as_ref().filter(|_| follows_rows && strategy.name != MIGRATE) {
            Some(base) => base.watching(strategy.is_of_base, run),
            None => run(),
        };
        self.time_in_trials.update(|so_far| so_far + started.elapsed());
        let reply: Option<Reply> =
            fs::read(child::reply_path(&path)).ok().and_then(|json| serde_json::from_slice(&json).ok());
        if reply.as_ref().is_none_or(|reply| reply.error.is_some()) {
            self.stop_statements(fixture, &db, &fs::read_to_string(child::sessions_path(&path)).unwrap_or_default());
        }
        let watched = watched?;
        let mut observed = observer.finish(reply.as_ref().map_or(0, |reply| reply.metering_round_trips));
        if let (Ok(observed), Some(sql)) = (&mut observed, trace.map(SqliteTrace::finish)) {
            observed.sql = Some(sql);
        }
        let last_words = self.last_words(strategy, &log);
        let reply = match self.judge_ending(&watched, reply, purpose, &last_words) {
            Ok(reply) => reply,
            Err((outcome, detail)) => {
                let mut trial = match runtime::ran_out_of_heap(&log, self.budget).filter(|_| outcome == Outcome::Failed)
                {
                    Some(reason) => Trial::ended(Outcome::OutOfMemory, reason),
                    None => Trial::ended(outcome, detail),
                };
                // An error on the user's own rows may quote them.
                if trial.outcome == Outcome::Failed && (fixture.is_own() || self.data.grown_from().is_some()) {
                    trial.evidence = trial.detail.replace("it ended with an error".into());
                }
                if let Some(advice) = fence.and_then(|fence| fence.advice(&last_words)) {
                    trial.detail = trial.detail.map(|detail| format!("{detail}\n{advice}"));
                }
                return Ok(Trial { activity: observed.ok().and_then(|observed| observed.sql), ..trial });
            }
        };

        let observed = observed?;
        if is_command && lines.is_none() && observed.touched == Some(false) {
            if strategy.is_of_base {
                return Ok(Trial::ended(Outcome::Failed, "it never opened its database".into()));
            }
            refuse!(
                "`{}` never opened the scratch database that it was given, so it may be using one of its own; it was run once, and not again{}",
                strategy.does,
                if self.data.grown_from().is_some() {
                    ". --grow must name the database that its settings do"
                } else {
                    ""
                }
            );
        }
        let mut trial = Trial {
            figures: reply.figures,
            profile: reply.profile,
            activity: observed.sql,
            timeline: watched.timeline(),
            collected: lines.map(|lines| (lines.finish(), watched.started)),
            ..Trial::default()
        };
        // The kernel knows the largest process's peak exactly, and only sampling sees the sum of several.
        trial.figures.entry(Metric::Rss).and_modify(|rss| *rss = rss.max(watched.peak as f64));
        if follows_rows {
            // Where processes cannot be sampled, the whole trial stands for its second half.
            let (half, peak) = (SecondHalf::of(&watched, fixture.rows), trial.figures.get(&Metric::Rss).copied());
            let (live, heap) = runtimes.live_heap(half.as_ref().map_or(watched.started, SecondHalf::began)).unzip();
            trial
                .figures
                .extend(half.as_ref().map(|half| half.peak_rss(peak)).or(peak).map(|rss| (Metric::WorkingRss, rss)));
            if let Some(bytes) = live {
                trial.figures.insert(Metric::LiveHeap, bytes as f64);
                // Its heap was kept small, so this is not the peak that it would have.
                trial.figures.remove(&Metric::Rss);
            }
            trial.memory = Some(MemoryDetail { reused_per_row: half.and_then(|half| half.reused_per_row()), heap });
        }
        if purpose.is_counting() {
            trial.figures.extend(observed.figures);
            let mut is_seen_from_outside = is_command;
            if let Some(sql) =
                trial.activity.as_ref().filter(|sql| sql.not_measured.is_none() && !strategy.is_built_in())
            {
                let calls = sql.statements.values().map(|usage| usage.calls as f64).sum();
                trial.figures.entry(Metric::Statements).or_insert(calls);
                // Baselines of the other jobs hold a command's work on SQLite in bytes read.
                if is_command && !db.engine().is_server() && self.job.job().is_users_own() {
                    let steps = sql.statements.values().filter_map(|usage| usage.examined).sum::<u64>();
                    trial.figures.insert(Metric::DbWork, steps as f64);
                    is_seen_from_outside = false;
                }
                trial.figures.extend(
                    sql.longest_transaction.iter().map(|longest| (Metric::LongestTransaction, longest.seconds)),
                );
            }
            match cache.as_mut().map(|keys| keys.0.memory()).transpose() {
                Ok(Some(Some(bytes))) => *trial.figures.entry(Metric::ServerMemory).or_default() += bytes as f64,
                // Without Redis's share the sum would be wrong.
                Ok(Some(None)) => _ = trial.figures.remove(&Metric::ServerMemory),
                Ok(None) => {}
                Err(error) => return Ok(Trial::ended(Outcome::Failed, error.to_string())),
            }
            trial.work_unit =
                trial.figures.contains_key(&Metric::DbWork).then(|| work_unit(db.engine(), is_seen_from_outside));
        } else if self.job.job().is_users_own() {
            // These are bytes read, which must not replace the counting trial's steps.
            trial.figures.remove(&Metric::DbWork);
        }
        Ok(trial)
    }

    /// The end of what a trial printed. PHP prints its errors among its output.
    fn last_words(&self, strategy: &Strategy, log: &Path) -> String {
        let prints = matches!(&strategy.code, Code::Command(command) if !command.mentions("out"));
        let errors = meter::log::last_lines(log);
        match errors.is_empty() && prints && self.job.job().is_users_own() {
            true => meter::log::last_lines(&self.output_files(strategy)[0]),
            false => errors,
        }
    }

    fn judge_ending(
        &self,
        watched: &Watched,
        reply: Option<Reply>,
        purpose: &Purpose,
        log: &str,
    ) -> Result<Reply, (Outcome, String)> {
        let over_memory = || {
            (Outcome::OutOfMemory, format!("it passed the memory limit of {}", units::bytes(self.limits.memory as f64)))
        };
        let failed = |what: String| (Outcome::Failed, secret::redact(format!("{what}\n{log}").trim_end()));
        match (&watched.ending, reply) {
            (Ending::OutOfMemory, _) => Err(over_memory()),
            (Ending::OutOfTime, _) => {
                let slowed =
                    if matches!(purpose, Purpose::Profiling(_) | Purpose::CountingByDhat) { " under dhat" } else { "" };
                Err((
                    Outcome::Timeout,
                    format!("it passed the timeout of {}{slowed}", units::seconds(self.limits.time.as_secs_f64())),
                ))
            }
            (_, Some(Reply { error: Some(error), .. })) => Err(failed(error)),
            (_, Some(reply)) if reply.figures.get(&Metric::Rss) > Some(&(self.limits.memory as f64)) => {
                Err(over_memory())
            }
            (_, Some(reply)) => Ok(reply),
            (_, None) if log.contains("memory allocation of") => Err((Outcome::OutOfMemory, log.to_owned())),
            (Ending::Exited(status), None) => Err(failed(format!("it ended with {status}, and gave no result"))),
        }
    }

    /// A server goes on with a statement after its client has been killed.
    fn stop_statements(&self, fixture: &Fixture, db: &DbUrl, sessions: &str) {
        // If the server is out of reach, what runs there is out of our hands too.
        let _ = fixture.end_sessions();
        if fixture.is_own()
            && db.server().is_some()
            && let Ok(db) = Db::for_clean_up(db)
        {
            sessions.lines().filter_map(|id| id.parse().ok()).for_each(|id| cost::cancel_session(&db, id));
        }
    }
}
