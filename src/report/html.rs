//! The report as one page: no network, no script, and every text escaped by the template.

use askama::Template;
use rowgauge_io::error::{Error, Result};
use rowgauge_io::text::units;

use super::cells::{Cell, Table, Tone};
use super::changes::{self, Changes};
use super::chart::{self, Chart};
use super::charts;
use super::{findings, prose, tables};
use crate::results::{Metric, Results, StrategyResult};

#[derive(Template)]
#[template(path = "report.html")]
struct Page<'a> {
    results: &'a Results,
    heading: String,
    gate: Option<(Cell, Vec<String>)>,
    findings: Vec<findings::Shown<'a>>,
    summary: Table,
    troubles: Vec<String>,
    script: Option<(String, &'a str)>,
    changes: Option<Changes>,
    decision: Vec<Figure>,
    not_forecast: String,
    growth: Vec<Figure>,
    timeline: Vec<Figure>,
    costs: Vec<Figure>,
    details: Vec<Table>,
    strategies: Vec<About<'a>>,
}

pub struct Figure {
    pub title: String,
    pub svg: String,
}

struct About<'a> {
    result: &'a StrategyResult,
    colour: String,
    marker: String,
    sites: Option<Table>,
    metrics: Option<Table>,
    statements: Vec<Table>,
    /// Its memory over time, and the statements that are numbered in that chart.
    explained: Option<(Figure, Vec<&'a str>)>,
}

impl Cell {
    pub fn class(&self) -> &'static str {
        match self.tone {
            Tone::Plain => "",
            Tone::Good => "good",
            Tone::Warning => "warning",
            Tone::Bad => "bad",
        }
    }
}

pub fn figures(charts: impl IntoIterator<Item = Chart>) -> Result<Vec<Figure>> {
    charts.into_iter().map(|chart| Ok(Figure { svg: chart.svg()?, title: chart.title })).collect()
}

/// Every metric of one strategy: measured, classed and forecast.
fn metrics(results: &Results, strategy: &StrategyResult) -> Option<Table> {
    let point = strategy.last_timed()?;
    let measured: Vec<_> = point.metrics.iter().map(|(&metric, &value)| (metric, value)).collect();
    Table::new("")
        .with("metric", false, &measured, |&(metric, _)| {
            Some(tables::label(metric, strategy.work_unit_of(metric)).into())
        })
        .with(&format!("at {}", units::rows(point.rows)), true, &measured, |&(metric, value)| {
            Some(metric.format(value).into())
        })
        .with("growth", false, &measured, |&(metric, _)| {
            strategy.growth.get(&metric).map(|&growth| tables::growth_cell(growth, metric, growth.to_string()))
        })
        .with(&format!("at {}", units::rows(results.options.forecast)), true, &measured, |&(metric, _)| {
            Some(metric.format(strategy.estimate(metric)?.value).into())
        })
        .with("range", true, &measured, |&(metric, _)| Some(tables::range(metric, strategy.estimate(metric)?).into()))
        .if_filled()
}

pub fn render<'a>(results: &'a Results, against: Option<&Results>) -> Result<String> {
    const CURVES: [Metric; 4] = [Metric::Rss, Metric::RowsPerSecond, Metric::Heap, Metric::Time];
    const BY_WORKERS: [Metric; 2] = [Metric::SpeedUp, Metric::Imbalance];
    let others = Metric::ALL.iter().filter(|metric| !CURVES.contains(metric) && !BY_WORKERS.contains(metric));
    let split = BY_WORKERS.into_iter().filter_map(|metric| charts::by_workers(results, metric));
    let about = |(index, result): (usize, &'a StrategyResult)| {
        let colour = chart::colour(index);
        let explained = charts::explained(result)
            .map(|(chart, statements)| chart.svg().map(|svg| (Figure { svg, title: chart.title }, statements)));
        Ok(About {
            statements: findings::tables(results, result, str::to_owned),
            explained: explained.transpose()?,
            result,
            colour: format!("#{:02x}{:02x}{:02x}", colour.0, colour.1, colour.2),
            marker: chart::marker_corners(index).iter().map(|(x, y)| format!("{x},{y} ")).collect(),
            sites: tables::sites(result, true, 3),
            metrics: metrics(results, result),
        })
    };
    let is_forecast =
        |strategy: &&StrategyResult| strategy.estimate(Metric::Rss).and(strategy.estimate(Metric::Time)).is_some();
    let (forecast, rest): (Vec<_>, Vec<_>) = results.strategies.iter().partition(is_forecast);
    let page = Page {
        results,
        heading: prose::heading(results),
        gate: prose::gate(results),
        findings: findings::shown(results),
        summary: tables::summary(results),
        troubles: [prose::troubles(results, false), findings::gaps(results)].concat(),
        script: prose::script(results),
        changes: against.map(|old| changes::between(old, results)),
        decision: figures(charts::decision(results).filter(|_| results.lone_job().is_none()))?,
        not_forecast: rest
            .iter()
            .filter(|_| !forecast.is_empty())
            .map(|strategy| strategy.name.as_str())
            .collect::<Vec<_>>()
            .join(", "),
        growth: figures(CURVES.into_iter().flat_map(|metric| charts::all_of(results, metric)).chain(split))?,
        timeline: figures(charts::timeline(results))?,
        costs: figures(others.flat_map(|&metric| charts::all_of(results, metric)))?,
        details: [
            Some(tables::measured(results)),
            tables::costs(results),
            tables::fixed_costs(results),
            tables::churn(results),
            tables::confirmed(results),
        ]
        .into_iter()
        .flatten()
        .collect(),
        strategies: results.strategies.iter().enumerate().map(about).collect::<Result<_>>()?,
    };
    page.render().map_err(|error| Error::unavailable(format!("cannot render the page: {error}")))
}
