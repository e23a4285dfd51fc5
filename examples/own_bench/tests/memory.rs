use rowgauge::{Growth, Harness, Metric};

#[global_allocator]
static ALLOCATOR: rowgauge::Allocator = rowgauge::Allocator;

fn dump() -> Harness {
    Harness::new().function("dump", |task| own_bench::dump(&task.db(), task.out())).rows([40_000, 80_000])
}

#[test]
fn memory_stays_flat() -> rowgauge::Result<()> {
    dump().expect(Metric::Heap, Growth::Flat).check()?.assert_passed();
    Ok(())
}

#[test]
fn the_table_is_read_once() -> rowgauge::Result<()> {
    dump().expect(Metric::DbWork, Growth::Linear).expect(Metric::Statements, Growth::Flat).check()?.assert_passed();
    Ok(())
}
