//! The memory of a live process and its descendants.

use std::collections::{BTreeMap, HashSet};
use std::fs;

use procfs_core::process::{Io, MemoryMap, MemoryMaps, SmapsRollup, Stat, StatFlags, StatM, Status};
use procfs_core::{FromRead, LoadAverage};
use rustix::param::page_size;

use super::memory_files::{FileId, MemoryFiles};

pub struct Tree {
    descendants: Descendants,
    with_root: bool,
    files: MemoryFiles,
}

pub struct Descendants {
    root: u32,
    pids: HashSet<u32>,
    unrelated: HashSet<u32>,
    /// The newest process id at the last scan. Until it moves there is nothing to find.
    newest: Option<u32>,
}

#[derive(Clone, Copy)]
struct Member {
    pid: u32,
    parent: u32,
    has_called_exec: bool,
}

fn read<T: FromRead>(pid: u32, file: &str) -> Option<T> {
    T::from_file(format!("/proc/{pid}/{file}")).ok()
}

fn bytes_of(map: &MemoryMap, name: &str) -> u64 {
    map.extension.map.get(name).copied().unwrap_or(0)
}

impl Member {
    fn find(pid: u32) -> Option<Member> {
        let stat = read::<Stat>(pid, "stat")?;
        let has_called_exec = stat.flags & StatFlags::PF_FORKNOEXEC.bits() == 0;
        Some(Member { pid, parent: stat.ppid as u32, has_called_exec })
    }

    /// Until it calls exec, a child of vfork or posix_spawn reports its parent's memory as its own.
    ///
    /// `kcmp` would tell, but containers forbid it. A child of fork starts without its parent's pages of files.
    fn uses_parents_memory(self) -> bool {
        let same = || {
            let [before, own, after] = [self.parent, self.pid, self.parent].map(|pid| read::<StatM>(pid, "statm"));
            let (before, own, after) = (before?, own?, after?);
            // The parent's other threads go on.
            let between = |part: fn(&StatM) -> u64| {
                (part(&before).min(part(&after))..=part(&before).max(part(&after))).contains(&part(&own))
            };
            Some(between(|pages| pages.resident) && between(|pages| pages.shared))
        };
        !self.has_called_exec && same() == Some(true)
    }
}

fn status_bytes(pid: u32, kibibytes: fn(Status) -> Option<u64>) -> u64 {
    read(pid, "status").and_then(kibibytes).unwrap_or(0) * 1024
}

/// Memory of several processes. Pages that they share are counted once.
fn combined(pids: &[u32]) -> u64 {
    let shares = || -> Vec<[u64; 2]> {
        let share = |&pid: &u32| {
            let rollup =
                read::<SmapsRollup>(pid, "smaps_rollup").and_then(|all| all.memory_map_rollup.into_iter().next());
            ["Pss_Anon", "Pss_Shmem"].map(|name| rollup.as_ref().map_or(0, |rollup| bytes_of(rollup, name)))
        };
        pids.iter().map(share).collect()
    };
    let first = shares();
    // A shared page that one process touches between two readings would be counted whole, and then again in part.
    let second = if first.iter().any(|[_, shared]| *shared > 0) { shares() } else { first.clone() };
    let private: u64 = first.iter().zip(second).map(|(first, second)| first[0] + first[1].min(second[1])).sum();
    // The share of a library would depend on what else the machine runs, so take the largest user's whole.
    private + pids.iter().map(|&pid| status_bytes(pid, |status| status.rssfile)).max().unwrap_or(0)
}

/// The bytes of these files that are not already in the processes' resident memory.
fn not_mapped(mut files: BTreeMap<FileId, u64>, pids: &[u32]) -> u64 {
    let mappers = pids.iter().filter(|&&pid| status_bytes(pid, |status| status.rssshmem) > 0);
    for map in mappers.filter_map(|&pid| read::<MemoryMaps>(pid, "smaps")).flatten() {
        let device = rustix::fs::makedev(map.dev.0 as u32, map.dev.1 as u32);
        if let Some(bytes) = files.get_mut(&FileId { device: device as _, inode: map.inode }) {
            *bytes = bytes.saturating_sub(bytes_of(&map, "Pss").saturating_sub(bytes_of(&map, "Anonymous")));
        }
    }
    files.values().sum()
}

