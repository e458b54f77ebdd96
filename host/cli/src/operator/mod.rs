//! `rayprism operator` reads its settings as KubeRay does, and starts the controllers.

mod behaviour;
mod config_file;
mod environment;
mod flags;
mod gates;
mod go_flags;
mod logging;
mod modes;
mod start;

pub use behaviour::{Behaviour, uses_routes};
pub use flags::Flags;
pub use go_flags::translate_kuberay_arguments;
pub use start::run;
