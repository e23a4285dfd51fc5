//! Host names inside. An unknown name gets an address of its own, so that a refused connection tells both name and port.

use std::fs;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::{Mutex, PoisonError};

pub const SERVER: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 53);

/// RFC 2544 reserves this range, so no real host has these addresses.
const FIRST_MADE_UP: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 1);
const MOST_MADE_UP: usize = 1000;

const HEADER: usize = 12;
/// A question's type and class: A and IN.
const IPV4_ADDRESS: [u8; 4] = [0, 1, 0, 1];

pub struct Names {
    /// The source's host and those of the open routes.
    known: Vec<(String, IpAddr)>,
    made_up: Mutex<Vec<(String, IpAddr)>>,
}

impl Names {
    pub fn new(mut known: Vec<(String, IpAddr)>) -> Names {
        known.retain(|(name, _)| name.parse::<IpAddr>().is_err());
        Names { known, made_up: Mutex::default() }
    }

    pub fn hosts_file(&self) -> String {
        let known: String = self.known.iter().map(|(name, ip)| format!("{ip} {name}\n")).collect();
        fs::read_to_string("/etc/hosts").unwrap_or_default() + "\n" + &known
    }

    /// The unknown names that the job looked up.
    pub fn looked_up(&self) -> Vec<String> {
        self.made_up.lock().unwrap_or_else(PoisonError::into_inner).iter().map(|(name, _)| name.clone()).collect()
    }

    pub fn name_of(&self, ip: IpAddr) -> String {
        if super::LOOPBACK.contains(&ip) {
            return "localhost".into();
        }
        let made_up = self.made_up.lock().unwrap_or_else(PoisonError::into_inner);
        let entry = self.known.iter().chain(&*made_up).find(|entry| entry.1 == ip);
        entry.map_or_else(|| ip.to_string(), |(name, _)| name.clone())
    }

    fn address_of(&self, name: &str) -> Option<Ipv4Addr> {
        let mut made_up = self.made_up.lock().unwrap_or_else(PoisonError::into_inner);
        if made_up.len() < MOST_MADE_UP && self.known.iter().chain(&*made_up).all(|entry| entry.0 != name) {
            let next = Ipv4Addr::from_bits(FIRST_MADE_UP.to_bits() + made_up.len() as u32);
            made_up.push((name.to_owned(), next.into()));
        }
        self.known.iter().chain(&*made_up).find_map(|entry| match entry {
            (other, IpAddr::V4(ip)) if other == name => Some(*ip),
            _ => None,
        })
    }

    /// The reply to a DNS query. Only a question for an IPv4 address gets a record.
    pub fn answer(&self, query: &[u8]) -> Option<Vec<u8>> {
        let (mut labels, mut at) = (Vec::new(), HEADER);
        while let length @ 1.. = usize::from(*query.get(at)?) {
            labels.push(query.get(at + 1..at + 1 + length)?.to_ascii_lowercase().escape_ascii().to_string());
            at += 1 + length;
        }
        let question = query.get(HEADER..at + 5)?;
        let address = question.ends_with(&IPV4_ADDRESS).then(|| self.address_of(&labels.join("."))).flatten();
        // A recursive response without error, with one question and at most one answer.
        let header = [query[0], query[1], 0x81, 0x80, 0, 1, 0, address.is_some().into(), 0, 0, 0, 0];
        let mut reply = [&header, question].concat();
        if let Some(address) = address {
            let (same_name, lifetime, length) = ([0xc0, HEADER as u8], [0; 4], [0, 4]);
            reply.extend([&same_name[..], &IPV4_ADDRESS, &lifetime, &length, &address.octets()].concat());
        }
        Some(reply)
    }
}
