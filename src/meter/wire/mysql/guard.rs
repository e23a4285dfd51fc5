//! A session can name any database of its server. Behind the fence, each command that names the source gets the copy.

use mysql_common::constants::CapabilityFlags;

use super::packets::command::*;
use super::packets::{self, FULL_PACKET, HEADER, packets};
use super::rename::Renamer;
use crate::meter::wire::frames::{Frames, Part};
use crate::meter::wire::protocol::Guard;

/// A command is read whole before it is passed on. MySQL's own limit is a quarter of this, unless it is raised.
const LONGEST_COMMAND: usize = 256 << 20;

pub struct SourceGuard {
    renamer: Renamer,
    capabilities: CapabilityFlags,
    frames: Frames<HEADER>,
    /// The length of the packet that is being read.
    length: usize,
    /// While a file is being sent, the number of its next packet. It wraps to 0, which otherwise starts a command.
    next_of_file: Option<u8>,
    command: Option<Vec<u8>>,
    /// The bytes of the command, kept or not.
    command_bytes: usize,
}

impl SourceGuard {
    pub fn new(renamer: Renamer, capabilities: CapabilityFlags) -> SourceGuard {
        let frames = packets::frames();
        SourceGuard { renamer, capabilities, frames, length: 0, next_of_file: None, command: None, command_bytes: 0 }
    }

    fn redirect(&mut self, command: Vec<u8>) -> Result<Vec<u8>, &'static str> {
        if self.command_bytes > LONGEST_COMMAND {
            return Err("a statement of over 256 MiB");
        }
        let redirected = match &command[..] {
            [INIT_DB, name @ ..] => [&[INIT_DB], self.renamer.default_database(name)].concat(),
            // Every user is the relay's, so all that is left of the change is a fresh session.
            [CHANGE_USER, ..] => vec![RESET_CONNECTION],
            [QUERY | PREPARE, ..] => {
                let sql = packets::sql(&command, self.capabilities).ok_or("query attributes that it cannot read")?;
                match self.renamer.rewrite(sql)? {
                    Some(rewritten) => [&command[..command.len() - sql.len()], &rewritten].concat(),
                    None => command,
                }
            }
            [CREATE_DB | DROP_DB | SHUTDOWN | BINLOG_DUMP | BINLOG_DUMP_GTID, ..] => {
                return Err("a command for the whole server");
            }
            _ => command,
        };
        // The numbers of the answer's packets follow on from those of the command's.
        let fits = redirected.len() / FULL_PACKET == self.command_bytes / FULL_PACKET;
        fits.then_some(redirected).ok_or("a statement that the name of the copy takes into another packet")
    }

    /// The server raises the error, so that it comes in its turn.
    fn refusal(&self, what: &str, is_prepare: bool) -> Vec<u8> {
        let sql = format!("SIGNAL SQLSTATE '42000' SET MESSAGE_TEXT = 'rowgauge''s fence refuses {what}'");
        let mut payload =
            if is_prepare { [&[PREPARE], sql.as_bytes()].concat() } else { packets::query(&sql, self.capabilities) };
        payload.resize(payload.len().max(self.command_bytes.min(LONGEST_COMMAND) / FULL_PACKET * FULL_PACKET), b' ');
        payload
    }
}

impl Guard for SourceGuard {
    fn client_sent(&mut self, mut bytes: &[u8]) -> Vec<u8> {
        let mut to_server = Vec::with_capacity(bytes.len());
        while let Some(part) = self.frames.next(&mut bytes) {
            match (part, &mut self.command) {
                (Part::Start(_, length), Some(_)) => self.length = length,
                (Part::Start([.., 0], length), None) if self.next_of_file != Some(0) => {
                    (self.length, self.next_of_file) = (length, None);
                    (self.command, self.command_bytes) = (Some(Vec::with_capacity(length)), 0);
                }
                (Part::Start(header @ [.., sequence], length), None) => {
                    self.next_of_file = (length > 0).then_some(sequence.wrapping_add(1));
                    to_server.extend(header);
                }
                (Part::Body(body), None) => to_server.extend(body),
                (Part::Body(body), Some(command)) => {
                    self.command_bytes += body.len();
                    command.extend(if self.command_bytes <= LONGEST_COMMAND { body } else { &[] });
                }
                (Part::End, command) => {
                    let Some(command) = command.take_if(|_| self.length < FULL_PACKET) else { continue };
                    let is_prepare = command.first() == Some(&PREPARE);
                    let payload = self.redirect(command).unwrap_or_else(|what| self.refusal(what, is_prepare));
                    to_server.extend(packets(0, &payload));
                }
            }
        }
        to_server
    }
}
