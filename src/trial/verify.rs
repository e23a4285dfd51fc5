//! Judges what a trial left behind against the right result, and finds a row that differs.

use std::collections::HashMap;
use std::io;

use super::Trial;
use super::digest::{Digest, Place, RowHasher, RowSet};
use crate::db::paging::Filter;
use crate::db::{Access, Db, DbUrl};
use crate::error::{Error, Result, refuse};
use crate::job::Job;
use crate::job::stage::Stage;
use crate::results::Outcome;
use crate::row::Value;
use crate::transfer::parts::{hash_of, read_buffered};
use crate::units;

/// Rows that something must equal, read by a plain statement that no strategy's paging or encoding has a part in.
pub struct Right {
    /// The table that must hold them. None for an export's rows.
    table: Option<String>,
    pub rows: RowSet,
    pub digest: Digest,
}

/// How closely a result is held to the right one.
#[derive(Clone, Copy)]
pub struct Strictness {
    pub exact: bool,
    pub ordered: bool,
}

pub struct Verifier {
    pub rights: Vec<Right>,
    verify_sql: Option<String>,
    /// The digests of files that have been read already, by a hash of their bytes. Most trials write the same ones.
    known_files: HashMap<(String, bool), Digest>,
    own_data: bool,
}

fn first_row(url: &DbUrl, sql: &str) -> Result<Option<String>> {
    let mut first = None;
    let stopped = Db::connect(url, Access::ReadOnly)?.query(sql.trim_end().trim_end_matches(';'), &[], &mut |row| {
        first = Some(shown(row));
        Err(Error::ClosedPipe)
    });
    if first.is_some() { Ok(first) } else { stopped.map(|()| None).map_err(|error| error.at("--verify")) }
}

fn shown(row: &[Value]) -> String {
    row.iter().map(Value::excerpt).collect::<Vec<_>>().join(", ")
}

impl Verifier {
    pub fn new(job: Job, stage: &Stage, verify_sql: Option<&str>) -> Result<Verifier> {
        let right = |table, columns, sql| {
            let rows = RowSet { columns, place: Place::Query(stage.url().clone(), sql) };
            Ok(Right { table, digest: rows.digest()?, rows })
        };
        let mut rights = Vec::new();
        if let Some(source) = stage.source.as_ref().filter(|_| job == Job::Export) {
            rights.push(right(None, source.columns().to_vec(), source.rows(&Filter::default()))?);
        }
        for check in stage.checks.iter().flatten() {
            let columns =
                Db::connect(stage.url(), Access::ReadOnly)?.describe(&format!("SELECT * FROM {}", check.table))?;
            rights.push(
                right(Some(check.table.clone()), columns, check.right.clone().into())
                    .map_err(|error: Error| error.at(&check.table))?,
            );
        }
        if let Some(sql) = verify_sql
            && first_row(stage.start_url(), sql)?.is_none()
        {
            refuse!(
                "--verify returns no rows even before the job, so doing nothing would pass; it must select what is still to be done"
            );
        }
        Ok(Verifier {
            rights,
            verify_sql: verify_sql.map(str::to_owned),
            known_files: HashMap::new(),
            own_data: stage.is_own(),
        })
    }

    /// Judges `output`, if there is one, and the tables of `db`. `asks_verify` adds the user's query.
    pub fn judge(
        &mut self,
        trial: &mut Trial,
        db: &DbUrl,
        output: Option<Place>,
        strictness: Strictness,
        asks_verify: bool,
    ) -> Result<()> {
        let mut combined = None;
        for right in &self.rights {
            let (place, strictness) = match (&right.table, &output) {
                (Some(table), _) => (
                    Place::Query(db.clone(), format!("SELECT * FROM {table}").into()),
                    Strictness { ordered: false, ..strictness },
                ),
                (None, Some(output)) => (output.clone(), strictness),
                (None, None) => continue,
            };
            let actual = RowSet { columns: right.rows.columns.clone(), place };
            let (fault, comparable) = match digest_once(&mut self.known_files, &actual) {
                Ok(digest) => {
                    let sum = combined.get_or_insert_with(Digest::default);
                    (sum.rows, sum.by_type) = (sum.rows + digest.rows, sum.by_type.wrapping_add(digest.by_type));
                    (right.fault(&digest, strictness), true)
                }
                Err(Error::Input(reason) | Error::Rejected(reason)) => (Some(reason), false),
                Err(error) => return Err(error),
            };
            trial.digest = combined.map(|digest| digest.shown());
            if let Some(fault) = fault {
                if self.own_data && right.rows.digest()? != right.digest {
                    return Err(Error::Unavailable("the source changed during the run, so no result can be judged; run it on a replica at rest, or see `rowgauge init`".into()));
                }
                (trial.outcome, trial.detail) = (Outcome::WrongOutput, Some(fault));
                trial.evidence =
                    comparable.then(|| difference(&right.rows, &actual, strictness.exact)).transpose()?.flatten();
                return Ok(());
            }
        }
        if let Some(sql) = self.verify_sql.as_ref().filter(|_| asks_verify) {
            let fault = match first_row(db, sql) {
                Ok(row) => {
                    row.map(|row| ("the --verify query still returns rows".to_owned(), Some(format!("such as: {row}"))))
                }
                Err(Error::Rejected(reason)) => Some((reason, None)),
                Err(error) => return Err(error),
            };
            if let Some((detail, evidence)) = fault {
                (trial.outcome, trial.detail, trial.evidence) = (Outcome::WrongOutput, Some(detail), evidence);
            }
        }
        Ok(())
    }
}

