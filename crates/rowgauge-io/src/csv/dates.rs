//! Dates and times as people spell them, respelled as ISO 8601.

use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;

use super::convention::{Convention, ValueError};
use crate::row::Kind;

pub const OPTION: &str = "--date-order dmy|mdy";
const NOT_A_DATE: &str = "it is not a date; write it like 2024-12-31 or 2024-12-31 23:59:00";
const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

/// Whether `text` is a real `2024-12-31` or `2024-12-31 23:59:00`, with any fraction and `+00`.
#[inline]
pub fn is_plain(text: &[u8]) -> bool {
    fn two(tens: u8, ones: u8) -> Option<i8> {
        (tens.is_ascii_digit() && ones.is_ascii_digit()).then(|| ((tens - b'0') * 10 + ones - b'0') as i8)
    }
    let check = || {
        let (&[c1, c2, y1, y2, b'-', m1, m2, b'-', d1, d2], rest) = text.split_first_chunk()? else { return None };
        Date::new(i16::from(two(c1, c2)?) * 100 + i16::from(two(y1, y2)?), two(m1, m2)?, two(d1, d2)?).ok()?;
        if rest.is_empty() {
            return Some(true);
        }
        let (&[b' ', h1, h2, b':', m1, m2, b':', s1, s2], rest) = rest.split_first_chunk()? else { return None };
        Time::new(two(h1, h2)?, two(m1, m2)?, two(s1, s2)?, 0).ok()?;
        Some(match rest.strip_suffix(b"+00").unwrap_or(rest) {
            [] => true,
            [b'.', fraction @ ..] => !fraction.is_empty() && fraction.iter().all(u8::is_ascii_digit),
            _ => false,
        })
    };
    check() == Some(true)
}

/// What only a server holds, spelled as it spells it: `infinity`, a year BC or past 9999, MySQL's zero dates, `24:00:00`.
pub fn is_special_date(text: &str) -> bool {
    let year_digits = text.bytes().take_while(u8::is_ascii_digit).count();
    let iso_shaped = year_digits >= 4 && text[year_digits..].starts_with('-');
    matches!(text, "infinity" | "-infinity")
        || iso_shaped
            && (year_digits > 4 || text.ends_with(" BC") || text.get(4..10).is_some_and(|rest| rest.contains("-00")))
}

/// The moment that ISO text spells, in UTC if it has an offset.
pub fn iso_in_utc(text: &str) -> Option<DateTime> {
    let pieces = Pieces::parse(text).ok()?;
    in_utc(pieces.date().to_datetime(pieces.time().unwrap_or_default()), pieces.to_numeric_offset())
}

fn in_utc(local: DateTime, offset: Option<Offset>) -> Option<DateTime> {
    offset.map_or(Some(local), |offset| Some(Offset::UTC.to_datetime(offset.to_timestamp(local).ok()?)))
}

/// `text` in ISO form, for a column of `kind`.
pub fn read(text: &str, kind: Kind, convention: &mut Convention) -> Result<String, ValueError> {
    let clock_start = text.find(':').map(|colon| text[..colon].trim_end_matches(|c: char| c.is_ascii_digit()).len());
    let (day, clock) = text.split_at(clock_start.unwrap_or(text.len()));
    let date = read_date(day.trim_end_matches([' ', ',', 'T']), convention)?;
    if clock.is_empty() {
        return Ok(date.to_string());
    }
    let (time, offset) = read_clock(clock).ok_or(NOT_A_DATE)?;
    let offset = offset.filter(|&offset| offset != Offset::UTC);
    match kind {
        Kind::Date if time == Time::midnight() => Ok(date.to_string()),
        Kind::Instant => in_utc(date.to_datetime(time), offset)
            .map(|utc| format!("{} {}", utc.date(), utc.time()))
            .ok_or(NOT_A_DATE.into()),
        _ if offset.is_some() => Err("the column keeps no time zone".into()),
        _ => Ok(format!("{date} {time}")),
    }
}

fn read_date(text: &str, convention: &mut Convention) -> Result<Date, ValueError> {
    let lower = text.to_lowercase();
    let is_weekday =
        |word: &&str| ["mon", "tue", "wed", "thu", "fri", "sat", "sun"].iter().any(|day| word.starts_with(day));
    let parts: Vec<_> =
        lower.split(['-', '/', '.', ' ', ',']).filter(|part| !part.is_empty()).skip_while(is_weekday).collect();
    let month_name =
        |word: &str| MONTHS.iter().position(|month| word.len() >= 3 && month.starts_with(word)).map(|at| at as i8 + 1);
    let number = |word: &str| {
        ["st", "nd", "rd", "th"].iter().fold(word, |word, ending| word.trim_end_matches(ending)).parse::<i8>().ok()
    };
    let date = |year: &str, month: &str, day: &str| {
        Date::new(year.parse().ok()?, month_name(month).or(number(month))?, number(day)?).ok()
    };
    let is_year = |word: &str| word.len() == 4 && word.bytes().all(|byte| byte.is_ascii_digit());
    let readings = match parts[..] {
        [compact] if compact.len() == 8 && compact.is_ascii() => {
            [date(&compact[..4], &compact[4..6], &compact[6..]); 2]
        }
        [year, month, day] if is_year(year) => [date(year, month, day); 2],
        [first, second, year] if is_year(year) => match [date(year, second, first), date(year, first, second)] {
            [a, b] if month_name(first).or(month_name(second)).is_some() => [a.or(b); 2],
            readings => readings,
        },
        [_, _, year] if year.len() == 2 => {
            return Err("its year has two digits, which leaves the century open; write all four".into());
        }
        _ => [None; 2],
    };
    let side = match readings {
        [None, None] => return Err(NOT_A_DATE.into()),
        [a, b] if a == b => 0,
        [a, b] => convention.choose([a.is_some(), b.is_some()], OPTION)?,
    };
    Ok(readings[side].expect("a readable side is chosen"))
}

/// Reads `9:05`, `9:05:00.25 PM` or `09:05:00+02:00`.
pub fn read_clock(text: &str) -> Option<(Time, Option<Offset>)> {
    let lower = text.to_lowercase().replace("a.m.", "am").replace("p.m.", "pm");
    let (digits, rest) =
        lower.split_at(lower.find(|c: char| !c.is_ascii_digit() && !":.,".contains(c)).unwrap_or(lower.len()));
    let (hour, minutes) = digits.split_once(':')?;
    let (hour, rest): (u8, _) = (hour.parse().ok()?, rest.trim_start());
    let (hour, zone) = match (rest.strip_prefix("am"), rest.strip_prefix("pm")) {
        (Some(zone), _) if (1..=12).contains(&hour) => (hour % 12, zone),
        (_, Some(zone)) if (1..=12).contains(&hour) => (hour % 12 + 12, zone),
        _ => (hour, rest),
    };
    let zone = match zone.trim() {
        "z" | "utc" | "gmt" => "+00",
        zone => zone,
    };
    let iso = format!("2000-01-01T{hour:02}:{minutes}{zone}");
    let pieces = Pieces::parse(&iso).ok()?;
    Some((pieces.time()?, pieces.to_numeric_offset()))
}
