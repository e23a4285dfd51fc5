//! `Harness::bench` reads criterion's options from the command line, so this test runs itself again with those.

use std::process::{Command, ExitCode};

use rowgauge::{Harness, Metric, Outcome, Results, Transfer};

#[global_allocator]
static ALLOCATOR: rowgauge::Allocator = rowgauge::Allocator;

const IS_BENCH: &str = "ROWGAUGE_TEST_IS_BENCH";

fn bench() -> ExitCode {
    Harness::new()
        .function("mine", |task| Ok(Transfer::from(task.cursor()?).to(&mut task.csv()?).map(drop)?))
        .function("does-nothing", |_| Ok(()))
        .built_in(["fetch-all"])
        .rows([500, 1000])
        .bench()
}

fn main() -> ExitCode {
    if std::env::var_os(IS_BENCH).is_some() {
        return bench();
    }
    let folder = tempfile::tempdir().unwrap();
    let output = Command::new(std::env::current_exe().unwrap())
        .args("--bench --warm-up-time 0.001 --measurement-time 0.001 --nresamples 2000".split(' '))
        .env(IS_BENCH, "1")
        .env("CRITERION_HOME", folder.path().join("criterion"))
        .env_remove("GITHUB_STEP_SUMMARY")
        .current_dir(&folder)
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    let results = Results::load(folder.path().join("reports/latest/results.json")).unwrap();
    assert_eq!(results.strategy("does-nothing").unwrap().outcome(), Outcome::WrongOutput);
    for name in ["mine", "fetch-all"] {
        let strategy = results.strategy(name).unwrap();
        assert_eq!(strategy.ok_points().map(|point| point.rows).collect::<Vec<_>>(), [500, 1000]);
        assert!(strategy.ok_points().all(|point| point.get(Metric::Heap).and(point.get(Metric::Time)).is_some()));
        assert!(folder.path().join(format!("criterion/export_people/{name}/1000/new/estimates.json")).exists());
    }
    ExitCode::SUCCESS
}
