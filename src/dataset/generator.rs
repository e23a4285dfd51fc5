//! Makes one column's values. Each is a function of the seed and the row's number alone,
//! so a reference can work out its parent's key without storing it.

use rand::{Rng, RngExt, SeedableRng};
use rand_xoshiro::SplitMix64;
use rowgauge_io::row::calendar;
use rowgauge_io::row::page::Page;
use rowgauge_io::row::{Value, push_uuid};

use super::Rows;
use super::column::UNIQUE_PREFIX;
use super::words::{AWKWARD, PROSE, WORDS};

#[derive(Clone)]
pub enum Values {
    Id {
        start: i64,
        gap: i64,
    },
    Uuid,
    Ref {
        key: Box<Generator>,
        rows: Rows,
    },
    Int {
        min: i64,
        max: i64,
    },
    Float {
        min: f64,
        max: f64,
    },
    /// The bounds count in units of the last digit.
    Decimal {
        min: i64,
        max: i64,
        scale: u32,
    },
    /// In Unix seconds. Without digits it is a date.
    Moment {
        min: i64,
        max: i64,
        digits: Option<u32>,
    },
    Name,
    Email,
    Choice(Vec<String>),
    Text {
        min: u32,
        max: u32,
        awkward: f64,
        empty: f64,
    },
    Blob {
        min: u32,
        max: u32,
    },
}

/// Which of a column's values a row gets.
#[derive(Clone, Copy, PartialEq)]
pub enum Pick {
    Row,
    /// Each value this many times running.
    Repeat(u64),
    /// This many values, over and over.
    Cycle(u64),
}

impl Pick {
    #[inline]
    pub fn index(self, row: u64) -> u64 {
        match self {
            Pick::Row => row,
            Pick::Repeat(times) => row / times,
            Pick::Cycle(length) => row % length,
        }
    }
}

#[derive(Clone)]
pub struct Generator {
    pub values: Values,
    /// Sets this column's randomness apart from the others'.
    pub stream: u64,
    pub null: f64,
    pub skew: f64,
    /// Whether no two of its values are equal.
    pub unique: bool,
    pub pick: Pick,
}

/// Whether these columns together differ in every row.
pub fn never_repeat(generators: &[&Generator]) -> bool {
    let picks = || generators.iter().filter(|generator| generator.unique).map(|generator| generator.pick);
    picks().any(|pick| match pick {
        Pick::Row => true,
        Pick::Repeat(times) => {
            times == 1 || picks().any(|other| matches!(other, Pick::Cycle(length) if length >= times))
        }
        Pick::Cycle(_) => false,
    })
}

impl Generator {
    /// How many values it has, if it is unique and too short for `rows`.
    pub fn runs_out(&self, rows: u64) -> Option<u64> {
        let (Values::Text { max, .. } | Values::Blob { max, .. }) = self.values else { return None };
        let needed = if let Pick::Cycle(length) = self.pick { length.min(rows) } else { self.pick.index(rows - 1) + 1 };
        Some(36u64.pow(max.min(UNIQUE_PREFIX))).filter(|&values| self.unique && values < needed)
    }

    /// From 0 up to 1, leaning low as the skew grows.
    #[inline]
    fn fraction(&self, rng: &mut SplitMix64) -> f64 {
        let even: f64 = rng.random();
        match self.skew {
            1.0 => even,
            // Multiplying is faster than `powf`, and gives the same bits on every machine.
            2.0 => even * even,
            3.0 => even * even * even,
            skew => even.powf(skew),
        }
    }

    #[inline]
    fn between(&self, rng: &mut SplitMix64, min: i64, max: i64) -> i64 {
        let span = max.abs_diff(min);
        min.wrapping_add_unsigned(((self.fraction(rng) * (span as f64 + 1.0)) as u64).min(span))
    }

