//! The `rayprism` binary, which is both the operator and its command-line tools. `command.rs` lists the commands.

mod check;
mod command;
mod connect;
mod explain;
mod guest;
mod installed;
mod live;
mod local;
mod logs;
mod mode;
mod operator;
mod outcome;
mod output;
mod plugin;
mod policies;
mod policy;
mod pool;
mod reference;
mod render;
mod subject;

use std::process::ExitCode;

/// The operator mostly builds and drops small values. With glibc's allocator, that takes a sixth of its time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Has glibc look up hosts and users with its built-in code. A static glibc would otherwise load the machine's own NSS
/// modules, and can crash in those of another version.
#[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
#[allow(unsafe_code, reason = "only glibc's own function can set this")]
fn use_built_in_lookups() {
    use std::ffi::{c_char, c_int};
    unsafe extern "C" {
        fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
    }
    for (database, services) in [(c"hosts", c"files dns"), (c"passwd", c"files")] {
        // SAFETY: Both arguments are static C strings, and no other thread has started.
        unsafe { __nss_configure_lookup(database.as_ptr(), services.as_ptr()) };
    }
}

fn main() -> ExitCode {
    #[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
    use_built_in_lookups();
    match command::run(std::env::args_os().collect()) {
        Ok(code) => code,
        // The reader has all that it wanted, as with `rayprism logs my-job | head`.
        Err(error) if output::is_broken_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            output::error(format_args!("{error:#}"));
            ExitCode::FAILURE
        }
    }
}
