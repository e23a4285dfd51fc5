//! What a PostgreSQL table's rules, policies, identities and sequences mean for a writer.

use super::{Postgres, narrow_types};
use crate::db::table::{Table, is_true};
use crate::db::write::destination::{Destination, Mode, cannot_undo};
use crate::db::write::import_lock::ImportLock;
use crate::db::write::sequence::Sequence;
use crate::db::write::target::{Stage, Target, Writing, given};
use crate::db::{Db, Engine};
use crate::error::{Error, Result};
use crate::row::{Column, Value};

/// COPY skips rules. Where it is refused at its start the driver loses the connection, so INSERT must say why.
const RELATION: &str = "SELECT c.oid, c.relkind IN ('r', 'p', 'f') AND NOT c.relhasrules
        AND NOT row_security_active(c.oid) AND NOT current_setting('transaction_read_only')::bool
    FROM pg_class c WHERE c.oid = to_regclass(\0)";

/// A foreign table that a write may reach through partitions, views or rules. Only postgres_fdw is known to roll back.
const FOREIGN_TABLE: &str = "WITH RECURSIVE reached (oid) AS (
        SELECT \0::oid
        UNION SELECT next.oid FROM reached, LATERAL (
            SELECT inhrelid FROM pg_inherits WHERE inhparent = reached.oid
            UNION SELECT d.refobjid FROM pg_rewrite r JOIN pg_depend d ON d.objid = r.oid
            WHERE r.ev_class = reached.oid AND d.classid = 'pg_rewrite'::regclass AND d.refclassid = 'pg_class'::regclass
        ) next (oid))
    SELECT t.ftrelid::regclass, w.fdwname FROM reached JOIN pg_foreign_table t ON t.ftrelid = reached.oid
    JOIN pg_foreign_server s ON s.oid = t.ftserver JOIN pg_foreign_data_wrapper w ON w.oid = s.srvfdw
    JOIN pg_proc p ON p.oid = w.fdwhandler
    WHERE p.prosrc <> 'postgres_fdw_handler' AND pg_relation_is_updatable(t.ftrelid, false) <> 0";

const COLUMNS: &str = "SELECT attname, attnum, atttypid, atttypmod, has_column_privilege(attrelid, attnum, 'INSERT')
    FROM pg_attribute WHERE attrelid = \0 AND attnum > 0 AND NOT attisdropped";

