use rayprism_runtime::harness;

#[test]
fn the_component_passes_its_cases() {
    harness::assert_policy_passes(&harness::workspace_component(env!("CARGO_PKG_NAME")), "cases".as_ref());
}