impl Descendants {
    pub fn of(root: u32) -> Descendants {
        Descendants { root, pids: HashSet::new(), unrelated: HashSet::new(), newest: None }
    }

    /// Scans `/proc`, since the kernel may not list a process's children.
    fn update(&mut self) {
        let newest = LoadAverage::from_file("/proc/loadavg").ok().map(|load| load.latest_pid);
        if newest.is_some() && newest == self.newest {
            return;
        }
        self.newest = newest;
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        let alive: HashSet<u32> = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
        self.unrelated.retain(|pid| alive.contains(pid));
        self.pids.retain(|pid| alive.contains(pid));
        let unseen = alive.into_iter().filter(|pid| !self.unrelated.contains(pid) && !self.pids.contains(pid));
        let mut unseen: Vec<_> = unseen.filter_map(|pid| Some((pid, read::<Stat>(pid, "stat")?.ppid as u32))).collect();
        while let Some(found) = unseen.iter().position(|(_, parent)| *parent == self.root || self.pids.contains(parent))
        {
            self.pids.insert(unseen.swap_remove(found).0);
        }
        self.unrelated.extend(unseen.iter().map(|&(pid, _)| pid));
    }

    pub fn now(&mut self) -> Vec<u32> {
        self.update();
        self.pids.iter().copied().collect()
    }
}

impl Tree {
    /// `with_root` is false where the root only launches what is being measured.
    pub fn new(root: u32, with_root: bool, files: MemoryFiles) -> Tree {
        Tree { descendants: Descendants::of(root), with_root, files }
    }

    /// Oldest first, but for ids that wrap round.
    fn members(&self) -> Vec<Member> {
        let pids = self.descendants.pids.iter().copied().chain(self.with_root.then_some(self.descendants.root));
        let mut members: Vec<_> = pids.filter_map(Member::find).collect();
        // Until it calls exec, a command is a copy of its launcher.
        let (root, program) = (self.descendants.root, |pid| fs::read_link(format!("/proc/{pid}/exe")).ok());
        let is_launcher =
            |member: &Member| member.parent == root && !member.has_called_exec && program(member.pid) == program(root);
        members.retain(|member| self.with_root || !is_launcher(member));
        members.sort_by_key(|member| member.pid);
        members
    }

    /// Their resident memory, and the files that they keep in memory.
    pub fn memory(&mut self) -> Option<u64> {
        self.descendants.update();
        let members = self.members();
        // Parents are read first. If a child ends in between, the pages that it shared are missed, and not counted twice.
        let pids: Vec<u32> =
            members.iter().filter(|member| !member.uses_parents_memory()).map(|member| member.pid).collect();
        let resident = || match pids[..] {
            [only] => read::<StatM>(only, "statm").map_or(0, |pages| pages.resident) * page_size() as u64,
            _ => combined(&pids),
        };
        let bytes = match (resident(), self.files.sizes(&pids)) {
            (0, _) => return None,
            (bytes, files) if files.is_empty() => bytes,
            // A file may be mapped or unmapped in between, and must not be counted twice.
            (before, files) => not_mapped(files, &pids) + before.min(resident()),
        };
        Some(bytes)
    }

    /// Makes the kernel forget which of their anonymous pages they have touched.
    pub fn forget_touches(&self) -> bool {
        const ANONYMOUS_PAGES: &str = "2";
        let forget = |member: &Member| fs::write(format!("/proc/{}/clear_refs", member.pid), ANONYMOUS_PAGES).is_ok();
        self.members().iter().all(forget)
    }

    /// The bytes of the pages that they have touched since.
    pub fn touched(&self) -> u64 {
        let rollups = self.members().into_iter().filter_map(|member| read::<SmapsRollup>(member.pid, "smaps_rollup"));
        rollups.flat_map(|all| all.memory_map_rollup).map(|rollup| bytes_of(&rollup, "Referenced")).sum()
    }

    /// The bytes that they have read, those of the processes that have ended included.
    pub fn bytes_read(&self) -> u64 {
        let pids = self.descendants.pids.iter().chain([&self.descendants.root]);
        pids.filter_map(|&pid| read::<Io>(pid, "io")).map(|io| io.rchar).sum()
    }
}
