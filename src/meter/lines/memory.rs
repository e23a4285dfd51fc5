//! Decides which lines hold memory that grows with the rows, from trials at two sizes.
//!
//! A line is named exactly on one of two grounds: it was seen to lengthen a container, or RSS rose during one run of it.
//! In a loop, RSS rises on whichever line first touches a fresh page, so that names only the loop.

use std::collections::BTreeMap;

use super::Collected;
use super::log::{Frame, Record, Stack};
use super::source::{Line, Sources, line_of};
use crate::results::{MemoryLine, Site};

/// Of the job's growth: the least that a line must hold to be named, and to be named first or on one size alone.
const LEAST_SHARE: f64 = 0.05;
const LARGE_SHARE: f64 = 0.25;
/// With twice the rows, a line's bytes must be this many times as many.
const LEAST_RISE: f64 = 1.3;
/// RSS moves by this much for no reason.
const NOISE_BYTES: f64 = 512.0 * 1024.0;
/// The share of the scattered rises that a function must be behind.
const MOST: f64 = 0.7;

#[derive(Clone, Default)]
struct Held {
    stack: Stack,
    bytes: f64,
    variable: Option<String>,
    is_bare: bool,
    is_in_container: bool,
    /// Of a rise in one run: whether other runs of the line came near it, as in a loop.
    is_repeated: bool,
}

/// What one trial showed of its memory.
#[derive(Default)]
pub struct Observed {
    rows: f64,
    kept: BTreeMap<Line, Held>,
    bursts: BTreeMap<Line, Held>,
    /// Each new high of RSS, with the bytes by which it passed the last.
    highs: Vec<(Stack, f64)>,
}

fn add(all: &mut BTreeMap<Line, Held>, of_process: BTreeMap<Line, Held>) {
    for (line, held) in of_process {
        all.entry(line).and_modify(|sum| sum.bytes += held.bytes).or_insert(held);
    }
}

/// Containers on one line often hold the same items, so the largest stands for all.
fn keep_largest(lines: &mut BTreeMap<Line, Held>, held: Held) {
    if let Some(line) = line_of(&held.stack).filter(|line| lines.get(line).is_none_or(|known| known.bytes < held.bytes))
    {
        lines.insert(line, held);
    }
}

impl Collected {
    pub fn has_samples(&self) -> bool {
        self.logs.iter().flatten().any(|record| matches!(record, Record::Sample { .. } | Record::Container { .. }))
    }
}

impl Observed {
    pub fn new(collected: &Collected, rows: u64, sources: &Sources) -> Observed {
        let mut observed = Observed { rows: rows as f64, ..Observed::default() };
        for log in &collected.logs {
            observed.add_containers(log, sources);
            observed.add_samples(log, sources);
        }
        observed
    }

    /// dhat knows exactly what each line had allocated at the peak.
    pub fn of_sites(sites: &[Site], rows: u64, sources: &Sources) -> Observed {
        let held = |site: &Site| {
            let (file, line) = site.location.as_ref()?.rsplit_once(':')?;
            let stack = sources.own(&[Frame(file.to_owned(), line.parse().ok()?, site.function.clone())]);
            Some((line_of(&stack)?, Held { stack, bytes: site.bytes_at_peak as f64, ..Held::default() }))
        };
        Observed { rows: rows as f64, kept: sites.iter().rev().filter_map(held).collect(), ..Observed::default() }
    }

    fn add_containers(&mut self, log: &[Record], sources: &Sources) {
        let (mut last, mut kept) = (BTreeMap::new(), BTreeMap::new());
        for record in log {
            if let Record::Container { container, variable, bytes, bare, added } = record {
                last.insert(container, (variable, bytes, bare, added));
            }
        }
        for (variable, bytes, &is_bare, added) in last.into_values() {
            let (all, mut lines): (f64, _) = (added.iter().map(|(_, amount)| amount).sum(), BTreeMap::new());
            for (stack, amount) in added {
                let held = Held {
                    stack: sources.own(stack),
                    bytes: bytes * amount / all,
                    variable: variable.clone(),
                    is_bare,
                    is_in_container: true,
                    is_repeated: false,
                };
                add(&mut lines, line_of(&held.stack).map(|line| (line, held)).into_iter().collect());
            }
            lines.into_values().for_each(|held| keep_largest(&mut kept, held));
        }
        add(&mut self.kept, kept);
    }

    fn add_samples(&mut self, log: &[Record], sources: &Sources) {
        let sample = |record: &Record| match record {
            Record::Sample { rss, step, frames } => Some((*rss as f64, *step, sources.own(frames))),
            _ => None,
        };
        let samples: Vec<_> = log.iter().filter_map(sample).collect();
        let Some(&(first, ..)) = samples.first() else { return };
        let (mut before, mut high, mut rises, mut bursts) = (first, first, BTreeMap::new(), BTreeMap::new());
        let mut still_rising = 0.0;
        for run in samples.chunk_by(|a, b| a.1 == b.1 && line_of(&a.2) == line_of(&b.2)) {
            let (top, stack) = (run.iter().map(|sample| sample.0).fold(before, f64::max), &run[0].2);
            // The line before went on rising after its last sample, by about as much as between two of them.
            before += (run[0].0 - before).clamp(0.0, 2.0 * still_rising);
            still_rising = run.windows(2).map(|pair| pair[1].0 - pair[0].0).fold(0.0, f64::max);
            rises.entry(line_of(stack)).or_insert_with(Vec::new).push(top - before);
            keep_largest(&mut bursts, Held { stack: stack.clone(), bytes: top - before, ..Held::default() });
            self.highs.extend((top > high).then(|| (stack.clone(), top - high)));
            (before, high) = (run[run.len() - 1].0, high.max(top));
        }
        for (line, burst) in &mut bursts {
            burst.is_repeated = rises[&Some(line.clone())].iter().filter(|&&rise| rise > burst.bytes / 2.0).count() > 1;
        }
        add(&mut self.bursts, bursts);
    }

