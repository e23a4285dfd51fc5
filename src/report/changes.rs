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

fn compare(old: &StrategyResult, new: &StrategyResult, add: &mut impl FnMut(String, String, String, Cell)) {
    if old.outcome() != new.outcome() {
        add(
            "result".into(),
            old.outcome().to_string(),
            new.outcome().to_string(),
            judged(new.outcome() != Outcome::Ok, ""),
        );
    }
    let comparable = |metric| metric != Metric::DbWork || old.work_unit == new.work_unit;
    for (&metric, &after) in new.growth.iter().filter(|(metric, _)| comparable(**metric)) {
        if let Some(&before) =
            old.growth.get(&metric).filter(|&&before| before != after && ![before, after].contains(&Growth::Unclear))
        {
            add(format!("{metric} growth"), before.to_string(), after.to_string(), judged(after > before, ""));
        }
    }
    let Some((was, now)) =
        new.ok_points().rev().find_map(|now| Some((old.ok_points().find(|was| was.rows == now.rows)?, now)))
    else {
        let largest =
            |strategy: &StrategyResult| strategy.last_ok().map_or("-".to_owned(), |point| units::rows(point.rows));
        return add("sizes".into(), largest(old), largest(new), Cell::toned("none in common", Tone::Warning));
    };
    for (&metric, &after) in
        now.metrics.iter().filter(|(metric, _)| comparable(**metric) && **metric != Metric::RowsPerSecond)
    {
        if let Some(before) = was.get(metric).filter(|before| (after / before - 1.0).abs() > noise(metric, was, now)) {
            let worse = (after > before) != matches!(metric, Metric::HitRate | Metric::SpeedUp);
            let size = if after > 3.0 * before {
                format!("{}x, ", units::figure(after / before))
            } else {
                format!("{:+.0}%, ", (after / before - 1.0) * 100.0)
            };
            add(
                format!("{metric} at {}", units::rows(now.rows)),
                metric.format(before),
                metric.format(after),
                judged(worse, &size),
            );
        }
    }
}

pub fn between(old: &Results, new: &Results) -> Changes {
    let mut changes = Vec::new();
    let gone = old.strategies.iter().filter(|strategy| new.strategy(&strategy.name).is_none());
    for name in new.strategies.iter().chain(gone).map(|strategy| &strategy.name) {
        let mut add =
            |what, before, after, note| changes.push(Change { strategy: name.clone(), what, before, after, note });
        match (old.strategy(name), new.strategy(name)) {
            (Some(old), Some(new)) => compare(old, new, &mut add),
            (None, _) => add("presence".into(), "absent".into(), "present".into(), "new".into()),
            (_, None) => add("presence".into(), "present".into(), "absent".into(), Cell::toned("gone", Tone::Warning)),
        }
    }
    let pick = |results: &Results| results.verdict.pick.clone().unwrap_or_else(|| "none".into());
    let sentences = [
        (heading(old) != heading(new)).then(|| format!("The earlier run was {}.", heading(old))),
        (old.environment.machine != new.environment.machine)
            .then(|| "It ran on another machine, so the times do not compare.".to_owned()),
        (pick(old) != pick(new)).then(|| format!("The pick went from {} to {}.", pick(old), pick(new))),
        changes.is_empty().then(|| "Nothing changed by more than its noise since the earlier run.".to_owned()),
    ];
    let table = Table::new("Changes since the earlier run")
        .with("strategy", false, &changes, |change| Some(change.strategy.as_str().into()))
        .with("what", false, &changes, |change| Some(change.what.as_str().into()))
        .with("before", true, &changes, |change| Some(change.before.as_str().into()))
        .with("after", true, &changes, |change| Some(change.after.as_str().into()))
        .with("change", true, &changes, |change| Some(change.note.clone()));
    Changes { sentences: sentences.into_iter().flatten().collect(), table: table.if_filled() }
}
