//! Names the strategy to use, and says why.

mod outcomes;

use rowgauge_io::text::units;

use super::gate;
use super::metrics::quiet_time;
use crate::results::{Growth, Metric, Outcome, Point, Results, Status, StrategyResult, Verdict};

/// Two times that differ by less than this, or than their own spreads, are a tie.
const TIE: f64 = 0.05;
/// A wider spread is a disturbed trial, and does not make a tie.
const WIDEST_SPREAD: f64 = 0.15;
const LARGER_SIZES_ADVICE: &str =
    "More --max-time or larger --rows would tell; for a small table of your own, see `rowgauge init`.";

struct Judge<'a> {
    results: &'a Results,
    size: String,
    budget: Option<f64>,
}

fn growth(strategy: &StrategyResult, metric: Metric) -> Option<Growth> {
    strategy.growth.get(&metric).copied()
}

/// A metric at the forecast size: the fact, if it was really run there.
fn forecast(strategy: &StrategyResult, metric: Metric) -> Option<f64> {
    strategy.estimate(metric).map(|estimate| estimate.value)
}

/// Two significant digits, since these follow "about".
pub(super) fn rough(value: f64) -> f64 {
    let step = 10f64.powf(value.log10().floor() - 1.0);
    if value > 0.0 { (value / step).round() * step } else { 0.0 }
}

fn listed(names: &[&str]) -> String {
    match names {
        [others @ .., last] if !others.is_empty() => format!("{} and {last}", others.join(", ")),
        _ => names.concat(),
    }
}

pub fn decide(results: &Results) -> Verdict {
    let judge = Judge {
        results,
        size: units::rows(results.options.forecast),
        budget: results.options.budget.map(|bytes| bytes as f64),
    };
    let destination = results.strategies.iter().map(|strategy| strategy.destination).min();
    let rivals: Vec<_> =
        results.strategies.iter().filter(|strategy| Some(strategy.destination) == destination).collect();
    let eligible: Vec<_> = rivals
        .iter()
        .copied()
        .filter(|strategy| is_right(strategy) && !strategy.warm && judge.fits(strategy) && !judge.failed_gate(strategy))
        .collect();
    let (eligible, too_long): (Vec<_>, Vec<_>) =
        eligible.into_iter().partition(|strategy| judge.spares_writers(strategy));
    let Some(fastest) = eligible.iter().copied().min_by(|a, b| judge.time(a).total_cmp(&judge.time(b))) else {
        let why = judge.nothing_spares_writers(&too_long).unwrap_or_else(|| judge.nothing_fits(&rivals));
        let sentences = [Some(why), judge.outcomes(None)];
        return Verdict { pick: None, sentences: sentences.into_iter().flatten().collect() };
    };
    let tied: Vec<_> = eligible.iter().copied().filter(|strategy| judge.ties(strategy, fastest)).collect();
    // Memory that has moved into a server still counts.
    let memory = |strategy: &StrategyResult, metric| {
        forecast(strategy, metric).unwrap_or(f64::MAX) + forecast(strategy, Metric::ServerMemory).unwrap_or(0.0)
    };
    let least_rss = tied.iter().map(|strategy| memory(strategy, Metric::Rss)).fold(f64::MAX, f64::min);
    // RSS has its own noise, and within that the heap decides.
    let leanest = tied.iter().filter(|strategy| memory(strategy, Metric::Rss) <= least_rss * 1.04);
    let pick =
        leanest.min_by(|a, b| memory(a, Metric::Heap).total_cmp(&memory(b, Metric::Heap))).map_or(fastest, |pick| pick);
    let may_be_better = |other: &&StrategyResult| {
        is_right(other)
            && !other.warm
            && is_unclear(other)
            && judge.was_faster(other, pick)
            && judge.spares_writers(other)
    };
    let open: Vec<_> = rivals.iter().copied().filter(may_be_better).map(|other| other.name.as_str()).collect();
    let doubt = (!open.is_empty()).then(|| {
        format!(
            "That is provisional: {} ran faster, with memory growth that is still unclear. {LARGER_SIZES_ADVICE}",
            listed(&open)
        )
    });
    let sentences =
        [Some(judge.reason(pick, &tied)), doubt, judge.cost_to_others(pick, &eligible), judge.outcomes(Some(pick))];
    Verdict { pick: Some(pick.name.clone()), sentences: sentences.into_iter().flatten().collect() }
}

