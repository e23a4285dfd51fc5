//! The statements that read a source: whole, by page, by range and by shard.

use super::source::{KeyPart, Source};
use crate::db::{Db, Fetch};
use crate::error::Result;
use crate::row::page::Page;
use crate::row::{Column, EachRow, Kind, OwnedValue, Value, borrowed, owned};

/// A statement, or a part of one, and its parameters.
#[derive(Clone, Default)]
pub struct Sql {
    pub text: String,
    pub params: Vec<OwnedValue>,
}

impl From<String> for Sql {
    fn from(text: String) -> Sql {
        Sql { text, params: Vec::new() }
    }
}

impl Sql {
    pub fn fetch(&self, db: &Db, how: Fetch, columns: &[Column], each: &mut EachRow) -> Result<()> {
        db.fetch(how, &self.text, &borrowed(&self.params), columns, each)
    }

    fn join(parts: impl IntoIterator<Item = Sql>, separator: &str) -> Sql {
        let (texts, params): (Vec<_>, Vec<_>) = parts.into_iter().map(|part| (part.text, part.params)).unzip();
        Sql { text: texts.join(separator), params: params.concat() }
    }
}

impl Db {
    /// Appends a query's rows to a page.
    pub(crate) fn fill(&self, page: &mut Page, sql: &Sql, columns: &[Column]) -> Result<()> {
        sql.fetch(self, Fetch::Stream, columns, &mut |row| {
            page.push(row);
            Ok(())
        })
    }
}

/// The values of a row's key.
pub type Key = Vec<OwnedValue>;

/// Which of a source's rows to read. The default is all of them.
#[derive(Clone, Default)]
pub struct Filter(Vec<Sql>);

impl Filter {
    pub(crate) fn of(condition: impl Into<String>) -> Filter {
        Filter(vec![condition.into().into()])
    }

    #[must_use]
    pub fn and(self, other: &Filter) -> Filter {
        Filter([self.0, other.0.clone()].concat())
    }
}

impl Source {
    /// `SELECT list FROM` the source. A query's columns are renamed, since its own names may repeat.
    pub(crate) fn select(&self, list: &str) -> String {
        match (&self.table, &self.query) {
            (Some(table), _) => format!("SELECT {list} FROM {}", table.quoted),
            (None, query) => format!(
                "WITH rowgauge_rows ({}) AS ({}\n) SELECT {list} FROM rowgauge_rows",
                self.expressions[..self.width].join(", "),
                query.as_ref().map_or("", |query| &query.text),
            ),
        }
    }

    /// What a row of the source must satisfy to pass the filter. Empty if every row does.
    pub(crate) fn conditions(&self, filter: &Filter) -> Sql {
        let bound = self.bound.iter().map(|last| self.beyond(last, false));
        Sql::join(bound.chain(filter.0.iter().cloned()).chain(self.condition.clone().map(Sql::from)), " AND ")
    }

    fn filtered(&self, list: &str, conditions: impl IntoIterator<Item = Sql>) -> Sql {
        let mut sql = self.conditions(&Filter(conditions.into_iter().collect()));
        sql.text = format!("{}{}{}", self.select(list), if sql.text.is_empty() { "" } else { " WHERE " }, sql.text);
        sql
    }

    fn ordered(&self, list: &[String], conditions: impl IntoIterator<Item = Sql>) -> Sql {
        let mut sql = self.filtered(&list.join(", "), conditions);
        if !self.key.is_empty() {
            sql.text += &format!(" ORDER BY {}", self.order_by());
        }
        sql
    }

    pub(crate) fn order_by(&self) -> String {
        self.order_terms(|part| self.expressions[part.column].clone())
    }

    fn order_terms(&self, name: impl Fn(&KeyPart) -> String) -> String {
        let term = |part: &KeyPart| format!("{}{}", name(part), if part.descending { " DESC" } else { "" });
        self.key.iter().map(term).collect::<Vec<_>>().join(", ")
    }

    fn limited(&self, mut sql: Sql, limit: u64, offset: u64) -> Sql {
        // The limit is written in, since planners use it. The offset is bound, so that one statement serves every page.
        sql.text += &format!("\nLIMIT {limit}");
        if offset > 0 {
            sql.text += &format!(" OFFSET {}", self.engine.parameter());
            sql.params.push(OwnedValue::Int(offset as i64));
        }
        sql
    }

