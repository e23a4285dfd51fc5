//! The files that a job keeps in memory: on tmpfs, or from `memfd_create`. A container is charged for them.
//!
//! Nothing records who made a file, so a job's files are found among those that it has open for writing.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsStr;
use std::fs::{self, Metadata};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

/// The clock that dates files lags by up to one tick of the kernel.
const FILE_CLOCK_LAG: Duration = Duration::from_millis(10);
/// `/proc` marks the link to a file that is open for writing as writable.
const OWNER_MAY_WRITE: u32 = 0o200;
const BLOCK_BYTES: u64 = 512;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct FileId {
    pub device: u64,
    pub inode: u64,
}

impl FileId {
    fn of(file: &Metadata) -> FileId {
        FileId { device: file.dev(), inode: file.ino() }
    }
}

struct Written {
    path: PathBuf,
    /// What was there before the job: the least size seen, or nothing if the job made the file.
    bytes_before: u64,
}

/// Files that are opened and closed between two samples are known by the company that they keep.
struct Folder {
    /// How the names start of all the files that the job was seen to make here.
    prefix: Vec<u8>,
    has_series: bool,
    is_new: bool,
}

pub struct MemoryFiles {
    started: SystemTime,
    scratch: Option<PathBuf>,
    is_in_memory: HashMap<u64, bool>,
    written: BTreeMap<FileId, Written>,
    folders: HashMap<PathBuf, Folder>,
}

#[cfg(target_os = "linux")]
fn is_on_tmpfs(path: &Path) -> Option<bool> {
    Some(rustix::fs::statfs(path).ok()?.f_type as u64 == libc::TMPFS_MAGIC as u64)
}

#[cfg(not(target_os = "linux"))]
fn is_on_tmpfs(_: &Path) -> Option<bool> {
    None
}

impl MemoryFiles {
    /// Leaves out what is in `scratch`.
    pub fn from_now(scratch: Option<&Path>) -> MemoryFiles {
        MemoryFiles {
            started: SystemTime::now() - FILE_CLOCK_LAG,
            scratch: scratch.and_then(|folder| folder.canonicalize().ok()),
            is_in_memory: HashMap::new(),
            written: BTreeMap::new(),
            folders: HashMap::new(),
        }
    }

    /// The bytes that these processes have added to each file that still exists.
    pub fn sizes(&mut self, pids: &[u32]) -> BTreeMap<FileId, u64> {
        let mut sizes = BTreeMap::new();
        for link in pids.iter().flat_map(|pid| fs::read_dir(format!("/proc/{pid}/fd"))).flatten().flatten() {
            sizes.extend(self.open_file(&link.path()));
        }
        for (path, folder) in &self.folders {
            let prefix = match folder {
                Folder { is_new: true, .. } => &[][..],
                Folder { has_series: true, prefix, .. } if !prefix.is_empty() => prefix,
                _ => continue,
            };
            self.add_new_files(path, prefix, &mut sizes);
        }
        self.written.retain(|id, written| {
            let closed = || fs::metadata(&written.path).ok().filter(|file| FileId::of(file) == *id);
            let Some(bytes) = sizes.get(id).copied().or_else(|| Some(closed()?.blocks() * BLOCK_BYTES)) else {
                return false;
            };
            written.bytes_before = written.bytes_before.min(bytes);
            sizes.insert(*id, bytes - written.bytes_before);
            true
        });
        sizes
    }

    fn is_new(&self, file: &Metadata) -> bool {
        file.created().is_ok_and(|created| created >= self.started)
    }

    /// The size of the file behind a descriptor, if it is one of the job's in memory.
    fn open_file(&mut self, link: &Path) -> Option<(FileId, u64)> {
        let file = fs::metadata(link).ok().filter(Metadata::is_file)?;
        let (id, bytes) = (FileId::of(&file), file.blocks() * BLOCK_BYTES);
        if self.written.contains_key(&id) {
            return Some((id, bytes));
        }
        if self.is_in_memory.get(&id.device) == Some(&false) {
            return None;
        }
        let (is_in_memory, path) = (is_on_tmpfs(link)?, fs::read_link(link).ok()?);
        let is_written = fs::symlink_metadata(link).ok()?.mode() & OWNER_MAY_WRITE != 0;
        // The descriptor may have been used again for another file.
        fs::metadata(link).ok().filter(|again| FileId::of(again) == id)?;
        self.is_in_memory.insert(id.device, is_in_memory);
        if !is_in_memory || !is_written || self.scratch.as_ref().is_some_and(|ours| path.starts_with(ours)) {
            return None;
        }
        let (is_new, is_unlinked) = (self.is_new(&file), file.nlink() == 0);
        if is_new && !is_unlinked {
            self.note_folder(path.parent()?, path.file_name()?);
        }
        // Before Linux 5.18, tmpfs does not tell when a file was made.
        let is_own = is_new || is_unlinked && file.created().is_err();
        self.written.insert(id, Written { path, bytes_before: if is_own { 0 } else { bytes } });
        Some((id, bytes))
    }

    fn note_folder(&mut self, path: &Path, name: &OsStr) {
        let (name, is_new) = (name.as_bytes(), fs::metadata(path).is_ok_and(|folder| self.is_new(&folder)));
        let add = |folder: &mut Folder| {
            folder.prefix.truncate(folder.prefix.iter().zip(name).take_while(|(a, b)| a == b).count());
            folder.has_series = true;
        };
        let first = Folder { prefix: name.to_vec(), has_series: false, is_new };
        self.folders.entry(path.to_owned()).and_modify(add).or_insert(first);
    }

    fn add_new_files(&self, folder: &Path, prefix: &[u8], sizes: &mut BTreeMap<FileId, u64>) {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        let named = entries.filter(|entry| entry.file_name().as_bytes().starts_with(prefix));
        let files = named.filter_map(|entry| entry.metadata().ok()).filter(|file| file.is_file() && self.is_new(file));
        sizes.extend(files.map(|file| (FileId::of(&file), file.blocks() * BLOCK_BYTES)));
    }
}
