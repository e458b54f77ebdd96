//! A component that has been compiled, and found to be a submission mode.

use rayprism_api::guest::{Descriptor, Fault};
use rayprism_api::text;

use crate::{Compiler, Digest, Limits, Runtime, sandbox, wit_1_0};

const CORE_MODULE_HEADER: &[u8] = b"\0asm\x01\0\0\0";

pub struct Module {
    pub(crate) runtime: Runtime,
    pub(crate) exports: wit_1_0::Exports,
    pub digest: Digest,
    pub size: usize,
    pub descriptor: Descriptor,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum LoadError {
    #[error("the module is larger than limits.moduleSize ({0} bytes)")]
    TooLarge(usize),
    #[error("the file is not WebAssembly")]
    NotWasm,
    #[error("this is a core module, not a component; build it with `rayprism mode build`")]
    CoreModule,
    #[error("the component is invalid: {0}")]
    Invalid(String),
    #[error("the component took longer to compile than limits.compileSeconds ({0})")]
    TooSlow(u64),
    #[error(
        "the component imports {0}, but a mode gets no clock, files or network; build it for \
         wasm32-unknown-unknown, or with componentize-py's --stub-wasi"
    )]
    Import(String),
    #[error("the component does not implement the world rayprism:mode/mode@1.0.0: {0}")]
    WrongWorld(String),
    #[error("describe failed: {0}")]
    Describe(Fault),
    #[error("cannot run the compiler: {0}")]
    Internal(String),
}

impl LoadError {
    pub(crate) fn internal(error: impl std::fmt::Display) -> Self {
        Self::Internal(format!("{error:#}"))
    }
}

impl Runtime {
    /// Blocks for as long as the compiler takes.
    pub fn load(&self, bytes: &[u8], limits: &Limits, compiler: &Compiler) -> Result<Module, LoadError> {
        if bytes.len() > limits.module_bytes {
            return Err(LoadError::TooLarge(limits.module_bytes));
        } else if bytes.starts_with(CORE_MODULE_HEADER) {
            return Err(LoadError::CoreModule);
        } else if !bytes.starts_with(&CORE_MODULE_HEADER[..4]) {
            return Err(LoadError::NotWasm);
        }
        let component = compiler.compile(&self.0.engine, bytes, limits.compile_timeout)?;
        let exports = wit_1_0::Exports::of(&component, &self.0.linker)?;
        let descriptor =
            sandbox::run(self, limits, |store| exports.describe(store)).result.map_err(LoadError::Describe)?;
        check_descriptor(&descriptor).map_err(|cause| LoadError::Describe(Fault::Refused(cause.to_owned())))?;
        Ok(Module { runtime: self.clone(), exports, digest: Digest::of(bytes), size: bytes.len(), descriptor })
    }
}

fn check_descriptor(descriptor: &Descriptor) -> Result<(), &'static str> {
    if descriptor.name.is_empty() || !text::is_label_value(&descriptor.name) {
        Err("the mode's name must be 1 to 63 letters, digits, dashes, dots and underscores")
    } else if descriptor.version.len() > 64 || descriptor.version.contains(char::is_control) {
        Err("the version must be one line of at most 64 bytes")
    } else if descriptor.kinds.len() > 64 || descriptor.kinds.iter().any(|kind| kind.to_string().len() > 320) {
        Err("it names too many kinds, or one that is too long")
    } else {
        Ok(())
    }
}

/// Wraps a core module, as rustc leaves it, in the component that it describes.
pub fn componentize(module: &[u8]) -> Result<Vec<u8>, LoadError> {
    let encoder = wit_component::ComponentEncoder::default().validate(true).module(module);
    encoder.and_then(|mut encoder| encoder.encode()).map_err(|error| LoadError::Invalid(format!("{error:#}")))
}
