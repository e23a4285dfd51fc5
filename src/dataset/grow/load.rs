//! Fills an empty database to one size. Each table's rows are sent once, and the database multiplies them.

use std::cell::RefCell;
use std::ops::Range;

use rowgauge_io::db::growing::{Holds, refusal};
use rowgauge_io::db::{Db, Engine};
use rowgauge_io::error::{Error, Result, refuse};
use rowgauge_io::interrupt;
use rowgauge_io::row::Value;
use rowgauge_io::row::page::Page;
use rowgauge_io::text::units;

use super::partial::{self, Cut, Part};
use super::plan::Plan;
use super::references::Link;
use super::shift::{Inputs, Shift};
use super::template::Template;

/// Temporary tables: one table's rows, and the numbers from 0 up.
const ROWS: &str = "rowgauge_rows";
const NUMBERS: &str = "rowgauge_numbers";
const COPIES_PER_STATEMENT: u64 = 1000;
/// Often enough to show progress.
const ROWS_PER_STATEMENT: u64 = 100_000;
/// Every database takes this many parameters.
const VALUES_PER_BATCH: usize = 10_000;
/// What a row takes in a database besides its values, and in its indexes.
const ROW_OVERHEAD_BYTES: u64 = 40;

pub struct Load<'a> {
    template: &'a Template,
    plan: &'a Plan,
    size: u64,
    /// Copy 0 is the source's own rows. The partial copy, if any, has this number.
    whole_copies: u64,
    /// For each table, if there is a partial copy.
    parts: Vec<Part>,
    /// For each of the plan's domains, the shifts that have room. Empty where no copy is shifted.
    shifts: Vec<Vec<Shift>>,
    /// The place among those of the one in use.
    chosen: Vec<usize>,
}

/// The rows of one statement.
struct Copies<'a> {
    numbers: Range<u64>,
    /// Only this group of the partial copy, with its cuts.
    group: Option<(usize, &'a [Cut])>,
}

