//! Tells whether anything opened a file. Access times would not: most systems no longer keep them.

use std::fs::File;
use std::io::Read;
use std::path::Path;

pub struct FileWatch(File);

impl FileWatch {
    /// None where the system cannot watch.
    #[cfg(target_os = "linux")]
    pub fn start(path: &Path) -> Option<FileWatch> {
        use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
        let events = inotify::init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC).ok()?;
        inotify::add_watch(&events, path, WatchFlags::OPEN).ok()?;
        Some(FileWatch(events.into()))
    }

    #[cfg(not(target_os = "linux"))]
    pub fn start(_: &Path) -> Option<FileWatch> {
        None
    }

    pub fn was_opened(mut self) -> bool {
        self.0.read(&mut [0; 1024]).is_ok_and(|events| events > 0)
    }
}
