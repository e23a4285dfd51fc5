//! A progress bar for a terminal, and the line that sums a transfer up.

use std::time::Instant;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use rowgauge_io::text::units;

const STEPS: f64 = 10_000.0;

pub struct Meter {
    bar: ProgressBar,
    started: Instant,
}

impl Meter {
    pub fn new() -> Meter {
        let style = ProgressStyle::with_template("{bar:30} {wide_msg}").expect("the template is valid");
        Meter {
            bar: ProgressBar::new(STEPS as u64).with_style(style).with_finish(ProgressFinish::AndClear),
            started: Instant::now(),
        }
    }

    pub fn show(&self, rows: u64, fraction: Option<f64>) {
        if self.bar.is_hidden() {
            return;
        }
        self.bar.set_position((fraction.unwrap_or(0.0) * STEPS) as u64);
        let left = fraction.map(|_| format!(", {} left", indicatif::HumanDuration(self.bar.eta()))).unwrap_or_default();
        self.bar.set_message(format!(
            "{}, {} rows/s{left}",
            units::rows(rows),
            units::count(rows as f64 / self.started.elapsed().as_secs_f64())
        ));
    }

    /// `rows` are those of this run.
    pub fn finish(&self, what: &str, rows: u64, notes: &[String]) {
        self.bar.finish_and_clear();
        let seconds = self.started.elapsed().as_secs_f64();
        let notes: String = notes.iter().map(|note| format!("; {note}")).collect();
        super::say(&format!(
            "{what} in {} ({} rows/s){notes}.",
            units::seconds(seconds),
            units::count(rows as f64 / seconds)
        ));
    }
}
