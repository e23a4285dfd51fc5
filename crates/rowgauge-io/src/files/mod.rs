//! Files that outlive a run.

pub mod checksum;
pub mod overwrite;
pub mod stored;
