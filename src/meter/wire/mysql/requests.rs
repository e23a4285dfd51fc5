//! Reads one command of the client's at a time.

use std::collections::VecDeque;

use mysql_common::constants::CapabilityFlags;

use super::packets::{self, FULL_PACKET, HEADER, command};
use crate::meter::statements::Syntax;
use crate::meter::wire::frames::{Frames, Part};
use crate::meter::wire::script::{Script, Splitter};

/// A longer command passes as it arrives, and so no probe can go before it.
const LONGEST_HELD: usize = 32 << 20;
/// The SQL must start within this, after any query attributes.
const LONGEST_HEAD: usize = 64 << 10;

#[derive(Default)]
pub struct Request {
    /// The start of its payload.
    pub head: Vec<u8>,
    pub length: usize,
    /// Its packets, unless they have been sent.
    pub held: Vec<u8>,
    pub is_sent: bool,
    /// None if it has no SQL that could be found.
    pub script: Option<Script>,
}

pub struct Requests {
    /// The client's bytes that have not been looked at.
    pub unread: VecDeque<u8>,
    capabilities: CapabilityFlags,
    frames: Frames<HEADER>,
    packet_length: usize,
    /// Whether the last packet was full, so that this one goes on with it.
    continues: bool,
    request: Request,
    splitter: Option<Splitter>,
}

impl Requests {
    pub fn new(capabilities: CapabilityFlags) -> Requests {
        Requests {
            unread: VecDeque::new(),
            capabilities,
            frames: packets::frames(),
            packet_length: 0,
            continues: false,
            request: Request::default(),
            splitter: None,
        }
    }

    /// Passes packets on that are not commands. Returns true after an empty one, which ends a file.
    pub fn pass(&mut self, to_server: &mut VecDeque<u8>) -> bool {
        let mut bytes = &*self.unread.make_contiguous();
        let mut has_ended = false;
        while !has_ended && let Some(part) = self.frames.next(&mut bytes) {
            match part {
                Part::Start(header, length) => {
                    self.packet_length = length;
                    to_server.extend(header);
                }
                Part::Body(body) => to_server.extend(body),
                Part::End => {
                    has_ended = self.packet_length == 0 && !self.continues;
                    self.continues = self.packet_length == FULL_PACKET;
                }
            }
        }
        let left = bytes.len();
        self.unread.drain(..self.unread.len() - left);
        has_ended
    }

    /// The next command, once it is whole.
    pub fn next(&mut self, syntax: Syntax, to_server: &mut VecDeque<u8>) -> Option<Request> {
        let mut unread = std::mem::take(&mut self.unread);
        let mut bytes = &*unread.make_contiguous();
        let mut is_whole = false;
        while !is_whole && let Some(part) = self.frames.next(&mut bytes) {
            match part {
                Part::Start(header, length) => {
                    self.packet_length = length;
                    self.request.held.extend(header);
                    self.request.is_sent |= self.request.length + length > LONGEST_HELD;
                }
                Part::Body(body) => self.add(body, syntax),
                Part::End => is_whole = self.packet_length < FULL_PACKET,
            }
            if self.request.is_sent {
                to_server.extend(self.request.held.drain(..));
            }
        }
        let left = bytes.len();
        unread.drain(..unread.len() - left);
        self.unread = unread;
        is_whole.then(|| {
            if self.request.length < LONGEST_HEAD {
                self.start_sql(syntax);
            }
            Request { script: self.splitter.take().map(Splitter::finish), ..std::mem::take(&mut self.request) }
        })
    }

    fn add(&mut self, body: &[u8], syntax: Syntax) {
        let request = &mut self.request;
        let (start, rest) = body.split_at(body.len().min(LONGEST_HEAD - request.head.len()));
        request.held.extend(body);
        request.head.extend(start);
        request.length += body.len();
        if !start.is_empty() && request.head.len() == LONGEST_HEAD {
            self.start_sql(syntax);
        }
        self.splitter.iter_mut().for_each(|splitter| splitter.feed(rest));
    }

    fn start_sql(&mut self, syntax: Syntax) {
        let head = &self.request.head;
        let has_sql = matches!(head[..], [command::QUERY | command::PREPARE, ..]);
        if let Some(sql) = packets::sql(head, self.capabilities).filter(|_| has_sql) {
            self.splitter.insert(Splitter::new(syntax)).feed(sql);
        }
    }

    /// Sends all that is held, when the session is no longer followed.
    pub fn release(&mut self, to_server: &mut VecDeque<u8>) {
        to_server.extend(self.request.held.drain(..).chain(self.unread.drain(..)));
    }
}
