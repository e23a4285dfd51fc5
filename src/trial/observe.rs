//! What is seen of a trial from outside it, and so for a client in any language: its traffic, its SQL and the server's work.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rowgauge_io::db::url::{Endpoint, Server};
use rowgauge_io::db::{DbUrl, cost};
use rowgauge_io::error::{Error, Result};

use crate::meter::file_watch::FileWatch;
use crate::meter::lines::Collector;
use crate::meter::wire::{self, Clients, Plain, Recorder, Relay, Route, Traffic};
use crate::results::{Figures, Metric, SqlActivity};

pub struct Observer {
    /// What the trial is to connect to.
    pub db: DbUrl,
    pub redis: Option<String>,
    db_relay: Option<Relay>,
    redis_relay: Option<Relay>,
    recorder: Option<Arc<Recorder>>,
    own_client: bool,
    file: Option<FileWatch>,
    /// The database, and its count of work before the trial.
    work_before: Option<(DbUrl, u64)>,
}

pub struct Watching {
    pub counting: bool,
    pub latency: Duration,
    /// Whether the client is our own `Db`.
    pub own_client: bool,
    /// Whether the database has no other sessions.
    pub scratch: bool,
    /// With a fence, every trial is relayed.
    pub fence: Option<Fenced>,
    pub lines: Option<Arc<Collector>>,
}

/// The ways out of a fence that lead to the scratch database.
pub struct Fenced {
    /// Listening TCP or Unix sockets.
    pub listeners: Vec<OwnedFd>,
    /// One of them, as seen inside.
    pub address: SocketAddr,
    /// The database that the job's own settings name.
    pub source_database: Option<String>,
}

pub struct Observed {
    pub figures: Figures,
    /// Whether it reached the database. None if that could not be seen.
    pub touched: Option<bool>,
    /// Of a counting trial on a server.
    pub sql: Option<SqlActivity>,
}

fn listen(loopback: IpAddr) -> io::Result<(Vec<OwnedFd>, SocketAddr)> {
    let listener = TcpListener::bind((loopback, 0))?;
    let address = listener.local_addr()?;
    Ok((vec![listener.into()], address))
}

impl Observer {
    /// A timed trial goes through a relay only behind a fence, or if latency is asked for.
    pub fn start(db: &DbUrl, redis: Option<&str>, how: &Watching) -> Result<Observer> {
        let mut observer = Observer {
            db: db.clone(),
            redis: redis.map(str::to_owned),
            db_relay: None,
            redis_relay: None,
            recorder: None,
            own_client: how.own_client,
            file: None,
            work_before: None,
        };
        let latency = if how.counting { Duration::ZERO } else { how.latency };
        let relayed = how.counting || !latency.is_zero();
        if how.counting && how.scratch {
            observer.work_before = cost::database_work(db)?.map(|before| (db.clone(), before));
        }
        match db {
            DbUrl::Sqlite(path) => observer.file = how.counting.then(|| FileWatch::start(path)).flatten(),
            DbUrl::Server(server) if relayed || how.fence.is_some() => observer.relay_db(server, how, latency)?,
            DbUrl::Server(_) => {}
        }
        if let Some(url) = redis.filter(|_| relayed) {
            observer.relay_redis(url, latency)?;
        }
        Ok(observer)
    }

    fn relay_db(&mut self, server: &Server, how: &Watching, latency: Duration) -> Result<()> {
        let source_database = how.fence.as_ref().and_then(|fence| fence.source_database.clone());
        let scratch = server.database.as_deref().filter(|_| how.scratch);
        let recorder = || Recorder::new(scratch, source_database.as_deref()).telling(how.lines.clone());
        self.recorder = how.counting.then(recorder).map(Arc::new);
        let (clients, (listeners, address)) = match &how.fence {
            Some(fence) => {
                let listeners = fence.listeners.iter().map(OwnedFd::try_clone).collect::<io::Result<_>>()?;
                (Clients::Fenced { source_database }, (listeners, fence.address))
            }
            None => (Clients::Local, listen(server.loopback().unwrap_or(Ipv4Addr::LOCALHOST.into()))?),
        };
        let protocol = wire::protocol(&Route { server: server.clone(), clients, recorder: self.recorder.clone() })?;
        self.db_relay = Some(Relay::start(listeners, protocol, latency, Instant::now())?);
        self.db = server.through_relay(address);
        Ok(())
    }

    fn relay_redis(&mut self, url: &str, latency: Duration) -> Result<()> {
        let plain = url::Url::parse(url).ok().filter(|url| url.scheme() == "redis");
        match plain.and_then(|url| Some((url.host_str()?.trim_matches(['[', ']']).to_owned(), url))) {
            Some((host, mut url)) => {
                let (listeners, address) = listen(Ipv4Addr::LOCALHOST.into())?;
                let redis = Plain(Endpoint::Tcp(host, url.port().unwrap_or(6379)));
                self.redis_relay = Some(Relay::start(listeners, Box::new(redis), latency, Instant::now())?);
                let _ = (url.set_ip_host(address.ip()), url.set_port(Some(address.port())));
                self.redis = Some(url.into());
            }
            None if !latency.is_zero() => return Err(Error::input("--latency needs a plain redis:// URL")),
            None => {}
        }
        Ok(())
    }

    /// The rows that a server has sent so far, in a counting trial.
    pub fn delivered_rows(&self) -> u64 {
        self.recorder.as_ref().map_or(0, |recorder| recorder.ledger.delivered_rows())
    }

    /// `metering` round trips were made only to measure. After a trial that was killed, end its sessions on the server
    /// first, or this waits for them.
    pub fn finish(self, metering: u64) -> Result<Observed> {
        let mut figures = Figures::new();
        let traffic = [self.db_relay, self.redis_relay].map(|relay| relay.map(Relay::finish));
        let total = |part: fn(&Traffic) -> u64| traffic.iter().flatten().map(part).sum::<u64>();
        figures.insert(Metric::RoundTrips, total(|traffic| traffic.round_trips).saturating_sub(metering) as f64);
        figures.insert(Metric::NetworkBytes, total(|traffic| traffic.bytes) as f64);
        let mut touched = traffic[0].map(|db| db.sessions > 0).or(self.file.map(FileWatch::was_opened));

        let recorded = self.recorder.map(|recorder| recorder.finish());
        if let Some(cost) = recorded.as_ref().map(|recorded| &recorded.cost) {
            // Our own client counts its statements, and leaves out those that set a session up.
            let statements = cost.statements.filter(|_| !self.own_client);
            let totals =
                [(Metric::DbWork, cost.work), (Metric::ServerMemory, cost.memory), (Metric::Statements, statements)];
            figures.extend(totals.into_iter().filter_map(|(metric, total)| Some((metric, total? as f64))));
        }
        if let Some((url, before)) = &self.work_before
            && let Some(work) = cost::database_work(url)?.map(|after| after.saturating_sub(*before))
        {
            figures.insert(Metric::DbWork, work as f64);
            // A client may have found its own way to the right database, round the relay.
            touched = touched.map(|touched| touched || work > 0);
        }
        figures.retain(|_, value| *value > 0.0);
        Ok(Observed { figures, touched, sql: recorded.map(|recorded| recorded.sql) })
    }
}
