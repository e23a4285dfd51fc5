//! Seeding, specs and look-alikes.

use rowgauge::{Dataset, Metric};

use crate::support::*;

on!(every database: seeding_repeats_and_replaces_only_its_own, a_spec_makes_keys_references_and_rates, a_look_alike_has_the_shape_and_none_of_the_values);

fn seeding_repeats_and_replaces_only_its_own(site: &Site) {
    site.run("seed --db DB --rows 50", 0);
    site.run("seed --db DB --rows 2", 0);
    // Stored baselines hold digests of these rows, so they must never change.
    assert_eq!(site.table("people"), include_str!("../samples/people.csv"));
    site.run("seed --db DB --rows 2 --seed 1", 0);
    assert_ne!(site.table("people"), include_str!("../samples/people.csv"));

    site.sql("ALTER TABLE people RENAME TO orders");
    says(site.run("seed --db DB --dataset orders --rows 9", 2), &["`orders` that rowgauge did not make"]);
    assert_eq!(site.table("orders").lines().count(), 3);
}

#[test]
fn orders_holds_what_makes_csv_hard() {
    let site = Site::sqlite();
    site.seed("orders", 500);
    for condition in [
        "note IS NULL",
        "note = ''",
        "note LIKE '%\"%'",
        "instr(note, char(10))",
        "note LIKE '%é%'",
        "typeof(total) = 'real'",
    ] {
        assert_ne!(site.rows(&format!("SELECT count(*) FROM orders WHERE {condition}")), ["0"], "{condition}");
    }
}

fn a_spec_makes_keys_references_and_rates(site: &Site) {
    site.write("shop.toml", include_str!("../samples/spec.toml"));
    site.run("seed --db DB --dataset shop.toml --rows 2k", 0);
    site.run("seed --db DB --dataset shop.toml --rows 1k", 0);
    let number = |query: &str| site.rows(query)[0].parse::<f64>().unwrap();
    assert_eq!(
        ["shops", "carts", "items"].map(|table| number(&format!("SELECT count(*) FROM {table}"))),
        [20.0, 1000.0, 3000.0]
    );
    assert_eq!(
        number("SELECT count(*) FROM items i JOIN carts c ON c.id = i.cart JOIN shops s ON s.id = c.shop"),
        3000.0
    );
    assert!((650.0..850.0).contains(&number("SELECT count(*) - count(note) FROM items")));
    assert_eq!(site.rows("SELECT min(length(note)), max(length(note)) FROM items"), ["5|9"]);
    assert!(number("SELECT count(*) FROM carts GROUP BY shop ORDER BY 1 DESC LIMIT 1") > 250.0, "skew");
    assert!(number("SELECT max(id) FROM shops") > 1000.0, "gaps");
}

#[test]
fn a_broken_spec_points_at_its_line() {
    let site = Site::sqlite();
    let good = include_str!("../samples/spec.toml");
    for (from, to, message) in [
        ("type = \"uuid\"", "type = \"guid\"", "unknown type `guid`"),
        ("null = 0.25", "null = 25", "share from 0 to 1"),
        ("null = 0.25", "nul = 0.25", "unknown field `nul`"),
        ("gap = 100", "length = [1, 2]", "takes no `length`"),
        ("table = \"shops\"", "table = \"stores\"", "unknown table `stores`"),
        ("rows = \"3N\"", "rows = \"three\"", "not a count"),
        ("key = [\"cart\", \"line\"]", "key = [\"cart\"]", "would repeat"),
        ("rows = 20", "rows = = 20", ""),
    ] {
        let line = good.lines().position(|line| line.contains(from)).unwrap() + 1;
        refused(
            Dataset::load(site.write("spec.toml", good.replace(from, to)).to_str().unwrap()),
            &[&format!("spec.toml: line {line}:"), message],
        );
    }
    Dataset::load(site.write("spec.toml", format!("\u{feff}{}", good.replace('\n', "\r\n"))).to_str().unwrap())
        .unwrap();
}

fn a_look_alike_has_the_shape_and_none_of_the_values(site: &Site) {
    site.seed("orders", 12_000);
    site.run("init --db DB --table orders", 0);
    let written = site.read("datasets/orders.toml") + &site.read("rowgauge.toml");
    assert!(!written.contains("delivered") && !written.contains(&site.url), "{written}");
    says(site.run("init --db DB --table orders", 2), &["exists already"]);
    let heap = |options: &str| {
        site.run(&format!("check {options} --strategy fetch-all --rows 12k --repeats 1 --budget 1KiB"), 1);
        site.results().strategies[0].points[0].get(Metric::Heap).unwrap()
    };
    let ratio = heap("SERVER") / heap("--db DB --table orders");
    assert!((0.9..1.1).contains(&ratio), "{ratio}");
}

on!(every database: two_hundred_columns_can_be_seeded);

fn two_hundred_columns_can_be_seeded(site: &Site) {
    let column = |number| format!(", {{ name = 'c{number}', type = '{}' }}", if number < 150 { "name" } else { "int" });
    let names: String = (1..200).map(column).collect();
    site.write(
        "wide.toml",
        format!("[[table]]\nname = 't'\nindexes = [['c1']]\ncolumns = [{{ name = 'id', type = 'id' }}{names}]"),
    );
    site.run("seed --db DB --dataset wide.toml --rows 3", 0);
    assert_eq!(site.table("t").lines().map(|line| line.split(',').count()).collect::<Vec<_>>(), [200; 4]);
}
