//! Holds what a strategy of the user's own job leaves against what the first strategy left.

mod output;
mod tables;

use std::fs;
use std::path::PathBuf;

use rowgauge_io::db::DbUrl;
use rowgauge_io::db::scratch::ScratchDb;
use rowgauge_io::error::Result;

/// What one trial left behind. It is removed on drop.
pub struct Effects {
    /// It does not exist if nothing was written to it.
    pub output: PathBuf,
    /// Whether one process wrote it, so that the order of its lines is the job's own.
    pub is_ordered: bool,
    /// None if the database was not written to.
    pub database: Option<ScratchDb>,
}

impl Drop for Effects {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.output);
    }
}

#[derive(Default)]
pub struct Comparison {
    pub difference: Option<Difference>,
    /// What was not compared, since two runs of the reference differ in it.
    pub left_out: Vec<String>,
}

pub struct Difference {
    pub detail: String,
    /// May hold the user's row values.
    pub evidence: Option<String>,
}

/// The same thing from the reference, from a second run of it, and from the strategy that is judged.
#[derive(Clone, Copy)]
struct Runs<T> {
    reference: T,
    repeat: T,
    judged: T,
}

impl<T> Runs<T> {
    fn map<U>(self, mut change: impl FnMut(T) -> U) -> Runs<U> {
        Runs { reference: change(self.reference), repeat: change(self.repeat), judged: change(self.judged) }
    }
}

impl<T> Runs<Result<T>> {
    fn transpose(self) -> Result<Runs<T>> {
        Ok(Runs { reference: self.reference?, repeat: self.repeat?, judged: self.judged? })
    }
}

/// Without a `repeat`, nothing is left out. `start` is the database as each trial found it.
pub fn compare(reference: &Effects, repeat: Option<&Effects>, judged: &Effects, start: &DbUrl) -> Result<Comparison> {
    let runs = Runs { reference, repeat: repeat.unwrap_or(reference), judged };
    let mut left_out = Vec::new();
    let (outputs, ordered) = (runs.map(|effects| effects.output.as_path()), reference.is_ordered && judged.is_ordered);
    let mut difference = output::difference(outputs, ordered, &mut left_out)?;
    if difference.is_none() && (reference.database.is_some() || judged.database.is_some()) {
        let databases = runs.map(|effects| effects.database.as_ref().map_or(start, ScratchDb::url));
        difference = tables::difference(databases, start, repeat.is_some(), &mut left_out)?;
    }
    Ok(Comparison { difference, left_out })
}
