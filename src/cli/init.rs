//! `rowgauge init`

use std::path::Path;
use std::time::Duration;

use clap::Args;
use rowgauge_io::db::{DEFAULT_TIMEOUT, Db, DbUrl};
use rowgauge_io::error::{OnPath, Result, refuse};
use rowgauge_io::files::overwrite::{self, Replaces};
use rowgauge_io::files::stored;
use rowgauge_io::text::units::parse_duration;
use toml::Value;

use super::grow_options::GrowOptions;
use crate::config::file::FILE;
use crate::dataset::{grow, look_alike};

const HEADING: &str = "# Options for `rowgauge compare` and `rowgauge check`, named as on the command line.";

/// Write a rowgauge.toml that grows your development database, or imitates one table without its values.
#[derive(Args)]
#[command(after_help = "\
Examples:
  rowgauge init --grow postgres://localhost/shop_dev && rowgauge compare -- python manage.py report
  rowgauge init --db shop.db --table orders && rowgauge compare")]
pub struct Init {
    /// The database to take a sample from, which is only read. With --grow: a server for the copies.
    #[arg(long, value_name = "URL", required_unless_present = "grow")]
    db: Option<String>,
    /// The table to imitate. With --grow: the table whose rows the size counts. [default: the largest]
    #[arg(long, required_unless_present = "grow")]
    table: Option<String>,
    /// Your development database, only read. Its rows are copied and multiplied to each size.
    #[arg(long, value_name = "URL")]
    grow: Option<String>,
    #[command(flatten)]
    options: GrowOptions,
    /// Replaces the files if they exist.
    #[arg(long)]
    force: bool,
    /// Cancels a statement that takes longer. [default: 60s]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    timeout: Option<Duration>,
}

/// The line that says where scratch databases go, and what is left to do about it.
fn scratch_setting(url: &DbUrl, is_chosen: bool) -> (String, String) {
    let comment = "# The server to make scratch databases on.";
    match url.server() {
        None => Default::default(),
        Some(server) if is_chosen || server.is_local() => {
            (format!("{comment}\ndb = {}\n", Value::from(url.to_string())), password_advice(url))
        }
        // A bare `rowgauge compare` must never make databases on a server that may be production's.
        Some(server) => (
            format!("{comment}\ndb = {}\n", Value::from(server.engine.example_url())),
            format!(" Set its `db` to a {} server of your own.", server.engine),
        ),
    }
}

fn password_advice(url: &DbUrl) -> String {
    let needs = url.server().filter(|server| server.password().is_some()).map(|server| server.password_variable());
    let unset = needs.filter(|variable| std::env::var_os(variable).is_none());
    unset.map(|variable| format!(" No password was written: give it in {variable}.")).unwrap_or_default()
}

impl Init {
    pub fn run(self) -> Result<()> {
        let timeout = self.timeout.unwrap_or(DEFAULT_TIMEOUT);
        match (&self.grow, &self.db, &self.table) {
            (Some(source), ..) => self.for_growing(grow::parse_url(source)?, timeout),
            (None, Some(db), Some(table)) => self.for_look_alike(&db.parse()?, table, timeout),
            _ => unreachable!("clap requires them"),
        }
    }

    fn check_free(&self, path: &str) -> Result<()> {
        if Path::new(path).exists() && !self.force {
            refuse!("{path} exists already; move it, or replace it with --force");
        }
        overwrite::check(Path::new(path), Replaces::AnyFile, &[])
    }

    fn for_growing(&self, source: DbUrl, timeout: Duration) -> Result<()> {
        self.check_free(FILE)?;
        let (server, advice) = match self.db.as_deref().map(grow::parse_url).transpose()? {
            Some(db) => grow::scratch_server(&source, Some(&db)).map(|_| scratch_setting(&db, true))?,
            None if grow::scratch_server(&source, None).is_ok() => (String::new(), password_advice(&source)),
            None => scratch_setting(&source, false),
        };
        let grown = self.options.open(source, self.table.clone(), timeout)?;
        let (multiply, references) = (self.options.multiply.clone(), self.options.reference.clone());
        let config = format!(
            "{HEADING}\ngrow = {}\n{server}# The table whose rows the size counts.\ntable = {}\n\
             # Tables that stay as they are, and tables that grow though their names suggest otherwise.\n\
             keep = {}\nmultiply = {}\n\
             # References that have no foreign key, such as \"orders.buyer=customers.id\".\nreference = {}\n\
             # The rows of that table in production.\nforecast = \"10M\"\n\n\
             # Put your job here, or after `--` on the command line:\n\
             # job = \"custom\"\n# command = [\"python manage.py report\"]\n",
            Value::from(grown.source().to_string()),
            Value::from(grown.table()),
            Value::from(grown.kept()),
            Value::from(multiply),
            Value::from(references),
        );
        stored::write(Path::new(FILE), config.as_bytes())?;
        super::say(&format!("Wrote {FILE}.{advice} Now run `rowgauge compare -- YOUR COMMAND`."));
        Ok(())
    }

    fn for_look_alike(&self, url: &DbUrl, table: &str, timeout: Duration) -> Result<()> {
        let (spec, name) = look_alike::spec_for(&Db::read_within(url, Some(timeout))?, table)?;
        let spec_path =
            format!("datasets/{}.toml", name.to_lowercase().replace(|c: char| !c.is_alphanumeric() && c != '_', "-"));
        [FILE, &spec_path].into_iter().try_for_each(|path| self.check_free(path))?;
        let (server, advice) = scratch_setting(url, false);
        let config = format!(
            "{HEADING}\ndataset = \"{spec_path}\"\nforecast = \"10M\"\n{server}\n\
             [checks.export]\n\
             # Put your own job in place of the built-in one:\n\
             # command = [\"mine=python dump.py {{db}} {{out}}\"]\n\
             strategy = [\"cursor\"]\nexpect = [\"rss=flat\", \"db_work=linear\"]\n"
        );
        std::fs::create_dir_all("datasets").on("create", Path::new("datasets"))?;
        stored::write(Path::new(&spec_path), spec.as_bytes())?;
        stored::write(Path::new(FILE), config.as_bytes())?;
        super::say(&format!(
            "Wrote {spec_path} and {FILE}.{advice} Now run `rowgauge compare`.\n\
             It imitates one table. For exact types, constraints and related tables, use `rowgauge init --grow URL`."
        ));
        Ok(())
    }
}
