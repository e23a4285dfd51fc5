//! What is seen of a trial from outside it, and so for a client in any language: its traffic, and the server's work.

use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::sync::PoisonError;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use rowgauge_io::db::url::{Endpoint, Server, Tls};
use rowgauge_io::db::{DbUrl, cost};
use rowgauge_io::error::{Error, Result, refuse};

use crate::meter::file_watch::FileWatch;
use crate::meter::wire::mysql;
use crate::meter::wire::relay::Relay;
use crate::results::{Figures, Metric, SqlActivity};

pub struct Observer {
    /// What the trial is to connect to.
    pub db: DbUrl,
    pub redis: Option<String>,
    relays: Vec<Relay>,
    relays_db: bool,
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
    #[allow(dead_code)]
    pub fence: Option<Fenced>,
}

/// The ways out of a fence that lead to the scratch database.
#[allow(dead_code)]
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
    #[allow(dead_code)]
    pub sql: Option<SqlActivity>,
    /// The seconds since the start, and the rows delivered to the client by then.
    #[allow(dead_code)]
    pub delivered: Vec<(f32, u64)>,
}

/// Whether a client can reach the server through a relay, and still check its certificate.
fn can_relay(server: &Server, own_client: bool) -> bool {
    server.is_local() || server.tls != Tls::VerifyFull || own_client && server.has_hostaddr()
}

impl Observer {
    /// A timed trial goes through a relay only if latency is asked for.
    pub fn start(db: &DbUrl, redis: Option<&str>, how: &Watching) -> Result<Observer> {
        let mut observer = Observer {
            db: db.clone(),
            redis: redis.map(str::to_owned),
            relays: Vec::new(),
            relays_db: false,
            file: None,
            work_before: None,
        };
        let latency = if how.counting { Duration::ZERO } else { how.latency };
        let relayed = how.counting || !latency.is_zero();
        match db {
            DbUrl::Sqlite(path) => observer.file = how.counting.then(|| FileWatch::start(path)).flatten(),
            DbUrl::Server(server) if relayed && can_relay(server, how.own_client) => {
                let question = mysql::status_query(server).filter(|_| how.counting && !how.own_client);
                let loopback = server.loopback().unwrap_or(Ipv4Addr::LOCALHOST.into());
                let relay = Relay::start(loopback, server.endpoint(), latency, question)?;
                (observer.db, observer.relays_db) = (server.at_address(relay.address), true);
                observer.relays.push(relay);
            }
            DbUrl::Server(_) if !latency.is_zero() => {
                refuse!("--latency cannot be added to a verified TLS link to another host, which has its own")
            }
            DbUrl::Server(_) => {}
        }
        if how.counting && how.scratch {
            observer.work_before = cost::database_work(db)?.map(|before| (db.clone(), before));
        }
        if let Some(url) = redis.filter(|_| relayed) {
            let plain = url::Url::parse(url).ok().filter(|url| url.scheme() == "redis");
            match plain.and_then(|url| Some((url.host_str()?.trim_matches(['[', ']']).to_owned(), url))) {
                Some((host, mut url)) => {
                    let relay = Relay::start(
                        Ipv4Addr::LOCALHOST.into(),
                        Endpoint::Tcp(host, url.port().unwrap_or(6379)),
                        latency,
                        None,
                    )?;
                    let _ = (url.set_ip_host(relay.address.ip()), url.set_port(Some(relay.address.port())));
                    observer.redis = Some(url.into());
                    observer.relays.push(relay);
                }
                None if !latency.is_zero() => return Err(Error::input("--latency needs a plain redis:// URL")),
                None => {}
            }
        }
        Ok(observer)
    }

    /// `metering` round trips were made only to measure.
    pub fn finish(self, metering: u64) -> Result<Observed> {
        let mut figures = Figures::new();
        let traffic: Vec<_> = self.relays.into_iter().map(Relay::finish).collect();
        let mut touched = self.file.map(FileWatch::was_opened);
        if !traffic.is_empty() && (self.relays_db || self.db.server().is_none()) {
            let round_trips: u64 = traffic.iter().map(|traffic| traffic.round_trips.load(SeqCst)).sum();
            figures.insert(Metric::RoundTrips, round_trips.saturating_sub(metering) as f64);
            figures.insert(
                Metric::NetworkBytes,
                traffic.iter().map(|traffic| traffic.bytes.load(SeqCst)).sum::<u64>() as f64,
            );
        }
        if self.relays_db {
            let answers = traffic[0].status_replies.lock().unwrap_or_else(PoisonError::into_inner);
            touched = Some(!answers.is_empty());
            // A figure is known only if every session gave it.
            let sessions: Vec<_> =
                answers.iter().map(|answer| answer.as_deref().map(mysql::parse_status).unwrap_or_default()).collect();
            let total = |part: fn(&cost::SessionCost) -> Option<u64>| {
                sessions.iter().map(part).sum::<Option<u64>>().filter(|&total| total > 0)
            };
            let totals = [
                (Metric::DbWork, total(|session| session.work)),
                (Metric::ServerMemory, total(|session| session.memory)),
                (Metric::Statements, total(|session| session.statements)),
            ];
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
        Ok(Observed { figures, touched, sql: None, delivered: Vec::new() })
    }
}
