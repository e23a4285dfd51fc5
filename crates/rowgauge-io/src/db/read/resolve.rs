//! Looks a selection up, and chooses the key that it is ordered and paged by. Only the server ever compares keys.

use super::query::{self, Order, UserQuery};
use super::source::{KeyPart, KeySearch, Origin, Selection, Source};
use crate::db::{Db, Table};
use crate::error::{Error, Result, refuse};
use crate::row::{Column, Kind, find_column};

impl Source {
    /// Looks a selection up, and finds its key.
    pub fn open(db: &Db, selection: &Selection) -> Result<Source> {
        Source::resolve(db, selection, KeySearch::Scan)
    }

    #[doc(hidden)]
    pub fn resolve(db: &Db, selection: &Selection, search: KeySearch) -> Result<Source> {
        let engine = db.engine();
        let (table, query, fetched, expressions) = match &selection.origin {
            Origin::Table(name) => {
                let table = Table::open(db, name)?;
                table.require_whole(db)?;
                let (columns, names) =
                    (table.columns.clone(), table.columns.iter().map(|column| engine.quote(&column.name)).collect());
                (Some(table), None, columns, names)
            }
            Origin::Query(sql) => {
                let text = query::without_terminator(engine, sql);
                let columns = db.describe(text).map_err(|error| error.at("the query cannot be run"))?;
                let names = (1..=columns.len()).map(|number| format!("c{number}")).collect();
                (None, Some(UserQuery::inspect(engine, text, &columns)), columns, names)
            }
        };
        if fetched.is_empty() {
            refuse!("the {selection} has no columns");
        }
        let width = fetched.len();
        let mut source = Source {
            engine,
            table,
            query,
            fetched,
            expressions,
            width,
            key: Vec::new(),
            unpageable: None,
            split: Vec::new(),
            bound: None,
            condition: None,
        };
        choose_key(db, &mut source, selection.key.as_deref(), search)?;
        Ok(source)
    }
}

/// Columns, each with whether it descends.
type Terms = Vec<(usize, bool)>;

/// Reads `a, b DESC`. A name that holds a comma or ends in a direction is taken whole if there is such a column.
fn parse(columns: &[Column], text: &str) -> Result<Terms> {
    let term = |term: &str| {
        let (name, descending) = match term.trim().rsplit_once(' ') {
            Some((name, word)) if find_column(columns, term).is_err() && word.eq_ignore_ascii_case("desc") => {
                (name, true)
            }
            Some((name, word)) if find_column(columns, term).is_err() && word.eq_ignore_ascii_case("asc") => {
                (name, false)
            }
            _ => (term, false),
        };
        Ok((find_column(columns, name).map_err(|error| error.at("the key"))?, descending))
    };
    if find_column(columns, text).is_ok() { Ok(vec![term(text)?]) } else { text.split(',').map(term).collect() }
}

/// `terms`, then those of `more` that it lacks. They take its last direction, so that one index can serve them all.
fn completed(terms: &[(usize, bool)], more: impl IntoIterator<Item = (usize, Option<bool>)>) -> Terms {
    let mut all = terms.to_vec();
    for (column, descending) in more {
        if !all.iter().any(|&(other, _)| other == column) {
            all.push((column, descending.unwrap_or(terms.last().is_some_and(|term| term.1))));
        }
    }
    all
}

