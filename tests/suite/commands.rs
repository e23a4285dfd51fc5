//! The harness on a user's commands.

use std::process::Stdio;

use rowgauge::results::WorkUnit::{BytesRead, RowsExamined};
use rowgauge::{Growth, Metric, Outcome};

use crate::support::*;

on!(every database: a_command_is_measured_like_a_built_in, a_changing_command_is_judged_by_verify, a_command_that_ignores_its_database_runs_once);

const EXPORT: &str = "ROWGAUGE export --db $ROWGAUGE_DB --table people --out -";

fn script(site: &Site, name: &str, body: &str) -> String {
    site.write(name, body.replace("ROWGAUGE ", &format!("{ROWGAUGE} ")));
    format!("--command 'sh {name} {{db}}'")
}

fn a_command_is_measured_like_a_built_in(site: &Site) {
    let command = |name, strategy| {
        format!(
            "--command '{name}=ROWGAUGE export --db {{db}} --table people --out {{out}} --strategy {strategy} --chunk 2k'"
        )
    };
    let commands = [command("loads", "fetch-all"), command("pages", "offset"), command("walks", "keyset")].join(" ");
    site.run(
        &format!("check SERVER {commands} --rows 40k,80k,160k --repeats 1 --expect rss=flat --expect db_work=linear"),
        1,
    );
    let results = site.results();
    let growth = |name, metric| results.strategy(name).unwrap().growth[&metric].to_string();
    assert_eq!(["loads", "pages", "walks"].map(|name| growth(name, Metric::DbWork)), ["linear", "quadratic", "linear"]);
    assert_eq!(["loads", "pages", "walks"].map(|name| growth(name, Metric::Rss)), ["linear", "flat", "flat"]);
    assert!((100.0..600.0).contains(&results.strategies[0].costs[&Metric::Rss].per_row));
    assert_eq!(results.strategies[0].work_unit, Some(site.by_engine(BytesRead, RowsExamined, RowsExamined)));
    let round_trips = results.strategies[2].points[2].get(Metric::RoundTrips);
    assert!(
        round_trips.map_or(site.engine == Engine::Sqlite, |count| (80.0..130.0).contains(&count)),
        "{round_trips:?}"
    );
    assert_eq!(results.strategies[2].points[0].get(Metric::Heap), None);
}

