//! Puts errors on the lines of a TOML text.

use std::ops::Range;

use rowgauge_io::error::{Error, Result};
use toml::Spanned;

pub struct Lines<'a>(pub &'a str);

impl Lines<'_> {
    pub fn at(&self, span: Range<usize>, error: Error) -> Error {
        error.at(format_args!(
            "line {}",
            self.0.as_bytes()[..span.start].iter().filter(|&&byte| byte == b'\n').count() + 1
        ))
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
