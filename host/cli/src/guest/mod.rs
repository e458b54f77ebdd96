//! What `rayprism mode` and `rayprism policy` share.

pub mod build;
pub mod project;
pub mod push;
pub mod rollout;

use std::path::Path;

use anyhow::{Context, Result};
use rayprism_runtime::Role;

pub fn read(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

/// The component in that file, or else the built-in guest of that name.
pub fn read_or_builtin(role: Role, path: &Path) -> Result<Vec<u8>> {
    path.to_str()
        .and_then(|name| role.builtin(name))
        .filter(|_| !path.is_file())
        .map_or_else(|| read(path), |it| Ok(it.to_vec()))
}
