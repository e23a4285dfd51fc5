//! Puts errors on the lines of a TOML text.

use std::ops::Range;

use rowgauge_io::error::{Error, Result};
use toml::Spanned;

pub struct Lines<'a>(pub &'a str);

impl Lines<'_> {
    pub fn at(&self, span: Range<usize>, error: Error) -> Error {
        let line = memchr::memchr_iter(b'\n', &self.0.as_bytes()[..span.start]).count() as u64 + 1;
        error.at(format_args!("line {line}")).located(Some(line), None)
    }

    pub fn read<T, U>(&self, value: &Spanned<T>, read: impl FnOnce(&T) -> Result<U>) -> Result<U> {
        read(value.get_ref()).map_err(|error| self.at(value.span(), error))
    }

    pub fn parse<T: serde::de::DeserializeOwned>(&self) -> Result<T> {
        toml::from_str(self.0).map_err(|error| {
            self.at(error.span().unwrap_or_default(), Error::input(error.message().trim().replace('\n', "; ")))
        })
    }
}
