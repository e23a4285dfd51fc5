//! The JVM. Its own log tells what survives each collection, once the heap is kept so small that they come often.

use std::path::Path;

use rowgauge_io::error::Result;

use super::{Collection, HeapLog, Runtime};
use crate::meter::variable::Variable;
use crate::results::Collector;

/// Read before the command line, which overrides it.
const DEFAULTS: &str = "JAVA_TOOL_OPTIONS";
/// Read after the command line, so that a heap reserved up front hides nothing.
const OVERRIDES: &str = "_JAVA_OPTIONS";

const SMALL_HEAP: [&str; 5] = [
    // Each version lacks some of the options below.
    "-XX:+IgnoreUnrecognizedVMOptions",
    // The serial collector runs when the heap is full, whatever the clock and the machine's load.
    "-XX:-UseG1GC -XX:-UseParallelGC -XX:-UseZGC -XX:-UseShenandoahGC -XX:-UseStringDeduplication -XX:+UseSerialGC",
    "-Xms8m -Xmn4m -XX:-AlwaysPreTouch",
    // Garbage is then at most a fifth of what a collection leaves.
    "-XX:MinHeapFreeRatio=20 -XX:MaxHeapFreeRatio=30 -XX:MarkSweepDeadRatio=0",
    // The optimising compiler takes tens of MiB as the job warms up, which would look like growth.
    "-XX:TieredStopAtLevel=1",
];

/// G1 grows a young generation that is smaller, since collecting it takes too much of the time.
const LEAST_YOUNG_BYTES: u64 = 64 << 20;

pub struct Jvm;

pub fn is_notice(line: &str) -> bool {
    line.strip_prefix("Picked up ").is_some_and(|rest| rest.starts_with(DEFAULTS) || rest.starts_with(OVERRIDES))
}

/// Reads the start of `256M` or `512K(4928K)`.
fn size(text: &str) -> Option<u64> {
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit())?);
    Some(number.parse::<u64>().ok()? << (10 * "BKMGT".find(unit.chars().next()?)?))
}

impl Runtime for Jvm {
    fn name(&self) -> &'static str {
        "jvm"
    }

    fn collector(&self) -> Collector {
        Collector::Jvm
    }

    fn in_container(&self, bytes: u64) -> Variable {
        Variable::in_front(DEFAULTS, format!("-XX:MaxRAM={bytes}"), ' ')
    }

    fn logging_to(&self, folder: &Path) -> Result<Option<Variable>> {
        let folder = folder.to_str().filter(|folder| !folder.contains(['\'', '"', '%']));
        Ok(folder.map(|folder| {
            let log = format!("'-Xlog:gc+heap,gc+init:file=\"{folder}/%p.{}\":timemillis:filecount=0'", self.name());
            Variable::in_front(OVERRIDES, format!("{} {log}", SMALL_HEAP.join(" ")), ' ')
        }))
    }

    /// G1 starts with a 64th of the memory, and gives three fifths of that to new objects.
    fn young_bytes(&self, memory: u64) -> u64 {
        (memory / 64 * 3 / 5).max(LEAST_YOUNG_BYTES)
    }

    fn read_log(&self, log: &str) -> HeapLog {
        let (mut heap, mut young) = (HeapLog::default(), 0);
        for (time, line) in log.lines().filter_map(|line| line.strip_prefix('[')?.split_once("ms]")) {
            let after = || size(line.split_once("->")?.1);
            if let Some((_, limit)) = line.split_once("Heap Max Capacity: ") {
                heap.limit = size(limit);
            } else if line.contains("DefNew: ") {
                young = after().unwrap_or(0);
            } else if line.contains("Tenured: ") {
                let collection = |(time, old)| Collection { time, used: young + old, external: 0 };
                heap.collections.extend(time.parse().ok().zip(after()).map(collection));
            }
        }
        heap
    }

    fn out_of_heap(&self, line: &str, budget: Option<&str>) -> Option<String> {
        let causes = ["Java heap space", "GC overhead limit exceeded", "direct buffer memory", "Direct buffer memory"];
        let is_full = line.contains("java.lang.OutOfMemoryError")
            && (causes.iter().any(|cause| line.contains(cause)) || line.contains("UncaughtExceptionHandler"));
        let memory = budget.map_or("the machine's memory".to_owned(), |budget| format!("the budget of {budget}"));
        is_full.then(|| format!("it ran out of Java heap, whose limit is -Xmx, or else a quarter of {memory}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_logs_of_java_11_and_17_are_read() {
        let heap = Jvm.read_log(
            "[1000ms] Heap Max Capacity: 6G\n\
             [1010ms] GC(0) DefNew: 3328K(3712K)->384K(3712K) Eden: 3328K(3328K)->0K(3328K) From: 0K(384K)->384K(384K)\n\
             [1010ms] GC(0) Tenured: 0K(4096K)->640K(4096K)\n\
             [1020ms] GC(1) DefNew: 3712K->0K(3712K)\n\
             [1020ms] GC(1) Tenured: 640K->2048K(4096K)\n\
             [1030ms] GC(2) Tenu",
        );
        let used: Vec<_> = heap.collections.iter().map(|collection| (collection.time, collection.used)).collect();
        assert_eq!((heap.limit, used), (Some(6 << 30), vec![(1010, 1 << 20), (1020, 2 << 20)]));
    }
}
