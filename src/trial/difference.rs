//! Finds a row that differs between two sets of rows, in little memory.

use std::collections::HashMap;

use rowgauge_io::error::Result;
use rowgauge_io::row::{Value, borrowed, owned};

use super::digest::{Place, RowHasher, RowSet};

pub fn shown(row: &[Value]) -> String {
    row.iter().map(Value::excerpt).collect::<Vec<_>>().join(", ")
}

/// A row that only one side has, and its counterpart. Sums by bucket narrow the search, so that memory stays small.
pub fn difference(expected_rows: &RowSet, found_rows: &RowSet, exact: bool) -> Result<Option<String>> {
    const BUCKETS: usize = 1 << 16;
    let exact = exact || matches!(found_rows.place, Place::Query(..));
    let visit = |rows: &RowSet, each: &mut dyn FnMut(u128, &[Value])| {
        let mut hasher = RowHasher::default();
        rows.each(&mut |row| {
            let (by_type, spelled) = hasher.hash(&rows.columns, row);
            each(if exact { spelled } else { by_type }, row);
            Ok(())
        })
    };
    let bucket = |hash: u128| hash as usize % BUCKETS;
    let mut sums = vec![0u128; BUCKETS];
    visit(expected_rows, &mut |hash, _| sums[bucket(hash)] = sums[bucket(hash)].wrapping_add(hash))?;
    visit(found_rows, &mut |hash, _| sums[bucket(hash)] = sums[bucket(hash)].wrapping_sub(hash))?;
    let Some(differing) = sums.iter().position(|&sum| sum != 0) else { return Ok(None) };

    let mut balance = HashMap::<u128, (i64, String)>::new();
    for (rows, weight) in [(expected_rows, 1), (found_rows, -1)] {
        visit(rows, &mut |hash, row| {
            if bucket(hash) == differing {
                balance.entry(hash).or_insert_with(|| (0, row[0].to_string())).0 += weight;
            }
        })?;
    }
    let Some((hash, (_, first_value))) = balance.into_iter().filter(|(_, (count, _))| *count != 0).min() else {
        return Ok(None);
    };
    let (mut lines, mut pair) = (Vec::new(), Vec::new());
    for (rows, label) in [(expected_rows, "expected"), (found_rows, "found")] {
        let (mut same, mut counterpart, mut times) = (None, None, 0);
        visit(rows, &mut |other, row| {
            if other == hash {
                (same, times) = (Some(owned(row)), times + 1);
            } else if counterpart.is_none() && row[0].to_string() == first_value {
                counterpart = Some(owned(row));
            }
        })?;
        let times = if times > 1 { format!(" ({times} times)") } else { String::new() };
        let row = same.or(counterpart);
        lines.push(format!(
            "{label:>8}: {}{times}",
            row.as_ref().map_or("no such row".into(), |row| shown(&borrowed(row)))
        ));
        pair.extend(row);
    }
    if let [expected, found] = &pair[..] {
        let differs = |&at: &usize| {
            let [a, b] = [expected, found]
                .map(|row| RowHasher::default().hash(&expected_rows.columns[at..=at], &[row[at].value()]));
            if exact { a.1 != b.1 } else { a.0 != b.0 }
        };
        let names: Vec<_> = (0..expected_rows.columns.len())
            .filter(differs)
            .map(|at| expected_rows.columns[at].name.as_str())
            .collect();
        lines.extend((!names.is_empty()).then(|| format!("They differ in: {}", names.join(", "))));
    }
    Ok(Some(lines.join("\n")))
}
