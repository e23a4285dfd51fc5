//! Compares the tables that two jobs left, without the columns that change from one run to the next.

use std::collections::HashSet;

use rowgauge_io::db::table::Table;
use rowgauge_io::db::{Access, Db, DbUrl};
use rowgauge_io::error::Result;
use rowgauge_io::row::{Column, Value};
use rowgauge_io::text::units;
use twox_hash::XxHash3_64;

use super::{Difference, Runs};
use crate::trial::difference;
use crate::trial::digest::{Place, RowHasher, RowSet};

/// A random value of this length does not come twice by chance. A time in seconds since 1970 has it.
const LEAST_TELLING_BYTES: usize = 10;

fn rows_of(url: &DbUrl, table: &Table, columns: &[Column]) -> RowSet {
    let engine = url.engine();
    let names: Vec<_> = columns.iter().map(|column| engine.quote(&column.name)).collect();
    let sql = format!("SELECT {} FROM {}", names.join(", "), table.quoted);
    RowSet { columns: columns.to_vec(), place: Place::Query(url.clone(), sql.into(), None) }
}

/// For each column, a sum that differs if its values do, in whatever order they come.
fn column_sums(rows: &RowSet) -> Result<Vec<u128>> {
    let (mut sums, mut hasher) = (vec![0u128; rows.columns.len()], RowHasher::default());
    rows.each(&mut |row| {
        for (at, sum) in sums.iter_mut().enumerate() {
            *sum = sum.wrapping_add(hasher.hash(&rows.columns[at..=at], &row[at..=at]).1);
        }
        Ok(())
    })?;
    Ok(sums)
}

fn content(rows: &RowSet) -> Result<(u64, u128)> {
    rows.digest().map(|digest| (digest.rows, digest.exact))
}

/// The columns in which the reference's two runs agree, row for row.
fn stable_columns(first: (&DbUrl, &Table), second: (&DbUrl, &Table)) -> Result<Vec<Column>> {
    let both = |columns: &[Column]| [first, second].map(|(url, table)| rows_of(url, table, columns));
    let [a, b] = both(&first.1.columns);
    let same = column_sums(&a)?.into_iter().zip(column_sums(&b)?).map(|(a, b)| a == b);
    let stable: Vec<_> = same.enumerate().filter(|&(_, same)| same).map(|(at, _)| at).collect();
    // Rows that were inserted in another order get each other's keys.
    let key = first.1.key().unwrap_or_default();
    for left_out in [&[], key] {
        let kept = stable.iter().filter(|at| !left_out.contains(at));
        let columns: Vec<_> = kept.map(|&at| first.1.columns[at].clone()).collect();
        let [a, b] = both(&columns);
        if columns.is_empty() || content(&a)? == content(&b)? {
            return Ok(columns);
        }
    }
    Ok(Vec::new())
}

/// The hash of a value that shows whether it was written anew: NULL, empty text or a long one.
fn telling_hash(value: &Value, spelled: &mut Vec<u8>) -> Option<u64> {
    spelled.clear();
    value.spell(spelled);
    let tells = spelled.is_empty() || spelled.len() >= LEAST_TELLING_BYTES;
    tells.then(|| XxHash3_64::oneshot_with_seed(u64::from(*value == Value::Null), spelled))
}

/// The values that a column had before the job, where it was there.
fn old_values(start: &DbUrl, table: &str, column: &Column) -> Result<HashSet<u64>> {
    let mut spelled = Vec::new();
    let mut old: HashSet<_> = telling_hash(&Value::Null, &mut spelled).into_iter().collect();
    let table = Table::find(&Db::connect(start, Access::ReadOnly)?, table)?;
    if let Some(table) = table.filter(|table| table.columns.iter().any(|own| own.name == column.name)) {
        rows_of(start, &table, std::slice::from_ref(column)).each(&mut |row| {
            old.extend(telling_hash(&row[0], &mut spelled));
            Ok(())
        })?;
    }
    Ok(old)
}

