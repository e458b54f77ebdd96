//! Why a component does not load.

use rayprism_api::guest::Fault;
use rayprism_api::text::keep_start;

use crate::role::Role;

#[derive(Clone, Debug, thiserror::Error)]
pub enum LoadError {
    #[error("the module is larger than limits.moduleSize ({0} bytes)")]
    TooLarge(usize),
    #[error("the file is not WebAssembly")]
    NotWasm,
    #[error("this is a core module, not a component; build it with `rayprism mode build` or `rayprism policy build`")]
    CoreModule,
    #[error("the component is invalid: {0}")]
    Invalid(String),
    #[error("the component took longer to compile than limits.compileSeconds ({0})")]
    TooSlow(u64),
    #[error(
        "the component imports {0}, but a guest gets no clock, files or network; build it for \
         wasm32-unknown-unknown, or with componentize-py's --stub-wasi"
    )]
    Import(String),
    #[error("the component does not implement the world rayprism:{0}/{0}@1.0.0: {1}")]
    WrongWorld(Role, String),
    #[error("describe failed: {0}")]
    Describe(Fault),
    #[error("cannot run the compiler: {0}")]
    Internal(String),
}

impl LoadError {
    pub(crate) fn invalid(error: impl std::fmt::Display) -> Self {
        Self::Invalid(format!("{error:#}"))
    }

    pub(crate) fn internal(error: impl std::fmt::Display) -> Self {
        Self::Internal(format!("{error:#}"))
    }

    pub(crate) fn wrong_world(role: Role, error: impl std::fmt::Display) -> Self {
        Self::WrongWorld(role, keep_start(&format!("{error:#}"), 500))
    }
}
