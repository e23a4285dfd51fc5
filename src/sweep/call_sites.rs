//! Finds where each strategy allocates. dhat is slow, so this is done at one modest size.

use std::path::PathBuf;

use rowgauge_io::error::Result;

use super::Sweep;
use crate::results::{Metric, Point, StrategyResult};
use crate::trial::{Fixture, Purpose};

const USUAL_ROWS: u64 = 10_000;
const MOST_ROWS: u64 = 100_000;
/// Of the trial without dhat.
const SLOWEST_SECONDS: f64 = 0.5;

impl Sweep {
    /// Asks for call sites, at one of `sizes` where that will do. No sizes stands for the usual doubling.
    pub fn plan_call_sites(&mut self, sizes: &[u64]) -> Result<()> {
        let sizes = if sizes.is_empty() { Vec::new() } else { self.within_own_data(sizes)? };
        let rows = match (sizes.iter().rfind(|&&rows| rows <= USUAL_ROWS), sizes.first()) {
            (Some(&rows), _) => rows,
            (None, Some(&smallest)) if self.runner.data.is_set_up() => smallest,
            _ => self.within_own_data(&[USUAL_ROWS])?[0],
        };
        self.call_sites_at = Some(rows).filter(|&rows| rows <= MOST_ROWS);
        Ok(())
    }

    fn quick_under_dhat(&self, rows: u64) -> Vec<usize> {
        let quick = |&index: &usize| {
            let seconds = |point: &Point| Some(point.get(Metric::Time)? * rows as f64 / point.rows as f64);
            !self.strategies[index].is_command()
                && self.results[index].last_timed().and_then(seconds).is_some_and(|seconds| seconds < SLOWEST_SECONDS)
        };
        (0..self.strategies.len()).filter(quick).collect()
    }

    /// Finds them now, if this is the size that was planned.
    pub fn find_call_sites(&mut self, fixture: &mut Fixture) -> Result<()> {
        if let Some(rows) = self.call_sites_at.take_if(|rows| *rows == fixture.rows) {
            let file = self.runner.folder.join("dhat-heap.json");
            let profiled = self.profile(fixture, &self.quick_under_dhat(rows), file)?;
            self.results.iter_mut().zip(profiled).for_each(|(result, profiled)| result.profile = profiled.profile);
        }
        Ok(())
    }

    /// Sets the planned size up, if it was not among those that were measured.
    pub fn finish_call_sites(&mut self) -> Result<()> {
        match self.call_sites_at {
            Some(rows) if !self.runner.data.is_set_up() && !self.quick_under_dhat(rows).is_empty() => {
                let mut fixture = self.fixture(rows)?;
                self.find_call_sites(&mut fixture)
            }
            _ => Ok(()),
        }
    }

    /// Runs these strategies under dhat, which writes `file`.
    pub fn profile(&mut self, fixture: &mut Fixture, wanted: &[usize], file: PathBuf) -> Result<Vec<StrategyResult>> {
        let purpose = Purpose::Profiling(file);
        self.apart(|sweep| wanted.iter().try_for_each(|&index| sweep.trial(fixture, index, &purpose).map(drop)))
    }
}
