use std::collections::HashMap;
use std::sync::{Arc, Weak};

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use rayprism_api::guest::Fault;
use rayprism_runtime::compile::Memory;
use rayprism_runtime::{Compiler, Digest, Limits, LoadError, Module, PolicyModule, Runtime};
use tokio::sync::Semaphore;

#[async_trait]
pub trait Loader: Send + Sync {
    async fn load(&self, component: Bytes, limits: Limits) -> Result<Arc<Module>, LoadError>;
    async fn load_policy(&self, component: Bytes, limits: Limits) -> Result<Arc<PolicyModule>, LoadError>;
}

/// Says whether a busy machine could be the cause, so that the same component may load later.
pub(super) fn may_be_overload(error: &LoadError) -> bool {
    matches!(error, LoadError::TooSlow(_) | LoadError::Internal(_) | LoadError::Describe(Fault::OverLimit(_)))
}

/// Compiles each component once for as long as it is in use.
pub struct Compiling {
    runtime: Runtime,
    compiler: Compiler,
    permits: Arc<Semaphore>,
    modes: InUse<Module>,
    policies: InUse<PolicyModule>,
}

type InUse<M> = Mutex<HashMap<Digest, Weak<M>>>;
type Load<M> = fn(&Runtime, &[u8], &Limits, &Compiler) -> Result<M, LoadError>;

impl Compiling {
    pub fn new(runtime: Runtime, compiler: Compiler) -> Self {
        let permits = Arc::new(Semaphore::new(Memory::of_this_process().compilers()));
        Self { runtime, compiler, permits, modes: Mutex::default(), policies: Mutex::default() }
    }

    async fn once<M: Send + Sync + 'static>(
        &self,
        in_use: &InUse<M>,
        load: Load<M>,
        component: Bytes,
        limits: Limits,
    ) -> Result<Arc<M>, LoadError> {
        let digest = Digest::of(&component);
        let known = in_use.lock().get(&digest).and_then(Weak::upgrade);
        if let Some(module) = known.filter(|_| component.len() <= limits.module_bytes) {
            return Ok(module);
        }
        let permit = self.permits.clone().acquire_owned().await;
        let (runtime, compiler) = (self.runtime.clone(), self.compiler.clone());
        let loading = tokio::task::spawn_blocking(move || {
            // The compiler runs on even if this call is dropped.
            let _permit = permit;
            load(&runtime, &component, &limits, &compiler)
        });
        let module = Arc::new(loading.await.map_err(|error| LoadError::Internal(error.to_string()))??);
        let mut in_use = in_use.lock();
        in_use.retain(|_, module| module.strong_count() > 0);
        in_use.insert(digest, Arc::downgrade(&module));
        Ok(module)
    }
}

#[async_trait]
impl Loader for Compiling {
    async fn load(&self, component: Bytes, limits: Limits) -> Result<Arc<Module>, LoadError> {
        self.once(&self.modes, Runtime::load, component, limits).await
    }

    async fn load_policy(&self, component: Bytes, limits: Limits) -> Result<Arc<PolicyModule>, LoadError> {
        self.once(&self.policies, Runtime::load_policy, component, limits).await
    }
}
