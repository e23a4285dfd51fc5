//! What is known of a job's memory, beside its metrics.

use serde::{Deserialize, Serialize};

use super::{Estimate, Metric, Point, StrategyResult};

/// Of the second half of one trial.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct MemoryDetail {
    /// The bytes for each row that went into pages which were resident and idle, and so did not raise RSS.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reused_per_row: Option<f64>,
    /// Its largest heap, if it ran on the JVM or Node.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub heap: Option<RuntimeHeap>,
}

/// A runtime's garbage collector.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Collector {
    /// That of the JVM.
    #[default]
    Jvm,
    /// That of Node.
    V8,
}

/// A heap with a garbage collector. All figures are bytes.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RuntimeHeap {
    /// Whose it is.
    #[serde(default)]
    pub collector: Collector,
    /// The size at which the runtime gives up.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limit: Option<u64>,
    /// The garbage that the runtime by default lets pile up before it collects.
    pub young: u64,
    /// The most that was alive in it. Node's Buffers are outside it.
    pub used: u64,
}

/// A live heap that grows, held against the size at which its runtime gives up.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct HeapLimit {
    /// The limit.
    pub bytes: u64,
    /// The heap that the job needs at the forecast size.
    pub needed: Estimate,
    /// The rows at which it runs out of heap.
    pub reached_at: u64,
}

impl HeapLimit {
    /// Whether the job may run out of heap by the forecast size.
    pub fn may_be_reached(&self) -> bool {
        self.needed.high > self.bytes as f64
    }

    /// Whether even the low end of what it needs is over the limit.
    pub fn is_surely_reached(&self) -> bool {
        self.needed.low > self.bytes as f64
    }
}

impl StrategyResult {
    /// Its heap limit, if it may reach that by the forecast size, and before it passes the budget.
    pub(crate) fn heap_limit_in_the_way(&self) -> Option<HeapLimit> {
        let comes_first = |heap: &HeapLimit| self.outgrows_budget_at.is_none_or(|rows| rows >= heap.reached_at);
        self.heap_limit.filter(HeapLimit::may_be_reached).filter(comes_first)
    }
}

impl Point {
    /// Its peak RSS. On the JVM and Node, a size that was not timed has only its working RSS under a small heap.
    pub(crate) fn known_rss(&self) -> Option<f64> {
        self.get(Metric::Rss).or(self.get(Metric::WorkingRss))
    }
}
