//! Spells days and times at the speed of an export, and over a wider range of years than date libraries hold.

/// Days from 1970-01-01 to 2000-01-01.
pub const DAYS_TO_2000: i64 = 10_957;
pub const MICROS_PER_DAY: i64 = 86_400_000_000;

/// The year (0 is 1 BC), month and day that lie `days` after 1970-01-01.
#[inline]
pub fn date_of(days: i64) -> (i64, u32, u32) {
    // Counting from 1 March puts the leap day at the end of each year and of each 400-year era.
    let since_march_0 = days + 719_468;
    let (era, day_of_era) = (since_march_0.div_euclid(146_097), since_march_0.rem_euclid(146_097) as u32);
    let year_of_era = (day_of_era - day_of_era / 1460 + day_of_era / 36_524 - day_of_era / 146_096) / 365;
    let day_of_year = day_of_era - (365 * year_of_era + year_of_era / 4 - year_of_era / 100);
    let months_since_march = (5 * day_of_year + 2) / 153;
    let month = (months_since_march + 2) % 12 + 1;
    let year = era * 400 + i64::from(year_of_era) + i64::from(month <= 2);
    (year, month, day_of_year - (153 * months_since_march + 2) / 5 + 1)
}

#[inline]
pub fn two_digits(number: u32) -> [u8; 2] {
    static PAIRS: [[u8; 2]; 100] = {
        let (mut pairs, mut pair) = ([[0; 2]; 100], 0);
        while pair < 100 {
            pairs[pair as usize] = [b'0' + pair / 10, b'0' + pair % 10];
            pair += 1;
        }
        pairs
    };
    PAIRS[number as usize % 100]
}

/// Appends `2024-03-01`.
#[inline]
pub fn push_date(out: &mut Vec<u8>, year: u32, month: u32, day: u32) {
    if year > 9999 {
        out.extend_from_slice(itoa::Buffer::new().format(year / 10_000).as_bytes());
    }
    let ([c1, c2], [y1, y2], [m1, m2], [d1, d2]) =
        (two_digits(year / 100), two_digits(year), two_digits(month), two_digits(day));
    out.extend_from_slice(&[c1, c2, y1, y2, b'-', m1, m2, b'-', d1, d2]);
}

/// Appends `09:05:00`. The hours may pass 24.
#[inline]
pub fn push_time(out: &mut Vec<u8>, seconds: u32) {
    if seconds >= 360_000 {
        out.extend_from_slice(itoa::Buffer::new().format(seconds / 360_000).as_bytes());
    }
    let ([h1, h2], [m1, m2], [s1, s2]) =
        (two_digits(seconds / 3600), two_digits(seconds / 60 % 60), two_digits(seconds % 60));
    out.extend_from_slice(&[h1, h2, b':', m1, m2, b':', s1, s2]);
}

/// Appends the first `digits` digits of a fraction of a second, or with None as many as it needs.
#[inline]
pub fn push_fraction(out: &mut Vec<u8>, micros: u32, digits: Option<usize>) {
    if digits.map_or(micros == 0, |digits| digits == 0) {
        return;
    }
    let all = [two_digits(micros / 10_000), two_digits(micros / 100), two_digits(micros)];
    let all = all.as_flattened();
    out.push(b'.');
    out.extend_from_slice(
        &all[..digits.unwrap_or_else(|| all.iter().rposition(|&digit| digit != b'0').map_or(0, |last| last + 1))],
    );
}

#[cfg(test)]
mod tests {
    #[test]
    fn agrees_with_a_date_library() {
        let epoch = jiff::civil::date(1970, 1, 1);
        for days in (-1_000_000..2_900_000).step_by(37) {
            let date = epoch + jiff::Span::new().days(days);
            assert_eq!(super::date_of(days), (date.year().into(), date.month() as u32, date.day() as u32));
        }
    }
}
