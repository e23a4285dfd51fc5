//! One strategy at one size, once, in a fresh process; then its result is read back and judged.

mod base;
pub mod child;
mod churn;
mod difference;
mod digest;
mod execute;
pub mod fence;
mod fixture;
mod index;
mod observe;
mod reference;
mod runner;
mod single_statement;
mod verify;
mod working_copy;

use std::path::PathBuf;
use std::time::Instant;

use serde::{Deserialize, Serialize};

pub use self::base::{Base, Built, installed_packages};
pub use self::fixture::Fixture;
pub use self::runner::{Fencing, Runner};
pub use self::single_statement::Clauses;
use crate::meter::lines::{Collected, Wanted};
use crate::results::{Churn, Figures, MemoryDetail, Outcome, Profile, SqlActivity, WorkUnit};

/// What a trial is for. Each kind of measuring would disturb the others.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Purpose {
    /// Time, CPU and RSS, with all counting off.
    Timing,
    /// Heap, allocations, and what the database and the network did.
    Counting,
    /// The same, with dhat counting the heap.
    CountingByDhat,
    /// Call sites, and dhat's file at this path.
    Profiling(PathBuf),
    /// The lines of the user's code behind its statements or its memory.
    Explaining(Wanted),
    /// What other writers do to it. It is expected to take this many seconds.
    Churn(f64),
}

impl Purpose {
    pub fn is_counting(&self) -> bool {
        matches!(self, Purpose::Counting | Purpose::CountingByDhat)
    }
}

#[derive(Default)]
pub struct Trial {
    pub outcome: Outcome,
    pub detail: Option<String>,
    /// May hold the user's row values.
    pub evidence: Option<String>,
    pub digest: Option<String>,
    pub figures: Figures,
    pub work_unit: Option<WorkUnit>,
    pub activity: Option<SqlActivity>,
    pub timeline: Vec<(f32, u64)>,
    /// What was not compared with the reference.
    pub left_out: Vec<String>,
    pub profile: Option<Profile>,
    pub churn: Option<Churn>,
    /// What the hooks of an explaining trial saw, and when `timeline` starts.
    pub collected: Option<(Collected, Instant)>,
    pub memory: Option<MemoryDetail>,
}

impl Trial {
    pub fn ended(outcome: Outcome, detail: String) -> Trial {
        Trial { outcome, detail: Some(detail), ..Trial::default() }
    }
}
