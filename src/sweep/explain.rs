//! Finds the lines of the user's code behind a strategy's statements and memory, in trials that feed no figure.

use rowgauge_io::error::Result;

use super::Sweep;
use crate::results::Lines;

/// Which lines to look for.
#[derive(Clone, Copy)]
pub struct Wanted {
    pub statements: bool,
    pub memory: bool,
}

impl Sweep {
    /// Fills in the strategy's `lines`.
    pub fn explain(&mut self, index: usize, wanted: Wanted) -> Result<()> {
        if wanted.statements || wanted.memory {
            let not_found = Some("there is no hook for its language".into());
            self.results[index].lines = Some(Lines { not_found, ..Lines::default() });
        }
        Ok(())
    }
}
