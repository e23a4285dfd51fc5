//! What hooks write: a file for each process, with a line of JSON for each record.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use serde::{Deserialize, Serialize};

/// A file, a line and a function.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Frame(pub String, pub u32, pub String);

/// Innermost first.
pub type Stack = Vec<Frame>;

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub enum Record {
    Answer {
        answer: u64,
        frames: Stack,
        /// Whether the sender's own thread answered, as soon as its call was over. Then a late answer is right too.
        #[serde(default)]
        in_sender: bool,
    },
    Sample {
        rss: u64,
        /// It changes whenever the hook sees that the program has moved on.
        step: u64,
        frames: Stack,
    },
    Container {
        container: i64,
        variable: Option<String>,
        bytes: f64,
        /// Whether `bytes` leaves out its items.
        #[serde(default)]
        bare: bool,
        /// The stacks that were seen to lengthen it, and by how much.
        added: Vec<(Stack, f64)>,
    },
    Problem {
        problem: String,
    },
    Start(Hook),
}

/// How a process is to be asked.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Hook {
    pub hook: String,
    /// The thread that takes the signals, if it has one of its own.
    pub thread: Option<u32>,
    /// Whether it samples its memory at each signal.
    #[serde(default)]
    pub pulse: bool,
    /// Whether its main thread can answer for itself once its call is over, and so need not be held.
    #[serde(default)]
    pub answers_late: bool,
}

#[derive(Default)]
pub struct Log {
    pub records: Vec<Record>,
    pub hook: Option<Hook>,
    bytes_read: u64,
}

impl Log {
    /// Reads the whole lines that have been added.
    pub fn update(&mut self, path: &Path) {
        let mut new = Vec::new();
        let _ = File::open(path)
            .and_then(|mut file| file.seek(SeekFrom::Start(self.bytes_read)).and(file.read_to_end(&mut new)));
        for line in new.split_inclusive(|&byte| byte == b'\n').filter(|line| line.ends_with(b"\n")) {
            self.bytes_read += line.len() as u64;
            match serde_json::from_str(&String::from_utf8_lossy(line)) {
                Ok(Record::Start(hook)) => self.hook = Some(hook),
                record => self.records.extend(record),
            }
        }
    }
}
