//! Runs a child under limits, samples its memory, and leaves no process behind.

use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

use rowgauge_io::error::Result;
use rowgauge_io::interrupt;

use super::keeper::Keeper;
use super::process::exit_of;
use super::tree::Tree;

const TIMELINE_POINTS: usize = 120;

#[derive(Clone, Copy)]
pub struct Limits {
    pub time: Duration,
    pub memory: u64,
}

pub enum Ending {
    Exited(ExitStatus),
    OutOfTime,
    OutOfMemory,
}

pub struct Watched {
    pub ending: Ending,
    /// The most that any sample saw.
    pub peak: u64,
    /// Seconds and bytes.
    pub timeline: Vec<(f32, u64)>,
}

/// `count_root` is false where the child only launches what is being measured.
pub fn run(command: &mut Command, limits: Limits, count_root: bool) -> Result<Watched> {
    let started = Instant::now();
    let mut keeper = Keeper::spawn(command)?;
    let (exit, mut tree) = (exit_of(&keeper.process), Tree::new(keeper.job));
    let (mut peak, mut timeline) = (0, Vec::new());
    let ending = loop {
        interrupt::check()?;
        if let Some(status) = keeper.try_wait()? {
            break Ending::Exited(status);
        }
        let before = started.elapsed();
        if let Some(bytes) = tree.memory(count_root) {
            peak = peak.max(bytes);
            timeline.push((before.as_secs_f32(), bytes));
        }
        if timeline.len() >= 20 * TIMELINE_POINTS {
            timeline = thinned(&timeline);
        }
        let elapsed = started.elapsed();
        // Often while the trial is young, and never for more than a twentieth of a core.
        let pause = (elapsed / 50)
            .clamp(Duration::from_millis(1), Duration::from_millis(10))
            .max((elapsed - before) * 20)
            .min(Duration::from_millis(200));
        if peak > limits.memory {
            break Ending::OutOfMemory;
        } else if elapsed > limits.time {
            break Ending::OutOfTime;
        }
        let _ = exit.recv_timeout(pause);
    };
    Ok(Watched { ending, peak, timeline: thinned(&timeline) })
}

/// The highest sample of each slice of time.
fn thinned(timeline: &[(f32, u64)]) -> Vec<(f32, u64)> {
    let slice = timeline.last().map_or(1.0, |&(seconds, _)| seconds / TIMELINE_POINTS as f32);
    let slices = timeline.chunk_by(|a, b| (a.0 / slice) as u32 == (b.0 / slice) as u32);
    slices.filter_map(|samples| samples.iter().copied().max_by_key(|&(_, bytes)| bytes)).collect()
}
