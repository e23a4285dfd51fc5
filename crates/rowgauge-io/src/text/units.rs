//! Counts, sizes and durations as people write and read them.

use std::time::Duration;

use crate::error::{Error, Result, refuse};

/// No table that one job walks comes near this.
const MAX_COUNT: f64 = 1e12;

/// Reads `100k`, `2.5M` or `1_000` as a positive whole number.
pub fn parse_count(text: &str) -> Result<u64> {
    let plain = text.trim().replace('_', "");
    let (digits, scale) = match plain.chars().last().map(|c| c.to_ascii_lowercase()) {
        Some('k') => (&plain[..plain.len() - 1], 1e3),
        Some('m') => (&plain[..plain.len() - 1], 1e6),
        Some('g' | 'b') => (&plain[..plain.len() - 1], 1e9),
        _ => (&plain[..], 1.0),
    };
    // `100.000` is a hundred thousand in much of the world.
    let grouped = scale == 1.0 && digits.contains('.');
    match digits.trim().parse::<f64>().map(|number| number * scale) {
        Ok(count) if count < 1.0 => refuse!("a count must be at least 1"),
        Ok(count) if count > MAX_COUNT => refuse!("a count must be at most 1000G"),
        Ok(count) if !grouped && (count - count.round()).abs() < 1e-3 => Ok(count.round() as u64),
        _ => refuse!("`{text}` is not a count; write it like 5000, 100k, 2M or 1_000"),
    }
}

/// Reads `512MiB` or `2GB`. A bare number is refused, since it is rarely meant as bytes.
pub fn parse_size(text: &str) -> Result<u64> {
    match text.trim().parse::<bytesize::ByteSize>() {
        Ok(size) if size.0 > 0 && text.contains(char::is_alphabetic) => Ok(size.0),
        _ => refuse!("`{text}` is not a size; write it like 512MiB or 2GB"),
    }
}

pub fn parse_duration(text: &str) -> Result<Duration> {
    const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
    let duration = humantime::parse_duration(text.trim()).ok().filter(|&duration| duration <= YEAR);
    duration.ok_or_else(|| Error::input(format!("`{text}` is not a duration; write it like 200us, 1ms, 60s or 5min")))
}

/// Three significant digits, without trailing zeros.
pub fn figure(value: f64) -> String {
    let decimals = match value.abs() {
        99.95.. => 0,
        9.995.. => 1,
        _ => 2,
    };
    let text = format!("{value:.decimals$}");
    if decimals == 0 { text } else { text.trim_end_matches('0').trim_end_matches('.').to_owned() }
}

fn scaled(mut value: f64, step: f64, units: &[&str]) -> String {
    let mut unit = 0;
    while value.abs() >= step - 0.5 && unit + 1 < units.len() {
        value /= step;
        unit += 1;
    }
    format!("{}{}", figure(value), units[unit])
}

pub fn count(value: f64) -> String {
    scaled(value, 1000.0, &["", "k", "M", "G", "T", "P"])
}

pub fn rows(rows: u64) -> String {
    if rows == 1 { "1 row".to_owned() } else { format!("{} rows", count(rows as f64)) }
}

pub fn bytes(value: f64) -> String {
    scaled(value, 1024.0, &[" B", " KiB", " MiB", " GiB", " TiB", " PiB"])
}

pub fn seconds(value: f64) -> String {
    let (per_second, unit) = match value {
        0.0 => (1.0, "s"),
        ..0.9995e-6 => (1e9, "ns"),
        ..0.9995e-3 => (1e6, "µs"),
        ..0.9995 => (1e3, "ms"),
        ..120.0 => (1.0, "s"),
        ..7200.0 => (1.0 / 60.0, "min"),
        ..172_800.0 => (1.0 / 3600.0, "h"),
        _ => (1.0 / 86_400.0, "days"),
    };
    format!("{} {unit}", figure(value * per_second))
}

/// Every digit, grouped: `1,204,000`.
pub fn exact(count: u64) -> String {
    let digits = count.to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

pub fn exact_rows(rows: u64) -> String {
    format!("{} row{}", exact(rows), if rows == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_are_read_or_refused() {
        for (text, value) in [("100k", 100_000), ("2M", 2_000_000), ("1_000", 1000), ("12.5K", 12_500)] {
            assert_eq!(parse_count(text).unwrap(), value);
        }
        for text in ["0", "-5", "1.5", "100.000", "", "k", "nan", "1e30", "ten", "é"] {
            assert!(parse_count(text).is_err(), "{text}");
        }
    }

    #[test]
    fn figures_read_as_people_say_them() {
        assert_eq!(bytes(64.0 * 1024.0 * 1024.0), "64 MiB");
        assert_eq!(count(999_999.0), "1M");
        assert_eq!(seconds(0.0213), "21.3 ms");
        assert_eq!(seconds(2400.0), "40 min");
    }
}
