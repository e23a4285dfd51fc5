//! Decides which tables grow, and which columns are shifted so that no copy of a row clashes with another.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

use rowgauge_io::db::growing::{Holds, UniqueKey};
use rowgauge_io::error::{Result, refuse};

use super::domain::{self, Domain, Sort};
use super::references::{self, Link};
use super::template::{ColumnId, Template};
use super::{Options, guess, polymorphic};

pub struct Plan {
    /// The table whose rows the size counts.
    pub main: usize,
    /// For each table. An empty one does not.
    pub grows: Vec<bool>,
    pub links: Vec<Link>,
    pub shifted: Vec<Domain>,
    /// Columns of numbers that are named like references, and that keep the source's values in every copy.
    pub unfollowed: Vec<ColumnId>,
}

/// What the user has said of each table: that it grows, that it stays, or nothing.
fn wishes(template: &Template, options: &Options) -> Result<Vec<Option<bool>>> {
    let mut wishes = vec![None; template.schema.tables.len()];
    for name in &options.keep {
        wishes[template.find_table(name).map_err(|error| error.at("--keep"))?] = Some(false);
    }
    let growing = options.multiply.iter().map(|name| ("--multiply", name));
    for (option, name) in growing.chain(options.table.iter().map(|name| ("--table", name))) {
        let at = template.find_table(name).map_err(|error| error.at(option))?;
        if wishes[at] == Some(false) {
            refuse!("`{name}` cannot both stay and grow; take it out of --keep or of {option}");
        } else if template.rows(at) == 0 {
            refuse!("`{name}` is empty, so there is nothing to multiply; put some typical rows into it first");
        }
        wishes[at] = Some(true);
    }
    Ok(wishes)
}

/// The largest that grows, and of those a framework's log only if there is no other.
fn largest(template: &Template, grows: &[bool]) -> Result<usize> {
    let tables = (0..grows.len()).filter(|&at| grows[at]);
    match tables.min_by_key(|&at| (guess::is_log(template.name(at)), Reverse(template.rows(at)))) {
        Some(at) => Ok(at),
        None if grows.is_empty() => refuse!("the source has no tables; run your migrations and add some typical rows"),
        None => refuse!(
            "the source has no rows to multiply: its tables are empty or stay as they are. \
             Put some typical rows into it first, or name a table with --table"
        ),
    }
}

impl Plan {
    pub fn new(template: &Template, options: &Options) -> Result<Plan> {
        let (links, unexplained) = references::all(template, &options.references)?;
        let mut plan = Plan::with_links(template, options, links)?;
        let polymorphic = polymorphic::all(template, &plan.links, &plan.grows, &unexplained)?;
        // A guess must not stop a table from growing.
        if !polymorphic.is_empty()
            && let Ok(fuller) = Plan::with_links(template, options, [plan.links.clone(), polymorphic].concat())
            && fuller.grows.iter().zip(&plan.grows).all(|(now, before)| now >= before)
        {
            plan = fuller;
        }
        for id in unexplained.into_iter().filter(|id| plan.grows[id.0] && !guess::is_log(template.name(id.0))) {
            if matches!(template.column(id).holds, Holds::Number(_))
                && plan.domain_of(id).is_none()
                && template.values(id)?.present().next().is_some()
            {
                plan.unfollowed.push(id);
            }
        }
        Ok(plan)
    }

    fn with_links(template: &Template, options: &Options, links: Vec<Link>) -> Result<Plan> {
        let mut wishes = wishes(template, options)?;
        let mut domains = Domains::of_keys(template, &links)?;
        let guessed = |wishes: &[Option<bool>]| -> Vec<bool> {
            let kept = guess::kept_tables(template, &links, wishes);
            kept.iter().enumerate().map(|(at, kept)| !kept && template.rows(at) > 0).collect()
        };
        let mut grows = guessed(&wishes);
        let shifted = loop {
            let (table, key) = match domains.choose(&grows)? {
                Ok(shifted) => break shifted,
                Err(stuck) => stuck,
            };
            let is_default = options.table.is_none() && largest(template, &grows)? == table;
            let holders = domains.kept_parents(table, key, &grows);
            let released = holders.iter().find(|&&parent| wishes[parent].is_none() && template.rows(parent) > 0);
            match (wishes[table], released, holders.first()) {
                // Such as a table that joins two look-up tables.
                (None, ..) if !is_default || holders.len() != 1 || released.is_none() => grows[table] = false,
                (_, Some(&parent), _) => {
                    wishes[parent] = Some(true);
                    grows = guessed(&wishes);
                }
                (.., holder) => refuse!(
                    "`{}` cannot grow, since copies of its rows would clash in its unique key `{}`: {}",
                    template.name(table),
                    key.name,
                    match holder {
                        Some(&parent) =>
                            format!("that refers to `{}`, so take it out of --keep", template.name(parent)),
                        None => "no column of that can take new values. Name another table with --table".into(),
                    }
                ),
            }
        };
        let main =
            options.table.as_ref().map_or_else(|| largest(template, &grows), |name| template.find_table(name))?;
        let all = std::mem::take(&mut domains.all).into_iter().enumerate();
        let shifted = all.filter(|(at, _)| shifted.contains(at)).map(|(_, domain)| domain).collect();
        Ok(Plan { main, grows, links, shifted, unfollowed: Vec::new() })
    }

