//! Moves rows for real: export, import, and any reader to any writer. It knows nothing of the harness.

mod export;
pub mod gearman;
mod import;
mod origin;
mod output;
pub mod parts;
mod pipeline;
mod resume;

pub use export::{Export, Exported};
pub use import::{Import, Imported, copy_csv};
pub use pipeline::{Progress, Transfer};
