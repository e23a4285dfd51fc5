//! The tables of a source, and all that limits the rows that can be added to them.

use sqlparser::tokenizer::Token;

use crate::db::Engine;

#[derive(Default)]
pub struct Schema {
    pub tables: Vec<SourceTable>,
    pub references: Vec<Reference>,
    /// Pairs of a table and one that inherits its columns.
    pub heirs: Vec<(usize, usize)>,
}

/// A partitioned table is one table.
#[derive(Default)]
pub struct SourceTable {
    /// As a user would write it.
    pub name: String,
    pub quoted: String,
    /// What to select from, for its rows and no other table's.
    pub own_rows: String,
    /// Those that take values.
    pub columns: Vec<SourceColumn>,
    /// The others, each with its expression.
    pub generated: Vec<(String, String)>,
    pub primary_key: Vec<usize>,
    pub keys: Vec<UniqueKey>,
    /// Whether it is a part of an index, which must stay as it is.
    pub is_internal: bool,
}

pub struct SourceColumn {
    pub name: String,
    /// A type that holds its values unchanged.
    pub sql_type: String,
    pub holds: Holds,
    pub nullable: bool,
    /// Whether a CHECK or the bounds of partitions may refuse a new value.
    pub is_checked: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Holds {
    /// With the largest.
    Number(i128),
    /// With the most characters.
    Text(usize),
    Bytes,
    Date,
    Timestamp,
    /// Values that no new ones can be made for, such as an enum's.
    Fixed,
}

/// A unique index or an exclusion constraint. Rows that differ in one of its columns do not clash.
#[derive(Clone)]
pub struct UniqueKey {
    pub name: String,
    pub columns: Vec<usize>,
    /// Whether a row with a NULL in one of them clashes with none.
    pub skips_nulls: bool,
}

#[derive(Clone)]
pub struct Reference {
    pub child: usize,
    pub columns: Vec<usize>,
    pub parent: usize,
    pub parent_columns: Vec<usize>,
    /// Whether the database checks every row against it as the copy is made.
    pub is_validated: bool,
}

impl Holds {
    pub(crate) fn digits(whole_digits: u32) -> Holds {
        Holds::Number(10i128.pow(whole_digits.min(18)) - 1)
    }
}

impl Schema {
    pub(crate) fn position(&self, quoted: &str) -> Option<usize> {
        self.tables.iter().position(|table| table.quoted == quoted)
    }

    /// Passes over one that involves a generated column or a table that is not copied.
    pub(crate) fn add_reference(&mut self, [child, parent]: [&str; 2], pairs: &[[&str; 2]], is_validated: bool) {
        let side = |table: &str, side: usize| {
            let at = self.position(table)?;
            Some((at, pairs.iter().map(|pair| self.tables[at].column(pair[side])).collect::<Option<Vec<_>>>()?))
        };
        let (Some((child, columns)), Some((parent, parent_columns))) = (side(child, 0), side(parent, 1)) else {
            return;
        };
        // Each partition may declare the same one.
        if !self.references.iter().any(|other| (other.child, &other.columns, other.parent) == (child, &columns, parent))
        {
            self.references.push(Reference { child, columns, parent, parent_columns, is_validated });
        }
    }
}

impl SourceTable {
    pub(crate) fn new(name: &str, quoted: &str) -> SourceTable {
        SourceTable { name: name.into(), quoted: quoted.into(), own_rows: quoted.into(), ..SourceTable::default() }
    }

    /// By its exact name, or else in another case.
    pub fn column(&self, name: &str) -> Option<usize> {
        let names = || self.columns.iter().map(|column| &column.name);
        names().position(|own| own == name).or_else(|| names().position(|own| own.eq_ignore_ascii_case(name)))
    }

    /// The columns that an expression rests on, also through generated ones.
    pub(crate) fn columns_in(&self, engine: Engine, expression: &str) -> Vec<usize> {
        let (mut expressions, mut found, mut seen) = (vec![expression], Vec::new(), Vec::new());
        while let Some(expression) = expressions.pop() {
            let tokens = engine.tokens(expression);
            for (at, (token, _)) in tokens.iter().enumerate() {
                let Token::Word(word) = token else { continue };
                let is_call = matches!(tokens.get(at + 1), Some((Token::LParen, _)));
                let is_type = at > 0 && tokens[at - 1].0 == Token::DoubleColon;
                if !is_call && !is_type && !seen.contains(&word.value) {
                    seen.push(word.value.clone());
                    found.extend(self.column(&word.value));
                    let generated = self.generated.iter().filter(|(name, _)| name.eq_ignore_ascii_case(&word.value));
                    expressions.extend(generated.map(|(_, expression)| expression.as_str()));
                }
            }
        }
        found
    }

    /// Each of its `parts` is a quoted column or an expression.
    pub(crate) fn add_key(
        &mut self,
        engine: Engine,
        name: &str,
        parts: &[String],
        is_primary: bool,
        skips_nulls: bool,
    ) {
        let is_plain = |part: &String| self.columns.iter().any(|column| engine.quote(&column.name) == *part);
        let skips_nulls = skips_nulls && parts.iter().all(is_plain);
        let columns: Vec<_> = parts.iter().flat_map(|part| self.columns_in(engine, part)).collect();
        if is_primary {
            self.primary_key.clone_from(&columns);
        }
        self.keys.push(UniqueKey { name: name.into(), columns, skips_nulls });
    }

    pub(crate) fn add_check(&mut self, engine: Engine, expression: &str) {
        self.columns_in(engine, expression).into_iter().for_each(|at| self.columns[at].is_checked = true);
    }

    /// Only the values that the partitions list can be stored.
    pub(crate) fn add_closed_list(&mut self, engine: Engine, expression: &str) {
        self.columns_in(engine, expression).into_iter().for_each(|at| self.columns[at].holds = Holds::Fixed);
    }
}
