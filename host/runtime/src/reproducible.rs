//! Compiler flags that keep the builder's folders out of a guest, so that its digest depends only on its source and
//! the toolchain. The build script and `rayprism mode build` share this file.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs, io};

/// Panic messages name their source file, and Cargo gives only the workspace's own files a relative path.
pub fn rustflags() -> io::Result<Vec<String>> {
    let rustc = env::var_os("RUSTC").unwrap_or("rustc".into());
    let ask = |arguments: &[&str]| {
        Command::new(&rustc)
            .args(arguments)
            .output()
            .map(|it| String::from_utf8_lossy(&it.stdout).trim().to_owned())
    };
    let (sysroot, version) = (PathBuf::from(ask(&["--print", "sysroot"])?), ask(&["-vV"])?);
    // The standard library's files have this name, unless the component rust-src is installed.
    let commit = version
        .lines()
        .find_map(|line| line.strip_prefix("commit-hash: "))
        .unwrap_or_default();
    let library = format!("/rustc/{commit}");
    let cargo_home = env::var_os("CARGO_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(env::home_dir()?.join(".cargo")));
    let cargo_home = cargo_home.unwrap_or_default();
    // Each registry has a folder that is named after its host.
    let registries = fs::read_dir(cargo_home.join("registry/src"))
        .into_iter()
        .flatten()
        .flatten();
    // Of the prefixes that match, the last one counts.
    let mut prefixes = vec![
        (cargo_home, "/cargo"),
        (sysroot.join("lib/rustlib/src/rust"), library.as_str()),
    ];
    prefixes.extend(registries.map(|registry| (registry.path(), "/crates")));
    Ok(prefixes
        .iter()
        .map(|(from, to)| format!("--remap-path-prefix={}={to}", from.display()))
        .collect())
}
