//! The parts that `--shard` writes, their records, and joining them.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::origin::{self, Origin};
use super::output::{self, Named, Output, with_suffix};
use crate::error::{Error, OnPath, Result, refuse};
use crate::files::checksum::{hash_of, read_buffered};
use crate::files::overwrite::{self, Input, Replaces, has_keys};
use crate::files::stored;

const FORMAT: u32 = 2;
const RECORD_SUFFIX: &str = ".part.json";
pub const MAX_SHARDS: u64 = 100_000;

/// One of several parts of an export. A row's part is a fixed function of its key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shard {
    #[doc(hidden)]
    pub index: u64,
    #[doc(hidden)]
    pub count: u64,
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

/// The JSON file that is stored beside a part.
#[derive(Serialize, Deserialize)]
struct Record {
    format: u32,
    task: String,
    shard: Shard,
    rows: u64,
    header_bytes: u64,
    bytes: u64,
    digest: String,
    /// Format 1 has none.
    origin: Option<Origin>,
}

pub fn check_record_path(part: &Path, inputs: &[Input]) -> Result<()> {
    let earlier = Replaces::Earlier("part record", |text| has_keys(text, &["format", "task", "shard"]));
    overwrite::check(&with_suffix(part, RECORD_SUFFIX), earlier, inputs)
}

pub fn write_record(
    part: &Path,
    task: &str,
    shard: Shard,
    rows: u64,
    header_bytes: u64,
    origin: Option<Origin>,
) -> Result<()> {
    let (bytes, digest) = hash_of(read_buffered(part)?, io::sink()).on("read", part)?;
    let record = Record { format: FORMAT, task: task.to_owned(), shard, rows, header_bytes, bytes, digest, origin };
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
/// It refuses a part that is missing, repeated, damaged, stale, or from another export or database, and then writes nothing.
///
/// ```
/// # use rowgauge_io::*;
/// # let (_folder, db) = example_shop()?;
/// for index in 0..2 {
///     Export::new("shop.db", Selection::table("people")).shard(Shard::new(index, 2)?).to_file(format!("{index}.csv"))?;
/// }
/// assert_eq!(merge(&["0.csv".into(), "1.csv".into()], "people.csv".as_ref())?, (3, 2));
/// # Ok::<(), Error>(())
/// ```
pub fn merge(paths: &[PathBuf], out: &Path) -> Result<(u64, u64)> {
    MergeOptions::default().merge(paths, out)
}

/// Lets a merge accept parts that [`merge`] refuses.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct MergeOptions {
    max_gap: Option<Duration>,
    any_source: bool,
}

impl MergeOptions {
    /// Judges parts by time: this long may pass between one's end and the next one's start. Names must still agree.
    pub fn max_gap(self, gap: impl Into<Option<Duration>>) -> Self {
        MergeOptions { max_gap: gap.into(), ..self }
    }

    /// Accepts parts from different servers or files, such as the replicas of one database.
    pub fn any_source(self, any_source: bool) -> Self {
        MergeOptions { any_source, ..self }
    }

    /// As [`merge`], with these options.
    pub fn merge(self, paths: &[PathBuf], out: &Path) -> Result<(u64, u64)> {
        let parts = complete_set(paths, out)?;
        self.check_origins(&parts)?;
        // What has gone down a pipe cannot be taken back, so there every part is checked first.
        if output::is_stream(out) {
            copy_parts(&parts, io::sink())?;
        }
        let mut file = Named(Output::create(out)?, out);
        copy_parts(&parts, &mut file)?;
        file.0.publish().on("write", out)?;
        Ok((parts.iter().map(|(record, _)| record.rows).sum(), parts.len() as u64))
    }

    fn check_origins(self, parts: &[(Record, PathBuf)]) -> Result<()> {
        if self.max_gap.is_none() && parts.iter().all(|(record, _)| record.origin.is_none()) {
            return Ok(());
        }
        let mut origins = Vec::new();
        for (record, path) in parts {
            let origin =
                record.origin.clone().map_or_else(|| Origin::of_file(&with_suffix(path, RECORD_SUFFIX)), Ok)?;
            origins.push((origin, path.as_path()));
        }
        if !self.any_source {
            origin::require_one_source(&origins)?;
        }
        origin::require_one_run(&origins, self.max_gap)
    }
}

/// One part of each number, in order.
fn complete_set(paths: &[PathBuf], out: &Path) -> Result<Vec<(Record, PathBuf)>> {
    let read = |part: PathBuf| {
        let record = with_suffix(&part, RECORD_SUFFIX);
        std::fs::metadata(&part).on("read", &part)?;
        if !record.exists() {
            refuse!("{} has no record beside it ({}), so it is not a finished part", part.display(), record.display());
        }
        output::check(out, &[(&part, "one of the parts"), (&record, "the record of one of the parts")])?;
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
    Ok(parts)
}

fn copy_parts(parts: &[(Record, PathBuf)], mut out: impl Write) -> Result<()> {
    for (record, path) in parts {
        let skip = if record.shard.index == 0 { 0 } else { record.header_bytes };
        if hash_of(read_buffered(path)?, SkipFirstBytes { out: &mut out, skip })?
            != (record.bytes, record.digest.clone())
        {
            refuse!("{} is damaged: it does not match its record", path.display());
        }
    }
    Ok(())
}

struct SkipFirstBytes<W> {
    out: W,
    skip: u64,
}

impl<W: Write> Write for SkipFirstBytes<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let skipped = self.skip.min(bytes.len() as u64);
        self.skip -= skipped;
        if skipped > 0 { Ok(skipped as usize) } else { self.out.write(bytes) }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
