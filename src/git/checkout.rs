//! The files of another commit, in a scratch folder. Git gets an index of its own, so the repository learns nothing of it.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use rowgauge_io::db::scratch::ScratchFolder;
use rowgauge_io::error::{Error, OnPath, Result};
use rowgauge_io::files::checksum::{hash_of, read_buffered};

use super::ignored::{Copier, is_dependency_folder};
use super::{Repository, git, output, paths};
use crate::results::Commit;

pub struct Checkout {
    pub commit: Commit,
    pub root: PathBuf,
    /// That of the working tree.
    pub working_root: PathBuf,
    /// Where the working folder is in the checkout.
    pub folder: PathBuf,
    /// These paths are all relative to a root. The first are the commit's files.
    pub files: BTreeSet<PathBuf>,
    /// The files that one side lacks, or has otherwise.
    pub changed: BTreeSet<PathBuf>,
    /// The working tree's Python environments, which cannot be copied.
    pub environments: Vec<PathBuf>,
    scratch: ScratchFolder,
}

/// Returns the files that it wrote. A submodule's come from the working tree's clone of it, if there is one.
fn write_files(repository: &Path, commit: &str, to: &Path, index: &Path) -> Result<Vec<PathBuf>> {
    let with_index = || {
        let mut git = git(repository);
        git.env("GIT_INDEX_FILE", index);
        git
    };
    fs::create_dir_all(to).on("create", to)?;
    output(with_index().args(["read-tree", "--no-sparse-checkout", commit]))?;
    output(with_index().args(["checkout-index", "--all", "--force", "--prefix"]).arg(to.join("")))?;
    let mut files = paths(with_index().arg("ls-files"))?;
    let is_submodule = |path: &mut PathBuf| to.join(path).symlink_metadata().is_ok_and(|file| file.is_dir());
    for module in files.extract_if(.., is_submodule).collect::<Vec<_>>() {
        if repository.join(&module).join(".git").exists() {
            let pinned = super::text(git(repository).args(["rev-parse", &format!("{commit}:{}", module.display())]))?;
            let inner = write_files(&repository.join(&module), &pinned, &to.join(&module), index);
            let inner = inner.map_err(|error| error.at(format_args!("the submodule {}", module.display())))?;
            files.extend(inner.iter().map(|file| module.join(file)));
        }
    }
    Ok(files)
}

pub fn are_equal(one: &Path, other: &Path) -> bool {
    let contents = |path: &Path| hash_of(read_buffered(path).ok()?, std::io::sink()).ok();
    match [one, other].map(|path| path.symlink_metadata().ok()) {
        [Some(a), Some(b)] if a.is_symlink() && b.is_symlink() => one.read_link().ok() == other.read_link().ok(),
        [Some(a), Some(b)] => a.len() == b.len() && contents(one) == contents(other),
        _ => false,
    }
}

impl Checkout {
    /// The commit's files, and copies of those that git ignores in the working tree, but for `left_out`.
    pub fn new(name: &str, left_out: Option<&Path>) -> Result<Checkout> {
        let repository = Repository::here().map_err(|error| {
            Error::input(format!("--against needs the working folder in a git repository; {error}"))
        })?;
        let (commit, scratch, working_root) = (repository.commit(name)?, ScratchFolder::new()?, &repository.root);
        let outer = scratch.join("").canonicalize()?;
        let root = outer.join(working_root.file_name().unwrap_or("base".as_ref()));
        let files = BTreeSet::from_iter(write_files(working_root, &commit.id, &root, &outer.join(".index"))?);

        let others = |options: &[&str]| paths(repository.git().args(["ls-files", "--others"]).args(options));
        let mut shared = others(&["--ignored", "--exclude-standard", "--directory"])?;
        let untracked = others(&["--exclude-standard", "--directory"])?;
        shared.extend(untracked.into_iter().filter(|path| is_dependency_folder(&working_root.join(path))));
        let left_out =
            [Some(outer), left_out.and_then(|path| path.canonicalize().ok())].into_iter().flatten().collect();
        let mut copier = Copier::new(working_root, &root, left_out);
        shared.iter().try_for_each(|path| copier.copy(path))?;

        let is_own = |path: &PathBuf| !shared.iter().any(|folder| path.starts_with(folder)) && copier.takes(path);
        let working = paths(repository.git().args(["ls-files", "--cached", "--others", "--exclude-standard"]))?;
        let new = working.into_iter().filter(|path| !files.contains(path) && working_root.join(path).is_file());
        let edited = files.iter().filter(|path| !are_equal(&root.join(path), &working_root.join(path))).cloned();
        let changed = new.filter(is_own).chain(edited).collect();

        let environments = copier.environments;
        let here = std::env::current_dir()?.canonicalize()?;
        let folder = root.join(here.strip_prefix(working_root).unwrap_or(Path::new("")));
        fs::create_dir_all(&folder).on("create", &folder)?;
        Ok(Checkout {
            commit,
            root,
            working_root: repository.root.clone(),
            folder,
            files,
            changed,
            environments,
            scratch,
        })
    }

    /// Gives the checkout a link to each Python environment that it lacks. Returns whether it has one of its own.
    pub fn link_environments(&self) -> Result<bool> {
        let (own, lacking): (Vec<_>, Vec<_>) = self.environments.iter().partition(|path| self.root.join(path).exists());
        for link in lacking.iter().map(|path| (self.working_root.join(path), self.root.join(path))) {
            link.1
                .parent()
                .map_or(Ok(()), fs::create_dir_all)
                .and_then(|()| symlink(&link.0, &link.1))
                .on("create", &link.1)?;
        }
        Ok(!own.is_empty())
    }

    /// Where a file of the working tree is in the checkout. None if it is outside the repository.
    pub fn counterpart(&self, path: &Path) -> Option<PathBuf> {
        Some(self.root.join(path.canonicalize().ok()?.strip_prefix(&self.working_root).ok()?))
    }

    /// The checkout's own version of a file, if it has another than the working tree.
    pub fn other_version(&self, path: &Path) -> Option<PathBuf> {
        self.counterpart(path).filter(|other| other.is_file() && !other.is_symlink() && !are_equal(other, path))
    }

    /// A place for a file of our own.
    pub fn scratch_file(&self, name: &str) -> PathBuf {
        self.scratch.join(&format!(".{name}"))
    }
}
