//! Starts the child of one trial, watches it, and gathers its figures.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use rowgauge_io::cache::RedisCache;
use rowgauge_io::db::{Db, DbUrl, Engine, cost};
use rowgauge_io::error::{Error, Result, refuse};
use rowgauge_io::text::secret;
use rowgauge_io::text::units;

use super::child::{self, Reply, Request, Work};
use super::observe::{Observer, Watching};
use super::{Fixture, Purpose, Trial};
use crate::command::{UserCommand, pass_database};
use crate::job::{Code, Need, REDIS_VARIABLE, Strategy, Task};
use crate::meter;
use crate::meter::watch::{self, Ending, Watched};
use crate::results::{Destination, Metric, Outcome, WorkUnit};

use super::runner::Runner;

/// Removes a trial's keys from Redis, however the trial ends.
struct CacheKeys(RedisCache);

impl Drop for CacheKeys {
    fn drop(&mut self) {
        // If Redis is out of reach, they expire.
        let _ = self.0.clear();
    }
}

/// What `db_work` counts. A command's SQLite can be seen only from outside.
fn work_unit(engine: Engine, is_command: bool) -> WorkUnit {
    match (engine.is_server(), is_command) {
        (true, _) => WorkUnit::RowsExamined,
        (false, true) => WorkUnit::BytesRead,
        (false, false) => WorkUnit::VmSteps,
    }
}

impl Runner {
    fn work(&self, strategy: &Strategy, task: &Task) -> Result<Work> {
        let launch = |command: &UserCommand, shard: usize, out: PathBuf| {
            let values = [
                ("out", out.display().to_string()),
                ("in", task.input.display().to_string()),
                ("rows", task.rows.to_string()),
                ("chunk", task.chunk.to_string()),
                ("shard", shard.to_string()),
                ("shards", task.workers.to_string()),
            ];
            let mut launch = command.launch(&task.url, &values);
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
        let how = Watching {
            counting: purpose.is_counting(),
            latency,
            own_client: strategy.is_built_in(),
            scratch: !fixture.is_own(),
            fence: None,
        };
        let observer = Observer::start(&task.url, redis, &how)?;
        let db = std::mem::replace(&mut task.url, observer.db.clone());

        let (path, log) = (self.folder.join("trial.request"), self.folder.join("trial.log"));
        [child::reply_path(&path), child::sessions_path(&path)].iter().for_each(|stale| _ = fs::remove_file(stale));
        let mut command = child::command(&path)?;
        pass_database(&mut command, &task.url);
        if !is_command {
            // A backtrace would push the panic's own message out of the last lines.
            command.env("RUST_BACKTRACE", "0");
        }
        command.envs(observer.redis.iter().map(|url| (REDIS_VARIABLE, url)));
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(File::create(&log)?);
        let request = Request { work: self.work(strategy, &task)?, purpose: purpose.clone(), task };
        fs::write(&path, serde_json::to_vec(&request).map_err(|error| Error::input(error.to_string()))?)?;

        let watched = watch::run(&mut command, self.limits, !is_command);
        let reply: Option<Reply> =
            fs::read(child::reply_path(&path)).ok().and_then(|json| serde_json::from_slice(&json).ok());
        if reply.as_ref().is_none_or(|reply| reply.error.is_some()) {
            self.stop_statements(fixture, &db, &fs::read_to_string(child::sessions_path(&path)).unwrap_or_default());
        }
        let watched = watched?;
        let reply = match self.judge_ending(&watched, reply, purpose, &meter::log::last_lines(&log)) {
            Ok(reply) => reply,
            // An error on the user's own data may quote it.
            Err((Outcome::Failed, evidence)) if fixture.is_own() => {
                return Ok(Trial {
                    evidence: Some(evidence),
                    ..Trial::ended(Outcome::Failed, "it ended with an error".into())
                });
            }
            Err((outcome, detail)) => return Ok(Trial::ended(outcome, detail)),
        };

        let observed = observer.finish(reply.metering_round_trips)?;
        if is_command && observed.touched == Some(false) {
            refuse!(
                "`{}` never opened the scratch database that it was given, so it may be using one of its own; it was run once, and not again",
                strategy.does
            );
        }
        let mut trial = Trial {
            figures: reply.figures,
            sql: reply.sql,
            profile: reply.profile,
            timeline: watched.timeline,
            ..Trial::default()
        };
        // The kernel knows the largest process's peak exactly, and only sampling sees the sum of several.
        trial.figures.entry(Metric::Rss).and_modify(|rss| *rss = rss.max(watched.peak as f64));
        if purpose.is_counting() {
            trial.figures.extend(observed.figures);
            match cache.as_mut().map(|keys| keys.0.memory()).transpose() {
                Ok(Some(Some(bytes))) => *trial.figures.entry(Metric::ServerMemory).or_default() += bytes as f64,
                // Without Redis's share the sum would be wrong.
                Ok(Some(None)) => _ = trial.figures.remove(&Metric::ServerMemory),
                Ok(None) => {}
                Err(error) => return Ok(Trial::ended(Outcome::Failed, error.to_string())),
            }
            trial.work_unit = trial.figures.contains_key(&Metric::DbWork).then(|| work_unit(db.engine(), is_command));
        }
        Ok(trial)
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
