//! The compiler's process, from both sides. It reads a component on standard input, and writes its machine code to
//! standard output.

use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

use rustix::process::{Resource, Rlimit, Signal};
use wasmtime::Engine;

use super::memory::{self, Memory};
use crate::engine;
use crate::error::LoadError;

/// The argument with which a [`Compiler::Child`](super::Compiler::Child) program must call [`child_main`].
pub const CHILD_ARGUMENT: &str = "compile-guest";

/// How often the parent looks at the child's time and memory.
const POLL_INTERVAL: Duration = Duration::from_millis(10);
/// How much of the child's standard error goes into a message.
const ERROR_BYTES: u64 = 2048;

/// Runs `program` on a component, and returns a file with its machine code. The file has no name.
pub(super) fn compile(program: &Path, component: &[u8], timeout: Duration) -> Result<File, LoadError> {
    let mut compilation = Compilation::start(program, component).map_err(LoadError::internal)?;
    let memory = Memory::of_this_process();
    let status = compilation.wait(timeout, memory)?;
    if status.success() {
        return Ok(compilation.code);
    }
    let message = compilation.error_output().map_err(LoadError::internal)?;
    Err(explain_failure(status, &message, memory))
}

/// A running child. Its streams are files and not pipes, so that nothing needs pumping while we watch the clock.
struct Compilation {
    child: Child,
    code: File,
    errors: File,
}

impl Compilation {
    fn start(program: &Path, component: &[u8]) -> io::Result<Self> {
        let mut input = tempfile::tempfile()?;
        input.write_all(component)?;
        input.rewind()?;
        let code = tempfile::tempfile()?;
        let errors = tempfile::tempfile()?;
        let child = Command::new(program)
            .arg(CHILD_ARGUMENT)
            .env_clear()
            .stdin(input)
            .stdout(code.try_clone()?)
            .stderr(errors.try_clone()?)
            .spawn()?;
        Ok(Self { child, code, errors })
    }

    /// Waits for the child to end, and kills it if it takes too much time or memory.
    ///
    /// Only too much time is an error here. Too much memory returns the status of the killed child, which
    /// `explain_failure` reads as a lack of memory.
    fn wait(&mut self, timeout: Duration, memory: Memory) -> Result<ExitStatus, LoadError> {
        let deadline = Instant::now() + timeout;
        loop {
            if let Some(status) = self.child.try_wait().map_err(LoadError::internal)? {
                return Ok(status);
            }
            if memory::used_by(self.child.id()) > memory.per_compiler() {
                return self.kill();
            }
            if Instant::now() >= deadline {
                self.kill()?;
                return Err(LoadError::TooSlow(timeout.as_secs()));
            }
            std::thread::sleep(POLL_INTERVAL);
        }
    }

    fn kill(&mut self) -> Result<ExitStatus, LoadError> {
        self.child.kill().map_err(LoadError::internal)?;
        self.child.wait().map_err(LoadError::internal)
    }

    fn error_output(mut self) -> io::Result<String> {
        let mut message = Vec::new();
        self.errors.rewind()?;
        self.errors.take(ERROR_BYTES).read_to_end(&mut message)?;
        // The cut may fall inside a character.
        Ok(String::from_utf8_lossy(&message).into_owned())
    }
}

/// Turns a failed child's status and standard error into an error. A lack of memory is `Internal`, and any other
/// failure is blamed on the component.
fn explain_failure(status: ExitStatus, message: &str, memory: Memory) -> LoadError {
    // When memory runs out, Rust aborts, or wasmtime returns an error, or we or the kernel kill the child.
    let is_out_of_memory = message.contains("memory allocation of")
        || message.contains("out of memory")
        || status.signal() == Some(Signal::KILL.as_raw());
    if is_out_of_memory {
        return LoadError::Internal(memory.exhausted_message());
    }
    match status.code() {
        Some(_) => LoadError::Invalid(message.trim().to_owned()),
        None => LoadError::Invalid(format!("the compiler died ({status})")),
    }
}

/// Runs the child's side: limits its own memory, and compiles standard input to standard output.
pub fn child_main() -> wasmtime::Result<()> {
    limit_own_memory()?;
    let mut component = Vec::new();
    io::stdin().read_to_end(&mut component)?;
    let code = Engine::new(&engine::config())?.precompile_component(&component)?;
    io::stdout().write_all(&code)?;
    Ok(())
}

/// Caps this process's data segment at `MAX_PER_COMPILER`, and asks the kernel to kill it first if memory runs out.
fn limit_own_memory() -> wasmtime::Result<()> {
    // This limit counts address space, of which the allocator reserves far more than it uses. So it cannot follow a
    // small limit on memory, and the parent enforces that.
    let inherited = rustix::process::getrlimit(Resource::Data).current.unwrap_or(u64::MAX);
    let bytes = memory::MAX_PER_COMPILER.min(inherited);
    let limit = Rlimit {
        current: Some(bytes),
        maximum: Some(bytes),
    };
    rustix::process::setrlimit(Resource::Data, limit)?;
    // Where memory is short, the kernel should end this process and not the operator. Not every system has the file.
    _ = fs::write("/proc/self/oom_score_adj", "1000");
    Ok(())
}
