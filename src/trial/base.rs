//! The other side of `--against`, and whether a comparison with it would show what the change does.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::dataset::data::Data;
use crate::git::{Checkout, is_dependency_folder};
use crate::meter::opened_files::OpenedFiles;

const CODE: [&str; 12] = ["py", "pyc", "php", "rb", "js", "mjs", "cjs", "ts", "class", "jar", "so", "sh"];
const MIGRATION_FOLDERS: [&str; 5] = ["migrations", "migration", "migrate", "alembic", "changelog"];
const SCHEMA_FILES: [&str; 4] = ["schema.rb", "schema.sql", "structure.sql", "schema.prisma"];

pub struct Base {
    pub checkout: Checkout,
    /// Its own data, where its set-up, spec or SQLite file is not the working tree's.
    pub data: Option<Data>,
    was_built: bool,
    /// The changed files wherever the base must not read them: in the working tree, and installed.
    foreign: BTreeSet<PathBuf>,
    watched: BTreeSet<PathBuf>,
    /// For the working tree and then the base: the files that were opened in each of its counting trials, and so not
    /// by chance by another program. None if they could not be watched.
    opened: [RefCell<Option<BTreeSet<PathBuf>>>; 2],
    /// Whether the working tree's `--migrate` changed the data.
    pub(super) has_migrated: Cell<Option<bool>>,
}

fn is_code(path: &Path) -> bool {
    use std::os::unix::fs::PermissionsExt;
    let is_program = || path.metadata().is_ok_and(|file| file.permissions().mode() & 0o100 != 0);
    path.extension().map_or_else(is_program, |extension| CODE.iter().any(|code| extension == *code))
}

fn is_migration(path: &Path) -> bool {
    let is_in_folder = |part: &std::ffi::OsStr| MIGRATION_FOLDERS.iter().any(|name| part.eq_ignore_ascii_case(name));
    let is_script = is_code(path) || path.extension().is_some_and(|extension| extension == "sql" || extension == "xml");
    SCHEMA_FILES.iter().any(|name| path.ends_with(name)) || is_script && path.iter().rev().skip(1).any(is_in_folder)
}

/// Python reads `__pycache__/name.cpython-311.pyc` in place of `name.py`.
fn source_of(path: PathBuf) -> PathBuf {
    let cache = path.parent().filter(|folder| folder.ends_with("__pycache__"));
    let name = path.file_prefix().map(|name| Path::new(name).with_extension("py"));
    cache.zip(name).map_or(path.clone(), |(cache, name)| cache.with_file_name(name))
}

fn add_folders(folder: &Path, all: &mut BTreeSet<PathBuf>) {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let inner = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path());
    inner.filter(|inner| !is_dependency_folder(inner)).for_each(|inner| add_folders(&inner, all));
    all.insert(folder.to_owned());
}

/// Where the Python that runs these programs keeps its packages.
fn package_folders(programs: &[&str]) -> Vec<PathBuf> {
    let programs = programs.iter().chain(&["python3"]).filter_map(|program| which::which(program).ok());
    let libraries = programs.filter_map(|program| program.parent()?.with_file_name("lib").read_dir().ok());
    libraries.flatten().flatten().filter_map(|entry| entry.path().join("site-packages").canonicalize().ok()).collect()
}

impl Base {
    pub fn new(checkout: Checkout, data: Option<Data>, was_built: bool, programs: &[&str]) -> Base {
        let changed = checkout.changed.iter().filter(|path| checkout.files.contains(*path) || is_code(path));
        let mut foreign: BTreeSet<_> = changed.map(|path| checkout.working_root.join(path)).collect();
        for packages in package_folders(programs) {
            for path in checkout.changed.iter().filter(|path| path.extension().is_some_and(|own| own == "py")) {
                let parts: Vec<_> = path.iter().collect();
                let installed = (0..parts.len()).map(|from| packages.join(parts[from..].iter().collect::<PathBuf>()));
                foreign.extend(installed.filter(|path| path.is_file()));
            }
        }
        let folders = foreign.iter().filter_map(|file| file.parent());
        let mut watched = folders.flat_map(|folder| [folder.to_owned(), folder.join("__pycache__")]).collect();
        add_folders(&checkout.root, &mut watched);
        Base { checkout, data, was_built, foreign, watched, opened: Default::default(), has_migrated: Cell::new(None) }
    }

