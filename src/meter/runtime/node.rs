//! Node. A script that is loaded before the job logs what survives each collection, Buffers included.

use std::fs;
use std::path::Path;

use rowgauge_io::error::{OnPath, Result};

use super::{Collection, HeapLog, Runtime};
use crate::meter::variable::Variable;
use crate::results::Collector;

const VARIABLE: &str = "NODE_OPTIONS";

pub struct Node;

/// The MiB that V8 gives its old space and each semi-space, on a 64-bit machine with this much memory.
fn default_spaces(memory: u64) -> (u64, u64) {
    let mebibytes = memory >> 20;
    let old = if mebibytes >= 15 * 1024 { 4096 } else { (mebibytes / 2).clamp(256, 2048) };
    (old, if old == 256 { 1 } else { (old / 128).min(16) })
}

impl Runtime for Node {
    fn name(&self) -> &'static str {
        "v8"
    }

    fn collector(&self) -> Collector {
        Collector::V8
    }

    fn in_container(&self, bytes: u64) -> Variable {
        let (old, semi) = default_spaces(bytes);
        Variable::in_front(VARIABLE, format!("--max-old-space-size={old} --max-semi-space-size={semi}"), ' ')
    }

    fn logging_to(&self, folder: &Path) -> Result<Option<Variable>> {
        let hook = folder.join("live_heap.cjs");
        fs::write(&hook, include_str!("live_heap.cjs")).on("write", &hook)?;
        Ok(hook.to_str().map(|hook| {
            let hook = hook.replace('\\', "\\\\").replace('"', "\\\"");
            Variable::in_front(VARIABLE, format!("--max-semi-space-size=1 --require \"{hook}\""), ' ')
        }))
    }

    /// Two semi-spaces, and as much again as one for large objects.
    fn young_bytes(&self, memory: u64) -> u64 {
        (3 * default_spaces(memory).1) << 20
    }

    fn read_log(&self, log: &str) -> HeapLog {
        let mut lines = log.lines();
        let limit = lines.next().and_then(|line| line.parse().ok());
        let collection = |line: &str| {
            let mut numbers = line.split(' ').map(|number| number.parse().ok());
            Some(Collection { time: numbers.next()??, used: numbers.next()??, external: numbers.next()?? })
        };
        HeapLog { limit, collections: lines.filter_map(collection).collect() }
    }

    fn out_of_heap(&self, line: &str, budget: Option<&str>) -> Option<String> {
        let default = budget.map_or("up to 4 GiB".to_owned(), |budget| format!("about half of the budget of {budget}"));
        line.contains("JavaScript heap out of memory")
            .then(|| format!("it ran out of Node's heap, whose limit is --max-old-space-size, or else {default}"))
    }
}
