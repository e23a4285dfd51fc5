//! The trial's side. The program is run again with a request named in its environment; it repeats its registration,
//! runs one strategy, writes a reply and exits.

use std::cell::RefCell;
use std::ffi::OsString;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use rowgauge_io::db::cost;
use rowgauge_io::db::scratch::ScratchFolder;
use rowgauge_io::error::{Error, OnPath, Result};
use rowgauge_io::text::secret;
use serde::{Deserialize, Serialize};

use super::Purpose;
use crate::command::Launch;
use crate::job::{AnyResult, Code, JobName, Strategy, Task};
use crate::meter::{activity, heap, lines, process, profile, sqlite_trace};
use crate::results::{Figures, Metric, Profile, Results};

const VARIABLE: &str = "ROWGAUGE_TRIAL";
/// Set in a trial that a small process has started.
const RELAUNCHED: &str = "ROWGAUGE_TRIAL_RELAUNCHED";

#[derive(Serialize, Deserialize)]
pub struct Request {
    pub work: Work,
    pub purpose: Purpose,
    pub task: Task,
}

#[derive(Serialize, Deserialize)]
pub enum Work {
    BuiltIn(JobName, String),
    /// A function's name, and files of what the program's earlier harnesses returned, so that it takes the same way to this one.
    Function(String, Vec<PathBuf>),
    /// Started together, one for each shard.
    Commands(Vec<Launch>),
}

#[derive(Default, Serialize, Deserialize)]
pub struct Reply {
    pub error: Option<String>,
    pub figures: Figures,
    pub metering_round_trips: u64,
    pub profile: Option<Profile>,
}

thread_local! {
    /// What each harness of this thread has returned, as JSON. A trial keeps only their number.
    static RETURNED: RefCell<Vec<Vec<u8>>> = const { RefCell::new(Vec::new()) };
}

pub fn note_returned(result: &Result<Results>) {
    let json = || serde_json::to_vec(&result.as_ref().map_err(Error::to_string)).expect("results are plain data");
    RETURNED.with_borrow_mut(|returned| {
        returned.push(if std::env::var_os(VARIABLE).is_some() { Vec::new() } else { json() })
    });
}

/// A file each, so that a trial holds no more than one at a time.
pub fn earlier_returns(folder: &ScratchFolder) -> Result<Vec<PathBuf>> {
    let save = |(number, json): (usize, &Vec<u8>)| {
        let path = folder.join(&format!("returned-{number}.json"));
        fs::write(&path, json).on("write", &path).map(|()| path)
    };
    RETURNED.with_borrow(|returned| returned.iter().enumerate().map(save).collect())
}

pub fn reply_path(request: &Path) -> PathBuf {
    request.with_extension("reply")
}

pub fn sessions_path(request: &Path) -> PathBuf {
    request.with_extension("sessions")
}

/// The command that runs this program again, for the request at `path`.
pub fn command(path: &Path) -> Result<Command> {
    let mut command = Command::new(process::own_program());
    let without_passwords =
        |argument: OsString| argument.to_str().map(|text| secret::redact_by_place(text).into()).unwrap_or(argument);
    // libtest names each test's thread after the test.
    match std::thread::current().name().filter(|&name| name != "main") {
        Some(test) => command.args(["--exact", test, "--include-ignored", "--nocapture"]),
        None => command.args(std::env::args_os().skip(1).map(without_passwords)),
    };
    process::fix_addresses(command.env(VARIABLE, path));
    Ok(command)
}

/// In a trial's process, runs the trial and exits, or returns what this harness returned in the parent if the trial
/// belongs to a later one. In any other process it returns None.
pub fn serve(functions: &[Strategy]) -> Option<Result<Results>> {
    let path = PathBuf::from(std::env::var_os(VARIABLE)?);
    let read = || -> AnyResult<Request> { Ok(serde_json::from_slice(&fs::read(&path)?)?) };
    let reply = read().and_then(|request| {
        if let Work::Function(_, earlier) = &request.work
            && let Some(returned) = earlier.get(RETURNED.with_borrow(Vec::len))
        {
            return Ok(Err(
                serde_json::from_slice::<Result<_, String>>(&fs::read(returned)?)?.map_err(Error::unavailable)
            ));
        }
        if !matches!(request.work, Work::Commands(_))
            && process::inherits_peak_rss()
            && std::env::var_os(RELAUNCHED).is_none()
        {
            // This process is small, where the harness is not.
            let status = process::tie_to_parent(command(&path)?.env(RELAUNCHED, "1")).status()?;
            std::process::exit(status.code().unwrap_or(1));
        }
        run(request, functions, &path).map(Ok)
    });
    let reply = match reply {
        Ok(Err(returned)) => return Some(returned),
        Ok(Ok(reply)) => reply,
        Err(error) => Reply { error: Some(error.to_string()), ..Reply::default() },
    };
    let written = fs::write(reply_path(&path), serde_json::to_vec(&reply).expect("a reply is plain data"));
    std::process::exit(i32::from(written.is_err()))
}

