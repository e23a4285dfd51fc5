//! Splits a job by `id % n`, in the code (`modulo-filter`) or in the SQL (`modulo-shards`).
//!
//! Workers need no coordination, and so can be on different machines. But no index serves a remainder, so each worker
//! scans the whole table; filtering in code also sends it all. Choose it when the work per row dwarfs the reading.

use std::hash::Hasher;

use crate::db::source::Source;
use crate::row::Value;

/// Which of `shards` a row belongs to, worked out in code.
pub fn shard_of(source: &Source, row: &[Value], shards: u64) -> u64 {
    if let [only] = source.split()
        && let Value::Int(id) = row[*only]
    {
        return id.rem_euclid(shards as i64) as u64;
    }
    let mut hasher = twox_hash::XxHash64::with_seed(0);
    for &column in source.split() {
        match row[column] {
            Value::Null => {}
            Value::Int(number) => hasher.write_i64(number),
            Value::Float(number) => hasher.write_u64(number.to_bits()),
            Value::Text(bytes) | Value::Blob(bytes) => hasher.write(bytes),
        }
    }
    hasher.finish() % shards
}
