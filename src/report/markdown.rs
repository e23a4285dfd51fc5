//! The report as Markdown, for a pull request or a job summary.

use super::cells::{Cell, Table, Tone};
use super::changes;
use super::{findings, prose, tables};
use crate::results::Results;

/// Escapes what Markdown, HTML or a mention would act on.
pub fn text(text: &str) -> String {
    let mut escaped = String::new();
    for c in text.chars() {
        match c {
            '\n' => escaped.push_str("<br>"),
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '&' => escaped.push_str("&amp;"),
            '@' => escaped.push_str("@\u{200b}"),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '#' | '$' | '!' => escaped.extend(['\\', c]),
            _ if c.is_control() => escaped.push(' '),
            _ => escaped.push(c),
        }
    }
    escaped
}

pub fn table(table: &Table) -> String {
    let line = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
    let header = line(table.columns.iter().map(|column| text(&column.header)).collect());
    let rule = line(table.columns.iter().map(|column| if column.numeric { "--:" } else { "---" }.to_owned()).collect());
    let cell = |(cell, _): &(&Cell, bool)| {
        if matches!(cell.tone, Tone::Good | Tone::Bad) { format!("**{}**", text(&cell.text)) } else { text(&cell.text) }
    };
    let rows: String = table.rows().iter().map(|row| line(row.iter().map(cell).collect())).collect();
    let title = (!table.title.is_empty()).then(|| format!("### {}\n\n", text(&table.title)));
    format!("{}{header}{rule}{rows}", title.unwrap_or_default())
}

fn list(items: &[String]) -> Option<String> {
    (!items.is_empty()).then(|| items.iter().map(|item| format!("- {}\n", text(item))).collect())
}

/// A code block that nothing in the text can end.
fn code(sql: &str) -> String {
    let longest = sql.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}sql\n{}\n{fence}\n", sql.trim_end().replace(|c: char| c.is_control() && c != '\n', " "))
}

fn finding(shown: &findings::Shown) -> String {
    let finding = shown.finding;
    let line = finding.line.as_ref().map(|line| format!(" {}", text(line))).unwrap_or_default();
    let statement = finding.statement.as_deref().map(code).unwrap_or_default();
    format!("**{}**{line}\n{statement}\n{}.<br>{}\n", text(&shown.title), text(&shown.figures), text(&finding.remedy))
}

pub fn render(results: &Results, against: Option<&Results>) -> String {
    let gate = prose::gate(results);
    let mut blocks = vec![format!("## rowgauge: {}\n", text(&prose::heading(results)))];
    blocks.extend(gate.iter().map(|(summary, _)| format!("**{}**\n", text(&summary.text))));
    blocks.extend(
        (gate.is_none() || results.lone_job().is_some()).then(|| text(&results.verdict.sentences.join(" ")) + "\n"),
    );
    blocks.extend(findings::shown(results).iter().map(finding));
    blocks.extend(gate.and_then(|(_, open)| list(&open)));
    if let Some(changes) = against.map(|old| changes::between(old, results)) {
        blocks.extend(changes.table.iter().map(table).chain(list(&changes.sentences)));
    }
    blocks.extend(prose::script(results).map(|(title, script)| format!("### {}\n\n{}", text(&title), code(script))));
    blocks.push(table(&tables::measured(results)));
    blocks.extend(list(&[prose::troubles(results, false), findings::gaps(results)].concat()));
    blocks.extend(tables::details(results).iter().map(table));
    blocks.join("\n")
}
