//! Finds the rows and the end of each result in the server's answer to one command.

use mysql_common::constants::{CapabilityFlags, StatusFlags};

use super::packets::{Completion, EOF, ERROR, FULL_PACKET, OK};
use crate::meter::wire::frames::Fields;

const SEND_FILE: u8 = 0xfb;

/// What the next packet is.
#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    /// The start of a result. `may_open_cursor` if the command asked for one.
    Result {
        may_open_cursor: bool,
    },
    Columns {
        left: u64,
        may_open_cursor: bool,
    },
    Rows,
    Prepared,
    /// The last packets of the answer, which are not read.
    Last(u64),
    /// The client and the server take turns until the server accepts or refuses.
    LogIn,
    Done,
}

pub enum Event {
    Row,
    /// `has_rows` if it ends a result set.
    Completed {
        completion: Completion,
        has_rows: bool,
    },
    Failed {
        code: u16,
    },
    Prepared {
        id: u32,
        parameters: u16,
    },
    WantsFile,
    Undecoded,
}

impl Stage {
    /// Takes the start of a payload and its whole length.
    pub fn next(&mut self, head: &[u8], length: usize, capabilities: CapabilityFlags) -> Option<Event> {
        let has_eof = !capabilities.contains(CapabilityFlags::CLIENT_DEPRECATE_EOF);
        let (stage, event) = self.after(head, length, has_eof).unwrap_or((Stage::Done, Some(Event::Undecoded)));
        *self = if stage == Stage::Last(0) { Stage::Done } else { stage };
        event
    }

    fn after(self, head: &[u8], length: usize, has_eof: bool) -> Option<(Stage, Option<Event>)> {
        let mut fields = Fields(head);
        let completed = |completion: Completion, has_rows| {
            let has_more = completion.status.contains(StatusFlags::SERVER_MORE_RESULTS_EXISTS);
            let stage = if has_more { Stage::Result { may_open_cursor: false } } else { Stage::Done };
            (stage, Some(Event::Completed { completion, has_rows }))
        };
        Some(match (self, head) {
            (Stage::Done, _) => (self, None),
            (_, &[ERROR, low, high, ..]) => {
                (Stage::Done, Some(Event::Failed { code: u16::from_le_bytes([low, high]) }))
            }
            (Stage::Result { .. }, [OK, ..]) => completed(Completion::of_ok(head)?, false),
            (Stage::Result { .. }, [SEND_FILE, ..]) => (self, Some(Event::WantsFile)),
            (Stage::Result { may_open_cursor }, _) => {
                // MariaDB adds a byte to say whether the columns follow, or are as the client has them.
                let columns = Some(fields.length_encoded()?).filter(|_| fields.0 != [0]).unwrap_or(0);
                match columns.checked_add(has_eof.into())? {
                    0 => (Stage::Rows, None),
                    left => (Stage::Columns { left, may_open_cursor }, None),
                }
            }
            // The rows of a cursor come when they are fetched.
            (Stage::Columns { left: 1, may_open_cursor: true }, [EOF, ..]) if has_eof => match of_eof(head)? {
                end if end.status.contains(StatusFlags::SERVER_STATUS_CURSOR_EXISTS) => completed(end, true),
                _ => (Stage::Rows, None),
            },
            (Stage::Columns { left: 1, .. }, _) => (Stage::Rows, None),
            (Stage::Columns { left, may_open_cursor }, _) => (Stage::Columns { left: left - 1, may_open_cursor }, None),
            // A row starts with the same byte only if its first value fills a packet.
            (Stage::Rows, [EOF, ..]) if length < FULL_PACKET => {
                completed(if has_eof { of_eof(head) } else { Completion::of_ok(head) }?, true)
            }
            (Stage::Rows, _) => (self, Some(Event::Row)),
            (Stage::Prepared, _) => {
                let (_ok, id) = (fields.byte()?, u32::from_le_bytes(fields.array()?));
                let [columns, parameters] = [fields.array()?, fields.array()?].map(u16::from_le_bytes);
                let packets = |count: u16| u64::from(count) + u64::from(count > 0 && has_eof);
                (Stage::Last(packets(columns) + packets(parameters)), Some(Event::Prepared { id, parameters }))
            }
            (Stage::Last(left), _) => (Stage::Last(left - 1), None),
            (Stage::LogIn, [OK, ..]) => (Stage::Done, None),
            (Stage::LogIn, _) => (self, None),
        })
    }
}

fn of_eof(payload: &[u8]) -> Option<Completion> {
    let mut fields = Fields(payload.get(1..)?);
    Some(Completion { warnings: u16::from_le_bytes(fields.array()?), status: fields.status()?, affected_rows: 0 })
}
