//! The report for a terminal: at most 100 columns, and in colour only where colour is welcome.

use console::{Alignment, Style, measure_text_width, pad_str};
use rowgauge_io::text::units;

use super::cells::{Cell, Column, Table, Tone};
use super::changes;
use super::{prose, tables};
use crate::results::{Results, StrategyResult};

const WIDTH: usize = 100;
const GAP: usize = 2;
const WIDEST_CELL: usize = 44;

/// A name or a message must not be able to steer the terminal.
fn without_controls(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n', "\u{fffd}")
}

fn painted(text: &str, tone: Tone) -> String {
    let style = match tone {
        Tone::Plain => Style::new(),
        Tone::Good => Style::new().green().bold(),
        Tone::Warning => Style::new().yellow(),
        Tone::Bad => Style::new().red(),
    };
    style.apply_to(text).to_string()
}

/// Wraps at spaces. Lines after the first are indented by `indent`.
fn wrapped(text: &str, indent: &str) -> String {
    let options =
        textwrap::Options::new(WIDTH).subsequent_indent(indent).word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::fill(&without_controls(text), options) + "\n"
}

/// Cuts the middle, since names often differ only at their ends.
fn shortened(text: &str, most: usize) -> String {
    let text = without_controls(text).replace('\n', " ");
    let mut chars: Vec<char> = text.chars().collect();
    if measure_text_width(&text) <= most {
        return text;
    }
    let mut tail = chars.split_off(chars.len() / 2);
    chars.truncate(most);
    tail.drain(..tail.len().saturating_sub(most));
    loop {
        let short: String = chars.iter().chain(&['…']).chain(&tail).collect();
        match measure_text_width(&short) {
            width if width <= most => return short,
            _ if chars.len() > tail.len() => chars.pop(),
            _ => Some(tail.remove(0)),
        };
    }
}

/// Columns that do not fit go on below, under the names again.
fn table(table: &Table) -> String {
    let width = |column: &Column| {
        let widths =
            column.cells.iter().map(|cell| &cell.text).chain([&column.header]).map(|text| measure_text_width(text));
        widths.max().unwrap_or(0).min(WIDEST_CELL)
    };
    let Some((names, rest)) = table.columns.split_first() else { return String::new() };
    let mut parts: Vec<Vec<&Column>> = Vec::new();
    for column in rest {
        match parts
            .last_mut()
            .filter(|part| part.iter().map(|column| width(column) + GAP).sum::<usize>() + width(column) <= WIDTH)
        {
            Some(part) => part.push(column),
            None => parts.push(vec![names, column]),
        }
    }
    let line = |part: &[&Column], cell: &dyn Fn(&Column) -> Cell| {
        let padded = |column: &&Column| {
            let (cell, alignment) = (cell(column), if column.numeric { Alignment::Right } else { Alignment::Left });
            pad_str(&painted(&shortened(&cell.text, width(column)), cell.tone), width(column), alignment, None)
                .into_owned()
        };
        part.iter().map(padded).collect::<Vec<_>>().join(&" ".repeat(GAP)).trim_end().to_owned() + "\n"
    };
    let part = |part: &Vec<&Column>| {
        let rows = (0..names.cells.len()).map(|row| line(part, &|column| column.cells[row].clone()));
        line(part, &|column| column.header.as_str().into())
            + &line(part, &|column| "─".repeat(width(column)).into())
            + &rows.collect::<String>()
    };
    format!(
        "{}\n{}",
        Style::new().bold().apply_to(without_controls(&table.title)),
        parts.iter().map(part).collect::<Vec<_>>().join("\n")
    )
}

pub fn render(results: &Results, against: Option<&Results>) -> String {
    let mut blocks = vec![wrapped(&prose::heading(results), ""), table(&tables::measured(results))];
    blocks.extend(tables::details(results).iter().map(table));
    blocks.extend(prose::troubles(results, true).iter().map(|note| wrapped(note, "  ")));
    if let Some(changes) = against.map(|old| changes::between(old, results)) {
        blocks.extend(changes.table.iter().map(table));
        blocks.extend((!changes.sentences.is_empty()).then(|| wrapped(&changes.sentences.join(" "), "")));
    }
    blocks.push(match prose::gate(results) {
        Some((summary, open)) => {
            open.iter().map(|line| wrapped(line, "  ")).collect::<String>()
                + &painted(&summary.text, summary.tone)
                + "\n"
        }
        None => wrapped(&results.verdict.sentences.join(" "), ""),
    });
    blocks.join("\n")
}

pub fn profile(strategy: &StrategyResult) -> String {
    let Some(profile) = &strategy.profile else { return String::new() };
    let mut blocks = vec![wrapped(
        &format!("{} at {}: peak heap {}", strategy.name, units::rows(profile.rows), units::bytes(profile.peak as f64)),
        "",
    )];
    blocks.extend(
        [true, false]
            .into_iter()
            .filter_map(|by_bytes| tables::sites(strategy, by_bytes, 8))
            .map(|sites| table(&sites)),
    );
    if profile.sites.iter().all(|site| site.location.is_none()) {
        blocks.push(wrapped(
            "For files and lines, build with debug = \"line-tables-only\" in the Cargo profile that runs this.",
            "",
        ));
    }
    blocks.join("\n")
}
