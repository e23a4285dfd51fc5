//! Chooses the rows of the last copy, which is cut short so that the table has exactly the size that was asked for.
//!
//! It takes whole families, such as a customer with their orders and those with their lines, spread evenly over the
//! source. A row comes after the rows that it refers to. Only in a cycle may one be missing; that reference is then cut.

use std::collections::BTreeSet;

use super::plan::Plan;
use super::references::Link;
use super::template::Template;

/// With fewer rows than this, a parent's families are too large to keep the share of each value.
const LEAST_FAMILIES: usize = 8;

/// What a cut reference holds instead, in these columns.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cut {
    /// The source's own value, which refers to a row of the first copy.
    Unshifted(Vec<usize>),
    Null(Vec<usize>),
}

/// The rows of one table that are in the partial copy.
#[derive(Default)]
pub struct Part {
    /// For each row, its place in `groups`.
    pub group_of: Vec<Option<u32>>,
    /// The cuts that the rows of a group share.
    pub groups: Vec<Vec<Cut>>,
}

/// A table and one of its rows.
type Row = (usize, usize);

struct Graph<'a> {
    template: &'a Template,
    plan: &'a Plan,
    /// For each table, its references to tables that grow, and how each could be cut.
    references: Vec<Vec<(&'a Link, Option<Cut>)>>,
}

/// A mark for each row of each table.
struct Marks(Vec<Vec<bool>>);

impl Marks {
    fn has(&self, (table, row): Row) -> bool {
        self.0[table][row]
    }

    /// Whether it was not there before.
    fn add(&mut self, (table, row): Row) -> bool {
        !std::mem::replace(&mut self.0[table][row], true)
    }
}

fn cut_of(template: &Template, plan: &Plan, link: &Link, has_whole_copy: bool) -> Option<Cut> {
    let (child, own) = (link.reference.child, link.reference.columns.iter().copied());
    let table = &template.schema.tables[child];
    let is_shared = |at: usize| {
        let others = plan.links.iter().filter(|other| !std::ptr::eq(*other, link)).flat_map(Link::child_columns);
        others.chain(plan.links.iter().flat_map(Link::parent_columns)).any(|id| id == (child, at))
    };
    let keys_of = |at: usize| table.keys.iter().filter(move |key| key.columns.contains(&at));
    let shifted: Vec<_> = own.clone().filter(|&at| plan.domain_of((child, at)).is_some()).collect();
    let takes_null =
        |&at: &usize| table.columns[at].nullable && !is_shared(at) && keys_of(at).all(|key| key.skips_nulls);
    if !plan.grows[child] {
        None
    } else if has_whole_copy && shifted.iter().all(|&at| !is_shared(at) && keys_of(at).next().is_none()) {
        Some(Cut::Unshifted(shifted))
    } else {
        Some(own.filter(takes_null).collect::<Vec<_>>()).filter(|columns| !columns.is_empty()).map(Cut::Null)
    }
}

fn owner_of(owners: &[Option<&Link>], (table, row): Row) -> Option<Row> {
    owners[table].and_then(|link| Some((link.reference.parent, link.parents[row]? as usize)))
}

