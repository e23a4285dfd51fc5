//! The machine that the figures come from.

use rowgauge_io::text::units;

use super::process::proc_field;

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// The memory that this process can have: the machine's, or its container's if that is less.
pub fn memory() -> u64 {
    // SAFETY: sysconf only reads a setting.
    let physical = unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) } as u64 * page_size();
    let container = ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"]
        .iter()
        .find_map(|path| std::fs::read_to_string(path).ok()?.trim().parse().ok());
    physical.min(container.unwrap_or(u64::MAX))
}

pub fn page_size() -> u64 {
    // SAFETY: sysconf only reads a setting.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as u64 }
}

pub fn describe() -> String {
    let processor = proc_field("/proc/cpuinfo", "model name").unwrap_or_else(|| std::env::consts::ARCH.to_owned());
    format!("{processor}, {} cores, {}, {}", cores(), units::bytes(memory() as f64), std::env::consts::OS)
}
