//! Compares two jobs' output, field by field, without the fields that change from one run to the next.

use std::collections::HashMap;
use std::io::{self, BufRead};
use std::ops::Range;
use std::path::Path;

use rowgauge_io::error::Result;
use rowgauge_io::files::checksum::read_buffered;
use rowgauge_io::interrupt;
use rowgauge_io::text::units;
use twox_hash::XxHash3_64;

use super::{Difference, Runs};

/// A longer line is compared in pieces.
const MOST_FIELDS: usize = 10_000;
const MOST_LAYOUTS: usize = 10_000;
const MOST_NAMED: usize = 5;
const EXCERPT_BYTES: usize = 40;

/// Signs that belong to a field, so that every time, UUID, token or signed number is one field, whatever its value.
const SIGNS: &[u8] = b"-+./_";
const TIME_UNITS: [&str; 17] = [
    "ns",
    "us",
    "µs",
    "ms",
    "milliseconds",
    "s",
    "sec",
    "secs",
    "second",
    "seconds",
    "m",
    "min",
    "mins",
    "minute",
    "minutes",
    "h",
    "hours",
];
/// Words of a line in which a job says how long it took.
const TIMING_WORDS: [&str; 10] =
    ["in", "took", "taken", "after", "elapsed", "time", "duration", "runtime", "done", "finished"];
/// A job says that in its last lines. Further up, a duration is more likely data.
const CLOSING_LINES: u64 = 3;
/// So many differences between two runs are no coincidence.
const MANY_DIFFERENCES: u64 = 20;

/// Fields are words and numbers.
#[derive(Default)]
struct Line {
    number: u64,
    text: Vec<u8>,
    fields: Vec<Range<usize>>,
}

impl Line {
    fn field(&self, at: usize) -> &[u8] {
        &self.text[self.fields[at].clone()]
    }

    /// The same for lines that differ only in their fields.
    fn layout(&self) -> u64 {
        let (mut between, mut start) = (Vec::new(), 0);
        for field in &self.fields {
            between.extend(&self.text[start..field.start]);
            between.push(0);
            start = field.end;
        }
        between.extend(&self.text[start..]);
        XxHash3_64::oneshot(&between)
    }

    /// Whether the field is the number or the unit of a duration, as in `Done in 1.2s` or `Elapsed: 0:00:03`.
    fn is_time_taken(&self, at: usize) -> bool {
        let word = |at: usize| String::from_utf8_lossy(self.field(at)).trim_end_matches('.').to_lowercase();
        let is_unit = |at: usize| at < self.fields.len() && TIME_UNITS.contains(&word(at).as_str());
        let is_duration = |at: usize| {
            let text = word(at);
            let mut units = text.split(|c: char| c.is_ascii_digit() || c == '.').filter(|unit| !unit.is_empty());
            text.starts_with(|c: char| c.is_ascii_digit())
                && units.all(|unit| unit == ":" || TIME_UNITS.contains(&unit))
                && (text.parse::<f64>().is_err() || is_unit(at + 1))
        };
        (0..at).any(|before| TIMING_WORDS.contains(&word(before).as_str()))
            && (is_duration(at) || is_unit(at) && is_duration(at - 1))
    }

    fn excerpt(&self, around: usize) -> String {
        let (start, end) = (around.saturating_sub(EXCERPT_BYTES), (around + EXCERPT_BYTES).min(self.text.len()));
        let cut = |is_cut| if is_cut { "…" } else { "" };
        let text = String::from_utf8_lossy(&self.text[start.min(end)..end]);
        format!("{}{}{}", cut(start > 0), text.trim_end_matches('\n'), cut(end < self.text.len()))
    }
}

struct Lines {
    input: Box<dyn BufRead>,
    line: Line,
}

impl Lines {
    fn open(path: &Path) -> Result<Lines> {
        let input: Box<dyn BufRead> =
            if path.exists() { Box::new(read_buffered(path)?) } else { Box::new(io::empty()) };
        Ok(Lines { input, line: Line::default() })
    }

