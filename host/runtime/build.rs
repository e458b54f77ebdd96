//! Builds the guests for WebAssembly and turns each into a component, which the library then embeds.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

#[path = "src/reproducible.rs"]
mod reproducible;

const TARGET: &str = "wasm32-unknown-unknown";

fn main() -> Result<()> {
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    require_target()?;

    let guests = guest_folders(&workspace)?;
    for path in guests
        .iter()
        .chain(&["guests/sdk", "guests/policy-sdk"].map(|sdk| workspace.join(sdk)))
    {
        println!("cargo::rerun-if-changed={}", path.join("src").display());
    }
    for path in ["wit", "Cargo.toml", "Cargo.lock"] {
        println!("cargo::rerun-if-changed={}", workspace.join(path).display());
    }

    // A folder of its own, since the outer cargo holds the lock on the usual one; shared by every profile.
    let target_dir = out
        .ancestors()
        .nth(4)
        .context("OUT_DIR is not inside a target folder")?
        .join("guests");
    let packages = guests
        .iter()
        .map(|folder| package_name(folder))
        .collect::<Result<Vec<_>>>()?;
    let mut cargo = Command::new(env::var("CARGO")?);
    cargo
        .current_dir(&workspace)
        .args(["build", "--profile", "guest", "--target", TARGET, "--target-dir"])
        .arg(&target_dir);
    cargo.args(packages.iter().flat_map(|package| ["--package", package]));
    cargo
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .env("CARGO_ENCODED_RUSTFLAGS", reproducible::rustflags()?.join("\x1f"));
    ensure!(cargo.status()?.success(), "the guests failed to build");

    let components = target_dir.join("components");
    fs::create_dir_all(&components)?;
    for package in packages {
        let module = fs::read(
            target_dir
                .join(TARGET)
                .join("guest")
                .join(package.replace('-', "_") + ".wasm"),
        )?;
        let component = wit_component::ComponentEncoder::default()
            .validate(true)
            .module(&module)?
            .encode()?;
        fs::write(out.join(format!("{package}.wasm")), &component)?;
        fs::write(components.join(format!("{package}.wasm")), &component)?;
    }
    println!("cargo::rustc-env=RAYPRISM_COMPONENTS={}", components.display());
    Ok(())
}

/// The examples and the tests' guest are not embedded, but building them here keeps them in step with the SDK.
fn guest_folders(workspace: &Path) -> Result<Vec<PathBuf>> {
    let list = |folder| fs::read_dir(workspace.join(folder));
    let entries = list("guests")?
        .chain(list("guests/policies")?)
        .chain(list("guests/examples")?)
        .chain(list("tests/guests")?);
    let paths = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    Ok(paths
        .into_iter()
        .filter(|path| path.join("Cargo.toml").exists() && !path.to_string_lossy().ends_with("sdk"))
        .collect())
}

fn package_name(folder: &Path) -> Result<String> {
    let manifest = fs::read_to_string(folder.join("Cargo.toml"))?;
    let name = manifest.lines().find_map(|line| line.strip_prefix("name = "));
    Ok(name
        .with_context(|| format!("{} names no package", folder.display()))?
        .trim_matches('"')
        .to_owned())
}

fn require_target() -> Result<()> {
    let printed = Command::new(env::var("RUSTC")?)
        .args(["--print", "target-libdir", "--target", TARGET])
        .output()?;
    ensure!(
        Path::new(String::from_utf8_lossy(&printed.stdout).trim()).is_dir(),
        "Rayprism's built-in modes need Rust's {TARGET} target. Install it with `rustup target add {TARGET}`, or \
         without rustup: `micromamba create -n rust -c conda-forge rust rust-std-{TARGET}`"
    );
    Ok(())
}
