//! Builds the guests for WebAssembly and turns each into a component, which the library then embeds.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

#[path = "src/reproducible.rs"]
mod reproducible;

const TARGET: &str = "wasm32-unknown-unknown";

/// The folders whose crates are guests, but for the SDKs.
///
/// The examples and the tests' guests are not embedded, but building them here keeps them in step with the SDKs.
const GUEST_PARENTS: [&str; 4] = ["guests", "guests/policies", "guests/examples", "tests/guests"];
const SDKS: [&str; 2] = ["guests/sdk", "guests/policy-sdk"];

fn main() -> Result<()> {
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let out_dir = PathBuf::from(env::var("OUT_DIR")?);
    require_target()?;

    let guests = guest_folders(&workspace)?;
    watch_sources(&workspace, &guests);
    let mut packages = Vec::new();
    for folder in &guests {
        packages.push(package_name(folder)?);
    }

    // The outer cargo holds the lock on the usual folder, so the guests get their own, which all profiles share.
    let outer_target_dir = out_dir.ancestors().nth(4);
    let target_dir = outer_target_dir
        .context("OUT_DIR is not inside a target folder")?
        .join("guests");
    build_modules(&workspace, &target_dir, &packages)?;

    // The library embeds components from OUT_DIR, and tests read them from here.
    let components = target_dir.join("components");
    fs::create_dir_all(&components)?;
    for package in packages {
        let component = componentize(&target_dir, &package)?;
        fs::write(out_dir.join(format!("{package}.wasm")), &component)?;
        fs::write(components.join(format!("{package}.wasm")), &component)?;
    }
    println!("cargo::rustc-env=RAYPRISM_COMPONENTS={}", components.display());
    Ok(())
}

fn guest_folders(workspace: &Path) -> Result<Vec<PathBuf>> {
    let mut guests = Vec::new();
    for parent in GUEST_PARENTS {
        for entry in fs::read_dir(workspace.join(parent))? {
            let folder = entry?.path();
            let is_sdk = SDKS.iter().any(|sdk| folder.ends_with(sdk));
            if folder.join("Cargo.toml").exists() && !is_sdk {
                guests.push(folder);
            }
        }
    }
    Ok(guests)
}

/// Has Cargo run this script again whenever something that goes into a guest has changed.
fn watch_sources(workspace: &Path, guests: &[PathBuf]) {
    let watch = |path: PathBuf| println!("cargo::rerun-if-changed={}", path.display());
    for guest in guests {
        watch(guest.join("src"));
    }
    for sdk in SDKS {
        watch(workspace.join(sdk).join("src"));
    }
    for path in ["wit", "Cargo.toml", "Cargo.lock"] {
        watch(workspace.join(path));
    }
}

fn package_name(folder: &Path) -> Result<String> {
    let manifest = fs::read_to_string(folder.join("Cargo.toml"))?;
    let quoted = manifest
        .lines()
        .find_map(|line| line.strip_prefix("name = "))
        .with_context(|| format!("{} names no package", folder.display()))?;
    Ok(quoted.trim_matches('"').to_owned())
}

fn build_modules(workspace: &Path, target_dir: &Path, packages: &[String]) -> Result<()> {
    let mut cargo = Command::new(env::var("CARGO")?);
    cargo
        .current_dir(workspace)
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .env("CARGO_ENCODED_RUSTFLAGS", reproducible::rustflags()?.join("\x1f"))
        .args(["build", "--profile", "guest", "--target", TARGET, "--target-dir"])
        .arg(target_dir);
    for package in packages {
        cargo.args(["--package", package]);
    }
    ensure!(cargo.status()?.success(), "the guests failed to build");
    Ok(())
}

/// Wraps the core module that Cargo has built for `package` in a component.
fn componentize(target_dir: &Path, package: &str) -> Result<Vec<u8>> {
    let file_name = format!("{}.wasm", package.replace('-', "_"));
    let module = fs::read(target_dir.join(TARGET).join("guest").join(file_name))?;
    wit_component::ComponentEncoder::default()
        .validate(true)
        .module(&module)?
        .encode()
}

fn require_target() -> Result<()> {
    let printed = Command::new(env::var("RUSTC")?)
        .args(["--print", "target-libdir", "--target", TARGET])
        .output()?;
    let library = String::from_utf8_lossy(&printed.stdout);
    ensure!(
        Path::new(library.trim()).is_dir(),
        "Rayprism's built-in modes need Rust's {TARGET} target. Install it with `rustup target add {TARGET}`, or \
         without rustup: `micromamba create -n rust -c conda-forge rust rust-std-{TARGET}`"
    );
    Ok(())
}
