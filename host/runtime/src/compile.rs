//! Turning a component into machine code.
//!
//! The compiler can take hundreds of megabytes, and a hostile module can make it take far more, so the operator runs
//! it in a child process that it can cap and kill.

mod memory;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{Read, Seek, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, io};

pub use memory::Memory;
use rustix::process::{Resource, Rlimit, Signal};
use wasmtime::Engine;
use wasmtime::component::Component;

use crate::{Digest, LoadError};

/// The argument with which a [`Compiler::Child`] program must call [`child_main`].
pub const CHILD_ARGUMENT: &str = "compile-guest";
const CACHED_MODULES: usize = 32;

#[derive(Clone, Debug)]
pub enum Compiler {
    /// With no limits: for modules that the caller trusts.
    InProcess,
    /// `cache` keeps compiled code between runs. It is used only if it belongs to this user alone.
    Child { program: PathBuf, cache: Option<PathBuf> },
}

impl Compiler {
    pub(crate) fn compile(&self, engine: &Engine, bytes: &[u8], timeout: Duration) -> Result<Component, LoadError> {
        let Self::Child { program, cache } = self else {
            return Component::from_binary(engine, bytes).map_err(|error| LoadError::Invalid(format!("{error:#}")));
        };
        let cached = cache.as_deref().filter(|folder| is_private(folder)).map(|folder| {
            let mut settings = DefaultHasher::new();
            engine.precompile_compatibility_hash().hash(&mut settings);
            (
                folder,
                folder.join(format!("{}-{:016x}", Digest::of(bytes).hex(), settings.finish())),
            )
        });
        if let Some(component) = cached
            .as_ref()
            .and_then(|(_, path)| map(engine, fs::File::open(path).ok()?).ok())
        {
            return Ok(component);
        }
        let mut code = run_child(program, bytes, timeout)?;
        if let Some((folder, path)) = cached
            && let Err(error) = keep(&mut code, folder, &path)
        {
            tracing::debug!(%error, "cannot cache a compiled guest");
        }
        map(engine, code).map_err(LoadError::internal)
    }
}

#[allow(unsafe_code)]
fn map(engine: &Engine, mut code: fs::File) -> wasmtime::Result<Component> {
    let mut bytes = Vec::new();
    code.rewind()?;
    code.read_to_end(&mut bytes)?;
    // SAFETY: this is machine code, and runs as such. It comes only from our own compiler: straight from the child,
    // or through a folder that nobody else can write to.
    unsafe { Component::deserialize(engine, bytes) }
}

fn is_private(folder: &Path) -> bool {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(folder).is_ok()
        && fs::metadata(folder)
            .is_ok_and(|it| it.uid() == rustix::process::geteuid().as_raw() && it.mode() & 0o022 == 0)
}

fn keep(code: &mut fs::File, folder: &Path, path: &Path) -> io::Result<()> {
    let mut partial = tempfile::NamedTempFile::new_in(folder)?;
    code.rewind()?;
    io::copy(code, &mut partial)?;
    partial.as_file().sync_all()?;
    partial.persist(path)?;

    let mut entries: Vec<_> = fs::read_dir(folder)?.flatten().collect();
    entries.sort_by_cached_key(|entry| std::cmp::Reverse(entry.metadata().and_then(|it| it.modified()).ok()));
    entries
        .iter()
        .skip(CACHED_MODULES)
        .try_for_each(|entry| fs::remove_file(entry.path()))
}

/// Files, not pipes, so that nothing needs pumping while we watch the clock.
fn run_child(program: &Path, bytes: &[u8], timeout: Duration) -> Result<fs::File, LoadError> {
    let start = || -> io::Result<_> {
        let (mut input, code, errors) = (tempfile::tempfile()?, tempfile::tempfile()?, tempfile::tempfile()?);
        input.write_all(bytes)?;
        input.rewind()?;
        let mut command = Command::new(program);
        command
            .arg(CHILD_ARGUMENT)
            .env_clear()
            .stdin(input)
            .stdout(code.try_clone()?);
        Ok((command.stderr(Stdio::from(errors.try_clone()?)).spawn()?, code, errors))
    };
    let (mut child, code, mut errors) = start().map_err(LoadError::internal)?;
    let (deadline, memory) = (Instant::now() + timeout, Memory::of_this_process());
    let status = loop {
        match child.try_wait().map_err(LoadError::internal)? {
            Some(status) => break status,
            None if memory::used_by(child.id()) > memory.per_compiler() => {
                break child.kill().and_then(|()| child.wait()).map_err(LoadError::internal)?;
            }
            None if Instant::now() < deadline => std::thread::sleep(Duration::from_millis(10)),
            None => {
                child.kill().and_then(|()| child.wait()).map_err(LoadError::internal)?;
                return Err(LoadError::TooSlow(timeout.as_secs()));
            }
        }
    };
    if status.success() {
        return Ok(code);
    }
    let mut message = String::new();
    errors
        .rewind()
        .and_then(|()| errors.take(2048).read_to_string(&mut message))
        .map_err(LoadError::internal)?;
    // Rust aborts when an allocation fails, wasmtime may return an error, and we or the kernel kill.
    let is_out_of_memory = ["memory allocation of", "out of memory"]
        .iter()
        .any(|words| message.contains(words))
        || status.signal() == Some(Signal::KILL.as_raw());
    Err(match status.code() {
        _ if is_out_of_memory => LoadError::Internal(memory.exhausted()),
        Some(_) => LoadError::Invalid(message.trim().to_owned()),
        None => LoadError::Invalid(format!("the compiler died ({status})")),
    })
}

/// The child's side: a component on standard input, its machine code on standard output.
pub fn child_main() -> wasmtime::Result<()> {
    // This counts address space, of which the allocator reserves far more than it uses, so it cannot follow a small
    // limit. The parent sees to that.
    let inherited = rustix::process::getrlimit(Resource::Data).current.unwrap_or(u64::MAX);
    let cap = Some(memory::MAX_PER_COMPILER.min(inherited));
    rustix::process::setrlimit(
        Resource::Data,
        Rlimit {
            current: cap,
            maximum: cap,
        },
    )?;
    // Where memory is short, the kernel should end this process and not the operator.
    _ = fs::write("/proc/self/oom_score_adj", "1000");
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes)?;
    let code = Engine::new(&crate::engine::config())?.precompile_component(&bytes)?;
    Ok(io::stdout().write_all(&code)?)
}
