//! Builds the guest whose source is in the current folder, for `mode build` and `policy build`.

use std::io::{ErrorKind, stderr};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use rayprism_runtime::{Role, componentize, reproducible};
use serde_json::Value;

use super::project::SUPERVISOR_WIT;
use crate::local::{CompiledTooLong, GuestIdentity, Host, read_component};
use crate::output::{print, progress};

const OUTPUT_FOLDER: &str = "dist";
const RUST_TARGET: &str = "wasm32-unknown-unknown";
const PYTHON_SDK: &str = "rayprism_sdk";
/// This character separates the flags in `CARGO_ENCODED_RUSTFLAGS`.
const RUSTFLAGS_SEPARATOR: &str = "\x1f";

const HOW_TO_GET_RUST: &str = "get Rust from https://rustup.rs";
const HOW_TO_GET_COMPONENTIZE_PY: &str = "get it with `pip install componentize-py==0.25.1`";
const HOW_TO_GET_NODE_TOOLS: &str = "get Node.js 20 or later, and run `npm ci` in this folder";

/// Builds the guest, and prints the path of its component.
pub fn run(role: Role) -> Result<()> {
    let path = build(&Host::new()?, role)?;
    print(path.display())
}

/// Builds the guest in the language that the folder's files show, checks that it loads, writes its component to `dist`,
/// and returns that path.
pub fn build(host: &Host, role: Role) -> Result<PathBuf> {
    let component = if Path::new("Cargo.toml").exists() {
        build_rust()?
    } else if Path::new("app.py").exists() {
        build_python(role)?
    } else if Path::new("app.ts").exists() {
        build_typescript(role)?
    } else {
        bail!("this folder has no Cargo.toml, app.py or app.ts; start a {role} with `rayprism {role} new NAME`");
    };
    // The component is loaded before it is written, so that a broken one never replaces a good one.
    let identity = match host.identify(role, &component) {
        Err(error) if !error.is::<CompiledTooLong>() => return Err(error),
        loaded_or_too_slow => loaded_or_too_slow,
    };

    let path = Path::new(OUTPUT_FOLDER).join(role.file_name());
    let cannot_write = || format!("cannot write {}", path.display());
    fs::create_dir_all(OUTPUT_FOLDER).with_context(cannot_write)?;
    fs::write(&path, &component).with_context(cannot_write)?;
    let how_to_go_on = || format!("the build is kept for `rayprism {role} test {}`", path.display());
    let GuestIdentity { name, version } = identity.with_context(how_to_go_on)?;
    progress(format_args!("Built {name} {version} ({} KB)", component.len() / 1000));
    Ok(path)
}

