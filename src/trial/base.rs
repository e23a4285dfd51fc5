//! The other side of `--against`, and whether a comparison with it would show what the change does.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::dataset::data::Data;
use crate::git::{Checkout, are_equal, is_dependency_folder};
use crate::meter::opened_files::OpenedFiles;

const CODE: [&str; 12] = ["py", "pyc", "php", "rb", "js", "mjs", "cjs", "ts", "class", "jar", "so", "sh"];
const MIGRATION_FOLDERS: [&str; 5] = ["migrations", "migration", "migrate", "alembic", "changelog"];
const SCHEMA_FILES: [&str; 4] = ["schema.rb", "schema.sql", "structure.sql", "schema.prisma"];

/// Ignored code with such a word in its name is written by hand, and is no build's output.
const SETTINGS: [&str; 5] = ["config", "settings", "local", "env", "secret"];
const TEST_FOLDERS: [&str; 3] = ["test", "tests", "spec"];
/// Shorter files, such as an empty `__init__.py`, are equal by chance.
const LEAST_COPY_BYTES: u64 = 32;

/// What `--build` did.
#[derive(Clone, Copy, PartialEq)]
pub enum Built {
    No,
    Apart,
    /// The two builds installed different packages, and the second replaced the first's.
    IntoOneEnvironment,
}

pub struct Base {
    pub checkout: Checkout,
    /// Its own data, where its set-up, spec or SQLite file is not the working tree's.
    pub data: Option<Data>,
    built: Built,
    /// The changed files wherever the base must not read them: in the working tree, and in any copy of that.
    foreign: BTreeSet<PathBuf>,
    watched: BTreeSet<PathBuf>,
    /// For the working tree and then the base: the files that were opened in each of its counting trials, and so not
    /// by chance by another program. None if they could not be watched.
    opened: [RefCell<Option<BTreeSet<PathBuf>>>; 2],
    /// Whether `--migrate` did more for the working tree than for the base.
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
    let is_test = path.iter().any(|part| TEST_FOLDERS.iter().any(|name| part == *name));
    !is_test
        && (SCHEMA_FILES.iter().any(|name| path.ends_with(name))
            || is_script && path.iter().rev().skip(1).any(is_in_folder))
}

/// Python reads `__pycache__/name.cpython-311.pyc` in place of `name.py`.
fn source_of(path: PathBuf) -> PathBuf {
    let cache = path.parent().filter(|folder| folder.ends_with("__pycache__"));
    let name = path.file_prefix().map(|name| Path::new(name).with_extension("py"));
    cache.zip(name).map_or(path.clone(), |(cache, name)| cache.with_file_name(name))
}

/// Calls `each` with every file and folder under `folder`, and goes into the folders for which it says so.
fn walk(folder: &Path, each: &mut impl FnMut(PathBuf, bool) -> bool) {
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
        if each(entry.path(), is_folder) && is_folder {
            walk(&entry.path(), each);
        }
    }
}

/// Where the working tree's Python environments, and those of these programs, keep their packages.
fn package_folders(checkout: &Checkout, programs: &[&str]) -> BTreeSet<PathBuf> {
    let programs = programs.iter().chain(&["python3"]).filter_map(|program| which::which(program).ok());
    let environments = programs.filter_map(|program| Some(program.parent()?.parent()?.to_owned()));
    let environments = environments.chain(checkout.environments.iter().map(|path| checkout.working_root.join(path)));
    let libraries = environments.filter_map(|environment| environment.join("lib").read_dir().ok());
    libraries.flatten().flatten().filter_map(|entry| entry.path().join("site-packages").canonicalize().ok()).collect()
}

/// The names and versions of the Python packages that both sides may use.
pub fn installed_packages(checkout: &Checkout) -> BTreeSet<PathBuf> {
    let entries = package_folders(checkout, &[]).into_iter().filter_map(|folder| folder.read_dir().ok());
    entries
        .flatten()
        .flatten()
        .map(|entry| entry.path())
        .filter(|path| path.extension().is_some_and(|own| own == "dist-info"))
        .collect()
}

