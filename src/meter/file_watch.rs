//! Tells whether anything opened a file, and how often for writing. Access times would not: most systems no longer keep them.

use std::os::fd::OwnedFd;
use std::path::Path;

#[cfg(target_os = "linux")]
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub struct FileWatch {
    events: OwnedFd,
    openings: u64,
    closings_by_writers: u64,
}

impl FileWatch {
    /// None where the system cannot watch.
    #[cfg(target_os = "linux")]
    pub fn start(path: &Path) -> Option<FileWatch> {
        let events = inotify::init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC).ok()?;
        inotify::add_watch(&events, path, WatchFlags::OPEN | WatchFlags::CLOSE_WRITE).ok()?;
        Some(FileWatch { events, openings: 0, closings_by_writers: 0 })
    }

    #[cfg(not(target_os = "linux"))]
    pub fn start(_: &Path) -> Option<FileWatch> {
        None
    }

    /// The kernel merges equal events that wait in a row, so `writers` is nearer the truth if this is called often.
    pub fn update(&mut self) {
        #[cfg(target_os = "linux")]
        {
            let mut buffer = [std::mem::MaybeUninit::uninit(); 1024];
            let mut events = inotify::Reader::new(&self.events, &mut buffer);
            while let Ok(event) = events.next() {
                self.openings += u64::from(event.events().contains(ReadFlags::OPEN));
                self.closings_by_writers += u64::from(event.events().contains(ReadFlags::CLOSE_WRITE));
            }
        }
    }

    /// By the last `update`, it had been opened for writing and closed again at least this often.
    pub fn writers(&self) -> u64 {
        // A fork by another thread can keep the file open from before the watch, and close it during it.
        self.closings_by_writers.min(self.openings)
    }

    pub fn was_opened(mut self) -> bool {
        self.update();
        self.openings > 0
    }
}
