//! Stands in for Redis in a build without it.

use std::time::Duration;

use super::Cache;
use crate::error::{Result, refuse};

/// A cache in Redis. This build has none: turn on the Cargo feature `redis`.
#[derive(Debug)]
pub enum RedisCache {}

impl RedisCache {
    /// Always fails in this build.
    pub fn connect(_url: &str, _namespace: &str, _version: &str, _expiry: Duration) -> Result<RedisCache> {
        refuse!("this rowgauge was built without Redis; turn on its Cargo feature")
    }

    #[doc(hidden)]
    pub fn memory(&mut self) -> Result<Option<u64>> {
        match *self {}
    }

    #[doc(hidden)]
    pub fn clear(&mut self) -> Result<()> {
        match *self {}
    }
}

impl Cache for RedisCache {
    fn get_many(&mut self, _: &[&[u8]]) -> Result<Vec<Option<Vec<u8>>>> {
        match *self {}
    }

    fn set_many(&mut self, _: &[(&[u8], Vec<u8>)]) -> Result<()> {
        match *self {}
    }
}
