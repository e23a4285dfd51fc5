//! The parent's side of a trial: fresh state, the child, and the judgement. None of it is inside the measurement.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rowgauge_io::db::scratch::ScratchFolder;
use rowgauge_io::db::{Db, DbUrl, cost};
use rowgauge_io::error::{Error, Result};

use super::churn::Churner;
use super::digest::{Place, RowSet};
use super::fence::{Reach, SourceAddresses};
use super::fixture::{Fixture, INPUT};
use super::reference::{self, Difference, Effects};
use super::verify::Strictness;
use super::{Base, Clauses, Purpose, Trial};
use crate::command::UserCommand;
use crate::dataset::data::Data;
use crate::job::{COPY_TABLE, Code, JobName, Need, RowCost, Strategy, Task};
use crate::meter::watch::Limits;
use crate::results::{Destination, Outcome, SqlActivity};

/// The name that a migration runs under.
pub(super) const MIGRATE: &str = "--migrate";

pub struct Runner {
    pub job: JobName,
    pub data: Data,
    pub migrate: Option<UserCommand>,
    pub base: Option<Base>,
    pub verify: Option<String>,
    /// The user's own backfill.
    pub clauses: Option<Clauses>,
    /// The columns in which two runs of its single statement have been seen to differ.
    pub unsteady_columns: RefCell<Vec<String>>,
    /// The longest that another writer may have to wait.
    pub max_wait: Option<Duration>,
    pub limits: Limits,
    /// The memory that a runtime with a garbage collector is told that it has.
    pub budget: Option<u64>,
    pub latency: Duration,
    pub row_cost: RowCost,
    pub redis: Option<String>,
    /// None if no strategy runs in the fence.
    pub fencing: Option<Fencing>,
    /// Whether there are several strategies of the user's own job, which must agree.
    pub has_reference: bool,
    /// For each strategy that has been watched for it, whether it has ever written to its database.
    pub has_written: RefCell<HashMap<String, bool>>,
    pub time_in_trials: Cell<Duration>,
    pub folder: ScratchFolder,
}

/// What every fence of a run has in common.
pub struct Fencing {
    pub source: Option<SourceAddresses>,
    pub reach: Vec<Reach>,
}

impl Runner {
    pub fn run(&self, fixture: &mut Fixture, strategy: &Strategy, purpose: &Purpose) -> Result<Trial> {
        let fixture = match fixture.of_base.as_mut().filter(|_| strategy.is_of_base) {
            Some(Ok(of_base)) => {
                of_base.plans_as_large = fixture.plans_as_large;
                of_base
            }
            Some(Err(reason)) => return Ok(Trial::ended(Outcome::Failed, reason.clone())),
            None => fixture,
        };
        let (mut trial, wrote) = self.run_alone(fixture, strategy, purpose)?;
        if self.has_reference && purpose.is_counting() && trial.outcome == Outcome::Ok {
            self.hold_against_reference(fixture, strategy, wrote, &mut trial)?;
        }
        self.output_files(strategy).iter().for_each(|file| _ = fs::remove_file(file));
        Ok(trial)
    }

    /// Where a side's commands run. None is the working folder.
    pub(super) fn folder_of(&self, is_base: bool) -> Option<&Path> {
        self.base.as_ref().filter(|_| is_base).map(|base| base.checkout.folder.as_path())
    }

    /// Runs `--migrate` on data that has just been seeded. Like a job, it has settings that name the real database.
    pub(super) fn run_migration(&self, command: &UserCommand, fixture: &Fixture, is_of_base: bool) -> Result<()> {
        let strategy =
            Strategy { is_of_base, ..Strategy::new(MIGRATE, &command.shown, Code::Command(command.clone())) };
        let task = self.task(fixture, &strategy, &fixture.url, &Purpose::Counting);
        match self.execute(fixture, &strategy, &Purpose::Counting, task)? {
            Trial { outcome: Outcome::Ok, .. } => Ok(()),
            Trial { detail, evidence, .. } => {
                let why = [detail, evidence].into_iter().flatten().collect::<Vec<_>>().join("\n");
                Err(Error::unavailable(format!("{MIGRATE} `{}` failed: {why}", command.shown)))
            }
        }
    }