    /// The place in `shifted` of a column's domain.
    pub fn domain_of(&self, column: ColumnId) -> Option<usize> {
        self.shifted.iter().position(|domain| domain.columns.contains(&column)).filter(|_| self.grows[column.0])
    }
}

/// The domains of all the columns of keys.
struct Domains<'a> {
    template: &'a Template,
    links: &'a [Link],
    /// Each with its table, the narrowest first. What is referred to counts as a key, even without an index.
    keys: Vec<(usize, UniqueKey)>,
    all: Vec<Domain>,
    of_column: HashMap<ColumnId, usize>,
}

impl<'a> Domains<'a> {
    fn of_keys(template: &'a Template, links: &'a [Link]) -> Result<Domains<'a>> {
        let tables = template.schema.tables.iter().enumerate();
        let own = tables.flat_map(|(at, table)| table.keys.iter().map(move |key| (at, key.clone())));
        let referred = links.iter().map(|link| {
            let columns = link.reference.parent_columns.clone();
            (link.reference.parent, UniqueKey { name: link.describe(template), columns, skips_nulls: true })
        });
        let mut keys: Vec<_> = own.chain(referred).filter(|&(table, _)| template.rows(table) > 0).collect();
        keys.sort_by_key(|(_, key)| key.columns.len());
        let (mut all, mut of_column) = (Vec::new(), HashMap::new());
        for column in keys.iter().flat_map(|(table, key)| key.columns.iter().map(|&at| (*table, at))) {
            if !of_column.contains_key(&column) {
                let columns = domain::joined(template, links, column);
                of_column.extend(columns.iter().map(|&id| (id, all.len())));
                all.push(Domain::new(template, links, columns)?);
            }
        }
        Ok(Domains { template, links, keys, all, of_column })
    }

    /// The tables that stay, and that growing rows refer to by this domain, which therefore must not shift.
    fn held_by(&self, domain: usize, grows: &[bool]) -> Vec<usize> {
        let holds = |link: &&Link| {
            grows[link.reference.child]
                && !grows[link.reference.parent]
                && link.parents.iter().any(Option::is_some)
                && link.parent_columns().any(|id| self.of_column.get(&id) == Some(&domain))
        };
        self.links.iter().filter(holds).map(|link| link.reference.parent).collect()
    }

    fn kept_parents(&self, table: usize, key: &UniqueKey, grows: &[bool]) -> Vec<usize> {
        let domains = key.columns.iter().map(|&at| self.of_column[&(table, at)]);
        let parents = domains.filter(|&at| self.all[at].sort.is_some()).flat_map(|at| self.held_by(at, grows));
        parents.collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// The lower, the less it would change what the data means, and the less likely it is to run out of values.
    fn harm(&self, domain: usize) -> impl Ord {
        let domain = &self.all[domain];
        let columns = || domain.columns.iter().map(|&id| self.template.column(id));
        (
            columns().any(|column| column.is_checked),
            matches!(domain.sort, Some(Sort::Date | Sort::Timestamp)),
            columns().any(|column| matches!(column.holds, Holds::Number(..0x7fff_ffff) | Holds::Text(..5))),
            Reverse(domain.values.len()),
        )
    }

    /// The domains to shift, or else a table and a key of it that no shift would keep unique.
    fn choose(&self, grows: &[bool]) -> Result<Result<BTreeSet<usize>, (usize, &UniqueKey)>> {
        let mut shifted = BTreeSet::new();
        for (table, key) in self.keys.iter().filter(|(table, _)| grows[*table]) {
            let (mut free, mut never_null, mut always_null) = (Vec::new(), Vec::new(), false);
            for id in key.columns.iter().map(|&at| (*table, at)) {
                let (domain, present) = (self.of_column[&id], self.template.values(id)?.present().count());
                always_null |= present == 0;
                if present > 0 && self.all[domain].sort.is_some() && self.held_by(domain, grows).is_empty() {
                    free.push(domain);
                    never_null.extend((key.skips_nulls || present == self.template.rows(*table)).then_some(domain));
                }
            }
            if always_null && (key.skips_nulls || free.is_empty()) || never_null.iter().any(|at| shifted.contains(at)) {
                continue;
            }
            match never_null.into_iter().min_by_key(|&domain| self.harm(domain)) {
                Some(domain) => _ = shifted.insert(domain),
                None if free.is_empty() => return Ok(Err((*table, key))),
                None => shifted.extend(free),
            }
        }
        Ok(Ok(shifted))
    }
}
