//! Tells whether anything opened a file. Access times would not: most systems no longer keep them.

use std::fs::File;
use std::io::Read;
use std::path::Path;

pub struct FileWatch(File);

impl FileWatch {
    /// None where the system cannot watch.
    #[cfg(target_os = "linux")]
    pub fn start(path: &Path) -> Option<FileWatch> {
        use std::os::fd::FromRawFd;
        use std::os::unix::ffi::OsStrExt;
        let path = std::ffi::CString::new(path.as_os_str().as_bytes()).ok()?;
        // SAFETY: the descriptor is new and ours alone, and `path` outlives the call.
        unsafe {
            let descriptor = Some(libc::inotify_init1(libc::IN_NONBLOCK | libc::IN_CLOEXEC))
                .filter(|&descriptor| descriptor >= 0)?;
            let watch = FileWatch(File::from_raw_fd(descriptor));
            (libc::inotify_add_watch(descriptor, path.as_ptr(), libc::IN_OPEN) >= 0).then_some(watch)
        }
    }

    #[cfg(not(target_os = "linux"))]
    pub fn start(_: &Path) -> Option<FileWatch> {
        None
    }

    pub fn was_opened(mut self) -> bool {
        self.0.read(&mut [0; 1024]).is_ok_and(|events| events > 0)
    }
}
