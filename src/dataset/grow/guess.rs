//! What names suggest: the tables that stay as they are, and references that have no foreign key.
//!
//! Keeping a table that grows in production would hide faults, so being small is never enough to be kept.

use rowgauge_io::db::growing::{Holds, Schema};

use super::references::Link;
use super::template::{ColumnId, Template};

/// These follow the code, not the data. So does any table with `migration` or `migrations` as a word of its name.
const OF_THE_CODE: &[&str] = &[
    "alembic_version",
    "ar_internal_metadata",
    "atlas_schema_revisions",
    "auth_group",
    "auth_permission",
    "databasechangelog",
    "databasechangeloglock",
    "django_content_type",
    "django_site",
    "flyway_schema_history",
    "goose_db_version",
    "schema_info",
    "schema_version",
    "sequelize_meta",
    "typeorm_metadata",
];

/// These grow, but no job is about them unless the user says so.
const LOGS: &[&str] = &[
    "audits",
    "auditlog_logentry",
    "activity_log",
    "cache",
    "django_admin_log",
    "django_celery_results_taskresult",
    "django_session",
    "failed_jobs",
    "reversion_revision",
    "reversion_version",
    "sessions",
    "versions",
];
const LOG_PREFIXES: [&str; 5] = ["telescope_", "pulse_", "silk_", "solid_", "good_job"];

/// The last word of the name of a look-up table, or of one in which a job keeps its place.
const LOOK_UPS: &[&str] = &[
    "category",
    "checkpoint",
    "continent",
    "country",
    "currency",
    "gender",
    "genre",
    "kind",
    "language",
    "locale",
    "permission",
    "priority",
    "province",
    "region",
    "role",
    "setting",
    "state",
    "status",
    "timezone",
    "type",
    "watermark",
];
const MOST_LOOK_UP_ROWS: usize = 1000;
/// A parent whose whole key is a text this short lists codes, such as those of countries.
const LONGEST_CODE: usize = 3;

/// In small letters, with `_` between its words, and without a schema.
pub fn plain(name: &str) -> String {
    let (mut words, mut before) = (String::new(), '_');
    for letter in name.rsplit('.').next().unwrap_or(name).chars() {
        if letter.is_uppercase() && before.is_lowercase() {
            words.push('_');
        }
        words.extend(if letter == ' ' { '_' } else { letter }.to_lowercase());
        before = letter;
    }
    words
}

/// A noun and what may be its plurals.
fn forms(noun: &str) -> Vec<String> {
    let irregular = [("y", "ies"), ("person", "people"), ("child", "children")];
    let irregular = irregular.iter().filter_map(|(one, many)| Some(format!("{}{many}", noun.strip_suffix(one)?)));
    ["", "s", "es"].iter().map(|end| format!("{noun}{end}")).chain(irregular).collect()
}

fn ends_in_word(name: &str, word: &str) -> bool {
    name.strip_suffix(word).is_some_and(|rest| rest.is_empty() || rest.ends_with('_'))
}

pub fn is_log(name: &str) -> bool {
    let name = plain(name);
    LOGS.contains(&name.as_str()) || LOG_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

fn follows_the_code(name: &str) -> bool {
    let name = plain(name);
    OF_THE_CODE.contains(&name.as_str())
        || name.contains("migrations")
        || name.split('_').any(|word| word == "migration")
}

/// For each table, whether it seems to stay the same size as the others grow. `grows` is what the user has said.
pub fn kept_tables(template: &Template, links: &[Link], grows: &[Option<bool>]) -> Vec<bool> {
    let seems_kept = |at: usize| {
        let table = &template.schema.tables[at];
        let name = plain(&table.name);
        let is_named = LOOK_UPS.iter().flat_map(|noun| forms(noun)).any(|noun| ends_in_word(&name, &noun));
        let is_code = |&column: &usize| matches!(table.columns[column].holds, Holds::Text(..=LONGEST_CODE));
        let lists_codes = matches!(&table.primary_key[..], [only] if is_code(only));
        let is_parent = links.iter().any(|link| link.reference.parent == at && link.reference.child != at);
        // A table such as `job_states`, which nothing refers to and which has many columns, is more likely data.
        let is_look_up = (is_named || lists_codes) && (is_parent || table.columns.len() <= 5);
        table.is_internal || follows_the_code(&name) || is_look_up && template.rows(at) <= MOST_LOOK_UP_ROWS
    };
    let mut kept: Vec<_> =
        (0..grows.len()).map(|at| grows[at].map_or_else(|| seems_kept(at), |grows| !grows)).collect();
    // Rows that belong to rows that grow, such as a user's roles, grow too.
    while let Some(link) = links.iter().find(|link| {
        let (child, parent) = (link.reference.child, link.reference.parent);
        kept[child] && grows[child].is_none() && !kept[parent] && link.parents.iter().any(Option::is_some)
    }) {
        kept[link.reference.child] = false;
    }
    kept
}

/// The table of a class such as `Post`, `Blog::Post` or `App\Models\Post`.
pub fn table_of_class(schema: &Schema, class: &str) -> Option<usize> {
    let words: Vec<_> = class.split([':', '\\']).filter(|word| !word.is_empty()).map(plain).collect();
    (0..words.len()).find_map(|first| {
        let forms = forms(&words[first..].join("_"));
        schema.tables.iter().position(|table| forms.contains(&plain(&table.name)))
    })
}

/// Whether the column could hold that table's primary key.
pub fn has_key_like(schema: &Schema, parent: usize, column: ColumnId) -> bool {
    let is_text = |(table, at): ColumnId| matches!(schema.tables[table].columns[at].holds, Holds::Text(_));
    matches!(schema.tables[parent].primary_key[..], [key] if (parent, key) != column && is_text((parent, key)) == is_text(column))
}

/// The tables that a column such as `customer_id` may refer to, the likeliest first.
pub fn parents_by_name(schema: &Schema, (child, column): ColumnId) -> Vec<usize> {
    let table = &schema.tables[child];
    let name = plain(&table.columns[column].name);
    let Some(noun) = name.strip_suffix("_id") else { return Vec::new() };
    // With a `commentable_type` beside it, each row has a table of its own.
    if table.columns.iter().any(|other| plain(&other.name) == format!("{noun}_type")) {
        return Vec::new();
    }
    let forms = forms(noun);
    let is_named = |at: usize| forms.iter().any(|form| ends_in_word(&plain(&schema.tables[at].name), form));
    // `customers.customer_id` is that table's own key, whatever other tables end in that word.
    if is_named(child) && table.primary_key == [column] {
        return Vec::new();
    }
    let all = 0..schema.tables.len();
    let mut found: Vec<_> = all
        .filter(|&at| (is_named(at) || noun == "parent" && at == child) && has_key_like(schema, at, (child, column)))
        .collect();
    found.sort_by_key(|&at| schema.tables[at].name.len());
    found
}
