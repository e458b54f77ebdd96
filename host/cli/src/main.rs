//! The `rayprism` binary.

mod check;
mod command;
mod explain;
mod guest;
mod installed;
mod live;
mod local;
mod logs;
mod mode;
mod operator;
mod output;
mod policies;
mod policy;
mod pool;
mod reference;
mod render;

use std::process::ExitCode;

/// Most of the operator's work is building and dropping small values, on which glibc spent a sixth of its time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    match command::run(std::env::args_os().collect()) {
        Ok(code) => code,
        Err(error) if output::is_broken_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            output::error(format_args!("{error:#}"));
            ExitCode::FAILURE
        }
    }
}
