//! Where and when a part was read, and whether several parts belong to one run.

use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::db::Db;
use crate::db::identity::Identity;
use crate::error::{OnPath, Result, refuse};

/// Longer than a retry takes, and well short of the time between two nightly runs.
const DEFAULT_MAX_GAP: Duration = Duration::from_secs(6 * 3600);
const MAX_NAME_BYTES: usize = 200;

#[derive(Clone, Serialize, Deserialize)]
pub struct Origin {
    pub source: Identity,
    pub run: Option<String>,
    pub job: Option<SchedulerJob>,
    /// A resumed part began with its first run.
    pub began: Timestamp,
    /// How long the run that finished the part took.
    pub seconds: u32,
    #[serde(skip)]
    pub resumed: Option<Timestamp>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SchedulerJob {
    name: String,
    /// Whether no other run can have this name.
    unique: bool,
}

impl SchedulerJob {
    fn current() -> Option<SchedulerJob> {
        let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        if let Some(id) = variable("SLURM_ARRAY_JOB_ID") {
            return Some(SchedulerJob { name: format!("Slurm array {id}"), unique: true });
        }
        // A pod of an Indexed Job has the host name JOB-INDEX.
        let (host, index) = (variable("HOSTNAME")?, variable("JOB_COMPLETION_INDEX")?);
        let job = host.strip_suffix(&format!("-{index}"))?;
        // A CronJob ends each Job's name with its time, in minutes. Any other name may be used again tomorrow.
        let unique = job.chars().rev().take_while(char::is_ascii_digit).count() >= 8;
        Some(SchedulerJob { name: format!("Kubernetes Job {job}"), unique })
    }
}

pub fn check_run_name(name: &str) -> Result<()> {
    let is_plain = |c: char| c.is_alphanumeric() || " -_.:+/@".contains(c);
    if name.trim().is_empty() || name.len() > MAX_NAME_BYTES || !name.chars().all(is_plain) {
        refuse!("a run's name is 1 to {MAX_NAME_BYTES} letters, digits, spaces and - _ . : + / @");
    }
    Ok(())
}

impl Origin {
    /// Of a part that begins now.
    pub fn new(db: &Db, run: Option<String>) -> Result<Origin> {
        Ok(Origin {
            source: Identity::of(db)?,
            run,
            job: SchedulerJob::current(),
            began: Timestamp::now(),
            seconds: 0,
            resumed: None,
        })
    }

    /// Of a record or checkpoint that holds no origin. Only its file's time is known.
    pub fn of_file(path: &Path) -> Result<Origin> {
        let file = path.metadata().on("read", path)?;
        let written = file.created().into_iter().fold(file.modified().on("read", path)?, Ord::min);
        let began = Timestamp::try_from(written).unwrap_or_default();
        Ok(Origin { source: Identity::default(), run: None, job: None, began, seconds: 0, resumed: None })
    }

    /// Notes that the part is finished.
    pub fn finish(self) -> Origin {
        let took = Timestamp::now().duration_since(self.resumed.unwrap_or(self.began));
        Origin { seconds: took.as_secs().try_into().unwrap_or(0), ..self }
    }

    pub fn run_label(&self) -> String {
        self.run.as_ref().map_or("a run without a name".into(), |name| format!("the run {name:?}"))
    }
}

pub fn require_one_source(parts: &[(Origin, &Path)]) -> Result<()> {
    let mut seen = HashMap::new();
    for (origin, path) in parts {
        for (fact, value) in origin.source.facts() {
            let (first_value, first) = *seen.entry(fact).or_insert((value, path));
            if value != first_value {
                refuse!(
                    "{} and {} are from different databases ({}: {first_value:?} and {value:?}); if those are copies or replicas of one, add --any-source",
                    first.display(),
                    path.display(),
                    fact.escape_debug()
                );
            }
        }
    }
    Ok(())
}

/// A name decides. Without one the scheduler's job does, and without that the time. `max_gap` overrules the job.
pub fn require_one_run(parts: &[(Origin, &Path)], max_gap: Option<Duration>) -> Result<()> {
    if let Some([(a, a_path), (b, b_path)]) = parts.array_windows().find(|[(a, _), (b, _)]| a.run != b.run) {
        refuse!(
            "{} is from {}, and {} from {}; export the stale part again, with the other parts' --run",
            a_path.display(),
            a.run_label(),
            b_path.display(),
            b.run_label()
        );
    }
    if let Some(max_gap) = max_gap {
        return require_no_gap(parts, max_gap);
    }
    if parts.iter().all(|(origin, _)| origin.run.is_some()) {
        return Ok(());
    }
    let jobs: Vec<_> = parts.iter().filter_map(|(origin, path)| Some((origin.job.as_ref()?, path))).collect();
    if let Some([(a, a_path), (b, b_path)]) = jobs.array_windows().find(|[(a, _), (b, _)]| a.name != b.name) {
        refuse!(
            "{} and {} are from different runs ({:?} and {:?}); if one job was a retry of the other, add --max-gap TIME to judge them by time alone",
            a_path.display(),
            b_path.display(),
            a.name,
            b.name
        );
    }
    if jobs.len() == parts.len() && jobs.iter().all(|(job, _)| job.unique) {
        return Ok(());
    }
    require_no_gap(parts, DEFAULT_MAX_GAP)
}

/// Counts only the time in which no part was being written, so that slow parts may run one after another.
fn require_no_gap(parts: &[(Origin, &Path)], max_gap: Duration) -> Result<()> {
    let mut parts: Vec<_> = parts.iter().collect();
    parts.sort_by_key(|(origin, _)| origin.began);
    let mut busy_until = SignedDuration::MIN;
    for [(older, older_path), (newer, newer_path)] in parts.array_windows() {
        busy_until = busy_until.max(older.began.as_duration() + SignedDuration::from_secs(older.seconds.into()));
        let gap = (newer.began.as_duration() - busy_until).as_secs_f64();
        if gap > max_gap.as_secs_f64() {
            refuse!(
                "{} is stale: it began at {:.0}, and {} at {:.0}; export it again, or accept it with --max-gap {}h",
                older_path.display(),
                older.began,
                newer_path.display(),
                newer.began,
                (gap / 3600.0).ceil()
            );
        }
    }
    Ok(())
}
