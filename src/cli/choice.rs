//! Parses an option whose values are the variants of one of the library's enums.

use std::str::FromStr;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use strum::{EnumMessage, VariantArray};

pub fn choice<T>() -> impl TypedValueParser<Value = T>
where
    T: VariantArray + EnumMessage + FromStr<Err = strum::ParseError> + Into<&'static str> + Copy + Send + Sync,
{
    let value = |&variant: &T| {
        let aliases = variant.get_serializations().iter().copied();
        let help = variant.get_documentation().unwrap_or_default().trim_end_matches('.');
        PossibleValue::new(variant.into()).aliases(aliases).help(help)
    };
    PossibleValuesParser::new(T::VARIANTS.iter().map(value)).try_map(|name| name.parse::<T>())
}
