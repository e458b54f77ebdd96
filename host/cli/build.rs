//! Embeds the templates, the SDKs, the WIT and the built-in guests' sources and cases, for `mode new` and `policy new`.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::Result;

fn main() -> Result<()> {
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").canonicalize()?;
    let mut files = Vec::new();
    for folder in ["wit", "guests", "host/cli/templates"] {
        println!("cargo::rerun-if-changed={}", workspace.join(folder).display());
        collect(&workspace.join(folder), &mut files)?;
    }
    files.sort();
    let mut table = String::new();
    for file in files {
        writeln!(table, "({:?}, include_str!({file:?})),", file.strip_prefix(&workspace)?)?;
    }
    Ok(fs::write(
        Path::new(&env::var("OUT_DIR")?).join("sources.rs"),
        format!("&[{table}]"),
    )?)
}

fn collect(folder: &Path, files: &mut Vec<PathBuf>) -> Result<()> {
    for entry in fs::read_dir(folder)? {
        let (entry, wanted) = (
            entry?,
            ["rs", "py", "typed", "ts", "mjs", "json", "wit", "yaml", "md", "in"],
        );
        let path = entry.path();
        if entry.file_type()?.is_dir() {
            // No project gets the first two, and the rest are what tools leave behind.
            let is_unwanted = ["examples", "tests", "dist", "node_modules"]
                .iter()
                .any(|name| path.ends_with(name));
            if !is_unwanted && !entry.file_name().to_string_lossy().starts_with('.') {
                collect(&path, files)?;
            }
        } else if path
            .extension()
            .is_some_and(|extension| wanted.iter().any(|wanted| extension == *wanted))
        {
            files.push(path);
        }
    }
    Ok(())
}
