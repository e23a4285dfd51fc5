//! Judges what a trial left behind against the right result.

use std::collections::HashMap;

use rowgauge_io::db::paging::Filter;
use rowgauge_io::db::{Access, Db, DbUrl};
use rowgauge_io::error::{Error, Result, refuse};
use rowgauge_io::text::units;

use super::difference::{difference, shown};
use super::digest::{Digest, Place, RowSet};
use super::{Fixture, Trial};
use crate::job::Expected;
use crate::results::Outcome;

/// Rows that something must equal, read by a plain statement that no strategy's paging or encoding has a part in.
pub struct ExpectedRows {
    /// The table that must hold them. None for an export's rows.
    table: Option<String>,
    /// What reads them from a trial's database.
    query: Option<String>,
    pub rows: RowSet,
    pub digest: Digest,
    /// The digests of results that have been read already, by their identity. Most trials leave the same ones.
    known: HashMap<String, Digest>,
}

/// How closely a result is held to the right one.
#[derive(Clone, Copy)]
pub struct Strictness {
    pub exact: bool,
    pub ordered: bool,
}

#[derive(Default)]
pub struct Verifier {
    pub expected: Vec<ExpectedRows>,
    verify_sql: Option<String>,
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

fn names_something_missing(error: &Error) -> bool {
    const NO_SUCH_COLUMN_OR_TABLE: [&str; 4] = ["42703", "42P01", "42S22", "42S02"];
    match error.sqlstate() {
        Some(state) => NO_SUCH_COLUMN_OR_TABLE.contains(&state),
        None => ["no such column", "no such table"].iter().any(|words| error.to_string().contains(words)),
    }
}

impl Verifier {
    pub fn new(expected: Vec<Expected>, fixture: &Fixture, verify_sql: Option<&str>) -> Result<Verifier> {
        let read = |url: &DbUrl, sql, columns| -> Result<_> {
            let rows = RowSet { columns, place: Place::Query(url.clone(), sql, fixture.timeout) };
            Ok(ExpectedRows { table: None, query: None, digest: rows.digest()?, rows, known: HashMap::new() })
        };
        let of_table = |name: String, url: &DbUrl, sql: String, query: String| -> Result<_> {
            let columns = Db::connect(url, Access::ReadOnly)?.describe(&query)?;
            let rows = read(url, sql.into(), columns).map_err(|error| error.at(&name))?;
            Ok(ExpectedRows { table: Some(name), query: Some(query), ..rows })
        };
        let mut all = Vec::new();
        for expected in expected {
            all.push(match (expected, &fixture.source) {
                (Expected::Table { name, query }, _) => {
                    of_table(name.clone(), &fixture.url, query, format!("SELECT * FROM {name}"))?
                }
                (Expected::SameAs { name, query, database }, _) => of_table(name, &database, query.clone(), query)?,
                (Expected::Output, Some(source)) => {
                    read(&fixture.url, source.rows(&Filter::default()), source.columns().to_vec())?
                }
                (Expected::Output, None) => continue,
            });
        }
        match verify_sql.map(|sql| first_row(fixture.start_url(), sql)) {
            Some(Ok(None)) => refuse!(
                "--verify returns no rows even before the job, so doing nothing would pass; it must select what is still to be done"
            ),
            // The job may add the column or table.
            Some(Err(error)) if !names_something_missing(&error) => return Err(error),
            _ => {}
        }
        Ok(Verifier { expected: all, verify_sql: verify_sql.map(str::to_owned), own_data: fixture.is_own() })
    }

