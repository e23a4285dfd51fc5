//! The gate: measures what the checks need, and runs them.

use std::time::Duration;

use rowgauge_io::error::{Result, refuse, unknown};

use super::options::Options;
use super::session::{Session, shown_command};
use crate::analysis::baseline::Baseline;
use crate::analysis::gate;
use crate::job::{Code, Entry, Job};
use crate::report::files;
use crate::results::{Check, Results, Status};

/// Enough for a median of RSS. Time is rarely gated, and then gets the usual number.
const REPEATS_WITHOUT_TIME: u64 = 3;
/// A busy CI machine must not make the gate stop short of a class.
const MAX_TIME: Duration = Duration::from_secs(300);

/// Fills in the gate's defaults, and reads its baseline.
pub fn prepare(job: Job, options: &mut Options, has_functions: bool) -> Result<Option<Baseline>> {
    let Options { what, forecast, gate } = options;
    if gate.is_empty() && forecast.budget.is_none() {
        refuse!(
            "there is nothing to check; give --expect, --budget, --time-ratio or --baseline, or put them in rowgauge.toml"
        );
    }
    if !gate.tolerance.is_empty() && gate.baseline.is_none() && gate.save_baseline.is_none() {
        refuse!("--tolerance applies to a --baseline");
    }
    what.trials.max_time.get_or_insert(MAX_TIME);
    if gate.time_ratio.is_empty() {
        what.trials.repeats.get_or_insert(REPEATS_WITHOUT_TIME);
    }
    let baseline = gate.baseline.as_deref().map(Baseline::load).transpose()?;
    if let Some(baseline) = baseline
        .as_ref()
        .filter(|_| what.strategies.strategy.is_empty() && what.strategies.command.is_empty() && !has_functions)
    {
        let recorded = |name: &String| baseline.strategies.keys().any(|other| other.split(':').next() == Some(name));
        what.strategies.strategy =
            job.strategies().into_iter().map(|strategy| strategy.name).filter(recorded).collect();
    }
    Ok(baseline)
}

fn applies(name: &str, entry: &Entry) -> bool {
    entry.name == name || entry.strategy.name == name
}

impl Session {
    pub fn check(mut self, baseline: Option<Baseline>) -> Result<Results> {
        self.check_outputs(files::of_report(true))?;
        let sizes = self.gated_sizes(baseline.as_ref())?;
        self.measure(&sizes)?;
        self.judge(baseline.as_ref())
    }

    /// Refuses a check that names no strategy of this run, and returns the sizes that are fixed.
    pub(super) fn gated_sizes(&mut self, baseline: Option<&Baseline>) -> Result<Vec<u64>> {
        let asked = &self.options.gate;
        let entries = &self.sweep.entries;
        let expected = asked.expect.iter().filter_map(|expectation| expectation.strategy.as_ref());
        let timed = asked.time_ratio.iter().flat_map(|ratio| [&ratio.strategy, &ratio.reference]);
        let strays = expected.filter(|name| !entries.iter().any(|entry| applies(name, entry)));
        if let Some(name) = strays.chain(timed.filter(|name| !entries.iter().any(|entry| entry.name == **name))).next()
        {
            return Err(unknown("strategy in this check", name, entries.iter().map(|entry| &entry.name)));
        }
        let sizes = self.options.what.trials.rows.clone();
        baseline.map_or(Ok(sizes), |baseline| self.adopt_sizes(baseline))
    }

    pub(super) fn judge(self, baseline: Option<&Baseline>) -> Result<Results> {
        let asked = &self.options.gate;
        let mut results = self.results();
        let mut checks = Vec::new();
        for (strategy, entry) in results.strategies.iter().zip(&self.sweep.entries) {
            checks.push(gate::outcome(strategy));
            checks.extend(gate::churn(strategy));
            let own = asked
                .expect
                .iter()
                .filter(|expectation| expectation.strategy.as_ref().is_none_or(|name| applies(name, entry)));
            checks.extend(
                own.map(|expectation| gate::growth(strategy, expectation.metric, expectation.at_most, "expected")),
            );
            checks
                .extend(results.options.budget.map(|budget| gate::budget(strategy, results.options.forecast, budget)));
        }
        checks.extend(asked.time_ratio.iter().map(|ratio| gate::time_ratio(&results, ratio)));
        checks.extend(baseline.iter().flat_map(|baseline| baseline.check(&results, &asked.tolerance)));
        self.point_to_profile(&results, &mut checks);
        results.checks = checks;
        if let Some(path) = asked.save_baseline.as_ref().filter(|_| results.status() == 0) {
            Baseline::of(&results).save(path)?;
        }
        self.finish(results)
    }

    /// Gives each strategy the sizes that it has in the baseline, and returns them all.
    fn adopt_sizes(&mut self, baseline: &Baseline) -> Result<Vec<u64>> {
        baseline.require_match(&self.outline.job, &self.outline.options.engine, &self.outline.options.data)?;
        let sizes_of = |name: &String| {
            baseline
                .strategies
                .get(name)
                .map(|recorded| recorded.points.iter().map(|point| point.rows).collect::<Vec<_>>())
        };
        let sizes: Vec<_> = baseline.strategies.keys().filter_map(sizes_of).flatten().collect();
        let asked = &self.options.what.trials.rows;
        if !asked.is_empty()
            && (sizes.iter().any(|rows| !asked.contains(rows)) || asked.iter().max() != sizes.iter().max())
        {
            refuse!("the baseline fixes the sizes, and --rows names others; drop --rows, or save a new baseline");
        }
        self.sweep.entries.iter_mut().for_each(|entry| entry.sizes = sizes_of(&entry.name));
        Ok(sizes)
    }

    /// Adds the command to run next to each strategy's last failure on heap.
    fn point_to_profile(&self, results: &Results, checks: &mut [Check]) {
        for (strategy, entry) in results.strategies.iter().zip(&self.sweep.entries) {
            let on_heap = |check: &&mut Check| {
                check.strategy == entry.name && check.status == Status::Failed && check.subject.starts_with("heap")
            };
            let Some((check, point)) = checks.iter_mut().rfind(on_heap).zip(strategy.last_ok()) else { continue };
            let next = match entry.strategy.code {
                Code::Function(_) => format!(".rows([{}]).profile({:?}) on this Harness", point.rows, entry.name),
                _ => {
                    let (data, asked) = (&self.options.what.data, &self.options.what.strategies);
                    let (chunk, workers) =
                        (strategy.chunk.map(|rows| rows.to_string()), strategy.workers.map(|count| count.to_string()));
                    let options = [
                        ("--rows", &Some(point.rows.to_string())),
                        ("--db", &data.db),
                        ("--dataset", &data.dataset),
                        ("--setup", &data.setup),
                        ("--table", &data.table),
                        ("--query", &data.query),
                        ("--key", &data.key),
                        ("--redis", &asked.redis),
                        ("--chunk", &chunk),
                        ("--workers", &workers),
                    ];
                    let options = options
                        .into_iter()
                        .filter_map(|(name, value)| Some([name.to_owned(), value.clone()?]))
                        .flatten();
                    shown_command(
                        ["rowgauge", "profile", &results.job, &entry.strategy.name]
                            .map(str::to_owned)
                            .into_iter()
                            .chain(options),
                    )
                }
            };
            check.message += &format!("\nTo see where it goes, run: {next}");
        }
    }
}
