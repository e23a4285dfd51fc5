//! Decimal numbers as text, compared digit by digit so that nothing is lost to a float.

/// A number of the form `-12.50e3`, reduced to its significant digits.
#[derive(Debug)]
pub struct Decimal<'a> {
    negative: bool,
    /// The significant digits, before and after the point as written.
    digits: [&'a [u8]; 2],
    /// The power of ten of the last significant digit.
    exponent: i64,
}

fn without_zeros(mut digits: &[u8], leading: bool) -> &[u8] {
    loop {
        digits = match digits {
            [b'0', rest @ ..] if leading => rest,
            [rest @ .., b'0'] if !leading => rest,
            _ => return digits,
        }
    }
}

fn split_digits(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(text.iter().position(|byte| !byte.is_ascii_digit()).unwrap_or(text.len()))
}

impl<'a> Decimal<'a> {
    pub fn parse(text: &'a [u8]) -> Option<Decimal<'a>> {
        let negative = text.first() == Some(&b'-');
        let (whole, rest) = split_digits(if let [b'-' | b'+', rest @ ..] = text { rest } else { text });
        let (fraction, rest) = rest.strip_prefix(b".").map_or((&[][..], rest), split_digits);
        let power = match rest {
            _ if whole.is_empty() && fraction.is_empty() => return None,
            [] => 0,
            [b'e' | b'E', power @ ..] => i64::from(str::from_utf8(power).ok()?.parse::<i32>().ok()?),
            _ => return None,
        };
        let (whole, fraction) = (without_zeros(whole, true), without_zeros(fraction, false));
        let (digits, exponent) = match (whole, fraction) {
            ([], []) => return Some(Decimal { negative: false, digits: [&[], &[]], exponent: 0 }),
            (_, []) => {
                let kept = without_zeros(whole, false);
                ([kept, &[][..]], (whole.len() - kept.len()) as i64)
            }
            ([], _) => ([whole, without_zeros(fraction, true)], -(fraction.len() as i64)),
            _ => ([whole, fraction], -(fraction.len() as i64)),
        };
        Some(Decimal { negative, digits, exponent: exponent + power })
    }

    pub fn significant_digits(&self) -> usize {
        self.digits[0].len() + self.digits[1].len()
    }

    /// The digits that it needs after the point.
    pub fn scale(&self) -> u64 {
        (-self.exponent).max(0) as u64
    }

    /// Appends a spelling that equal numbers share.
    pub fn push_canonical(&self, out: &mut Vec<u8>) {
        out.push(if self.negative { b'-' } else { b'+' });
        self.digits.iter().for_each(|digits| out.extend_from_slice(digits));
        out.push(b'e');
        out.extend_from_slice(itoa::Buffer::new().format(self.exponent).as_bytes());
    }

    /// Its significant digits as one number, and the power of ten of the last. None if they do not fit.
    pub fn digits_and_power(&self) -> Option<(u64, i32)> {
        let mut digits = self.digits.iter().copied().flatten();
        let whole = digits.try_fold(0u64, |sum, digit| sum.checked_mul(10)?.checked_add((digit - b'0').into()))?;
        Some((whole, self.exponent.try_into().ok()?))
    }

    /// The number as an integer, if it is whole and no longer than any integer column holds.
    pub fn to_i128(&self) -> Option<i128> {
        let (digits, power) = self.digits_and_power()?;
        let size = i128::from(digits).checked_mul(10i128.checked_pow(power.try_into().ok()?)?)?;
        Some(if self.negative { -size } else { size })
    }
}

impl PartialEq for Decimal<'_> {
    fn eq(&self, other: &Self) -> bool {
        let digits = |number: &Self| number.digits.into_iter().flatten();
        self.negative == other.negative && self.exponent == other.exponent && digits(self).eq(digits(other))
    }
}

#[cfg(test)]
mod tests {
    use super::Decimal;

    fn number(text: &str) -> Decimal<'_> {
        Decimal::parse(text.as_bytes()).unwrap()
    }

    #[test]
    fn spellings_of_one_number_are_equal() {
        for (a, b) in [("1.50", "1.5"), ("100", "1e2"), ("0.05", "5E-2"), ("-0.0", "0"), ("+07", "7."), (".5", "0.50")]
        {
            assert_eq!(number(a), number(b));
        }
        for (a, b) in [("10", "1"), ("0.1", "0.01"), ("-1", "1"), ("9007199254740993", "9007199254740992")] {
            assert_ne!(number(a), number(b));
        }
        assert_eq!(
            (number("2.500").scale(), number("1.5e3").to_i128(), number("1.5").to_i128()),
            (1, Some(1500), None)
        );
        assert!(["", ".", "-", "1e", "1,5", "0x1"].iter().all(|text| Decimal::parse(text.as_bytes()).is_none()));
    }
}