    fn advance(&mut self) -> Result<bool> {
        interrupt::check()?;
        let line = &mut self.line;
        line.number += u64::from(line.text.last().is_none_or(|&last| last == b'\n'));
        line.text.clear();
        line.fields.clear();
        while let Some(&byte) = self.input.fill_buf()?.first() {
            self.input.consume(1);
            let at = line.text.len();
            line.text.push(byte);
            let is_word = byte.is_ascii_alphanumeric() || byte >= 0x80 || SIGNS.contains(&byte);
            let is_full = line.fields.len() >= MOST_FIELDS;
            match line.fields.last_mut().filter(|field| field.end == at) {
                Some(field) if is_word || byte == b':' && line.text[at - 1].is_ascii_digit() => field.end += 1,
                None if is_word => line.fields.push(at..at + 1),
                _ if byte == b'\n' || is_full => break,
                _ => {}
            }
        }
        Ok(!line.text.is_empty())
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Summary {
    lines: u64,
    in_any_order: u64,
    in_order: u64,
}

fn summary(path: &Path) -> Result<Summary> {
    let (mut lines, mut summary) = (Lines::open(path)?, Summary::default());
    while lines.advance()? {
        summary = Summary {
            lines: lines.line.number,
            in_any_order: summary.in_any_order.wrapping_add(XxHash3_64::oneshot(&lines.line.text)),
            in_order: XxHash3_64::oneshot_with_seed(summary.in_order, &lines.line.text),
        };
    }
    Ok(summary)
}

pub fn difference(files: Runs<&Path>, ordered: bool, left_out: &mut Vec<String>) -> Result<Option<Difference>> {
    let Runs { reference, repeat, judged } = files.map(summary).transpose()?;
    let plainly = |detail: String| Ok(Some(Difference { detail, evidence: None }));
    if judged == reference || !ordered && judged.in_any_order == reference.in_any_order {
        return Ok(None);
    }
    if repeat.lines != reference.lines {
        left_out.push("the output".into());
        return Ok(None);
    }
    if judged.lines != reference.lines {
        let [found, expected] = [judged.lines, reference.lines].map(units::exact);
        return plainly(format!("its output has {found} lines, and the reference's has {expected}"));
    }
    let is_reordered = |other: Summary| other != reference && other.in_any_order == reference.in_any_order;
    match (is_reordered(repeat), is_reordered(judged)) {
        (true, true) => {
            left_out.push("the order of the output's lines".into());
            Ok(None)
        }
        (true, false) => plainly("its output has other lines than the reference's".into()),
        (false, true) => plainly("its output has the reference's lines in another order".into()),
        (false, false) => first_difference(files, reference.lines, left_out),
    }
}

/// What the reference's two runs show of the lines that have one layout.
#[derive(Default)]
struct Layout {
    lines: u64,
    /// For each field's place, the lines in which the runs differ there.
    differing: HashMap<usize, u64>,
}

impl Layout {
    /// A random value is often the same in both runs, and must still be left out.
    fn is_random(&self, at: usize) -> bool {
        let count = self.differing.get(&at).copied().unwrap_or(0);
        count > 1 && 3 * count > 2 * self.lines || count >= MANY_DIFFERENCES && 4 * count > self.lines
    }
}

fn layouts(files: Runs<&Path>) -> Result<HashMap<u64, Layout>> {
    let (mut first, mut second) = (Lines::open(files.reference)?, Lines::open(files.repeat)?);
    let mut layouts = HashMap::<u64, Layout>::new();
    while first.advance()? && second.advance()? {
        let layout = first.line.layout();
        if layout == second.line.layout() && (layouts.len() < MOST_LAYOUTS || layouts.contains_key(&layout)) {
            let Layout { lines, differing } = layouts.entry(layout).or_default();
            *lines += 1;
            for at in (0..first.line.fields.len()).filter(|&at| first.line.field(at) != second.line.field(at)) {
                *differing.entry(at).or_default() += 1;
            }
        }
    }
    Ok(layouts)
}

fn first_difference(files: Runs<&Path>, lines: u64, left_out: &mut Vec<String>) -> Result<Option<Difference>> {
    let layouts = layouts(files)?;
    let Runs { mut reference, mut repeat, mut judged } = files.map(Lines::open).transpose()?;
    let mut lines_left_out = 0;
    while reference.advance()? | repeat.advance()? | judged.advance()? {
        let (expected, again, found) = (&reference.line, &repeat.line, &judged.line);
        if found.text == expected.text {
            continue;
        }
        let layout = expected.layout();
        let alike = layouts.get(&layout);
        // A rounded duration can be the same twice, and a faster job is no wrong one.
        let is_closing =
            expected.number + CLOSING_LINES > lines && alike.is_none_or(|alike| alike.lines <= CLOSING_LINES);
        let is_stable = |at: usize| {
            expected.field(at) == again.field(at)
                && !alike.is_some_and(|alike| alike.is_random(at))
                && !(is_closing && expected.is_time_taken(at))
        };
        let place = if again.layout() != layout {
            None
        } else if found.layout() != layout {
            Some(expected.text.iter().zip(&found.text).take_while(|(a, b)| a == b).count())
        } else {
            let differs = |&at: &usize| is_stable(at) && expected.field(at) != found.field(at);
            (0..expected.fields.len()).find(differs).map(|at| expected.fields[at].start)
        };
        if let Some(place) = place {
            return Ok(Some(Difference {
                detail: format!("line {} of its output differs from the reference's", units::exact(found.number)),
                evidence: Some(format!("expected: {}\n   found: {}", expected.excerpt(place), found.excerpt(place))),
            }));
        }
        lines_left_out += 1;
        if lines_left_out == 1 {
            let fields = if again.layout() == layout { expected.fields.len() } else { 0 };
            let words: Vec<_> =
                (0..fields).filter(|&at| !is_stable(at)).map(|at| (at + 1).to_string()).take(MOST_NAMED).collect();
            let words = if words.is_empty() { String::new() } else { format!("word {} of ", words.join(", ")) };
            left_out.push(format!("{words}line {} of the output", units::exact(expected.number)));
        }
    }
    if let Some(last) = left_out.last_mut().filter(|_| lines_left_out > 1) {
        *last += ", and the like in other lines";
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn compared(reference: &str, repeat: &str, judged: &str) -> Result<Vec<String>, String> {
        let folder = tempfile::tempdir().unwrap();
        let files =
            Runs { reference: ("a", reference), repeat: ("b", repeat), judged: ("c", judged) }.map(|(name, text)| {
                std::fs::write(folder.path().join(name), text).unwrap();
                folder.path().join(name)
            });
        let (mut left_out, paths) =
            (Vec::new(), Runs { reference: &*files.reference, repeat: &*files.repeat, judged: &*files.judged });
        difference(paths, true, &mut left_out).unwrap().map_or(Ok(left_out), |difference| Err(difference.detail))
    }

    #[test]
    fn a_time_is_left_out_whole_and_the_rest_of_its_line_still_counts() {
        let (first, second) = ("At 12:00:59 total 7\nsum 12 of 3\n", "At 12:00:58 total 7\nsum 12 of 3\n");
        assert_eq!(
            compared(first, second, "At 12:01:00 total 7\nsum 12 of 3\n").unwrap(),
            ["word 2 of line 1 of the output"]
        );
        assert!(compared(first, second, "At 12:01:00 total 8\nsum 12 of 3\n").unwrap_err().contains("line 1 "));
        assert!(compared(first, second, "At 12:01:00 total 7\nsum 13 of 3\n").unwrap_err().contains("line 2 "));
        assert!(compared(first, second, "At 12:01:00 total 7\n").unwrap_err().contains("has 1 lines"));
    }

    #[test]
    fn a_random_field_is_left_out_even_where_two_runs_agree_by_chance() {
        let lines =
            |dice: [u8; 4]| dice.iter().enumerate().map(|(id, die)| format!("{id},{die}\n")).collect::<String>();
        let left_out = compared(&lines([1, 2, 3, 4]), &lines([1, 5, 6, 2]), &lines([6, 6, 1, 1])).unwrap();
        assert_eq!(left_out, ["word 2 of line 1 of the output, and the like in other lines"]);
    }

    #[test]
    fn a_random_value_is_one_field_whatever_signs_it_has() {
        let [first, second] = ["7,12ab34cd-77aa,0.5,aGk3\n", "7,9f00aa11-0b1c,0.25,Zm9v\n"];
        assert!(compared(first, second, "7,abcdefab-cdef,-1e-05,_a-/+b\n").is_ok());
        assert!(compared(first, second, "-7,abcdefab-cdef,-1e-05,_a-/+b\n").is_err());
    }

    #[test]
    fn a_choice_of_two_values_is_left_out() {
        let tosses = |bit: u32| (0..64).map(|id| format!("{id},{}\n", id >> bit & 1)).collect::<String>();
        assert!(compared(&tosses(0), &tosses(1), &tosses(2)).is_ok());
        assert!(compared(&tosses(0), &tosses(0), &tosses(2)).is_err());
    }

    #[test]
    fn the_time_that_a_job_says_it_took_is_left_out_though_two_runs_agree() {
        let against = |old: &str, new: &str| compared(old, old, new);
        assert_eq!(against("Sent 9 in 3s.\n", "Sent 9 in 0s.\n").unwrap(), ["word 4 of line 1 of the output"]);
        assert!(against("Took 1.2 seconds\n", "Took 40 ms\n").is_ok());
        assert!(against("Elapsed: 0:00:03\n", "Elapsed: 0:00:01\n").is_ok());
        assert!(against("Sent 9 in 3s\n", "Sent 8 in 3s\n").is_err());
        assert!(against("Sent in 3 batches\n", "Sent in 2 batches\n").is_err());
        assert!(against("Longest call: 30 s\n", "Longest call: 31 s\n").is_err());
        let rows = "answered in 5 min\n".repeat(4);
        assert!(against(&format!("{rows}answered in 6 min\n"), &format!("{rows}answered in 7 min\n")).is_err());
    }

    #[test]
    fn order_counts_unless_the_reference_does_not_keep_it() {
        assert!(compared("a\nb\nc\n", "a\nb\nc\n", "b\na\nc\n").unwrap_err().contains("another order"));
        assert_eq!(compared("a\nb\nc\n", "c\nb\na\n", "b\na\nc\n").unwrap(), ["the order of the output's lines"]);
        assert!(compared("a\nb\nc\n", "c\nb\na\n", "b\na\nx\n").is_err());
    }
}
