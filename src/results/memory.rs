//! What is known of a job's memory, beside its metrics.

use serde::{Deserialize, Serialize};

use super::Estimate;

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

/// A heap with a garbage collector. All figures are bytes.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RuntimeHeap {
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