/// The sequences that given columns own or have as their default, or that their domains, parents or partitions do.
const SEQUENCES: &str = "WITH RECURSIVE given AS (
        SELECT place, attrelid, attname FROM pg_attribute
        JOIN unnest(\0::int[], \0::oid[], \0::int2[]) g (place, relation, number) ON (attrelid, attnum) = (relation, number)
    ), parents AS (
        SELECT * FROM given UNION SELECT place, inhparent, attname FROM parents JOIN pg_inherits ON inhrelid = attrelid
    ), family AS (
        SELECT place, attrelid, attname, attnum, atttypid FROM pg_attribute JOIN (
            SELECT * FROM parents UNION SELECT place, relid::oid, attname FROM given, pg_partition_tree(attrelid)
        ) f USING (attrelid, attname)
    ), sources AS (
        SELECT place, to_regclass(replace(substring(COALESCE(pg_get_expr(d.adbin, d.adrelid), pg_get_expr(t.typdefaultbin, 0))
            FROM \0::text), '''''', ''''))::oid AS sequence
        FROM family JOIN pg_type t ON t.oid = atttypid LEFT JOIN pg_attrdef d ON (d.adrelid, d.adnum) = (attrelid, attnum)
        UNION SELECT place, objid FROM family JOIN pg_depend ON (refobjid, refobjsubid) = (attrelid, attnum)
        WHERE classid = 'pg_class'::regclass AND refclassid = classid AND deptype IN ('a', 'i')
    )
    SELECT place, seqrelid::oid, seqrelid::regclass, seqstart, seqmin, seqmax, seqincrement > 0,
           has_sequence_privilege(seqrelid, 'UPDATE') AND has_sequence_privilege(seqrelid, 'SELECT, USAGE')
    FROM sources JOIN pg_sequence ON seqrelid = sequence";

/// `nextval('name')`, perhaps with casts. A default that computes more than that gives ids that are not the sequence's.
const NEXTVAL: &str = r"^\(*nextval\(\(?'((?:[^']|'')+)'::(?:text\)::)?regclass\)(?:\)::[^()]+(?:\([\d,]+\))?)*$";

/// A written column, or the one that it stands for under a view.
struct Attribute {
    place: usize,
    relation: String,
    number: String,
}

/// PostgreSQL reads rows by COPY several times as fast as it parses them as VALUES.
const STAGE: Stage = Stage {
    name: "pg_temp.rowgauge_stage",
    load: "COPY pg_temp.rowgauge_stage FROM STDIN",
    empty: "TRUNCATE pg_temp.rowgauge_stage",
};

fn typed_null(target: &Target, at: usize) -> String {
    format!("(NULL::{}).{}", target.table.quoted, target.name(at))
}

impl Writing for Postgres {
    fn inspect(&self, db: &Db, table: &Table, columns: &[Column], mode: Mode) -> Result<Destination> {
        let gone = || Error::unavailable(format!("`{}` changed while it was being looked up", table.name));
        let relation = db.strings(RELATION, &[table.quoted.as_str().into()])?.pop().ok_or_else(gone)?;
        let oid = [relation[0].as_str().into()];
        if let Some([name, wrapper]) = db.strings(FOREIGN_TABLE, &oid)?.first().map(Vec::as_slice) {
            return Err(cannot_undo(
                table,
                &format!("{name} is a foreign table, and {wrapper} is not known to roll back"),
            ));
        }
        let mut destination = Destination { takes_bulk: is_true(&relation[1]), ..Destination::default() };
        let (details, mut attributes) = (db.strings(COLUMNS, &oid)?, Vec::new());
        for (place, column) in columns.iter().enumerate() {
            let detail = details.iter().find(|detail| detail[0] == column.name).ok_or_else(gone)?;
            destination.takes_bulk &= is_true(&detail[4]);
            let narrow = narrow_types::of(db, column, &detail[2], &detail[3], mode)?;
            destination.narrow_types.extend(narrow.map(|narrow| (place, narrow)));
            attributes.push(Attribute { place, relation: relation[0].clone(), number: detail[1].clone() });
        }
        if !table.is_stored() {
            add_underlying(db, &mut attributes)?;
        }
        let array = |part: fn(&Attribute) -> String| {
            format!("{{{}}}", attributes.iter().map(part).collect::<Vec<_>>().join(","))
        };
        let arrays = [array(|of| of.place.to_string()), array(|of| of.relation.clone()), array(|of| of.number.clone())];
        let arrays = arrays.each_ref().map(|array| array.as_str().into());
        if mode != Mode::Insert {
            let always = "SELECT place FROM unnest(\0::int[], \0::oid[], \0::int2[]) g (place, relation, number)
                      JOIN pg_attribute ON (attrelid, attnum) = (relation, number) WHERE attidentity = 'a'";
            destination.insert_only = db.list(always, &arrays)?.iter().filter_map(|place| place.parse().ok()).collect();
        }
        for found in db.strings(SEQUENCES, &[&arrays[..], &[NEXTVAL.into()]].concat())? {
            destination.sequences.push(sequence(db, columns, &found)?);
        }
        Ok(destination)
    }

    fn statement_rows(&self, width: usize) -> usize {
        65_535 / width
    }

    /// A first row that matches nothing gives the columns their types.
    fn numbered_rows(&self, target: &Target, rows: usize) -> String {
        format!("(VALUES (-1, {}), {})", target.all(|at| typed_null(target, at)), target.numbered_values(rows))
    }

    fn import_lock(&self) -> ImportLock {
        let take = "SELECT pg_advisory_xact_lock(hashtextextended('rowgauge ' || \0, 0))";
        ImportLock { take: Some(take.into()), release: None }
    }

    fn identity_override(&self) -> &'static str {
        " OVERRIDING SYSTEM VALUE"
    }

    fn load(&self, db: &Db, target: &Target, values: &[Value]) -> Result<u64> {
        let copy = format!("COPY {} ({}) FROM STDIN", target.table.quoted, target.all(|at| target.name(at)));
        db.load(&copy, target.columns.len(), &target.columns, values)
    }

    fn stage(&self, target: &Target) -> Option<(String, Stage)> {
        let (name, columns) = (STAGE.name, target.all(|at| format!("{} AS {}", typed_null(target, at), given(at))));
        let create = format!("CREATE TEMP TABLE {name} ON COMMIT DROP AS SELECT 0 AS column1, {columns} WITH NO DATA");
        Some((create, STAGE))
    }

    fn check_deferred(&self, db: &Db) -> Result<()> {
        db.run("SET CONSTRAINTS ALL IMMEDIATE")
    }

    fn can_send(&self, value: Value) -> bool {
        !matches!(value, Value::Text(text) if text.contains(&0) || str::from_utf8(text).is_err())
    }
}

fn sequence(db: &Db, columns: &[Column], found: &[String]) -> Result<Sequence> {
    let [place, oid, name, start, least, most, ascending, allowed] = found else { unreachable!("eight are selected") };
    let number = |text: &str| text.parse::<i64>().expect("the catalog holds it as a bigint");
    let (column, ascending) = (number(place) as usize, is_true(ascending));
    let denied = (!is_true(allowed)).then(|| db.list("SELECT current_user", &[])).transpose()?.map(|user| {
        format!(
            "the sequence behind `{}` must be moved past the new ids, which needs: GRANT USAGE, UPDATE ON SEQUENCE {name} TO {}",
            columns[column].name,
            Engine::Postgres.quote(&user.concat()),
        )
    });
    let (oid, start, past) = (oid.clone(), start.clone(), if ascending { ">" } else { "<" });
    // A sequence that was restarted and not used since has no last value, so its next one is drawn and compared.
    let move_past = Box::new(move |id| {
        format!(
            "SELECT setval({oid}, {id}) FROM pg_sequence_last_value({oid}) last WHERE CASE
             WHEN last IS NOT NULL THEN {id} {past} last WHEN {start} {past} {id} THEN false ELSE {id} {past} nextval({oid}) END"
        )
    });
    Ok(Sequence { column, range: number(least)..=number(most), ascending, move_past, denied, furthest: None })
}

/// Follows the columns of a view down to those of its table, through any views between them.
fn add_underlying(db: &Db, attributes: &mut Vec<Attribute>) -> Result<()> {
    const VIEW: &str = "SELECT ev_action FROM pg_rewrite WHERE ev_class = \0 AND ev_type = '1'";
    let (mut next, mut view) = (0, (String::new(), Vec::new()));
    while let Some(Attribute { place, relation, number }) = attributes.get(next) {
        if view.0 != *relation {
            view = (relation.clone(), origins(&db.list(VIEW, &[relation.as_str().into()])?.concat()));
        }
        let origin = view.1.iter().find(|[of, table, _]| of == number && table != "0");
        // Views can be made to rest on each other.
        if let Some([_, relation, number]) = origin.cloned()
            && !attributes.iter().any(|seen| seen.place == *place && seen.relation == relation)
        {
            attributes.push(Attribute { place: *place, relation, number });
        }
        next += 1;
    }
    Ok(())
}

/// For each column of a view: its number, and the table and column that it comes from. Only the view's stored query
/// tree says so, in `({QUERY … {TARGETENTRY … :resno 1 … :resorigtbl 16384 :resorigcol 2 …} …})`.
fn origins(tree: &str) -> Vec<[String; 3]> {
    let (mut depth, mut entries, mut characters) = (0, String::new(), tree.chars());
    while let Some(character) = characters.next() {
        match character {
            '\\' => _ = characters.next(),
            '{' => depth += 1,
            '}' => depth -= 1,
            _ if depth == 2 => entries.push(character),
            _ => {}
        }
    }
    let origin = |entry: &str| {
        let field = |name| entry.split(' ').skip_while(|word| *word != name).nth(1).map(str::to_owned);
        Some([field(":resno")?, field(":resorigtbl")?, field(":resorigcol")?])
    };
    entries.split("TARGETENTRY :expr").filter_map(origin).collect()
}
