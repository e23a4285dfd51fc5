//! Every report format, rendered from fixed results. To accept a change, run with `INSTA_UPDATE=always` and read the diff.

use rowgauge::{Format, Results};

fn sample(name: &str) -> Results {
    Results::load(format!("{}/tests/samples/{name}.json", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

/// Replaces each inline SVG by its hash, which keeps the snapshot of a page readable.
fn with_hashed_charts(page: &str) -> String {
    let hash_chart = |piece: &str| match piece.split_once("</svg>") {
        Some((chart, rest)) => format!("<svg {:016x}>{rest}", twox_hash::XxHash64::oneshot(0, chart.as_bytes())),
        None => piece.to_owned(),
    };
    page.split("<svg").map(hash_chart).collect()
}

fn assert_snapshot(name: &str, text: &str) {
    insta::with_settings!({ snapshot_path => "../samples/reports", prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::assert_snapshot!(name, console::strip_ansi_codes(text));
    });
}

fn assert_formats(name: &str, results: &Results, against: Option<&Results>, formats: &[Format]) {
    for &format in formats {
        let text = results.render(format, against).unwrap();
        assert_snapshot(&format!("{name}-{format:?}").to_lowercase(), &with_hashed_charts(&text));
    }
}

#[test]
fn each_format_of_each_kind_of_run() {
    use Format::*;
    for name in ["compare", "failed-check", "wrong-output", "findings"] {
        assert_formats(name, &sample(name), None, &[Terminal, Details, Markdown, Html, Csv, Junit, Bencher]);
    }
}

#[test]
fn changes_against_an_earlier_run() {
    let formats = [Format::Terminal, Format::Markdown, Format::Html];
    assert_formats("against", &sample("failed-check"), Some(&sample("results")), &formats);
}

#[test]
fn saved_charts() {
    let folder = tempfile::tempdir().unwrap();
    sample("compare").save(&folder).unwrap();
    for name in ["decision.svg", "memory.svg", "throughput.svg"] {
        assert_snapshot(name, &std::fs::read_to_string(folder.path().join(name)).unwrap());
    }
}

#[test]
fn results_are_saved_as_they_were_loaded() {
    for name in ["compare", "failed-check", "wrong-output", "findings"] {
        let folder = tempfile::tempdir().unwrap();
        sample(name).save(&folder).unwrap();
        let stored = std::fs::read_to_string(format!("{}/tests/samples/{name}.json", env!("CARGO_MANIFEST_DIR")));
        let saved = std::fs::read_to_string(folder.path().join("results.json")).unwrap();
        // The older samples lack these keys.
        let is_added = |line: &&str| [r#""findings": [],"#, r#""statements": [],"#].contains(&line.trim());
        let lines = saved.lines().filter(|line| !is_added(line));
        assert_eq!(lines.collect::<Vec<_>>(), stored.unwrap().lines().collect::<Vec<_>>(), "{name}");
    }
}
