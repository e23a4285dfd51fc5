//! The `rowgauge` command.

#[global_allocator]
static ALLOCATOR: rowgauge::Allocator = rowgauge::Allocator;

fn main() -> std::process::ExitCode {
    rowgauge::cli_main()
}
