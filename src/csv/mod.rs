//! CSV: one exact dialect going out, and files as people save them coming in.

mod convention;
mod dates;
mod input;
mod layout;
mod numbers;
mod reader;
pub mod records;
mod values;
mod writer;

pub use convention::{DateOrder, DecimalMark};
pub use dates::iso_in_utc;
pub use reader::{CsvOptions, CsvReader, Skipped};
pub use values::truth;
pub use writer::{CsvWriter, Encoder, runs_as_formula};
