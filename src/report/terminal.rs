//! The report for a terminal: at most 100 columns, and in colour only where colour is welcome.

use console::{Alignment, Style, measure_text_width, pad_str};
use rowgauge_io::text::units;

use super::cells::{Cell, Column, Table, Tone};
use super::changes;
use super::{findings, prose, tables};
use crate::results::{Results, StrategyResult};

const WIDTH: usize = 100;
const GAP: usize = 2;
const WIDEST_CELL: usize = 44;
/// About two lines.
const LONGEST_STATEMENT: usize = 170;
const FINDINGS_ON_A_SCREEN: usize = 5;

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
pub fn wrapped(text: &str, indent: &str) -> String {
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
pub fn table(table: &Table) -> String {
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
    let title = (!table.title.is_empty())
        .then(|| format!("{}\n", Style::new().bold().apply_to(without_controls(&table.title))));
    title.unwrap_or_default() + &parts.iter().map(part).collect::<Vec<_>>().join("\n")
}

/// The title, with its line at the right edge where both fit.
fn finding(shown: &findings::Shown) -> String {
    const INDENT: &str = "     ";
    let finding = shown.finding;
    let title = wrapped(&shown.title, "   ");
    let line = finding.line.as_deref().map(without_controls).unwrap_or_default();
    let room = WIDTH.checked_sub(measure_text_width(title.trim_end()) + GAP + measure_text_width(&line));
    let mut text = Style::new().bold().apply_to(title.trim_end()).to_string();
    if !line.is_empty() {
        text += &room.map_or(format!("\n{INDENT}"), |room| " ".repeat(room + GAP));
        text += &Style::new().cyan().apply_to(line).to_string();
    }
    let statement =
        finding.statement.as_deref().map(|statement| shortened(&findings::brief(statement), LONGEST_STATEMENT));
    let parts = statement.iter().chain([&shown.figures, &finding.remedy]);
    parts.fold(text + "\n", |text, part| text + &wrapped(&format!("{INDENT}{part}"), INDENT))
}

pub fn render(results: &Results, against: Option<&Results>, details: bool) -> String {
    let (gate, all) = (prose::gate(results), findings::shown(results));
    let mut blocks = Vec::new();
    blocks.extend(
        (gate.is_none() || results.lone_job().is_some()).then(|| wrapped(&results.verdict.sentences.join(" "), "")),
    );
    let (first, rest) = all.split_at(if details { all.len() } else { all.len().min(FINDINGS_ON_A_SCREEN) });
    let more = (!rest.is_empty()).then(|| format!("And {} more: see --details.\n", rest.len()));
    blocks.extend((!all.is_empty()).then(|| first.iter().map(finding).chain(more).collect()));
    let notes = [prose::troubles(results, true), findings::gaps(results)].concat();
    blocks.extend((!notes.is_empty()).then(|| notes.iter().map(|note| wrapped(note, "  ")).collect()));
    if details {
        blocks.extend([tables::measured(results)].iter().chain(&tables::details(results)).map(table));
        let own = results.strategies.iter().flat_map(|strategy| findings::tables(results, strategy, findings::brief));
        blocks.extend(own.map(|own| table(&own)));
    } else {
        let asked_for = [tables::churn(results), tables::confirmed(results)];
        blocks.extend([tables::overview(results)].iter().chain(asked_for.iter().flatten()).map(table));
    }
    if let Some(changes) = against.map(|old| changes::between(old, results)) {
        blocks.extend(changes.table.iter().map(table));
        blocks.extend((!changes.sentences.is_empty()).then(|| wrapped(&changes.sentences.join(" "), "")));
    }
    blocks.push(wrapped(&prose::extent(results), ""));
    blocks.extend(gate.map(|(summary, open)| {
        open.iter().map(|line| wrapped(line, "  ")).collect::<String>() + &painted(&summary.text, summary.tone) + "\n"
    }));
    // Its lines are not wrapped, so that it can be copied.
    blocks.extend(prose::script(results).map(|(title, script)| format!("-- {title}\n{}", without_controls(script))));
    blocks.join("\n")
}

/// The statements, locks and lines of a run's one strategy.
pub fn lines(results: &Results) -> String {
    let Some((strategy, point)) = results.strategies.first().and_then(|only| Some((only, only.last_ok()?))) else {
        return String::new();
    };
    let rss = point.known_rss().map(units::bytes).unwrap_or_default();
    let mut blocks = vec![wrapped(&format!("{} at {}: peak RSS {rss}", strategy.name, units::rows(point.rows)), "")];
    blocks.extend(findings::tables(results, strategy, findings::brief).iter().map(table));
    let gaps = [
        point
            .sql
            .as_ref()
            .and_then(|sql| sql.not_measured.as_ref())
            .map(|reason| format!("Statements are missing, since {reason}.")),
        findings::missing_lines(strategy),
    ];
    blocks.extend(gaps.iter().flatten().map(|gap| wrapped(gap, "")));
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
