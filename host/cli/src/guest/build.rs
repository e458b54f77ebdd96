//! Building a guest from its source.

use std::io::{ErrorKind, stderr};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use rayprism_runtime::{Role, componentize, reproducible};
use serde_json::Value;

use crate::local::Host;
use crate::output::progress;

const TARGET: &str = "wasm32-unknown-unknown";
const PYTHON_SDK: &str = "rayprism_sdk";

/// Returns the component's path. One that does not load never replaces one that did.
pub fn run(host: &Host, role: Role) -> Result<PathBuf> {
    let component = match ["Cargo.toml", "app.py", "app.ts"].map(|file| Path::new(file).exists()) {
        [true, _, _] => rust()?,
        [_, true, _] => python(role)?,
        [_, _, true] => typescript(role)?,
        _ => bail!("this folder has no Cargo.toml, app.py or app.ts; start a {role} with `rayprism {role} new NAME`"),
    };
    let ((name, version), output) = (
        host.identify(role, &component)?,
        Path::new("dist").join(role.file_name()),
    );
    fs::create_dir_all("dist")
        .and_then(|()| fs::write(&output, &component))
        .with_context(|| format!("cannot write {}", output.display()))?;
    progress(format_args!("Built {name} {version} ({} KB)", component.len() / 1000));
    Ok(output)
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
    let libraries = output_of(
        Command::new("rustc").args(["--print", "target-libdir", "--target", TARGET]),
        get_rust,
    )?;
    ensure!(
        Path::new(libraries.trim()).is_dir(),
        "Rust's {TARGET} target is missing. Install it with `rustup target add {TARGET}`, or without rustup: \
         `micromamba create -n rust -c conda-forge rust rust-std-{TARGET}`"
    );
    let arguments = [
        "build",
        "--release",
        "--lib",
        "--target",
        TARGET,
        "--message-format=json-render-diagnostics",
    ];
    // Registries' folders must exist before they can be remapped.
    output_of(
        Command::new("cargo").args(["tree", "--quiet", "--edges", "normal", "--target", TARGET]),
        get_rust,
    )?;
    let messages = output_of(
        add_rustflags(Command::new("cargo").args(arguments), reproducible::rustflags()?),
        get_rust,
    )?;
    let mut artifacts = messages
        .lines()
        .filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let module = artifacts.find_map(|artifact| {
        artifact["filenames"][0]
            .as_str()
            .filter(|it| it.ends_with(".wasm"))
            .map(String::from)
    });
    let module = module.context(r#"cargo made no .wasm file; Cargo.toml needs crate-type = ["cdylib"] under [lib]"#)?;
    Ok(componentize(&fs::read(module)?)?)
}

/// Cargo takes flags from the first place that has any, so ours go where the user's are.
fn add_rustflags(cargo: &mut Command, flags: Vec<String>) -> &mut Command {
    let users =
        env::var("CARGO_ENCODED_RUSTFLAGS").or_else(|_| env::var("RUSTFLAGS").map(|it| it.replace(' ', "\x1f")));
    match users {
        Ok(users) => {
            let all = users
                .split('\x1f')
                .filter(|flag| !flag.is_empty())
                .map(String::from)
                .chain(flags);
            cargo.env("CARGO_ENCODED_RUSTFLAGS", all.collect::<Vec<_>>().join("\x1f"))
        }
        Err(_) => cargo
            .arg("--config")
            .arg(format!("build.rustflags={}", Value::from(flags))),
    }
}

fn python(role: Role) -> Result<Vec<u8>> {
    // A project that was written on the bindings alone is its own entry point.
    let source = fs::read("app.py").context("cannot read app.py")?;
    let uses_sdk = Path::new(PYTHON_SDK).is_dir() || String::from_utf8_lossy(&source).contains(PYTHON_SDK);
    let entry = if uses_sdk {
        format!("{PYTHON_SDK}._component.{role}")
    } else {
        "app".to_owned()
    };
    progress(format_args!("Packing Python and the {role} into a component"));
    let mut command = Command::new("componentize-py");
    command.args(["--quiet", "--wit-path", "wit", "--world", &role.to_string()]);
    command.args(["componentize", "--stub-wasi", &entry, "--output"]);
    written_by(&mut command, "get it with `pip install componentize-py==0.25.1`")
}

fn typescript(role: Role) -> Result<Vec<u8>> {
    let get_tools = "get Node.js 20 or later, and run `npm ci` in this folder";
    let tool = |name: &str| {
        let of_project = Path::new("node_modules/.bin").join(name);
        Command::new(if of_project.exists() { of_project } else { name.into() })
    };
    // The bundler drops the types unchecked. The compiler's complaints are on its standard output.
    output_of(tool("tsc").arg("--noEmit").stdout(stderr()), get_tools)?;
    progress(format_args!(
        "Packing a JavaScript engine and the {role} into a component"
    ));
    let mut command = tool("jco");
    command.args(["componentize", &format!("sdk/component/{role}.ts"), "--wit", "wit"]);
    command.args(["--bundle-config", "sdk/component/bundle.mjs"]);
    written_by(command.args(["--disable", "all", "--out"]), get_tools)
}

/// The component that `command` writes to the file which its next argument names.
fn written_by(command: &mut Command, how_to_get: &str) -> Result<Vec<u8>> {
    let partial = env::current_dir()?.join("dist/unchecked.wasm");
    fs::create_dir_all("dist").context("cannot create the folder dist")?;
    output_of(command.arg(&partial), how_to_get)?;
    let component = crate::guest::read(&partial)?;
    fs::remove_file(partial)?;
    Ok(component)
}