    /// Adds the value of `row` in a dataset of size `n`.
    pub fn push(&self, page: &mut Page, seed: u64, n: u64, row: u64) {
        let index = self.pick.index(row);
        let stream = self.stream ^ seed.wrapping_mul(0xd134_2543_de82_ef95);
        let rng = &mut SplitMix64::seed_from_u64(stream ^ index.wrapping_mul(0xa076_1d64_78bd_642f));
        if self.null > 0.0 && rng.random::<f64>() < self.null {
            return page.push_value(Value::Null);
        }
        let word = |rng: &mut SplitMix64| WORDS[rng.next_u32() as usize % WORDS.len()].as_bytes();
        match self.values {
            Values::Id { start, gap } => {
                page.push_value(Value::Int(start + index as i64 * gap + self.between(rng, 0, gap - 1)))
            }
            Values::Uuid => page.push_text(|out| push_random_uuid(out, rng)),
            Values::Ref { ref key, rows } => {
                let parents = rows.at(n);
                key.push(
                    page,
                    seed,
                    n,
                    if self.unique { index.min(parents - 1) } else { self.between(rng, 0, parents as i64 - 1) as u64 },
                );
            }
            Values::Int { min, max } => page.push_value(Value::Int(self.between(rng, min, max))),
            Values::Float { min, max } => page.push_value(Value::Float(min + self.fraction(rng) * (max - min))),
            Values::Decimal { min, max, scale } => {
                // With at most 15 digits, the nearest float spells the same decimal.
                page.push_value(Value::Float(self.between(rng, min, max) as f64 / 10f64.powi(scale as i32)));
            }
            Values::Moment { min, max, digits } => {
                let seconds = if self.unique { min + index as i64 } else { self.between(rng, min, max) };
                page.push_text(|out| push_moment(out, seconds, rng.next_u32() % 1_000_000, digits));
            }
            Values::Name => page.push_text(|out| {
                for separator in [&b""[..], b" "] {
                    out.extend_from_slice(separator);
                    let start = out.len();
                    out.extend_from_slice(word(rng));
                    out[start].make_ascii_uppercase();
                }
            }),
            Values::Email => page.push_text(|out| {
                [word(rng), b".", word(rng), b"@", word(rng), b".example"]
                    .iter()
                    .for_each(|part| out.extend_from_slice(part));
            }),
            Values::Choice(ref values) => {
                page.push_value(values[self.between(rng, 0, values.len() as i64 - 1) as usize].as_str().into())
            }
            Values::Text { empty, .. } if empty > 0.0 && rng.random::<f64>() < empty => page.push_value("".into()),
            Values::Text { min, max, awkward, .. } => {
                let length = self.between(rng, min.into(), max.into()) as usize;
                page.push_text(|out| self.push_text(out, rng, index, length, awkward));
            }
            Values::Blob { min, max } => {
                let mut bytes = vec![0; self.between(rng, min.into(), max.into()) as usize];
                rng.fill_bytes(&mut bytes);
                if self.unique {
                    bytes.iter_mut().zip(unique_prefix(index)).for_each(|(byte, own)| *byte = own);
                }
                page.push_value(Value::Blob(&bytes));
            }
        }
    }

    fn push_text(&self, out: &mut Vec<u8>, rng: &mut SplitMix64, index: u64, length: usize, awkward: f64) {
        let end = out.len() + length;
        if self.unique {
            out.extend(unique_prefix(index).into_iter().take(length));
        }
        let (start, prose) = (out.len(), PROSE.as_bytes());
        while out.len() < end {
            let stretch = &prose[rng.random_range(0..prose.len() as u32) as usize..];
            out.extend_from_slice(&stretch[..stretch.len().min(end - out.len())]);
        }
        // One awkward piece in every 128 bytes of an awkward value.
        if awkward > 0.0 && rng.random::<f64>() < awkward {
            for part in out[start..].chunks_mut(128) {
                let piece = AWKWARD[rng.next_u32() as usize % AWKWARD.len()].as_bytes();
                if let Some(room) = part.len().checked_sub(piece.len()) {
                    part[rng.random_range(0..=room as u32) as usize..][..piece.len()].copy_from_slice(piece);
                }
            }
        }
    }
}

/// Scatters the indexes over all strings of eight letters and digits, one to one. Any start of it is one to one too,
/// for as many indexes as there are strings of that length.
fn unique_prefix(index: u64) -> [u8; UNIQUE_PREFIX as usize] {
    const STRINGS: u128 = 36u128.pow(UNIQUE_PREFIX);
    const COPRIME: u128 = 1_743_541_808_669;
    let mut number = ((u128::from(index) + 1) * COPRIME % STRINGS) as u64;
    std::array::from_fn(|_| {
        let digit = b"0123456789abcdefghijklmnopqrstuvwxyz"[(number % 36) as usize];
        number /= 36;
        digit
    })
}

fn push_random_uuid(out: &mut Vec<u8>, rng: &mut SplitMix64) {
    let mut bytes = [0; 16];
    rng.fill_bytes(&mut bytes);
    (bytes[6], bytes[8]) = (bytes[6] & 0x0f | 0x40, bytes[8] & 0x3f | 0x80);
    push_uuid(&bytes, out);
}

fn push_moment(out: &mut Vec<u8>, seconds: i64, micros: u32, digits: Option<u32>) {
    let (year, month, day) = calendar::date_of(seconds.div_euclid(86_400));
    calendar::push_date(out, year as u32, month, day);
    if let Some(digits) = digits {
        out.push(b' ');
        calendar::push_time(out, seconds.rem_euclid(86_400) as u32);
        calendar::push_fraction(out, micros, Some(digits as usize));
    }
}
