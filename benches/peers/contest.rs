//! Runs contenders in turn, checks that they agree, and prints their ratios.

use std::io::Read;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::Instant;

use crate::rows::Summary;

#[derive(Clone)]
pub enum Output {
    Csv(String),
    /// The batch format of the `mariadb` client.
    Tabs(String),
    /// A folder of INSERT statements.
    Inserts(String),
    /// A command that writes the result as CSV, and that file.
    Exported(String, String),
    /// The rows are thrown away.
    None,
}

pub struct Contender {
    pub name: String,
    pub installed: bool,
    pub command: String,
    pub reset: String,
    pub output: Output,
}

impl Contender {
    /// `needs` is a command that succeeds if the contender is installed.
    pub fn new(name: &str, needs: &str, command: String, reset: String, output: Output) -> Contender {
        Contender { name: name.to_owned(), installed: succeeds(needs), command, reset, output }
    }
}

pub fn succeeds(command: &str) -> bool {
    Command::new("sh").args(["-c", command]).output().is_ok_and(|output| output.status.success())
}

/// Runs a command that must succeed. Returns its seconds and its peak RSS in MiB.
#[allow(clippy::zombie_processes, reason = "wait4 waits for it")]
pub fn shell(line: &str) -> (f64, f64) {
    let mut command = Command::new("sh");
    command.args(["-c", line]).stdout(Stdio::null()).stderr(Stdio::piped());
    // SAFETY: the hook does nothing. Having one forces a fork, whose child does not inherit our peak RSS.
    unsafe { command.pre_exec(|| Ok(())) };
    let (started, mut status, mut errors) = (Instant::now(), 0, String::new());
    let mut child = command.spawn().expect("sh runs");
    child.stderr.take().expect("piped").read_to_string(&mut errors).expect("messages are text");
    // SAFETY: `rusage` is plain numbers, and wait4 fills it in for a child of ours.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::wait4(child.id() as i32, &mut status, 0, &mut usage);
        usage
    };
    assert_eq!(status, 0, "{line}\n{errors}");
    (started.elapsed().as_secs_f64(), usage.ru_maxrss as f64 / 1024.0)
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// The first contender is the one that the others are held against.
pub struct Contest {
    pub name: String,
    pub contenders: Vec<Contender>,
    pub rounds: usize,
}

impl Contest {
    pub fn run(&self) {
        println!("\n{}", self.name);
        let mut runs = vec![Vec::new(); self.contenders.len()];
        let mut first: Option<Summary> = None;
        for round in 0..self.rounds {
            for (contender, runs) in self.contenders.iter().zip(&mut runs).filter(|(contender, _)| contender.installed)
            {
                shell(&contender.reset);
                runs.push(shell(&contender.command));
                if round == 0 && !matches!(contender.output, Output::None) {
                    let summary = Summary::of(&contender.output);
                    assert!(
                        first.get_or_insert_with(|| summary.clone()).agrees_with(&summary),
                        "{} wrote other rows",
                        contender.name
                    );
                }
            }
        }
        let medians = |runs: &Vec<(f64, f64)>| {
            (!runs.is_empty()).then(|| {
                (median(runs.iter().map(|run| run.0).collect()), median(runs.iter().map(|run| run.1).collect()))
            })
        };
        for (contender, own) in self.contenders.iter().zip(&runs) {
            match medians(own).zip(medians(&runs[0])) {
                Some(((seconds, rss), ours)) => {
                    println!(
                        "  {:<24}{seconds:>7.3} s {:>6.2}x {rss:>7.1} MiB {:>6.2}x",
                        contender.name,
                        seconds / ours.0,
                        rss / ours.1
                    );
                }
                None => println!("  {:<24}absent", contender.name),
            }
        }
    }
}