/// The copies of the working tree's changed code that the base has been given, or finds installed.
fn copies_of_changes(checkout: &Checkout, programs: &[&str]) -> Vec<PathBuf> {
    let originals = checkout.changed.iter().map(|path| checkout.working_root.join(path));
    let is_telling = |path: &PathBuf| is_code(path) && path.metadata().is_ok_and(|file| file.len() >= LEAST_COPY_BYTES);
    let (originals, mut copies): (Vec<_>, _) = (originals.filter(is_telling).collect(), Vec::new());
    let names: BTreeSet<_> = originals.iter().filter_map(|path| path.file_name()).collect();
    for folder in package_folders(checkout, programs).iter().chain([&checkout.root]).filter(|_| !names.is_empty()) {
        walk(folder, &mut |path, _| {
            let is_tracked = || path.strip_prefix(&checkout.root).is_ok_and(|own| checkout.files.contains(own));
            let is_copy_of = |original: &PathBuf| {
                let of_base = checkout.counterpart(original).filter(|_| !path.starts_with(&checkout.root));
                original.file_name() == path.file_name()
                    && [original].into_iter().chain(&of_base).any(|one| are_equal(one, &path))
            };
            if path.file_name().is_some_and(|name| names.contains(name))
                && !is_tracked()
                && originals.iter().any(is_copy_of)
            {
                copies.push(path);
            }
            true
        });
    }
    copies
}

impl Base {
    pub fn new(checkout: Checkout, data: Option<Data>, built: Built, programs: &[&str]) -> Base {
        let changed = checkout.changed.iter().map(|path| checkout.working_root.join(path));
        let foreign: BTreeSet<_> = changed.chain(copies_of_changes(&checkout, programs)).collect();
        let folders = foreign.iter().filter_map(|file| file.parent());
        let mut watched: BTreeSet<_> =
            folders.flat_map(|folder| [folder.to_owned(), folder.join("__pycache__")]).collect();
        for root in [&checkout.root, &checkout.working_root] {
            watched.insert(root.clone());
            walk(root, &mut |path, is_folder| {
                // Our own scratch folders may be in the working tree.
                let is_other =
                    |path: &Path| is_dependency_folder(path) || path.ends_with(".git") || path == std::env::temp_dir();
                let is_wanted = is_folder && !is_other(&path) && !path.join("CACHEDIR.TAG").exists();
                watched.extend(is_wanted.then_some(path));
                is_wanted
            });
        }
        Base { checkout, data, built, foreign, watched, opened: Default::default(), has_migrated: Cell::new(None) }
    }

    /// Whether a file, by its path from a root, is code that git ignores and that a build may have made.
    fn is_build_output(&self, root: &Path, file: &Path) -> bool {
        let name = file.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let is_in_git = self.checkout.files.contains(file) || self.checkout.changed.contains(file);
        let is_dependency = root.join(file).ancestors().take_while(|folder| *folder != root).any(is_dependency_folder);
        is_code(&root.join(file)) && !is_in_git && !is_dependency && !SETTINGS.iter().any(|word| name.contains(word))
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
        !self.checkout.changed.is_empty() && (runs_changed_file || self.built != Built::No)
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
        if self.built == Built::IntoOneEnvironment {
            return Some(
                "both sides run the same packages: their builds install into one Python environment. Let --build make one in its own folder".into(),
            );
        }
        // The watch cannot tell who opened a file. If the base read its own version, another program read the working tree's.
        let has_own = |file: &PathBuf| {
            !file.starts_with(&checkout.root) && checkout.counterpart(file).is_some_and(|own| opened.contains(&own))
        };
        let opened: BTreeSet<_> = opened.iter().filter(|file| !has_own(file)).cloned().collect();
        let within = |root| opened.iter().filter_map(move |file| file.strip_prefix(root).ok());
        let mut outside =
            within(&checkout.working_root).filter(|file| !checkout.working_root.join(file).starts_with(&checkout.root));
        let working = outside.find(|file| self.is_build_output(&checkout.working_root, file));
        let foreign = opened.intersection(&self.foreign).find(|file| !file.starts_with(&checkout.root));
        if let Some(file) = foreign.map(PathBuf::as_path).or(working) {
            return Some(format!(
                "both sides run the same files: the base read {} from outside its own checkout, as through an editable \
                 install or an absolute path. Name the code by a relative path, such as PYTHONPATH=src before the command",
                self.shown(file)
            ));
        }
        let is_stale = |file: &&Path| {
            self.foreign.contains(&checkout.root.join(file))
                || self.built == Built::No && self.is_build_output(&checkout.root, file)
        };
        if let Some(file) = within(&checkout.root).find(is_stale) {
            return Some(format!(
                "both sides run the same files: {} is not in git, so the base has the working tree's. Say how to make it with --build",
                file.display()
            ));
        }
        let runs_own_files =
            within(&checkout.root).any(|file| self.built != Built::No || checkout.files.contains(file));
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
