//! The machine that the figures come from.

use procfs_core::{CpuInfo, FromRead};
use rowgauge_io::text::units;
use rustix::param::page_size;

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// The memory that this process can have: the machine's, or its container's if that is less.
pub fn memory() -> u64 {
    // SAFETY: sysconf only reads a setting.
    let physical = unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) } as u64 * page_size() as u64;
    let container = ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"]
        .iter()
        .find_map(|path| std::fs::read_to_string(path).ok()?.trim().parse().ok());
    physical.min(container.unwrap_or(u64::MAX))
}

/// How many times as long a program now takes to compute as on an idle machine. It spins for a moment to find out.
pub fn slowdown() -> f64 {
    const CPU_SECONDS: f64 = 0.012;
    let (started, until) = (std::time::Instant::now(), super::process::thread_cpu_seconds() + CPU_SECONDS);
    while super::process::thread_cpu_seconds() < until {}
    (started.elapsed().as_secs_f64() / CPU_SECONDS).max(1.0)
}

pub fn describe() -> String {
    let info = CpuInfo::from_file("/proc/cpuinfo").ok();
    let processor = info.as_ref().and_then(|info| info.model_name(0)).unwrap_or(std::env::consts::ARCH);
    format!("{processor}, {} cores, {}, {}", cores(), units::bytes(memory() as f64), std::env::consts::OS)
}
