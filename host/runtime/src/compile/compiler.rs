//! Where a component is compiled: in this process, or in a child and through a cache.

use std::fs::File;
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};
use std::time::Duration;

use wasmtime::Engine;
use wasmtime::component::Component;

use super::cache::CacheEntry;
use super::child;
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
    if let Some(entry) = &entry
        && let Ok(code) = entry.open()
        && let Ok(component) = load_code(engine, code)
    {
        return Ok(component);
    }

    let mut code = child::compile(program, bytes, timeout)?;
    if let Some(entry) = &entry
        && let Err(error) = entry.save(&mut code)
    {
        tracing::debug!(%error, "cannot cache a compiled guest");
    }
    load_code(engine, code).map_err(LoadError::internal)
}

#[allow(unsafe_code)]
fn load_code(engine: &Engine, mut code: File) -> wasmtime::Result<Component> {
    let mut bytes = Vec::new();
    code.rewind()?;
    code.read_to_end(&mut bytes)?;
    // SAFETY: this is machine code, and runs as such. It comes only from our own compiler: straight from the child,
    // or through a folder that nobody else can write to.
    unsafe { Component::deserialize(engine, bytes) }
}
