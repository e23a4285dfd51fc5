//! Asks MySQL what a foreign client's session has cost, just before its COM_QUIT.

use rowgauge_io::db::Engine;
use rowgauge_io::db::cost::{MYSQL_SESSION_STATUS, SessionCost, mysql_session};
use rowgauge_io::db::url::{Server, Tls};

use super::relay::QueryBeforeQuit;

/// What a relay can ask about a foreign client's session as it ends. It cannot see into TLS or compression.
pub fn status_query(server: &Server) -> Option<QueryBeforeQuit> {
    (server.engine == Engine::Mysql && server.tls == Tls::Disable).then_some(SESSION_STATUS)
}

/// The session's status, ahead of its COM_QUIT.
const SESSION_STATUS: QueryBeforeQuit = QueryBeforeQuit {
    quit_packet: &[1, 0, 0, 0, 1],
    query_packet: |handshake| {
        const COM_QUERY: u8 = 3;
        const QUERY_ATTRIBUTES: u8 = 1 << 3;
        // A client that agreed on query attributes must say that it sends none.
        let attributes: &[u8] =
            if handshake.get(7).is_some_and(|flags| flags & QUERY_ATTRIBUTES != 0) { &[0, 1] } else { &[] };
        let payload = [&[COM_QUERY], attributes, MYSQL_SESSION_STATUS.as_bytes()].concat();
        [&(payload.len() as u32).to_le_bytes()[..], &payload].concat()
    },
};

/// Reads the reply to that query, whose rows are a name and a number, each after its length.
pub fn parse_status(reply: &[u8]) -> SessionCost {
    mysql_session(|name| {
        let field = [&[name.len() as u8], name.as_bytes()].concat();
        let (&length, rest) = reply[memchr::memmem::find(reply, &field)? + field.len()..].split_first()?;
        str::from_utf8(rest.get(..length.into())?).ok()?.parse().ok()
    })
}
