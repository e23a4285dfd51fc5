//! Reads the SET and WHERE clauses that a user wrote, so that each stays one clause in any statement.

use serde::{Deserialize, Serialize};
use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Token, Whitespace};

use crate::db::{Engine, Table};
use crate::error::{Result, refuse};

/// `column = value`, or `(a, b) = (subquery)`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Assignment {
    pub columns: Vec<usize>,
    pub value: String,
}

/// A token, its own text, and how many brackets it is inside.
struct Piece<'a> {
    token: Token,
    text: &'a str,
    depth: usize,
}

impl Piece<'_> {
    fn keyword(&self) -> Keyword {
        if let Token::Word(word) = &self.token { word.keyword } else { Keyword::NoKeyword }
    }

    fn is_space(&self) -> bool {
        matches!(self.token, Token::Whitespace(_))
    }
}

/// The clause without its own keyword, its comments and a closing `;`.
fn pieces(engine: Engine, sql: &str, keyword: Keyword) -> Result<Vec<Piece<'_>>> {
    use Keyword::*;
    if sql.contains("/*!") || sql.contains("/*M!") {
        refuse!("write it without a comment that the server runs");
    }
    let tokens = engine.tokens(sql);
    if tokens.is_empty() && !sql.is_empty() {
        refuse!("a quote or comment is not closed");
    }
    let ends = tokens.iter().skip(1).map(|(_, start)| *start).chain([sql.len()]);
    let (mut pieces, mut depth) = (Vec::new(), 0usize);
    for ((token, start), end) in tokens.iter().cloned().zip(ends) {
        depth = match token {
            Token::LParen | Token::LBracket => depth + 1,
            Token::RParen | Token::RBracket if depth == 0 => refuse!("a bracket closes that was not opened"),
            Token::RParen | Token::RBracket => depth - 1,
            _ => depth,
        };
        let is_plain = !matches!(&token, Token::Whitespace(space) if *space != Whitespace::Space);
        pieces.push(Piece { text: if is_plain { &sql[start..end] } else { " " }, token, depth });
    }
    if depth > 0 {
        refuse!("a bracket is not closed");
    }
    while pieces.pop_if(|last| last.is_space() || last.token == Token::SemiColon).is_some() {}
    pieces.drain(..pieces.iter().take_while(|piece| piece.is_space() || piece.keyword() == keyword).count());
    let mut before = NoKeyword;
    for piece in pieces.iter().filter(|piece| !piece.is_space()) {
        match piece.keyword() {
            _ if piece.token == Token::SemiColon => refuse!("it holds more than one statement"),
            _ if piece.depth > 0 => {}
            WHERE => refuse!("the condition belongs in --where"),
            FROM if before != DISTINCT => refuse!("read another table by a subquery, and not by FROM"),
            RETURNING | ORDER | LIMIT => refuse!("{} has no place in it", piece.text),
            _ => {}
        }
        before = piece.keyword();
    }
    if pieces.is_empty() {
        refuse!("it is empty");
    }
    Ok(pieces)
}

fn text(pieces: &[Piece]) -> String {
    pieces.iter().map(|piece| piece.text).collect::<String>().trim().to_owned()
}

pub fn condition(engine: Engine, sql: &str) -> Result<String> {
    pieces(engine, sql, Keyword::WHERE).map(|pieces| text(&pieces))
}

/// Commas may separate several.
pub fn assignments(engine: Engine, table: &Table, sql: &str) -> Result<Vec<Assignment>> {
    const FORM: &str = "write it as COLUMN = EXPRESSION";
    let assignment = |pieces: &[Piece]| {
        // The tokenizer may take `=-` for one operator.
        let equals = pieces.iter().position(|piece| piece.text.starts_with('='));
        let Some((names, value)) = equals.map(|equals| pieces.split_at(equals)) else { refuse!("{FORM}") };
        let names: Vec<_> = names.iter().filter(|piece| !piece.is_space()).map(|piece| &piece.token).collect();
        let names = if let [Token::LParen, inner @ .., Token::RParen] = &names[..] { inner } else { &names[..] };
        let column = |name: &[&Token]| match name {
            [Token::Word(column)] => table.column(&column.value),
            [Token::Word(of), Token::Period, Token::Word(column)] if of.value.eq_ignore_ascii_case(&table.name) => {
                table.column(&column.value)
            }
            [Token::Word(_), Token::LBracket | Token::Period, ..] => {
                refuse!("set a whole column of the table, not a part of one")
            }
            _ => refuse!("{FORM}"),
        };
        let columns = names.split(|token| **token == Token::Comma).map(column).collect::<Result<_>>()?;
        match text(value)[1..].trim() {
            "" => refuse!("{FORM}"),
            value => Ok(Assignment { columns, value: value.to_owned() }),
        }
    };
    let pieces = pieces(engine, sql, Keyword::SET)?;
    pieces.split(|piece| piece.depth == 0 && piece.token == Token::Comma).map(assignment).collect()
}

/// Whether an expression may read a column of this name.
pub fn mentions(engine: Engine, sql: &str, column: &str) -> bool {
    let is_column = |token: &Token| matches!(token, Token::Word(word) if word.value.eq_ignore_ascii_case(column));
    engine.tokens(sql).iter().any(|(token, _)| is_column(token))
}
