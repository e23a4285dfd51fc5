//! The guard that every output passes before the work begins: what may be replaced, and what never.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::error::{OnPath, Result, refuse};

/// What an output may replace, apart from an empty file.
#[derive(Clone, Copy)]
pub enum Replaces {
    AnyFile,
    /// Only a file of this kind, which the function knows by its text.
    Earlier(&'static str, fn(&str) -> bool),
}

/// A file that the run needs, and what to call it.
pub type Input<'a> = (&'a Path, &'a str);

const SQLITE_SUFFIXES: [&str; 3] = ["-wal", "-shm", "-journal"];
/// How a database, a write-ahead log in either byte order, and a rollback journal begin.
const SQLITE_HEADERS: [&[u8]; 4] =
    [b"SQLite format 3\0", b"\x37\x7f\x06\x82", b"\x37\x7f\x06\x83", b"\xd9\xd5\x05\xf9\x20\xa1\x63\xd7"];
/// Bounds the memory that looking at someone else's file takes.
const MAX_TEXT_BYTES: u64 = 32 << 20;

/// Refuses `path` if it is part of a SQLite database, one of `inputs`, or a file that it may not replace.
pub fn check(path: &Path, replaces: Replaces, inputs: &[Input]) -> Result<()> {
    let (shown, target) = (path.display(), link_target(path));
    let database = SQLITE_SUFFIXES.iter().find_map(|suffix| target.to_str()?.strip_suffix(suffix)).map(Path::new);
    let is_target = |input: &Path| is_same_file(path, input) || database.is_some_and(|file| is_same_file(file, input));
    if let Some((_, what)) = inputs.iter().find(|(input, _)| is_target(input)) {
        refuse!("{shown} is {what}; name another file to write");
    }
    if is_sqlite(path)? || database.map_or(Ok(false), is_sqlite)? {
        refuse!("{shown} is a SQLite database, or part of one; name another file to write");
    }
    if let (Replaces::Earlier(kind, is_ours), Ok(file)) = (replaces, fs::metadata(path))
        && (!file.is_file() || file.len() > 0 && !is_ours(&String::from_utf8_lossy(&start_of(path, MAX_TEXT_BYTES)?)))
    {
        refuse!("{shown} is not a {kind} that rowgauge wrote; move it, or write somewhere else");
    }
    Ok(())
}

/// Whether JSON text has all these keys. It need not parse, so that a damaged file of ours can be made again.
pub fn has_keys(json: &str, keys: &[&str]) -> bool {
    keys.iter().all(|key| json.contains(&format!("\"{key}\":")))
}

/// Where links lead, even to a file that does not exist yet.
fn link_target(path: &Path) -> PathBuf {
    const MAX_LINKS: usize = 40;
    let next = |link: &PathBuf| Some(link.parent()?.join(link.read_link().ok()?));
    std::iter::successors(Some(path.to_owned()), next).take(MAX_LINKS).last().expect("there is a first")
}

fn is_same_file(a: &Path, b: &Path) -> bool {
    let identity = |path: &Path| fs::metadata(path).ok().map(|metadata| (metadata.dev(), metadata.ino()));
    let place = |path: &Path| {
        let target = std::path::absolute(link_target(path)).ok()?;
        Some((identity(target.parent()?)?, target.file_name()?.to_owned()))
    };
    identity(a).is_some_and(|a| Some(a) == identity(b)) || place(a).is_some_and(|a| Some(a) == place(b))
}

fn is_sqlite(path: &Path) -> Result<bool> {
    if !path.is_file() {
        return Ok(false);
    }
    let start = start_of(path, 16)?;
    Ok(SQLITE_HEADERS.iter().any(|header| start.starts_with(header)))
}

fn start_of(path: &Path, bytes: u64) -> Result<Vec<u8>> {
    let mut start = Vec::new();
    File::open(path).and_then(|file| file.take(bytes).read_to_end(&mut start)).on("check what is in", path)?;
    Ok(start)
}
