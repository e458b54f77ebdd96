/// Builds the component, and runs `cases/` and the conformance suite on it under wasmtime.
#[test]
fn the_component_passes_its_cases() {
    let program = std::env::var("RAYPRISM").unwrap_or("rayprism".to_owned());
    let status = std::process::Command::new(program)
        .args(["@role@", "test"])
        .status()
        .expect("put rayprism on PATH, or name it in RAYPRISM");
    assert!(status.success());
}
