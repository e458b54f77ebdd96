use std::collections::HashMap;
use std::sync::{Arc, Weak};

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use rayprism_runtime::{Compiler, Digest, Limits, LoadError, Module, Runtime};
use tokio::sync::Semaphore;

/// So that one slow module does not hold up all others, while several cannot take all the memory.
const COMPILERS: usize = 2;

#[async_trait]
pub trait Loader: Send + Sync {
    async fn load(&self, component: Bytes, limits: Limits) -> Result<Arc<Module>, LoadError>;
}

/// Compiles each component once for as long as it is in use.
pub struct Compiling {
    runtime: Runtime,
    compiler: Compiler,
    turns: Semaphore,
    modules: Mutex<HashMap<Digest, Weak<Module>>>,
}

impl Compiling {
    pub fn new(runtime: Runtime, compiler: Compiler) -> Self {
        Self { runtime, compiler, turns: Semaphore::new(COMPILERS), modules: Mutex::default() }
    }
}

#[async_trait]
impl Loader for Compiling {
    async fn load(&self, component: Bytes, limits: Limits) -> Result<Arc<Module>, LoadError> {
        let known = self.modules.lock().get(&Digest::of(&component)).and_then(Weak::upgrade);
        if let Some(module) = known.filter(|module| module.size <= limits.module_bytes) {
            return Ok(module);
        }
        let _turn = self.turns.acquire().await;
        let (runtime, compiler) = (self.runtime.clone(), self.compiler.clone());
        let loading = tokio::task::spawn_blocking(move || runtime.load(&component, &limits, &compiler));
        let module = Arc::new(loading.await.map_err(|error| LoadError::Internal(error.to_string()))??);
        let mut modules = self.modules.lock();
        modules.retain(|_, module| module.strong_count() > 0);
        modules.insert(module.digest.clone(), Arc::downgrade(&module));
        Ok(module)
    }
}