    /// Runs one side's trial, and notes the files that it opens.
    pub(super) fn watching<T>(&self, is_base: bool, trial: impl FnOnce() -> T) -> T {
        let watch = OpenedFiles::watch(&self.watched);
        let result = trial();
        if let Some(now) = watch.map(OpenedFiles::finish) {
            let now: BTreeSet<_> = now.into_iter().map(source_of).collect();
            let mut opened = self.opened[usize::from(is_base)].borrow_mut();
            opened.get_or_insert_with(|| now.clone()).retain(|file| now.contains(file));
        }
        result
    }

    fn shown<'a>(&self, path: &'a Path) -> std::path::Display<'a> {
        let roots = [&self.checkout.root, &self.checkout.working_root];
        roots.iter().find_map(|root| path.strip_prefix(root).ok()).unwrap_or(path).display()
    }

    /// Whether a change can be why the job runs in the working tree and not in the base.
    pub fn may_lack_job(&self) -> bool {
        let runs_changed_file =
            self.opened[0].borrow().as_ref().is_none_or(|opened| !opened.is_disjoint(&self.foreign));
        !self.checkout.changed.is_empty() && (runs_changed_file || self.was_built)
    }

    /// Why the base may have run the working tree's code, if it may have.
    pub fn why_code_is_shared(&self, has_own_schema: bool) -> Option<String> {
        let checkout = &self.checkout;
        if checkout.changed.is_empty() {
            return None;
        }
        let opened = self.opened[1].borrow();
        let Some(opened) = opened.as_ref() else {
            return Some("the files that the base runs could not be watched, so they may be the working tree's".into());
        };
        if let Some(file) = opened.intersection(&self.foreign).next() {
            return Some(format!(
                "both sides run the same files: the base read {} from outside its own checkout, as through an editable \
                 install or an absolute path. Name the code by a relative path, such as PYTHONPATH=src before the command",
                self.shown(file)
            ));
        }
        let own: Vec<_> = opened.iter().filter_map(|file| file.strip_prefix(&checkout.root).ok()).collect();
        let is_built = |file: &&&Path| {
            let has_tracked_files = |folder: &Path| checkout.files.iter().any(|tracked| tracked.starts_with(folder));
            is_code(&checkout.root.join(file)) && file.parent().is_some_and(|folder| !has_tracked_files(folder))
        };
        if let Some(file) = own.iter().find(is_built).filter(|_| !self.was_built) {
            return Some(format!(
                "both sides run the same files: {} is not in git, so the base has the working tree's. Say how to make it with --build",
                file.display()
            ));
        }
        let runs_own_files = own.iter().any(|file| self.was_built || checkout.files.contains(*file));
        (!runs_own_files && !has_own_schema).then(|| {
            "both sides run the same files: the base read none of its own. Name the job's code by a relative path"
                .into()
        })
    }

    /// Why both sides may have run on one schema though their migrations differ, if they may have.
    pub fn why_schema_is_shared(&self) -> Option<String> {
        let opened = self.opened[0].borrow();
        let is_the_job =
            |path: &PathBuf| opened.iter().flatten().any(|file| *file == self.checkout.working_root.join(path));
        let mut migrations = self.checkout.changed.iter().filter(|path| is_migration(path) && !is_the_job(path));
        let file = migrations.next().filter(|_| self.data.is_none())?.display();
        match self.has_migrated.get() {
            Some(true) => None,
            Some(false) => Some(format!(
                "{file} has changed, but the data already has the working tree's migrations, so the base has them too; \
                 make that database with the base's code"
            )),
            None => Some(format!(
                "{file} has changed, and both sides ran on one schema; say how to migrate each with --migrate"
            )),
        }
    }
}
