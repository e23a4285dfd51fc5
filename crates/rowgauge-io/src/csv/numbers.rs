//! Numbers with a decimal comma, grouped thousands or a currency sign.

use super::convention::{COMMA, Convention, POINT, ValueError};
use crate::row::number::Decimal;

pub const OPTION: &str = "--decimal-mark point|comma";

/// `text` as a plain number, if it is one with this decimal mark.
fn plain(text: &str, mark: char) -> Option<String> {
    let text = text.replace('\u{2212}', "-");
    let (sign, unsigned) = text.split_at(usize::from(text.starts_with(['-', '+'])));
    let (whole, rest) = unsigned.split_at(unsigned.find([mark, 'e', 'E']).unwrap_or(unsigned.len()));
    // One number groups its digits with one character.
    let grouping = whole.chars().find(|c| [',', '.', ' ', '\'', '’', '\u{a0}', '\u{202f}'].contains(c));
    let groups: Vec<_> = whole.split(grouping.unwrap_or(' ')).collect();
    let grouped_rightly = match &groups[..] {
        [_] => true,
        // Two digits in the middle is the Indian way.
        [first, middle @ .., last] => {
            matches!(first.len(), 1..=3)
                && !first.starts_with('0')
                && middle.iter().all(|group| matches!(group.len(), 2 | 3))
                && last.len() == 3
        }
        [] => false,
    };
    let number = format!("{sign}{}{}", groups.concat(), rest.replacen(mark, ".", 1));
    (grouped_rightly && Decimal::parse(number.as_bytes()).is_some()).then_some(number)
}

/// Whether `text` is plain already and can be read in no other way, so that nothing has to be built or decided.
#[inline]
pub fn is_plain(text: &[u8], convention: &mut Convention) -> bool {
    let unsigned = text.strip_prefix(b"-").unwrap_or(text);
    let whole = unsigned.iter().take_while(|byte| byte.is_ascii_digit()).count();
    match &unsigned[whole..] {
        [] => whole > 0,
        [b'.', fraction @ ..] if whole > 0 && fraction.iter().all(u8::is_ascii_digit) => {
            let could_be_grouped = fraction.len() == 3 && whole <= 3 && unsigned[0] != b'0';
            let goes_by_point = !could_be_grouped || convention.given.or(convention.assumed) == Some(POINT);
            goes_by_point && convention.choose([true, could_be_grouped], OPTION).is_ok()
        }
        _ => false,
    }
}

/// `$900.00`, `-$5`, `5 €` or `($7.50)` as a signed number, with its marks as they were.
fn amount(text: &str, currency: &str) -> String {
    let without_currency = |text: &'_ str| {
        let (sign, rest) = text.split_at(usize::from(text.starts_with(['-', '+'])));
        format!("{sign}{}", rest.strip_prefix(currency).or(rest.strip_suffix(currency)).unwrap_or(rest).trim())
    };
    let text = without_currency(text);
    match text.strip_prefix('(').and_then(|text| text.strip_suffix(')')) {
        Some(debit) => format!("-{}", without_currency(debit.trim())),
        None => text,
    }
}

fn not_a_number(text: &str) -> ValueError {
    let digits = text.trim_matches(|c: char| !c.is_ascii_digit());
    match plain(digits, '.').or(plain(digits, ',')) {
        Some(_) if !text.contains('%') => {
            "it is not a number; amounts like $900.00 and (7.50) are read with --currency and their sign, as in --currency '$'".into()
        }
        _ => "it is not a number".into(),
    }
}

/// `text` as a plain number. In a column of whole numbers, `1,234` is grouped unless something hints at a decimal comma.
pub fn read(text: &str, whole_only: bool, convention: &mut Convention) -> Result<String, ValueError> {
    let amount = convention.currency.as_deref().map(|currency| amount(text, currency));
    let text = amount.as_deref().unwrap_or(text);
    let mut readings = [plain(text, '.'), plain(text, ',')];
    let has_fraction = |number: &String| Decimal::parse(number.as_bytes()).is_some_and(|number| number.scale() > 0);
    if whole_only && readings[POINT].is_some() && convention.given.is_none() && !convention.semicolons {
        readings[COMMA].take_if(|number| has_fraction(number));
    }
    let side = match &readings {
        [None, None] => return Err(not_a_number(text)),
        [a, b] if a == b => POINT,
        [a, b] => convention.choose([a.is_some(), b.is_some()], OPTION)?,
    };
    let number = readings[side].take().expect("a readable side is chosen");
    convention.assumed_grouping |=
        readings[1 - side].as_ref().is_some_and(|other| *other != number && !number.contains('.'));
    Ok(number)
}
