//! Tells which files of some folders were opened for reading, by any process.

use std::collections::BTreeSet;
use std::path::PathBuf;

#[cfg(target_os = "linux")]
pub struct OpenedFiles {
    events: std::os::fd::OwnedFd,
    folders: std::collections::HashMap<i32, PathBuf>,
}

#[cfg(target_os = "linux")]
impl OpenedFiles {
    /// None where the system cannot watch them all.
    pub fn watch(folders: &BTreeSet<PathBuf>) -> Option<OpenedFiles> {
        use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
        let events = inotify::init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC).ok()?;
        let watch = |folder: &PathBuf| {
            Some((inotify::add_watch(&events, folder, WatchFlags::CLOSE_NOWRITE).ok()?, folder.clone()))
        };
        let folders = folders.iter().filter(|folder| folder.is_dir()).map(watch).collect::<Option<_>>()?;
        Some(OpenedFiles { events, folders })
    }

    /// The kernel keeps the first 16,384 events, and a program loads its code before its data.
    pub fn finish(self) -> BTreeSet<PathBuf> {
        use rustix::fs::inotify::{ReadFlags, Reader};
        use std::os::unix::ffi::OsStrExt;
        let (mut buffer, mut opened) = ([std::mem::MaybeUninit::uninit(); 4096], BTreeSet::new());
        let mut events = Reader::new(&self.events, &mut buffer);
        while let Ok(event) = events.next() {
            let name = event.file_name().filter(|_| !event.events().contains(ReadFlags::ISDIR));
            let place = self.folders.get(&event.wd()).zip(name);
            opened.extend(place.map(|(folder, name)| folder.join(std::ffi::OsStr::from_bytes(name.to_bytes()))));
        }
        opened
    }
}

#[cfg(not(target_os = "linux"))]
pub enum OpenedFiles {}

#[cfg(not(target_os = "linux"))]
impl OpenedFiles {
    pub fn watch(_: &BTreeSet<PathBuf>) -> Option<OpenedFiles> {
        None
    }

    pub fn finish(self) -> BTreeSet<PathBuf> {
        match self {}
    }
}
