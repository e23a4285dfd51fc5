//! The references between the source's rows: its foreign keys, those that the user declares, and those that are guessed.

use std::collections::HashMap;

use rowgauge_io::db::growing::Reference;
use rowgauge_io::error::{Result, refuse, unknown};

use super::guess;
use super::template::{ColumnId, Template};

/// The share of a column's values that must be keys of the table that its name suggests.
const LEAST_SHARE_FOUND: f64 = 0.8;

/// A reference, followed through the rows.
#[derive(Clone)]
pub struct Link {
    pub reference: Reference,
    pub is_guess: bool,
    /// For each of the child's rows, the parent's row.
    pub parents: Vec<Option<u32>>,
    /// The rows that name a parent, and none in exactly its spelling.
    pub inexact_rows: u64,
}

/// Equal for values that a collation or a numeric type may take as equal.
pub fn folded(value: &str) -> String {
    let whole = value.split_once('.').filter(|(_, fraction)| fraction.bytes().all(|digit| digit == b'0'));
    whole.map_or(value, |(whole, _)| whole).trim_end().to_lowercase()
}

/// Each row's values in these columns, unless one is NULL.
fn tuples<'a>(template: &'a Template, table: usize, columns: &[usize]) -> Result<Vec<Option<Vec<&'a str>>>> {
    let columns = columns.iter().map(|&at| template.values((table, at))).collect::<Result<Vec<_>>>()?;
    let of_row = |row: usize| columns.iter().map(|values| values.of_rows[row].as_deref()).collect();
    Ok((0..template.rows(table)).map(of_row).collect())
}

impl Link {
    pub fn follow(template: &Template, reference: Reference, is_guess: bool) -> Result<Link> {
        let keys = tuples(template, reference.parent, &reference.parent_columns)?;
        let numbered = || keys.iter().zip(0u32..).filter_map(|(key, row)| Some((key.as_ref()?, row)));
        let fold = |key: &[&str]| key.iter().map(|value| folded(value)).collect::<Vec<_>>();
        let exact: HashMap<_, _> = numbered().collect();
        let (mut loose, mut inexact_rows) = (None, 0);
        let parent_of = |key: Option<Vec<&str>>| {
            let key = key?;
            exact.get(&key).copied().or_else(|| {
                inexact_rows += 1;
                let all = || numbered().map(|(key, row)| (fold(key), row)).collect::<HashMap<_, _>>();
                loose.get_or_insert_with(all).get(&fold(&key)).copied()
            })
        };
        let parents = tuples(template, reference.child, &reference.columns)?.into_iter().map(parent_of).collect();
        Ok(Link { reference, is_guess, parents, inexact_rows })
    }

    pub fn child_columns(&self) -> impl Iterator<Item = ColumnId> {
        self.reference.columns.iter().map(|&at| (self.reference.child, at))
    }

    pub fn parent_columns(&self) -> impl Iterator<Item = ColumnId> {
        self.reference.parent_columns.iter().map(|&at| (self.reference.parent, at))
    }

    /// As `--reference` takes it.
    pub fn describe(&self, template: &Template) -> String {
        let side = |table, columns: &[usize]| {
            let names: Vec<_> = columns.iter().map(|&at| template.column((table, at)).name.as_str()).collect();
            format!("{}.{}", template.name(table), names.join(","))
        };
        let Reference { child, columns, parent, parent_columns, .. } = &self.reference;
        format!("{}={}", side(*child, columns), side(*parent, parent_columns))
    }

    /// Zero and less often stand for none, and say nothing against a guess.
    fn is_borne_out(&self, template: &Template) -> Result<bool> {
        let values = template.values((self.reference.child, self.reference.columns[0]))?;
        let named = values.present().filter(|value| !value.parse().is_ok_and(|number: i64| number <= 0)).count();
        let found = self.parents.iter().flatten().count();
        Ok(found > 0 && found as f64 >= LEAST_SHARE_FOUND * named as f64)
    }
}

/// Reads `TABLE.COLUMN,COLUMN`. A table alone stands for its primary key.
fn parse_side(template: &Template, text: &str) -> Result<(usize, Vec<usize>)> {
    let (table, names) = match (template.find_table(text), text.rsplit_once('.')) {
        (Err(_), Some((table, names))) => (template.find_table(table)?, names),
        (table, _) => return table.map(|at| (at, template.schema.tables[at].primary_key.clone())),
    };
    let own = &template.schema.tables[table];
    let known = || own.columns.iter().map(|column| &column.name);
    let find = |name: &str| own.column(name.trim()).ok_or_else(|| unknown("column", name.trim(), known()));
    Ok((table, names.split(',').map(find).collect::<Result<_>>()?))
}

/// Also returns the columns that are named like a reference, and that nothing explains.
pub fn all(template: &Template, declared: &[String]) -> Result<(Vec<Link>, Vec<ColumnId>)> {
    let follow = |reference: &Reference| Link::follow(template, reference.clone(), false);
    let mut links = template.schema.references.iter().map(follow).collect::<Result<Vec<_>>>()?;
    let mut explained: Vec<_> = links.iter().flat_map(Link::child_columns).collect();
    for text in declared {
        let Some((from, to)) = text.split_once('=') else {
            refuse!("`{text}` is no reference; write it like orders.buyer=customers.id");
        };
        let side = |side| parse_side(template, side).map_err(|error| error.at("--reference"));
        let (child, columns) = side(from)?;
        explained.extend(columns.iter().map(|&at| (child, at)));
        if to.trim() == "none" {
            continue;
        }
        let (parent, parent_columns) = side(to)?;
        if columns.is_empty() || columns.len() != parent_columns.len() {
            refuse!("--reference {text} needs as many columns on one side as on the other");
        }
        let link = follow(&Reference { child, columns, parent, parent_columns, is_validated: false })?;
        if link.inexact_rows > 0 && link.parents.iter().all(Option::is_none) {
            refuse!(
                "--reference {text}: no row of `{}` refers to one of `{}` that way",
                template.name(child),
                template.name(parent)
            );
        }
        links.push(link);
    }
    let mut unexplained = Vec::new();
    for (child, table) in template.schema.tables.iter().enumerate().filter(|&(at, _)| template.rows(at) > 0) {
        'columns: for at in (0..table.columns.len()).filter(|&at| !explained.contains(&(child, at))) {
            for parent in guess::parents_by_name(&template.schema, (child, at)) {
                let parent_columns = template.schema.tables[parent].primary_key.clone();
                let reference = Reference { child, columns: vec![at], parent, parent_columns, is_validated: false };
                let link = Link::follow(template, reference, true)?;
                if link.is_borne_out(template)? {
                    links.push(link);
                    continue 'columns;
                }
            }
            if guess::plain(&table.columns[at].name).ends_with("_id") && table.primary_key != [at] {
                unexplained.push((child, at));
            }
        }
    }
    Ok((links, unexplained))
}
