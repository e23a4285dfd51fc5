//! Compares the tables that two jobs left, without the columns that change from one run to the next.

use rowgauge_io::db::table::Table;
use rowgauge_io::db::{Access, Db, DbUrl};
use rowgauge_io::error::Result;
use rowgauge_io::row::Column;
use rowgauge_io::text::units;

use super::{Difference, Runs};
use crate::trial::difference;
use crate::trial::digest::{Place, RowHasher, RowSet};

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

fn column_names(table: &Table) -> Vec<&str> {
    let mut names: Vec<_> = table.columns.iter().map(|column| column.name.as_str()).collect();
    names.sort_unstable();
    names
}

pub fn difference(urls: Runs<&DbUrl>, has_repeat: bool, left_out: &mut Vec<String>) -> Result<Option<Difference>> {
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
