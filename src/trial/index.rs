//! The indexes that might end a statement's scan. A trial shows which one does.

use rowgauge_io::db::table::Table;
use rowgauge_io::db::{Access, Db, DbUrl};
use rowgauge_io::error::Result;

use crate::meter::statements::Syntax;
use crate::meter::statements::lexer::{Lexer, Token};

const MOST_COLUMNS: usize = 3;
/// Of PostgreSQL's names, the shortest.
const LONGEST_NAME: usize = 63;

/// The statement's words, names and signs, in lower case and without quotes.
fn words(statement: &str) -> Vec<String> {
    let (mut lexer, mut words) = (Lexer::new(Syntax::Sqlite), Vec::new());
    let mut keep = |token: Token, _| match token {
        Token::Word(word) => words.push(String::from_utf8_lossy(word).to_lowercase()),
        Token::QuotedName([_, name @ .., _]) => words.push(String::from_utf8_lossy(name).to_lowercase()),
        Token::Symbol(symbol) => words.push(char::from(symbol).into()),
        Token::Space => {}
        _ => words.push("?".into()),
    };
    lexer.feed(statement.as_bytes(), &mut keep);
    lexer.finish(&mut keep);
    words
}

/// What conditions look up in `table`, each as a part of an index: those tested for equality, and those for a range.
fn looked_up(db: &Db, table: &Table, words: &[String]) -> [Vec<String>; 2] {
    let (mut equal, mut ranged) = (Vec::new(), Vec::new());
    let word = |at: usize| words.get(at).map_or("", String::as_str);
    for (at, name) in words.iter().enumerate().skip(1).skip_while(|(_, word)| *word != "where" && *word != "on") {
        let Some(column) = table.columns.iter().position(|column| column.name.to_lowercase() == *name) else {
            continue;
        };
        let before = if word(at - 1) == "." { at.saturating_sub(3) } else { at - 1 };
        let function = word(before.wrapping_sub(1));
        let is_folded = word(before) == "(" && word(at + 1) == ")" && ["lower", "upper"].contains(&function);
        let name = db.engine().quote(&table.columns[column].name);
        let (part, next) =
            if is_folded { (format!("({function}({name}))"), word(at + 2)) } else { (name, word(at + 1)) };
        let is_indexed = !is_folded && table.indexes.iter().any(|index| index.columns[0] == column);
        let parts = match next {
            _ if is_indexed || next == "." => continue,
            "<" | ">" | "between" => &mut ranged,
            "=" | "in" | "is" => &mut equal,
            _ if ["=", "not"].contains(&word(before)) => &mut equal,
            _ => continue,
        };
        if !parts.contains(&part) && parts.len() < MOST_COLUMNS {
            parts.push(part);
        }
    }
    [equal, ranged]
}

/// `CREATE INDEX` statements, the likeliest first. `scanned` is the table that was seen to be scanned, if one was.
pub fn candidates(url: &DbUrl, statement: &str, scanned: Option<&str>) -> Result<Vec<String>> {
    let (db, words) = (Db::connect(url, Access::ReadOnly)?, words(statement));
    let names = match scanned {
        Some(name) => vec![name.to_owned()],
        None => Table::names(&db)?.into_iter().filter(|name| words.contains(&name.to_lowercase())).collect(),
    };
    let mut candidates = Vec::new();
    for name in names {
        let Some(table) = Table::find(&db, &name)? else { continue };
        let mut keys = Vec::new();
        if words.contains(&table.name.to_lowercase()) {
            let [equal, ranged] = looked_up(&db, &table, &words);
            keys.extend(
                [equal].into_iter().filter(|parts| !parts.is_empty()).chain(ranged.into_iter().map(|part| vec![part])),
            );
        }
        let is_indexed =
            |name: &String| table.indexes.iter().any(|index| table.columns[index.columns[0]].name == *name);
        let references = db.engine().referencing_columns(&db, &table)?;
        keys.extend(references.iter().filter(|name| !is_indexed(name)).map(|name| vec![db.engine().quote(name)]));
        for parts in keys {
            let label = [table.name.clone(), parts.concat(), "idx".into()].join(" ");
            let label: Vec<_> =
                label.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
            let label = db.engine().quote(&label.join("_").chars().take(LONGEST_NAME).collect::<String>());
            // Without the scratch database's name, so that it can be pasted.
            let on = if name.contains('.') && name != table.name {
                table.quoted.clone()
            } else {
                db.engine().quote(&table.name)
            };
            let index = format!("CREATE INDEX {label} ON {on} ({})", parts.join(", "));
            if !candidates.contains(&index) {
                candidates.push(index);
            }
        }
    }
    Ok(candidates)
}
