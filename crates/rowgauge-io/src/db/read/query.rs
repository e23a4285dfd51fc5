//! What must be known about a user's query before it can be paged or bounded.

use serde::{Deserialize, Serialize};
use sqlparser::ast::{Expr, OrderByExpr, OrderByKind, OrderBySort, SelectItem, SetExpr, Statement};
use sqlparser::keywords::Keyword;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use crate::db::Engine;
use crate::row::{Column, find_column};

#[derive(Clone, Serialize, Deserialize)]
pub struct UserQuery {
    /// The query without a closing `;`.
    pub text: String,
    pub order: Order,
    /// Whether it limits its own rows.
    pub limited: bool,
    /// Whether a bound on its key also bounds the work behind it.
    pub boundable: bool,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Order {
    None,
    /// Columns of the result, each with whether it descends.
    Columns(Vec<(usize, bool)>),
    /// By something that is not in the result.
    Expression,
    /// The parser does not know this SQL.
    Unknown,
}

/// Cuts a closing `;` and whatever comments follow it.
pub fn without_terminator(engine: Engine, sql: &str) -> &str {
    let trailing = engine
        .tokens(sql)
        .into_iter()
        .rev()
        .take_while(|(token, _)| matches!(token, Token::SemiColon | Token::Whitespace(_)));
    trailing.filter(|(token, _)| *token == Token::SemiColon).last().map_or(sql.trim_end(), |(_, end)| &sql[..end])
}

impl UserQuery {
    pub fn inspect(engine: Engine, text: &str, columns: &[Column]) -> UserQuery {
        use Keyword::*;
        let tokens = engine.tokens(text);
        let has = |keywords: &[Keyword]| {
            tokens.iter().any(|(token, _)| matches!(token, Token::Word(word) if keywords.contains(&word.keyword)))
        };
        let parsed = Parser::parse_sql(engine.parser(), text).unwrap_or_default();
        let (order, limited) = match &parsed[..] {
            [Statement::Query(query)] => {
                let order = match query.order_by.as_ref().map(|order| &order.kind) {
                    None => Order::None,
                    Some(OrderByKind::Expressions(terms)) => {
                        let term = |term| result_column(term, &query.body, columns);
                        terms.iter().map(term).collect::<Option<_>>().map_or(Order::Expression, Order::Columns)
                    }
                    Some(_) => Order::Unknown,
                };
                (order, query.limit_clause.is_some() || query.fetch.is_some())
            }
            _ => (Order::Unknown, true),
        };
        let boundable = !limited && !has(&[LIMIT, FETCH, DISTINCT, GROUP, OVER, UNION, INTERSECT, EXCEPT, RECURSIVE]);
        UserQuery { text: text.to_owned(), order, limited, boundable }
    }
}

/// The column of the result that an ORDER BY term names, and whether it descends.
fn result_column(term: &OrderByExpr, body: &SetExpr, columns: &[Column]) -> Option<(usize, bool)> {
    let descending = match (&term.options.sort, term.options.nulls_first) {
        (None | Some(OrderBySort::Asc), None) => false,
        (Some(OrderBySort::Desc), None) => true,
        _ => return None,
    };
    let items = if let SetExpr::Select(select) = body { &select.projection[..] } else { &[] };
    let selects = |item: &SelectItem| matches!(item, SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } if *expr == term.expr);
    let position = match &term.expr {
        Expr::Value(ordinal) => {
            ordinal.to_string().parse::<usize>().ok()?.checked_sub(1).filter(|&at| at < columns.len())
        }
        Expr::Identifier(name) if find_column(columns, &name.value).is_ok() => find_column(columns, &name.value).ok(),
        _ if items.len() == columns.len() => items.iter().position(selects),
        _ => None,
    };
    Some((position?, descending))
}
