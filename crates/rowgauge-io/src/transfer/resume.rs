//! A file that is written across several runs: `OUT.partial` holds the rows, and `OUT.checkpoint` a line for each chunk.
//!
//! Neither is synced as it grows. Each line holds its chunk's hash, so after any crash the chunks that reached the disk
//! are known by reading them back.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::origin::Origin;
use super::output::{self, resolved, with_suffix};
use crate::db::paging::Key;
use crate::error::{OnPath, Result, refuse};
use crate::files::checksum::hash_of;
use crate::files::overwrite::Input;
use crate::files::stored;

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Heading {
    format: u32,
    task: String,
    /// Of a part.
    #[serde(skip_serializing_if = "Option::is_none")]
    origin: Option<Origin>,
}

#[derive(Serialize, Deserialize)]
struct Chunk {
    bytes: u64,
    rows: u64,
    hash: String,
    /// None for the header.
    last_key: Option<Key>,
}

pub struct Resumable {
    target: PathBuf,
    partial: (File, PathBuf),
    checkpoint: (File, PathBuf),
    rows: u64,
    /// Of the run that began this part, if that was an earlier one.
    pub first_origin: Option<Origin>,
}

pub fn check_paths(path: &Path, inputs: &[Input]) -> Result<()> {
    let target = resolved(path)?;
    [".partial", ".checkpoint"].iter().try_for_each(|suffix| output::check(&with_suffix(&target, suffix), inputs))
}

fn open(target: &Path, suffix: &str) -> Result<(File, PathBuf)> {
    let path = with_suffix(target, suffix);
    Ok((File::options().read(true).write(true).create(true).truncate(false).open(&path).on("write", &path)?, path))
}

impl Resumable {
    /// Also returns the key to go on after, if any rows were written before.
    pub fn open(path: &Path, task: &str, origin: Option<&Origin>) -> Result<(Resumable, Option<Key>)> {
        let target = resolved(path)?;
        let (partial, checkpoint) = (with_suffix(&target, ".partial"), with_suffix(&target, ".checkpoint"));
        if !checkpoint.exists() && fs::metadata(&partial).is_ok_and(|file| file.len() > 0) {
            refuse!("{} is in the way, and has no checkpoint; move or remove it", partial.display());
        }
        let checkpoint = open(&target, ".checkpoint")?;
        if checkpoint.0.try_lock().is_err() {
            refuse!("another export is writing {}", path.display());
        }
        let mut file =
            Resumable { partial: open(&target, ".partial")?, checkpoint, target, rows: 0, first_origin: None };
        let last = file.recover(task, origin).map_err(|error| error.at(file.checkpoint.1.display()))?;
        Ok((file, last))
    }

    /// Cuts both files back to the last chunk that is whole.
    fn recover(&mut self, task: &str, origin: Option<&Origin>) -> Result<Option<Key>> {
        let (mut log, mut data) = (BufReader::new(&self.checkpoint.0), BufReader::new(&self.partial.0));
        let mut line = Vec::new();
        let (mut log_end, mut data_end, mut last) = (log.read_until(b'\n', &mut line)? as u64, 0, None);
        let parse = || stored::parse_json::<Heading>(&String::from_utf8_lossy(&line), "checkpoint", FORMAT);
        let heading = (!line.is_empty()).then(parse).transpose()?;
        if heading.as_ref().is_some_and(|heading| heading.task != task) {
            refuse!(
                "it belongs to another database, query, key or format, or a VACUUM has renumbered a table without a key; remove it and the .partial file to start over"
            );
        }
        loop {
            line.clear();
            log.read_until(b'\n', &mut line)?;
            let Some(chunk) = serde_json::from_slice::<Chunk>(&line).ok().filter(|_| line.ends_with(b"\n")) else {
                break;
            };
            if hash_of(data.by_ref().take(chunk.bytes), io::sink())? != (chunk.bytes, chunk.hash) {
                break;
            }
            (log_end, data_end, last) = (log_end + line.len() as u64, data_end + chunk.bytes, chunk.last_key);
            self.rows += chunk.rows;
        }
        if let Some(now) = origin.filter(|_| last.is_some()) {
            let by_file = || Ok(Origin { source: now.source.clone(), ..Origin::of_file(&self.checkpoint.1)? });
            let first: Result<_> = heading.and_then(|heading| heading.origin).map_or_else(by_file, Ok);
            let first = self.first_origin.insert(Origin { resumed: Some(now.began), ..first? });
            if now.run.is_some() && first.run != now.run {
                refuse!("it belongs to {}; remove it and the .partial file to start over", first.run_label());
            }
        }
        let ends = if last.is_some() { [log_end, data_end] } else { [0, 0] };
        for (mut file, end) in [&self.checkpoint.0, &self.partial.0].into_iter().zip(ends) {
            file.set_len(end)?;
            file.seek(SeekFrom::Start(end))?;
        }
        if last.is_none() {
            self.log(&Heading { format: FORMAT, task: task.to_owned(), origin: origin.cloned() })?;
            self.checkpoint.0.sync_all()?;
        }
        Ok(last)
    }

    fn log(&mut self, entry: &impl Serialize) -> Result<()> {
        let line = serde_json::to_string(entry).expect("entries are plain data") + "\n";
        self.checkpoint.0.write_all(line.as_bytes()).on("write", &self.checkpoint.1)
    }

    /// The rows that earlier runs wrote.
    pub fn rows(&self) -> u64 {
        self.rows
    }

    pub fn append(&mut self, lines: &[u8], rows: u64, last_key: Option<&Key>) -> Result<()> {
        self.partial.0.write_all(lines).on("write", &self.partial.1)?;
        let (bytes, hash) = hash_of(lines, io::sink())?;
        self.log(&Chunk { bytes, rows, hash, last_key: last_key.cloned() })
    }

    pub fn publish(self) -> Result<()> {
        if let Ok(older) = fs::metadata(&self.target) {
            self.partial.0.set_permissions(older.permissions())?;
        }
        self.partial.0.sync_all().and_then(|()| fs::rename(&self.partial.1, &self.target)).on("write", &self.target)?;
        if let Some(folder) = self.target.parent() {
            File::open(folder).and_then(|folder| folder.sync_all()).on("write", folder)?;
        }
        fs::remove_file(&self.checkpoint.1).on("remove", &self.checkpoint.1)
    }
}
