//! The `rayprism` binary.

mod check;
mod command;
mod explain;
mod live;
mod local;
mod mode;
mod operator;
mod output;
mod reference;
mod render;

use std::process::ExitCode;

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
