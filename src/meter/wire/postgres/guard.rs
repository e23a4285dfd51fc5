//! A session sees one database's tables, but can create, drop or alter any database of its server. Behind the fence it may not.

use super::messages::{self, HEADER, message};
use crate::meter::statements::Syntax;
use crate::meter::statements::lexer::{Lexer, Token};
use crate::meter::wire::frames::{Fields, Frames, Part};
use crate::meter::wire::protocol::Guard;

/// Longer messages pass unread. DROP DATABASE must be alone in its message.
const LONGEST_READ: usize = 1 << 20;
/// The server raises the error, so that it comes in its turn.
const REFUSAL: &str = "DO $$BEGIN RAISE insufficient_privilege USING \
    MESSAGE = 'rowgauge''s fence refuses DROP DATABASE and ALTER DATABASE, which could change the source'; END$$";
/// A new database would outlast the run. Every name leads to the copy, so a job that expects this error can go on.
const ALREADY_EXISTS: &str = "DO $$BEGIN RAISE duplicate_database USING \
    MESSAGE = 'database already exists: rowgauge''s fence refuses CREATE DATABASE, and every name leads to the copy'; END$$";

pub struct DatabaseGuard {
    frames: Frames<HEADER>,
    /// The Query or Parse that is being read, from its header on.
    held: Option<Vec<u8>>,
}

impl DatabaseGuard {
    pub fn new() -> DatabaseGuard {
        DatabaseGuard { frames: messages::frames(), held: None }
    }
}

impl Guard for DatabaseGuard {
    fn client_sent(&mut self, mut bytes: &[u8]) -> Vec<u8> {
        let mut to_server = Vec::with_capacity(bytes.len());
        while let Some(part) = self.frames.next(&mut bytes) {
            match part {
                Part::Start(header @ [b'Q' | b'P', ..], ..=LONGEST_READ) => self.held = Some(header.into()),
                Part::Start(header, _) => to_server.extend(header),
                Part::Body(body) => self.held.as_mut().unwrap_or(&mut to_server).extend(body),
                Part::End => {
                    to_server.extend(self.held.take().map_or_else(Vec::new, |held| refusal(&held).unwrap_or(held)))
                }
            }
        }
        to_server
    }
}

fn refusal(request: &[u8]) -> Option<Vec<u8>> {
    let (tag, mut fields) = (request[0], Fields(&request[HEADER..]));
    if tag == b'P' {
        fields.string()?;
    }
    let name = &request[HEADER..request.len() - fields.0.len()];
    replacement(fields.string()?).map(|sql| message(tag, &[name, sql.as_bytes(), &[0], fields.0]))
}

fn replacement(sql: &[u8]) -> Option<&'static str> {
    memchr::memmem::find(&sql.to_ascii_lowercase(), b"database")?;
    let (mut starts_statement, mut for_verb, mut found) = (true, None, None);
    let mut each = |token: Token, _| {
        let is = |name: &str| matches!(token, Token::Word(word) if word.eq_ignore_ascii_case(name.as_bytes()));
        if token != Token::Space {
            found = found.or(for_verb.filter(|_| is("DATABASE")));
            let verbs = [("DROP", REFUSAL), ("ALTER", REFUSAL), ("CREATE", ALREADY_EXISTS)];
            for_verb = verbs.into_iter().find(|(verb, _)| starts_statement && is(verb)).map(|(_, sql)| sql);
            starts_statement = token == Token::Symbol(b';');
        }
    };
    let mut lexer = Lexer::new(Syntax::Postgres { backslashes: false });
    lexer.feed(sql, &mut each);
    lexer.finish(&mut each);
    found
}
