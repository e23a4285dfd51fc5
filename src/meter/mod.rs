//! The instruments. Everything particular to Linux is here; elsewhere some metrics are merely absent.

pub mod activity;
pub mod file_watch;
pub mod heap;
mod keeper;
pub mod lines;
pub mod log;
pub mod machine;
mod memory_files;
pub mod opened_files;
pub mod process;
pub mod profile;
pub mod runtime;
pub mod sqlite_trace;
pub mod statements;
mod tree;
pub mod variable;
pub mod watch;
pub mod wire;
pub mod working_memory;