fn choose_key(db: &Db, source: &mut Source, named: Option<&str>, search: KeySearch) -> Result<()> {
    let named = named.map(|text| parse(source.columns(), text)).transpose()?.unwrap_or_default();
    let own_key = source.table.as_ref().and_then(|table| table.key()).map(<[usize]>::to_vec);
    source.split = match own_key.clone() {
        _ if !named.is_empty() => named.iter().map(|&(column, _)| column).collect(),
        Some(key) => key,
        None => (0..source.width).collect(),
    };
    let own_order = match &source.query {
        // Left alone, a query is streamed as it was written.
        Some(_) if named.is_empty() && search == KeySearch::Catalog => {
            return mark_unpageable(source, "no key was looked for");
        }
        Some(query) if query.order == Order::Unknown => {
            return mark_unpageable(source, "the query's order cannot be worked out");
        }
        Some(query) if query.limited && !matches!(query.order, Order::Columns(_)) => {
            return mark_unpageable(source, "the query has a LIMIT, and is not ordered by its own columns");
        }
        Some(query) if let Order::Columns(terms) = &query.order => terms.clone(),
        _ => Vec::new(),
    };
    let start = completed(&[], own_order.iter().chain(&named).map(|&(column, descending)| (column, Some(descending))));
    let with = |more: &[usize]| completed(&start, more.iter().map(|&column| (column, None)));

    let mut unique = None;
    // A primary key that may repeat still gives the order, but only a scan can show that it tells the rows apart.
    let doubtful_key = source.table.as_ref().and_then(Table::key_index).filter(|index| !index.unique);
    let doubtful_key = doubtful_key.map(|index| with(&index.columns));
    if let Some(table) = source.table.clone() {
        let solid = |columns: &[usize]| {
            columns.iter().all(|&at| start.iter().any(|term| term.0 == at) && !table.columns[at].nullable)
        };
        if table.indexes.iter().any(|index| index.unique && solid(&index.columns)) {
            unique = Some(start.clone());
        } else if let Some(key) = own_key.filter(|_| doubtful_key.is_none())
            && !mark_nulls(db, source, &key)?
        {
            // Only in the index's own directions is a page a seek.
            let against = table.key_index().map_or(&[][..], |index| &index.against);
            unique = Some(completed(&start, key.iter().map(|&at| (at, against.contains(&at).then_some(true)))));
        } else if let Some(rowid) = &table.rowid {
            let key = with(table.key().unwrap_or_default());
            let rowid =
                add_fetched(source, rowid.clone(), Column { nullable: false, ..Column::new(rowid, Kind::Integer) });
            unique = Some(completed(&key, [(rowid, None)]));
        }
    }
    if unique.is_none() && search == KeySearch::Scan {
        let id = find_column(source.columns(), "id").unwrap_or(0);
        let mut candidates = vec![start.clone(), with(&[id]), with(&(0..source.width).collect::<Vec<_>>())];
        candidates.splice(1..1, doubtful_key.clone());
        candidates.dedup();
        for candidate in candidates.into_iter().filter(|candidate| !candidate.is_empty()) {
            let columns: Vec<_> = candidate.iter().map(|&(column, _)| column).collect();
            if is_unique(db, source, &columns)? {
                mark_nulls(db, source, &columns)?;
                unique = Some(candidate);
                break;
            }
        }
    }
    if let Some(key) = unique.as_ref().filter(|_| search == KeySearch::Scan)
        && let Some(reason) = why_order_differs(db, source, key)?
    {
        mark_unpageable(source, reason)?;
    }
    if unique.is_none() {
        mark_unpageable(source, "it has no unique key, and no columns tell all of its rows apart")?;
        // Without a key, a query keeps the order that it gives itself.
        if named.is_empty() && doubtful_key.is_none() {
            return Ok(());
        }
    }
    for (column, descending) in unique.or(doubtful_key).unwrap_or(start) {
        let value = match source.engine.sort_value(&source.fetched[column], &source.expressions[column]) {
            Some(expression) => add_fetched(source, expression, Column::new("", Kind::Other)),
            None => column,
        };
        source.key.push(KeyPart { column, value, descending, nullable: source.fetched[column].nullable });
    }
    Ok(())
}

fn mark_unpageable(source: &mut Source, reason: &str) -> Result<()> {
    source.unpageable = Some(reason.to_owned());
    Ok(())
}

fn add_fetched(source: &mut Source, expression: String, column: Column) -> usize {
    source.expressions.push(expression);
    source.fetched.push(column);
    source.fetched.len() - 1
}

/// Asks which of these columns really hold NULLs, and returns whether any does.
fn mark_nulls(db: &Db, source: &mut Source, columns: &[usize]) -> Result<bool> {
    for &column in columns {
        if source.fetched[column].nullable {
            let sql = format!("{} WHERE {} IS NULL LIMIT 1", source.select("1"), source.expressions[column]);
            source.fetched[column].nullable = db.number(&sql, &[])?.is_some();
        }
    }
    Ok(columns.iter().any(|&column| source.fetched[column].nullable))
}

/// Why a key's values would compare otherwise than they sort, if they would.
fn why_order_differs(db: &Db, source: &Source, key: &Terms) -> Result<Option<&'static str>> {
    if source.table.as_ref().is_some_and(|table| table.has_unenforced_keys) {
        return Ok(Some("its engine does not enforce its keys"));
    }
    let by_index = source
        .table
        .as_ref()
        .and_then(|table| table.key())
        .is_some_and(|own| own.iter().map(|&at| (at, false)).eq(key.iter().copied()));
    for &(column, _) in key {
        if let Some((probe, reason)) = source.engine.key_probe(source, column, by_index)
            && db.number(&probe, &[])?.is_some()
        {
            return Ok(Some(reason));
        }
    }
    Ok(None)
}

fn is_unique(db: &Db, source: &Source, columns: &[usize]) -> Result<bool> {
    let list = columns.iter().map(|&column| source.expressions[column].as_str()).collect::<Vec<_>>().join(", ");
    let sql = format!("{} GROUP BY {list} HAVING count(*) > 1 LIMIT 1", source.select("1"));
    match db.probe(|| db.number(&sql, &[])) {
        Ok(repeat) => Ok(repeat.is_none()),
        // A type such as json has no order.
        Err(Error::Rejected(_)) => Ok(false),
        Err(error) => Err(error),
    }
}

/// The columns that `--key` names for a write, which has no use for a direction.
pub fn parse_plain(columns: &[Column], text: &str) -> Result<Vec<usize>> {
    let terms = parse(columns, text)?;
    if terms.iter().any(|&(_, descending)| descending) {
        refuse!("a key to write by has no direction");
    }
    Ok(terms.into_iter().map(|(column, _)| column).collect())
}