fn run(request: Request, functions: &[Strategy], path: &Path) -> AnyResult<Reply> {
    let Request { work, purpose, task } = request;
    let built_in = matches!(work, Work::BuiltIn(..));
    let code = match work {
        Work::Commands(launches) => return run_commands(&launches, &task),
        Work::BuiltIn(job, name) => {
            job.job().strategies().into_iter().find(|strategy| strategy.name == name).map(|strategy| strategy.code)
        }
        Work::Function(name, _) => {
            functions.iter().find(|strategy| strategy.name == name).map(|strategy| strategy.code.clone())
        }
    };
    let work = || match &code {
        Some(Code::BuiltIn(run)) => Ok(run(&task)?),
        Some(Code::Function(run)) => run(&task),
        _ => {
            Err("the program registered other strategies when it was run again; it must register the same each time"
                .into())
        }
    };
    cost::tune_sqlite();
    if purpose.is_counting() || matches!(purpose, Purpose::Profiling(_) | Purpose::Explaining(_)) {
        cost::meter_sqlite(built_in, sqlite_trace::hook::watch::<true>)?;
    }
    let sessions = File::options().append(true).create(true).open(sessions_path(path))?;
    activity::start(activity::Recording {
        counting: purpose.is_counting(),
        shared_database: task.own_data_timeout.is_some(),
        sessions,
    });

    let mut reply = Reply::default();
    let steady = [Metric::Statements, Metric::DbWork, Metric::ServerMemory, Metric::HitRate];
    match &purpose {
        Purpose::Timing | Purpose::Churn(_) => {
            reply.figures = timed(work)?.into();
            reply.figures.extend(activity::figures().into_iter().filter(|(metric, _)| !steady.contains(metric)));
        }
        Purpose::Counting | Purpose::CountingByDhat => {
            let work = || timed(work);
            let (times, usage) =
                if purpose == Purpose::Counting { heap::count(false, work) } else { profile::count(work) };
            reply.figures = activity::figures().into_iter().filter(|(metric, _)| steady.contains(metric)).collect();
            reply.figures.extend(
                times?
                    .into_iter()
                    .chain([(Metric::Heap, usage.peak as f64), (Metric::Allocations, usage.allocations as f64)]),
            );
            reply.metering_round_trips = activity::METERING_ROUND_TRIPS.get();
        }
        Purpose::Explaining(_) => {
            lines::native::start();
            reply.figures = timed(work)?.into();
        }
        Purpose::Profiling(file) => {
            let (times, profile) = profile::record(file, task.rows, || timed(work))?;
            (reply.figures, reply.profile) = (times?.into(), Some(profile));
        }
    }
    reply.figures.insert(Metric::Rss, process::peak_rss() as f64);
    Ok(reply)
}

fn timed(work: impl FnOnce() -> AnyResult) -> AnyResult<[(Metric, f64); 2]> {
    let (cpu, started) = (process::cpu_seconds(), Instant::now());
    work()?;
    Ok([(Metric::Time, started.elapsed().as_secs_f64()), (Metric::Cpu, process::cpu_seconds() - cpu)])
}

/// This process is small and fresh, so nothing of its size reaches the commands' figures.
fn run_commands(launches: &[Launch], task: &Task) -> AnyResult<Reply> {
    process::adopt_orphans();
    let (read_before, mut peaks) = (process::bytes_read(), 0);
    let figures = timed(|| {
        let start = |launch: &Launch| -> AnyResult<_> {
            let mut command = launch.command();
            sqlite_trace::preload_into(&mut command);
            match &launch.stdout {
                Some(file) => command.stdout(File::create(file).on("write", file)?),
                // Into the log, since PHP prints its errors there.
                None => command.stdout(std::io::stderr()),
            };
            // A command may itself be rowgauge.
            Ok(process::tie_to_parent(command.env_remove(VARIABLE)).spawn()?)
        };
        for child in launches.iter().map(start).collect::<AnyResult<Vec<_>>>()? {
            match process::wait_with_peak(child)? {
                (status, peak) if status.success() => peaks += peak,
                (status, _) => return Err(format!("the command ended with {status}").into()),
            }
        }
        Ok(())
    });
    let read = process::bytes_read().zip(read_before).map(|(after, before)| after - before);
    let mut figures = Figures::from(figures?);
    figures.insert(Metric::Rss, peaks as f64);
    figures.extend(read.filter(|_| !task.url.engine().is_server()).map(|bytes| (Metric::DbWork, bytes as f64)));
    Ok(Reply { figures, ..Reply::default() })
}
