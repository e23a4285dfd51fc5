//! Decides what each table shows.

use rowgauge_io::text::units;

use super::cells::{Cell, Table, Tone};
use super::findings;
use crate::results::metric::Nature;
use crate::results::{Destination, Estimate, Growth, Metric, Outcome, Point, Results, StrategyResult, WorkUnit};

pub const HEADLINE: [Metric; 4] = [Metric::Rss, Metric::Heap, Metric::Time, Metric::RowsPerSecond];

/// The point that stands for a strategy: where it went wrong, or else the largest size that all sound ones reached.
fn shown_point<'a>(results: &Results, strategy: &'a StrategyResult) -> Option<&'a Point> {
    let ended_well = |strategy: &StrategyResult| {
        strategy
            .last_timed()
            .filter(|_| strategy.points.iter().all(|point| point.outcome == Outcome::Ok))
            .map(|point| point.rows)
    };
    let common = results.strategies.iter().filter_map(ended_well).min().filter(|_| ended_well(strategy).is_some());
    strategy.points.iter().find(|point| Some(point.rows) == common).or(strategy.points.last())
}

fn named(title: impl Into<String>, results: &Results) -> Table {
    Table::new(title).with("strategy", false, &results.strategies, |strategy| {
        Some(Cell::toned(
            &strategy.name,
            if results.verdict.pick.as_ref() == Some(&strategy.name) { Tone::Good } else { Tone::Plain },
        ))
    })
}

fn with_outcome(table: Table, results: &Results) -> Table {
    let mixed = results.strategies.iter().any(|strategy| strategy.destination != results.strategies[0].destination);
    let destination = |strategy: &StrategyResult| {
        mixed.then(|| if strategy.destination == Destination::File { "file" } else { "table" }.into())
    };
    table.with("writes", false, &results.strategies, destination).with(
        "result",
        false,
        &results.strategies,
        |strategy| {
            Some(match strategy.outcome() {
                Outcome::Ok if strategy.points.is_empty() => Cell::toned("not-run", Tone::Warning),
                Outcome::Ok => "ok".into(),
                Outcome::NotRun => Cell::toned("not-run", Tone::Warning),
                outcome => Cell::toned(outcome.to_string(), Tone::Bad),
            })
        },
    )
}

/// For `db_work`, its unit if every strategy counts in the same one.
fn common_work_unit(results: &Results, metric: Metric) -> Option<WorkUnit> {
    let mut units = results.strategies.iter().filter_map(|strategy| strategy.work_unit_of(metric));
    units.next().filter(|&first| units.all(|unit| unit == first))
}

pub fn label(metric: Metric, unit: Option<WorkUnit>) -> String {
    unit.map_or(metric.label().to_owned(), |unit| unit.to_string())
}

fn with_unit(results: &Results, strategy: &StrategyResult, metric: Metric, value: f64) -> String {
    match strategy.work_unit_of(metric).filter(|_| common_work_unit(results, metric).is_none()) {
        Some(unit) => format!("{} {unit}", metric.format(value)),
        None => metric.format(value),
    }
}

fn with_metrics(table: Table, results: &Results, metrics: impl IntoIterator<Item = Metric>) -> Table {
    metrics.into_iter().fold(table, |table, metric| {
        table.with(&label(metric, common_work_unit(results, metric)), true, &results.strategies, |strategy| {
            let point = shown_point(results, strategy)?;
            let spread = point
                .spread(metric)
                .filter(|_| metric == Metric::Time)
                .map(|spread| format!(" ±{:.0}%", spread * 100.0));
            Some((with_unit(results, strategy, metric, point.get(metric)?) + &spread.unwrap_or_default()).into())
        })
    })
}

fn with_rows(table: Table, results: &Results) -> Table {
    let rows = |strategy: &StrategyResult| {
        shown_point(results, strategy)
            .filter(|point| point.outcome != Outcome::NotRun)
            .map(|point| units::count(point.rows as f64).into())
    };
    table.with("rows", true, &results.strategies, rows)
}

pub fn measured(results: &Results) -> Table {
    let digest = |strategy: &StrategyResult| {
        Some(shown_point(results, strategy)?.digest.as_ref()?.chars().take(8).collect::<String>().into())
    };
    let table = with_outcome(named("Measured", results), results).with("digest", false, &results.strategies, digest);
    with_metrics(with_rows(table, results), results, HEADLINE)
}

pub fn costs(results: &Results) -> Option<Table> {
    let others = Metric::ALL.iter().copied().filter(|metric| !HEADLINE.contains(metric));
    with_metrics(named("Other costs, at the same sizes", results), results, others).if_filled()
}

pub fn growth_cell(growth: Growth, metric: Metric, text: String) -> Cell {
    let tone = match (growth, metric.nature()) {
        (Growth::Quadratic, _) | (Growth::Linear, Nature::Memory) => Tone::Bad,
        (Growth::Unclear, _) => Tone::Warning,
        _ => Tone::Plain,
    };
    Cell::toned(text, tone)
}

