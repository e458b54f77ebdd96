//! Runs the user's command, and passes on its signals and its exit code.

use std::os::unix::process::ExitStatusExt;
use std::process::{ExitCode, ExitStatus};

use anyhow::Result;
use rustix::process::{Pid, Signal, kill_process};
use tokio::process::{Child, Command};
use tokio::signal::unix::{SignalKind, signal};

/// A shell reports death by a signal as this plus the signal's number.
const SIGNAL_EXIT_BASE: i32 = 128;

/// Runs a command to its end, and returns its exit code. SIGTERM is passed on to it.
pub async fn run_child(mut command: Command) -> Result<ExitCode> {
    // Ctrl-C is caught and ignored. The terminal sends it to the command too, which may need the dashboard in order to
    // clean up.
    let _interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut child = command.spawn()?;
    loop {
        tokio::select! {
            status = child.wait() => return Ok(exit_code(status?)),
            _ = terminate.recv() => {
                if let Some(pid) = pid_of(&child) {
                    kill_process(pid, Signal::TERM)?;
                }
            }
        }
    }
}

/// Returns the child's process id, unless it has ended.
fn pid_of(child: &Child) -> Option<Pid> {
    let id = i32::try_from(child.id()?).ok()?;
    Pid::from_raw(id)
}

/// Returns the code that a shell would report for a command that has ended in this way.
fn exit_code(status: ExitStatus) -> ExitCode {
    let code = match (status.code(), status.signal()) {
        (Some(code), _) => code,
        (None, Some(signal)) => SIGNAL_EXIT_BASE + signal,
        (None, None) => return ExitCode::FAILURE,
    };
    u8::try_from(code).map_or(ExitCode::FAILURE, ExitCode::from)
}