/// Builds the crate for WebAssembly, with flags that keep this machine's paths out of it, and wraps it as a component.
fn build_rust() -> Result<Vec<u8>> {
    check_rust_target()?;

    // Our flags remap the paths of the registries' folders, which must exist by then. `cargo tree` downloads them.
    let mut tree = Command::new("cargo");
    tree.args(["tree", "--quiet", "--edges", "normal", "--target", RUST_TARGET]);
    run_tool(&mut tree, HOW_TO_GET_RUST)?;

    let mut build = Command::new("cargo");
    build.args(["build", "--release", "--lib", "--target", RUST_TARGET]);
    build.arg("--message-format=json-render-diagnostics");
    add_rustflags(&mut build, reproducible::rustflags()?);
    let messages = run_tool(&mut build, HOW_TO_GET_RUST)?;

    let module_path = messages
        .lines()
        .find_map(wasm_file_in_cargo_message)
        .context(r#"cargo made no .wasm file; Cargo.toml needs crate-type = ["cdylib"] under [lib]"#)?;
    Ok(componentize(&fs::read(module_path)?)?)
}

fn check_rust_target() -> Result<()> {
    let mut rustc = Command::new("rustc");
    rustc.args(["--print", "target-libdir", "--target", RUST_TARGET]);
    let library_folder = run_tool(&mut rustc, HOW_TO_GET_RUST)?;
    ensure!(
        Path::new(library_folder.trim()).is_dir(),
        "Rust's {RUST_TARGET} target is missing. Install it with `rustup target add {RUST_TARGET}`, or without rustup: \
         `micromamba create -n rust -c conda-forge rust rust-std-{RUST_TARGET}`"
    );
    Ok(())
}

/// Adds flags for rustc. Cargo takes them only from the first place that has any, so ours join those in the environment
/// if a variable is set, and otherwise those of `build.rustflags`.
fn add_rustflags(cargo: &mut Command, our_flags: Vec<String>) {
    match rustflags_from_env() {
        Some(mut flags) => {
            flags.extend(our_flags);
            cargo.env("CARGO_ENCODED_RUSTFLAGS", flags.join(RUSTFLAGS_SEPARATOR));
        }
        None => {
            cargo.arg("--config");
            cargo.arg(format!("build.rustflags={}", Value::from(our_flags)));
        }
    }
}

fn rustflags_from_env() -> Option<Vec<String>> {
    let encoded = match env::var("CARGO_ENCODED_RUSTFLAGS") {
        Ok(encoded) => encoded,
        Err(_) => env::var("RUSTFLAGS").ok()?.replace(' ', RUSTFLAGS_SEPARATOR),
    };
    let flags = encoded.split(RUSTFLAGS_SEPARATOR).filter(|flag| !flag.is_empty());
    Some(flags.map(String::from).collect())
}

/// Returns the path of the WebAssembly module that a line of Cargo's JSON output announces, if it announces one.
fn wasm_file_in_cargo_message(line: &str) -> Option<String> {
    let message: Value = serde_json::from_str(line).ok()?;
    let path = message["filenames"][0].as_str()?;
    path.ends_with(".wasm").then(|| path.to_owned())
}

fn build_python(role: Role) -> Result<Vec<u8>> {
    let source = fs::read("app.py").context("cannot read app.py")?;
    let uses_sdk = Path::new(PYTHON_SDK).is_dir() || String::from_utf8_lossy(&source).contains(PYTHON_SDK);
    let entry_point = if uses_sdk {
        format!("{PYTHON_SDK}._component.{role}")
    } else {
        // A project that was written on the bindings alone is its own entry point.
        "app".to_owned()
    };

    // A project's copy of the SDK fits its copy of the WIT, and an older one has no supervisor in either.
    let world = if uses_sdk && Path::new(SUPERVISOR_WIT).exists() {
        "supervising-policy".to_owned()
    } else {
        format!("rayprism:{role}/{role}")
    };

    progress(format_args!("Packing Python and the {role} into a component"));
    let mut command = Command::new("componentize-py");
    command.args(["--quiet", "--wit-path", "wit", "--world", &world]);
    command.args(["componentize", "--stub-wasi", &entry_point]);
    run_componentizer(command, "--output", HOW_TO_GET_COMPONENTIZE_PY)
}

fn build_typescript(role: Role) -> Result<Vec<u8>> {
    // The bundler drops the types without checking them, so the compiler runs first. It prints its errors to stdout.
    let mut type_check = node_tool("tsc");
    type_check.arg("--noEmit").stdout(stderr());
    run_tool(&mut type_check, HOW_TO_GET_NODE_TOOLS)?;

    progress(format_args!(
        "Packing a JavaScript engine and the {role} into a component"
    ));
    let mut command = node_tool("jco");
    command.args(["componentize", &format!("sdk/component/{role}.ts"), "--wit", "wit"]);
    command.args(["--bundle-config", "sdk/component/bundle.mjs"]);
    command.args(["--disable", "all"]);
    run_componentizer(command, "--out", HOW_TO_GET_NODE_TOOLS)
}

/// Returns the project's own copy of a tool, or else the one on the PATH.
fn node_tool(name: &str) -> Command {
    let in_project = Path::new("node_modules/.bin").join(name);
    if in_project.exists() {
        Command::new(in_project)
    } else {
        Command::new(name)
    }
}

/// Runs a tool that writes a component to the file named after `output_flag`, and returns that component.
fn run_componentizer(mut command: Command, output_flag: &str, how_to_get: &str) -> Result<Vec<u8>> {
    let temporary = env::current_dir()?.join(OUTPUT_FOLDER).join("unchecked.wasm");
    fs::create_dir_all(OUTPUT_FOLDER).with_context(|| format!("cannot create the folder {OUTPUT_FOLDER}"))?;
    command.arg(output_flag).arg(&temporary);
    run_tool(&mut command, how_to_get)?;
    let component = read_component(&temporary)?;
    fs::remove_file(temporary)?;
    Ok(component)
}

/// Runs a tool, and returns its standard output if it succeeds. Its standard error goes straight to the user.
/// `how_to_get` ends the error for a tool that is not installed.
fn run_tool(command: &mut Command, how_to_get: &str) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = match command.stderr(Stdio::inherit()).output() {
        Err(error) if error.kind() == ErrorKind::NotFound => bail!("{program} is not installed; {how_to_get}"),
        output => output.with_context(|| format!("cannot run {program}"))?,
    };
    ensure!(output.status.success(), "{program} failed");
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
