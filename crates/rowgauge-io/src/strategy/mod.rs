//! The ways of reading, writing and looking up rows, one to a file. `compare` measures them; `export` and `import` run them.

mod by_name;
pub mod csv_writer;
mod cursor;
mod fetch_all;
mod keyset;
mod lookup;
pub mod modulo;
mod offset;
pub mod range_shards;
pub mod shared_output;
mod table_writer;
pub mod workers;

pub use by_name::ExportStrategy;
pub use cursor::Cursor;
pub use fetch_all::FetchAll;
pub use keyset::Keyset;
pub use lookup::Lookup;
pub use offset::Offset;
pub use table_writer::TableWriter;

/// Rows per chunk, unless something else is asked for.
pub const DEFAULT_CHUNK: u64 = 5000;
