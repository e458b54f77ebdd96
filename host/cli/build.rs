//! Embeds the templates, the SDKs, the WIT and the built-in guests' sources and cases, for `mode new` and `policy new`.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::Result;

const EMBEDDED_FOLDERS: [&str; 3] = ["wit", "guests", "host/cli/templates"];
const EMBEDDED_EXTENSIONS: [&str; 10] = ["rs", "py", "typed", "ts", "mjs", "json", "wit", "yaml", "md", "in"];
/// A new project needs no examples and no tests of ours. Build tools leave the other two folders behind.
const SKIPPED_FOLDERS: [&str; 4] = ["examples", "tests", "dist", "node_modules"];

fn main() -> Result<()> {
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").canonicalize()?;
    let mut files = Vec::new();
    for name in EMBEDDED_FOLDERS {
        let folder = workspace.join(name);
        println!("cargo::rerun-if-changed={}", folder.display());
        collect_files(&folder, &mut files)?;
    }
    files.sort();

    let mut entries = String::new();
    for file in files {
        let relative_path = file.strip_prefix(&workspace)?;
        writeln!(entries, "({relative_path:?}, include_str!({file:?})),")?;
    }
    let output = Path::new(&env::var("OUT_DIR")?).join("sources.rs");
    fs::write(output, format!("&[{entries}]"))?;
    Ok(())
}

/// Adds the files to embed from `folder` and from the folders below it.
fn collect_files(folder: &Path, files: &mut Vec<PathBuf>) -> Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let path = entry.path();
        if entry.file_type()?.is_dir() {
            if !is_skipped_folder(&entry.file_name().to_string_lossy()) {
                collect_files(&path, files)?;
            }
        } else if has_embedded_extension(&path) {
            files.push(path);
        }
    }
    Ok(())
}

fn is_skipped_folder(name: &str) -> bool {
    name.starts_with('.') || SKIPPED_FOLDERS.contains(&name)
}

fn has_embedded_extension(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    EMBEDDED_EXTENSIONS.iter().any(|embedded| extension == *embedded)
}
