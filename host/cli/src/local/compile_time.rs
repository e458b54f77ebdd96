//! The flag `--compile-seconds`, and the error that points to it.

use std::fmt;
use std::sync::OnceLock;
use std::time::Duration;

use rayprism_runtime::{Limits, LoadError};

/// A process runs one command, and the flag holds for each guest that the command compiles.
static SECONDS: OnceLock<u64> = OnceLock::new();

// A doc comment here would replace the summary of each command that has the flag.
#[derive(clap::Args)]
pub struct CompileTime {
    /// How long compiling a guest may take. `install` also sets it as limits.compileSeconds [default: the guest's
    /// limit, or 120]
    #[arg(long, global = true, value_name = "SECONDS", display_order = 100)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=3600))]
    compile_seconds: Option<u64>,
}

impl CompileTime {
    /// Puts the flag in force for the rest of this process.
    pub fn apply(&self) {
        if let Some(seconds) = self.compile_seconds {
            SECONDS.get_or_init(|| seconds);
        }
    }

    /// Returns the flag's value, if it was given.
    pub fn seconds() -> Option<u64> {
        SECONDS.get().copied()
    }
}

/// Returns `limits`, with the flag's time to compile if it was given.
pub(super) fn with_flag(limits: &Limits) -> Limits {
    Limits {
        compile_timeout: CompileTime::seconds().map_or(limits.compile_timeout, Duration::from_secs),
        ..*limits
    }
}

/// A compilation has run out of time, which says nothing against the component.
#[derive(Debug)]
pub struct CompiledTooLong {
    seconds: u64,
}

impl std::error::Error for CompiledTooLong {}

impl fmt::Display for CompiledTooLong {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let seconds = self.seconds;
        write!(
            formatter,
            "the component took longer to compile than {seconds} s; allow more with --compile-seconds"
        )
    }
}

/// Words a timeout for the command line, where the remedy is the flag and not a resource's field.
pub(super) fn explain(error: LoadError) -> anyhow::Error {
    match error {
        LoadError::TooSlow(seconds) => CompiledTooLong { seconds }.into(),
        other => other.into(),
    }
}
