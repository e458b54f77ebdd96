//! A component that has been compiled, and found to be a submission mode.

use rayprism_api::guest::Descriptor;
use rayprism_api::text::keep_start;
use wasmtime::component::Component;
use wasmtime::component::types::ComponentItem;

use crate::descriptor::{check_identity, refused};
use crate::{Compiler, Digest, Limits, LoadError, Role, Runtime, wit_1_0};

const CORE_MODULE_HEADER: &[u8] = b"\0asm\x01\0\0\0";

pub struct Module {
    pub(crate) runtime: Runtime,
    pub(crate) exports: wit_1_0::Exports,
    pub digest: Digest,
    pub size: usize,
    pub descriptor: Descriptor,
}

impl Runtime {
    /// Blocks for as long as the compiler takes.
    pub fn load(&self, bytes: &[u8], limits: &Limits, compiler: &Compiler) -> Result<Module, LoadError> {
        let exports = wit_1_0::Exports::of(&self.compile(Role::Mode, bytes, limits, compiler)?, &self.0.linker)?;
        let descriptor = self
            .call(limits, |store| exports.describe(store))
            .result
            .map_err(LoadError::Describe)?;
        check_identity(&descriptor.name, &descriptor.version)?;
        if descriptor.kinds.len() > 64 || descriptor.kinds.iter().any(|kind| kind.to_string().len() > 320) {
            return Err(refused("it names too many kinds, or one that is too long"));
        }
        Ok(Module {
            runtime: self.clone(),
            exports,
            digest: Digest::of(bytes),
            size: bytes.len(),
            descriptor,
        })
    }

    /// The component, if it imports only what its role offers.
    pub(crate) fn compile(
        &self,
        role: Role,
        bytes: &[u8],
        limits: &Limits,
        compiler: &Compiler,
    ) -> Result<Component, LoadError> {
        if bytes.len() > limits.module_bytes {
            return Err(LoadError::TooLarge(limits.module_bytes));
        } else if bytes.starts_with(CORE_MODULE_HEADER) {
            return Err(LoadError::CoreModule);
        } else if !bytes.starts_with(&CORE_MODULE_HEADER[..4]) {
            return Err(LoadError::NotWasm);
        }
        let component = compiler.compile(&self.0.engine, bytes, limits.compile_timeout)?;
        let interfaces: &[&str] = if role == Role::Policy {
            &["log", "reads", "types"]
        } else {
            &["log", "types"]
        };
        let (signature, offered) = (
            component.component_type(),
            Vec::from_iter(interfaces.iter().map(|it| format!("rayprism:{role}/{it}@1.0.0"))),
        );
        let is_foreign = |name: &str, item: &ComponentItem| {
            !offered.iter().any(|it| it == name) && !matches!(item, ComponentItem::Type(_))
        };
        let foreign = signature
            .imports(&self.0.engine)
            .find(|(name, item)| is_foreign(name, &item.ty));
        match foreign.map(|(name, _)| keep_start(name, 200)) {
            Some(name) if name.starts_with("rayprism:") => {
                Err(LoadError::WrongWorld(role, format!("it was built for {name}")))
            }
            Some(name) => Err(LoadError::Import(name)),
            None => Ok(component),
        }
    }
}

/// Wraps a core module, as rustc leaves it, in the component that it describes.
pub fn componentize(module: &[u8]) -> Result<Vec<u8>, LoadError> {
    let encoder = wit_component::ComponentEncoder::default().validate(true).module(module);
    encoder
        .and_then(|mut encoder| encoder.encode())
        .map_err(|error| LoadError::Invalid(format!("{error:#}")))
}
