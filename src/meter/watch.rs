//! Runs a child under limits, samples its memory, and leaves no process behind.

use std::path::Path;
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

use rowgauge_io::error::Result;
use rowgauge_io::interrupt;

use super::keeper::Keeper;
use super::memory_files::MemoryFiles;
use super::process::{exit_of, thread_cpu_seconds};
use super::tree::Tree;
use super::working_memory::Touches;

const TIMELINE_POINTS: usize = 120;
const MOST_SAMPLES: usize = 2400;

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

#[derive(Clone, Copy)]
pub struct Sample {
    /// Since the start.
    pub seconds: f32,
    pub memory: u64,
    /// From files and pipes, so far.
    pub bytes_read: u64,
    /// That its database has sent it so far.
    pub rows: u64,
    /// The memory that it has touched since its rows began to flow, but for a constant. Few samples have it.
    pub touched: Option<u64>,
}

/// What is known of the child.
#[derive(Clone, Default)]
pub struct Subject<'a> {
    /// Whether it only launches what is being measured.
    pub is_launcher: bool,
    /// The files in this folder are ours. They are not the child's memory, even on tmpfs.
    pub scratch: Option<&'a Path>,
    /// The size of its job, and the rows that it has been sent so far, if its memory is to be held against them.
    pub rows: Option<(u64, &'a dyn Fn() -> u64)>,
}

pub struct Watched {
    pub ending: Ending,
    pub started: Instant,
    /// The most that any sample saw.
    pub peak: u64,
    pub samples: Vec<Sample>,
}

impl Watched {
    /// Seconds and bytes, few enough to keep and to plot.
    pub fn timeline(&self) -> Vec<(f32, u64)> {
        thinned(&self.samples, TIMELINE_POINTS).iter().map(|sample| (sample.seconds, sample.memory)).collect()
    }
}

/// `count_root` is false where the child only launches what is being measured.
pub fn run(command: &mut Command, limits: Limits, count_root: bool) -> Result<Watched> {
    run_subject(command, limits, Subject { is_launcher: !count_root, ..Subject::default() })
}

pub fn run_subject(command: &mut Command, limits: Limits, subject: Subject) -> Result<Watched> {
    let (files, started) = (MemoryFiles::from_now(subject.scratch), Instant::now());
    let mut keeper = Keeper::spawn(command)?;
    let (exit, mut tree) = (exit_of(&keeper.process), Tree::new(keeper.job, !subject.is_launcher, files));
    let mut touches = subject.rows.map(|(size, _)| Touches::new(size));
    let (mut peak, mut samples) = (0, Vec::new());
    let ending = loop {
        interrupt::check()?;
        if let Some(status) = keeper.try_wait()? {
            break Ending::Exited(status);
        }
        let (seconds, cpu_before) = (started.elapsed().as_secs_f32(), thread_cpu_seconds());
        if let Some(memory) = tree.memory() {
            peak = peak.max(memory);
            let (rows, bytes_read) = subject.rows.map_or((0, 0), |(_, so_far)| (so_far(), tree.bytes_read()));
            let touched = touches.as_mut().and_then(|touches| touches.read(&tree, rows));
            samples.push(Sample { seconds, memory, bytes_read, rows, touched });
        }
        if samples.len() >= MOST_SAMPLES {
            samples = thinned(&samples, MOST_SAMPLES / 2);
        }
        let elapsed = started.elapsed();
        // Often while the trial is young, and never for more than a twentieth of a core.
        let pause = (elapsed / 50)
            .clamp(Duration::from_millis(1), Duration::from_millis(10))
            .max(Duration::from_secs_f64((thread_cpu_seconds() - cpu_before) * 20.0))
            .min(Duration::from_millis(200));
        if peak > limits.memory {
            break Ending::OutOfMemory;
        } else if elapsed > limits.time {
            break Ending::OutOfTime;
        }
        let _ = exit.recv_timeout(pause);
    };
    Ok(Watched { ending, started, peak, samples })
}

/// The highest sample of each of so many slices of time, and those that have `touched`.
fn thinned(samples: &[Sample], slices: usize) -> Vec<Sample> {
    let slice = samples.last().map_or(1.0, |last| last.seconds / slices as f32);
    let slices = samples.chunk_by(|a, b| (a.seconds / slice) as u32 == (b.seconds / slice) as u32);
    let kept = |samples: &[Sample]| {
        let highest = samples.iter().max_by_key(|sample| sample.memory).map(|sample| sample.seconds);
        let is_kept = |sample: &Sample| Some(sample.seconds) == highest || sample.touched.is_some();
        samples.iter().copied().filter(is_kept).collect::<Vec<_>>()
    };
    slices.flat_map(kept).collect()
}
