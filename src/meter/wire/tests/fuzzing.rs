//! The decoders, fed bytes with no server.

use mysql_common::constants::{CapabilityFlags, StatusFlags};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::*;
use crate::meter::wire::mysql::{Agreed, MysqlDecoder};
use crate::meter::wire::postgres;
use crate::meter::wire::protocol::{Decoder, Outbox};
use crate::results::SqlActivity;

/// Whether the client sent it, and the bytes.
type Turn = (bool, Vec<u8>);

/// What was booked, and what the server and the client got, when each turn arrives in pieces of this size.
fn played(
    make: &dyn Fn(Arc<Recorder>) -> Box<dyn Decoder>,
    turns: &[Turn],
    piece: usize,
) -> (SqlActivity, [Vec<u8>; 2]) {
    let (recorder, mut out, mut now) = (Arc::<Recorder>::default(), Outbox::default(), Duration::ZERO);
    let mut decoder = make(recorder.clone());
    for (is_client, bytes) in turns {
        now += Duration::from_millis(1);
        for piece in bytes.chunks(piece) {
            if *is_client {
                decoder.client_sent(piece, now, &mut out)
            } else {
                decoder.server_sent(piece, now, &mut out)
            }
        }
    }
    decoder.lingers(now, &mut out);
    decoder.end(now);
    (recorder.finish().sql, [out.to_server.into(), out.to_client.into()])
}

fn mysql_decoder(capabilities: CapabilityFlags, version: &str) -> impl Fn(Arc<Recorder>) -> Box<dyn Decoder> {
    let agreed = Agreed { capabilities, status: StatusFlags::empty(), version: version.into(), database: None };
    move |recorder| Box::new(MysqlDecoder::new(recorder, Arc::default(), &agreed))
}

fn packet(payload: &[u8]) -> Vec<u8> {
    [&(payload.len() as u32).to_le_bytes(), payload].concat()
}

fn noise() -> impl Strategy<Value = Vec<u8>> {
    prop::collection::vec(prop_oneof![Just(0), 0..4u8, 0xfa..=0xffu8, any::<u8>()], 0..16)
}

fn sql() -> impl Strategy<Value = String> {
    let parts = "SELECT 1|UPDATE t SET a = $1|BEGIN|COMMIT|ALTER TABLE t|LOCK TABLE|DECLARE c CURSOR FOR|FETCH c|PREPARE p AS|\
        EXECUTE p|CALL|COPY t FROM STDIN|VACUUM FULL|CREATE FUNCTION|END|LOAD|;|;|;|'|\"|`|(|)|,|.|é|/*|--|$$|?";
    prop::collection::vec(select(parts.split('|').collect::<Vec<_>>()), 0..5).prop_map(|parts| parts.join(" "))
}

fn postgres_turn() -> impl Strategy<Value = Turn> {
    let fixed = |all: &[(u8, &[u8])]| select(all.iter().map(|(tag, body)| (*tag, body.to_vec())).collect::<Vec<_>>());
    let request = prop_oneof![
        sql().prop_map(|sql| (b'Q', format!("{sql}\0").into_bytes())),
        sql().prop_map(|sql| (b'P', format!("\0{sql}\0\0\0").into_bytes())),
        fixed(&[(b'B', &[0; 8]), (b'E', &[0; 5]), (b'E', b"c\0\0\0\0\0"), (b'S', b""), (b'C', b"S\0"), (b'c', b"")]),
        (select(&b"QPBEDCFd"[..]), noise()),
    ];
    let answer = prop_oneof![
        3 => fixed(&[(b'C', b"UPDATE 7\0"), (b'C', b"COPY 2\0"), (b'D', b"\0\x01\0\0\0\x031.5"), (b'Z', b"I"), (b'Z', b"T")]),
        1 => fixed(&[(b'E', b"P999\0\0")]),
        3 => (select(&b"123CDEGINSTZdns"[..]), noise()),
    ];
    let framed = |(tag, body): (u8, Vec<u8>)| [&[tag][..], &(4 + body.len() as u32).to_be_bytes(), &body].concat();
    prop_oneof![
        20 => request.prop_map(move |message| (true, framed(message))),
        60 => answer.prop_map(move |message| (false, framed(message))),
        1 => (any::<bool>(), noise()),
    ]
}

