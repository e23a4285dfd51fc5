//! Gives a backfill's strategy the statements that do the same in a migration, once they have been run and found right.

use rowgauge_io::error::Result;

use super::Sweep;
use crate::job::chunk_loop;
use crate::trial::Fixture;

impl Sweep {
    pub(super) fn script(&mut self, fixture: &mut Fixture, index: usize) -> Result<Option<String>> {
        let strategy = &self.strategies[index];
        let Some((backfill, small_chunk)) = fixture.backfill.clone().zip(fixture.small_chunk()) else {
            return Ok(None);
        };
        let Some((form, chunk)) = chunk_loop(strategy) else { return Ok(Some(backfill.single_statement())) };
        if !self.script_faults.contains_key(&form) {
            self.script_faults
                .insert(form, self.runner.rehearse(fixture, |db| backfill.run_script(db, form, small_chunk))?);
        }
        let note = match (&self.script_faults[&form], strategy.workers) {
            (Some(fault), _) => {
                return Ok(Some(format!(
                    "-- No statements are given, since a loop over this key was tried, and {fault}.\n"
                )));
            }
            (None, 1) => String::new(),
            (None, workers) => format!("-- One session does all of it here. The forecast is for {workers} workers.\n"),
        };
        Ok(Some(note + &backfill.script(form, chunk)))
    }
}
