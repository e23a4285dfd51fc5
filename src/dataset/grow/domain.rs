//! Columns that references join. They hold the same values, so each copy of the rows must shift them all alike.

use std::collections::{BTreeSet, HashMap};

use rowgauge_io::db::growing::Holds;
use rowgauge_io::error::Result;

use super::references::{Link, folded};
use super::template::{ColumnId, Template};

/// What new values can be made like the old ones.
#[derive(Clone, Copy, PartialEq)]
pub enum Sort {
    Number,
    /// A UUID or a digest, as text.
    Hex,
    Bytes,
    Text,
    Date,
    Timestamp,
}

pub struct Domain {
    pub columns: Vec<ColumnId>,
    /// None if it cannot be shifted.
    pub sort: Option<Sort>,
    /// The values that are shifted, in order.
    pub values: Vec<Box<str>>,
    /// The others: references to no row, such as a 0 for none. They stay references to no row.
    pub orphans: BTreeSet<Box<str>>,
    ranks: HashMap<Box<str>, usize>,
}

pub fn whole_part(number: &str) -> Option<i128> {
    number.parse().ok().or_else(|| number.parse::<f64>().ok().filter(|n| n.is_finite()).map(|n| n.floor() as i128))
}

pub fn day(moment: &str) -> Option<jiff::civil::Date> {
    moment.get(..10)?.parse().ok()
}

fn is_hex(text: &str) -> bool {
    const DIGITS_OF_A_UUID: usize = 32;
    let bytes = text.as_bytes();
    bytes.len() >= DIGITS_OF_A_UUID
        && bytes
            .iter()
            .enumerate()
            .all(|(at, byte)| byte.is_ascii_hexdigit() || *byte == b'-' && (8..bytes.len() - 8).contains(&at))
}

/// The columns that are joined to `column`, and itself.
pub fn joined(template: &Template, links: &[Link], column: ColumnId) -> Vec<ColumnId> {
    let tables = &template.schema.tables;
    let (mut columns, mut next) = (vec![column], 0);
    while let Some(&own) = columns.get(next) {
        let is_near = |link: &&Link| [link.reference.child, link.reference.parent].contains(&own.0);
        let pairs = links.iter().filter(is_near).flat_map(|link| link.child_columns().zip(link.parent_columns()));
        let referred = pairs.flat_map(|(one, other)| [(one, other), (other, one)]).filter(|pair| pair.0 == own);
        let kin = template.schema.heirs.iter().flat_map(|&(one, other)| [(one, other), (other, one)]);
        let inherited = kin.filter(|pair| pair.0 == own.0);
        let inherited = inherited.filter_map(|(_, at)| Some((at, tables[at].column(&template.column(own).name)?)));
        for other in referred.map(|pair| pair.1).chain(inherited) {
            if !columns.contains(&other) {
                columns.push(other);
            }
        }
        next += 1;
    }
    columns
}

/// SQLite's values tell more than its declared types.
fn sort_of(template: &Template, columns: &[ColumnId]) -> Result<Option<Sort>> {
    const LEAST_BYTES: usize = 8;
    let any = |test: fn(Holds) -> bool| columns.iter().any(|&id| test(template.column(id).holds));
    let values = columns.iter().map(|&id| template.values(id)).collect::<Result<Vec<_>>>()?;
    let all = |test: &dyn Fn(&str) -> bool| values.iter().flat_map(|values| values.present()).all(test);
    Ok(if any(|holds| holds == Holds::Fixed) {
        None
    } else if values.iter().any(|values| values.has_bytes) {
        all(&|hex| hex.len() >= 2 * LEAST_BYTES && hex.bytes().all(|byte| byte.is_ascii_hexdigit()))
            .then_some(Sort::Bytes)
    } else if all(&is_hex) {
        Some(Sort::Hex)
    } else if any(|holds| !matches!(holds, Holds::Text(_))) && all(&|value| whole_part(value).is_some()) {
        Some(Sort::Number)
    } else if all(&|value| day(value).is_some()) && all(&|value| value.len() == 10) {
        Some(Sort::Date)
    } else if all(&|value| day(value).is_some()) && any(|holds| matches!(holds, Holds::Timestamp | Holds::Date)) {
        Some(Sort::Timestamp)
    } else {
        Some(Sort::Text)
    })
}

impl Domain {
    pub fn new(template: &Template, links: &[Link], mut columns: Vec<ColumnId>) -> Result<Domain> {
        let refers = |id: ColumnId| links.iter().flat_map(Link::child_columns).any(|other| other == id);
        // A reference may spell its parent's value otherwise, so the parents come first.
        columns.sort_by_cached_key(|&id| (refers(id), id));
        let sort = sort_of(template, &columns)?;
        let (mut own, mut orphans) = (BTreeSet::new(), BTreeSet::new());
        let (mut spellings, mut loose) = (HashMap::new(), None);
        for &id in &columns {
            let is_reference = refers(id);
            let is_key = template.schema.tables[id.0].keys.iter().any(|key| key.columns.contains(&id.1))
                || links.iter().flat_map(Link::parent_columns).any(|other| other == id);
            for value in template.values(id)?.present() {
                if !is_reference || own.contains(value) {
                    own.insert(value);
                    continue;
                }
                let all = || own.iter().map(|&value| (folded(value), value)).collect::<HashMap<_, _>>();
                match loose.get_or_insert_with(all).get(&folded(value)) {
                    Some(&parent) => _ = spellings.insert(value, parent),
                    None if is_key => _ = own.insert(value),
                    None => _ = orphans.insert(value),
                }
            }
        }
        let orphans = orphans.difference(&own).map(|&value| value.into()).collect();
        let mut values: Vec<Box<str>> = own.into_iter().map(Into::into).collect();
        if sort == Some(Sort::Number) {
            values.sort_by_cached_key(|value| whole_part(value));
        }
        let mut ranks: HashMap<_, _> = values.iter().cloned().zip(0..).collect();
        for (spelling, parent) in spellings {
            ranks.insert(spelling.into(), ranks[parent]);
        }
        Ok(Domain { columns, sort, values, orphans, ranks })
    }

    /// The place of a value among those that are shifted.
    pub fn rank(&self, value: &str) -> Option<usize> {
        self.ranks.get(value).copied()
    }

    /// Every value of the source, which no new one may equal.
    pub fn taken(&self) -> impl Iterator<Item = &str> {
        self.values.iter().chain(&self.orphans).map(|value| &**value)
    }
}