fn mysql_turn() -> impl Strategy<Value = Turn> {
    let commands = [1, 3, 4, 0x11, 0x16, 0x17, 0x18, 0x19, 0x1c, 0x1f, 0xfa];
    let request = prop_oneof![
        (select(vec![&[3][..], &[3, 0, 1], &[0x16]]), sql()).prop_map(|(start, sql)| [start, sql.as_bytes()].concat()),
        (select(commands.to_vec()), noise()).prop_map(|(command, rest)| [&[command, 1, 0, 0, 0][..], &rest].concat()),
    ];
    let answers: [&[u8]; 6] = [
        &[0, 3, 0, 1, 0, 0, 0],
        &[0, 0, 0, 8, 0, 0, 0],
        &[1],
        &[0xfe, 0, 0, 2, 0, 0, 0],
        &[0xff, 1, 1],
        &[0, 1, 0, 0, 0, 0, 0, 1, 0],
    ];
    let answer = prop_oneof![8 => select(answers.to_vec()).prop_map(Vec::from), 1 => noise()];
    prop_oneof![
        20 => request.prop_map(|payload| (true, packet(&payload))),
        60 => answer.prop_map(|payload| (false, packet(&payload))),
        1 => (any::<bool>(), noise()),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 400, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn postgres_is_read_the_same_however_it_is_split(
        turns in prop::collection::vec(postgres_turn(), 0..80), piece in 1..9usize, can_probe: bool,
    ) {
        let make = |recorder| postgres::decoder(recorder, can_probe, &[]);
        prop_assert_eq!(played(&make, &turns, piece), played(&make, &turns, usize::MAX));
    }

    #[test]
    fn mysql_is_read_the_same_however_it_is_split(
        turns in prop::collection::vec(mysql_turn(), 0..80), piece in 1..9usize, flags: u32, version in "8.4|10.11-MariaDB",
    ) {
        let make = mysql_decoder(CapabilityFlags::from_bits_retain(flags), &version);
        prop_assert_eq!(played(&make, &turns, piece), played(&make, &turns, usize::MAX));
    }
}

#[test]
fn query_attributes_are_skipped_and_what_is_not_understood_passes_through() {
    let make = mysql_decoder(CapabilityFlags::CLIENT_QUERY_ATTRIBUTES | CapabilityFlags::CLIENT_DEPRECATE_EOF, "8.4");
    // An integer and a string, named `a` and `b`.
    let attributes = b"\x03\x02\x01\0\x01\x03\0\x01a\xfd\0\x01b\x07\0\0\0\x06secret";
    let turns = [
        (true, packet(&[attributes, &b"SHOW TABLES"[..]].concat())),
        (false, [&[1][..], b"\x03def", b"\x01t", b"\x01u", &[0xfe, 0, 0, 2, 0, 0, 0]].map(packet).concat()),
        (true, packet(&[0x12, 1, 2, 3])),
        (false, b"no packet".into()),
        (true, b"nor this".into()),
    ];
    let (sql, passed) = played(&make, &turns, 3);
    let sent_by =
        |is_client| turns.iter().filter(|turn| turn.0 == is_client).flat_map(|turn| turn.1.clone()).collect::<Vec<_>>();
    assert_eq!(passed, [true, false].map(sent_by));
    assert_eq!((sql.statements["SHOW TABLES"].rows, sql.not_measured.is_some()), (2, true));
}

#[test]
fn a_bulk_execute_is_one_call_and_cached_columns_are_not_awaited() {
    let prepared = |id: u8| [&[0, id, 0, 0, 0, 0, 0, 1, 0][..], b"\x03def", &[0xfe, 0, 0, 2, 0]].map(packet).concat();
    let no_counters = (false, packet(&[0xff, 1, 1]));
    let turns = [
        (true, [packet(b"\x16INSERT INTO t VALUES (?)"), packet(b"\xfa\xff\xff\xff\xff\0\0values")].concat()),
        (false, prepared(1)),
        no_counters.clone(),
        (false, packet(&[0, 200, 0, 2, 0, 0, 0])),
        (true, packet(b"\x16SELECT ?")),
        (false, prepared(2)),
        (true, packet(&[0x17, 2, 0, 0, 0, 0])),
        no_counters,
        (false, [&[3, 0][..], &[0xfe, 0, 0, 2, 0], &[0; 4], &[0; 4], &[0xfe, 0, 0, 2, 0]].map(packet).concat()),
    ];
    let (sql, _) = played(&mysql_decoder(CapabilityFlags::empty(), "10.11.6-MariaDB"), &turns, 3);
    let counts: Vec<_> = sql.statements.iter().map(|(text, usage)| (text.as_str(), usage.calls, usage.rows)).collect();
    assert_eq!(counts, [("INSERT INTO t VALUES (…)", 1, 200), ("SELECT ?", 1, 2)]);
}
