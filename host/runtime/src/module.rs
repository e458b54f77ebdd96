//! A component that has been compiled, and found to be a submission mode.

use rayprism_api::guest::Descriptor;

use crate::compile::Compiler;
use crate::digest::Digest;
use crate::engine::Runtime;
use crate::error::LoadError;
use crate::limits::Limits;
use crate::role::Role;
use crate::wit_1_0::Exports;
use crate::{component, descriptor};

/// A mode's compiled code. With a config it makes a [`Revision`](crate::Revision), which can be called.
pub struct Module {
    pub(crate) runtime: Runtime,
    pub(crate) exports: Exports,
    pub digest: Digest,
    /// The component's size in bytes.
    pub size: usize,
    pub descriptor: Descriptor,
}

impl Runtime {
    /// Compiles a mode and asks it to describe itself. This blocks for as long as the compiler takes.
    pub fn load(&self, bytes: &[u8], limits: &Limits, compiler: &Compiler) -> Result<Module, LoadError> {
        let component = component::compile(self.engine(), Role::Mode, bytes, limits, compiler)?;
        let exports = Exports::of(&component, self.linker())?;

        let call = self.call(limits, |store| exports.describe(store));
        let descriptor = call.result.map_err(LoadError::Describe)?;
        descriptor::check_name_and_version(&descriptor.name, &descriptor.version)?;
        descriptor::check_kinds(&descriptor.kinds)?;

        Ok(Module {
            runtime: self.clone(),
            exports,
            digest: Digest::of(bytes),
            size: bytes.len(),
            descriptor,
        })
    }
}
