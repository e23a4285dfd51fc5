//! Turns the `?` or `$1` in a user's statement into the driver's own mark.

use std::borrow::Cow;

use sqlparser::tokenizer::Token;

use crate::db::Engine;
use crate::error::{Result, refuse};
use crate::row::Value;

/// Also returns the values in the order of their marks, since `$1` may come late or come twice.
pub fn for_driver<'a, 'v>(
    engine: Engine,
    sql: &'a str,
    params: &'a [Value<'v>],
) -> Result<(Cow<'a, str>, Cow<'a, [Value<'v>]>)> {
    let mark = engine.parameter();
    let has_own_marks = if mark == "?" { !sql.contains('$') } else { sql.contains(mark) };
    let tokens = if params.is_empty() || has_own_marks { Vec::new() } else { engine.tokens(sql) };
    if tokens.is_empty() {
        return Ok((sql.into(), params.into()));
    }
    let ends = tokens.iter().skip(1).map(|(_, start)| *start).chain([sql.len()]);
    let pieces: Vec<_> = tokens.iter().zip(ends).map(|((token, start), end)| (token, &sql[*start..end])).collect();
    let number = |text: &str| text.strip_prefix('$')?.parse::<usize>().ok();
    let is_numbered = pieces.iter().any(|(_, text)| number(text).is_some());
    let (mut marked, mut values, mut unused) = (String::new(), Vec::new(), vec![is_numbered; params.len()]);
    for (token, text) in pieces {
        // The tokenizer joins a `?` to the operator beside it, as in `id=?`.
        let is_operator = !matches!(token, Token::Whitespace(_)) && !text.contains(['\'', '"', '`', '$']);
        if let Some(number) = number(text) {
            let Some(value) = params.get(number.wrapping_sub(1)) else { refuse!("no value is given for {text}") };
            values.push(*value);
            unused[number - 1] = false;
            marked += mark;
        } else if is_operator && !is_numbered {
            marked += &text.replace('?', mark);
        } else {
            marked += text;
        }
    }
    if let Some(at) = unused.iter().position(|&unused| unused) {
        refuse!("a value is given for ${}, which the statement lacks", at + 1);
    }
    Ok((marked.into(), if is_numbered { values.into() } else { params.into() }))
}
