//! Decides what each chart shows.

use rowgauge_io::error::Result;
use rowgauge_io::text::units;

use super::axis::Axis;
use super::chart::{Chart, Series};
use crate::analysis::metrics::Models;
use crate::results::metric::Unit;
use crate::results::{Estimate, Metric, Outcome, Point, Results, StrategyResult, WorkUnit};

fn series(results: &Results, fill: impl Fn(&StrategyResult, Series) -> Option<Series>) -> Vec<Series> {
    let one = |(index, strategy): (usize, &StrategyResult)| {
        fill(strategy, Series { index, name: strategy.name.clone(), ..Series::default() })
    };
    results.strategies.iter().enumerate().filter_map(one).collect()
}

fn points(series: &[Series]) -> impl Iterator<Item = (f64, f64)> {
    series
        .iter()
        .flat_map(|series| [&series.line, &series.marks, &series.forecast, &series.band, &series.crosses])
        .flatten()
        .copied()
}

fn budget(results: &Results) -> Option<(f64, String)> {
    results.options.budget.map(|bytes| (bytes as f64, format!("budget {}", units::bytes(bytes as f64))))
}

fn capitalized(text: &str) -> String {
    text.chars().take(1).flat_map(char::to_uppercase).chain(text.chars().skip(1)).collect()
}

/// Memory against time, at the forecast size, or as measured if there is no forecast.
pub fn decision(results: &Results) -> Option<Chart> {
    let forecast = series(results, |strategy, series| {
        let (time, rss) = strategy
            .estimate(Metric::Time)
            .zip(strategy.estimate(Metric::Rss))
            .filter(|_| strategy.outcome() != Outcome::WrongOutput)?;
        let band = vec![(time.low, rss.low), (time.high, rss.low), (time.high, rss.high), (time.low, rss.high)];
        let name = if results.verdict.pick.as_ref() == Some(&strategy.name) {
            format!("{} ✓", strategy.name)
        } else {
            series.name
        };
        Some(Series { name, marks: vec![(time.value, rss.value)], band, ..series })
    });
    let largest = results.strategies.iter().filter_map(|strategy| Some(strategy.last_timed()?.rows)).min()?;
    let (title, series) = match forecast.is_empty() {
        false => (format!("Peak RSS, forecast at {}", units::rows(results.options.forecast)), forecast),
        true => (
            format!("Peak RSS, measured at {}", units::rows(largest)),
            series(results, |strategy, series| {
                let point = strategy.ok_points().find(|point| point.rows == largest)?;
                Some(Series { marks: vec![point.get(Metric::Time).zip(point.get(Metric::Rss))?], ..series })
            }),
        ),
    };
    let limit = budget(results);
    let x = Axis::over(Unit::Seconds, points(&series).map(|point| point.0), true);
    let y = Axis::over(
        Unit::Bytes,
        points(&series).map(|point| point.1).chain(limit.iter().map(|limit| limit.0 * 1.2)),
        true,
    );
    Some(Chart { title, x: (x, "time".into()), y, series, limit, labelled: true })
}

/// A metric's forecast from the last measured size on, at sizes that are evenly spaced on the axis.
fn extension(strategy: &StrategyResult, metric: Metric, from: f64, to: f64) -> Vec<(f64, Estimate)> {
    const STEPS: i32 = 16;
    let models = Models::fit(strategy);
    let Some(model) =
        models.get(if metric == Metric::RowsPerSecond { Metric::Time } else { metric }).filter(|_| to > from)
    else {
        return Vec::new();
    };
    let end = strategy.estimate(metric).zip(strategy.estimate(Metric::Time));
    let at = |rows: f64| match (model.at(rows), end) {
        (time, Some((rate, total))) if metric == Metric::RowsPerSecond => {
            let handled = rate.value * total.value * rows / to;
            Estimate { value: handled / time.value, low: handled / time.high, high: handled / time.low }
        }
        (estimate, _) => estimate,
    };
    (0..=STEPS)
        .map(|step| from * (to / from).powf(f64::from(step) / f64::from(STEPS)))
        .map(|rows| (rows, at(rows)))
        .collect()
}

/// A metric against rows. For `db_work`, only the strategies that count in `unit`.
pub fn growth(results: &Results, metric: Metric, unit: Option<WorkUnit>) -> Option<Chart> {
    let series = series(results, |strategy, series| {
        let measured = |point: &Point| Some((point.rows as f64, point.get(metric)?));
        let line: Vec<_> = strategy.ok_points().filter_map(measured).collect();
        let &(last_rows, last_value) = line.last().filter(|_| unit == strategy.work_unit_of(metric))?;
        let onward = extension(strategy, metric, last_rows, results.options.forecast as f64);
        let failed_at = |point: &Point| match (point.outcome, metric) {
            (Outcome::OutOfMemory, Metric::Rss) => results.options.memory_limit as f64,
            (Outcome::Timeout, Metric::Time) => results.options.timeout,
            _ => last_value,
        };
        Some(Series {
            marks: line
                .iter()
                .copied()
                .step_by(line.len().div_ceil(12))
                .chain(strategy.confirmed.iter().filter_map(measured))
                .collect(),
            line,
            forecast: onward.iter().map(|(rows, estimate)| (*rows, estimate.value)).collect(),
            band: onward
                .iter()
                .map(|(rows, estimate)| (*rows, estimate.low))
                .chain(onward.iter().rev().map(|(rows, estimate)| (*rows, estimate.high)))
                .collect(),
            crosses: strategy.trouble().map(|point| (point.rows as f64, failed_at(point))).into_iter().collect(),
            ..series
        })
    });
    let limit = budget(results).filter(|_| metric == Metric::Rss);
    let x = Axis::over(Unit::Count, points(&series).map(|point| point.0), true);
    let y = Axis::over(
        metric.unit(),
        points(&series).map(|point| point.1).chain(limit.iter().map(|limit| limit.0 * 1.2)),
        false,
    );
    let title = match (metric, unit) {
        (Metric::RowsPerSecond, _) => "Throughput, rows per second".to_owned(),
        (_, Some(unit)) => format!("Database work, {unit}"),
        _ => capitalized(metric.label()),
    };
    (!series.is_empty()).then_some(Chart { title, x: (x, "rows".into()), y, series, limit, labelled: false })
}

