use std::collections::HashMap;
use std::sync::{Arc, Weak};

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use rayprism_api::guest::Fault;
use rayprism_runtime::compile::Memory;
use rayprism_runtime::{Compiler, Digest, Limits, LoadError, Module, PolicyModule, Role, Runtime};
use tokio::sync::Semaphore;

#[async_trait]
pub trait Loader: Send + Sync {
    async fn load(&self, component: Bytes, limits: Limits) -> Result<Arc<Module>, LoadError>;
    async fn load_policy(&self, component: Bytes, limits: Limits) -> Result<Arc<PolicyModule>, LoadError>;
}

/// Says whether a busy machine could be the cause, so that the same component may load later.
pub(super) fn may_be_overload(error: &LoadError) -> bool {
    matches!(
        error,
        LoadError::TooSlow(_) | LoadError::Internal(_) | LoadError::Describe(Fault::OverLimit(_))
    )
}

/// Compiles each component once for as long as it is in use.
pub struct Compiling {
    runtime: Runtime,
    compiler: Compiler,
    permits: Arc<Semaphore>,
    /// Built-in guests are small, and do not wait for someone's guest that takes minutes to compile.
    builtin_permit: Arc<Semaphore>,
    modes: InUse<Module>,
    policies: InUse<PolicyModule>,
}

type InUse<M> = Mutex<HashMap<Digest, Weak<M>>>;
type Load<M> = fn(&Runtime, &[u8], &Limits, &Compiler) -> Result<M, LoadError>;

impl Compiling {
    pub fn new(runtime: Runtime, compiler: Compiler) -> Self {
        let permits = Arc::new(Semaphore::new(Memory::of_this_process().compilers()));
        let builtin_permit = Arc::new(Semaphore::new(1));
        Self {
            runtime,
            compiler,
            permits,
            builtin_permit,
            modes: Mutex::default(),
            policies: Mutex::default(),
        }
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
        let is_builtin = [Role::Mode, Role::Policy]
            .into_iter()
            .any(|role| role.builtin_name(&component).is_some());
        let permits = if is_builtin {
            &self.builtin_permit
        } else {
            &self.permits
        };
        let permit = permits.clone().acquire_owned().await;
        let (runtime, compiler) = (self.runtime.clone(), self.compiler.clone());
        let loading = tokio::task::spawn_blocking(move || {
            // The compiler runs on even if this call is dropped.
            let _permit = permit;
            load(&runtime, &component, &limits, &compiler)
        });
        let module = Arc::new(
            loading
                .await
                .map_err(|error| LoadError::Internal(error.to_string()))??,
        );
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

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use rayprism_runtime::builtin;

    use super::*;

    #[tokio::test]
    async fn only_a_built_in_guest_loads_while_others_occupy_the_compilers() {
        let loader = Compiling::new(Runtime::new().unwrap(), Compiler::InProcess);
        loader.permits.forget_permits(usize::MAX);
        let mut other = loader.load_policy(Bytes::from_static(b"another guest"), Limits::default());
        assert!((&mut other).now_or_never().is_none());
        loader
            .load_policy(Bytes::from_static(builtin::POLICIES[0].1), Limits::default())
            .await
            .unwrap();
        assert!(other.now_or_never().is_none());
    }
}