/// What a reader must know about how the figures came about.
pub fn caveats(results: &Results) -> Vec<String> {
    let strategies = &results.strategies;
    let mut sentences = Vec::new();
    let mut reasons: Vec<_> = strategies.iter().filter_map(|strategy| strategy.cut_short.as_ref()).collect();
    reasons.sort();
    reasons.dedup();
    for reason in reasons {
        let cut = strategies.iter().filter(|strategy| strategy.cut_short.as_ref() == Some(reason));
        let names: Vec<_> = cut.map(|strategy| strategy.name.as_str()).collect();
        let whose = if strategies.len() > 1 { format!(" for {}", listed(&names)) } else { String::new() };
        sentences.push(format!("The run was cut short{whose}: {reason}."));
    }
    if strategies.iter().any(|strategy| strategy.planned_as_large) {
        sentences.push(
            "The planner scanned these small tables where it would use an index on large ones, so they were measured with such scans turned off."
                .to_owned(),
        );
    }
    let unconfirmed = strategies.iter().filter(|strategy| strategy.confirmed.is_none() && strategy.last_ok().is_some());
    if let Some(rows) = unconfirmed
        .filter_map(|strategy| Some(strategy.scattering?.outgrows_cache_at))
        .find(|&rows| rows < results.options.forecast)
    {
        sentences.push(format!(
            "Rows are not stored in the order of the key, and from about {} the table outgrows this server's cache. The forecasts allow for that, but not for reading from disk.",
            units::rows(rough(rows as f64) as u64)
        ));
    }
    if strategies.iter().filter_map(StrategyResult::last_timed).any(|point| point.slowdown.is_some()) {
        sentences.push("The machine was busy, so forecasts of time are rough. Memory and counts hold.".to_owned());
    }
    sentences
}

pub fn failed_gate(results: &Results, strategy: &str) -> bool {
    results.checks.iter().any(|check| check.strategy == strategy && check.status == Status::Failed)
}

fn is_unclear(strategy: &StrategyResult) -> bool {
    strategy.estimate(Metric::Rss).is_none()
}

fn is_right(strategy: &StrategyResult) -> bool {
    let loses_rows = strategy.worst_churn().is_some_and(|churn| churn.wrong_rows() > 0);
    strategy.outcome() == Outcome::Ok && strategy.last_ok().is_some() && !loses_rows && strategy.shown_nothing.is_none()
}

