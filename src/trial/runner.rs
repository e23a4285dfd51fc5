//! The parent's side of a trial: fresh state, the child, and the judgement. None of it is inside the measurement.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use rowgauge_io::db::scratch::ScratchFolder;
use rowgauge_io::error::Result;

use super::churn::Churner;
use super::digest::{Place, RowSet};
use super::fixture::{Fixture, INPUT};
use super::verify::Strictness;
use super::{Purpose, Trial};
use crate::dataset::data::Data;
use crate::job::{COPY_TABLE, JobName, Need, RowCost, Strategy, Task};
use crate::meter::watch::Limits;
use crate::results::{Destination, Outcome};

pub struct Runner {
    pub job: JobName,
    pub data: Data,
    pub verify: Option<String>,
    pub limits: Limits,
    pub latency: Duration,
    pub row_cost: RowCost,
    pub redis: Option<String>,
    pub folder: ScratchFolder,
}

impl Runner {
    pub fn run(&self, fixture: &mut Fixture, strategy: &Strategy, purpose: &Purpose) -> Result<Trial> {
        let exports = self.job.job().only_reads();
        let copies = exports && strategy.is_built_in() && strategy.destination == Destination::Table;
        let changes_nothing = exports && strategy.is_built_in() && !matches!(purpose, Purpose::Churn(_));
        let db = if changes_nothing || fixture.is_own() { fixture.url.clone() } else { fixture.fresh_copy(self)? };
        let copy_url = if copies { fixture.fresh_copy_table(&db, &self.folder)? } else { db.clone() };
        let files = self.output_files(strategy);
        let exact = strategy.is_built_in() && !strategy.needs(Need::OtherSpelling);
        let output = match strategy.destination {
            Destination::File => Some(Place::Csv { files: files.clone(), ours: exact }),
            Destination::Table => {
                copies.then(|| Place::Query(copy_url.clone(), format!("SELECT * FROM {COPY_TABLE}").into(), None))
            }
        };
        let task = Task {
            url: db.clone(),
            own_data_timeout: fixture.timeout,
            source: fixture.source.clone(),
            out: files[0].clone(),
            input: self.folder.join(INPUT),
            copy_url,
            rows: fixture.rows,
            chunk: strategy.chunk,
            workers: strategy.workers,
            row_cost: if *purpose == Purpose::Timing || matches!(purpose, Purpose::Churn(_)) {
                self.row_cost
            } else {
                RowCost::default()
            },
            cache_version: format!("{:016x}", rand::random::<u64>()),
        };

        let mut trial;
        if let (Purpose::Churn(seconds), Some(source), Some(expected), Some(place)) =
            (purpose, &fixture.source, fixture.verifier.output(), &output)
        {
            let churner = Churner::prepare(&db, source, expected)?;
            let mut churn;
            (trial, churn) = churner.during(*seconds, || self.execute(fixture, strategy, purpose, task))?;
            if trial.outcome == Outcome::Ok {
                churner.judge(&RowSet { columns: expected.rows.columns.clone(), place: place.clone() }, &mut churn)?;
                trial.churn = Some(churn);
            }
            trial.detail = trial.detail.map(|detail| format!("with other writers: {detail}"));
        } else {
            trial = self.execute(fixture, strategy, purpose, task)?;
            if trial.outcome == Outcome::Ok {
                let ordered =
                    fixture.source.as_ref().is_some_and(|source| source.is_ordered()) && !strategy.needs(Need::NoOrder);
                let strictness = Strictness { exact, ordered: ordered && strategy.is_built_in() };
                fixture.verifier.judge(&mut trial, &db, output, strictness, !strategy.is_built_in() || !exports)?;
            }
        }
        files.iter().for_each(|file| _ = fs::remove_file(file));
        if copies {
            fixture.remove_copy_table(&db, &self.folder)?;
        }
        Ok(trial)
    }

    /// A command has one for each shard.
    pub(super) fn output_files(&self, strategy: &Strategy) -> Vec<PathBuf> {
        let count = if strategy.is_command() { strategy.workers } else { 1 };
        (0..count).map(|shard| self.folder.join(&format!("out-{shard}.csv"))).collect()
    }
}