    fn task(&self, fixture: &Fixture, strategy: &Strategy, db: &DbUrl, purpose: &Purpose) -> Task {
        let is_timed = matches!(purpose, Purpose::Timing | Purpose::Churn(_));
        Task {
            url: db.clone(),
            own_data_timeout: fixture.timeout,
            source: fixture.source.clone(),
            backfill: fixture.backfill.clone(),
            spares_writers: self.max_wait.is_some(),
            out: self.output_files(strategy).swap_remove(0),
            input: self.folder.join(INPUT),
            copy_url: db.clone(),
            rows: fixture.rows,
            chunk: strategy.chunk,
            workers: strategy.workers,
            row_cost: if is_timed { self.row_cost } else { RowCost::default() },
            cache_version: format!("{:016x}", rand::random::<u64>()),
        }
    }

    /// The statements of a trial on a copy that has one more index. None if it cannot have that, or the trial fails.
    pub fn count_with_index(
        &self,
        fixture: &mut Fixture,
        strategy: &Strategy,
        index: &str,
    ) -> Result<Option<SqlActivity>> {
        fixture.fresh_copy(self, None)?;
        if !fixture.working.change(index)? {
            return Ok(None);
        }
        let (trial, _) = self.run_alone(fixture, strategy, &Purpose::Counting)?;
        self.output_files(strategy).iter().for_each(|file| _ = fs::remove_file(file));
        Ok(trial.activity.filter(|_| trial.outcome == Outcome::Ok))
    }

    /// Leaves its output in place. Also returns whether it may have written to the database.
    fn run_alone(&self, fixture: &mut Fixture, strategy: &Strategy, purpose: &Purpose) -> Result<(Trial, bool)> {
        let (job, churns) = (self.job.job(), matches!(purpose, Purpose::Churn(_)));
        let exports = job.only_reads();
        let copies = exports && strategy.is_built_in() && strategy.destination == Destination::Table;
        let runs_in_place = exports && strategy.is_built_in() && !churns || fixture.is_own();
        let reader = Some(strategy.name.as_str()).filter(|_| (exports || job.is_users_own()) && !churns);
        let db = if runs_in_place { fixture.url.clone() } else { fixture.fresh_copy(self, reader)? };
        if let Some(wanted) = fixture.plans_as_large.filter(|_| !fixture.is_own()) {
            cost::plan_as_large(&db, wanted)?;
        }
        let copy_url = if copies { fixture.fresh_copy_table(&db, &self.folder)? } else { db.clone() };
        let files = self.output_files(strategy);
        let exact = strategy.is_built_in() && !strategy.needs(Need::OtherSpelling);
        let output = match strategy.destination {
            Destination::File => Some(Place::Csv { files: files.clone(), ours: exact }),
            Destination::Table => {
                copies.then(|| Place::Query(copy_url.clone(), format!("SELECT * FROM {COPY_TABLE}").into(), None))
            }
        };
        let task = Task { copy_url, ..self.task(fixture, strategy, &db, purpose) };

        let mut trial;
        if let Purpose::Churn(seconds) = purpose {
            let export = fixture.verifier.output().zip(output);
            let churner = Churner::prepare(&db, fixture.busy_table(), export.as_ref().map(|(rows, _)| *rows))?;
            let mut churn;
            (trial, churn) = churner.during(*seconds, || self.execute(fixture, strategy, purpose, task))?;
            if let Some((expected, place)) = export.filter(|_| trial.outcome == Outcome::Ok) {
                churner.judge(&RowSet { columns: expected.rows.columns.clone(), place }, &mut churn)?;
            }
            trial.churn = Some(churn);
            trial.detail = trial.detail.map(|detail| format!("with other writers: {detail}"));
        } else {
            trial = self.execute(fixture, strategy, purpose, task)?;
            if trial.outcome == Outcome::Ok {
                let ordered =
                    fixture.source.as_ref().is_some_and(|source| source.is_ordered()) && !strategy.needs(Need::NoOrder);
                let strictness = Strictness { exact, ordered: ordered && strategy.is_built_in() };
                self.judge(fixture, &mut trial, &db, output, strictness, !strategy.is_built_in() || !exports)?;
            }
        }
        if copies {
            fixture.remove_copy_table(&db, &self.folder)?;
        }
        let wrote = match reader.filter(|_| !runs_in_place && trial.outcome == Outcome::Ok) {
            Some(name) => {
                let wrote = fixture.working.was_written()?;
                *self.has_written.borrow_mut().entry(name.to_owned()).or_default() |= wrote;
                wrote
            }
            None => !runs_in_place,
        };
        Ok((trial, wrote))
    }

