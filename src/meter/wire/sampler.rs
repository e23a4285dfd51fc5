//! Estimates the rows that a statement examined from a few of its runs.
//!
//! The runs are cut into strata that widen as they go, and one run of each, chosen at random, stands for it. So a cost
//! that rises through the job is followed without bias, and 100,000 runs take about 170 samples.

use std::collections::BTreeMap;

use rand::{RngExt, SeedableRng};
use rand_xoshiro::SplitMix64;

/// A stratum is one run wide, or this share of the runs before it.
const WIDENING: u64 = 16;

/// What one run cost.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Work {
    pub examined: u64,
    /// The rows read from each table by scanning it.
    pub scanned: BTreeMap<String, u64>,
    pub scanned_pages: u64,
}

#[derive(Default)]
pub struct Sampler {
    runs: u64,
    /// The first run of each stratum, and its sample.
    strata: Vec<(u64, Option<Work>)>,
    next_stratum: u64,
    /// The run from which the last stratum wants its sample, until one is taken.
    chosen: Option<u64>,
}

impl Sampler {
    /// Counts a run. If it can be probed and is to be, returns its stratum.
    pub fn run(&mut self, can_probe: bool) -> Option<usize> {
        let run = self.runs;
        self.runs += 1;
        if run == self.next_stratum {
            let width = (run / WIDENING).max(1);
            self.next_stratum += width;
            // Seeded, so that the same job gives the same figure.
            self.chosen = Some(run + SplitMix64::seed_from_u64(run).random_range(0..width));
            self.strata.push((run, None));
        }
        self.chosen.take_if(|chosen| can_probe && run >= *chosen).map(|_| self.strata.len() - 1)
    }

    pub fn record(&mut self, stratum: usize, work: Work) {
        self.strata[stratum].1 = Some(work);
    }

    /// A stratum without a sample takes the one before it. None if most runs are in such strata.
    pub fn estimate(&self) -> Option<Work> {
        let mut sample = self.strata.iter().find_map(|(_, sample)| sample.as_ref())?;
        let ends = self.strata.iter().skip(1).map(|(start, _)| *start).chain([self.runs]);
        let (mut total, mut unsampled) = (Work::default(), 0);
        for ((start, own), end) in self.strata.iter().zip(ends) {
            let add = |total: &mut u64, rows: u64| *total = total.saturating_add(rows.saturating_mul(end - start));
            sample = own.as_ref().unwrap_or(sample);
            unsampled += if own.is_none() { end - start } else { 0 };
            add(&mut total.examined, sample.examined);
            add(&mut total.scanned_pages, sample.scanned_pages);
            sample.scanned.iter().for_each(|(table, &rows)| add(total.scanned.entry(table.clone()).or_default(), rows));
        }
        (unsampled <= self.runs / 2).then_some(total)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The estimate over the true sum, and the samples taken.
    fn estimated(runs: u64, cost: fn(u64) -> u64) -> (f64, usize) {
        let (mut sampler, mut samples) = (Sampler::default(), 0);
        for run in 0..runs {
            if let Some(stratum) = sampler.run(true) {
                sampler.record(stratum, Work { examined: cost(run), ..Work::default() });
                samples += 1;
            }
        }
        (sampler.estimate().unwrap().examined as f64 / (0..runs).map(cost).sum::<u64>() as f64, samples)
    }

    #[test]
    fn a_rising_cost_is_estimated_closely_from_few_samples() {
        assert_eq!(estimated(32, |run| run * run), (1.0, 32));
        assert_eq!(estimated(100_000, |_| 7).0, 1.0);
        for runs in [50, 333, 1000, 7777, 100_000] {
            let (ratio, samples) = estimated(runs, |run| run);
            assert!((0.98..1.02).contains(&ratio) && samples < 200, "{runs} runs: {ratio} from {samples}");
        }
    }

    #[test]
    fn a_few_early_samples_say_nothing_of_many_runs() {
        let mut sampler = Sampler::default();
        for run in 0..100 {
            sampler.run(run < 10).into_iter().for_each(|stratum| sampler.record(stratum, Work::default()));
        }
        assert_eq!(sampler.estimate(), None);
    }
}
