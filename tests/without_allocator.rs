//! This program declares no allocator.

#[test]
fn a_forgotten_allocator_is_an_error_and_not_a_zero() {
    let error = rowgauge::Harness::new().function("mine", |_| Ok(())).rows([10]).compare().unwrap_err();
    assert!(error.to_string().contains("#[global_allocator]"), "{error}");
}
