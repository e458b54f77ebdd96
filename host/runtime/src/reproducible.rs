//! Compiler flags that keep the builder's folders out of a guest, so that its digest depends only on its source and
//! the toolchain. The build script and `rayprism mode build` share this file.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

/// Returns the `--remap-path-prefix` flags that give fixed names to Cargo's home, each registry's sources and the
/// standard library's sources.
///
/// Panic messages name their source file, and Cargo gives only the workspace's own files a relative path.
pub fn rustflags() -> io::Result<Vec<String>> {
    let cargo_home = cargo_home();
    let sysroot = PathBuf::from(ask_rustc(&["--print", "sysroot"])?);
    // The standard library's files have this name, unless the component rust-src is installed.
    let library = format!("/rustc/{}", rustc_commit()?);

    // Of the prefixes that match, the last one counts.
    let mut flags = vec![
        remap(&cargo_home, "/cargo"),
        remap(&sysroot.join("lib/rustlib/src/rust"), &library),
    ];
    // Each registry has a folder that is named after its host.
    if let Ok(registries) = fs::read_dir(cargo_home.join("registry/src")) {
        for registry in registries.flatten() {
            flags.push(remap(&registry.path(), "/crates"));
        }
    }
    Ok(flags)
}

fn remap(folder: &Path, name: &str) -> String {
    format!("--remap-path-prefix={}={name}", folder.display())
}

fn cargo_home() -> PathBuf {
    match env::var_os("CARGO_HOME") {
        Some(folder) => PathBuf::from(folder),
        None => env::home_dir().map(|home| home.join(".cargo")).unwrap_or_default(),
    }
}

fn rustc_commit() -> io::Result<String> {
    let version = ask_rustc(&["-vV"])?;
    let commit = version.lines().find_map(|line| line.strip_prefix("commit-hash: "));
    Ok(commit.unwrap_or_default().to_owned())
}

/// Returns what rustc prints on standard output. It fails only if rustc cannot be run, whatever the exit status.
fn ask_rustc(arguments: &[&str]) -> io::Result<String> {
    let rustc = env::var_os("RUSTC").unwrap_or("rustc".into());
    let output = Command::new(rustc).args(arguments).output()?;
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}