impl Graph<'_> {
    fn no_marks(&self) -> Marks {
        Marks((0..self.plan.grows.len()).map(|table| vec![false; self.template.rows(table)]).collect())
    }

    fn rows_of(&self, table: usize) -> impl Iterator<Item = Row> + use<> {
        (0..self.template.rows(table)).map(move |row| (table, row))
    }

    /// The rows that it refers to, each with how that reference could be cut.
    fn parents(&self, (table, row): Row) -> impl Iterator<Item = (Row, Option<&Cut>)> {
        let references = self.references[table].iter();
        references
            .filter_map(move |(link, cut)| Some(((link.reference.parent, link.parents[row]? as usize), cut.as_ref())))
    }

    /// For each table, the reference to the parent that its rows belong to: the one with the fewest childless rows.
    fn owners(&self) -> Vec<Option<&Link>> {
        let mut owners: Vec<Option<&Link>> = vec![None; self.references.len()];
        let mut tables: Vec<_> = (0..owners.len()).filter(|&table| self.plan.grows[table]).collect();
        // In a cycle of tables, the smallest is left without an owner.
        tables.sort_by_key(|&table| std::cmp::Reverse(self.template.rows(table)));
        for table in tables {
            let can_own = |link: &&Link| {
                let above = |&parent: &usize| owners[parent].map(|link| link.reference.parent);
                self.template.rows(link.reference.parent) >= LEAST_FAMILIES
                    && link.parents.iter().all(Option::is_some)
                    && std::iter::successors(Some(link.reference.parent), above).all(|parent| parent != table)
            };
            let fit = |link: &&Link| {
                let rows = self.template.rows(link.reference.parent);
                (100 * link.parents.iter().collect::<BTreeSet<_>>().len() / rows, rows)
            };
            owners[table] = self.references[table].iter().map(|(link, _)| *link).filter(can_own).max_by_key(fit);
        }
        owners
    }

    /// Every growing row, each followed by those that belong to it. Any start of this is an even sample of each table.
    fn by_family(&self, owners: &[Option<&Link>]) -> Vec<Row> {
        // Multiples of the golden ratio fall evenly, whatever period the rows have.
        let spread = |&(table, row): &Row| ((row as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15), table);
        let (mut members, mut stack) = (Vec::new(), Vec::new());
        for table in (0..owners.len()).filter(|&table| self.plan.grows[table]) {
            for row in self.rows_of(table) {
                match owner_of(owners, row) {
                    Some(owner) => members.push((owner, row)),
                    None => stack.push(row),
                }
            }
        }
        members.sort_by_key(|(owner, row)| (*owner, spread(row)));
        stack.sort_by_key(|row| std::cmp::Reverse(spread(row)));
        let mut order = Vec::new();
        while let Some(row) = stack.pop() {
            order.push(row);
            let own =
                members.partition_point(|member| member.0 < row)..members.partition_point(|member| member.0 <= row);
            stack.extend(members[own].iter().rev().map(|member| member.1));
        }
        order
    }

    /// The rows in this order, with those that each refers to moved before it.
    fn parents_first(&self, rows: impl IntoIterator<Item = Row>, follows_cuttable: bool) -> Vec<Row> {
        let (mut seen, mut order, mut path) = (self.no_marks(), Vec::new(), Vec::new());
        for start in rows {
            path.extend(seen.add(start).then_some(start));
            while let Some(&row) = path.last() {
                let mut parents = self.parents(row).filter(|(_, cut)| follows_cuttable || cut.is_none());
                match parents.find(|&(parent, _)| seen.add(parent)) {
                    Some((parent, _)) => path.push(parent),
                    None => order.extend(path.pop()),
                }
            }
        }
        order
    }

    /// Chooses a row and the parents that it cannot do without, unless one is of the main table. Returns them.
    fn try_to_add(&self, row: Row, chosen: &mut Marks) -> Vec<Row> {
        let (mut added, mut next) = (Vec::from_iter(chosen.add(row).then_some(row)), 0);
        while let Some(&own) = added.get(next).filter(|own| own.0 != self.plan.main) {
            let needed = self.parents(own).filter(|(_, cut)| cut.is_none()).map(|(parent, _)| parent);
            added.extend(needed.filter(|&parent| chosen.add(parent)));
            next += 1;
        }
        if next < added.len() {
            added.drain(..).for_each(|(table, row)| chosen.0[table][row] = false);
        }
        added
    }

    /// Adds what belongs to the chosen rows of the main table, and every parent that spares a cut.
    fn complete(&self, owners: &[Option<&Link>], families: &[Row], chosen: &mut Marks) {
        let above = |&table: &usize| owners[table].map(|link| link.reference.parent);
        let is_below_main = |table| std::iter::successors(above(&table), above).any(|owner| owner == self.plan.main);
        for &row in families.iter().filter(|row| is_below_main(row.0)) {
            if owner_of(owners, row).is_some_and(|owner| chosen.has(owner)) {
                self.try_to_add(row, chosen);
            }
        }
        let mut waiting: Vec<_> = families.iter().copied().filter(|&row| chosen.has(row)).collect();
        while let Some(row) = waiting.pop() {
            waiting.extend(self.parents(row).flat_map(|(parent, _)| self.try_to_add(parent, chosen)));
        }
    }

    fn part_of(&self, table: usize, chosen: &Marks) -> Part {
        let mut groups = Vec::new();
        let group_of = |row: Row| {
            let missing = self.parents(row).filter(|&(parent, _)| !chosen.has(parent));
            let cuts: Vec<_> = chosen.has(row).then(|| missing.filter_map(|(_, cut)| cut.cloned()).collect())?;
            let known = groups.iter().position(|other| *other == cuts).unwrap_or(groups.len());
            groups.extend((known == groups.len()).then_some(cuts));
            Some(known as u32)
        };
        Part { group_of: self.rows_of(table).map(group_of).collect(), groups }
    }
}

/// Each table's part of a copy that has `main_rows` in the main table. None if those rows need more of that table.
///
/// Without a whole copy before it, it also has the rows that kept tables refer to.
pub fn choose(template: &Template, plan: &Plan, main_rows: usize, has_whole_copy: bool) -> Option<Vec<Part>> {
    let tables = 0..plan.grows.len();
    let references_of = |table: usize| {
        let own = plan.links.iter().filter(|link| link.reference.child == table && plan.grows[link.reference.parent]);
        own.map(|link| (link, cut_of(template, plan, link, has_whole_copy))).collect()
    };
    let graph = Graph { template, plan, references: tables.clone().map(references_of).collect() };
    let kept = tables.clone().filter(|&table| !plan.grows[table] && !has_whole_copy);
    let kept: Vec<_> = kept.flat_map(|table| graph.rows_of(table)).collect();
    let owners = graph.owners();
    let families = graph.by_family(&owners);
    let order = graph.parents_first(kept.iter().chain(&families).copied(), true);
    let mut order =
        graph.parents_first(graph.parents_first(kept.iter().copied(), false).into_iter().chain(order), false);

    let is_main = |row: &Row| row.0 == plan.main;
    let end = order.iter().enumerate().filter(|(_, row)| is_main(row)).nth(main_rows).map(|(at, _)| at);
    order.truncate(end.unwrap_or(order.len()));
    let needed = graph.parents_first(order.iter().copied().filter(is_main).chain(kept), false);
    if needed.iter().copied().filter(is_main).count() > main_rows {
        return None;
    }
    let mut chosen = graph.no_marks();
    order.iter().chain(&needed).for_each(|&row| _ = chosen.add(row));
    // The end may have split a cycle that cannot be cut.
    let is_broken = |chosen: &Marks, row| graph.parents(row).any(|(parent, cut)| cut.is_none() && !chosen.has(parent));
    loop {
        let broken: Vec<_> = order.iter().filter(|&&row| chosen.has(row) && is_broken(&chosen, row)).collect();
        if broken.is_empty() {
            graph.complete(&owners, &families, &mut chosen);
            return Some(tables.map(|table| graph.part_of(table, &chosen)).collect());
        }
        broken.into_iter().for_each(|&(table, row)| chosen.0[table][row] = false);
    }
}
