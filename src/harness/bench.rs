//! The same trials under criterion. It gets their time only: it divides by the iteration count, which suits no peak.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::time::Duration;

use criterion::{BenchmarkId, Criterion, SamplingMode, Throughput};
use rowgauge_io::error::{Error, Result};

use super::session::Session;
use crate::analysis::baseline::Baseline;
use crate::report::files;
use crate::results::Results;
use crate::trial::{Fixture, Purpose};

const DEFAULT_SIZES: [u64; 3] = [40_000, 80_000, 160_000];

/// Unwinds out of criterion, which has no way to drop a benchmark that has begun. With an error, the run ends.
struct Abandoned(Option<Error>);

impl Session {
    /// None if criterion's filter or `--list` left nothing to run. `gate` is there if the results are to be checked.
    pub fn bench(mut self, gate: Option<Option<Baseline>>) -> Result<Option<Results>> {
        self.check_outputs(files::of_report(gate.is_some()))?;
        // A trial is a whole process, so fewer and shorter samples than criterion's own defaults do. Its options override these.
        let defaults = Criterion::default()
            .sample_size(10)
            .warm_up_time(Duration::from_millis(200))
            .measurement_time(Duration::from_secs(1));
        let mut criterion = defaults.configure_from_args();
        let baseline = gate.as_ref().and_then(Option::as_ref);
        let asked = &self.gated_sizes(baseline)?;
        let sizes = self.sweep.within_own_data(if asked.is_empty() { &DEFAULT_SIZES } else { asked })?;
        self.sweep.plan_call_sites(&sizes)?;
        for rows in sizes {
            let mut fixture = None;
            for index in 0..self.sweep.strategies.len() {
                if !self.sweep.is_due(index, rows) {
                    continue;
                }
                if let Err(panic) =
                    catch_unwind(AssertUnwindSafe(|| self.bench_one(&mut criterion, &mut fixture, rows, index)))
                {
                    match panic.downcast::<Abandoned>() {
                        Ok(abandoned) => abandoned.0.map_or(Ok(()), Err)?,
                        Err(other) => resume_unwind(other),
                    }
                }
            }
            fixture.iter_mut().try_for_each(|fixture| self.sweep.find_call_sites(fixture))?;
        }
        criterion.final_summary();
        self.sweep.drop_unmeasured();
        if self.sweep.results.is_empty() {
            return Ok(None);
        }
        self.sweep.finish_call_sites()?;
        self.explain_findings()?;
        let results = self.results();
        if gate.is_some() { self.judge(baseline) } else { self.finish(results) }.map(Some)
    }

    fn bench_one(&mut self, criterion: &mut Criterion, fixture: &mut Option<Fixture>, rows: u64, index: usize) {
        let id = BenchmarkId::new(&self.sweep.strategies[index].name, rows);
        let mut group = criterion.benchmark_group(format!("{}/{}", self.outline.job, self.outline.options.data));
        // Nothing is set up until criterion calls, so that what its filter passes over costs nothing.
        let mut trial = |purpose: &Purpose| {
            let mut run = || match fixture {
                Some(fixture) => self.sweep.trial(fixture, index, purpose),
                None => {
                    let fresh = fixture.insert(self.sweep.fixture(rows)?);
                    self.sweep.trial(fresh, index, purpose)
                }
            };
            match run() {
                Ok(Some(seconds)) => Duration::from_secs_f64(seconds),
                ended => resume_unwind(Box::new(Abandoned(ended.err()))),
            }
        };
        let mut counted = false;
        group.throughput(Throughput::Elements(rows)).sampling_mode(SamplingMode::Flat).bench_function(id, |bencher| {
            if !std::mem::replace(&mut counted, true) {
                trial(&Purpose::CountingByDhat);
            }
            bencher.iter_custom(|iterations| (0..iterations).map(|_| trial(&Purpose::Timing)).sum());
        });
        group.finish();
    }
}
