//! A backfill as a script for the database's own client, to put into a migration.

use super::engine::Script;
use super::parts::{Backfill, Form};
use crate::db::Db;
use crate::db::paging::{Filter, Key, Sql};
use crate::error::Result;
use crate::row::{Column, Kind, Value};

impl Backfill {
    pub fn single_statement(&self) -> String {
        format!("{};\n", self.statement(Form::Update, &Filter::default()).text)
    }

    pub fn script(&self, form: Form, chunk: u64) -> String {
        self.walked.engine.script(&self.chunk_loop(form, chunk))
    }

    pub fn run_script(&self, db: &Db, form: Form, chunk: u64) -> Result<()> {
        db.engine().run_script(db, &self.chunk_loop(form, chunk))
    }

    /// Each round finds the last key of its chunk, changes the rows up to that, and finds the first key of the next.
    fn chunk_loop(&self, form: Form, chunk: u64) -> Script {
        let (mut source, engine, table) = (self.walked.clone(), self.walked.engine, &self.target.quoted);
        // A variable keeps its column's type, so it needs none of a parameter's casts.
        source.fetched.fill(Column::new("", Kind::Other));
        let names = |end: &str| -> Vec<_> {
            let suffix = |number| if source.key.len() > 1 { format!("_{number}") } else { String::new() };
            (1..=source.key.len()).map(|number| format!("chunk_{end}{}", suffix(number))).collect()
        };
        let (first, last) = (names("first"), names("last"));
        let as_value = |name: &String| Value::from(engine.variable(name).as_str()).into();
        let as_key = |names: &[String]| -> Key { names.iter().map(as_value).collect() };
        let reversed = source.reversed().expect("a backfill has a key");
        let from_first = self.written_out(reversed.conditions(&reversed.range(None, Some(&as_key(&first)))));
        let to_last = self.written_out(source.conditions(&source.range(None, Some(&as_key(&last)))));
        let after_last = self.written_out(source.conditions(&source.range(Some(&as_key(&last)), None)));

        let (key, order) = (self.key_names().join(", "), source.order_by());
        let values: Vec<_> = source.key.iter().map(|part| source.expressions[part.value].as_str()).collect();
        let first_of =
            |rows: &str, order: &str| format!("SELECT {} FROM {rows} ORDER BY {order} LIMIT 1", values.join(", "));
        let rows = format!("(SELECT {key} FROM {table} WHERE {from_first} ORDER BY {order} LIMIT {chunk}) AS chunk");
        let body = [
            engine.assign(&last, &first_of(&rows, &reversed.order_by())),
            vec![self.statement(form, &Filter::of(format!("{from_first} AND {to_last}"))).text],
            engine.assign(&first, &first_of(&format!("{table} WHERE {after_last}"), &order)),
        ];
        let columns = self.key_names().into_iter().map(|name| format!("{table}.{name}"));
        Script {
            variables: first.iter().chain(&last).cloned().zip(columns.cycle()).collect(),
            start: engine.assign(&first, &first_of(table, &order)),
            body: body.concat(),
        }
    }

    /// A condition on the key, with each parameter's text in the place of its mark. A name may hold that mark too.
    fn written_out(&self, sql: Sql) -> String {
        let engine = self.walked.engine;
        let (quote, mut params) = (&engine.quote("")[..1], sql.params.iter());
        let mut fill = |outside_names: &str| {
            let mut parts = outside_names.split(engine.parameter());
            let start = parts.next().unwrap_or_default().to_owned();
            parts.zip(&mut params).fold(start, |text, (part, param)| format!("{text}{}{part}", param.value()))
        };
        let parts = sql.text.split(quote).enumerate();
        parts.map(|(at, part)| if at % 2 == 0 { fill(part) } else { part.to_owned() }).collect::<Vec<_>>().join(quote)
    }
}
