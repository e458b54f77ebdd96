//! Compiling components, a few at a time and off the async threads.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use rayprism_runtime::compile::Memory;
use rayprism_runtime::{Compiler, Digest, Limits, LoadError, Module, PolicyModule, Role, Runtime};
use tokio::sync::Semaphore;

/// Turns a component into a module that can be called. The simulator has a stand-in for it.
#[async_trait]
pub trait Loader: Send + Sync {
    /// Loads a mode's component.
    async fn load(&self, component: Bytes, limits: Limits) -> Result<Arc<Module>, LoadError>;

    async fn load_policy(&self, component: Bytes, limits: Limits) -> Result<Arc<PolicyModule>, LoadError>;
}

/// A loader that compiles each component once for as long as it is in use.
pub struct Compiling {
    runtime: Runtime,
    compiler: Compiler,
    /// There is a permit for each compilation that fits in memory.
    permits: Arc<Semaphore>,
    /// Built-in guests are small, and do not wait for someone's guest that takes minutes to compile.
    builtin_permit: Arc<Semaphore>,
    modes: ModulesInUse<Module>,
    policies: ModulesInUse<PolicyModule>,
}

/// The runtime's function that compiles a module of type `M`.
type Compile<M> = fn(&Runtime, &[u8], &Limits, &Compiler) -> Result<M, LoadError>;

impl Compiling {
    pub fn new(runtime: Runtime, compiler: Compiler) -> Self {
        Self {
            runtime,
            compiler,
            permits: Arc::new(Semaphore::new(Memory::of_this_process().compilers())),
            builtin_permit: Arc::new(Semaphore::new(1)),
            modes: ModulesInUse(Mutex::default()),
            policies: ModulesInUse(Mutex::default()),
        }
    }

    /// Returns the module that `in_use` has for this component. Otherwise waits for a permit, compiles the component on
    /// another thread, and adds the module to `in_use`.
    async fn reuse_or_compile<M: Send + Sync + 'static>(
        &self,
        in_use: &ModulesInUse<M>,
        compile: Compile<M>,
        component: Bytes,
        limits: Limits,
    ) -> Result<Arc<M>, LoadError> {
        let digest = Digest::of(&component);
        // A component that is too large for these limits must fail, even if it has loaded under others.
        let is_within_limit = component.len() <= limits.module_bytes;
        let reuse = || if is_within_limit { in_use.get(&digest) } else { None };
        if let Some(module) = reuse() {
            return Ok(module);
        }

        let permit = self.permits_for(&component).acquire_owned().await;
        // The load that this one has waited for may have been of the same component.
        if let Some(module) = reuse() {
            return Ok(module);
        }
        let runtime = self.runtime.clone();
        let compiler = self.compiler.clone();
        let task = tokio::task::spawn_blocking(move || {
            // The compiler runs on even if this call is dropped, so the permit goes with it.
            (compile(&runtime, &component, &limits, &compiler), permit)
        });
        let (compiled, _permit) = task.await.map_err(|error| LoadError::Internal(error.to_string()))?;
        Ok(in_use.share(digest, compiled?))
    }

    fn permits_for(&self, component: &[u8]) -> Arc<Semaphore> {
        let roles = [Role::Mode, Role::Policy];
        if roles.iter().any(|role| role.builtin_name(component).is_some()) {
            self.builtin_permit.clone()
        } else {
            self.permits.clone()
        }
    }
}

#[async_trait]
impl Loader for Compiling {
    async fn load(&self, component: Bytes, limits: Limits) -> Result<Arc<Module>, LoadError> {
        self.reuse_or_compile(&self.modes, Runtime::load, component, limits)
            .await
    }

    async fn load_policy(&self, component: Bytes, limits: Limits) -> Result<Arc<PolicyModule>, LoadError> {
        self.reuse_or_compile(&self.policies, Runtime::load_policy, component, limits)
            .await
    }
}

/// The modules that something still holds, by their components' digests.
struct ModulesInUse<M>(Mutex<HashMap<Digest, Weak<M>>>);

impl<M> ModulesInUse<M> {
    fn get(&self, digest: &Digest) -> Option<Arc<M>> {
        self.0.lock().get(digest)?.upgrade()
    }

    /// Adds a module and returns it. If another of that digest was compiled at the same time, returns that one instead.
    fn share(&self, digest: Digest, module: M) -> Arc<M> {
        let mut modules = self.0.lock();
        if let Some(known) = modules.get(&digest).and_then(Weak::upgrade) {
            return known;
        }
        let module = Arc::new(module);
        modules.retain(|_, known| known.strong_count() > 0);
        modules.insert(digest, Arc::downgrade(&module));
        module
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use rayprism_runtime::builtin;

    use super::*;

    #[tokio::test]
    async fn loads_of_one_component_at_the_same_time_share_a_module() {
        let loader = Compiling::new(Runtime::new().unwrap(), Compiler::InProcess);
        let load = || loader.load_policy(Bytes::from_static(builtin::POLICIES[0].1), Limits::default());
        let (first, second) = tokio::join!(load(), load());
        assert!(Arc::ptr_eq(&first.unwrap(), &second.unwrap()));
    }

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
