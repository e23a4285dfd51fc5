//! How much of TLS a connection asks for.

use serde::{Deserialize, Serialize};

use crate::error::{Result, unknown};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Tls {
    Disable,
    /// Encrypts if the server can, and checks nothing.
    Prefer,
    /// Encrypts, and checks nothing.
    Require,
    VerifyCa,
    VerifyFull,
}

const NAMES: [(Tls, &str, &str); 6] = [
    (Tls::Disable, "disable", "DISABLED"),
    (Tls::Prefer, "prefer", "PREFERRED"),
    (Tls::Prefer, "allow", "PREFERRED"),
    (Tls::Require, "require", "REQUIRED"),
    (Tls::VerifyCa, "verify-ca", "VERIFY_CA"),
    (Tls::VerifyFull, "verify-full", "VERIFY_IDENTITY"),
];

impl Tls {
    /// Takes either name, for any server.
    pub fn parse(name: &str) -> Result<Tls> {
        let is_named = |known: &str| known.replace('_', "-").eq_ignore_ascii_case(&name.replace('_', "-"));
        let found = NAMES.iter().find(|(_, lower, upper)| is_named(lower) || is_named(upper));
        Ok(found.ok_or_else(|| unknown("sslmode", name, NAMES.map(|names| names.1)))?.0)
    }

    /// Its name for `sslmode`, and for `ssl-mode`.
    pub fn names(self) -> (&'static str, &'static str) {
        let (_, lower, upper) = NAMES.iter().find(|names| names.0 == self).expect("every mode has a name");
        (lower, upper)
    }

    pub fn verifies(self) -> bool {
        matches!(self, Tls::VerifyCa | Tls::VerifyFull)
    }
}