/// A sum of the rows, in which all the new values of the last column count as one and the same.
fn sum_of_places_written(rows: &RowSet, old: &HashSet<u64>) -> Result<u128> {
    let (mut sum, mut hasher, mut spelled) = (0u128, RowHasher::default(), Vec::new());
    rows.each(&mut |row| {
        let last = row.len() - 1;
        let is_old = telling_hash(&row[last], &mut spelled).is_some_and(|hash| old.contains(&hash));
        sum = sum.wrapping_add(hasher.hash(&rows.columns, &row[..last + usize::from(is_old)]).1);
        Ok(())
    })?;
    Ok(sum)
}

/// No two runs write the same time, but they write it in the same rows. Whether only the judged one does not.
fn writes_other_rows(tables: Runs<(&DbUrl, &Table)>, start: &DbUrl, name: &str, columns: &[Column]) -> Result<bool> {
    let old = old_values(start, name, &columns[columns.len() - 1])?;
    let sums = tables.map(|(url, table)| sum_of_places_written(&rows_of(url, table, columns), &old)).transpose()?;
    Ok(sums.repeat == sums.reference && sums.judged != sums.reference)
}

fn column_names(table: &Table) -> Vec<&str> {
    let mut names: Vec<_> = table.columns.iter().map(|column| column.name.as_str()).collect();
    names.sort_unstable();
    names
}

pub fn difference(
    urls: Runs<&DbUrl>,
    start: &DbUrl,
    has_repeat: bool,
    left_out: &mut Vec<String>,
) -> Result<Option<Difference>> {
    let plainly = |detail: String| Ok(Some(Difference { detail, evidence: None }));
    let dbs = urls.map(|url| Db::connect(url, Access::ReadOnly)).transpose()?;
    let (names, again, found) =
        (Table::all_names(&dbs.reference)?, Table::all_names(&dbs.repeat)?, Table::all_names(&dbs.judged)?);
    if names != again {
        left_out.push("the tables whose names change".into());
    } else if let Some(extra) = found.iter().find(|name| !names.contains(name)) {
        return plainly(format!("it left a table {extra}, and the reference did not"));
    }
    for name in names.iter().filter(|name| again.contains(name)) {
        let Some(judged) = Table::find(&dbs.judged, name)? else {
            return plainly(format!("it left no table {name}, and the reference did"));
        };
        let table = Table::open(&dbs.reference, name)?;
        if column_names(&table) != column_names(&judged) {
            let [expected, found] = [&table, &judged].map(|table| column_names(table).join(", "));
            return plainly(format!("it left {name} with the columns {found}, and the reference with {expected}"));
        }
        let both =
            |columns: &[Column]| (rows_of(urls.reference, &table, columns), rows_of(urls.judged, &judged, columns));
        let (mut expected, mut found) = both(&table.columns);
        let (mut expected_content, mut found_content) = (content(&expected)?, content(&found)?);
        if expected_content != found_content && has_repeat {
            let repeat = Table::open(&dbs.repeat, name)?;
            let stable = stable_columns((urls.reference, &table), (urls.repeat, &repeat))?;
            let is_unstable = |column: &&Column| !stable.iter().any(|other| other.name == column.name);
            if stable.is_empty() {
                left_out.push(format!("the table {name}"));
                continue;
            }
            left_out.extend(table.columns.iter().filter(is_unstable).map(|column| format!("{name}.{}", column.name)));
            (expected, found) = both(&stable);
            (expected_content, found_content) = (content(&expected)?, content(&found)?);
            let tables = Runs {
                reference: (urls.reference, &table),
                repeat: (urls.repeat, &repeat),
                judged: (urls.judged, &judged),
            };
            for column in table.columns.iter().filter(is_unstable).filter(|_| expected_content == found_content) {
                if writes_other_rows(tables, start, name, &[&stable[..], std::slice::from_ref(column)].concat())? {
                    return plainly(format!("it set {name}.{} in other rows than the reference", column.name));
                }
            }
        }
        if expected_content != found_content {
            let detail = match [found_content.0, expected_content.0].map(units::exact) {
                [found, expected] if found == expected => format!("it left other values in {name} than the reference"),
                [found, expected] => format!("it left {found} rows in {name}, and the reference {expected}"),
            };
            let evidence = if has_repeat { difference::difference(&expected, &found, true)? } else { None };
            return Ok(Some(Difference { detail, evidence }));
        }
    }
    Ok(None)
}