impl<'a> Load<'a> {
    pub fn new(template: &'a Template, plan: &'a Plan, size: u64) -> Result<Load<'a>> {
        let (name, own) = (template.name(plan.main), template.rows(plan.main) as u64);
        let (whole_copies, new_copies) = (size / own, size.div_ceil(own).saturating_sub(1));
        let mut shifts = Vec::new();
        for domain in plan.shifted.iter().filter(|_| new_copies > 0) {
            let room = |&id: &_| match template.column(id).holds {
                Holds::Number(most) => most,
                Holds::Text(length) => length as i128,
                _ => i128::MAX,
            };
            let columns = domain.columns.iter().copied().filter(|id| plan.grows[id.0]);
            let narrowest = columns.min_by_key(room).expect("a table that grows has it");
            let with_room = |copies| Shift::all_for(domain, template.column(narrowest).holds, copies);
            let found = with_room(new_copies);
            if found.is_empty() {
                let (mut fits, mut too_many) = (0, new_copies);
                while too_many - fits > 1 {
                    let middle = fits.midpoint(too_many);
                    *if with_room(middle).is_empty() { &mut too_many } else { &mut fits } = middle;
                }
                let owner = domain.columns[0].0;
                refuse!(
                    "the key `{}` is too narrow for {} in `{name}`: it runs out of values after {}. \
                     Widen it in the source, as production would have to, or ask for fewer rows{}",
                    template.column_name(narrowest),
                    units::exact_rows(size),
                    units::exact((fits + 1) * own),
                    if owner == plan.main {
                        String::new()
                    } else {
                        format!(", or add --keep {}", template.name(owner))
                    },
                );
            }
            shifts.push(found);
        }
        let parts = match (size % own) as usize {
            0 => Some(Vec::new()),
            rest => partial::choose(template, plan, rest, whole_copies > 0),
        };
        let Some(parts) = parts else {
            refuse!(
                "`{name}` cannot have exactly {}, since references that cannot be cut tie its rows together; \
                 ask for a multiple of {own}",
                units::exact_rows(size)
            );
        };
        Ok(Load { template, plan, size, whole_copies, parts, chosen: vec![0; shifts.len()], shifts })
    }

    fn rows(&self, table: usize) -> u64 {
        self.statements(table).map(|copies| self.rows_of(table, &copies)).sum()
    }

    fn rows_of(&self, table: usize, copies: &Copies) -> u64 {
        match copies.group {
            Some((group, _)) => {
                self.parts[table].group_of.iter().filter(|own| **own == Some(group as u32)).count() as u64
            }
            None => (copies.numbers.end - copies.numbers.start) * self.template.rows(table) as u64,
        }
    }

    pub fn total_rows(&self) -> u64 {
        (0..self.plan.grows.len()).map(|table| self.rows(table)).sum()
    }

    pub fn bytes(&self) -> u64 {
        let of_table = |(file, &grows): (&rowgauge_io::db::growing::RowFile, &bool)| {
            let once = (file.bytes + ROW_OVERHEAD_BYTES * file.rows as u64) as f64;
            once * if grows { self.size as f64 / self.template.rows(self.plan.main) as f64 } else { 1.0 }
        };
        self.template.files.iter().zip(&self.plan.grows).map(of_table).sum::<f64>() as u64
    }

    /// The copies that make up a table, a statement's worth at a time.
    fn statements(&self, table: usize) -> impl Iterator<Item = Copies<'_>> {
        let (rows, grows) = (self.template.rows(table) as u64, self.plan.grows[table]);
        let whole = if grows { self.whole_copies } else { rows.min(1) };
        let step = (ROWS_PER_STATEMENT / rows.max(1)).clamp(1, COPIES_PER_STATEMENT);
        let shifted = (1..whole).step_by(step as usize).map(move |first| first..whole.min(first + step));
        let groups =
            self.parts.get(table).filter(|_| grows).into_iter().flat_map(|part| part.groups.iter().enumerate());
        (whole > 0)
            .then_some(0..1)
            .into_iter()
            .chain(shifted)
            .map(|numbers| Copies { numbers, group: None })
            .chain(groups.map(move |(at, cuts)| Copies { numbers: whole..whole + 1, group: Some((at, cuts)) }))
    }

    /// A table's shifted columns, each with the place of its domain.
    fn shifted_columns(&self, table: usize) -> Vec<(usize, usize)> {
        let columns = (0..self.template.schema.tables[table].columns.len()).filter(|_| !self.shifts.is_empty());
        columns.filter_map(|at| Some((at, self.plan.domain_of((table, at))?))).collect()
    }

    fn shift(&self, domain: usize) -> &Shift {
        &self.shifts[domain][self.chosen[domain]]
    }

    /// Sends a table's rows. Each has its group in the partial copy, and a rank, head and tail for each shifted column.
    fn stage(&self, db: &Db, table: usize) -> Result<()> {
        let (engine, columns, shifted) =
            (db.engine(), &self.template.schema.tables[table].columns, self.shifted_columns(table));
        let own = columns.iter().enumerate().map(|(at, column)| format!("v{at} {}", column.sql_type));
        let added =
            shifted.iter().map(|(at, _)| format!("rank{at} BIGINT, head{at} {0}, tail{at} {0}", engine.any_text()));
        let definition = own.chain(["part BIGINT".into()]).chain(added).collect::<Vec<_>>().join(", ");
        db.run(&format!("CREATE TEMPORARY TABLE {ROWS} ({definition})"))?;

        let (width, mut page, mut number) = (columns.len() + 1 + 3 * shifted.len(), Page::default(), 0);
        let send = |page: &mut Page| {
            let values: Vec<_> = (0..page.len()).flat_map(|row| page.row(row)).collect();
            engine.add_rows(db, ROWS, width, &values).map(|()| page.clear())
        };
        self.template.files[table].read(&mut |row| {
            row.iter().for_each(|&value| page.push_value(value));
            page.push_value(self.parts.get(table).and_then(|part| part.group_of[number]).map(i64::from).into());
            for &(at, domain) in &shifted {
                let (value, own) = (&self.template.values((table, at))?.of_rows[number], &self.plan.shifted[domain]);
                let rank = value.as_deref().and_then(|value| own.rank(value));
                let ends = rank.map(|rank| self.shift(domain).head_and_tail(&own.values[rank]));
                page.push_value(rank.map(|rank| rank as i64).into());
                (0..2).for_each(|end| page.push_value(ends.as_ref().map(|ends| &ends[end]).into()));
            }
            page.end_row(width);
            number += 1;
            let is_due = page.is_full(VALUES_PER_BATCH / width) || number == self.template.rows(table);
            if is_due { send(&mut page) } else { Ok(()) }
        })
    }

    fn insert(&self, engine: Engine, table: usize, Copies { numbers, group }: &Copies) -> String {
        let (own, first) = (&self.template.schema.tables[table], numbers.start);
        let mut values: Vec<_> = (0..own.columns.len()).map(|at| format!("s.v{at}")).collect();
        for (at, domain) in self.shifted_columns(table).into_iter().filter(|_| first > 0) {
            let inputs = Inputs {
                copy: format!("(c.n + {first})"),
                serial: format!("((c.n + {}) * {} + s.rank{at})", first - 1, self.plan.shifted[domain].values.len()),
                head: format!("s.head{at}"),
                tail: format!("s.tail{at}"),
            };
            let new = engine.converted(self.shift(domain).sql(engine, inputs), &own.columns[at]);
            values[at] =
                if self.plan.shifted[domain].orphans.is_empty() { new } else { format!("COALESCE({new}, s.v{at})") };
        }
        for cut in group.iter().flat_map(|(_, cuts)| *cuts) {
            match cut {
                Cut::Unshifted(columns) => columns.iter().for_each(|&at| values[at] = format!("s.v{at}")),
                Cut::Null(columns) => columns.iter().for_each(|&at| values[at] = "NULL".into()),
            }
        }
        format!(
            "{} SELECT {} FROM {} WHERE c.n < {}{}",
            engine.insert_into(&own.quoted, &engine.quote_all(own.columns.iter().map(|column| &column.name))),
            values.join(", "),
            engine.each_for_each(NUMBERS, ROWS),
            numbers.end - first,
            group.map(|(at, _)| format!(" AND s.part = {at}")).unwrap_or_default(),
        )
    }

    /// Why a table's CHECKs or partitions refuse the last of its copies, if they do.
    fn try_last_copies(&self, db: &Db, table: usize) -> Result<Option<Error>> {
        self.stage(db, table)?;
        let last_whole =
            (self.whole_copies > 1).then(|| Copies { numbers: self.whole_copies - 1..self.whole_copies, group: None });
        let mut last = last_whole.into_iter().chain(self.statements(table).filter(|copies| copies.group.is_some()));
        let own = &self.template.schema.tables[table];
        let refused = last.find_map(|copies| refusal(db, own, &self.insert(db.engine(), table, &copies)).transpose());
        refused.transpose().and_then(|refused| db.run(&format!("DROP TABLE {ROWS}")).map(|()| refused))
    }

    /// Moves on to the first shifts that a table's constraints accept. It is better to hear of none now than at the end.
    fn satisfy_checks(&mut self, db: &Db, table: usize) -> Result<()> {
        let mut checked = self.shifted_columns(table);
        checked.retain(|&(at, _)| self.template.column((table, at)).is_checked);
        let start = self.chosen.clone();
        while !checked.is_empty()
            && let Some(error) = self.try_last_copies(db, table)?
        {
            let Some(next) = checked.iter().position(|&(_, at)| self.chosen[at] + 1 < self.shifts[at].len()) else {
                let names: Vec<_> = checked.iter().map(|&(at, _)| self.template.column_name((table, at))).collect();
                refuse!(
                    "a CHECK or the partitions leave `{}` too few values for {} in `{}`: {}. \
                     Widen the CHECK or add a last partition without a bound in the source, or ask for fewer rows, \
                     or --keep the table that owns those values",
                    names.join("`, `"),
                    units::exact_rows(self.size),
                    self.template.name(self.plan.main),
                    error.to_string().trim_end_matches('.'),
                );
            };
            checked[..next].iter().for_each(|&(_, at)| self.chosen[at] = start[at]);
            self.chosen[checked[next].1] += 1;
        }
        Ok(())
    }

    fn load(&mut self, db: &Db, progress: &mut dyn FnMut(f64)) -> Result<()> {
        db.run(&format!("CREATE TEMPORARY TABLE {NUMBERS} (n BIGINT)"))?;
        let numbers: Vec<_> = (0..COPIES_PER_STATEMENT as i64).map(Value::Int).collect();
        db.engine().add_rows(db, NUMBERS, 1, &numbers)?;
        let tables: Vec<_> = (0..self.plan.grows.len()).filter(|&table| self.template.rows(table) > 0).collect();
        tables.iter().try_for_each(|&table| self.satisfy_checks(db, table))?;
        let (mut done, total) = (0, self.total_rows());
        for table in tables {
            let mut fill = || {
                self.stage(db, table)?;
                for copies in self.statements(table) {
                    interrupt::check()?;
                    let (stored, due) =
                        (db.execute(&self.insert(db.engine(), table, &copies), &[])?, self.rows_of(table, &copies));
                    if stored != due {
                        return Err(Error::unavailable(format!("it stored {stored} of {due} rows")));
                    }
                    done += stored;
                    progress(done as f64 / total as f64);
                }
                db.run(&format!("DROP TABLE {ROWS}"))
            };
            fill().map_err(|error| error.at(format_args!("growing `{}`", self.template.name(table))))?;
        }
        db.run(&format!("DROP TABLE {NUMBERS}"))
    }

    /// Fails if more rows lack their parent than the source's own would account for.
    fn prove(&self, db: &Db, link: &Link) -> Result<()> {
        let (tables, reference) = (&self.template.schema.tables, &link.reference);
        let named = |alias: &str, id| format!("{alias}.{}", db.engine().quote(&self.template.column(id).name));
        // Without a foreign key, text may refer to a number or a UUID.
        let pair = |(parent, child)| {
            let ([one, other], names) =
                ([parent, child].map(|id| self.template.column(id)), (named("p", parent), named("c", child)));
            if one.sql_type != other.sql_type
                && [one, other].iter().any(|column| matches!(column.holds, Holds::Text(_)))
            {
                (db.engine().comparable(names.0), db.engine().comparable(names.1))
            } else {
                names
            }
        };
        let pairs: Vec<_> = link.parent_columns().zip(link.child_columns()).map(pair).collect();
        let all = |each: fn(&(String, String)) -> String| pairs.iter().map(each).collect::<Vec<_>>().join(" AND ");
        let orphans = format!(
            "SELECT count(*) FROM {} c LEFT JOIN {} p ON {} WHERE {} IS NULL AND {}",
            tables[reference.child].own_rows,
            tables[reference.parent].own_rows,
            all(|(parent, child)| format!("{parent} = {child}")),
            pairs[0].0,
            all(|(_, child)| format!("{child} IS NOT NULL")),
        );
        let copies = if self.plan.grows[reference.child] {
            self.size.div_ceil(self.template.rows(self.plan.main) as u64)
        } else {
            1
        };
        match db.number(&orphans, &[])?.unwrap_or(0).unsigned_abs() {
            found if found <= link.inexact_rows * copies => Ok(()),
            found => Err(Error::unavailable(format!(
                "the reference {} does not hold in the grown copy: {} have no parent",
                link.describe(self.template),
                units::exact_rows(found)
            ))),
        }
    }

    /// `progress` hears the share of the rows that is stored.
    pub fn run(&mut self, db: &Db, progress: &mut dyn FnMut(f64)) -> Result<()> {
        let (template, plan, own) = (self.template, self.plan, RefCell::new(self));
        let unproven = || plan.links.iter().filter(|link| !link.reference.is_validated && !link.parents.is_empty());
        let prove = || unproven().try_for_each(|link| own.borrow().prove(db, link));
        template.definitions.build(db, &mut || own.borrow_mut().load(db, progress), &prove)
    }
}
