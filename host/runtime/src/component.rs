//! From a file's bytes to a compiled component. Modes and policies share these steps.

use rayprism_api::text::keep_start;
use wasmtime::Engine;
use wasmtime::component::Component;
use wasmtime::component::types::ComponentItem;

use crate::compile::Compiler;
use crate::error::LoadError;
use crate::limits::Limits;
use crate::role::Role;

const WASM_MAGIC: &[u8] = b"\0asm";
/// A component has another version after the magic.
const CORE_MODULE_HEADER: &[u8] = b"\0asm\x01\0\0\0";

/// Checks the file's size and header, compiles it, and checks that it imports only what its role offers.
pub(crate) fn compile(
    engine: &Engine,
    role: Role,
    bytes: &[u8],
    limits: &Limits,
    compiler: &Compiler,
) -> Result<Component, LoadError> {
    if bytes.len() > limits.module_bytes {
        return Err(LoadError::TooLarge(limits.module_bytes));
    }
    if !bytes.starts_with(WASM_MAGIC) {
        return Err(LoadError::NotWasm);
    }
    if bytes.starts_with(CORE_MODULE_HEADER) {
        return Err(LoadError::CoreModule);
    }
    let component = compiler.compile(engine, bytes, limits.compile_timeout)?;
    check_imports(engine, role, &component)?;
    Ok(component)
}

/// Fails at the first import that is neither a type nor offered to the role. An import of ours means that the component
/// was built for another role or version, and gets another error than a foreign one such as WASI.
fn check_imports(engine: &Engine, role: Role, component: &Component) -> Result<(), LoadError> {
    let signature = component.component_type();
    for (name, import) in signature.imports(engine) {
        if role.offers(name) || matches!(import.ty, ComponentItem::Type(_)) {
            continue;
        }
        let name = keep_start(name, 200);
        if name.starts_with("rayprism:") {
            return Err(LoadError::WrongWorld(role, format!("it was built for {name}")));
        }
        return Err(LoadError::Import(name));
    }
    Ok(())
}

/// Wraps a core module, as rustc leaves it, in the component that it describes.
pub fn componentize(module: &[u8]) -> Result<Vec<u8>, LoadError> {
    let mut encoder = wit_component::ComponentEncoder::default()
        .validate(true)
        .module(module)
        .map_err(LoadError::invalid)?;
    encoder.encode().map_err(LoadError::invalid)
}