    /// The rows that an export must write.
    pub fn output(&self) -> Option<&ExpectedRows> {
        self.expected.iter().find(|expected| expected.table.is_none())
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
        for expected in &mut self.expected {
            let (place, strictness) = match (&expected.query, &output) {
                (Some(query), _) => {
                    (Place::Query(db.clone(), query.clone().into(), None), Strictness { ordered: false, ..strictness })
                }
                (None, Some(output)) => (output.clone(), strictness),
                (None, None) => continue,
            };
            let actual = RowSet { columns: expected.rows.columns.clone(), place };
            let (fault, comparable) = match expected.digest_of(&actual) {
                Ok(digest) => {
                    let sum = combined.get_or_insert_with(Digest::default);
                    (sum.rows, sum.by_type) = (sum.rows + digest.rows, sum.by_type.wrapping_add(digest.by_type));
                    (expected.fault(&digest, strictness), true)
                }
                Err(Error::Input(reason) | Error::Rejected(reason)) => (Some(reason.to_string()), false),
                Err(error) => return Err(error),
            };
            trial.digest = combined.map(|digest| digest.shown());
            if let Some(fault) = fault {
                if self.own_data && expected.rows.digest()? != expected.digest {
                    return Err(Error::unavailable(
                        "the source changed during the run, so no result can be judged; run it on a replica at rest, or see `rowgauge init`",
                    ));
                }
                (trial.outcome, trial.detail) = (Outcome::WrongOutput, Some(fault));
                trial.evidence =
                    comparable.then(|| difference(&expected.rows, &actual, strictness.exact)).transpose()?.flatten();
                return Ok(());
            }
        }
        if let Some(sql) = self.verify_sql.as_ref().filter(|_| asks_verify) {
            let fault = match first_row(db, sql) {
                Ok(row) => {
                    row.map(|row| ("the --verify query still returns rows".to_owned(), Some(format!("such as: {row}"))))
                }
                Err(Error::Rejected(reason)) => Some((reason.to_string(), None)),
                Err(error) if names_something_missing(&error) => Some((error.to_string(), None)),
                Err(error) => return Err(error),
            };
            if let Some((detail, evidence)) = fault {
                (trial.outcome, trial.detail, trial.evidence) = (Outcome::WrongOutput, Some(detail), evidence);
            }
        }
        Ok(())
    }
}

impl ExpectedRows {
    fn digest_of(&mut self, actual: &RowSet) -> Result<Digest> {
        let identity = actual.identity()?;
        match self.known.get(&identity) {
            Some(&digest) => Ok(digest),
            None => actual.digest().inspect(|&digest| _ = self.known.insert(identity, digest)),
        }
    }

    fn fault(&self, actual: &Digest, strictness: Strictness) -> Option<String> {
        let expected = &self.digest;
        let subject = self.table.as_ref().map_or("its output".to_owned(), |table| format!("the table {table}"));
        let counts = format!(
            "{subject} has {} rows, and should have {}",
            units::exact(actual.rows),
            units::exact(expected.rows)
        );
        if actual.rows > expected.rows && self.table.is_some() {
            return Some(format!(
                "{counts}: it created {} that should not exist",
                units::exact(actual.rows - expected.rows)
            ));
        }
        if actual.rows != expected.rows {
            return Some(counts);
        }
        // In a table, NULL is never an empty field.
        if actual.by_type != expected.by_type
            || (strictness.exact || self.table.is_some()) && actual.exact != expected.exact
        {
            return Some(format!("{subject} has the right number of rows, but not the right values"));
        }
        (strictness.ordered && actual.order != expected.order)
            .then(|| format!("{subject} has the right rows in the wrong order"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rowgauge_io::row::{Column, Kind};

    #[test]
    fn order_and_spelling_count_only_where_they_are_promised() {
        let folder = tempfile::tempdir().unwrap();
        let rows = |name: &str, csv: &str| {
            std::fs::write(folder.path().join(name), csv).unwrap();
            let columns = vec![Column::new("n", Kind::Decimal), Column::new("s", Kind::Text)];
            RowSet { columns, place: Place::Csv { files: vec![folder.path().join(name)], ours: true } }
        };
        let source = rows("right", "n,s\n1.5,a\n2,\n");
        let expected = ExpectedRows {
            table: None,
            query: None,
            digest: source.digest().unwrap(),
            rows: source,
            known: HashMap::new(),
        };
        for (csv, fault) in
            [("n,s\n2,\n1.5,a\n", "wrong order"), ("n,s\n1.50,a\n2,\n", "values"), ("n,s\n1.5,a\n2,\"\"\n", "values")]
        {
            let digest = rows("actual", csv).digest().unwrap();
            assert!(expected.fault(&digest, Strictness { exact: true, ordered: true }).unwrap().contains(fault));
            assert_eq!(expected.fault(&digest, Strictness { exact: false, ordered: false }), None);
        }
    }
}
