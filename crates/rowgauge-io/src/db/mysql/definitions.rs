//! The statements that make a MySQL database again under another name, without what would let the copy reach out.

use crate::db::{Db, Engine};
use crate::error::{Error, Result};

/// These show the rows of other tables, files or servers.
const OUTSIDE_ENGINES: &str = "'FEDERATED', 'CONNECT', 'SPIDER', 'SPHINX', 'MRG_MYISAM'";

/// Any definition and any value that is already stored is taken in this mode.
const LENIENT_MODE: &str = "NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES,NO_ENGINE_SUBSTITUTION";

pub struct Objects {
    pub database: String,
    character_set: String,
    sequences: Vec<Object>,
    pub tables: Vec<Object>,
    routines: Vec<Object>,
    views: Vec<Object>,
    triggers: Vec<Object>,
}

pub struct Object {
    kind: String,
    pub name: String,
    sql: String,
    /// A routine or trigger keeps the mode that it was made in.
    mode: String,
}

fn quote(name: &str) -> String {
    Engine::Mysql.quote(name)
}

fn set_mode(db: &Db, mode: &str) -> Result<()> {
    db.set(&[("sql_mode", &format!("'{mode}'"))])
}

/// Only an administrator may make an object that runs as another user.
fn without_definer(sql: &str) -> String {
    let Some((head, rest)) = sql.split_once(" DEFINER=") else { return sql.to_owned() };
    let mut is_quoted = false;
    let end = rest.find(|c| {
        is_quoted ^= c == '`' || c == '"';
        c == ' ' && !is_quoted
    });
    format!("{head}{}", &rest[end.unwrap_or(0)..])
}

/// `query` lists kinds and names.
fn read_objects(db: &Db, query: &str) -> Result<Vec<Object>> {
    let read = |row: Vec<String>| {
        let [kind, name] = &row[..] else { unreachable!("two are selected") };
        let shown = db.strings(&format!("SHOW CREATE {kind} {}", quote(name)), &[])?.concat();
        let (sql, mode) = match kind.as_str() {
            "TABLE" | "SEQUENCE" => (shown[1].clone(), LENIENT_MODE),
            "VIEW" => (without_definer(&shown[1]), LENIENT_MODE),
            _ => (without_definer(&shown[2]), shown[1].as_str()),
        };
        if sql.is_empty() {
            let kind = kind.to_lowercase();
            return Err(Error::unavailable(format!(
                "this user may not read the {kind} `{name}`; connect as its definer"
            )));
        }
        Ok(Object { kind: kind.clone(), name: name.clone(), sql, mode: mode.to_owned() })
    };
    db.strings(query, &[])?.into_iter().map(read).collect()
}

impl Objects {
    /// Events are left out, since they would run by themselves.
    pub fn read(db: &Db) -> Result<Objects> {
        set_mode(db, LENIENT_MODE)?;
        let own = db.strings("SELECT DATABASE(), @@character_set_database, @@collation_database", &[])?.concat();
        let listed = |kind: &str, condition: &str| {
            let all = "information_schema.tables WHERE table_schema = DATABASE()";
            read_objects(
                db,
                &format!("SELECT '{kind}', table_name FROM {all} AND {condition} ORDER BY BINARY table_name"),
            )
        };
        let is_stored = "table_type IN ('BASE TABLE', 'SYSTEM VERSIONED')";
        Ok(Objects {
            database: own[0].clone(),
            character_set: format!("CHARACTER SET {} COLLATE {}", own[1], own[2]),
            sequences: listed("SEQUENCE", "table_type = 'SEQUENCE'")?
                .into_iter()
                .map(|sequence| {
                    let next = db.list(&format!("SELECT next_not_cached_value FROM {}", quote(&sequence.name)), &[])?;
                    let sql = format!("{}; DO SETVAL({}, {}, 0)", sequence.sql, quote(&sequence.name), next.concat());
                    Ok(Object { sql, ..sequence })
                })
                .collect::<Result<_>>()?,
            tables: listed("TABLE", &format!("{is_stored} AND UPPER(engine) NOT IN ({OUTSIDE_ENGINES})"))?,
            views: listed("VIEW", "table_type = 'VIEW'")?,
            routines: read_objects(
                db,
                "SELECT routine_type, routine_name FROM information_schema.routines WHERE routine_schema = DATABASE()
                 ORDER BY 1, 2",
            )?,
            triggers: read_objects(
                db,
                "SELECT 'TRIGGER', trigger_name FROM information_schema.triggers WHERE trigger_schema = DATABASE()
                 ORDER BY action_order, trigger_name",
            )?,
        })
    }

    fn all(&self) -> impl Iterator<Item = &Object> {
        [&self.views, &self.routines, &self.tables, &self.sequences].into_iter().flatten()
    }