/// A wide range is lopsided, and a single ± would put its low end below nothing.
fn plus_minus(estimate: Estimate) -> String {
    if estimate.low == estimate.high {
        return String::new();
    }
    let [down, up] =
        [estimate.value - estimate.low, estimate.high - estimate.value].map(|way| way / estimate.value * 100.0);
    if down.max(up) < 60.0 { format!(" ±{:.0}%", down.max(up)) } else { format!(" -{down:.0}/+{up:.0}%") }
}

pub fn range(metric: Metric, estimate: Estimate) -> String {
    format!("{} to {}", metric.format(estimate.low), metric.format(estimate.high))
}

fn with_forecasts(table: Table, results: &Results, metrics: &[Metric], suffix: &str) -> Table {
    metrics.iter().fold(table, |table, &metric| {
        let header = label(metric, common_work_unit(results, metric)) + suffix;
        table.with(&header, true, &results.strategies, |strategy| {
            let growth = *strategy.growth.get(&metric)?;
            let figure = strategy.estimate(metric).map(|estimate| {
                format!(" {}{}", with_unit(results, strategy, metric, estimate.value), plus_minus(estimate))
            });
            Some(growth_cell(growth, metric, format!("{growth}{}", figure.unwrap_or_default())))
        })
    })
}

fn with_budget(table: Table, results: &Results) -> Table {
    let Some(budget) = results.options.budget else { return table };
    table.with(&format!("passes {}", units::bytes(budget as f64)), true, &results.strategies, |strategy| {
        strategy.estimate(Metric::Rss)?;
        Some(match strategy.outgrows_budget_at {
            None => "never".into(),
            Some(0) => Cell::toned("at any size", Tone::Bad),
            Some(rows) => Cell::toned(
                format!("at {}", units::rows(rows)),
                if rows < results.options.forecast { Tone::Bad } else { Tone::Plain },
            ),
        })
    })
}

pub fn forecast(results: &Results) -> Option<Table> {
    let table = named(format!("Growth, and forecast at {}", units::rows(results.options.forecast)), results);
    let table = with_budget(with_forecasts(table, results, &[Metric::Rss], ""), results);
    let mut rest = vec![Metric::Time, Metric::DbWork];
    rest.extend(Metric::ALL.iter().filter(|metric| ![Metric::Rss, Metric::Time, Metric::DbWork].contains(metric)));
    with_forecasts(table, results, &rest, "").if_filled()
}

/// The metrics that the verdict weighs.
fn decisive(results: &Results) -> &'static [Metric] {
    const ALL: [Metric; 3] = [Metric::Rss, Metric::Time, Metric::LongestTransaction];
    &ALL[..if results.options.max_wait.is_some() { 3 } else { 2 }]
}

/// The one table that opens a page. The forecast comes before the measurements, since a phone shows only the first columns.
pub fn summary(results: &Results) -> Table {
    if let Some(job) = results.lone_job() {
        return sizes(results, job);
    }
    let size = format!(" at {}", units::count(results.options.forecast as f64));
    let table = with_forecasts(with_outcome(named("", results), results), results, decisive(results), &size);
    with_metrics(with_rows(with_budget(table, results), results), results, [Metric::Rss, Metric::RowsPerSecond]).with(
        "findings",
        false,
        &results.strategies,
        findings::kinds,
    )
}

/// The one table of a screen: a job's sizes, or else a line for each strategy.
pub fn overview(results: &Results) -> Table {
    if let Some(job) = results.lone_job() {
        return sizes(results, job);
    }
    let size = format!(" at {}", units::count(results.options.forecast as f64));
    let all_ok = results.strategies.iter().all(|strategy| strategy.last_ok().is_some() && strategy.trouble().is_none());
    let table = if all_ok { named("", results) } else { with_outcome(named("", results), results) };
    let table = with_forecasts(table, results, decisive(results), &size);
    if results.options.max_wait.is_some() {
        return table;
    }
    with_metrics(table, results, [Metric::RowsPerSecond]).with("findings", false, &results.strategies, findings::kinds)
}

/// The largest sizes that were measured, and then the forecast.
fn sizes(results: &Results, job: &StrategyResult) -> Table {
    const MOST_SIZES: usize = 3;
    let measured: Vec<_> = job.ok_points().map(Some).collect();
    let lines = [&measured[measured.len().saturating_sub(MOST_SIZES)..], &[None][..job.forecast.iter().len()]].concat();
    let table = Table::new("").with("rows", false, &lines, |line| {
        Some(
            line.map_or(format!("{} (forecast)", units::count(results.options.forecast as f64)), |point| {
                units::count(point.rows as f64)
            })
            .into(),
        )
    });
    [Metric::Rss, Metric::Time, Metric::Statements, Metric::DbWork].into_iter().fold(table, |table, metric| {
        table.with(&label(metric, job.work_unit_of(metric)), true, &lines, |line| match line {
            Some(point) => Some(metric.format(point.get(metric)?).into()),
            None => {
                let growth = *job.growth.get(&metric)?;
                let figure = job
                    .estimate(metric)
                    .map(|estimate| format!("{}{}", metric.format(estimate.value), plus_minus(estimate)));
                Some(growth_cell(growth, metric, figure.unwrap_or(growth.to_string())))
            }
        })
    })
}

