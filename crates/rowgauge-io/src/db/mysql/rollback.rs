//! Follows a write through views, triggers and routines, to any table whose engine cannot roll back.
//! MySQL keeps no record of what these write to, so their text is read.

use sqlparser::keywords::Keyword::{self, *};
use sqlparser::tokenizer::Token;

use super::catalog::THIS_TABLE;
use crate::db::{Db, Engine, Mode, Table};
use crate::error::Result;
use crate::row::Value;

#[derive(Clone, Copy, PartialEq)]
enum Use {
    /// It takes the rows themselves.
    Target,
    /// A trigger or routine may write to it. The name may also be an alias or a variable.
    Written,
    Called,
}

/// A schema, a name in it, and what is done with it.
type Reached = (String, String, Use);

/// Why a write to `table` could not be undone, if it could not.
pub fn why_irreversible(db: &Db, table: &Table, mode: Mode) -> Result<Option<String>> {
    let mut reached = vec![(table.schema.clone(), table.name.clone(), Use::Target)];
    let mut next = 0;
    while let Some((schema, name, used)) = reached.get(next).cloned() {
        next += 1;
        let named = [schema.as_str(), name.as_str()].map(Value::from);
        let mut found = Vec::new();
        let bodies = if used == Use::Called {
            let routine = "SELECT routine_definition FROM information_schema.routines
                           WHERE routine_schema = ? AND routine_name = ?";
            db.list(routine, &named)?
        } else {
            let stored = format!(
                "SELECT table_type, t.engine, e.transactions FROM information_schema.tables t
                 LEFT JOIN information_schema.engines e ON e.engine = t.engine WHERE {THIS_TABLE}"
            );
            match &db.strings(&stored, &named)?.concat()[..] {
                [_, engine, transactions] if transactions == "NO" => {
                    return Ok(Some(format!("the engine of `{name}`, {engine}, has no transactions")));
                }
                [kind, ..] if kind == "VIEW" => {
                    let view = format!("SELECT view_definition FROM information_schema.views WHERE {THIS_TABLE}");
                    found = tables_of_view(&tokens(&db.list(&view, &named)?.concat()), &schema, used);
                    if found.is_empty() && used == Use::Target {
                        return Ok(Some(format!(
                            "the table under the view `{name}` is unknown; write to that table, or GRANT SHOW VIEW"
                        )));
                    }
                }
                [] if used == Use::Target => {
                    return Ok(Some(format!(
                        "the engine of `{name}` is unknown, since this user has no privilege on it"
                    )));
                }
                _ => {}
            }
            let events = match (used, mode) {
                (Use::Target, Mode::Insert) => "'INSERT'",
                (Use::Target, Mode::Update) => "'UPDATE'",
                (Use::Target, Mode::Upsert) => "'INSERT', 'UPDATE'",
                _ => "'INSERT', 'UPDATE', 'DELETE'",
            };
            let triggers = format!(
                "SELECT action_statement FROM information_schema.triggers
                 WHERE event_object_schema = ? AND event_object_table = ? AND event_manipulation IN ({events})"
            );
            db.list(&triggers, &named)?
        };
        found.extend(bodies.iter().flat_map(|body| uses_in_body(&tokens(body), &schema)));
        for one in found {
            if !reached.contains(&one) {
                reached.push(one);
            }
        }
    }
    Ok(None)
}

fn tokens(sql: &str) -> Vec<Token> {
    Engine::Mysql
        .tokens(sql)
        .into_iter()
        .map(|(token, _)| token)
        .filter(|token| !matches!(token, Token::Whitespace(_)))
        .collect()
}

fn is(token: &Token, keywords: &[Keyword]) -> bool {
    matches!(token, Token::Word(word) if keywords.contains(&word.keyword))
}

/// The name that `tokens` start with, and what follows it.
fn name<'t>(tokens: &'t [Token], schema: &str, used: Use) -> Option<(Reached, &'t [Token])> {
    match tokens {
        [Token::Word(schema), Token::Period, Token::Word(name), rest @ ..] => {
            Some(((schema.value.clone(), name.value.clone(), used), rest))
        }
        [Token::Word(name), rest @ ..] => Some(((schema.to_owned(), name.value.clone(), used), rest)),
        _ => None,
    }
}

/// The tables of a view's own FROM clause. The server writes each as `schema.name`, and every comma as JOIN.
fn tables_of_view(tokens: &[Token], schema: &str, used: Use) -> Vec<Reached> {
    let (mut depth, mut in_from, mut tables) = (0, false, Vec::new());
    for (at, token) in tokens.iter().enumerate() {
        depth += i32::from(*token == Token::LParen) - i32::from(*token == Token::RParen);
        let starts = depth == 0 && is(token, &[FROM]);
        in_from = starts || in_from && !(depth == 0 && is(token, &[WHERE]));
        if starts || in_from && is(token, &[JOIN, STRAIGHT_JOIN]) {
            let parentheses = tokens[at + 1..].iter().take_while(|token| **token == Token::LParen).count();
            let table = &tokens[at + 1 + parentheses..];
            if table.first().is_some_and(|first| !is(first, &[SELECT])) {
                tables.extend(name(table, schema, used).map(|(table, _)| table));
            }
        }
    }
    tables
}

/// The names that the body of a trigger or routine may write to or call.
fn uses_in_body(tokens: &[Token], schema: &str) -> Vec<Reached> {
    let (mut uses, mut lists_targets) = (Vec::new(), false);
    for (at, token) in tokens.iter().enumerate() {
        let before = at.checked_sub(1).map_or(&Token::SemiColon, |before| &tokens[before]);
        if is(token, &[INSERT, REPLACE]) {
            let modifier = |token: &&Token| is(token, &[LOW_PRIORITY, HIGH_PRIORITY, DELAYED, IGNORE, INTO]);
            let modifiers = tokens[at + 1..].iter().take_while(modifier).count();
            uses.extend(name(&tokens[at + 1 + modifiers..], schema, Use::Written).map(|(table, _)| table));
        } else if is(token, &[UPDATE, DELETE]) {
            lists_targets = !is(before, &[KEY, FOR]);
        } else if is(token, &[SET, WHERE]) || *token == Token::SemiColon {
            lists_targets = false;
        } else if *before != Token::Period
            && let Some(((schema, name, _), rest)) = name(&tokens[at..], schema, Use::Written)
        {
            if is(before, &[CALL]) || rest.first() == Some(&Token::LParen) {
                uses.push((schema, name, Use::Called));
            } else if lists_targets {
                uses.push((schema, name, Use::Written));
            }
        }
    }
    uses
}