    /// Every row that passes the filter, in order.
    #[doc(hidden)]
    pub fn rows(&self, filter: &Filter) -> Sql {
        match &self.query {
            Some(query) if filter.0.is_empty() && self.key.is_empty() => query.text.clone().into(),
            // The key breaks the ties in the query's own order.
            Some(query) if filter.0.is_empty() && !self.is_keyed() => {
                format!("{}\n, {}", query.text, self.order_terms(|part| (part.column + 1).to_string())).into()
            }
            _ => self.ordered(&self.expressions[..self.width], filter.0.clone()),
        }
    }

    #[doc(hidden)]
    pub fn offset_page(&self, limit: u64, offset: u64) -> Sql {
        self.limited(self.rows(&Filter::default()), limit, offset)
    }

    pub(crate) fn first_page(&self, limit: u64) -> Sql {
        self.limited(self.ordered(&self.expressions, None), limit, 0)
    }

    /// The rows that follow `last`, with all that is fetched of them, as statements to run one after another.
    fn rows_after(&self, filter: &Filter, last: Option<&Key>) -> Vec<Sql> {
        let steps = match last {
            None => vec![None],
            Some(last) if self.lacks_ranges().is_none() && (self.key.len() == 1 || self.has_table_key()) => {
                vec![Some(self.beyond(last, true))]
            }
            Some(last) => self.steps_after(last, false).into_iter().map(Some).collect(),
        };
        steps.into_iter().map(|step| self.ordered(&self.expressions, filter.0.iter().cloned().chain(step))).collect()
    }

    /// Replaces the page with up to `limit` rows that follow `last`, and returns the key of its last row.
    pub(crate) fn keyset_page(
        &self,
        db: &Db,
        page: &mut Page,
        filter: &Filter,
        last: Option<&Key>,
        limit: u64,
    ) -> Result<Option<Key>> {
        page.clear();
        for rows in self.rows_after(filter, last) {
            db.fill(page, &self.limited(rows, limit - page.len() as u64, 0), &self.fetched)?;
            if page.len() as u64 == limit {
                break;
            }
        }
        Ok(self.last_key(page))
    }

    /// Hands over the same pages as `keyset_page` would, cut from one pass over the rows.
    pub(crate) fn pages_in_one_pass(
        &self,
        db: &Db,
        filter: &Filter,
        last: Option<&Key>,
        limit: u64,
        mut each: impl FnMut(&Page, &Key) -> Result<()>,
    ) -> Result<()> {
        let mut page = Page::default();
        let mut flush =
            |page: &mut Page| self.last_key(page).map_or(Ok(()), |key| each(page, &key)).map(|()| page.clear());
        for rows in self.rows_after(filter, last) {
            rows.fetch(db, Fetch::Stream, &self.fetched, &mut |row| {
                page.push(row);
                if page.len() as u64 == limit { flush(&mut page) } else { Ok(()) }
            })?;
        }
        flush(&mut page)
    }

    fn last_key(&self, page: &Page) -> Option<Key> {
        let last = page.len().checked_sub(1)?;
        Some(self.key.iter().map(|part| page.value(last, part.value).into()).collect())
    }

    /// The key of the row that comes `rows` rows after `last`, or from the start. None if there are fewer.
    #[doc(hidden)]
    pub fn key_after(&self, db: &Db, last: Option<&Key>, rows: u64) -> Result<Option<Key>> {
        let (list, columns): (Vec<_>, Vec<_>) = self
            .key
            .iter()
            .map(|part| (self.expressions[part.value].clone(), self.fetched[part.value].clone()))
            .unzip();
        let mut key = None;
        let sql = self.limited(self.ordered(&list, last.map(|last| self.beyond(last, true))), 1, rows - 1);
        sql.fetch(db, Fetch::Stream, &columns, &mut |row| {
            key = Some(owned(row));
            Ok(())
        })?;
        Ok(key)
    }

    /// The rows that hold any of `values` in a column.
    pub(crate) fn matching(&self, column: usize, values: Vec<OwnedValue>) -> Sql {
        let parameters = vec![self.engine.typed_parameter(&self.fetched[column]); values.len()];
        let condition =
            Sql { text: format!("{} IN ({})", self.expressions[column], parameters.join(", ")), params: values };
        self.filtered(&self.expressions[..self.width].join(", "), [condition])
    }

    #[doc(hidden)]
    pub fn count(&self, db: &Db) -> Result<u64> {
        let sql = self.filtered("count(*)", None);
        Ok(db.number(&sql.text, &borrowed(&sql.params))?.unwrap_or(0).unsigned_abs())
    }

