//! Places to keep looked-up rows: in this process, or in Redis.

use std::num::NonZeroUsize;

use lru::LruCache;

use crate::error::Result;

#[cfg(feature = "redis")]
mod redis;
#[cfg(not(feature = "redis"))]
#[path = "no_redis.rs"]
mod redis;

pub use self::redis::RedisCache;

/// Bytes by key. Each call is one round trip, however many keys it has.
pub trait Cache {
    /// The value of each key, in the same order.
    fn get_many(&mut self, keys: &[&[u8]]) -> Result<Vec<Option<Vec<u8>>>>;

    /// Stores each value under its key.
    fn set_many(&mut self, entries: &[(&[u8], Vec<u8>)]) -> Result<()>;
}

/// Keeps the most recently used entries in this process.
#[derive(Debug)]
pub struct MemoryCache(LruCache<Vec<u8>, Vec<u8>>);

impl MemoryCache {
    /// Holds at most `entries`.
    pub fn new(entries: NonZeroUsize) -> MemoryCache {
        MemoryCache(LruCache::sparse(entries))
    }
}

impl Cache for MemoryCache {
    fn get_many(&mut self, keys: &[&[u8]]) -> Result<Vec<Option<Vec<u8>>>> {
        Ok(keys.iter().map(|&key| self.0.get(key).cloned()).collect())
    }

    fn set_many(&mut self, entries: &[(&[u8], Vec<u8>)]) -> Result<()> {
        entries.iter().for_each(|(key, value)| _ = self.0.put(key.to_vec(), value.clone()));
        Ok(())
    }
}
