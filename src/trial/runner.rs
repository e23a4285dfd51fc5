//! The parent's side of a trial: fresh state, the child, and the judgement. None of it is inside the measurement.

use std::fs::{self};
use std::path::PathBuf;
use std::time::Duration;

use rowgauge_io::db::scratch::ScratchFolder;
use rowgauge_io::error::Result;

use super::churn::Churner;
use super::digest::{Place, RowSet};
use super::verify::{Strictness, Verifier};
use super::{Purpose, Trial};
use crate::job::stage::Stage;
use crate::job::workload::Workload;
use crate::job::{Entry, Job, Need, RowCost, Task};
use crate::meter::watch::Limits;
use crate::results::{Destination, Outcome};

use crate::results::metric::SQLITE_CACHE_BYTES;

pub struct Runner {
    pub workload: Workload,
    pub limits: Limits,
    pub latency: Duration,
    pub row_cost: RowCost,
    pub redis: Option<String>,
    pub folder: ScratchFolder,
}

/// A size that is set up, with its right result worked out.
pub struct Arena {
    pub stage: Stage,
    verifier: Verifier,
}

impl Arena {
    /// The rows that the job handles. A query may yield more or fewer than the size.
    pub fn handled_rows(&self, job: Job) -> u64 {
        self.verifier
            .rights
            .first()
            .filter(|_| matches!(job, Job::Export | Job::Import))
            .map_or(self.stage.rows, |right| right.digest.rows)
    }

    /// Whether the page caches of this many SQLite connections could hold all that the job reads.
    pub fn fits_cache(&self, job: Job, connections: u64) -> bool {
        let read = self.verifier.rights.first().filter(|_| job == Job::Export).map(|right| right.digest.bytes * 9 / 10);
        let bytes = read.into_iter().chain(self.stage.file_bytes()).min().unwrap_or(u64::MAX);
        !self.stage.url().engine().is_server() && bytes < SQLITE_CACHE_BYTES * connections
    }
}

impl Runner {
    pub fn arena(&self, rows: u64, progress: &mut dyn FnMut(f64)) -> Result<Arena> {
        let stage = self.workload.stage(rows, &self.folder, progress)?;
        Ok(Arena { verifier: Verifier::new(self.workload.job, &stage, self.workload.verify.as_deref())?, stage })
    }

    pub fn run(&self, arena: &mut Arena, entry: &Entry, purpose: &Purpose) -> Result<Trial> {
        let (strategy, stage) = (&entry.strategy, &mut arena.stage);
        let exports = self.workload.job == Job::Export;
        let copies = exports && strategy.is_built_in() && strategy.destination == Destination::Table;
        let changes_nothing = exports && strategy.is_built_in() && !matches!(purpose, Purpose::Churn(_));
        let db =
            if changes_nothing || stage.is_own() { stage.url().clone() } else { stage.fresh_copy(&self.folder)? };
        let copy_url = if copies { stage.fresh_copy_table(&db, &self.folder)? } else { db.clone() };
        let files = self.output_files(entry);
        let output = match strategy.destination {
            Destination::File => Some(Place::Csv { files: files.clone(), ours: strategy.is_built_in() }),
            Destination::Table => {
                copies.then(|| Place::Query(copy_url.clone(), Stage::copy_table_query().into(), None))
            }
        };
        let task = Task {
            url: db.clone(),
            own_data_timeout: stage.timeout,
            source: stage.source.clone(),
            out: files[0].clone(),
            input: self.folder.join(Stage::INPUT),
            copy_url,
            rows: stage.rows,
            chunk: entry.chunk,
            workers: entry.workers,
            row_cost: if *purpose == Purpose::Timing || matches!(purpose, Purpose::Churn(_)) {
                self.row_cost
            } else {
                RowCost::default()
            },
            cache_version: format!("{:016x}", rand::random::<u64>()),
        };

        let mut trial;
        if let (Purpose::Churn(seconds), Some(source), Some(right), Some(place)) =
            (purpose, &stage.source, arena.verifier.rights.first(), &output)
        {
            let churner = Churner::prepare(&db, source, right)?;
            let mut churn;
            (trial, churn) = churner.during(*seconds, || self.execute(stage, entry, purpose, task))?;
            if trial.outcome == Outcome::Ok {
                churner.judge(&RowSet { columns: right.rows.columns.clone(), place: place.clone() }, &mut churn)?;
                trial.churn = Some(churn);
            }
            trial.detail = trial.detail.map(|detail| format!("with other writers: {detail}"));
        } else {
            trial = self.execute(stage, entry, purpose, task)?;
            if trial.outcome == Outcome::Ok {
                let ordered =
                    stage.source.as_ref().is_some_and(|source| source.is_ordered()) && !strategy.needs(Need::NoOrder);
                let strictness =
                    Strictness { exact: strategy.is_built_in(), ordered: ordered && strategy.is_built_in() };
                arena.verifier.judge(&mut trial, &db, output, strictness, !strategy.is_built_in() || !exports)?;
            }
        }
        files.iter().for_each(|file| _ = fs::remove_file(file));
        if copies {
            stage.remove_copy_table(&db, &self.folder)?;
        }
        Ok(trial)
    }

    /// A command has one for each shard.
    pub(super) fn output_files(&self, entry: &Entry) -> Vec<PathBuf> {
        let count = if entry.strategy.is_command() { entry.workers } else { 1 };
        (0..count).map(|shard| self.folder.join(&format!("out-{shard}.csv"))).collect()
    }
}