impl Judge<'_> {
    fn failed_gate(&self, strategy: &StrategyResult) -> bool {
        failed_gate(self.results, &strategy.name)
    }

    fn fits(&self, strategy: &StrategyResult) -> bool {
        match self.budget {
            Some(budget) => {
                gate::budget(strategy, self.results.options.forecast, budget as u64).status == Status::Passed
            }
            None => growth(strategy, Metric::Rss) == Some(Growth::Flat),
        }
    }

    fn spares_writers(&self, strategy: &StrategyResult) -> bool {
        let limit = self.results.options.max_wait;
        limit.is_none_or(|limit| gate::longest_wait(strategy).is_some_and(|wait| wait.high <= limit))
    }

    fn nothing_spares_writers(&self, fitting: &[&StrategyResult]) -> Option<String> {
        let limit = units::seconds(self.results.options.max_wait.filter(|_| !fitting.is_empty())?);
        let waits = fitting.iter().filter_map(|strategy| Some((&strategy.name, gate::longest_wait(strategy)?.high)));
        let advice = match waits.min_by(|a, b| a.1.total_cmp(&b.1)) {
            Some((name, wait)) => format!("with {name} it is up to {}. Try a smaller --chunk.", units::seconds(wait)),
            None => format!("these sizes do not show how long it is. {LARGER_SIZES_ADVICE}"),
        };
        Some(format!("Nothing is sure to keep a writer's wait under {limit} at {}: {advice}", self.size))
    }

    /// The time at the forecast size, to rank by. One that could not be forecast ranks last, unless its CPU and its
    /// database work are both linear, so that only the clock was disturbed.
    fn time(&self, strategy: &StrategyResult) -> f64 {
        let measured =
            || strategy.last_timed().and_then(|point| Some(quiet_time(strategy, point)? / point.rows as f64));
        let steady =
            [Metric::Cpu, Metric::DbWork].iter().all(|&metric| growth(strategy, metric) == Some(Growth::Linear));
        let rows = if steady { self.results.options.forecast as f64 } else { 1e30 };
        forecast(strategy, Metric::Time).or_else(|| Some(rows * measured()?)).unwrap_or(f64::MAX)
    }

    fn ties(&self, a: &StrategyResult, b: &StrategyResult) -> bool {
        let spread = |strategy: &StrategyResult| {
            let spread =
                |point: &Point| point.spread(if point.slowdown.is_some() { Metric::Cpu } else { Metric::Time });
            strategy.last_timed().and_then(spread).unwrap_or(TIE).min(WIDEST_SPREAD)
        };
        self.time(a) <= self.time(b) * (1.0 + TIE.max(spread(a) + spread(b)))
    }

    /// Whether `a` beats the pick: in the forecast, or without one in what was measured.
    fn was_faster(&self, a: &StrategyResult, pick: &StrategyResult) -> bool {
        let rate = |strategy: &StrategyResult| strategy.last_timed()?.get(Metric::RowsPerSecond);
        match forecast(a, Metric::Time) {
            Some(_) => !self.ties(pick, a),
            None => rate(a) > rate(pick).map(|rate| rate * (1.0 + TIE)),
        }
    }

    fn cost(&self, strategy: &StrategyResult) -> String {
        let parts = [(Metric::Time, units::seconds as fn(f64) -> String), (Metric::Rss, units::bytes)];
        let parts: Vec<_> = parts
            .iter()
            .filter_map(|(metric, show)| Some(show(rough_in_unit(*metric, forecast(strategy, *metric)?))))
            .collect();
        if parts.is_empty() {
            format!("at {}", self.size)
        } else {
            format!("about {} at {}", parts.join(" and "), self.size)
        }
    }

    fn reason(&self, pick: &StrategyResult, tied: &[&StrategyResult]) -> String {
        let others: Vec<_> =
            tied.iter().map(|strategy| strategy.name.as_str()).filter(|&name| name != pick.name).collect();
        let field = self
            .budget
            .map_or("with flat memory".to_owned(), |budget| format!("that fits in {}", units::bytes(budget)));
        let field = self.results.options.max_wait.map_or(field.clone(), |limit| {
            format!(
                "{field} {} keeps a writer's wait under {}",
                if self.budget.is_some() { "and" } else { "that" },
                units::seconds(limit)
            )
        });
        let why = match (&others[..], self.results.strategies.len()) {
            (_, 1) => format!(
                "it is right and {}",
                self.budget
                    .map_or("its memory is flat".to_owned(), |budget| format!("fits in {}", units::bytes(budget)))
            ),
            ([], _) => format!("it is the fastest strategy {field}"),
            _ => format!("it ties with {} as the fastest {field}, and needs the least memory", listed(&others)),
        };
        let wait = gate::longest_wait(pick).filter(|_| self.results.options.max_wait.is_some());
        let wait = wait.map(|wait| format!(", with waits of up to {}", units::seconds(rough(wait.high))));
        format!("Use {}: {why}, {}{}.", pick.name, self.cost(pick), wait.unwrap_or_default())
    }

    /// What the pick costs others: locks, waits and a server's memory.
    fn cost_to_others(&self, pick: &StrategyResult, eligible: &[&StrategyResult]) -> Option<String> {
        let fastest_where = |gentle: &dyn Fn(&StrategyResult) -> bool| {
            eligible
                .iter()
                .copied()
                .filter(|strategy| gentle(strategy))
                .min_by(|a, b| self.time(a).total_cmp(&self.time(b)))
        };
        let lock = |strategy: &StrategyResult| {
            forecast(strategy, Metric::LongestTransaction)
                .or_else(|| strategy.last_timed()?.get(Metric::LongestTransaction))
        };
        let wait = |strategy: &StrategyResult| strategy.worst_churn().map(|churn| churn.longest_wait);
        let mut prices = Vec::new();
        if let Some(held) = lock(pick).filter(|&held| held >= 1.0)
            && let Some(gentle) = fastest_where(&|other| lock(other).is_some_and(|other| other < held / 10.0))
        {
            let (held, brief) = (units::seconds(rough(held)), units::seconds(rough(lock(gentle)?)));
            prices.push(format!(
                "holds its locks for about {held}, where {} holds them for {brief} at a time",
                gentle.name
            ));
        }
        if let Some(waited) = wait(pick).filter(|&waited| waited > 0.02)
            && let Some(gentle) = fastest_where(&|other| wait(other).is_some_and(|other| other < waited / 3.0))
        {
            let (waited, brief) = (units::seconds(waited), units::seconds(wait(gentle)?));
            prices.push(format!("made another writer wait {waited}, where {} made it wait {brief}", gentle.name));
        }
        if growth(pick, Metric::DbWork) == Some(Growth::Quadratic) {
            prices.push("makes the database's work grow with the square of the rows".to_owned());
        }
        let server = forecast(pick, Metric::ServerMemory).or_else(|| pick.last_ok()?.get(Metric::ServerMemory));
        let uses_cache = pick.last_ok()?.get(Metric::HitRate).is_some() && pick.uses_redis;
        if let Some(server) = server.filter(|&server| uses_cache || Some(server) > forecast(pick, Metric::Rss)) {
            prices.push(format!("also keeps about {} in servers", units::bytes(server)));
        }
        (!prices.is_empty()).then(|| format!("But it {}.", prices.join(", and ")))
    }

    fn nothing_fits(&self, rivals: &[&StrategyResult]) -> String {
        let right: Vec<_> = rivals.iter().copied().filter(|strategy| is_right(strategy)).collect();
        let least = right
            .iter()
            .filter_map(|strategy| Some((strategy, strategy.estimate(Metric::Rss)?.high)))
            .min_by(|a, b| a.1.total_cmp(&b.1));
        let fastest = right.iter().min_by(|a, b| self.time(a).total_cmp(&self.time(b)));
        let unclear = right.iter().any(|strategy| is_unclear(strategy));
        match (fastest, least, self.budget) {
            (None, ..) if rivals.iter().any(|strategy| strategy.shown_nothing.is_some()) => {
                "No strategy is picked.".to_owned()
            }
            _ if right.iter().any(|strategy| self.fits(strategy) && self.failed_gate(strategy)) => {
                "No strategy is picked, since each one that fits failed a check.".to_owned()
            }
            (None, ..) if rivals.len() < self.results.strategies.len() => {
                "No strategy that writes a file finished with the right result.".to_owned()
            }
            (None, ..) => "No strategy finished with the right result.".to_owned(),
            (Some(fastest), ..) if unclear => format!(
                "No strategy is picked, since these sizes do not show whose memory holds up; {} was the fastest. {LARGER_SIZES_ADVICE}",
                fastest.name
            ),
            (_, Some((least, high)), Some(budget))
                if least.estimate(Metric::Rss).is_some_and(|rss| rss.low <= budget) =>
            {
                format!(
                    "Nothing is sure to fit in {} at {}: the leanest, {}, needs up to {}.",
                    units::bytes(budget),
                    self.size,
                    least.name,
                    units::bytes(high)
                )
            }
            (_, Some((least, high)), Some(budget)) => {
                format!(
                    "Nothing fits in {} at {}: the leanest, {}, needs up to {}.",
                    units::bytes(budget),
                    self.size,
                    least.name,
                    units::bytes(high)
                )
            }
            _ => "No strategy has flat memory; give a --budget to pick one that fits.".to_owned(),
        }
    }
}

/// Rounds in the unit that the value is shown in.
pub(super) fn rough_in_unit(metric: Metric, value: f64) -> f64 {
    let unit = match (metric, value) {
        (Metric::Time, 172_800.0..) => 86_400.0,
        (Metric::Time, 7200.0..) => 3600.0,
        (Metric::Time, 120.0..) => 60.0,
        (Metric::Time, _) => 1.0,
        _ => 1024f64.powf(value.max(1.0).log(1024.0).floor()),
    };
    rough(value / unit) * unit
}