/// Sets an interpreter's fixed cost apart. It is shown where some strategy is a command, which has no heap figure.
pub fn fixed_costs(results: &Results) -> Option<Table> {
    let is_command =
        |strategy: &StrategyResult| strategy.last_ok().is_some_and(|point| point.get(Metric::Heap).is_none());
    let table = [Metric::Rss, Metric::Time].into_iter().fold(
        named("Fixed cost, and cost per row", results),
        |table, metric| {
            let cost = |strategy: &StrategyResult| strategy.costs.get(&metric).copied();
            table
                .with(
                    &format!("fixed {}", metric.label().trim_start_matches("peak ")),
                    true,
                    &results.strategies,
                    |strategy| Some(metric.format(cost(strategy)?.fixed).into()),
                )
                .with("per row", true, &results.strategies, |strategy| {
                    Some(metric.format(cost(strategy)?.per_row).into())
                })
        },
    );
    table.if_filled().filter(|_| results.strategies.iter().any(is_command))
}

pub fn churn(results: &Results) -> Option<Table> {
    let count = |count: u64| Cell::toned(units::exact(count), if count > 0 { Tone::Bad } else { Tone::Plain });
    named("With another session writing", results)
        .with("its writes", true, &results.strategies, |strategy| {
            Some(units::exact(strategy.worst_churn()?.writes).into())
        })
        .with("untouched rows missed", true, &results.strategies, |strategy| {
            Some(count(strategy.worst_churn()?.missed))
        })
        .with("repeated", true, &results.strategies, |strategy| Some(count(strategy.worst_churn()?.repeated)))
        .with("its longest wait", true, &results.strategies, |strategy| {
            Some(units::seconds(strategy.worst_churn()?.longest_wait).into())
        })
        .if_filled()
}

pub fn confirmed(results: &Results) -> Option<Table> {
    let rows = results.strategies.iter().find_map(|strategy| strategy.confirmed.as_ref())?.rows;
    let mut lines = Vec::new();
    for (strategy, point) in
        results.strategies.iter().filter_map(|strategy| Some((strategy, strategy.confirmed.as_ref()?)))
    {
        let forecast = |metric| strategy.predicted(metric).filter(|_| rows == results.options.forecast);
        let others = if results.options.max_wait.is_some() { &[][..] } else { &[Metric::Heap, Metric::DbWork] };
        let measured = (decisive(results).iter().chain(others).copied())
            .filter(|&metric| forecast(metric).is_some() || point.get(metric).is_some());
        lines.extend(measured.map(|metric| (strategy, metric, forecast(metric), point.get(metric), point.outcome)));
    }
    Table::new(format!("Forecast beside fact at {}", units::rows(rows)))
        .with("strategy", false, &lines, |line| Some(line.0.name.as_str().into()))
        .with("metric", false, &lines, |line| Some(line.1.name().into()))
        .with("forecast", true, &lines, |line| Some(line.1.format(line.2?.value).into()))
        .with("range", true, &lines, |line| Some(range(line.1, line.2?).into()))
        .with("fact", true, &lines, |line| Some(line.3.map_or(line.4.to_string(), |fact| line.1.format(fact)).into()))
        .with("forecast was off by", true, &lines, |&(_, _, forecast, fact, _)| {
            let (forecast, fact) = forecast.zip(fact)?;
            let off = format!("{:+.0}%", (forecast.value / fact - 1.0) * 100.0);
            Some(if (forecast.low..=forecast.high).contains(&fact) {
                off.into()
            } else {
                Cell::toned(format!("{off}, out of range"), Tone::Bad)
            })
        })
        .if_filled()
}

/// The tables that follow the opening one.
pub fn details(results: &Results) -> Vec<Table> {
    [costs(results), fixed_costs(results), churn(results), forecast(results), confirmed(results)]
        .into_iter()
        .flatten()
        .collect()
}

pub fn sites(strategy: &StrategyResult, by_bytes: bool, most: usize) -> Option<Table> {
    let profile = strategy.profile.as_ref()?;
    let mut sites: Vec<_> = profile.sites.iter().filter(|site| !by_bytes || site.bytes_at_peak > 0).collect();
    if !by_bytes {
        sites.sort_by_key(|site| std::cmp::Reverse(site.allocations));
    }
    sites.truncate(most);
    Table::new(if by_bytes { "Holding the most at the peak" } else { "Allocating most often" })
        .with("call site", false, &sites, |site| Some(site.location.as_deref().unwrap_or("?").into()))
        .with("function", false, &sites, |site| {
            Some(format!("{}{}", site.function, if site.in_sqlite { " (in SQLite)" } else { "" }).into())
        })
        .with("at the peak", true, &sites, |site| Some(units::bytes(site.bytes_at_peak as f64).into()))
        .with("share", true, &sites, |site| {
            Some(format!("{:.0}%", site.bytes_at_peak as f64 / profile.peak.max(1) as f64 * 100.0).into())
        })
        .with("allocations", true, &sites, |site| Some(units::count(site.allocations as f64).into()))
        .if_filled()
}
