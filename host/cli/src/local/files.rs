//! Reads the files that a user names on the command line.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result};
use rayprism_api::manifest::{self, Manifest};
use rayprism_runtime::Role;

pub fn read_component(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

/// Reads the component in a file. If there is no such file, `path` may be the name of a built-in guest.
pub fn read_component_or_builtin(role: Role, path: &Path) -> Result<Vec<u8>> {
    let builtin = path.to_str().and_then(|name| role.builtin(name));
    match builtin {
        Some(component) if !path.is_file() => Ok(component.to_vec()),
        _ => read_component(path),
    }
}

/// Reads the manifests in a file, or in the standard input if `path` is `-`.
pub fn read_manifests(path: &Path) -> Result<Vec<Manifest>> {
    let read = || -> Result<Vec<Manifest>> {
        let text = decode(read_file_or_stdin(path)?)?;
        Ok(manifest::read(&text)?)
    };
    read().with_context(|| path.display().to_string())
}

fn read_file_or_stdin(path: &Path) -> std::io::Result<Vec<u8>> {
    if path != "-" {
        return std::fs::read(path);
    }
    let mut bytes = Vec::new();
    std::io::stdin().read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Decodes UTF-8, or the UTF-16 with a byte order mark that PowerShell's `>` writes. kubectl reads both.
fn decode(bytes: Vec<u8>) -> Result<String> {
    let to_code_unit = match bytes[..] {
        [0xff, 0xfe, ..] => u16::from_le_bytes,
        [0xfe, 0xff, ..] => u16::from_be_bytes,
        _ => return String::from_utf8(bytes).context("it is not UTF-8 text"),
    };
    let (pairs, _odd_byte) = bytes.as_chunks();
    let code_units: Vec<u16> = pairs.iter().copied().map(to_code_unit).collect();
    String::from_utf16(&code_units).context("it is not UTF-16 text")
}
