//! `rowgauge init`

use std::path::Path;
use std::time::Duration;

use clap::Args;
use rowgauge_io::db::{DEFAULT_TIMEOUT, Db};
use rowgauge_io::error::{OnPath, Result, refuse};
use rowgauge_io::files::overwrite::{self, Replaces};
use rowgauge_io::files::stored;
use rowgauge_io::text::units::parse_duration;

use crate::config::file::FILE;
use crate::dataset::look_alike;

/// Write a rowgauge.toml and a dataset shaped like one of your tables, holding none of its values.
#[derive(Args)]
#[command(
    after_help = "Example:\n  rowgauge init --db postgres://app@replica.example/shop --table orders && rowgauge compare"
)]
pub struct Init {
    /// The database to take a sample from. It is only read.
    #[arg(long, value_name = "URL")]
    db: String,
    /// The table to imitate.
    #[arg(long)]
    table: String,
    /// Replaces the two files if they exist.
    #[arg(long)]
    force: bool,
    /// Cancels a statement that takes longer. [default: 60s]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    timeout: Option<Duration>,
}

impl Init {
    pub fn run(self) -> Result<()> {
        let db = Db::read_within(&self.db.parse()?, self.timeout.or(Some(DEFAULT_TIMEOUT)))?;
        let (spec, name) = look_alike::spec_for(&db, &self.table)?;
        let spec_path =
            format!("datasets/{}.toml", name.to_lowercase().replace(|c: char| !c.is_alphanumeric() && c != '_', "-"));
        if let Some(existing) = [FILE, &spec_path].into_iter().find(|path| Path::new(path).exists() && !self.force) {
            refuse!("{existing} exists already; move it, or replace it with --force");
        }
        for path in [FILE, &spec_path] {
            overwrite::check(Path::new(path), Replaces::AnyFile, &[])?;
        }
        // The real server is left out on purpose: a bare `rowgauge compare` must never seed on it.
        let server = match db.url().server() {
            Some(_) => format!(
                "# A server of your own to make scratch databases on. Without one, SQLite is used.\n# db = \"{}\"\n",
                db.engine().example_url()
            ),
            None => String::new(),
        };
        let config = format!(
            "# Options for `rowgauge compare` and `rowgauge check`, named as on the command line.\n\
             dataset = \"{spec_path}\"\nforecast = \"10M\"\n{server}\n\
             [checks.export]\n\
             # Put your own job in place of the built-in one:\n\
             # command = [\"mine=python dump.py {{db}} {{out}}\"]\n\
             strategy = [\"cursor\"]\nexpect = [\"rss=flat\", \"db_work=linear\"]\n"
        );
        std::fs::create_dir_all("datasets").on("create", Path::new("datasets"))?;
        stored::write(Path::new(&spec_path), spec.as_bytes())?;
        stored::write(Path::new(FILE), config.as_bytes())?;
        super::say(&format!("Wrote {spec_path} and {}. Now run `rowgauge compare`.", FILE));
        Ok(())
    }
}