    /// The definition, with each `source.object` turned into `copy.object`. A routine's strings may be SQL too.
    fn renamed(&self, object: &Object, copy: &str) -> String {
        let is_word = |c: char| c.is_alphanumeric() || "_$".contains(c);
        let forms = |name: &str| [quote(name), format!("\"{name}\""), name.to_owned()];
        let after = |text: &'_ str, form: &str| {
            let starts = text.get(..form.len()).is_some_and(|start| start.eq_ignore_ascii_case(form));
            (starts && !(form.ends_with(is_word) && text[form.len()..].starts_with(is_word))).then_some(form.len())
        };
        let names_object =
            |text: &str| self.all().flat_map(|other| forms(&other.name)).any(|form| after(text, &form).is_some());
        // The server writes a table's definition itself, so there a bare name is only a comment's or a default's text.
        let source_forms = &forms(&self.database)[..if object.kind == "TABLE" { 1 } else { 3 }];
        let (mut done, mut rest) = (String::new(), object.sql.as_str());
        while let Some(next) = rest.chars().next() {
            let qualifies = |&length: &usize| {
                !done.ends_with(|c| is_word(c) || c == '.')
                    && rest[length..].trim_start().strip_prefix('.').is_some_and(|rest| names_object(rest.trim_start()))
            };
            let length = source_forms.iter().filter_map(|form| after(rest, form)).find(qualifies);
            match length {
                Some(_) => done += &quote(copy),
                None => done.push(next),
            }
            rest = &rest[length.unwrap_or(next.len_utf8())..];
        }
        done
    }

    /// Makes the sequences and tables in an empty database, and turns the session's foreign keys off.
    /// Returns the statements that add the indexes which are quicker to build after the rows.
    pub fn create_tables(&self, db: &Db) -> Result<Vec<String>> {
        let copy = db.list("SELECT DATABASE()", &[])?.concat();
        set_mode(db, LENIENT_MODE)?;
        db.set(db.engine().without_foreign_keys())?;
        db.run(&format!("ALTER DATABASE {} {}", quote(&copy), self.character_set))?;
        let mut later = Vec::new();
        for object in self.sequences.iter().chain(&self.tables) {
            let (create, indexes) = without_plain_indexes(&self.renamed(object, &copy));
            db.run(&create).map_err(|error| object.blame(error))?;
            if !indexes.is_empty() {
                later.push(format!("ALTER TABLE {} ADD {}", quote(&object.name), indexes.join(", ADD ")));
            }
        }
        Ok(later)
    }

    /// Makes the routines, views and triggers.
    pub fn create_the_rest(&self, db: &Db) -> Result<()> {
        let copy = db.list("SELECT DATABASE()", &[])?.concat();
        let create = |object: &Object| {
            set_mode(db, &object.mode)?;
            db.run(&self.renamed(object, &copy)).map_err(|error| object.blame(error))
        };
        self.routines.iter().try_for_each(create)?;
        // A view may rest on another, so those that fail are tried again for as long as others succeed.
        let mut views: Vec<_> = self.views.iter().collect();
        while !views.is_empty() {
            let before = views.len();
            views.retain(|view| create(view).is_err());
            if views.len() == before {
                create(views.remove(0))?;
            }
        }
        self.triggers.iter().try_for_each(create)
    }

    /// Drops them from a database that was empty before.
    pub fn remove(&self, db: &Db) -> Result<()> {
        db.set(db.engine().without_foreign_keys())?;
        self.all().try_for_each(|object| db.run(&format!("DROP {} IF EXISTS {}", object.kind, quote(&object.name))))
    }
}

impl Object {
    fn blame(&self, error: Error) -> Error {
        error.at(format_args!("copying the {} `{}`", self.kind.to_lowercase(), self.name))
    }
}

/// Also returns what it took out. The server writes each part of a table on a line of its own.
fn without_plain_indexes(create: &str) -> (String, Vec<String>) {
    let Some((head, rest)) = create.split_once("(\n") else { return (create.to_owned(), Vec::new()) };
    let Some((parts, tail)) = rest.split_once("\n)") else { return (create.to_owned(), Vec::new()) };
    let is_reference = |part: &str| part.starts_with("  CONSTRAINT ") && part.contains("` FOREIGN KEY (");
    // Such a key would stop the other database's own rows from being deleted.
    let leaves_database = |part: &&str| {
        let parent = part.split_once(") REFERENCES ").and_then(|(_, rest)| rest.split(" (`").next());
        is_reference(part) && parent.is_some_and(|parent| parent.contains("`.`"))
    };
    let parts: Vec<_> = parts.split(",\n").filter(|part| !leaves_database(part)).collect();
    let counter = parts.iter().find(|part| part.contains(" AUTO_INCREMENT")).and_then(|part| part.split('`').nth(1));
    let can_wait = counter.is_none_or(|column| create.contains(&format!("\n  PRIMARY KEY (`{column}`")))
        && tail.contains("ENGINE=InnoDB")
        && !["SYSTEM VERSIONING", "SPATIAL KEY", "FULLTEXT KEY"].iter().any(|sign| create.contains(sign));
    let (later, now): (Vec<_>, Vec<_>) =
        parts.into_iter().partition(|part| can_wait && (part.starts_with("  KEY ") || is_reference(part)));
    (format!("{head}(\n{}\n){tail}", now.join(",\n")), later.into_iter().map(str::to_owned).collect())
}
