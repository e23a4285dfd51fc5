//! Asks MySQL what a foreign client's session has cost, just before its COM_QUIT.

use rowgauge_io::db::Engine;
use rowgauge_io::db::cost::{MYSQL_SESSION_STATUS, SessionCost, mysql_session};
use rowgauge_io::db::url::{Server, Tls};

use super::relay::LastQuestion;

/// What a relay can ask about a foreign client's session as it ends. It cannot see into TLS or compression.
pub fn last_question(server: &Server) -> Option<LastQuestion> {
    (server.engine == Engine::Mysql && server.tls == Tls::Disable).then_some(MYSQL_LAST_QUESTION)
}

/// The session's status, ahead of its COM_QUIT.
const MYSQL_LAST_QUESTION: LastQuestion = LastQuestion {
    goodbye: &[1, 0, 0, 0, 1],
    question: |hello| {
        const COM_QUERY: u8 = 3;
        const QUERY_ATTRIBUTES: u8 = 1 << 3;
        // A client that agreed on query attributes must say that it sends none.
        let attributes: &[u8] =
            if hello.get(7).is_some_and(|flags| flags & QUERY_ATTRIBUTES != 0) { &[0, 1] } else { &[] };
        let payload = [&[COM_QUERY], attributes, MYSQL_SESSION_STATUS.as_bytes()].concat();
        [&(payload.len() as u32).to_le_bytes()[..], &payload].concat()
    },
};

/// Reads the answer to that question, whose rows are a name and a number, each after its length.
pub fn last_answer(answer: &[u8]) -> SessionCost {
    mysql_session(|name| {
        let field = [&[name.len() as u8], name.as_bytes()].concat();
        let (&length, rest) = answer[memchr::memmem::find(answer, &field)? + field.len()..].split_first()?;
        str::from_utf8(rest.get(..length.into())?).ok()?.parse().ok()
    })
}
