//! What is printed and drawn.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::{Command, Stdio};

use rowgauge::{Format, Metric, Results};

use crate::support::*;

const HOSTILE: &str = "</script><b>=1+1";

/// The sample, with twelve strategies and names that are long or hostile.
fn crowded() -> Results {
    let mut results = Results::load(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples/results.json")).unwrap();
    results.strategies = results.strategies.iter().cycle().take(12).cloned().collect();
    let names = [HOSTILE, "=HYPERLINK(\"x\")|*b*", "\u{1b}[31mred", &"a very long name ".repeat(9)];
    results.strategies.iter_mut().zip(names).for_each(|(strategy, name)| strategy.name = name.to_owned());
    results.verdict.sentences.push(format!("Use {HOSTILE}."));
    results
}

#[test]
fn the_first_command_prints_six_agreeing_strategies_and_writes_the_plots() {
    let site = Site::sqlite();
    let printed = site.run("compare --rows 40k,80k --repeats 2 --forecast 100k --budget 1GiB --confirm --details", 0);
    let results = site.results();
    let digest = &results.strategies[0].points[1].digest.as_ref().unwrap()[..8];
    assert_eq!(printed.matches(digest).count(), 6);
    says(&printed, &["batched-upsert table ok", "Forecast beside fact at 100k rows", "Use "]);
    assert!(
        results
            .strategies
            .iter()
            .all(|strategy| strategy.confirmed.as_ref().is_some_and(|point| point.get(Metric::Rss).is_some()))
    );
    assert!(printed.starts_with(&site.run("report reports/latest/results.json --details", 0)));
    says(
        site.read("reports/latest/index.html"),
        &["Throughput, rows per second", "Peak RSS", "RSS during", "src/strategy/fetch_all.rs", "ORDER BY"],
    );
    says(site.read("reports/latest/memory.svg"), &["MiB", "budget 1 GiB"]);
    assert_eq!(site.scratch_files(), 0);
}

#[test]
fn names_stay_text_in_every_format() {
    let render = |format| crowded().render(format, None).unwrap();
    let terminal = render(Format::Terminal);
    assert!(
        terminal.lines().all(|line| line.chars().count() <= 100) && !terminal.contains("\u{1b}[31mred"),
        "{terminal}"
    );
    for format in [Format::Html, Format::Markdown, Format::Junit] {
        assert!(!render(format).contains("<b>"), "{format:?}");
    }
    says(render(Format::Markdown), &["\\|\\*b\\*"]);
    says(render(Format::Csv), &["\"'=HYPERLINK("]);
    let bencher: serde_json::Value = serde_json::from_str(&render(Format::Bencher)).unwrap();
    assert!(bencher[format!("export/{HOSTILE}/80000")]["heap"]["value"].is_number());
}

#[test]
fn changes_between_runs_are_shown_and_noise_is_not() {
    let old = crowded();
    let mut new = old.clone();
    says(new.render(Format::Terminal, Some(&old)).unwrap(), &["Nothing changed"]);
    let metrics = &mut new.strategies[6].points.last_mut().unwrap().metrics;
    [(Metric::Heap, 1.5), (Metric::Time, 1.02)]
        .into_iter()
        .for_each(|(metric, factor)| *metrics.get_mut(&metric).unwrap() *= factor);
    new.strategies.remove(0);
    new.strategies.truncate(6);
    new.strategies[5].name = "changed".into();
    let mut old = old;
    old.strategies[6].name = "changed".into();
    for format in [Format::Terminal, Format::Markdown, Format::Html] {
        let text = new.render(format, Some(&old)).unwrap();
        says(&text, &["heap at 80k rows", "+50%, worse", "gone"]);
        assert!(!text.contains("time at 80k"), "{text}");
    }
}

#[test]
fn every_command_has_an_example_and_the_list_is_whole() {
    let site = Site::sqlite();
    for command in [
        "",
        "compare",
        "check",
        "profile",
        "report",
        "seed",
        "init",
        "export",
        "import",
        "merge",
        "gearman work",
        "list",
        "completions",
    ] {
        says(site.run(&format!("{command} --help"), 0), &["Example"]);
    }
    says(site.run("list", 0), &["Job enrich", "range-shards", "transit"]);
    says(site.run("completions bash", 0), &["--save-baseline"]);
}

#[test]
#[ignore = "needs Chromium: run scripts/test"]
fn a_browser_loads_the_page_without_error_or_request() {
    let (site, listener) = (Site::sqlite(), TcpListener::bind("127.0.0.1:0").unwrap());
    let (address, page) = (listener.local_addr().unwrap(), crowded().render(Format::Html, None).unwrap());
    let (note, requests) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let request: Vec<_> =
                BufReader::new(&client).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            request.first().map(|line| note.send(line.clone()));
            let _ = write!(
                client,
                "HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{page}",
                page.len()
            );
        }
    });
    let mut chromium = Command::new("chromium");
    chromium.args([
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
    ]);
    // SAFETY: geteuid only reads.
    chromium.args((unsafe { libc::geteuid() } == 0).then_some("--no-sandbox"));
    chromium.args([
        "--enable-logging=stderr",
        "--dump-dom",
        &format!("--user-data-dir={}", site.path("profile").display()),
        &format!("http://{address}/"),
    ]);
    let output = chromium.stdin(Stdio::null()).output().unwrap();
    let (document, log) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(
        document.matches("&lt;/script&gt;&lt;b&gt;=1+1").count() > 5
            && !document.contains("<b>")
            && !document.contains("<script"),
        "{log}"
    );
    // The page's own policy turns any request to another place into a console error.
    assert!(!log.contains("CONSOLE"), "{log}");
    assert_eq!(requests.try_iter().collect::<Vec<_>>(), ["GET / HTTP/1.1"]);
}
