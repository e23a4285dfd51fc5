//! Shards through a Gearman job server, which does the queueing and the retry.
//!
//! A job is a shard's number, the task's fingerprint and the run's name. What a worker runs, and where it writes, comes
//! from its own options.

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use super::origin::check_run_name;
use super::parts::Shard;
use crate::error::{Error, Result};

const DEFAULT_PORT: u16 = 4730;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Ours are under two hundred bytes.
const MAX_PACKET_BYTES: u32 = 64 * 1024;

const CAN_DO: u32 = 1;
const PRE_SLEEP: u32 = 4;
const SUBMIT_JOB: u32 = 7;
const JOB_CREATED: u32 = 8;
const GRAB_JOB: u32 = 9;
const NO_JOB: u32 = 10;
const JOB_ASSIGN: u32 = 11;
const WORK_COMPLETE: u32 = 13;
const WORK_FAIL: u32 = 14;
const ERROR: u32 = 19;

/// A connection to a job server, for the shards of one task.
pub struct Queue {
    stream: TcpStream,
    fingerprint: String,
    shards: u64,
}

fn lost(error: io::Error) -> Error {
    Error::unavailable(format!("lost the connection to Gearman: {error}")).caused_by(error)
}

impl Queue {
    pub fn connect(server: &str, fingerprint: &str, shards: u64) -> Result<Queue> {
        Shard::new(0, shards)?;
        let connect = || {
            let addresses = server.to_socket_addrs().or_else(|_| (server, DEFAULT_PORT).to_socket_addrs())?;
            let no_address = Err(io::Error::other("the name has no address"));
            let stream = addresses.fold(no_address, |last, address| {
                last.or_else(|_| TcpStream::connect_timeout(&address, CONNECT_TIMEOUT))
            })?;
            stream.set_nodelay(true).map(|()| stream)
        };
        let stream = connect().map_err(|error| {
            Error::unavailable(format!("cannot connect to Gearman at {server}: {error}")).caused_by(error)
        })?;
        Ok(Queue { stream, fingerprint: fingerprint.to_owned(), shards })
    }

    /// Only workers with the same task register this name.
    pub fn function(&self) -> String {
        format!("rowgauge-{}", self.fingerprint)
    }

    fn send(&mut self, kind: u32, arguments: &[&str]) -> Result<()> {
        let payload = arguments.join("\0");
        let packet =
            [b"\0REQ", &kind.to_be_bytes()[..], &(payload.len() as u32).to_be_bytes(), payload.as_bytes()].concat();
        self.stream.write_all(&packet).map_err(lost)
    }

    /// A packet's kind, its first argument, and the rest.
    fn receive(&mut self) -> Result<(u32, String, String)> {
        let mut header = [[0; 4]; 3];
        self.stream.read_exact(header.as_flattened_mut()).map_err(lost)?;
        let [_, kind, length] = header.map(u32::from_be_bytes);
        if &header[0] != b"\0RES" || length > MAX_PACKET_BYTES {
            return Err(Error::unavailable("the server's answer is not one of Gearman's, or is far too long"));
        }
        let mut payload = vec![0; length as usize];
        self.stream.read_exact(&mut payload).map_err(lost)?;
        let payload = String::from_utf8_lossy(&payload);
        let (first, rest) = payload.split_once('\0').unwrap_or((&payload, ""));
        match kind {
            ERROR => Err(Error::unavailable(format!("Gearman refused: {}", rest.escape_debug()))),
            _ => Ok((kind, first.to_owned(), rest.to_owned())),
        }
    }

    /// Submits every shard and waits. `done` hears each one's rows. Returns the rows of all.
    pub fn submit(&mut self, mut done: impl FnMut(u64)) -> Result<u64> {
        let (function, fingerprint) = (self.function(), self.fingerprint.clone());
        let (mut running, mut submitted, mut total) = (HashMap::new(), 0, 0);
        let run =
            format!("gearman-{}-{:08x}", jiff::Timestamp::now().strftime("%Y%m%dT%H%M%SZ"), rand::random::<u32>());
        // Gearman takes jobs with the same id for one job, so the id names the run too.
        let submit = |queue: &mut Queue, shard: u64| {
            queue.send(SUBMIT_JOB, &[&function, &format!("{run}-{shard}"), &format!("{shard} {fingerprint} {run}")])
        };
        submit(self, 0)?;
        while submitted < self.shards || !running.is_empty() {
            match self.receive()? {
                (JOB_CREATED, handle, _) => {
                    running.insert(handle, submitted);
                    submitted += 1;
                    if submitted < self.shards {
                        submit(self, submitted)?;
                    }
                }
                (WORK_COMPLETE, handle, rows) if running.remove(&handle).is_some() => {
                    let rows = rows.parse().unwrap_or(0);
                    total += rows;
                    done(rows);
                }
                (WORK_FAIL, handle, _) if let Some(shard) = running.get(&handle) => {
                    return Err(Error::unavailable(format!(
                        "Gearman gave up on shard {shard}; its workers' messages say why"
                    )));
                }
                _ => {}
            }
        }
        Ok(total)
    }

    /// Takes shards until none has come for `idle`. `export` writes one, for the named run, and returns its rows.
    ///
    /// A failure ends the worker without a word to Gearman, which then queues the shard again for another.
    pub fn work(&mut self, idle: Duration, mut export: impl FnMut(Shard, Option<&str>) -> Result<u64>) -> Result<()> {
        self.send(CAN_DO, &[&self.function()])?;
        self.send(GRAB_JOB, &[])?;
        loop {
            match self.receive()? {
                (JOB_ASSIGN, handle, job) => match self.shard_in(&job) {
                    Some((shard, run)) => {
                        let rows = export(shard, run)?;
                        self.send(WORK_COMPLETE, &[&handle, &rows.to_string()])?;
                    }
                    None => self.send(WORK_FAIL, &[&handle])?,
                },
                (NO_JOB, ..) => {
                    self.send(PRE_SLEEP, &[])?;
                    if !self.wakes_within(idle)? {
                        return Ok(());
                    }
                }
                // The wake-up call, whose request for a job has been sent already.
                _ => continue,
            }
            self.send(GRAB_JOB, &[])?;
        }
    }

    fn shard_in<'a>(&self, job: &'a str) -> Option<(Shard, Option<&'a str>)> {
        let mut words = job.split_once('\0')?.1.splitn(3, ' ');
        let (index, fingerprint, run) = (words.next()?, words.next()?, words.next());
        run.map_or(Ok(()), check_run_name).ok()?;
        Some((Shard::new(index.parse().ok()?, self.shards).ok().filter(|_| fingerprint == self.fingerprint)?, run))
    }

    fn wakes_within(&self, idle: Duration) -> Result<bool> {
        self.stream.set_read_timeout(Some(idle.max(Duration::from_millis(1))))?;
        let woken = match self.stream.peek(&mut [0]) {
            Err(error) if matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut) => false,
            other => other.map(|_| true).map_err(lost)?,
        };
        self.stream.set_read_timeout(None)?;
        Ok(woken)
    }
}
