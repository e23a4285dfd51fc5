//! Hashes of files and of tasks. Checkpoints and part records store them, so they must never change.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;

use serde::Serialize;
use twox_hash::XxHash3_128;

use crate::error::{OnPath, Result};

/// What goes into one must keep its JSON form.
pub fn fingerprint(task: &impl Serialize) -> String {
    format!("{:032x}", XxHash3_128::oneshot(&serde_json::to_vec(task).expect("tasks are plain data")))
}

/// Copies `input` to `copy`, and returns its length and hash.
pub fn hash_of(mut input: impl BufRead, mut copy: impl Write) -> io::Result<(u64, String)> {
    let (mut hasher, mut length) = (XxHash3_128::new(), 0);
    loop {
        let bytes = input.fill_buf()?;
        if bytes.is_empty() {
            return Ok((length, format!("{:032x}", hasher.finish_128())));
        }
        hasher.write(bytes);
        copy.write_all(bytes)?;
        let read = bytes.len();
        input.consume(read);
        length += read as u64;
    }
}

pub fn read_buffered(path: &Path) -> Result<BufReader<File>> {
    Ok(BufReader::with_capacity(256 * 1024, File::open(path).on("read", path)?))
}
