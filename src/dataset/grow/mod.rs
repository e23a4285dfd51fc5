//! A copy of a development database, with its rows multiplied.
//!
//! The source is read once, into a [`Template`]. A [`Plan`] says which tables grow, and which columns must differ from
//! one copy of their rows to the next. Each size is then some whole copies and a partial one, made inside the database.

mod address;
mod domain;
mod guess;
mod load;
mod partial;
mod plan;
mod polymorphic;
mod references;
mod shift;
mod template;
mod text_shift;

use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::time::Duration;

use rowgauge_io::db::growing::require_empty;
use rowgauge_io::db::scratch::{ScratchDb, ScratchFolder, require_space};
use rowgauge_io::db::url::Server;
use rowgauge_io::db::{Access, Db, DbUrl};
use rowgauge_io::error::{OnPath, Result, refuse};
use rowgauge_io::text::units;

pub use self::address::{parse_url, scratch_server};
use self::load::Load;
use self::plan::Plan;
use self::template::Template;

/// What the user says about the source's tables.
#[derive(Default)]
pub struct Options {
    pub table: Option<String>,
    pub keep: Vec<String>,
    pub multiply: Vec<String>,
    pub references: Vec<String>,
}

pub struct Grown {
    source: DbUrl,
    template: Template,
    plan: Plan,
}

/// A copy that is kept.
pub struct Seeded {
    /// In all tables.
    pub rows: u64,
    /// How its database differs from the source's.
    pub difference: Option<String>,
}

impl Grown {
    /// Reads the source. No statement there takes longer than `timeout`.
    pub fn open(source: DbUrl, options: &Options, timeout: Duration) -> Result<Grown> {
        let template = Template::read(&source, timeout)?;
        let plan = Plan::new(&template, options)?;
        Ok(Grown { source, template, plan })
    }

    pub fn source(&self) -> &DbUrl {
        &self.source
    }

    /// The table whose rows the size counts.
    pub fn table(&self) -> &str {
        self.template.name(self.plan.main)
    }

    pub fn source_rows(&self) -> u64 {
        self.template.rows(self.plan.main) as u64
    }

    /// Baselines match on this, so it says nothing of where the source is.
    pub fn describe(&self) -> String {
        format!("{} of a grown copy", self.table())
    }

    fn tables(&self, that_grow: bool) -> Vec<&str> {
        let is_shown = |&at: &usize| self.template.rows(at) > 0 && !self.template.schema.tables[at].is_internal;
        let places = (0..self.plan.grows.len()).filter(|&at| self.plan.grows[at] == that_grow).filter(is_shown);
        places.map(|at| self.template.name(at)).collect()
    }

    /// The tables whose rows stay as they are.
    pub fn kept(&self) -> Vec<&str> {
        self.tables(false)
    }

    /// What was guessed, and how to correct it.
    pub fn guesses(&self) -> String {
        let others = match self.tables(true).len() - 1 {
            0 => String::new(),
            1 => " and 1 other table".into(),
            others => format!(" and {others} other tables"),
        };
        let kept = match self.kept().join(", ") {
            names if names.is_empty() => "no table stays as it is (--keep TABLE holds one)".into(),
            names => format!("these stay as they are: {names} (correct that with --keep or --multiply TABLE)"),
        };
        let rows = units::exact_rows(self.source_rows());
        let mut text = format!("Growing {} ({rows}){others}; {kept}.", self.table());
        let guessed = self.plan.links.iter().filter(|link| link.is_guess).map(|link| link.describe(&self.template));
        let guessed = guessed.collect::<Vec<_>>().join(", ");
        if !guessed.is_empty() {
            text += &format!("\nTaken as references, by their names: {guessed} (correct that with --reference).");
        }
        let unfollowed: Vec<_> = self.plan.unfollowed.iter().map(|&id| self.template.column_name(id)).collect();
        if !unfollowed.is_empty() {
            text += &format!(
                "\nNot taken as references, so every copy has the same values in them: {} (declare one with --reference).",
                unfollowed.join(", ")
            );
        }
        text
    }

    /// Refuses a size that the keys have no room for.
    pub fn require_room(&self, rows: u64) -> Result<()> {
        Load::new(&self.template, &self.plan, rows).map(drop)
    }

    /// A scratch database with `rows` in the table.
    pub fn fill(
        &self,
        rows: u64,
        server: Option<&Server>,
        folder: &ScratchFolder,
        progress: &mut dyn FnMut(f64),
    ) -> Result<ScratchDb> {
        let mut load = Load::new(&self.template, &self.plan, rows)?;
        // The database, a copy to write in, and the output.
        require_space(&folder.join(""), load.bytes().saturating_mul(if server.is_some() { 2 } else { 4 }))?;
        let scratch = ScratchDb::with_options(server, folder, self.template.definitions.database_options())?;
        let db = scratch.connect()?;
        db.set(db.engine().without_durability())?;
        load.run(&db, progress)?;
        // Settling the database finds only the tables that need no schema in their names.
        let mut in_other_schemas = self.template.schema.tables.iter().filter(|table| table.name.contains('.'));
        in_other_schemas.try_for_each(|table| db.engine().settle_table(&db, &table.quoted))?;
        Ok(scratch)
    }

    /// Refuses a place that a copy of `source` cannot be kept in.
    pub fn check_target(source: &DbUrl, target: &DbUrl) -> Result<()> {
        address::require_same_kind(source, target)?;
        let inode = |url: &DbUrl| url.file()?.metadata().ok().map(|file| (file.dev(), file.ino()));
        if source.to_string() == target.to_string() || inode(source).is_some_and(|own| Some(own) == inode(target)) {
            refuse!("--db is the source itself, which is only read; name an empty database for the copy");
        }
        match target.file() {
            Some(path) if !path.exists() => Ok(()),
            _ => require_empty(&Db::connect(target, Access::ReadOnly)?),
        }
    }

    /// Makes a copy with `rows` in the table, in the empty `target`. If it fails, that stays empty.
    pub fn seed(&self, target: &DbUrl, rows: u64, progress: &mut dyn FnMut(f64)) -> Result<Seeded> {
        let mut load = Load::new(&self.template, &self.plan, rows)?;
        let Some(path) = target.file() else {
            let db = Db::connect(target, Access::ReadWrite)?;
            require_empty(&db)?;
            load.run(&db, progress)?;
            return Ok(Seeded { rows: load.total_rows(), difference: self.template.definitions.difference(&db)? });
        };
        let absolute = std::path::absolute(path)?;
        let folder = absolute.parent().unwrap_or(Path::new("/"));
        require_space(folder, load.bytes())?;
        // It holds the source's rows, so it is no easier to read than the source.
        let mode = self.source.file().map_or(Ok(0), |source| source.metadata().map(|file| file.mode() & 0o666))?;
        let mut builder = tempfile::Builder::new();
        let builder = builder.prefix(".rowgauge-").permissions(PermissionsExt::from_mode(mode | 0o600));
        let file = builder.tempfile_in(folder).on("create", path)?.into_temp_path();
        load.run(&Db::connect(&DbUrl::Sqlite(file.to_path_buf()), Access::ReadWrite)?, progress)?;
        Grown::check_target(&self.source, target)?;
        file.persist(path).map_err(std::io::Error::from).on("write", path)?;
        Ok(Seeded { rows: load.total_rows(), difference: None })
    }
}
