//! Guests that only a few stories use. Each is compiled when an operator first loads it, so that seeds do not wait.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use parking_lot::Mutex;
use rayprism_api::object::Kind;
use rayprism_operator::guests::blob;
use rayprism_runtime::harness::workspace_component;
use rayprism_runtime::{Compiler, Limits, LoadError, Module, PolicyModule, Role, Runtime};
use serde_json::{Value, json};

use crate::run::OPERATOR_NAMESPACE;
use crate::world::World;

type Compiled<M> = Mutex<BTreeMap<Vec<u8>, Arc<M>>>;
type Compile<M> = fn(&Runtime, &[u8], &Limits, &Compiler) -> Result<M, LoadError>;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

pub fn mode(component: &Bytes) -> Result<Arc<Module>, LoadError> {
    static MODES: Compiled<Module> = Mutex::new(BTreeMap::new());
    compile_once(&MODES, Runtime::load, component)
}

pub fn policy(component: &Bytes) -> Result<Arc<PolicyModule>, LoadError> {
    static POLICIES: Compiled<PolicyModule> = Mutex::new(BTreeMap::new());
    compile_once(&POLICIES, Runtime::load_policy, component)
}

fn compile_once<M>(compiled: &Compiled<M>, compile: Compile<M>, component: &[u8]) -> Result<Arc<M>, LoadError> {
    let mut compiled = compiled.lock();
    if !compiled.contains_key(component) {
        let module = compile(&RUNTIME, component, &Limits::default(), &Compiler::InProcess)?;
        compiled.insert(component.to_vec(), Arc::new(module));
    }
    Ok(compiled[component].clone())
}

impl World {
    /// Uploads the guest of one of the workspace's packages, and returns the `source` that names it.
    pub fn upload_package(&mut self, role: Role, package: &str) -> Value {
        let component = std::fs::read(workspace_component(package)).unwrap();
        let first = Kind::CONFIG_MAP.named(OPERATOR_NAMESPACE, package);
        for (part, body) in blob::split(&first, &role.file_name(), &component, None) {
            _ = self.create(&part, body);
        }
        json!({"configMap": {"name": package}})
    }
}
