//! What changed between two runs.

use rowgauge_io::text::units;

use super::cells::{Cell, Table, Tone};
use super::prose::heading;
use crate::results::metric::Nature;
use crate::results::{Growth, Metric, Outcome, Point, Results, StrategyResult};

struct Change {
    strategy: String,
    what: String,
    before: String,
    after: String,
    note: Cell,
}

pub struct Changes {
    pub sentences: Vec<String>,
    pub table: Option<Table>,
}

fn judged(worse: bool, text: &str) -> Cell {
    Cell::toned(format!("{text}{}", if worse { "worse" } else { "better" }), if worse { Tone::Bad } else { Tone::Good })
}

pub fn judged_change(metric: Metric, before: f64, after: f64) -> Cell {
    let size = if after > 3.0 * before {
        format!("{}x, ", units::figure(after / before))
    } else {
        format!("{:+.0}%, ", (after / before - 1.0) * 100.0)
    };
    judged((after > before) != matches!(metric, Metric::HitRate | Metric::SpeedUp), &size)
}

/// Whether a time moved the same way at each of the largest sizes. Of two sides that took turns, that is no chance.
fn moved_at_every_turn(metric: Metric, old: &StrategyResult, new: &StrategyResult) -> bool {
    const TURNS: usize = 3;
    const LEAST_FACTOR: f64 = 1.05;
    let ratio = |now: &Point| {
        let was = old.ok_points().find(|was| was.rows == now.rows)?;
        let is_disturbed = metric != Metric::Cpu && (was.slowdown.is_some() || now.slowdown.is_some());
        Some(if is_disturbed { 1.0 } else { now.get(metric)? / was.get(metric)? })
    };
    let ratios: Vec<_> = new.ok_points().rev().filter_map(ratio).take(TURNS).collect();
    let is_clear = |factor: fn(f64) -> f64| ratios.iter().all(|&ratio| factor(ratio) > LEAST_FACTOR);
    ratios.len() == TURNS && (is_clear(|ratio| ratio) || is_clear(f64::recip))
}

/// The share by which two runs of the same code may differ.
fn noise(metric: Metric, old: &Point, new: &Point) -> f64 {
    let spread = |metric| [old, new].iter().map(|point| point.spread(metric).unwrap_or(0.05)).sum::<f64>();
    match (metric, metric.nature()) {
        (Metric::Rss | Metric::ServerMemory, _) => 0.06,
        (Metric::LongestTransaction, _) => 0.5 + spread(metric),
        (_, Nature::Duration | Nature::Ratio) => 0.15 + spread(Metric::Time),
        _ => 0.01,
    }
}

fn compare(
    old: &StrategyResult,
    new: &StrategyResult,
    took_turns: bool,
    add: &mut impl FnMut(String, String, String, Cell),
) {
    if old.outcome() != new.outcome() {
        add(
            "result".into(),
            old.outcome().to_string(),
            new.outcome().to_string(),
            judged(new.outcome() != Outcome::Ok, ""),
        );
    }
    let is_told =
        |metric: Metric| !took_turns || metric.nature() != Nature::Duration || moved_at_every_turn(metric, old, new);
    let comparable = |metric| metric != Metric::DbWork || old.work_unit == new.work_unit;
    for (&metric, &after) in new.growth.iter().filter(|(metric, _)| comparable(**metric)) {
        if let Some(&before) = old
            .growth
            .get(&metric)
            .filter(|&&before| before != after && ![before, after].contains(&Growth::Unclear) && is_told(metric))
        {
            add(format!("{metric} growth"), before.to_string(), after.to_string(), judged(after > before, ""));
        }
    }
    let common: Vec<_> = new
        .ok_points()
        .rev()
        .filter_map(|now| Some((old.ok_points().find(|was| was.rows == now.rows)?, now)))
        .collect();
    if common.is_empty() {
        let largest =
            |strategy: &StrategyResult| strategy.last_ok().map_or("-".to_owned(), |point| units::rows(point.rows));
        return add("sizes".into(), largest(old), largest(new), Cell::toned("none in common", Tone::Warning));
    }
    for &metric in Metric::ALL.iter().filter(|&&metric| comparable(metric) && is_told(metric)) {
        let is_left_out = metric == Metric::RowsPerSecond || took_turns && metric == Metric::WorkingRss;
        // The largest size may have been counted, and not timed.
        let figures = |&(was, now): &(&Point, &Point)| {
            Some((was.get(metric)?, now.get(metric)?, noise(metric, was, now), now.rows))
        };
        if let Some((before, after, noise, rows)) = common.iter().find_map(figures).filter(|_| !is_left_out)
            && (after / before - 1.0).abs() > noise
        {
            let what = format!("{metric} at {}", units::rows(rows));
            add(what, metric.format(before), metric.format(after), judged_change(metric, before, after));
        }
    }
}

pub fn between(old: &Results, new: &Results) -> Changes {
    let base =
        old.environment.commit.as_ref().filter(|_| new.base.as_deref().is_some_and(|base| std::ptr::eq(base, old)));
    if let Some(commit) = base.filter(|_| old.strategies.iter().all(|strategy| strategy.last_ok().is_none())) {
        let why = old.strategies.iter().find_map(|strategy| strategy.trouble()?.detail.as_deref()).unwrap_or_default();
        return Changes {
            sentences: vec![format!("The job does not run in {commit}, so it is judged alone: {why}")],
            table: None,
        };
    }
    let earlier = base.map_or("the earlier run".to_owned(), ToString::to_string);
    let mut changes = Vec::new();
    let gone = old.strategies.iter().filter(|strategy| new.strategy(&strategy.name).is_none());
    for name in new.strategies.iter().chain(gone).map(|strategy| &strategy.name) {
        let mut add =
            |what, before, after, note| changes.push(Change { strategy: name.clone(), what, before, after, note });
        match (old.strategy(name), new.strategy(name)) {
            (Some(old), Some(new)) => compare(old, new, base.is_some(), &mut add),
            (None, _) => add("presence".into(), "absent".into(), "present".into(), "new".into()),
            (_, None) => add("presence".into(), "present".into(), "absent".into(), Cell::toned("gone", Tone::Warning)),
        }
    }
    let pick = |results: &Results| results.verdict.pick.clone().unwrap_or_else(|| "none".into());
    let sentences = [
        (heading(old) != heading(new) && base.is_none()).then(|| format!("The earlier run was {}.", heading(old))),
        (old.environment.machine != new.environment.machine)
            .then(|| "It ran on another machine, so the times do not compare.".to_owned()),
        (pick(old) != pick(new) && base.is_none())
            .then(|| format!("The pick went from {} to {}.", pick(old), pick(new))),
        changes.is_empty().then(|| format!("Nothing changed by more than its noise since {earlier}.")),
        (base.is_some() && old.strategies.iter().any(|strategy| !strategy.findings.is_empty()))
            .then(|| format!("A finding that {earlier} has too is not new, and passes.")),
    ];
    let table = Table::new(format!("Changes since {earlier}"))
        .with("strategy", false, &changes, |change| Some(change.strategy.as_str().into()))
        .with("what", false, &changes, |change| Some(change.what.as_str().into()))
        .with("before", true, &changes, |change| Some(change.before.as_str().into()))
        .with("after", true, &changes, |change| Some(change.after.as_str().into()))
        .with("change", true, &changes, |change| Some(change.note.clone()));
    Changes { sentences: sentences.into_iter().flatten().collect(), table: table.if_filled() }
}
