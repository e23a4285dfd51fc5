//! New values for unique text. An address stays an address, since only what is before its `@` changes.

use std::collections::BTreeSet;

use rowgauge_io::db::Engine;

use super::domain::Domain;

const DIGITS: &str = "0123456789";
const LETTERS: &str = "abcdefghijklmnopqrstuvwxyz";
/// These keep their place in a format, and need no escaping in SQL.
const SEPARATORS: &str = "-_./: #+";
/// A counter must fit the database's integers, with room to add to it.
const MOST_CODES: u64 = 1 << 61;

/// The part that may change, and the rest. Only the first `length` characters count in an index on a prefix.
fn split(value: &str, length: usize) -> (&str, &str) {
    let overlong = value.char_indices().nth(length).map(|(at, _)| at);
    value.split_at(overlong.or(value.rfind('@')).unwrap_or(value.len()))
}

/// Adds a marker and the number of the copy: `ann-7@example.com`.
pub struct Affix(String);

impl Affix {
    pub fn within(domain: &Domain, length: usize, copies: u64) -> Option<Affix> {
        let is_taken = |marker: &str| {
            domain.taken().map(|value| split(value, usize::MAX).0.trim_end()).any(|head| {
                let stem = head.trim_end_matches(|c: char| c.is_ascii_digit());
                stem.len() < head.len() && stem.to_lowercase().ends_with(marker)
            })
        };
        let marker = (0..).map(|more| format!("-{}", "c".repeat(more))).find(|marker| !is_taken(marker))?;
        let longest = domain.values.iter().map(|value| value.chars().count()).max()?;
        (longest + marker.len() + copies.to_string().len() <= length).then_some(Affix(marker))
    }

    pub fn head_and_tail(&self, value: &str) -> [String; 2] {
        let (head, tail) = split(value, usize::MAX);
        [format!("{head}{}", self.0), tail.into()]
    }
}

/// Writes a count over a value's last characters, through a stretch of codes that no old value ends in.
pub struct Counter {
    /// For each place, from the last.
    alphabets: Vec<String>,
    first: u64,
    length: usize,
}

/// The characters of the same classes as those seen. Only one case, since a collation may not tell two apart.
fn alphabet_like(seen: &BTreeSet<char>) -> String {
    let any = |test: fn(&char) -> bool| seen.iter().any(test);
    let letters = match seen.first() {
        Some(&only) if seen.len() == 1 && SEPARATORS.contains(only) => return only.into(),
        _ if any(char::is_ascii_lowercase) => LETTERS.into(),
        _ if any(char::is_ascii_uppercase) => LETTERS.to_uppercase(),
        _ => return DIGITS.into(),
    };
    if any(char::is_ascii_digit) { format!("{DIGITS}{letters}") } else { letters }
}

impl Counter {
    /// Keeps digits as digits and letters as letters, so that `SKU-0042` keeps its format.
    pub fn in_format(domain: &Domain, length: usize, needed: u64) -> Option<Counter> {
        let at_place = |place| -> BTreeSet<_> {
            domain.values.iter().filter_map(|value| split(value, length).0.chars().nth_back(place)).collect()
        };
        let alphabets = (0..).map(at_place).take_while(|seen| !seen.is_empty()).map(|seen| alphabet_like(&seen));
        Counter::shortest(domain, length, needed, alphabets)
    }

    /// Uses digits and letters in every place, and all of the column's length.
    pub fn dense(domain: &Domain, length: usize, needed: u64) -> Option<Counter> {
        let seen = domain.values.iter().flat_map(|value| value.chars()).chain(['0', 'A']).collect();
        Counter::shortest(domain, length, needed, std::iter::repeat(alphabet_like(&seen)))
    }

    fn shortest(
        domain: &Domain,
        length: usize,
        needed: u64,
        alphabets: impl Iterator<Item = String>,
    ) -> Option<Counter> {
        let tails = domain.values.iter().filter(|value| value.chars().count() <= length);
        let room = length - tails.map(|value| split(value, length).1.chars().count()).max().unwrap_or(0);
        let (mut counter, mut codes) = (Counter { alphabets: Vec::new(), first: 0, length }, 1u64);
        for alphabet in alphabets.take(room) {
            codes = codes.checked_mul(alphabet.len() as u64).filter(|&codes| codes <= MOST_CODES)?;
            counter.alphabets.push(alphabet);
            let taken: BTreeSet<_> = domain.taken().filter_map(|value| counter.code_of(value)).collect();
            // After the last code comes the first again.
            let next = taken.iter().copied().skip(1).chain(taken.first().map(|first| first + codes));
            let (free, first) =
                taken.iter().zip(next).map(|(code, next)| (next - code - 1, code + 1)).max().unwrap_or((codes, 0));
            if free >= needed {
                return Some(Counter { first, ..counter });
            }
        }
        None
    }

    fn code_of(&self, value: &str) -> Option<u64> {
        let (mut letters, mut code, mut unit) = (split(value, self.length).0.trim_end().chars().rev(), 0, 1);
        for alphabet in &self.alphabets {
            let letter = letters.next()?;
            code += unit * alphabet.chars().position(|own| own.eq_ignore_ascii_case(&letter))? as u64;
            unit *= alphabet.len() as u64;
        }
        Some(code)
    }

    pub fn head_and_tail(&self, value: &str) -> [String; 2] {
        let (head, tail) = split(value, self.length);
        [head.chars().take(head.chars().count().saturating_sub(self.alphabets.len())).collect(), tail.into()]
    }

    /// Each character of the count.
    pub fn sql(&self, engine: Engine, serial: &str) -> Vec<String> {
        let (mut unit, divided_by, first) = (1, engine.whole_division(), self.first);
        let character = |alphabet: &String| {
            let place = format!("(({serial} + {first}) {divided_by} {unit}) % {} + 1", alphabet.len());
            unit *= alphabet.len() as u64;
            engine.character_of(alphabet, &place)
        };
        self.alphabets.iter().map(character).collect::<Vec<_>>().into_iter().rev().collect()
    }
}
