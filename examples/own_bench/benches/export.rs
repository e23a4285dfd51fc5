#[global_allocator]
static ALLOCATOR: rowgauge::Allocator = rowgauge::Allocator;

fn main() -> std::process::ExitCode {
    rowgauge::Harness::new()
        .function("mine", |task| own_bench::dump(&task.db(), task.out()))
        .built_in(["cursor"])
        .expect(rowgauge::Metric::Heap, rowgauge::Growth::Flat)
        .bench()
}
