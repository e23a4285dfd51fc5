//! References whose table differs from row to row: Rails' and Laravel's `commentable_type` with `commentable_id`, and
//! Django's `content_type_id` with `object_id`.
//!
//! Each becomes one link for each table that it names. That joins those tables' keys, so all are shifted alike.

use std::collections::{BTreeSet, HashMap};

use rowgauge_io::db::growing::Reference;
use rowgauge_io::error::Result;

use super::guess::{self, plain};
use super::references::Link;
use super::template::{ColumnId, Template};

/// For each row, the class that the column's value belongs to. None if no column says that.
fn classes(template: &Template, links: &[Link], id: ColumnId) -> Result<Option<Vec<Option<String>>>> {
    let (child, name) = (id.0, plain(&template.column(id).name));
    let beside = |name: String| template.schema.tables[child].columns.iter().position(|own| plain(&own.name) == name);
    if let Some(at) = name.strip_suffix("_id").and_then(|noun| beside(format!("{noun}_type"))) {
        let values = template.values((child, at))?;
        return Ok(Some(values.of_rows.iter().map(|class| class.as_deref().map(str::to_owned)).collect()));
    }
    let to_content_type = || {
        let at = beside(format!("{}content_type_id", name.strip_suffix("object_id")?))?;
        let link = links.iter().find(|link| link.child_columns().eq([(child, at)]))?;
        let part = |name| Some((link.reference.parent, template.schema.tables[link.reference.parent].column(name)?));
        Some((link, part("app_label")?, part("model")?))
    };
    let Some((link, app, model)) = to_content_type() else { return Ok(None) };
    let (apps, models) = (&template.values(app)?.of_rows, &template.values(model)?.of_rows);
    let class = |row: usize| Some(format!("{}::{}", apps[row].as_ref()?, models[row].as_ref()?));
    Ok(Some(link.parents.iter().map(|row| class((*row)? as usize)).collect()))
}

/// None unless every row names a table that grows, since the column is shifted as a whole.
fn links_of(template: &Template, links: &[Link], grows: &[bool], id: ColumnId) -> Result<Vec<Link>> {
    let Some(classes) = classes(template, links, id)? else { return Ok(Vec::new()) };
    let (schema, values) = (&template.schema, &template.values(id)?.of_rows);
    let mut tables = HashMap::new();
    for (class, _) in classes.iter().zip(values).filter(|(_, value)| value.is_some()) {
        tables.entry(class).or_insert_with(|| {
            let table = guess::table_of_class(schema, class.as_deref()?)?;
            (grows[table] && guess::has_key_like(schema, table, id)).then_some(table)
        });
    }
    let parents = tables.values().copied().collect::<Option<BTreeSet<_>>>().unwrap_or_default();
    let link_to = |parent: usize| {
        let parent_columns = schema.tables[parent].primary_key.clone();
        let reference = Reference { child: id.0, columns: vec![id.1], parent, parent_columns, is_validated: false };
        let mut link = Link::follow(template, reference, true)?;
        let others =
            link.parents.iter_mut().zip(&classes).filter(|(_, class)| tables.get(class) != Some(&Some(parent)));
        others.for_each(|(row, _)| *row = None);
        link.inexact_rows += (values.iter().flatten().count() - link.parents.iter().flatten().count()) as u64;
        Ok(link)
    };
    parents.into_iter().map(link_to).collect()
}

/// Those among `columns`. A log's are left out: it names every table, and would spread all their keys.
pub fn all(template: &Template, links: &[Link], grows: &[bool], columns: &[ColumnId]) -> Result<Vec<Link>> {
    let mut found = Vec::new();
    for &id in columns.iter().filter(|id| !guess::is_log(template.name(id.0))) {
        found.extend(links_of(template, links, grows, id)?);
    }
    Ok(found)
}
