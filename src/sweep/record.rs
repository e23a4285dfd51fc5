//! Runs one trial of a sweep, and puts what it measured into the strategy's point.

use rowgauge_io::db::backfill::Backfill;
use rowgauge_io::error::{Result, refuse};
use rowgauge_io::text::units;

use super::Sweep;
use crate::job::{JobName, Need, Strategy};
use crate::results::metric::Nature;
use crate::results::{Destination, Figures, Metric, Outcome, Point, median};
use crate::trial::{Fixture, Purpose, Trial};

impl Sweep {
    /// Why a strategy cannot run on this data, if it cannot.
    fn obstacle(&self, fixture: &Fixture, index: usize) -> Result<Option<String>> {
        let (strategy, name) = (&self.strategies[index], self.runner.job);
        let needs_right_result =
            strategy.is_built_in() || self.runner.verify.is_none() || strategy.destination == Destination::File;
        if !fixture.is_known && needs_right_result && !name.job().is_users_own() {
            if name.job().schema().is_empty() {
                refuse!("{} needs a source; name one with --table or --query", strategy.base_name);
            }
            refuse!(
                "the right result of `{name}` is known only on tables like those of the dataset `{}`; on others, {}bring a --command or a function, with --verify",
                name.job().default_dataset(),
                if name == JobName::Update { "say what to change with --set, or " } else { "" }
            );
        }
        if strategy.needs(Need::Redis) && self.runner.redis.is_none() {
            return Ok(Some("it needs a Redis server: add --redis redis://localhost:6379".into()));
        }
        let no_upsert =
            fixture.backfill.as_ref().filter(|_| strategy.needs(Need::Upsert)).and_then(Backfill::lacks_upsert);
        let unfit = fixture.source.as_ref().and_then(|source| strategy.unfit_for(source));
        Ok(no_upsert.map(|reason| format!("an upsert is not sound here: {reason}")).or(unfit.map(str::to_owned)))
    }

    /// A backfill that skips rows between its chunks is right while one chunk holds them all. So it is run once with
    /// small chunks, and that trial is returned if it goes wrong.
    fn fault_between_chunks(&mut self, fixture: &mut Fixture, index: usize) -> Result<Option<Trial>> {
        let strategy = &self.strategies[index];
        let chunk = fixture.small_chunk().filter(|&chunk| strategy.needs(Need::Chunk) && chunk < strategy.chunk);
        let Some(chunk) = chunk.filter(|_| self.has_run_in_chunks.insert(index)) else { return Ok(None) };
        let trial = self.runner.run(fixture, &Strategy { chunk, ..strategy.clone() }, &Purpose::Timing)?;
        let detail = trial.detail.as_ref().map(|detail| format!("in chunks of {}, {detail}", units::exact_rows(chunk)));
        Ok((trial.outcome == Outcome::WrongOutput).then_some(Trial { detail, ..trial }))
    }

    /// Runs one trial and records it. Returns its seconds if it went well.
    pub fn trial(&mut self, fixture: &mut Fixture, index: usize, purpose: &Purpose) -> Result<Option<f64>> {
        let (job, rows) = (self.runner.job.job(), fixture.rows);
        self.progress.set_message(format!("{}: {}", units::rows(rows), self.strategies[index].name));
        let ended = match self.obstacle(fixture, index)? {
            Some(reason) => Some(Trial::ended(Outcome::NotRun, reason)),
            None => self.fault_between_chunks(fixture, index)?,
        };
        let strategy = &self.strategies[index];
        let mut trial = ended.map_or_else(|| self.runner.run(fixture, strategy, purpose), Ok)?;
        let seconds = trial.figures.get(&Metric::Time).copied().filter(|_| trial.outcome == Outcome::Ok);
        if trial.outcome == Outcome::Ok && strategy.is_built_in() && self.results[index].script.is_none() {
            self.results[index].script = self.script(fixture, index)?;
        }
        let (strategy, result) = (&self.strategies[index], &mut self.results[index]);
        result.scattering = fixture.scattering.filter(|_| strategy.is_built_in() && !strategy.needs(Need::NoOrder));
        if result.points.last().is_none_or(|point| point.rows != rows) {
            result.points.push(Point { rows, fits_cache: fixture.fits_cache(strategy.workers), ..Point::default() });
        }
        let (point, earlier) = result.points.split_last_mut().expect("pushed above");
        result.profile = trial.profile.or(result.profile.take());
        point.digest = trial.digest.or(point.digest.take());
        let new: Vec<_> = trial.left_out.into_iter().filter(|part| !result.left_out.contains(part)).collect();
        result.left_out.extend(new);
        if purpose.is_counting() {
            (point.sql, point.memory) = (trial.activity, trial.memory);
        }
        if trial.outcome != Outcome::Ok {
            (point.outcome, point.detail, point.evidence) = (trial.outcome, trial.detail, trial.evidence);
            // Figures of a wrong or unfinished job would only invite comparison.
            (point.metrics, point.samples, point.timeline) = Default::default();
            return Ok(None);
        }
        match purpose {
            Purpose::Timing => {
                // Counts are the counting trial's, which may have them in another unit.
                trial.figures.retain(|&metric, _| metric.nature() != Nature::Counter || point.get(metric).is_none());
                add_samples(point, trial.figures, fixture.handled_rows(job));
                if trial.timeline.len() > point.timeline.len() / 2 && seconds == point.get(Metric::Time)
                    || point.timeline.is_empty()
                {
                    point.timeline = trial.timeline;
                }
                earlier.iter_mut().for_each(|point| point.timeline.clear());
            }
            Purpose::Counting | Purpose::CountingByDhat => {
                // Its RSS stands until a timed trial replaces it. dhat's own memory would be in it.
                trial.figures.retain(|&metric, _| {
                    !matches!(metric, Metric::Time | Metric::Cpu)
                        && (metric != Metric::Rss || *purpose == Purpose::Counting)
                });
                point.metrics.extend(trial.figures);
                point.counted_seconds = seconds;
                result.work_unit = trial.work_unit;
            }
            Purpose::Churn(_) => point.churn = trial.churn,
            Purpose::Profiling(_) => point.counted_seconds = seconds,
            Purpose::Explaining(_) => {}
        }
        Ok(seconds)
    }
}

fn add_samples(point: &mut Point, figures: Figures, handled_rows: u64) {
    for (metric, value) in figures {
        let samples = point.samples.entry(metric).or_default();
        samples.push(value);
        point.metrics.insert(metric, median(&mut samples.clone()));
    }
    point.metrics.extend(point.get(Metric::Time).map(|seconds| (Metric::RowsPerSecond, handled_rows as f64 / seconds)));
}
