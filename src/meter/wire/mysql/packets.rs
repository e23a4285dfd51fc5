//! How MySQL's packets are laid out: a length, a sequence number and a payload.

use mysql_common::constants::{CapabilityFlags, ColumnType, StatusFlags};

use crate::meter::wire::frames::{Fields, Frames};

pub const HEADER: usize = 4;
/// A payload goes on in the next packet if it fills this one.
pub const FULL_PACKET: usize = 0xff_ffff;

// The first bytes of the server's payloads.
pub const OK: u8 = 0;
pub const EOF: u8 = 0xfe;
pub const ERROR: u8 = 0xff;

/// The first bytes of the client's payloads.
pub mod command {
    use mysql_common::constants::Command::*;

    pub const QUIT: u8 = COM_QUIT as u8;
    pub const INIT_DB: u8 = COM_INIT_DB as u8;
    pub const QUERY: u8 = COM_QUERY as u8;
    pub const FIELD_LIST: u8 = COM_FIELD_LIST as u8;
    pub const CREATE_DB: u8 = COM_CREATE_DB as u8;
    pub const DROP_DB: u8 = COM_DROP_DB as u8;
    pub const SHUTDOWN: u8 = COM_DEPRECATED_1 as u8;
    pub const PROCESS_INFO: u8 = COM_PROCESS_INFO as u8;
    pub const CHANGE_USER: u8 = COM_CHANGE_USER as u8;
    pub const BINLOG_DUMP: u8 = COM_BINLOG_DUMP as u8;
    pub const BINLOG_DUMP_GTID: u8 = COM_BINLOG_DUMP_GTID as u8;
    pub const PREPARE: u8 = COM_STMT_PREPARE as u8;
    pub const EXECUTE: u8 = COM_STMT_EXECUTE as u8;
    pub const BULK_EXECUTE: u8 = COM_STMT_BULK_EXECUTE as u8;
    pub const LONG_DATA: u8 = COM_STMT_SEND_LONG_DATA as u8;
    pub const CLOSE: u8 = COM_STMT_CLOSE as u8;
    pub const FETCH: u8 = COM_STMT_FETCH as u8;
    pub const RESET_CONNECTION: u8 = COM_RESET_CONNECTION as u8;
}

pub fn payload_length(&[low, middle, high, _]: &[u8; HEADER]) -> usize {
    u32::from_le_bytes([low, middle, high, 0]) as usize
}

pub fn frames() -> Frames<HEADER> {
    Frames::new(payload_length)
}

/// The packets that carry one payload, numbered from `sequence`.
pub fn packets(sequence: u8, payload: &[u8]) -> Vec<u8> {
    let mut packets = Vec::with_capacity(HEADER + payload.len());
    for at in 0..=payload.len() / FULL_PACKET {
        let piece = &payload[at * FULL_PACKET..payload.len().min((at + 1) * FULL_PACKET)];
        packets.extend(&(piece.len() as u32).to_le_bytes()[..3]);
        packets.push(sequence.wrapping_add(at as u8));
        packets.extend(piece);
    }
    packets
}

pub fn query(sql: &str, capabilities: CapabilityFlags) -> Vec<u8> {
    // A client that agreed on query attributes must say that it sends none.
    let attributes: &[u8] = if capabilities.contains(CapabilityFlags::CLIENT_QUERY_ATTRIBUTES) { &[0, 1] } else { &[] };
    [&[command::QUERY], attributes, sql.as_bytes()].concat()
}

impl<'a> Fields<'a> {
    pub fn length_encoded(&mut self) -> Option<u64> {
        let width = match self.byte()? {
            0xfc => 2,
            0xfd => 3,
            0xfe => 8,
            small => return Some(small.into()),
        };
        Some(self.bytes(width)?.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    pub fn counted_bytes(&mut self) -> Option<&'a [u8]> {
        let count = self.length_encoded()?;
        self.bytes(count.try_into().ok()?)
    }

    pub fn status(&mut self) -> Option<StatusFlags> {
        self.array().map(u16::from_le_bytes).map(StatusFlags::from_bits_retain)
    }
}

/// What ends an answer.
#[derive(Clone, Copy)]
pub struct Completion {
    pub affected_rows: u64,
    pub status: StatusFlags,
    pub warnings: u16,
}

impl Completion {
    pub fn of_ok(payload: &[u8]) -> Option<Completion> {
        let mut fields = Fields(payload.get(1..)?);
        let (affected_rows, _last_insert_id) = (fields.length_encoded()?, fields.length_encoded()?);
        Some(Completion { affected_rows, status: fields.status()?, warnings: u16::from_le_bytes(fields.array()?) })
    }
}

/// The SQL in the payload of a COM_QUERY or COM_STMT_PREPARE.
pub fn sql(payload: &[u8], capabilities: CapabilityFlags) -> Option<&[u8]> {
    let mut fields = Fields(payload);
    if fields.byte()? == command::QUERY && capabilities.contains(CapabilityFlags::CLIENT_QUERY_ATTRIBUTES) {
        skip_attributes(&mut fields)?;
    }
    Some(fields.0)
}

fn skip_attributes(fields: &mut Fields) -> Option<()> {
    use ColumnType::*;
    let (count, _sets) = (usize::try_from(fields.length_encoded()?).ok()?, fields.length_encoded()?);
    if count == 0 {
        return Some(());
    }
    let (nulls, _has_types) = (fields.bytes(count.div_ceil(8))?, fields.byte()?);
    let type_and_name = |_| fields.array::<2>().filter(|_| fields.counted_bytes().is_some());
    let types: Vec<_> = (0..count).map(type_and_name).collect::<Option<_>>()?;
    for (_, &[kind, _]) in types.iter().enumerate().filter(|(at, _)| nulls[at / 8] >> (at % 8) & 1 == 0) {
        match ColumnType::try_from(kind).ok()? {
            MYSQL_TYPE_NULL => fields.bytes(0),
            MYSQL_TYPE_TINY => fields.bytes(1),
            MYSQL_TYPE_SHORT | MYSQL_TYPE_YEAR => fields.bytes(2),
            MYSQL_TYPE_LONG | MYSQL_TYPE_INT24 | MYSQL_TYPE_FLOAT => fields.bytes(4),
            MYSQL_TYPE_LONGLONG | MYSQL_TYPE_DOUBLE => fields.bytes(8),
            _ => fields.counted_bytes(),
        }?;
    }
    Some(())
}
