//! Looks rows up by key, through a cache if there is one: get, and on a miss query, serialize and set.
//!
//! A cache trades memory for round trips, and asking for many keys at once saves more of them than the cache does.
//! Choose it for data that changes rarely and is asked for often.

use std::collections::HashMap;
use std::rc::Rc;

use crate::cache::Cache;
use crate::db::observer::{Event, notify};
use crate::db::source::{KeySearch, Selection, Source};
use crate::db::{Db, Fetch};
use crate::error::{Result, refuse};
use crate::row::{OwnedValue, Value, find_column, owned};

const KEYS_PER_QUERY: usize = 1000;

/// A row that was looked up. None if there is no such key.
type Found = Option<Rc<[OwnedValue]>>;

/// Finds the row of a table or query that has a given key.
///
/// ```
/// # use rowgauge_io::*;
/// # let (_folder, db) = example_shop()?;
/// let mut people = Lookup::new(&db, &Selection::table("people"), "id")?;
/// assert_eq!(people.get(1.into())?.unwrap()[1].value().as_str(), Some("Ada"));
/// # Ok::<(), Error>(())
/// ```
#[must_use]
pub struct Lookup {
    db: Db,
    source: Source,
    key: usize,
    cache: Option<Box<dyn Cache>>,
}

impl_debug!(Lookup {});

impl Lookup {
    /// Looks rows of `selection` up by the column `key`, which must not repeat.
    pub fn new(db: &Db, selection: &Selection, key: &str) -> Result<Lookup> {
        let source = Source::resolve(db, selection, KeySearch::Catalog)?;
        Ok(Lookup { db: db.clone(), key: find_column(source.columns(), key)?, source, cache: None })
    }

    /// Asks `cache` first, and keeps in it what the database answers, absences too.
    pub fn cached(self, cache: impl Cache + 'static) -> Lookup {
        Lookup { cache: Some(Box::new(cache)), ..self }
    }

    /// The row with this key.
    pub fn get(&mut self, key: Value) -> Result<Option<Rc<[OwnedValue]>>> {
        Ok(self.get_many(&[key])?.pop().flatten())
    }

    /// The row for each key, in the same order. It takes one cache read, and one query for each thousand misses.
    pub fn get_many(&mut self, keys: &[Value]) -> Result<Vec<Option<Rc<[OwnedValue]>>>> {
        let (mut indexes, mut distinct) = (HashMap::new(), Vec::new());
        let index = |key: &Value<'_>| {
            *indexes.entry(spelled(key)).or_insert_with(|| {
                distinct.push(OwnedValue::from(*key));
                distinct.len() - 1
            })
        };
        let wanted: Vec<usize> = keys.iter().map(index).collect();
        let mut names = vec![&[][..]; distinct.len()];
        indexes.iter().for_each(|(name, &index)| names[index] = name);

        let mut found: Vec<Option<Found>> = match &mut self.cache {
            Some(cache) => cache
                .get_many(&names)?
                .iter()
                .map(|entry| decode(entry.as_ref()?, self.source.columns().len()))
                .collect(),
            None => vec![None; distinct.len()],
        };
        let missed: Vec<_> = (0..distinct.len()).filter(|&index| found[index].is_none()).collect();
        for batch in missed.chunks(KEYS_PER_QUERY).filter(|batch| batch.len() > 1) {
            for row in self.query(batch.iter().map(|&index| distinct[index].clone()).collect())? {
                if let Some(&index) = indexes.get(&spelled(&row[self.key].value()))
                    && found[index].replace(Some(row)).is_some()
                    && batch.contains(&index)
                {
                    refuse!("the key {} matches several rows", distinct[index].value().excerpt());
                }
            }
        }
        // What is left may be spelled otherwise in the table, and only the server can tell.
        for &index in &missed {
            if found[index].is_none() {
                let mut rows = self.query(vec![distinct[index].clone()])?;
                if rows.len() > 1 {
                    refuse!("the key {} matches several rows", distinct[index].value().excerpt());
                }
                found[index] = Some(rows.pop());
            }
        }
        let found: Vec<Found> = found.into_iter().map(Option::flatten).collect();
        if let Some(cache) = &mut self.cache {
            cache.set_many(&missed.iter().map(|&index| (names[index], encode(&found[index]))).collect::<Vec<_>>())?;
            notify(Event::CacheRead { keys: keys.len() as u64, misses: missed.len() as u64 });
        }
        Ok(wanted.into_iter().map(|index| found[index].clone()).collect())
    }

    fn query(&self, keys: Vec<OwnedValue>) -> Result<Vec<Rc<[OwnedValue]>>> {
        let mut rows = Vec::new();
        self.source.matching(self.key, keys).fetch(&self.db, Fetch::Stream, self.source.columns(), &mut |row| {
            rows.push(owned(row).into());
            Ok(())
        })?;
        Ok(rows)
    }
}

/// NULL matches nothing, so it must not share the empty string's entry.
fn spelled(key: &Value) -> Vec<u8> {
    let mut text = if *key == Value::Null { vec![0xff] } else { Vec::new() };
    key.spell(&mut text);
    text
}

/// No row is no bytes.
fn encode(found: &Found) -> Vec<u8> {
    let mut bytes = Vec::new();
    found.iter().flat_map(|row| row.iter()).for_each(|value| value.value().push_tagged(&mut bytes));
    bytes
}

/// None for an entry that is not a row of this width, which then counts as a miss.
fn decode(mut bytes: &[u8], width: usize) -> Option<Found> {
    let mut row = Vec::with_capacity(width);
    while !bytes.is_empty() {
        row.push(OwnedValue::from(Value::take_tagged(&mut bytes)?));
    }
    if row.is_empty() { Some(None) } else { (row.len() == width).then(|| Some(row.into())) }
}
