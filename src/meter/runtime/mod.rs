//! Runtimes whose RSS follows their garbage: what stays alive in them, and the heap at which they give up.
//!
//! All is done through the environment, so it reaches a runtime that a wrapper starts, and other programs ignore it.

mod jvm;
mod node;

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use rowgauge_io::error::{OnPath, Result};
use rowgauge_io::text::units;

use super::machine;
use super::variable::Variable;
use crate::results::{Collector, RuntimeHeap};

const RUNTIMES: [&dyn Runtime; 2] = [&jvm::Jvm, &node::Node];
const PHP_OUT_OF_HEAP: &str = "Allowed memory size of ";

trait Runtime {
    /// The extension of its logs.
    fn name(&self) -> &'static str;

    fn collector(&self) -> Collector;

    /// Sizes its heap as it would itself in a container with this much memory.
    fn in_container(&self, bytes: u64) -> Variable;

    /// Makes it collect its garbage early, and log each collection in `folder`, in a file for each heap.
    fn logging_to(&self, folder: &Path) -> Result<Option<Variable>>;

    /// The garbage that it lets pile up by default, on a machine with this much memory.
    fn young_bytes(&self, memory: u64) -> u64;

    fn read_log(&self, log: &str) -> HeapLog;

    /// If `line` is what it prints when its heap is full, says so, and what sets the limit.
    fn out_of_heap(&self, line: &str, budget: Option<&str>) -> Option<String>;
}

/// One heap, from its start to its end.
#[derive(Default)]
struct HeapLog {
    limit: Option<u64>,
    collections: Vec<Collection>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Collection {
    /// Milliseconds since 1970.
    time: u64,
    /// The bytes that survived in the heap,
    used: u64,
    /// and those outside it that belong to its objects.
    external: u64,
}

impl HeapLog {
    fn alive_at(&self, time: u64) -> u64 {
        let done = &self.collections[..self.collections.partition_point(|collection| collection.time <= time)];
        let has_ended = self.collections.last().is_some_and(|last| last.time < time);
        done.last().filter(|_| !has_ended).map_or(0, |last| last.used + last.external)
    }

    fn since(&self, time: u64) -> impl Iterator<Item = &Collection> {
        self.collections.iter().filter(move |collection| collection.time >= time)
    }
}

/// What one trial tells the runtimes, and hears from them.
pub struct Runtimes {
    variables: Vec<Variable>,
    logs: Option<PathBuf>,
    budget: Option<u64>,
}

impl Runtimes {
    /// `folder` is made afresh if the live heap is to be measured.
    pub fn new(budget: Option<u64>, measure_live_heap: bool, folder: &Path) -> Result<Runtimes> {
        let in_container = |bytes| RUNTIMES.map(|runtime| runtime.in_container(bytes));
        let mut variables = Vec::new();
        if measure_live_heap {
            let _ = fs::remove_dir_all(folder);
            fs::create_dir(folder).on("create", folder)?;
            for runtime in RUNTIMES {
                variables.extend(runtime.logging_to(folder)?);
            }
        }
        // Each goes in front of those before it, so these give way to them.
        variables.extend(budget.into_iter().flat_map(in_container));
        Ok(Runtimes { variables, logs: measure_live_heap.then(|| folder.to_owned()), budget })
    }

    /// The user's own options come after these, and so win.
    pub fn variables(&self) -> &[Variable] {
        &self.variables
    }

    /// The most that was alive at once from `since` on, and the largest heap. None if no runtime ran.
    pub fn live_heap(&self, since: Instant) -> Option<(u64, RuntimeHeap)> {
        let memory = self.budget.unwrap_or_else(machine::memory);
        let read = |path: PathBuf| {
            let runtime = RUNTIMES.iter().find(|runtime| path.extension().is_some_and(|own| own == runtime.name()))?;
            Some((runtime.read_log(&fs::read_to_string(path).ok()?), runtime))
        };
        let files = fs::read_dir(self.logs.as_ref()?).ok()?.flatten();
        let (heaps, runtimes): (Vec<_>, Vec<_>) = files.filter_map(|file| read(file.path())).unzip();
        let since = (SystemTime::now() - since.elapsed()).duration_since(UNIX_EPOCH).ok()?.as_millis() as u64;
        // With no collection since then, the last one stands.
        let since = since.min(heaps.iter().filter_map(|heap| heap.collections.last()).map(|last| last.time).max()?);
        let described = heaps.iter().zip(runtimes).filter_map(|(heap, runtime): (_, &&dyn Runtime)| {
            let used = heap.since(since).map(|collection| collection.used).max()?;
            Some(RuntimeHeap {
                collector: runtime.collector(),
                limit: heap.limit,
                young: runtime.young_bytes(memory),
                used,
            })
        });
        most_alive(&heaps, since).zip(described.max_by_key(|heap| heap.used))
    }
}

/// Heaps add up only while they exist together.
fn most_alive(heaps: &[HeapLog], since: u64) -> Option<u64> {
    let with_others = |own: &HeapLog, Collection { time, used, external }| {
        let others = heaps.iter().filter(|&heap| !std::ptr::eq(heap, own));
        used + external + others.map(|heap| heap.alive_at(time)).sum::<u64>()
    };
    heaps.iter().filter_map(|heap| heap.since(since).map(|&collection| with_others(heap, collection)).max()).max()
}

/// Whether a runtime printed this line only to say that it was given options.
pub fn is_notice(line: &str) -> bool {
    jvm::is_notice(line)
}

/// Why a job that failed did so, if its log says that its heap was full. A long stack trace may follow that line.
pub fn ran_out_of_heap(log: &Path, budget: Option<u64>) -> Option<String> {
    let budget = budget.map(|bytes| units::bytes(bytes as f64));
    BufReader::new(File::open(log).ok()?).split(b'\n').map_while(Result::ok).find_map(|line| {
        let line = String::from_utf8_lossy(&line);
        RUNTIMES.iter().find_map(|runtime| runtime.out_of_heap(&line, budget.as_deref())).or_else(|| {
            let limit: f64 = line.split_once(PHP_OUT_OF_HEAP)?.1.split(' ').next()?.parse().ok()?;
            Some(format!("it passed PHP's memory_limit of {}", units::bytes(limit)))
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn heap(collections: &[(u64, u64)]) -> HeapLog {
        let collections = collections.iter().map(|&(time, used)| Collection { time, used, external: 0 }).collect();
        HeapLog { limit: None, collections }
    }

    #[test]
    fn heaps_add_up_only_while_they_exist_together() {
        let wrapper = heap(&[(0, 5), (100, 5)]);
        let heaps = [wrapper, heap(&[(10, 20), (20, 30)]), heap(&[(30, 20), (40, 28)])];
        assert_eq!(most_alive(&heaps, 0), Some(35));
        assert_eq!(most_alive(&heaps, 25), Some(33));
    }
}
