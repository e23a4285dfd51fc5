//! Asks the job's processes for their stacks, one question at a time.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fs::{self, File};
use std::io::Write;
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use procfs_core::FromRead;
use procfs_core::process::{Stat, StatFlags};
use serde::{Deserialize, Serialize};

use super::jvm::Jvms;
use super::log::{Hook, Log, Record, Stack};
use super::sender::{self, End, Sender};
use super::{Calls, Collected, MOST_QUESTIONS, Wanted};
use crate::meter::tree::Descendants;

/// A hook gets this long to answer, and a quarter as long after each time that it has not.
const PATIENCE: Duration = Duration::from_secs(10);
const LEAST_PATIENCE: Duration = Duration::from_millis(20);
/// New processes are looked for at one pulse in this many.
const PULSES_BETWEEN_SEARCHES: u64 = 5;

/// Who waits in a call.
pub enum Caller<'a> {
    /// Whoever is at the other end of this socket.
    Client(BorrowedFd<'a>),
    Thread {
        process: u32,
        thread: u32,
    },
}

/// A line of a process's file of questions.
#[derive(Serialize, Deserialize)]
pub struct Question {
    pub id: u64,
    pub thread: Option<u32>,
    pub sockets: Vec<u64>,
}

pub struct Asker {
    folder: PathBuf,
    wanted: Wanted,
    descendants: Descendants,
    inodes: HashMap<End, Vec<u64>>,
    logs: BTreeMap<u32, Log>,
    jvms: Jvms,
    asked: u64,
    /// The questions that were answered while their statements were held.
    in_time: HashSet<u64>,
    missed: HashMap<u32, u32>,
    /// The programs that sent statements, and have no hook.
    unhooked: BTreeSet<String>,
    /// The processes and threads that want a pulse.
    pulsed: Vec<(u32, u32)>,
    pulses: u64,
}

impl Asker {
    pub fn new(folder: &Path, wanted: Wanted) -> Asker {
        let (inodes, logs, asked, in_time, missed, unhooked, pulsed, pulses) = Default::default();
        let (descendants, jvms) = (Descendants::of(std::process::id()), Jvms::new(folder, wanted));
        Asker {
            folder: folder.to_owned(),
            wanted,
            descendants,
            jvms,
            inodes,
            logs,
            asked,
            in_time,
            missed,
            unhooked,
            pulsed,
            pulses,
        }
    }

    fn log(&mut self, pid: u32) -> &Log {
        let log = self.logs.entry(pid).or_default();
        log.update(&self.folder.join(format!("{pid}.log")));
        log
    }

    /// A child of `fork` has its parent's handler, but not its threads.
    fn hook(&mut self, pid: u32) -> Option<Hook> {
        self.log(pid).hook.clone().or_else(|| {
            let stat = Stat::from_file(format!("/proc/{pid}/stat")).ok()?;
            let is_fork = stat.flags & StatFlags::PF_FORKNOEXEC.bits() != 0;
            is_fork.then(|| self.hook(stat.ppid as u32))?.filter(|hook| hook.thread.is_none())
        })
    }

    pub fn pulse(&mut self) {
        if self.pulses.is_multiple_of(PULSES_BETWEEN_SEARCHES) {
            let pids = self.descendants.now();
            let target = |pid| self.hook(pid).filter(|hook| hook.pulse).map(|hook| (pid, hook.thread.unwrap_or(pid)));
            self.pulsed = pids.into_iter().filter_map(target).collect();
        }
        self.pulses += 1;
        self.pulsed.iter().for_each(|&(process, thread)| sender::signal(process, thread));
    }

    fn sender(&mut self, client: BorrowedFd) -> Option<Sender> {
        let (end, pids) = (End::of(client)?, self.descendants.now());
        // A port may have been used before, and a process may have opened another Unix socket.
        let known = self.inodes.get(&end).filter(|_| matches!(end, End::Tcp(..)));
        known.and_then(|inodes| sender::find(&pids, inodes)).or_else(|| {
            let inodes = self.inodes.entry(end.clone()).insert_entry(end.inodes(&pids));
            sender::find(&pids, inodes.get())
        })
    }

    /// Returns the question's number, once the call may go on.
    pub fn ask(&mut self, caller: Caller) -> Option<u64> {
        if self.asked == MOST_QUESTIONS {
            return None;
        }
        self.asked += 1;
        let (id, is_in_process) = (self.asked, matches!(caller, Caller::Thread { .. }));
        let Sender { process, thread, sockets } = match caller {
            Caller::Client(client) => self.sender(client)?,
            Caller::Thread { process, thread } => Sender { process, thread: Some(thread), sockets: Vec::new() },
        };
        let Some(hook) = self.hook(process) else {
            if self.jvms.ask(id, process, thread).is_some() {
                return Some(id);
            }
            self.unhooked
                .extend(fs::read_to_string(format!("/proc/{process}/comm")).map(|name| name.trim().to_owned()));
            return None;
        };
        if !self.wanted.statements {
            return None;
        }
        let line = serde_json::to_string(&Question { id, thread, sockets }).ok()? + "\n";
        let path = self.folder.join(format!("{process}.questions"));
        File::options().append(true).create(true).open(path).ok()?.write_all(line.as_bytes()).ok()?;
        let seen = self.log(process).records.len();
        sender::signal(process, hook.thread.unwrap_or(process));
        // Inside SQLite a thread runs no handler.
        if hook.thread.is_some() || !(is_in_process || hook.answers_late && thread.is_none_or(|id| id == process)) {
            self.wait_for(id, process, seen);
        }
        Some(id)
    }

    fn wait_for(&mut self, id: u64, process: u32, seen: usize) {
        let missed = self.missed.get(&process).map_or(0, |&missed| missed.min(8));
        let deadline = Instant::now() + LEAST_PATIENCE.max(PATIENCE / 4u32.pow(missed));
        while Instant::now() < deadline {
            std::thread::sleep(Duration::from_micros(200));
            if self.log(process).records[seen..]
                .iter()
                .any(|record| matches!(record, Record::Answer { answer, .. } if *answer == id))
            {
                self.in_time.insert(id);
                return;
            }
        }
        *self.missed.entry(process).or_default() += 1;
    }

    pub fn finish(&mut self, calls: Vec<Calls>) -> Collected {
        let files = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let pids = files.filter_map(|file| file.file_name().to_str()?.strip_suffix(".log")?.parse().ok());
        pids.for_each(|pid| _ = self.log(pid));
        let has_hook = self.logs.values().any(|log| log.hook.is_some());
        let mut logs: Vec<_> = std::mem::take(&mut self.logs).into_values().map(|log| log.records).collect();
        logs.extend(self.jvms.logs());
        let has_hook = has_hook || logs.iter().any(|log| !log.is_empty());
        let (mut answers, mut problem) = (HashMap::<u64, Stack>::new(), None);
        for record in logs.iter().flatten() {
            match record {
                Record::Answer { answer, frames, in_sender } if *in_sender || self.in_time.contains(answer) => {
                    answers.entry(*answer).or_insert_with(|| frames.clone());
                }
                Record::Problem { problem: reason } => _ = problem.get_or_insert(reason.clone()),
                _ => {}
            }
        }
        let unhooked = self.unhooked.first().map(|name| format!("`{name}`")).or((!has_hook).then(|| "it".into()));
        let unhooked = unhooked.map(|name| {
            format!("{name} loaded no hook; there is one for Python, PHP, Ruby, Node and the JVM, put in place through the environment")
        });
        Collected { calls, answers, logs, problem: problem.or(unhooked) }
    }
}
