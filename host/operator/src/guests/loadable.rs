//! How a component becomes a mode's revision or a policy's. The store does the rest alike for both.

use bytes::Bytes;
use rayprism_api::guest::Fault;
use rayprism_api::supervision::Needs;
use rayprism_api::{Json, RayPolicySpec, SubmissionModeSpec, Violation};
use rayprism_core::guests::{GuestSpec, Loaded, RevisionInfo};
use rayprism_runtime::{Limits, LoadError, Permissions, PolicyRevision, Revision, Role};

use super::loader::Loader;

/// All that a revision has besides its component. It is saved with the revision.
#[derive(Clone, Default)]
pub(crate) struct Settings {
    /// The name of the RayPolicy. It is empty for a mode.
    pub policy: String,
    pub config: Json,
    /// A mode's spec without its sources and its config. A policy sets only the limits.
    pub spec: SubmissionModeSpec,
}

/// A revision that the runtime can call.
pub(crate) trait Loadable: Clone + Send + Sync + 'static {
    type Spec: GuestSpec;

    const ROLE: Role;

    /// Returns the settings that the resource of that name gives to a revision with that config.
    fn settings(name: &str, spec: &Self::Spec, config: Json) -> Settings;

    fn compile(
        loader: &dyn Loader,
        component: Bytes,
        limits: Limits,
        settings: &Settings,
    ) -> impl Future<Output = Result<Self, LoadError>> + Send;

    /// Returns what the guest declares and the spec does not grant, and what is wrong with the spec's endpoints.
    fn check_grants(&self, spec: &Self::Spec) -> Vec<Violation>;

    /// Returns for how long the guest asks to be called after an attempt's end, if it does.
    fn asked_grace_seconds(&self) -> Option<u32> {
        None
    }

    /// Asks the guest what is wrong with its config. This may take as long as its limits allow.
    fn check_config(&self, settings: &Settings) -> Result<Vec<Violation>, Fault>;

    /// Replaces the revision's name, which is otherwise a hash of its component and its config.
    fn set_name(&mut self, name: String);

    /// Gives the revision the limits of `spec`, and for a mode its other permissions too. The name stays the same.
    fn set_limits(&mut self, spec: &Self::Spec);

    fn info(&self) -> RevisionInfo;

    fn into_loaded(self) -> Loaded<Self> {
        Loaded {
            info: self.info(),
            guest: self,
        }
    }
}

impl Loadable for Revision {
    type Spec = SubmissionModeSpec;

    const ROLE: Role = Role::Mode;

    fn settings(_name: &str, spec: &SubmissionModeSpec, config: Json) -> Settings {
        let spec = SubmissionModeSpec {
            source: None,
            canary: None,
            config: Default::default(),
            ..spec.clone()
        };
        Settings {
            policy: String::new(),
            config,
            spec,
        }
    }

    async fn compile(
        loader: &dyn Loader,
        component: Bytes,
        limits: Limits,
        settings: &Settings,
    ) -> Result<Self, LoadError> {
        let module = loader.load(component, limits).await?;
        Ok(Self::new(module, &settings.config, Permissions::from(&settings.spec)))
    }

    /// A mode may declare kinds that it is not allowed to create, since it may never plan one.
    fn check_grants(&self, spec: &SubmissionModeSpec) -> Vec<Violation> {
        let needs = Needs {
            creates: Vec::new(),
            ..self.module.descriptor.extensions.needs.clone()
        };
        Permissions::from(spec).grants().violations(&needs)
    }

    fn asked_grace_seconds(&self) -> Option<u32> {
        self.module.descriptor.grace_period_seconds()
    }

    fn check_config(&self, settings: &Settings) -> Result<Vec<Violation>, Fault> {
        Ok(self.config_violations(&settings.spec.mode))
    }

    fn set_name(&mut self, name: String) {
        self.name = name;
    }

    fn set_limits(&mut self, spec: &SubmissionModeSpec) {
        self.permissions = Permissions::from(spec);
    }

    fn info(&self) -> RevisionInfo {
        RevisionInfo {
            name: self.name.clone(),
            guest: self.module.descriptor.name.clone(),
            version: self.module.descriptor.version.clone(),
            digest: self.module.digest.to_string(),
        }
    }
}

impl Loadable for PolicyRevision {
    type Spec = RayPolicySpec;

    const ROLE: Role = Role::Policy;

    fn settings(name: &str, spec: &RayPolicySpec, config: Json) -> Settings {
        let spec = SubmissionModeSpec {
            limits: spec.limits.clone(),
            ..SubmissionModeSpec::default()
        };
        Settings {
            policy: name.to_owned(),
            config,
            spec,
        }
    }

    async fn compile(
        loader: &dyn Loader,
        component: Bytes,
        limits: Limits,
        settings: &Settings,
    ) -> Result<Self, LoadError> {
        let module = loader.load_policy(component, limits).await?;
        Ok(Self::new(&settings.policy, module, &settings.config, limits))
    }

    fn check_grants(&self, spec: &RayPolicySpec) -> Vec<Violation> {
        spec.grants().violations(&self.module.descriptor.extensions.needs)
    }

    fn check_config(&self, _settings: &Settings) -> Result<Vec<Violation>, Fault> {
        self.config_violations()
    }

    fn set_name(&mut self, name: String) {
        self.name = name;
    }

    fn set_limits(&mut self, spec: &RayPolicySpec) {
        self.limits = Limits::from(&spec.limits);
    }

    fn info(&self) -> RevisionInfo {
        RevisionInfo {
            name: self.name.clone(),
            guest: self.module.descriptor.name.clone(),
            version: self.module.descriptor.version.clone(),
            digest: self.module.digest.to_string(),
        }
    }
}
