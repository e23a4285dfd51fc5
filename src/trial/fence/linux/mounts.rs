//! What the job sees in place of the source's file or socket, the machine's other sockets, and its mail programs.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::os::unix::fs::{FileTypeExt, PermissionsExt, symlink};
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};

use rustix::fs::CWD;
use rustix::mount::{MoveMountFlags, OpenTreeFlags, move_mount, open_tree};

/// Programs that hand mail to a spool, and so need no network.
const MAIL_PROGRAMS: [&str; 7] =
    ["sendmail", "sendmail.postfix", "postdrop", "exim", "exim4", "dma", "nullmailer-queue"];
const MAIL_FOLDERS: [&str; 5] = ["/usr/sbin", "/usr/lib", "/usr/bin", "/usr/local/sbin", "/usr/local/bin"];
const MAIL_NOTE: &str = "mail-was-tried";

/// These only look up user accounts. Without them a user from a directory service would have no name.
const ACCOUNT_SOCKETS: [&str; 3] = ["/run/systemd/userdb", "/run/nslcd", "/var/lib/sss/pipes/nss"];
/// Deep enough for /run/user/1000/podman/podman.sock.
const RUN_DEPTH: usize = 4;

/// Mounts `with` over `target`. Neither is followed if it is a symbolic link.
pub fn cover(target: &Path, with: &Path) -> io::Result<()> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC | OpenTreeFlags::AT_SYMLINK_NOFOLLOW;
    let mount = open_tree(CWD, with, flags)?;
    move_mount(mount, "", CWD, target, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)
        .map_err(|error| io::Error::new(error.kind(), format!("cannot mount over {}: {error}", target.display())))
}

/// What is not there, or is out of this user's reach, needs no cover.
fn cover_if_present(target: &Path, with: &Path) -> io::Result<()> {
    match cover(target, with) {
        Err(_) if target.symlink_metadata().is_err() => Ok(()),
        covered => covered,
    }
}

/// Makes files, and mounts them over the machine's. It is used inside the namespaces.
pub struct Covers<'a> {
    folder: &'a Path,
    made: usize,
}

impl Covers<'_> {
    pub fn new(folder: &Path) -> io::Result<Covers<'_>> {
        // A socket's path has at most 107 bytes, so they are made by relative names.
        std::env::set_current_dir(folder)?;
        Ok(Covers { folder, made: 0 })
    }

    fn new_name(&mut self) -> PathBuf {
        self.made += 1;
        self.made.to_string().into()
    }

    pub fn file(&mut self, target: &str, text: &str) -> io::Result<()> {
        let file = self.new_name();
        fs::write(&file, text)?;
        cover_if_present(Path::new(target), &file)
    }

    /// SQLite resolves links before it names its side files, so with a link they are made beside the copy.
    pub fn database_file(&mut self, source: &Path, copy: &Path) -> io::Result<()> {
        for suffix in ["", "-wal", "-shm", "-journal"] {
            let [source, copy] = [source, copy].map(|path| {
                let mut path = path.to_owned();
                path.as_mut_os_string().push(suffix);
                path
            });
            let link = self.new_name();
            symlink(copy, &link)?;
            if suffix.is_empty() { cover(&source, &link)? } else { cover_if_present(&source, &link)? }
        }
        Ok(())
    }

    /// One listener that takes the place of all these sockets.
    pub fn listen_at(&mut self, sockets: &[PathBuf]) -> io::Result<UnixListener> {
        let socket = self.new_name();
        let listener = UnixListener::bind(&socket)?;
        sockets.iter().try_for_each(|target| cover_if_present(target, &socket))?;
        Ok(listener)
    }

    /// A socket without a listener refuses connections.
    pub fn mask_sockets(&mut self, sockets: &[PathBuf]) -> io::Result<()> {
        let socket = self.new_name();
        rustix::fs::mknodat(CWD, &socket, rustix::fs::FileType::Socket, 0o666.into(), 0)?;
        sockets.iter().try_for_each(|target| cover_if_present(target, &socket))
    }

    pub fn mail_programs(&mut self) -> io::Result<()> {
        let (script, note) = (self.new_name(), self.folder.join(MAIL_NOTE));
        let note = shell_words::quote(&note.to_string_lossy()).into_owned();
        // 69 is EX_UNAVAILABLE.
        fs::write(
            &script,
            format!("#!/bin/sh\necho 'sendmail: the fence lets no mail out' >&2\n: >{note}\nexit 69\n"),
        )?;
        fs::set_permissions(&script, fs::Permissions::from_mode(0o755))?;
        let path = std::env::var_os("PATH").unwrap_or_default();
        let folders = std::env::split_paths(&path).chain(MAIL_FOLDERS.map(PathBuf::from));
        let programs = folders.flat_map(|folder| MAIL_PROGRAMS.map(|name| folder.join(name)));
        programs.filter(|program| program.is_file()).try_for_each(|program| cover(&program, &script))
    }
}

pub fn mail_was_tried(folder: &Path) -> bool {
    folder.join(MAIL_NOTE).exists()
}

/// The Unix sockets on the file system, outside `scratch`: those that `source` names, and the others.
pub fn machine_sockets(source: &[PathBuf], scratch: &Path) -> (Vec<PathBuf>, Vec<PathBuf>) {
    let read = |file| String::from_utf8_lossy(&fs::read(file).unwrap_or_default()).into_owned();
    let mut found: BTreeSet<PathBuf> = source.iter().filter(|path| path.is_absolute()).cloned().collect();
    found.extend(read("/proc/net/unix").lines().filter_map(|line| Some(line[line.find(" /")? + 1..].into())));
    // That lists only this network namespace. A container gets others as mounts, by themselves or in a folder of /run.
    let mounts = read("/proc/self/mountinfo");
    let single_files = mounts
        .lines()
        .map(|line| line.split(' ').skip(3))
        .filter_map(|mut fields| fields.next().filter(|root| *root != "/").and(fields.next()));
    found.extend(single_files.map(|path| path.replace("\\040", " ").into()));
    find_sockets(Path::new("/run"), RUN_DEPTH, &mut found);

    let source: Vec<_> = (source.iter())
        .filter_map(|path| if path.is_absolute() { path.canonicalize().ok() } else { Some(path.clone()) })
        .collect();
    let is_socket = |path: &PathBuf| path.metadata().is_ok_and(|file| file.file_type().is_socket());
    let stays = |path: &PathBuf| path.starts_with(scratch) || ACCOUNT_SOCKETS.iter().any(|open| path.starts_with(open));
    let sockets: BTreeSet<_> =
        found.into_iter().filter(is_socket).filter_map(|path| path.canonicalize().ok()).collect();
    sockets.into_iter().filter(|path| !stays(path)).partition(|path| source.iter().any(|own| path.ends_with(own)))
}

fn find_sockets(folder: &Path, depth: usize, found: &mut BTreeSet<PathBuf>) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        match entry.file_type() {
            Ok(kind) if kind.is_socket() => _ = found.insert(entry.path()),
            Ok(kind) if kind.is_dir() && depth > 1 => find_sockets(&entry.path(), depth - 1, found),
            _ => {}
        }
    }
}
