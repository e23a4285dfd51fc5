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
    /// Takes PostgreSQL's names and MySQL's.
    pub fn parse(name: &str) -> Result<Tls> {
        let is_named = |known: &str| known.replace('_', "-").eq_ignore_ascii_case(&name.replace('_', "-"));
        let found = NAMES.iter().find(|(_, postgres, mysql)| is_named(postgres) || is_named(mysql));
        Ok(found.ok_or_else(|| unknown("sslmode", name, NAMES.map(|names| names.1)))?.0)
    }

    /// PostgreSQL's name and MySQL's.
    pub fn names(self) -> (&'static str, &'static str) {
        let (_, postgres, mysql) = NAMES.iter().find(|names| names.0 == self).expect("every mode has a name");
        (postgres, mysql)
    }

    pub fn verifies(self) -> bool {
        matches!(self, Tls::VerifyCa | Tls::VerifyFull)
    }
}
