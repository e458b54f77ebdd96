//! Where a component is compiled: in this process, or in a child and through a cache.

use std::path::{Path, PathBuf};
use std::time::Duration;

use wasmtime::Engine;
use wasmtime::component::Component;

use super::cache::CacheEntry;
use super::child;
use super::mapped::load_code;
use crate::error::LoadError;

#[derive(Clone, Debug)]
pub enum Compiler {
    /// Compiles in this process and with no limits, for modules that the caller trusts.
    InProcess,
    /// Runs `program` to compile. The folder `cache` keeps compiled code between runs, and is used only if it belongs
    /// to this user alone.
    Child { program: PathBuf, cache: Option<PathBuf> },
}

impl Compiler {
    pub(crate) fn compile(&self, engine: &Engine, bytes: &[u8], timeout: Duration) -> Result<Component, LoadError> {
        match self {
            Self::InProcess => Component::from_binary(engine, bytes).map_err(LoadError::invalid),
            Self::Child { program, cache } => compile_in_child(program, cache.as_deref(), engine, bytes, timeout),
        }
    }
}

/// Loads the component's code from the cache, or else has a child compile it, and saves it there. A cache that cannot
/// be read or written is no error.
fn compile_in_child(
    program: &Path,
    cache: Option<&Path>,
    engine: &Engine,
    bytes: &[u8],
    timeout: Duration,
) -> Result<Component, LoadError> {
    let entry = cache.and_then(|folder| CacheEntry::locate(folder, engine, bytes));
    let load_cached = || load_code(engine, entry.as_ref()?.private_copy().ok()?).ok();
    if let Some(component) = load_cached() {
        return Ok(component);
    }

    let mut code = child::compile(program, bytes, timeout)?;
    if let Some(entry) = &entry
        && let Err(error) = entry.save(&mut code)
    {
        tracing::debug!(%error, "cannot cache a compiled guest");
    }
    // The cache is the better place to map from, since the folder for temporary files may itself be in memory.
    if let Some(component) = load_cached() {
        return Ok(component);
    }
    load_code(engine, code).map_err(LoadError::internal)
}