    /// The line that most of the rises not in `named` came through, as deep in the stack as they agree on a function.
    fn scattered(&self, smaller: &Observed, named: &BTreeMap<Line, Held>) -> Option<Stack> {
        let rises = |observed: &Observed, sign: f64| {
            let unnamed = observed
                .highs
                .iter()
                .filter(|(stack, _)| line_of(stack).is_some_and(|line| !named.contains_key(&line)));
            unnamed.map(|(stack, bytes)| (stack.clone(), sign * bytes)).collect::<Vec<_>>()
        };
        // What both sizes have in common, such as imports, cancels out.
        let rises = [rises(self, 1.0), rises(smaller, -1.0)].concat();
        let all: f64 = rises.iter().map(|(_, bytes)| bytes).sum();
        let through = |is_it: &dyn Fn(&Frame) -> bool| -> f64 {
            rises.iter().filter(|(stack, _)| stack.iter().any(is_it)).map(|(_, bytes)| bytes).sum()
        };
        let mut stacks: Vec<_> = self.highs.iter().map(|(stack, _)| stack).collect();
        stacks.sort();
        stacks.dedup();
        let in_function = |frame: &Frame| through(&|other| (&other.0, &other.2) == (&frame.0, &frame.2));
        let candidates = stacks
            .iter()
            .filter_map(|stack| Some(&stack[stack.iter().position(|frame| in_function(frame) >= MOST * all)?..]));
        let weighed = candidates.map(|stack| (stack.len(), through(&|other| *other == stack[0]), stack));
        let best = weighed.max_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)))?;
        (all > NOISE_BYTES).then(|| best.2.to_vec())
    }
}

/// `total` is the bytes that each row adds to the whole job.
pub fn rank(small: &Observed, large: &Observed, total: f64, sources: &Sources) -> Vec<MemoryLine> {
    let rise =
        |before: f64, after: f64| (after >= LEAST_RISE * before).then(|| (after - before) / (large.rows - small.rows));
    let counts = |held: &Held, bytes: f64| {
        if held.is_bare { bytes >= 1.0 } else { bytes >= LEAST_SHARE * total && held.bytes > NOISE_BYTES }
    };
    // The smaller trial may have ended before a container was noticed.
    let kept = |(line, held): (&Line, &Held)| match small.kept.get(line) {
        Some(before) => rise(before.bytes, held.bytes),
        None => Some(held.bytes / large.rows).filter(|&bytes| bytes >= LARGE_SHARE * total),
    };
    // Samples are sparse, so a fixed cost can fall on other lines in each trial. It does not fall in proportion to the rows.
    let burst = |(line, held): (&Line, &Held)| {
        let before =
            small.bursts.get(line).filter(|before| before.bytes / small.rows > held.bytes / large.rows / 2.0)?;
        rise(before.bytes, held.bytes).filter(|_| !held.is_repeated && held.bytes - before.bytes > NOISE_BYTES)
    };
    let growing = |lines: &BTreeMap<Line, Held>, per_row: &dyn Fn((&Line, &Held)) -> Option<f64>| {
        let with_rate = |(line, held): (&Line, &Held)| {
            let bytes = per_row((line, held)).filter(|&bytes| counts(held, bytes))?;
            Some((line.clone(), Held { bytes, ..held.clone() }))
        };
        lines.iter().filter_map(with_rate).collect::<BTreeMap<_, _>>()
    };
    let (mut named, mut bursts) = (growing(&large.kept, &kept), growing(&large.bursts, &burst));
    let sum = |lines: &BTreeMap<Line, Held>| lines.values().map(|held| held.bytes).sum::<f64>();
    for (line, kept) in &mut named {
        let burst = bursts.remove(line);
        kept.is_in_container &= burst.is_none();
        kept.bytes = kept.bytes.max(burst.map_or(0.0, |burst| burst.bytes));
        kept.variable = kept.variable.take().or_else(|| sources.added_to(line));
    }
    // A container that was measured without its items has all that grows little by little, if no other shares that.
    let mut rest = total - sum(&named) - sum(&bursts);
    if let [only] = &mut named.values_mut().collect::<Vec<_>>()[..]
        && only.is_bare
    {
        only.bytes += std::mem::take(&mut rest).max(0.0);
    }
    let loop_line =
        large.scattered(small, &bursts).filter(|_| rest > (1.0 - LARGE_SHARE) * total).and_then(|mut stack| {
            stack[0].1 = sources.enclosing(&line_of(&stack)?)?;
            Some(MemoryLine {
                place: sources.place(&stack)?,
                bytes_per_row: rest,
                variable: None,
                is_exact: false,
                keeps: false,
            })
        });
    let exact = |held: Held| {
        Some(MemoryLine {
            place: sources.place(&held.stack)?,
            bytes_per_row: held.bytes,
            variable: held.variable,
            is_exact: true,
            keeps: held.is_in_container,
        })
    };
    let mut lines: Vec<_> =
        named.into_values().chain(bursts.into_values()).filter_map(exact).chain(loop_line).collect();
    lines.sort_by(|a, b| b.bytes_per_row.total_cmp(&a.bytes_per_row));
    // The first line is taken for the cause, so it cannot be one with a small share of it.
    if lines.first().is_some_and(|first| first.bytes_per_row < LARGE_SHARE * total) {
        lines.clear();
    }
    lines
}
