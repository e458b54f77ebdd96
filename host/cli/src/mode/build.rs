//! `rayprism mode build`

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use rayprism_runtime::{Limits, componentize};
use serde_json::Value;

use crate::local::Host;
use crate::output::progress;

const OUTPUT: &str = "dist/mode.wasm";
const TARGET: &str = "wasm32-unknown-unknown";

/// Returns the component's path. One that does not load never replaces one that did.
pub fn run(host: &Host) -> Result<PathBuf> {
    let component = match (Path::new("Cargo.toml").exists(), Path::new("app.py").exists()) {
        (true, _) => rust()?,
        (_, true) => python()?,
        _ => bail!("this folder has no Cargo.toml and no app.py; start a mode with `rayprism mode new NAME`"),
    };
    let module = host.load(&component, &Limits::default())?;
    fs::create_dir_all("dist")
        .and_then(|()| fs::write(OUTPUT, &component))
        .with_context(|| format!("cannot write {OUTPUT}"))?;
    progress(format_args!(
        "Built {} {} ({} KB)",
        module.descriptor.name,
        module.descriptor.version,
        module.size / 1000
    ));
    Ok(OUTPUT.into())
}

/// Returns the standard output. Errors and progress go to ours.
fn output_of(command: &mut Command, how_to_get: &str) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = match command.stderr(Stdio::inherit()).output() {
        Err(error) if error.kind() == ErrorKind::NotFound => bail!("{program} is not installed; {how_to_get}"),
        output => output.with_context(|| format!("cannot run {program}"))?,
    };
    ensure!(output.status.success(), "{program} failed");
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

fn rust() -> Result<Vec<u8>> {
    let get_rust = "get Rust from https://rustup.rs";
    let libraries = output_of(Command::new("rustc").args(["--print", "target-libdir", "--target", TARGET]), get_rust)?;
    ensure!(
        Path::new(libraries.trim()).is_dir(),
        "Rust's {TARGET} target is missing. Install it with `rustup target add {TARGET}`, or without rustup: \
         `micromamba create -n rust -c conda-forge rust rust-std-{TARGET}`"
    );
    let arguments = ["build", "--release", "--lib", "--target", TARGET, "--message-format=json-render-diagnostics"];
    let messages = output_of(Command::new("cargo").args(arguments), get_rust)?;
    let mut artifacts = messages.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let module = artifacts
        .find_map(|artifact| artifact["filenames"][0].as_str().filter(|it| it.ends_with(".wasm")).map(String::from));
    let module = module.context(r#"cargo made no .wasm file; Cargo.toml needs crate-type = ["cdylib"] under [lib]"#)?;
    Ok(componentize(&fs::read(module)?)?)
}

fn python() -> Result<Vec<u8>> {
    progress("Packing Python and the mode into a component");
    let partial = env::current_dir()?.join("dist/unchecked.wasm");
    fs::create_dir_all("dist")?;
    let mut command = Command::new("componentize-py");
    command
        .args(["--quiet", "--wit-path", "wit", "--world", "mode", "componentize", "--stub-wasi", "app", "--output"])
        .arg(&partial);
    output_of(&mut command, "get it with `pip install componentize-py==0.25.1`")?;
    let component = fs::read(&partial)?;
    fs::remove_file(partial)?;
    Ok(component)
}
