//! Gives a checkout what git ignores: dependencies, local settings and data.
//!
//! They are copied. Through a link, an autoloader or a workspace's package would find the working tree's code, and a
//! build would overwrite the working tree's own.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use rowgauge_io::error::{OnPath, Result, refuse};
use rowgauge_io::interrupt;
use rowgauge_io::text::units;

/// A larger file is data, such as a dump, and is linked.
const LARGEST_FILE: u64 = 256 << 20;
const MOST_BYTES: u64 = 8 << 30;

/// It cannot be moved, and holds no code of the project unless that is installed in it.
fn is_python_environment(folder: &Path) -> bool {
    folder.join("pyvenv.cfg").exists() || folder.join("conda-meta").is_dir()
}

pub fn is_dependency_folder(folder: &Path) -> bool {
    ["node_modules", "vendor", ".bundle", ".yarn"].iter().any(|name| folder.ends_with(name))
        || is_python_environment(folder)
}

pub struct Copier<'a> {
    from: &'a Path,
    to: &'a Path,
    left_out: Vec<PathBuf>,
    bytes: u64,
    /// The Python environments that it has passed over.
    pub environments: Vec<PathBuf>,
}

impl<'a> Copier<'a> {
    pub fn new(from: &'a Path, to: &'a Path, left_out: Vec<PathBuf>) -> Copier<'a> {
        Copier { from, to, left_out, bytes: 0, environments: Vec::new() }
    }

    pub fn takes(&self, path: &Path) -> bool {
        !self.left_out.iter().any(|folder| self.from.join(path).starts_with(folder))
    }

    /// Leaves what the commit has as it is.
    pub fn copy(&mut self, path: &Path) -> Result<()> {
        interrupt::check()?;
        let path = path.components().as_path();
        let (from, to) = (self.from.join(path), self.to.join(path));
        // A running program may remove its files meanwhile.
        let Ok(file) = from.symlink_metadata() else { return Ok(()) };
        if file.is_dir() && is_python_environment(&from) {
            self.environments.push(path.to_owned());
            return Ok(());
        }
        let is_linked = file.is_file() && file.len() > LARGEST_FILE;
        // What was compiled from the working tree's code must not pass for the commit's.
        let is_cache = from.ends_with("__pycache__") || from.ends_with(".git") || from.join("CACHEDIR.TAG").exists();
        let is_taken = to.symlink_metadata().is_ok_and(|there| !there.is_dir() || !file.is_dir());
        if is_taken || is_cache || !self.takes(path) {
            return Ok(());
        }
        to.parent().map_or(Ok(()), fs::create_dir_all).on("create", &to)?;
        if is_linked {
            symlink(&from, &to).on("create", &to)
        } else if file.is_symlink() {
            let target = from.read_link().on("read", &from)?;
            let within = target.strip_prefix(self.from).map(|inner| self.to.join(inner));
            symlink(within.unwrap_or(target), &to).on("create", &to)
        } else if file.is_dir() {
            fs::create_dir_all(&to).on("create", &to)?;
            // What this user cannot read, the job cannot either.
            from.read_dir()
                .into_iter()
                .flatten()
                .flatten()
                .try_for_each(|entry| self.copy(&path.join(entry.file_name())))
        } else if file.is_file() && fs::File::open(&from).is_ok() {
            self.bytes += file.len();
            if self.bytes > MOST_BYTES {
                refuse!(
                    "the files that git ignores are copied for the base, and at {} they pass the limit of {}; a folder that holds a CACHEDIR.TAG is left out",
                    path.display(),
                    units::bytes(MOST_BYTES as f64)
                );
            }
            fs::copy(&from, &to).map(drop).on("copy", &from)
        } else {
            Ok(())
        }
    }
}