#[test]
fn other_forms_of_the_same_rows_are_the_same_export() {
    let site = Site::sqlite();
    let columns = "{ name = 'id', type = 'id' }, { name = 'price', type = 'decimal', scale = 1 }, { name = 'note', type = 'choice', values = ['1.5'], null = 0.3 }";
    site.write("spec.toml", format!("[[table]]\nname = 'people'\nkey = ['id']\ncolumns = [{columns}]"));
    let commands = [
        ("quoted", r#"sed -E 's/[^,]*/"&"/g; s/$/\r/'"#),
        ("headless", "tail -n +2 | sort"),
        ("padded", r"sed -E 's/^([0-9]+,[0-9]+\.[0-9]),/\10,/'"),
        ("text-padded", r"sed -E 's/,1\.5$/,1.50/'"),
        ("short", "head -n 200"),
    ];
    let commands = commands.map(|(name, filter)| script(&site, name, &format!("{EXPORT} | {filter}")));
    let printed = site.run(&format!("compare --dataset spec.toml --rows 200 --repeats 1 {}", commands.join(" ")), 1);
    let outcomes: Vec<_> = site.results().strategies.iter().map(|strategy| strategy.outcome()).collect();
    assert_eq!(
        outcomes,
        [Outcome::Ok, Outcome::Ok, Outcome::Ok, Outcome::WrongOutput, Outcome::WrongOutput],
        "{printed}"
    );
    says(printed, &["\"1.50\"", "has 199 rows, and should have 200", "found: no such row"]);
}

#[test]
fn memory_is_the_whole_trees_and_none_of_ours() {
    let site = Site::sqlite();
    let hog = "(head -c 40000000 /dev/zero; sleep 1) | tail -c 40000000 > /dev/null";
    let pair = script(&site, "pair", &format!("{hog} & {hog}; wait; {EXPORT}"));
    site.run(&format!("compare --rows 100 --repeats 1 {pair}"), 0);
    assert!((80e6..110e6).contains(&site.results().strategies[0].points[0].get(Metric::Rss).unwrap()));

    site.write("one.toml", "[[table]]\nname = 't'\ncolumns = [{ name = 'id', type = 'id' }]");
    let tiny = script(&site, "tiny", ": < \"$1\"; echo 1");
    site.run(&format!("compare --dataset one.toml --rows 1 --repeats 1 {tiny} --strategy cursor"), 0);
    // The kernel counts the pages that the launcher's fork touches before exec, which follow the size of this build.
    let [tiny, ours] = [0, 1].map(|at| site.results().strategies[at].points[0].get(Metric::Rss).unwrap());
    assert!(tiny < ours / 2.0, "{tiny} beside {ours}");
}

fn a_changing_command_is_judged_by_verify(site: &Site) {
    site.write("seed", format!("echo $2 >> seeded; {ROWGAUGE} seed --db $1 --rows $2"));
    site.write("rename.csv", "id,name\n1,Done\n");
    site.write("add.csv", "id,name,email,created_at\n0,a,b,2024-01-01\n");
    // The insert would fail on a database that an earlier trial had used.
    let works = script(
        site,
        "works",
        "ROWGAUGE import add.csv --db $1 --table people && ROWGAUGE import rename.csv --db $1 --table people --mode update",
    );
    let idles = script(site, "idles", EXPORT);
    let common = "compare SERVER --setup 'sh seed {db} {rows}' --rows 50,100 --repeats 2";
    let printed = site.run(
        &format!("{common} {works} {idles} --verify \"SELECT id FROM people WHERE id = 1 AND name <> 'Done'\""),
        1,
    );
    says(printed, &["idles: wrong-output", "still returns rows"]);
    assert_eq!((site.results().strategies[0].ok_points().count(), site.read("seeded").as_str()), (2, "50\n100\n"));
    says(
        site.run(&format!("{common} {works} --verify 'SELECT id FROM people WHERE id < 0'"), 2),
        &["no rows even before"],
    );
}

fn a_command_that_ignores_its_database_runs_once(site: &Site) {
    let stray = script(site, "stray", "echo ran >> runs");
    says(site.run(&format!("compare SERVER --rows 10,20 {stray}"), 2), &["never opened the scratch database"]);
    says(site.run("compare SERVER --command 'sh stray'", 2), &["neither {db} nor ROWGAUGE_DB"]);
    assert_eq!(site.read("runs"), "ran\n");
    site.write("obeys", format!("{ROWGAUGE} export --db $DATABASE_URL --table people --out -"));
    site.run("compare SERVER --rows 10 --repeats 1 --command 'DATABASE_URL={db} sh obeys'", 0);
    site.seed("people", 10);
    says(site.run(&format!("compare --db DB --table people {stray}"), 2), &["rowgauge init"]);
}

#[test]
fn a_failure_shows_its_status_and_last_words() {
    let site = Site::sqlite();
    let fails = script(&site, "fails", "seq 100 >&2; echo 'PHP Fatal error' >&2; exit 7");
    says(site.run(&format!("compare --rows 10 {fails}"), 3), &["exit status: 7", "100 PHP Fatal error"]);
    says(site.run("compare --command 'cat {db} > out'", 2), &["without a shell"]);
    says(site.run("compare --command 'no-such-program {db}'", 2), &["no program"]);
}

#[test]
fn limits_and_ctrl_c_end_the_whole_tree() {
    let site = Site::sqlite();
    let lingers =
        script(&site, "lingers", "(setsid sleep 300 & echo $! > escaped.new); mv escaped.new escaped; sleep 300");
    site.run(&format!("compare --rows 10 --timeout 1s {lingers}"), 3);
    assert_eq!(site.results().strategies[0].outcome(), Outcome::Timeout);
    wait_until(|| !is_alive(&site.read("escaped")));

    std::fs::remove_file(site.path("escaped")).unwrap();
    let compare = site.command(&format!("compare --rows 10 {lingers}")).stderr(Stdio::piped()).spawn().unwrap();
    wait_until(|| site.path("escaped").exists());
    assert_eq!(site.scratch_files(), 1);
    // SAFETY: a signal to our own child.
    unsafe { libc::kill(compare.id() as i32, libc::SIGINT) };
    printed(compare.wait_with_output().unwrap(), 130);
    wait_until(|| !is_alive(&site.read("escaped")));
    assert_eq!(site.scratch_files(), 0);
}

on!(every database: a_table_that_goes_wrong_in_a_later_trial_is_caught);

fn a_table_that_goes_wrong_in_a_later_trial_is_caught(site: &Site) {
    site.write("rename.csv", "id,name\n7,Spoilt\n");
    let spoil = format!("{ROWGAUGE} import rename.csv --db $1 --table people --mode update");
    site.write(
        "flaky",
        format!("{ROWGAUGE} import $2 --db $1 --table people && if [ -e ran ]; then {spoil}; fi && touch ran"),
    );
    says(
        site.run("compare import SERVER --command 'sh flaky {db} {in}' --rows 50 --repeats 1", 1),
        &["Spoilt", "differ in: name"],
    );
}

#[test]
fn a_seeder_is_run_once_for_each_size_and_may_not_hang() {
    let site = Site::sqlite();
    site.write("seed", format!("echo $2 >> seeded; {ROWGAUGE} seed --db $1 --rows $2"));
    site.run("compare --setup 'sh seed {db} {rows}' --strategy fetch-all --rows 300,600 --repeats 1", 0);
    assert_eq!(site.read("seeded"), "300\n600\n");
    assert_eq!(site.results().strategies[0].profile.as_ref().unwrap().rows, 600);
    says(site.run("compare --setup 'sh -c \"sleep 99\" {db}' --timeout 1s", 3), &["had not ended after 10 s"]);
}

#[test]
fn what_a_failed_command_printed_is_shown() {
    let site = Site::sqlite();
    site.write("moans", "echo no such script; exit 1");
    says(site.run("compare --command 'sh moans {db} {out}' --rows 5", 3), &["no such script"]);
}

#[test]
fn no_process_of_a_job_outlives_a_killed_run() {
    for option in ["--command", "--setup"] {
        let site = Site::sqlite();
        let job = "(setsid sleep 90 & echo $! > ids); sleep 90 & echo $! $$ >> ids; mv ids started; wait";
        let line = format!("compare --rows 10 {option} \"sh -c '{job}' {{db}}\"");
        let mut compare = site.command(&line).stderr(Stdio::null()).spawn().unwrap();
        wait_until(|| site.path("started").exists());
        assert_eq!(site.read("started").split_whitespace().filter(|id| is_alive(id)).count(), 3);
        compare.kill().unwrap();
        compare.wait().unwrap();
        wait_until(|| !site.read("started").split_whitespace().any(is_alive));
    }
}

/// As on a Unix that is not Linux.
#[test]
fn without_proc_the_sweep_still_picks_and_ends_what_runs_too_long() {
    let site = Site::sqlite();
    let run = |line: &str, status| {
        let script = format!("mount -t tmpfs none /proc && exec {ROWGAUGE} {line}");
        let mut hidden = std::process::Command::new("unshare");
        hidden.args(["--map-root-user", "--mount", "sh", "-c", &script]).current_dir(&site.folder);
        printed(hidden.output().unwrap(), status)
    };
    run("compare --strategy fetch-all,cursor --rows 40k,80k,160k --repeats 1", 0);
    let results = site.results();
    let growth: Vec<_> = results.strategies.iter().map(|strategy| strategy.growth[&Metric::Rss]).collect();
    assert_eq!((results.verdict.pick.as_deref(), growth), (Some("cursor"), vec![Growth::Linear, Growth::Flat]));
    assert!(results.strategies[1].points[2].get(Metric::Cpu) > Some(0.0));

    run("compare --rows 10 --timeout 1s --unfenced --reads-env -- sleep 600", 3);
    assert_eq!(site.results().strategies[0].outcome(), Outcome::Timeout);
}
