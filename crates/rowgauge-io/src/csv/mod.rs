//! CSV: one exact dialect going out, and files as people save them coming in.

mod convention;
mod dates;
mod escaped;
mod evidence;
mod input;
mod layout;
mod numbers;
mod options;
mod reader;
pub mod records;
mod titles;
mod values;
mod writer;

pub use convention::{DateOrder, DecimalMark};
pub use dates::iso_in_utc;
pub use options::{CsvFormat, CsvOptions, Escape};
pub use reader::{CsvReader, Reading, Skipped};
pub use values::truth;
pub use writer::{CsvWriter, Encoder, runs_as_formula};
