//! Compares two jobs' output, field by field, without the fields that change from one run to the next.

use std::collections::{BTreeSet, HashMap};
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

/// Fields are words and numbers. A number keeps the signs of a date, a time, a fraction or a UUID inside it.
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
        let mut has_digit = false;
        while let Some(&byte) = self.input.fill_buf()?.first() {
            self.input.consume(1);
            let at = line.text.len();
            line.text.push(byte);
            let is_word = byte.is_ascii_alphanumeric() || byte >= 0x80;
            let is_full = line.fields.len() >= MOST_FIELDS;
            match line.fields.last_mut().filter(|field| field.end == at) {
                Some(field) if is_word || has_digit && b":.-+/".contains(&byte) => field.end += 1,
                None if is_word => {
                    line.fields.push(at..at + 1);
                    has_digit = false;
                }
                _ if byte == b'\n' || is_full => break,
                _ => {}
            }
            has_digit |= byte.is_ascii_digit();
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
        (false, false) => first_difference(files, left_out),
    }
}

/// The fields, by layout and place, that differ between the reference's two runs in most lines.
/// A random value is sometimes the same in both, and must still be left out.
fn unstable_fields(files: Runs<&Path>) -> Result<BTreeSet<(u64, usize)>> {
    let (mut first, mut second) = (Lines::open(files.reference)?, Lines::open(files.repeat)?);
    let mut layouts = HashMap::<u64, (u64, HashMap<usize, u64>)>::new();
    while first.advance()? && second.advance()? {
        let layout = first.line.layout();
        if layout == second.line.layout() && (layouts.len() < MOST_LAYOUTS || layouts.contains_key(&layout)) {
            let (lines, differing) = layouts.entry(layout).or_default();
            *lines += 1;
            for at in (0..first.line.fields.len()).filter(|&at| first.line.field(at) != second.line.field(at)) {
                *differing.entry(at).or_default() += 1;
            }
        }
    }
    let in_most = |(layout, (lines, differing)): (u64, (u64, HashMap<usize, u64>))| {
        differing
            .into_iter()
            .filter(move |&(_, count)| count > 1 && 3 * count > 2 * lines)
            .map(move |(at, _)| (layout, at))
    };
    Ok(layouts.into_iter().flat_map(in_most).collect())
}

fn first_difference(files: Runs<&Path>, left_out: &mut Vec<String>) -> Result<Option<Difference>> {
    let unstable = unstable_fields(files)?;
    let Runs { mut reference, mut repeat, mut judged } = files.map(Lines::open).transpose()?;
    let mut lines_left_out = 0;
    while reference.advance()? | repeat.advance()? | judged.advance()? {
        let (expected, again, found) = (&reference.line, &repeat.line, &judged.line);
        if found.text == expected.text {
            continue;
        }
        let layout = expected.layout();
        let is_stable = |at: usize| expected.field(at) == again.field(at) && !unstable.contains(&(layout, at));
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
    fn order_counts_unless_the_reference_does_not_keep_it() {
        assert!(compared("a\nb\nc\n", "a\nb\nc\n", "b\na\nc\n").unwrap_err().contains("another order"));
        assert_eq!(compared("a\nb\nc\n", "c\nb\na\n", "b\na\nc\n").unwrap(), ["the order of the output's lines"]);
        assert!(compared("a\nb\nc\n", "c\nb\na\n", "b\na\nx\n").is_err());
    }
}
