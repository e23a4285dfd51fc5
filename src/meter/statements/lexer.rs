//! Splits SQL into tokens as it arrives, in fixed memory. It never keeps the bytes of a value.

use std::ops::Range;

/// Names longer than any database allows are cut here.
const LONGEST_NAME: usize = 256;

/// How a session reads SQL.
#[derive(Clone, Copy, Debug)]
pub enum Syntax {
    Sqlite,
    /// `backslashes`: whether they escape in an ordinary string, which a session can switch.
    Postgres {
        backslashes: bool,
    },
    Mysql {
        backslashes: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Token<'a> {
    /// A keyword or a bare name.
    Word(&'a [u8]),
    /// A name, with its quotes.
    QuotedName(&'a [u8]),
    /// A string or a number.
    Literal,
    Placeholder,
    Symbol(u8),
    /// White space or a comment.
    Space,
}

#[derive(Clone, Copy)]
enum State {
    Between,
    Word,
    Number {
        after_exponent: bool,
    },
    Placeholder,
    /// After a byte that may start something longer: `-`, `/` or `.`.
    Prefix(u8),
    /// After MySQL's `--`, which starts a comment only before white space.
    TwoDashes,
    Quoted(Quote),
    Escaped(Quote),
    /// After a closing quote, which may be the first of two.
    Closed(Quote),
    LineComment,
    BlockComment {
        depth: u32,
        last: u8,
    },
    DollarTag,
    /// `matched` bytes of the closing tag have been seen.
    DollarQuoted {
        matched: usize,
    },
}

#[derive(Clone, Copy)]
struct Quote {
    close: u8,
    backslashes: bool,
    is_name: bool,
}

pub struct Lexer {
    syntax: Syntax,
    state: State,
    name: Vec<u8>,
    start: usize,
    at: usize,
}

fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte >= 0x80
}

impl Lexer {
    pub fn new(syntax: Syntax) -> Lexer {
        Lexer { syntax, state: State::Between, name: Vec::new(), start: 0, at: 0 }
    }

    /// Gives `emit` each token that these bytes complete, with its place among all the bytes so far.
    pub fn feed(&mut self, sql: &[u8], emit: &mut impl FnMut(Token, Range<usize>)) {
        for &byte in sql {
            while !self.take(byte, emit) {}
            self.at += 1;
        }
    }

    pub fn finish(mut self, emit: &mut impl FnMut(Token, Range<usize>)) {
        match self.state {
            State::Between => {}
            State::Quoted(_) | State::Escaped(_) | State::DollarQuoted { .. } => self.end(Token::Literal, 0, emit),
            _ => self.feed(b"\n", &mut |token, place| {
                if token != Token::Space {
                    emit(token, place);
                }
            }),
        }
    }

    /// Ends a token, `more` bytes past the start of the current byte.
    fn end(&mut self, token: Token, more: usize, emit: &mut impl FnMut(Token, Range<usize>)) {
        emit(token, self.start..self.at + more);
        (self.state, self.start) = (State::Between, self.at + more);
    }

    fn keep(&mut self, byte: u8) {
        if self.name.len() < LONGEST_NAME {
            self.name.push(byte);
        }
    }

    fn string(&self, close: u8) -> Quote {
        let backslashes =
            matches!(self.syntax, Syntax::Postgres { backslashes: true } | Syntax::Mysql { backslashes: true });
        Quote { close, backslashes, is_name: false }
    }

    fn begin(&mut self, byte: u8, emit: &mut impl FnMut(Token, Range<usize>)) {
        let name = |close| State::Quoted(Quote { close, backslashes: false, is_name: true });
        self.start = self.at;
        self.name.clear();
        self.name.push(byte);
        self.state = match (byte, self.syntax) {
            (b'\'', _) | (b'"', Syntax::Mysql { .. }) => State::Quoted(self.string(byte)),
            (b'"', _) | (b'`', Syntax::Mysql { .. } | Syntax::Sqlite) => name(byte),
            (b'[', Syntax::Sqlite) => name(b']'),
            (b'#', Syntax::Mysql { .. }) => State::LineComment,
            (b'$', Syntax::Postgres { .. }) => State::DollarTag,
            (b'?', Syntax::Mysql { .. }) => return self.end(Token::Placeholder, 1, emit),
            (b'?' | b':' | b'@' | b'$', Syntax::Sqlite) => State::Placeholder,
            (b'-' | b'/' | b'.', _) => State::Prefix(byte),
            (b'0'..=b'9', _) => State::Number { after_exponent: false },
            _ if is_word(byte) => State::Word,
            _ if byte.is_ascii_whitespace() || byte == 0 => return self.end(Token::Space, 1, emit),
            _ => return self.end(Token::Symbol(byte), 1, emit),
        };
    }

    /// Returns false if the byte belongs to the next token.
    fn take(&mut self, byte: u8, emit: &mut impl FnMut(Token, Range<usize>)) -> bool {
        let mut is_taken = true;
        let mut end_before = |lexer: &mut Lexer, token: Token, emit: &mut _| {
            lexer.end(token, 0, emit);
            is_taken = false;
        };
        match (self.state, byte) {
            (State::Between, _) => self.begin(byte, emit),

            (State::Word, _) if is_word(byte) || byte == b'$' => self.keep(byte),
            // As in E'…', x'…' and _binary'…'.
            (State::Word, b'\'')
                if matches!(self.name[..], [b'e' | b'E' | b'x' | b'X' | b'b' | b'B' | b'n' | b'N'] | [b'_', ..]) =>
            {
                let mut quote = self.string(byte);
                quote.backslashes |= self.name.eq_ignore_ascii_case(b"e");
                self.state = State::Quoted(quote);
            }
            (State::Word, _) => {
                let name = std::mem::take(&mut self.name);
                end_before(self, Token::Word(&name), emit);
                self.name = name;
            }

            (State::Number { after_exponent: true }, b'+' | b'-') => {
                self.state = State::Number { after_exponent: false }
            }
            (State::Number { .. }, _) if is_word(byte) || byte == b'.' => {
                self.state = State::Number { after_exponent: matches!(byte, b'e' | b'E') }
            }
            (State::Number { .. }, _) => end_before(self, Token::Literal, emit),
            (State::Placeholder, _) if is_word(byte) => {}
            (State::Placeholder, _) => end_before(self, Token::Placeholder, emit),

            (State::Prefix(b'-'), b'-') => {
                self.state = if let Syntax::Mysql { .. } = self.syntax { State::TwoDashes } else { State::LineComment }
            }
            (State::Prefix(b'/'), b'*') => self.state = State::BlockComment { depth: 1, last: 0 },
            (State::Prefix(b'.'), b'0'..=b'9') => self.state = State::Number { after_exponent: false },
            (State::Prefix(symbol), _) => end_before(self, Token::Symbol(symbol), emit),
            (State::TwoDashes | State::LineComment, b'\n') => self.end(Token::Space, 1, emit),
            (State::LineComment, b'\r') if let Syntax::Postgres { .. } = self.syntax => self.end(Token::Space, 1, emit),
            (State::TwoDashes, ..=b' ') => self.state = State::LineComment,
            (State::TwoDashes, _) => {
                emit(Token::Symbol(b'-'), self.start..self.start + 1);
                self.start += 1;
                end_before(self, Token::Symbol(b'-'), emit);
            }
            (State::LineComment, _) => {}
            (State::BlockComment { depth: 1, last: b'*' }, b'/') => self.end(Token::Space, 1, emit),
            (State::BlockComment { depth, last }, _) => {
                self.state = match (last, byte, self.syntax) {
                    (b'*', b'/', _) => State::BlockComment { depth: depth - 1, last: 0 },
                    (b'/', b'*', Syntax::Postgres { .. }) => {
                        State::BlockComment { depth: depth.saturating_add(1), last: 0 }
                    }
                    _ => State::BlockComment { depth, last: byte },
                }
            }

            (State::Quoted(quote), _) => {
                if quote.is_name {
                    self.keep(byte);
                }
                if byte == quote.close {
                    self.state = State::Closed(quote);
                } else if byte == b'\\' && quote.backslashes {
                    self.state = State::Escaped(quote);
                }
            }
            (State::Escaped(quote), _) => self.state = State::Quoted(quote),
            (State::Closed(quote), _) if byte == quote.close => {
                if quote.is_name {
                    self.keep(byte);
                }
                self.state = State::Quoted(quote);
            }
            (State::Closed(quote), _) => {
                let name = std::mem::take(&mut self.name);
                end_before(self, if quote.is_name { Token::QuotedName(&name) } else { Token::Literal }, emit);
                self.name = name;
            }

            (State::DollarTag, b'0'..=b'9') if self.name.len() == 1 => self.state = State::Placeholder,
            (State::DollarTag, b'$') => {
                self.name.push(byte);
                self.state = State::DollarQuoted { matched: 0 };
            }
            (State::DollarTag, _) if is_word(byte) => self.keep(byte),
            (State::DollarTag, _) => end_before(self, Token::Placeholder, emit),
            (State::DollarQuoted { matched }, _) => {
                let matched = if self.name[matched] == byte { matched + 1 } else { usize::from(byte == b'$') };
                self.state = State::DollarQuoted { matched };
                if matched == self.name.len() {
                    self.end(Token::Literal, 1, emit);
                }
            }
        }
        is_taken
    }
}
