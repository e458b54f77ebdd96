//! Reads manifests and guests from this machine, and runs the guests in this process.

mod compile_time;
mod files;
mod flags;
mod host;
mod modes;

pub use compile_time::{CompileTime, CompiledTooLong};
pub use files::{Documents, read_component, read_component_or_builtin, read_documents};
pub use flags::{ModuleArg, Under, mode_to_serve};
pub use host::{GuestIdentity, Host, needs_of_mode};
pub use modes::LocalModes;
