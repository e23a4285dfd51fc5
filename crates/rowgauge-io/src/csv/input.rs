//! A CSV file as text, whatever its encoding.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::layout::{HEAD_BYTES, Layout};
use super::records::{Record, Records};
use crate::error::{OnPath, Result, refuse};

/// A file that can be read from its start any number of times at once.
pub struct Input {
    file: Arc<File>,
    encoding: Option<&'static Encoding>,
}

struct SharedFile {
    file: Arc<File>,
    position: Arc<AtomicU64>,
}

impl Read for SharedFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.file.read_at(buffer, self.position.load(Relaxed))?;
        self.position.fetch_add(read as u64, Relaxed);
        Ok(read)
    }
}

pub type Text = BufReader<Box<dyn Read + Send>>;

impl Input {
    /// Opens `path`, or standard input for `-`.
    pub fn open(path: &Path, encoding: Option<&str>) -> Result<Input> {
        let named = encoding.map(|label| match Encoding::for_label_no_replacement(label.as_bytes()) {
            Some(encoding) => Ok(encoding),
            None => refuse!("unknown --encoding `{label}`; try windows-1252, iso-8859-2, shift_jis or utf-16le"),
        });
        let (named, file, mut mark) = (named.transpose()?, seekable(path).on("read", path)?, [0; 3]);
        file.read_at(&mut mark, 0).on("read", path)?;
        let encoding =
            Encoding::for_bom(&mark).map(|(marked, _)| marked).or(named).filter(|&encoding| encoding != UTF_8);
        Ok(Input { file: Arc::new(file), encoding })
    }

    /// Whether the text is converted to UTF-8, which turns an undecodable byte into U+FFFD.
    pub fn is_transcoded(&self) -> bool {
        self.encoding.is_some()
    }

    pub fn size(&self) -> Result<u64> {
        Ok(self.file.metadata()?.len())
    }

    /// As much of the text as is searched for the header.
    pub fn head(&self) -> io::Result<Vec<u8>> {
        let mut head = Vec::new();
        self.text(Arc::default()).take(HEAD_BYTES).read_to_end(&mut head).map(|_| head)
    }

    fn text(&self, position: Arc<AtomicU64>) -> Text {
        let bytes = SharedFile { file: self.file.clone(), position };
        let mut decoder = DecodeReaderBytesBuilder::new();
        let decoded =
            decoder.encoding(self.encoding).bom_override(true).utf8_passthru(true).strip_bom(true).build(bytes);
        BufReader::with_capacity(128 * 1024, Box::new(decoded))
    }

    /// The records that follow the header.
    pub fn records(&self, layout: &Layout, position: Arc<AtomicU64>) -> Result<Records<Text>> {
        let mut text = self.text(position);
        io::copy(&mut text.by_ref().take(layout.offset as u64), &mut io::sink())?;
        let mut records = Records::in_dialect(text, layout.dialect.clone(), layout.line);
        if layout.has_header {
            records.read(&mut Record::default())?;
        }
        Ok(records)
    }
}

/// Reading ahead needs a file, so a pipe is first copied to a temporary one that has no name.
fn seekable(path: &Path) -> io::Result<File> {
    let mut stream: Box<dyn Read> = match path.to_str() {
        Some("-") => Box::new(io::stdin().lock()),
        _ => match File::open(path)? {
            file if file.metadata()?.is_file() => return Ok(file),
            pipe => Box::new(pipe),
        },
    };
    let mut copy = tempfile::tempfile()?;
    io::copy(&mut stream, &mut copy)?;
    copy.rewind()?;
    Ok(copy)
}