/// Every chart of a metric: one, or for `db_work` one for each unit.
pub fn all_of(results: &Results, metric: Metric) -> Vec<Chart> {
    let mut units: Vec<_> = results.strategies.iter().map(|strategy| strategy.work_unit_of(metric)).collect();
    units.retain(|unit| unit.is_some() || metric != Metric::DbWork);
    units.sort_unstable();
    units.dedup();
    units.into_iter().filter_map(|unit| growth(results, metric, unit)).collect()
}

/// RSS during each strategy's largest trial. Time is a share of the trial, since one may take a thousand times another's.
pub fn timeline(results: &Results) -> Option<Chart> {
    let series = series(results, |strategy, series| {
        let point = strategy.ok_points().rfind(|point| point.timeline.len() > 1)?;
        let end = f64::from(point.timeline.last()?.0);
        let line: Vec<_> =
            point.timeline.iter().map(|&(seconds, bytes)| (f64::from(seconds) / end, bytes as f64)).collect();
        // Staggered, so that markers on lines that coincide do not hide one another.
        let mark = line[(line.len() * (3 + series.index % 12) / 16).min(line.len() - 1)];
        let name = format!(
            "{}, {} in {}",
            series.name,
            units::count(point.rows as f64),
            units::seconds(point.get(Metric::Time)?)
        );
        Some(Series { name, line, marks: vec![mark], ..series })
    });
    let y = Axis::from_zero(Unit::Bytes, points(&series).map(|point| point.1).fold(1.0, f64::max));
    let x = (Axis::from_zero(Unit::Share, 1.0), "share of the trial's time".into());
    (!series.is_empty()).then_some(Chart {
        title: "RSS during the largest trial".into(),
        x,
        y,
        series,
        limit: None,
        labelled: false,
    })
}

/// RSS during an explaining trial. Each statement marks the stretch from its first call to its last, under its number.
pub fn explained(strategy: &StrategyResult) -> Option<(Chart, Vec<&str>)> {
    const MOST_STATEMENTS: usize = 5;
    let timeline = strategy.lines.as_ref()?.timeline.as_ref()?;
    let line: Vec<_> = timeline.rss.iter().map(|&(seconds, bytes)| (f64::from(seconds), bytes as f64)).collect();
    let (end, top) = (line.last()?.0, line.iter().map(|point| point.1).fold(1.0, f64::max));
    let spans = &timeline.statements[..timeline.statements.len().min(MOST_STATEMENTS)];
    let mut series = vec![Series { name: "RSS".into(), line, ..Series::default() }];
    series.extend(spans.iter().zip(1..).map(|(span, number)| {
        let ends =
            [span.first, span.last].map(|seconds| (f64::from(seconds).min(end), top * number as f64 / 14.0)).to_vec();
        let name = format!(
            "statement {number}, {} {}",
            units::count(span.calls as f64),
            if span.calls == 1 { "call" } else { "calls" }
        );
        Series { index: number, name, line: ends.clone(), marks: ends, ..Series::default() }
    }));
    let chart = Chart {
        title: format!("RSS and statements at {}", units::rows(timeline.rows)),
        x: (Axis::from_zero(Unit::Seconds, end), "time".into()),
        y: Axis::from_zero(Unit::Bytes, top),
        series,
        limit: None,
        labelled: false,
    };
    Some((chart, spans.iter().map(|span| span.text.as_str()).collect()))
}

/// Speed-up or imbalance against workers, a line for each way of splitting.
pub fn by_workers(results: &Results, metric: Metric) -> Option<Chart> {
    let series = series(results, |strategy, series| {
        let family: Vec<_> = results
            .strategies
            .iter()
            .filter(|other| other.does == strategy.does && other.chunk == strategy.chunk)
            .collect();
        let point = |member: &StrategyResult| Some((member.workers? as f64, member.last_timed()?.get(metric)?));
        let line = family
            .iter()
            .take_while(|member| member.name != strategy.name)
            .last()
            .and_then(|before| point(before))
            .into_iter()
            .chain(point(strategy));
        Some(Series { marks: vec![point(strategy)?], line: line.collect(), ..series })
    });
    let mut workers: Vec<_> = points(&series).map(|point| point.0).collect();
    workers.sort_by(f64::total_cmp);
    workers.dedup();
    let x = (Axis::from_zero(Unit::Count, *workers.last()?).with_ticks(workers), "workers".into());
    let y = Axis::from_zero(metric.unit(), points(&series).map(|point| point.1).fold(1.0, f64::max));
    Some(Chart { title: capitalized(metric.label()), x, y, series, limit: None, labelled: false })
}

/// The charts that are also saved as files of their own.
pub fn standalone(results: &Results) -> Result<Vec<(&'static str, String)>> {
    let charts = [
        ("decision.svg", decision(results)),
        ("memory.svg", growth(results, Metric::Rss, None)),
        ("throughput.svg", growth(results, Metric::RowsPerSecond, None)),
    ];
    charts.into_iter().filter_map(|(name, chart)| Some(chart?.svg().map(|svg| (name, svg)))).collect()
}
