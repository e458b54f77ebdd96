//! Keeping large, constant data in files that are mapped into memory.
//!
//! The kernel reads only the pages that are used, and can drop them again when memory is short. Each of these files has
//! no name, so nothing can change or truncate it while it is mapped.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::fd::AsRawFd;

use memmap2::Mmap;
use wasmtime::Engine;
use wasmtime::component::Component;

/// The folder in which this process's open files have names, which wasmtime needs.
const OPEN_FILES: &str = if cfg!(target_os = "linux") {
    "/proc/self/fd"
} else {
    "/dev/fd"
};

/// Maps a component's machine code and its first memory, or else copies them. `code` must have no name and no writer.
#[allow(unsafe_code)]
pub(super) fn load_code(engine: &Engine, mut code: File) -> wasmtime::Result<Component> {
    let path = format!("{OPEN_FILES}/{}", code.as_raw_fd());
    // SAFETY: this is machine code, and runs as such. It comes only from our own compiler: straight from the child,
    // or through a folder that nobody else can write to. The file has no name, so it stays as it is.
    let cannot_map = match unsafe { Component::deserialize_file(engine, path) } {
        Ok(component) => return Ok(component),
        Err(error) => error,
    };

    // A file system that is mounted with `noexec` maps no code.
    let mut bytes = Vec::new();
    code.rewind()?;
    code.read_to_end(&mut bytes)?;
    // SAFETY: it is the same code.
    let component = unsafe { Component::deserialize(engine, bytes) }?;
    tracing::warn!(
        error = format!("{cannot_map:#}"),
        "cannot map a compiled guest, so all of it stays in memory"
    );
    Ok(component)
}

/// Returns a copy of `bytes` that takes no room on the heap, for a component that is kept and seldom read.
#[allow(unsafe_code)]
pub fn off_heap(bytes: &[u8]) -> io::Result<impl AsRef<[u8]> + Send + use<>> {
    let mut file = tempfile::tempfile()?;
    file.write_all(bytes)?;
    // SAFETY: the file has no name, and its only handle is closed on return.
    unsafe { Mmap::map(&file) }
}
