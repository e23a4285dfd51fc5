//! A cache in Redis that touches no key outside its own prefix.

use std::time::Duration;

use super::Cache;
use crate::error::{Error, Result, refuse};
use crate::text::secret;

const TIMEOUT: Duration = Duration::from_secs(10);

/// A cache in Redis, which can outlive the run that filled it.
pub struct RedisCache {
    connection: redis::Connection,
    prefix: String,
    expiry: Duration,
}

impl_debug!(RedisCache { prefix, expiry });

impl From<redis::RedisError> for Error {
    fn from(error: redis::RedisError) -> Error {
        failure("Redis failed", error)
    }
}

fn failure(what: &str, error: redis::RedisError) -> Error {
    let is_cluster = matches!(error.code(), Some("MOVED" | "ASK" | "CROSSSLOT" | "CLUSTERDOWN"))
        || error.detail().is_some_and(|detail| detail.contains("cluster mode"));
    if is_cluster {
        return Error::input("Redis Cluster is not supported; name a single Redis server");
    }
    let failure = Error::unavailable(secret::redact(&format!("{what}: {error}")));
    // A server may quote the password back, and a source cannot be masked.
    let cause = error.to_string();
    if secret::redact(&cause) == cause { failure.caused_by(error) } else { failure }
}

impl RedisCache {
    /// Keys are `namespace:version:key`, and each lasts for `expiry`.
    ///
    /// Change `version` whenever the data behind the cache changes, and no run will see an old entry.
    pub fn connect(url: &str, namespace: &str, version: &str, expiry: Duration) -> Result<RedisCache> {
        if namespace.is_empty() || expiry < Duration::from_millis(1) {
            refuse!("a Redis cache needs a namespace and an expiry");
        }
        let Ok(client) = redis::Client::open(url) else {
            refuse!("the Redis URL cannot be read; write it like redis://localhost:6379/0")
        };
        let connection = client
            .get_connection_with_timeout(TIMEOUT)
            .map_err(|error| failure(&format!("cannot connect to Redis at {url}"), error))?;
        connection.set_read_timeout(Some(TIMEOUT))?;
        connection.set_write_timeout(Some(TIMEOUT))?;
        // A colon in the version could otherwise reach into another version's keys.
        Ok(RedisCache {
            connection,
            prefix: format!("{namespace}:{}:", version.replace('%', "%25").replace(':', "%3A")),
            expiry,
        })
    }

    fn key(&self, key: &[u8]) -> Vec<u8> {
        [self.prefix.as_bytes(), key].concat()
    }

    fn own_keys(&mut self) -> redis::RedisResult<Vec<Vec<u8>>> {
        let pattern: String = self.prefix.chars().flat_map(|c| ['\\', c]).chain(['*']).collect();
        let mut scan = redis::cmd("SCAN");
        scan.cursor_arg(0).arg("MATCH").arg(pattern).arg("COUNT").arg(10_000);
        let mut keys = scan.iter(&mut self.connection)?.collect::<Result<Vec<_>, _>>()?;
        keys.sort_unstable();
        keys.dedup();
        Ok(keys)
    }

    /// The bytes that this cache's keys take in Redis, unless the server will not tell.
    #[doc(hidden)]
    pub fn memory(&mut self) -> Result<Option<u64>> {
        let keys = redis::cmd("MEMORY").arg("USAGE").arg(&self.prefix).exec(&mut self.connection);
        let keys = match keys.and_then(|()| self.own_keys()) {
            // An ACL forbids the command, or the server's owner has removed it.
            Err(error) if matches!(error.code(), Some("NOPERM" | "ERR")) => return Ok(None),
            keys => keys?,
        };
        if keys.is_empty() {
            return Ok(Some(0));
        }
        let mut pipeline = redis::pipe();
        keys.iter().for_each(|key| _ = pipeline.cmd("MEMORY").arg("USAGE").arg(key));
        Ok(Some(pipeline.query::<Vec<Option<u64>>>(&mut self.connection)?.into_iter().flatten().sum()))
    }

    #[doc(hidden)]
    pub fn clear(&mut self) -> Result<()> {
        Ok(self.own_keys()?.chunks(1000).try_for_each(|keys| redis::cmd("DEL").arg(keys).exec(&mut self.connection))?)
    }
}

impl Cache for RedisCache {
    fn get_many(&mut self, keys: &[&[u8]]) -> Result<Vec<Option<Vec<u8>>>> {
        let keys: Vec<_> = keys.iter().map(|key| self.key(key)).collect();
        Ok(if keys.is_empty() { Vec::new() } else { redis::cmd("MGET").arg(keys).query(&mut self.connection)? })
    }

    fn set_many(&mut self, entries: &[(&[u8], Vec<u8>)]) -> Result<()> {
        let mut pipeline = redis::pipe();
        for (key, value) in entries {
            pipeline.cmd("SET").arg(self.key(key)).arg(value).arg("PX").arg(self.expiry.as_millis() as u64).ignore();
        }
        if entries.is_empty() { Ok(()) } else { Ok(pipeline.exec(&mut self.connection)?) }
    }
}
