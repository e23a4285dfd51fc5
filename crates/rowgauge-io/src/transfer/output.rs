//! Where an export goes. A file appears under its name only when it is whole.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use atomic_write_file::AtomicWriteFile;

use crate::error::{OnPath, Result, refuse};
use crate::files::overwrite::{self, Input, Replaces};

pub enum Output {
    Whole(AtomicWriteFile),
    /// Standard output, a pipe or a device.
    Stream(File),
}

pub fn is_stream(path: &Path) -> bool {
    let descriptor =
        ["-", "/dev/stdout", "/dev/stderr", "/dev/fd", "/proc/self/fd"].iter().any(|name| path.starts_with(name));
    descriptor || fs::metadata(path).is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir())
}

/// The file that `path` leads to, so that a link is written through and not replaced.
pub fn resolved(path: &Path) -> Result<PathBuf> {
    if path.is_dir() {
        refuse!("{} is a folder; name a file", path.display());
    }
    let in_folder = || Some(std::path::absolute(path).ok()?.parent()?.canonicalize().ok()?.join(path.file_name()?));
    Ok(path.canonicalize().ok().or_else(in_folder).unwrap_or_else(|| path.to_owned()))
}

pub fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// Refuses an output that would destroy a database or one of `inputs`.
pub fn check(path: &Path, inputs: &[Input]) -> Result<()> {
    // A stream replaces nothing, and may lead to a file that we can write but not read.
    let is_open_to_us = || path.is_file() && File::open(path).is_ok();
    if path == Path::new("-") || is_stream(path) && !is_open_to_us() {
        return Ok(());
    }
    overwrite::check(path, Replaces::AnyFile, inputs)
}

impl Output {
    pub fn create(path: &Path) -> Result<Output> {
        Ok(match path.to_str() {
            // `Stdout` would search every buffer for its last line end.
            Some("-") => Output::Stream(io::stdout().as_fd().try_clone_to_owned()?.into()),
            _ if is_stream(path) => Output::Stream(File::options().append(true).open(path).on("write", path)?),
            _ => Output::Whole(AtomicWriteFile::open(resolved(path)?).on("write", path)?),
        })
    }

    /// Waits for the disk, then gives the file its name.
    pub fn publish(self) -> io::Result<()> {
        if let Output::Whole(file) = self { file.commit() } else { Ok(()) }
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Output::Whole(file) => file.write(bytes),
            Output::Stream(file) => file.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Says which output a failed write was for. The writers above it see only a `Write`.
pub struct Named<'a, W>(pub W, pub &'a Path);

impl<W: Write> Write for Named<'_, W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0
            .write(bytes)
            .map_err(|error| io::Error::new(error.kind(), format!("cannot write {}: {error}", self.1.display())))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
