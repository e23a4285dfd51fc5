//! What is seen on the wire between a client and its server.
//!
//! The relay answers the client's log-in and logs in to the server itself, so it sees plain text whatever TLS either side uses.

// Without a server's protocol, only Redis's plain relay is left.
#![cfg_attr(not(all(feature = "postgres", feature = "mysql")), allow(dead_code))]

mod frames;
mod link;
#[cfg(feature = "mysql")]
mod mysql;
pub mod peer;
#[cfg(feature = "postgres")]
mod postgres;
mod protocol;
mod pump;
mod recorder;
mod relay;
mod sampler;
mod script;
#[cfg(test)]
mod tests;

use rowgauge_io::error::{Error, Result};

pub use self::protocol::{Clients, Plain, Protocol, Route};
pub use self::recorder::Recorder;
pub use self::relay::{Relay, Traffic};

/// Gives its protocol, if the route's server speaks it.
type Serve = fn(&Route) -> Option<Box<dyn Protocol>>;

const PROTOCOLS: &[Serve] = &[
    #[cfg(feature = "postgres")]
    postgres::serve,
    #[cfg(feature = "mysql")]
    mysql::serve,
];

pub fn protocol(route: &Route) -> Result<Box<dyn Protocol>> {
    let found = PROTOCOLS.iter().find_map(|serve| serve(route));
    found.ok_or_else(|| Error::input(format!("this build of rowgauge cannot connect to {}", route.server)))
}