    fn judge(
        &self,
        fixture: &mut Fixture,
        trial: &mut Trial,
        db: &DbUrl,
        output: Option<Place>,
        strictness: Strictness,
        asks_verify: bool,
    ) -> Result<()> {
        fixture.verifier.judge(trial, db, output.clone(), strictness, asks_verify)?;
        // The second run comes after the judged one, so a clock that moved before that has moved for it too.
        if trial.outcome == Outcome::WrongOutput && fixture.finds_unsteady_columns(self)? {
            (trial.outcome, trial.detail, trial.evidence) = Default::default();
            fixture.verifier.judge(trial, db, output, strictness, asks_verify)?;
        }
        if trial.outcome == Outcome::Ok
            && let Some(fault) = fixture.fault_in_unsteady_columns(self, db)?
        {
            (trial.outcome, trial.detail) = (Outcome::WrongOutput, Some(fault));
        }
        trial.left_out.extend(self.unsteady_columns.borrow().iter().map(|name| format!("the values of {name}")));
        Ok(())
    }

    /// Does the job on a fresh copy, outside any trial. Returns what went wrong, in words that hold no row's value.
    pub fn rehearse(&self, fixture: &mut Fixture, work: impl FnOnce(&Db) -> Result<()>) -> Result<Option<String>> {
        let (db, mut trial) = (fixture.fresh_copy(self, None)?, Trial::default());
        match work(&Db::write_within(&db, self.limits.time)?) {
            Err(Error::Interrupted) => return Err(Error::Interrupted),
            Err(Error::TimedOut(_)) => return Ok(Some("it did not end".into())),
            Err(_) => return Ok(Some("the database refused it".into())),
            Ok(()) => self.judge(fixture, &mut trial, &db, None, Strictness { exact: true, ordered: false }, false)?,
        }
        Ok((trial.outcome != Outcome::Ok).then(|| "it left other rows than the single statement".into()))
    }

    /// Puts aside what the last trial left.
    fn effects(&self, fixture: &mut Fixture, strategy: &Strategy, wrote: bool, name: &str) -> Result<Effects> {
        let (output, files) = (self.folder.join(&format!("{name}-{}.out", fixture.rows)), self.output_files(strategy));
        let mut all = File::create(&output)?;
        for file in files.iter().filter(|file| file.exists()) {
            io::copy(&mut File::open(file)?, &mut all)?;
            fs::remove_file(file)?;
        }
        Ok(Effects { output, is_ordered: files.len() == 1, database: wrote.then(|| fixture.working.take()).flatten() })
    }

    fn hold_against_reference(
        &self,
        fixture: &mut Fixture,
        strategy: &Strategy,
        wrote: bool,
        trial: &mut Trial,
    ) -> Result<()> {
        let Some((first, expected)) = fixture.reference.take() else {
            fixture.reference = Some((strategy.clone(), self.effects(fixture, strategy, wrote, "reference")?));
            return Ok(());
        };
        let found = self.effects(fixture, strategy, wrote, "judged")?;
        let mut comparison = reference::compare(&expected, None, &found, fixture.start_url())?;
        // The second run comes after the judged one, so a clock that moved before that has moved for it too.
        if comparison.difference.is_some()
            && let (Trial { outcome: Outcome::Ok, .. }, wrote) = self.run_alone(fixture, &first, &Purpose::Timing)?
        {
            let repeat = self.effects(fixture, &first, wrote, "repeat")?;
            comparison = reference::compare(&expected, Some(&repeat), &found, fixture.start_url())?;
        }
        trial.left_out = comparison.left_out;
        if let Some(Difference { detail, evidence }) = comparison.difference {
            let detail = format!("{detail}; the reference is {}", first.name);
            (trial.outcome, trial.detail, trial.evidence) = (Outcome::WrongOutput, Some(detail), evidence);
        }
        fixture.reference = Some((first, expected));
        Ok(())
    }

    /// A command has one for each shard.
    pub(super) fn output_files(&self, strategy: &Strategy) -> Vec<PathBuf> {
        let count = if strategy.is_command() { strategy.workers } else { 1 };
        (0..count).map(|shard| self.folder.join(&format!("out-{shard}.csv"))).collect()
    }

    /// Whether the strategy is a job with settings of its own, which may name the real database.
    pub fn has_own_settings(job: JobName, data: &Data, strategy: &Strategy) -> bool {
        job.job().is_users_own() || strategy.is_command() && data.grown_from().is_some()
    }
}
