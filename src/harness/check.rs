//! The gate: measures what the checks need, and runs them.

use rowgauge_io::error::{Result, refuse, unknown};

use super::session::{Session, shown_command};
use crate::analysis::baseline::Baseline;
use crate::analysis::deny::{self, Denied};
use crate::analysis::{self, gate};
use crate::config::Config;
use crate::job::{Code, Strategy};
use crate::report::files;
use crate::results::{Check, Metric, Results, Status};

/// Enough for a median of RSS. Time is rarely gated, and then gets the usual number.
const REPEATS_WITHOUT_TIME: u64 = 3;

/// Fills in the gate's defaults, and reads its baseline.
pub fn prepare(config: &mut Config, has_functions: bool) -> Result<Option<Baseline>> {
    let is_users_own = config.job().job().is_users_own();
    if config.deny.is_empty()
        && config.against.is_none()
        && (!config.accept.is_empty() || is_users_own && !config.has_checks())
    {
        config.deny.push(Denied(None));
    }
    if !config.has_checks() {
        refuse!(
            "there is nothing to check; give your job after --, or --deny, --expect, --budget, --time-ratio or --baseline, or put them in rowgauge.toml"
        );
    }
    if !config.tolerance.is_empty()
        && config.baseline.is_none()
        && config.save_baseline.is_none()
        && config.against.is_none()
    {
        refuse!("--tolerance applies to a --baseline, or to --against");
    }
    if config.time_ratio.is_empty() && !is_users_own {
        config.repeats.get_or_insert(REPEATS_WITHOUT_TIME);
    }
    let baseline = config.baseline.as_deref().map(Baseline::load).transpose()?;
    if let Some(baseline) =
        baseline.as_ref().filter(|_| config.strategy.is_empty() && config.command.is_empty() && !has_functions)
    {
        let recorded = |name: &String| baseline.strategies.keys().any(|other| other.split(':').next() == Some(name));
        config.strategy =
            config.job().job().strategies().into_iter().map(|strategy| strategy.name).filter(recorded).collect();
    }
    Ok(baseline)
}

fn applies(name: &str, strategy: &Strategy) -> bool {
    strategy.name == name || strategy.base_name == name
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
        let asked = &self.config;
        let strategies = &self.sweep.strategies;
        let expected = asked.expect.iter().filter_map(|expectation| expectation.strategy.as_ref());
        let timed = asked.time_ratio.iter().flat_map(|ratio| [&ratio.strategy, &ratio.reference]);
        let strays = expected.filter(|name| !strategies.iter().any(|strategy| applies(name, strategy)));
        if let Some(name) =
            strays.chain(timed.filter(|name| !strategies.iter().any(|strategy| strategy.name == **name))).next()
        {
            return Err(unknown("strategy in this check", name, strategies.iter().map(|strategy| &strategy.name)));
        }
        let sizes = self.config.rows.clone();
        let needs_growth = !asked.expect.is_empty()
            || asked.budget.is_some()
            || asked.max_wait.is_some()
            || asked.against.is_some()
            || baseline.is_some_and(Baseline::has_growth);
        let mut sizes = baseline.map_or(Ok(sizes), |baseline| self.adopt_sizes(baseline))?;
        if needs_growth {
            self.sweep.add_third_size(&mut sizes);
        }
        Ok(sizes)
    }

    pub(super) fn judge(self, baseline: Option<&Baseline>) -> Result<Results> {
        let asked = &self.config;
        let mut results = self.results();
        let mut checks = Vec::new();
        for (result, strategy) in results.strategies.iter().zip(&self.sweep.strategies) {
            checks.extend(self.checks_against_base(&results, result).unwrap_or_else(|| vec![gate::outcome(result)]));
            checks.extend(deny::shown_nothing(result));
            checks.extend(deny::checks(result, &asked.deny, &asked.accept));
            checks.extend(gate::churn(result));
            let own = asked
                .expect
                .iter()
                .filter(|expectation| expectation.strategy.as_ref().is_none_or(|name| applies(name, strategy)));
            checks.extend(
                own.map(|expectation| gate::growth(result, expectation.metric, expectation.at_most, "expected")),
            );
            checks.extend(results.options.budget.map(|budget| gate::budget(result, results.options.forecast, budget)));
            checks
                .extend(asked.max_wait.map(|limit| gate::wait(result, results.options.forecast, limit.as_secs_f64())));
        }
        checks.extend(asked.time_ratio.iter().map(|ratio| gate::time_ratio(&results, ratio)));
        checks.extend(baseline.iter().flat_map(|baseline| baseline.check(&results, &asked.tolerance)));
        self.point_to_profile(&results, &mut checks);
        analysis::add_checks(&mut results, checks);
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
        let asked = &self.config.rows;
        if !asked.is_empty()
            && (sizes.iter().any(|rows| !asked.contains(rows)) || asked.iter().max() != sizes.iter().max())
        {
            refuse!("the baseline fixes the sizes, and --rows names others; drop --rows, or save a new baseline");
        }
        self.sweep.fixed_sizes =
            baseline.strategies.keys().filter_map(|name| Some((name.clone(), sizes_of(name)?))).collect();
        Ok(sizes)
    }

    /// Adds the command to run next to each strategy's last failure on heap.
    fn point_to_profile(&self, results: &Results, checks: &mut [Check]) {
        for (result, strategy) in results.strategies.iter().zip(&self.sweep.strategies) {
            let on_heap = |check: &&mut Check| {
                check.strategy == strategy.name && check.status == Status::Failed && check.metric == Some(Metric::Heap)
            };
            let Some((check, point)) = checks.iter_mut().rfind(on_heap).zip(result.last_ok()) else { continue };
            let next = match strategy.code {
                Code::Function(_) => format!(".rows([{}]).profile({:?}) on this Harness", point.rows, strategy.name),
                _ => {
                    let config = &self.config;
                    let (chunk, workers) =
                        (result.chunk.map(|rows| rows.to_string()), result.workers.map(|count| count.to_string()));
                    let options = [
                        ("--rows", &Some(point.rows.to_string())),
                        ("--db", &config.db),
                        ("--dataset", &config.dataset),
                        ("--grow", &config.grow),
                        ("--setup", &config.setup),
                        ("--table", &config.table),
                        ("--query", &config.query),
                        ("--key", &config.key),
                        ("--redis", &config.redis),
                        ("--chunk", &chunk),
                        ("--workers", &workers),
                    ];
                    let options = options
                        .into_iter()
                        .filter_map(|(name, value)| Some([name.to_owned(), value.clone()?]))
                        .flatten();
                    shown_command(
                        ["rowgauge", "profile", &results.job, &strategy.base_name]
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
