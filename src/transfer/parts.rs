//! The parts that `--shard` writes, their records, and joining them.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::output::{self, Named, Output, with_suffix};
use crate::checksum::{hash_of, read_buffered};
use crate::error::{Error, OnPath, Result, refuse};
use crate::stored;

const FORMAT: u32 = 1;
const RECORD_SUFFIX: &str = ".part.json";
pub const MAX_SHARDS: u64 = 100_000;

/// One of several parts of an export. A row's part is a fixed function of its key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shard {
    pub(crate) index: u64,
    pub(crate) count: u64,
}

impl Shard {
    /// Part `index` of `count`. Parts count from 0.
    pub fn new(index: u64, count: u64) -> Result<Shard> {
        match count {
            1..=MAX_SHARDS if index < count => Ok(Shard { index, count }),
            1..=MAX_SHARDS => refuse!("shards count from 0, so the last of {count} is {}/{count}", count - 1),
            _ => refuse!("there can be 1 to {MAX_SHARDS} shards"),
        }
    }
}

impl FromStr for Shard {
    type Err = Error;

    fn from_str(text: &str) -> Result<Shard> {
        match text.split_once('/').map(|(index, count)| (index.trim().parse(), count.trim().parse())) {
            Some((Ok(index), Ok(count))) => Shard::new(index, count),
            _ => refuse!("a shard is written I/N, such as 0/4"),
        }
    }
}

/// Stands beside a part.
#[derive(Serialize, Deserialize)]
struct Record {
    format: u32,
    task: String,
    shard: Shard,
    rows: u64,
    header_bytes: u64,
    bytes: u64,
    digest: String,
}

pub fn write_record(part: &Path, task: &str, shard: Shard, rows: u64, header_bytes: u64) -> Result<()> {
    let (bytes, digest) = hash_of(read_buffered(part)?, io::sink()).on("read", part)?;
    let record = Record { format: FORMAT, task: task.to_owned(), shard, rows, header_bytes, bytes, digest };
    stored::write_json(&with_suffix(part, RECORD_SUFFIX), &record)
}

/// The parts that `paths` name. A folder stands for the parts in it, and a record for its part.
fn gather(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let part_of = |path: &Path| path.to_str().and_then(|path| path.strip_suffix(RECORD_SUFFIX)).map(PathBuf::from);
    let mut parts = Vec::new();
    for path in paths {
        if path.is_dir() {
            parts.extend(path.read_dir().on("read", path)?.flatten().filter_map(|entry| part_of(&entry.path())));
        } else {
            // A shell pattern such as `part-*` matches a part and its record.
            parts.extend(part_of(path).map_or(Some(path.clone()), |part| (!paths.contains(&part)).then_some(part)));
        }
    }
    Ok(parts)
}

/// Joins the parts of one export into `out`, in the order of their numbers, and returns the rows and the parts.
///
/// It refuses a part that is missing, repeated, damaged or from another export, and then writes nothing.
pub fn merge(paths: &[PathBuf], out: &Path) -> Result<(u64, u64)> {
    let read = |part: PathBuf| {
        let record = with_suffix(&part, RECORD_SUFFIX);
        std::fs::metadata(&part).on("read", &part)?;
        if !record.exists() {
            refuse!("{} has no record beside it ({}), so it is not a finished part", part.display(), record.display());
        }
        if output::is_same_file(&part, out) {
            refuse!("{} is one of the parts; name another file to write", out.display());
        }
        Ok((stored::read_json::<Record>(&record, "part record", FORMAT)?, part))
    };
    let mut parts = gather(paths)?.into_iter().map(read).collect::<Result<Vec<_>>>()?;
    parts.sort_by_key(|(record, _)| record.shard.index);
    let Some((first, first_path)) = parts.first() else { refuse!("there are no parts to merge") };
    let count = first.shard.count;
    if let Some((_, foreign)) = parts
        .iter()
        .find(|(record, _)| record.task != first.task || record.shard.count != count || record.shard.index >= count)
    {
        refuse!("{} and {} are parts of different exports", first_path.display(), foreign.display());
    }
    if let Some([(record, a), (_, b)]) = parts.array_windows().find(|[(a, _), (b, _)]| a.shard == b.shard) {
        refuse!("part {} is repeated: {} and {}", record.shard.index, a.display(), b.display());
    }
    let absent = |index: &u64| parts.binary_search_by_key(index, |(record, _)| record.shard.index).is_err();
    let missing: Vec<_> = (0..count).filter(absent).take(20).map(|index| index.to_string()).collect();
    if !missing.is_empty() {
        refuse!("{} of {count} parts are missing: {}", count - parts.len() as u64, missing.join(", "));
    }
    // What has gone down a pipe cannot be taken back, so there every part is checked first.
    if output::is_stream(out) {
        copy_parts(&parts, io::sink())?;
    }
    let mut file = Named(Output::create(out)?, out);
    copy_parts(&parts, &mut file)?;
    file.0.publish().on("write", out)?;
    Ok((parts.iter().map(|(record, _)| record.rows).sum(), count))
}

fn copy_parts(parts: &[(Record, PathBuf)], mut out: impl Write) -> Result<()> {
    for (record, path) in parts {
        let skip = if record.shard.index == 0 { 0 } else { record.header_bytes };
        if hash_of(read_buffered(path)?, Skipping { out: &mut out, skip })? != (record.bytes, record.digest.clone()) {
            refuse!("{} is damaged: it does not match its record", path.display());
        }
    }
    Ok(())
}

struct Skipping<W> {
    out: W,
    skip: u64,
}

impl<W: Write> Write for Skipping<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let skipped = self.skip.min(bytes.len() as u64);
        self.skip -= skipped;
        if skipped > 0 { Ok(skipped as usize) } else { self.out.write(bytes) }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