fn digest_once(known: &mut HashMap<(String, bool), Digest>, rows: &RowSet) -> Result<Digest> {
    let key = match &rows.place {
        Place::Csv { files, ours } if files.iter().all(|file| file.exists()) => {
            let hashes = files.iter().map(|file| Ok(hash_of(read_buffered(file)?, io::sink())?.1));
            (hashes.collect::<Result<String>>()?, *ours)
        }
        _ => return rows.digest(),
    };
    if let Some(&digest) = known.get(&key) {
        return Ok(digest);
    }
    rows.digest().inspect(|&digest| _ = known.insert(key, digest))
}

impl Right {
    fn fault(&self, actual: &Digest, strictness: Strictness) -> Option<String> {
        let right = &self.digest;
        let subject = self.table.as_ref().map_or("its output".to_owned(), |table| format!("the table {table}"));
        let counts =
            format!("{subject} has {} rows, and should have {}", units::exact(actual.rows), units::exact(right.rows));
        match () {
            () if actual.rows > right.rows && self.table.is_some() => {
                Some(format!("{counts}: it created {} that should not exist", units::exact(actual.rows - right.rows)))
            }
            () if actual.rows != right.rows => Some(counts),
            // In a table, NULL is never an empty field.
            () if actual.by_type != right.by_type
                || (strictness.exact || self.table.is_some()) && actual.exact != right.exact =>
            {
                Some(format!("{subject} has the right number of rows, but not the right values"))
            }
            () if strictness.ordered && actual.order != right.order => {
                Some(format!("{subject} has the right rows in the wrong order"))
            }
            () => None,
        }
    }
}

/// A row that only one side has, and its counterpart. Sums by bucket narrow the search, so that memory stays small.
fn difference(right: &RowSet, actual: &RowSet, exact: bool) -> Result<Option<String>> {
    const BUCKETS: usize = 1 << 16;
    let exact = exact || matches!(actual.place, Place::Query(..));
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
    visit(right, &mut |hash, _| sums[bucket(hash)] = sums[bucket(hash)].wrapping_add(hash))?;
    visit(actual, &mut |hash, _| sums[bucket(hash)] = sums[bucket(hash)].wrapping_sub(hash))?;
    let Some(differing) = sums.iter().position(|&sum| sum != 0) else { return Ok(None) };

    let mut balance = HashMap::<u128, (i64, String)>::new();
    for (rows, weight) in [(right, 1), (actual, -1)] {
        visit(rows, &mut |hash, row| {
            if bucket(hash) == differing {
                balance.entry(hash).or_insert_with(|| (0, row[0].to_string())).0 += weight;
            }
        })?;
    }
    let Some((hash, (_, first_value))) = balance.into_iter().filter(|(_, (count, _))| *count != 0).min() else {
        return Ok(None);
    };
    let mut lines = Vec::new();
    for (rows, label) in [(right, "expected"), (actual, "found")] {
        let (mut same, mut counterpart, mut times) = (None, None, 0);
        visit(rows, &mut |other, row| {
            if other == hash {
                (same, times) = (Some(shown(row)), times + 1);
            } else if counterpart.is_none() && row[0].to_string() == first_value {
                counterpart = Some(shown(row));
            }
        })?;
        let times = if times > 1 { format!(" ({times} times)") } else { String::new() };
        lines.push(format!("{label:>8}: {}{times}", same.or(counterpart).unwrap_or_else(|| "no such row".into())));
    }
    Ok(Some(lines.join("\n")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::row::{Column, Kind};

    #[test]
    fn order_and_spelling_count_only_where_they_are_promised() {
        let folder = tempfile::tempdir().unwrap();
        let rows = |name: &str, csv: &str| {
            std::fs::write(folder.path().join(name), csv).unwrap();
            let columns = vec![Column::new("n", Kind::Decimal), Column::new("s", Kind::Text)];
            RowSet { columns, place: Place::Csv { files: vec![folder.path().join(name)], ours: true } }
        };
        let source = rows("right", "n,s\n1.5,a\n2,\n");
        let right = Right { table: None, digest: source.digest().unwrap(), rows: source };
        for (csv, fault) in
            [("n,s\n2,\n1.5,a\n", "wrong order"), ("n,s\n1.50,a\n2,\n", "values"), ("n,s\n1.5,a\n2,\"\"\n", "values")]
        {
            let digest = rows("actual", csv).digest().unwrap();
            assert!(right.fault(&digest, Strictness { exact: true, ordered: true }).unwrap().contains(fault));
            assert_eq!(right.fault(&digest, Strictness { exact: false, ordered: false }), None);
        }
    }
}
