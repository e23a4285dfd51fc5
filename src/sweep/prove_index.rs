//! Finds out whether an index ends a repeated scan, by making it in the scratch database and running the job again.

use rowgauge_io::error::Result;

use super::Sweep;
use crate::results::{Finding, IndexProof};
use crate::trial::Fixture;

const MOST_TRIES: usize = 3;
/// An index that leaves more of the work than this is not the remedy.
const MOST_WORK_LEFT: f64 = 0.2;

impl Sweep {
    pub fn prove_index(&mut self, fixture: &mut Fixture, index: usize, finding: &Finding) -> Result<()> {
        let (strategy, result) = (&self.strategies[index], &mut self.results[index]);
        let Some(statement) = &finding.statement else { return Ok(()) };
        let before = result.ok_points().find(|point| point.rows == fixture.rows).and_then(|point| point.sql.as_ref());
        let Some(examined_before) = before.and_then(|sql| sql.statements.get(statement)?.examined) else {
            return Ok(());
        };
        for sql in fixture.index_candidates(statement, finding.table.as_deref())?.into_iter().take(MOST_TRIES) {
            self.progress.set_message(format!("{}: trying an index", strategy.name));
            let after = self.runner.count_with_index(fixture, strategy, &sql)?;
            if let Some(examined_after) = after.and_then(|sql| sql.statements.get(statement)?.examined)
                && examined_after as f64 <= MOST_WORK_LEFT * examined_before as f64
            {
                let proof = IndexProof { index: sql, rows: fixture.rows, examined_before, examined_after };
                result.index_proofs.insert(statement.clone(), proof);
                break;
            }
        }
        Ok(())
    }
}
