//! Each metric over commits, with the places where it stepped.

use askama::Template;
use rowgauge_io::error::{Error, Result, refuse};
use rowgauge_io::text::units;

use super::axis::Axis;
use super::cells::{Cell, Table, Tone};
use super::chart::{Chart, Series};
use super::html::{Figure, figures};
use super::{Format, changes, markdown, tables, terminal};
use crate::analysis::history::{Change, History, Step};
use crate::results::{Metric, Outcome, Results};

const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const MOST_BARS: usize = 40;
const MOST_MARKERS: usize = 60;
const MOST_TICKS: usize = 4;

#[derive(Template)]
#[template(path = "history.html")]
struct Page {
    heading: String,
    sections: Vec<Section>,
}

struct Section {
    title: String,
    tables: Vec<Table>,
    note: Option<&'static str>,
    charts: Vec<Figure>,
}

/// A run's commit, or its day if it has none.
fn name(run: &Results) -> String {
    let day = || run.environment.started.chars().take(10).collect();
    run.environment.commit.as_ref().map_or_else(day, ToString::to_string)
}

fn label(history: &History, metric: Metric) -> String {
    tables::label(metric, history.runs.last().and_then(|(_, job)| job.work_unit_of(metric)))
}

/// One bar for each run, or for the highest of several.
fn bars(figures: &[Option<f64>]) -> String {
    let highest = |figures: &[Option<f64>]| figures.iter().flatten().copied().reduce(f64::max);
    let top = highest(figures).unwrap_or(1.0);
    let bar = |value: f64| BARS[(value / top * (BARS.len() - 1) as f64).round() as usize];
    figures.chunks(figures.len().div_ceil(MOST_BARS)).map(|some| highest(some).map_or(' ', bar)).collect()
}

fn overview(history: &History) -> Table {
    let lines: Vec<_> = history.figures.iter().collect();
    Table::new("")
        .with("metric", false, &lines, |(metric, _)| Some(label(history, **metric).into()))
        .with("first", true, &lines, |(metric, values)| Some(metric.format(*values.iter().flatten().next()?).into()))
        .with("last", true, &lines, |(metric, values)| Some(metric.format(*values.iter().flatten().last()?).into()))
        .with("over the commits", false, &lines, |(_, values)| Some(bars(values).into()))
}

fn steps(history: &History) -> Option<Table> {
    let level = |step: &Step| {
        if let Change::Level { metric, before, after } = step.change { Some((metric, before, after)) } else { None }
    };
    let run = |step: &Step| history.runs[step.run].0;
    Table::new("Steps")
        .with("commit", false, &history.steps, |step| Some(name(run(step)).into()))
        .with("what", false, &history.steps, |step| match step.change {
            Change::Level { metric, .. } => Some(label(history, metric).into()),
            Change::Finding { kind, .. } => Some(kind.to_string().into()),
            Change::Outcome(_) => Some("result".into()),
        })
        .with("before", true, &history.steps, |step| {
            level(step).map(|(metric, before, _)| metric.format(before).into())
        })
        .with("after", true, &history.steps, |step| level(step).map(|(metric, _, after)| metric.format(after).into()))
        .with("change", true, &history.steps, |step| match step.change {
            Change::Level { metric, before, after } => Some(changes::judged_change(metric, before, after)),
            Change::Outcome(Outcome::Ok) => Some(Cell::toned("ok again", Tone::Good)),
            Change::Outcome(outcome) => Some(Cell::toned(outcome.to_string(), Tone::Bad)),
            Change::Finding { is_new: true, .. } => Some(Cell::toned("new", Tone::Bad)),
            Change::Finding { is_new: false, .. } => Some(Cell::toned("gone", Tone::Good)),
        })
        .with("subject", false, &history.steps, |step| {
            let subject = &run(step).environment.commit.as_ref()?.subject;
            Some(console::truncate_str(subject, 30, "…").into_owned().into())
        })
        .if_filled()
}

fn chart(history: &History, metric: Metric, values: &[Option<f64>]) -> Chart {
    let point = |run: usize| Some(((run + 1) as f64, values[run]?));
    let line: Vec<_> = (0..values.len()).filter_map(point).collect();
    let is_own = |step: &&Step| matches!(step.change, Change::Level { metric: own, .. } if own == metric);
    let ticks = (0..values.len()).step_by(values.len().div_ceil(MOST_TICKS));
    Chart {
        title: format!("{} at {}", label(history, metric), units::rows(history.rows)),
        x: (Axis::of_names(values.len(), ticks.map(|run| (run + 1, name(history.runs[run].0)))), "commit".into()),
        y: Axis::over(metric.unit(), line.iter().map(|point| point.1), false),
        series: vec![Series {
            index: 1,
            name: history.runs[0].1.name.clone(),
            marks: if line.len() <= MOST_MARKERS { line.clone() } else { Vec::new() },
            steps: history.steps.iter().filter(is_own).filter_map(|step| point(step.run)).collect(),
            line,
            ..Series::default()
        }],
        limit: None,
        labelled: false,
    }
}

pub fn render(results: &[Results], format: Format) -> Result<String> {
    let section = |history: &History| {
        let ((first, _), (last, job)) = (history.runs[0], history.runs[history.runs.len() - 1]);
        let charts = history.figures.iter().filter(|_| format == Format::Html);
        Ok(Section {
            title: format!(
                "{} on {}, at {}: {} runs, from {} to {}",
                last.lone_job().map_or(&job.name, |job| &job.does),
                last.options.data,
                units::rows(history.rows),
                units::exact(history.runs.len() as u64),
                name(first),
                name(last)
            ),
            tables: [overview(history)].into_iter().chain(steps(history)).collect(),
            note: history.steps.is_empty().then_some("Nothing stepped."),
            charts: figures(charts.map(|(&metric, values)| chart(history, metric, values)))?,
        })
    };
    let sections = History::all(results).iter().map(section).collect::<Result<Vec<_>>>()?;
    if sections.is_empty() {
        refuse!("none of these results has a strategy that was run");
    }
    let as_text = |title: fn(&str) -> String, table: fn(&Table) -> String| {
        let blocks = sections.iter().flat_map(|section| {
            let note = section.note.map(|note| format!("{note}\n"));
            [title(&section.title)].into_iter().chain(section.tables.iter().map(table)).chain(note)
        });
        blocks.collect::<Vec<_>>().join("\n")
    };
    match format {
        Format::Terminal | Format::Details => Ok(as_text(|title| terminal::wrapped(title, ""), terminal::table)),
        Format::Markdown => Ok(as_text(|title| format!("## {}\n", markdown::text(title)), markdown::table)),
        Format::Html => Page { heading: format!("{} runs", units::exact(results.len() as u64)), sections }
            .render()
            .map_err(|error| Error::unavailable(format!("cannot render the page: {error}"))),
        _ => refuse!("a history has the formats terminal, markdown and html"),
    }
}
