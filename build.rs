//! Compiles the library that is preloaded into commands to trace their SQLite. The program embeds it.

use std::env;
use std::path::Path;
use std::process::Command;

const FOLDER: &str = "src/meter/sqlite_trace";

fn main() {
    println!("cargo::rustc-check-cfg=cfg(preloaded)");
    for file in ["preload.rs", "hook.rs", "ring.rs"] {
        println!("cargo::rerun-if-changed={FOLDER}/{file}");
    }
    let given = |name: &str| env::var(name).expect("cargo sets it");
    let (target, library) = (given("TARGET"), Path::new(&given("OUT_DIR")).join("sqlite_trace.so"));
    if !["x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"].contains(&target.as_str()) {
        // Elsewhere a command's statements are not measured.
        return std::fs::write(library, []).expect("OUT_DIR can be written");
    }
    let mut rustc = Command::new(given("RUSTC"));
    rustc.args(["--edition=2024", "--crate-type=cdylib", "--cfg=preloaded", "--cap-lints=allow", "--target", &target]);
    rustc.args(["-Copt-level=2", "-Cpanic=abort", "-Clto", "-Cstrip=symbols", "-Clink-arg=-Wl,-z,defs"]);
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    let status = rustc.arg(format!("{FOLDER}/preload.rs")).arg("-o").arg(library).status().expect("rustc runs");
    assert!(status.success(), "the preloaded library did not compile");
}
