//! Datasets: tables described in TOML, and seeded to any number of rows.

mod column;
pub mod data;
mod generator;
pub mod grow;
pub mod look_alike;
mod seed;
mod spec;
pub mod toml_lines;
mod words;

use std::path::Path;

use rowgauge_io::db::ddl::TableDef;
use rowgauge_io::error::{Result, unknown};
use rowgauge_io::files::stored;

use self::generator::Generator;

macro_rules! built_in {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!("../../datasets/", $name, ".toml")))),*] };
}
/// Each with its spec.
pub const BUILT_IN: &[(&str, &str)] =
    built_in!("people", "orders", "subscriptions", "subscriptions-missing-tasks", "transit");

/// Tables and the generators of their columns. The same spec, seed and size always give the same rows.
pub struct Dataset {
    name: String,
    seed: u64,
    tables: Vec<TablePlan>,
    main: usize,
}

impl std::fmt::Debug for Dataset {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.debug_struct("Dataset").field("name", &self.name).field("seed", &self.seed).finish_non_exhaustive()
    }
}

struct TablePlan {
    definition: TableDef,
    rows: Rows,
    generators: Vec<Generator>,
}

#[derive(Clone, Copy)]
enum Rows {
    Fixed(u64),
    TimesN(f64),
}

impl Rows {
    fn at(self, n: u64) -> u64 {
        match self {
            Rows::Fixed(rows) => rows,
            Rows::TimesN(factor) => ((n as f64 * factor).round() as u64).max(1),
        }
    }
}

impl Dataset {
    /// A built-in dataset by its name, or a spec by its path.
    pub fn load(name_or_path: &str) -> Result<Dataset> {
        if let Some((name, spec)) = BUILT_IN.iter().find(|(name, _)| name.eq_ignore_ascii_case(name_or_path)) {
            return spec::parse(name, spec);
        }
        let path = Path::new(name_or_path);
        if !path.exists() && !name_or_path.contains(['/', '.']) {
            return Err(unknown(
                "dataset",
                name_or_path,
                BUILT_IN.iter().map(|(name, _)| *name).chain(["or the path of a spec"]),
            ));
        }
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        spec::parse(&name, &stored::read_text(path)?).map_err(|error| error.at(name_or_path))
    }

    /// Uses another seed than the spec's.
    #[must_use]
    pub fn with_seed(self, seed: u64) -> Dataset {
        Dataset { seed, ..self }
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    /// The table that is exported unless another is named.
    pub(crate) fn main_table(&self) -> &str {
        &self.tables[self.main].definition.name
    }
}
