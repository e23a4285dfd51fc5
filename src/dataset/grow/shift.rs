//! How a domain's values change from one copy of the rows to the next.
//!
//! Each value of each copy has a serial number: first those of copy 1 in their order, then those of copy 2. The
//! database makes the new value from that number, and from a head and a tail that are cut from the old value here.

use std::collections::HashSet;

use jiff::ToSpan;
use jiff::civil::Date;
use rowgauge_io::db::Engine;
use rowgauge_io::db::growing::Holds;

use super::domain::{Domain, Sort, day, whole_part};
use super::text_shift::{Affix, Counter};

/// Odd, so that multiplying by it maps the 32-bit numbers onto themselves.
const SCATTER: u32 = 0x9e37_79b1;
/// Times `SCATTER`, a serial number below this fits 63 bits.
const MOST_SCATTERED: u64 = 1 << 31;
const SECONDS_IN_A_DAY: u64 = 86_400;

pub enum Shift {
    /// Counts on from this number, with no gaps.
    Number(i128),
    /// Counts days, or seconds, on from this day.
    Days(Date),
    Seconds(Date),
    /// The first eight digits are the scattered serial number. The last eight are XORed with `mask`, so that the rest
    /// differs from that of every old value. A UUID keeps its version.
    Hex {
        mask: u32,
        is_upper: bool,
        is_bytes: bool,
    },
    Affix(Affix),
    Counter(Counter),
}

/// SQL for what a shift is made from.
pub struct Inputs {
    pub copy: String,
    pub serial: String,
    pub head: String,
    pub tail: String,
}

fn masked_rest(hex: &str, mask: u32) -> String {
    let (middle, last) = hex[8..].split_at(hex.len() - 16);
    format!("{middle}{:08x}", u32::from_str_radix(last, 16).expect("it is hexadecimal") ^ mask).to_lowercase()
}

impl Shift {
    /// The shifts that have room for `copies` new copies in columns that hold `narrowest`, the best first.
    pub fn all_for(domain: &Domain, narrowest: Holds, copies: u64) -> Vec<Shift> {
        let needed = copies.saturating_mul(domain.values.len() as u64);
        let next_day = || domain.taken().filter_map(day).max()?.tomorrow().ok();
        let has_days = |first: &Date, days: u64| {
            i32::try_from(days).is_ok_and(|days| days < 3_600_000 && first.checked_add(days.days()).is_ok())
        };
        let only = match domain.sort.expect("only a domain with a sort is shifted") {
            Sort::Number => {
                let last = domain.taken().filter_map(whole_part).max().unwrap_or(0);
                let most = if let Holds::Number(most) = narrowest { most } else { i64::MAX.into() };
                (last.saturating_add(needed.into()) <= most).then(|| Shift::Number(last + 1))
            }
            Sort::Date => next_day().filter(|first| has_days(first, needed)).map(Shift::Days),
            Sort::Timestamp => {
                next_day().filter(|first| has_days(first, needed / SECONDS_IN_A_DAY)).map(Shift::Seconds)
            }
            sort @ (Sort::Hex | Sort::Bytes) => {
                let taken: HashSet<_> = domain.taken().map(|hex| masked_rest(hex, 0)).collect();
                let is_free = |&mask: &u32| domain.values.iter().all(|hex| !taken.contains(&masked_rest(hex, mask)));
                let mask = (1..).map(|step| SCATTER.wrapping_mul(step)).find(is_free).expect("few masks are taken");
                let is_upper = domain.values.iter().any(|hex| hex.bytes().any(|digit| digit.is_ascii_uppercase()));
                (needed < MOST_SCATTERED).then_some(Shift::Hex { mask, is_upper, is_bytes: sort == Sort::Bytes })
            }
            Sort::Text => {
                let length = if let Holds::Text(length) = narrowest { length } else { usize::MAX };
                let counters = [Counter::in_format(domain, length, needed), Counter::dense(domain, length, needed)];
                let affix = Affix::within(domain, length, copies).map(Shift::Affix);
                return affix.into_iter().chain(counters.into_iter().flatten().map(Shift::Counter)).collect();
            }
        };
        only.into_iter().collect()
    }

    pub fn head_and_tail(&self, value: &str) -> [String; 2] {
        match self {
            Shift::Number(_) | Shift::Days(_) | Shift::Seconds(_) => Default::default(),
            Shift::Hex { mask, .. } => [String::new(), masked_rest(value, *mask)],
            Shift::Affix(affix) => affix.head_and_tail(value),
            Shift::Counter(counter) => counter.head_and_tail(value),
        }
    }

    /// The new value. It is NULL where the inputs are.
    pub fn sql(&self, engine: Engine, Inputs { copy, serial, head, tail }: Inputs) -> String {
        match self {
            Shift::Number(first) => format!("{serial} + {first}"),
            Shift::Days(first) => engine.days_after(&first.to_string(), &serial),
            Shift::Seconds(first) => engine.seconds_after(&format!("{first} 00:00:00"), &serial),
            &Shift::Hex { is_upper, is_bytes, .. } => {
                let scattered = format!("(({serial} + 1) * {SCATTER}) % {}", 1u64 << 32);
                match engine.joined(&[engine.eight_hex_digits(&scattered), tail]) {
                    hex if is_bytes => engine.bytes_of_hex(&hex),
                    hex if is_upper => format!("upper({hex})"),
                    hex => hex,
                }
            }
            Shift::Affix(_) => engine.joined(&[head, copy, tail]),
            Shift::Counter(counter) => engine.joined(&[vec![head], counter.sql(engine, &serial), vec![tail]].concat()),
        }
    }
}
