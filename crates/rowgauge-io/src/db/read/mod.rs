//! Reading a table or a query: its key, its pages and its snapshot.

pub mod paging;
pub mod planner;
pub mod query;
pub mod resolve;
pub mod snapshot;
pub mod source;
