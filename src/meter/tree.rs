//! The memory of a live process and its descendants.

use std::collections::{BTreeSet, HashSet};
use std::fs;

use procfs_core::process::{SmapsRollup, Stat, StatM};
use procfs_core::{FromRead, LoadAverage};

pub struct Tree {
    root: u32,
    descendants: BTreeSet<u32>,
    unrelated: HashSet<u32>,
    /// The newest process id at the last scan. Until it moves there is nothing to find.
    newest: Option<u32>,
}

fn read<T: FromRead>(pid: u32, file: &str) -> Option<T> {
    T::from_file(format!("/proc/{pid}/{file}")).ok()
}

fn parent_of(pid: u32) -> Option<u32> {
    Some(read::<Stat>(pid, "stat")?.ppid as u32)
}

/// Memory of several processes. Pages that they share are counted once.
fn combined(pids: &[u32]) -> u64 {
    let (mut private, mut largest_mapped) = (0, 0);
    let rollups = pids.iter().filter_map(|&pid| read::<SmapsRollup>(pid, "smaps_rollup"));
    for rollup in rollups.flat_map(|rollup| rollup.memory_map_rollup) {
        let bytes = |name| rollup.extension.map.get(name).copied().unwrap_or(0);
        private += bytes("Pss_Anon") + bytes("Pss_Shmem");
        // The share of a library would depend on what else the machine runs, so take the largest user's whole.
        largest_mapped = largest_mapped.max(bytes("Rss").saturating_sub(bytes("Anonymous")));
    }
    private + largest_mapped
}

impl Tree {
    pub fn new(root: u32) -> Tree {
        Tree { root, descendants: BTreeSet::new(), unrelated: HashSet::new(), newest: None }
    }

    /// Scans `/proc`, since the kernel may not list a process's children.
    fn refresh(&mut self) {
        self.descendants.retain(|&pid| parent_of(pid).is_some());
        let newest = LoadAverage::from_file("/proc/loadavg").ok().map(|load| load.latest_pid);
        if newest.is_some() && newest == self.newest {
            return;
        }
        self.newest = newest;
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        let alive: HashSet<u32> = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
        self.unrelated.retain(|pid| alive.contains(pid));
        let unseen = alive.into_iter().filter(|pid| !self.unrelated.contains(pid) && !self.descendants.contains(pid));
        let mut unseen: Vec<_> = unseen.filter_map(|pid| Some((pid, parent_of(pid)?))).collect();
        while let Some(found) =
            unseen.iter().position(|(_, parent)| *parent == self.root || self.descendants.contains(parent))
        {
            self.descendants.insert(unseen.swap_remove(found).0);
        }
        self.unrelated.extend(unseen.iter().map(|&(pid, _)| pid));
    }

    /// The resident memory of the descendants, and of the root if `with_root`.
    pub fn memory(&mut self, with_root: bool) -> Option<u64> {
        self.refresh();
        let pids: Vec<u32> = self.descendants.iter().copied().chain(with_root.then_some(self.root)).collect();
        let bytes = match pids[..] {
            [only] => read::<StatM>(only, "statm")?.resident * rustix::param::page_size() as u64,
            _ => combined(&pids),
        };
        (bytes > 0).then_some(bytes)
    }
}