    /// The rows after `first` up to and including `last`. Either end may be open.
    pub(crate) fn range(&self, first: Option<&Key>, last: Option<&Key>) -> Filter {
        Filter(
            first
                .map(|key| self.beyond(key, true))
                .into_iter()
                .chain(last.map(|key| self.beyond(key, false)))
                .collect(),
        )
    }

    /// The rows that have any of these keys. SQLite takes fewer than 1,000.
    #[doc(hidden)]
    pub fn with_keys(&self, keys: &[Key]) -> Filter {
        let any = Sql::join(keys.iter().map(|key| Sql::join(self.equal_parts(key, key.len()), " AND ")), " OR ");
        Filter(vec![match &self.key[..] {
            _ if keys.len() == 1 => any,
            [part] => {
                let parameters = vec![self.engine.typed_parameter(&self.fetched[part.value]); keys.len()];
                Sql { text: format!("{} IN ({})", self.expressions[part.column], parameters.join(", ")), ..any }
            }
            _ => Sql { text: format!("({})", any.text), ..any },
        }])
    }

    /// The rows of one of `shards`.
    #[doc(hidden)]
    pub fn shard(&self, shard: u64, shards: u64) -> Filter {
        let names: Vec<_> = self.split.iter().map(|&at| self.expressions[at].as_str()).collect();
        let number = match self.split[..] {
            [only] if self.fetched[only].kind == Kind::Integer => names[0].to_owned(),
            _ => self.engine.hash_of(&names),
        };
        Filter(vec![format!("COALESCE(({number} % {shards} + {shards}) % {shards}, 0) = {shard}").into()])
    }

    fn compare(&self, part: &KeyPart, operator: &str, value: &OwnedValue) -> Sql {
        let name = &self.expressions[part.column];
        match value.value() {
            Value::Null => format!("{name} IS NULL").into(),
            _ => {
                let parameter = self.engine.typed_parameter(&self.fetched[part.value]);
                Sql { text: format!("{name} {operator} {parameter}"), params: vec![value.clone()] }
            }
        }
    }

    /// The rows after `key`, or else those up to and including it. For keys without NULLs, in one direction.
    fn beyond(&self, key: &Key, after: bool) -> Sql {
        let operator = match (after, self.key[0].descending) {
            (true, false) => ">",
            (true, true) => "<",
            (false, false) => "<=",
            (false, true) => ">=",
        };
        if let [part] = &self.key[..] {
            let bound = self.compare(part, operator, &key[0]);
            return if self.query.is_some() { Sql { text: self.engine.preferred(bound.text), ..bound } } else { bound };
        }
        if self.engine.capabilities().seeks_by_tuple {
            let names: Vec<_> = self.key.iter().map(|part| self.expressions[part.column].as_str()).collect();
            let parameters = vec![self.engine.parameter(); key.len()];
            return Sql {
                text: format!("({}) {operator} ({})", names.join(", "), parameters.join(", ")),
                params: key.clone(),
            };
        }
        let equal = (!after).then(|| Sql::join(self.equal_parts(key, key.len()), " AND "));
        let any = Sql::join(self.steps_after(key, !after).into_iter().chain(equal), " OR ");
        Sql { text: format!("({})", any.text), ..any }
    }

    fn equal_parts(&self, key: &Key, parts: usize) -> impl Iterator<Item = Sql> {
        self.key.iter().zip(key).take(parts).map(|(part, value)| self.compare(part, "=", value))
    }

    /// The rows after `key` as conditions that follow one another, each a single seek: `a = ? AND b > ?`, then `a > ?`.
    fn steps_after(&self, key: &Key, reversed: bool) -> Vec<Sql> {
        let mut steps = Vec::new();
        for (index, (part, value)) in self.key.iter().zip(key).enumerate().rev() {
            let descending = part.descending != reversed;
            let nulls_first = self.engine.capabilities().nulls_sort_first != descending;
            let is_null = value.value() == Value::Null;
            let onward = [
                (!is_null).then(|| self.compare(part, if descending { "<" } else { ">" }, value)),
                (!is_null && part.nullable && !nulls_first).then(|| self.compare(part, "", &OwnedValue::Null)),
                (is_null && nulls_first).then(|| format!("{} IS NOT NULL", self.expressions[part.column]).into()),
            ];
            steps.extend(
                onward.into_iter().flatten().map(|last| Sql::join(self.equal_parts(key, index).chain([last]), " AND ")),
            );
        }
        steps
    }
}
