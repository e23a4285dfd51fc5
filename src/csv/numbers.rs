//! Numbers with a decimal comma or grouped thousands.

use super::convention::{Convention, Trouble};
use crate::number::Decimal;

pub const OPTION: &str = "--decimal-mark point|comma";

/// `text` as a plain number, if it is one with this decimal mark.
fn plain(text: &str, mark: char) -> Option<String> {
    let text = text.replace('\u{2212}', "-");
    let (sign, unsigned) = text.split_at(usize::from(text.starts_with(['-', '+'])));
    let (whole, rest) = unsigned.split_at(unsigned.find([mark, 'e', 'E']).unwrap_or(unsigned.len()));
    let groups: Vec<_> = whole.split([',', '.', ' ', '\'', '’', '\u{a0}', '\u{202f}']).collect();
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
            matches!(convention.choose([true, could_be_grouped], OPTION), Ok(0))
        }
        _ => false,
    }
}

/// `text` as a plain number. In a column of whole numbers, `1,234` can only be grouped.
pub fn read(text: &str, whole_only: bool, convention: &mut Convention) -> Result<String, Trouble> {
    let mut readings = [plain(text, '.'), plain(text, ',')];
    let has_fraction = |number: &String| Decimal::parse(number.as_bytes()).is_some_and(|number| number.scale() > 0);
    if whole_only && readings[0].is_some() && convention.given.is_none() && !convention.shown[1] {
        readings[1].take_if(|number| has_fraction(number));
    }
    let side = match &readings {
        [None, None] => return Err("it is not a number".into()),
        [a, b] if a == b => 0,
        [a, b] => convention.choose([a.is_some(), b.is_some()], OPTION)?,
    };
    Ok(readings[side].take().expect("a readable side is chosen"))
}
