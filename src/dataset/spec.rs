//! Reads a spec. Every error points at its line.

use rowgauge_io::db::ddl::TableDef;
use rowgauge_io::error::{Error, Result, refuse, unknown};
use rowgauge_io::text::units;
use serde::Deserialize;
use toml::Spanned;

use super::column::ColumnSpec;
use super::{Dataset, Rows, TablePlan};
use crate::dataset::toml_lines::Lines;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Spec {
    format: Option<Spanned<u32>>,
    #[serde(default)]
    seed: u64,
    main: Option<Spanned<String>>,
    #[serde(rename = "table")]
    tables: Vec<Spanned<TableSpec>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TableSpec {
    name: String,
    rows: Option<Spanned<toml::Value>>,
    key: Option<Spanned<Vec<String>>>,
    #[serde(default)]
    indexes: Vec<Spanned<Vec<String>>>,
    #[serde(alias = "column")]
    columns: Vec<Spanned<ColumnSpec>>,
}

pub fn parse(name: &str, text: &str) -> Result<Dataset> {
    let lines = Lines(text);
    let spec: Spec = lines.parse()?;
    if let Some(format) = spec.format.filter(|format| *format.get_ref() != 1) {
        return Err(lines.at(format.span(), Error::input("this rowgauge reads specs of format 1; upgrade rowgauge")));
    }
    let mut tables: Vec<TablePlan> = Vec::new();
    for table in &spec.tables {
        lines.read(table, |table| {
            if table.columns.is_empty() {
                refuse!("the table `{}` has no columns", table.name);
            }
            if tables.iter().any(|other| other.definition.name.eq_ignore_ascii_case(&table.name)) {
                refuse!("there are two tables named `{}`", table.name);
            }
            check_name(&table.name)
        })?;
        tables.push(plan(&lines, table.get_ref(), &tables)?);
    }
    let main = match &spec.main {
        Some(main) => lines.read(main, |main| find_table(&tables, main))?,
        None => match tables.iter().position(|table| matches!(table.rows, Rows::TimesN(_))) {
            Some(first) => first,
            None => refuse!("no table grows with the size; give one rows = \"N\""),
        },
    };
    Ok(Dataset { name: name.to_owned(), seed: spec.seed, tables, main })
}

pub(super) fn check_name(name: &str) -> Result<()> {
    if name.is_empty() || name.len() > 63 || name.contains('\0') {
        refuse!("a name has 1 to 63 bytes");
    }
    Ok(())
}

pub(super) fn find_table(tables: &[TablePlan], name: &str) -> Result<usize> {
    let names = || tables.iter().map(|table| &table.definition.name);
    names().position(|other| other == name).ok_or_else(|| unknown("table", name, names()))
}

fn rows(value: &toml::Value) -> Result<Rows> {
    const MAX_FACTOR: f64 = 1e6;
    let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let Some(factor) = text.trim().strip_suffix(['N', 'n']) else { return units::parse_count(&text).map(Rows::Fixed) };
    match factor.trim_end_matches([' ', '*']) {
        "" => Ok(Rows::TimesN(1.0)),
        factor if let Ok(factor @ f64::MIN_POSITIVE..=MAX_FACTOR) = factor.parse() => Ok(Rows::TimesN(factor)),
        _ => refuse!("rows is a count, or a multiple of the size such as \"N\", \"3N\" or \"0.1N\""),
    }
}

fn plan(lines: &Lines, table: &TableSpec, earlier: &[TablePlan]) -> Result<TablePlan> {
    let mut plan = TablePlan {
        definition: TableDef { name: table.name.clone(), columns: Vec::new(), key: Vec::new(), indexes: Vec::new() },
        rows: table.rows.as_ref().map_or(Ok(Rows::TimesN(1.0)), |value| lines.read(value, rows))?,
        generators: Vec::new(),
    };
    for column in &table.columns {
        let (definition, generator) = lines.read(column, |column| {
            if plan.definition.columns.iter().any(|other| other.name.eq_ignore_ascii_case(&column.name)) {
                refuse!("there are two columns named `{}`", column.name);
            }
            column.plan(&plan, earlier).map_err(|error| error.at(format_args!("column `{}`", column.name)))
        })?;
        plan.definition.columns.push(definition);
        plan.generators.push(generator);
    }
    let known = || table.columns.iter().map(|column| &column.get_ref().name);
    let places = |names: &Vec<String>| -> Result<Vec<usize>> {
        if names.is_empty() {
            refuse!("name at least one column");
        }
        names
            .iter()
            .map(|name| known().position(|other| other == name).ok_or_else(|| unknown("column", name, known())))
            .collect()
    };
    if let Some(key) = &table.key {
        lines.read(key, |names| {
            let generators: Vec<_> = places(names)?.into_iter().map(|at| &plan.generators[at]).collect();
            if generators.iter().any(|generator| generator.null > 0.0) {
                refuse!("a key cannot hold NULLs");
            }
            if !super::generator::never_repeat(&generators) {
                refuse!("the key would repeat; give it an `id`, `uuid` or `unique` column, or pair `repeat = k` with `cycle = k`");
            }
            Ok(())
        })?;
        plan.definition.key = key.get_ref().clone();
    }
    for index in &table.indexes {
        let generators: Vec<_> = lines.read(index, places)?.into_iter().map(|at| &plan.generators[at]).collect();
        plan.definition.indexes.push((index.get_ref().clone(), super::generator::never_repeat(&generators)));
    }
    Ok(plan)
}
