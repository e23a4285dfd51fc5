//! Real CPU work for each row, to stand in for a user's own processing.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::meter::process::thread_cpu_seconds;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct RowCost(pub Duration);

impl RowCost {
    /// It counts this thread's CPU and not the clock, so that workers who share a core gain nothing.
    #[inline]
    pub fn spend(self) {
        if !self.0.is_zero() {
            let done = thread_cpu_seconds() + self.0.as_secs_f64();
            while thread_cpu_seconds() < done {}
        }
    }
}
