//! Loading revisions, and saving them. Only the leader saves.

use std::sync::Arc;

use backon::Retryable;
use bytes::Bytes;
use rayprism_api::guest::{Fault, Guest};
use rayprism_api::mode::Source;
use rayprism_api::{AttemptRecord, Json, Kind, RayPolicySpec, SubmissionModeSpec, Violation, validate};
use rayprism_runtime::{Limits, LoadError, Module, Permissions, PolicyRevision, Revision, Role};
use tokio::sync::{Mutex, MutexGuard};
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::blob::FetchError;
use super::catalog::{Catalog, Earlier};
use super::loader::{self, Loader};
use super::policies::PolicyCatalog;
use super::saved::{self, Saved, Saver, random_key};
use super::signature::Untrusted;
use super::source::{Component, Sources};
use crate::clock::Clock;
use crate::kube::{ApiError, RETRIES, backoff};

/// A mode that serves wherever no SubmissionMode of its name does.
#[derive(Clone)]
pub struct DefaultMode {
    pub name: String,
    pub module: Arc<Module>,
    pub component: Component,
}

impl DefaultMode {
    fn revision(&self) -> Revision {
        Revision::new(self.module.clone(), &Json::default(), Permissions::default())
    }
}

pub(crate) struct Store {
    pub catalog: Arc<Catalog>,
    pub policies: Arc<PolicyCatalog>,
    /// Revisions are saved in its namespace too.
    pub sources: Sources,
    pub loader: Arc<dyn Loader>,
    pub clock: Clock,
    pub defaults: Vec<DefaultMode>,
    /// This is `None` if the operator runs without an election.
    pub lease_namespace: Option<String>,
    /// Held while a revision is saved and put to use, or collected, so that neither undoes the other.
    pub lock: Mutex<()>,
}

/// With its component.
type Compiled = (Revision, Component);

/// A SubmissionMode's revisions, which are saved and cannot be collected until this is dropped.
#[derive(Default)]
pub(crate) struct Loaded<'a> {
    pub main: Option<Revision>,
    pub canary: Option<Revision>,
    _lock: Option<MutexGuard<'a, ()>>,
}

/// Why a spec did not load. A variant's name is the reason of the condition `Ready`.
#[derive(Debug, thiserror::Error, strum_macros::IntoStaticStr)]
pub(crate) enum SpecError {
    #[error(transparent)]
    SourceUnavailable(FetchError),
    #[error(transparent)]
    UntrustedModule(Untrusted),
    #[error(transparent)]
    InvalidModule(#[from] LoadError),
    #[error("{}", validate::describe(.0))]
    InvalidConfig(Vec<Violation>),
    #[error("config: cannot be checked: {0}")]
    #[strum(serialize = "InvalidConfig")]
    ConfigNotChecked(Fault),
    #[error("cannot save the revision: {0}")]
    RevisionNotSaved(#[from] ApiError),
}

impl From<FetchError> for SpecError {
    fn from(error: FetchError) -> Self {
        if let FetchError::Untrusted(cause) = error {
            Self::UntrustedModule(cause)
        } else {
            Self::SourceUnavailable(error)
        }
    }
}

impl SpecError {
    /// Says whether the same spec may load later.
    pub fn is_transient(&self) -> bool {
        match self {
            // A module is often signed just after it has been pushed.
            Self::SourceUnavailable(_) | Self::UntrustedModule(_) | Self::RevisionNotSaved(_) => true,
            Self::InvalidModule(error) => loader::may_be_overload(error),
            Self::ConfigNotChecked(fault) => matches!(fault, Fault::OverLimit(_)),
            Self::InvalidConfig(_) => false,
        }
    }
}

impl Store {
    /// Reads what is saved, and lets the catalog serve.
    pub async fn open(&self) {
        let may_pass = |error: &ApiError| !error.is_refusal();
        let list = || saved::list(&*self.sources.api, &self.sources.namespace);
        let saved = list.retry(RETRIES).when(may_pass).await.unwrap_or_default();
        let own = saved
            .iter()
            .filter(|saved| saved.scope == self.catalog.scope && saved.role() == Role::Policy);
        self.policies.open(own.map(|saved| saved.policy.as_str()));
        self.catalog.state.lock().saved = saved;
        // An operator that may not write ConfigMaps still runs jobs, but their pins do not survive an upgrade.
        if let Err(error) = (|| self.save_defaults()).retry(RETRIES).when(may_pass).await {
            tracing::warn!(%error, "cannot save the default modes' revisions; will keep trying");
        }
        self.serve_defaults();
    }

    pub(super) fn saver(&self) -> Saver {
        Saver {
            namespaces: self.catalog.namespaces.watched.clone(),
            lease_namespace: self.lease_namespace.clone(),
        }
    }

    /// Reads again what operators for other namespaces have saved.
    pub(super) async fn refresh_foreign(&self) -> Result<(), ApiError> {
        let listed = saved::list(&*self.sources.api, &self.sources.namespace).await?;
        let scope = &self.catalog.scope;
        let mut state = self.catalog.state.lock();
        state.saved.retain(|saved| saved.scope == *scope);
        state
            .saved
            .extend(listed.into_iter().filter(|saved| saved.scope != *scope));
        Ok(())
    }

    pub(super) fn serve_defaults(&self) {
        let defaults = self.defaults.iter().map(|mode| (mode.name.clone(), mode.revision()));
        let mut state = self.catalog.state.lock();
        (state.defaults, state.is_open) = (defaults.collect(), true);
        drop(state);
        [Kind::RAY_JOB, Kind::SUBMISSION_MODE, Kind::RAY_POLICY]
            .iter()
            .for_each(|kind| self.catalog.wakeups.wake_all(kind));
    }

    pub(super) async fn save_defaults(&self) -> Result<(), ApiError> {
        for mode in &self.defaults {
            self.save_mode(&mode.revision(), &mode.component, &SubmissionModeSpec::default())
                .await?;
        }
        Ok(())
    }

    /// Fetches, compiles and saves what `spec` names.
    pub async fn load(&self, spec: &SubmissionModeSpec) -> Result<Loaded<'_>, SpecError> {
        let Some(source) = spec.source.as_ref().filter(|_| !spec.disabled) else {
            return Ok(Loaded::default());
        };
        let main = self.compile(source, Json::of(&spec.config), spec).await?;
        let canary = match &spec.canary {
            Some(it) => Some(
                self.compile(&it.source, Json::of(it.config.as_ref().unwrap_or(&spec.config)), spec)
                    .await?,
            ),
            None => None,
        };
        let lock = self.lock.lock().await;
        for (revision, component) in [&main].into_iter().chain(&canary) {
            self.save_mode(revision, component, spec).await?;
        }
        Ok(Loaded {
            main: Some(main.0),
            canary: canary.map(|(revision, _)| revision),
            _lock: Some(lock),
        })
    }

    async fn compile(&self, source: &Source, config: Json, spec: &SubmissionModeSpec) -> Result<Compiled, SpecError> {
        let permissions = Permissions::from(spec);
        let component = self
            .sources
            .fetch(Role::Mode, source, permissions.limits.module_bytes)
            .await?;
        let revision = Revision::new(
            self.loader.load(component.bytes.clone(), permissions.limits).await?,
            &config,
            permissions,
        );
        let (checked, mode) = (revision.clone(), spec.mode.clone());
        let violations = self
            .clock
            .offload(move || checked.config_violations(&mode))
            .await
            .unwrap_or_default();
        if violations.is_empty() {
            Ok((revision, component))
        } else {
            Err(SpecError::InvalidConfig(violations))
        }
    }

    /// The same for a policy. Its revision cannot be collected until the guard is dropped.
    pub async fn load_policy(
        &self,
        name: &str,
        spec: &RayPolicySpec,
    ) -> Result<(PolicyRevision, MutexGuard<'_, ()>), SpecError> {
        let limits = Limits::from(&spec.limits);
        let component = self
            .sources
            .fetch(Role::Policy, &spec.source, limits.module_bytes)
            .await?;
        let module = self.loader.load_policy(component.bytes.clone(), limits).await?;
        let revision = PolicyRevision::new(name, module.clone(), &Json::of(&spec.config), limits);
        let checked = revision.clone();
        let violations = self
            .clock
            .offload(move || checked.config_violations())
            .await
            .unwrap_or(Ok(Vec::new()));
        let violations = violations.map_err(SpecError::ConfigNotChecked)?;
        if !violations.is_empty() {
            return Err(SpecError::InvalidConfig(violations));
        }
        let described = Saved {
            revision: revision.name.clone(),
            digest: module.digest.to_string(),
            version: module.descriptor.version.clone(),
            guest: module.descriptor.name.clone(),
            policy: name.to_owned(),
            config: revision.config.clone(),
            spec: SubmissionModeSpec {
                limits: spec.limits.clone(),
                ..Default::default()
            },
            ..Saved::default()
        };
        let lock = self.lock.lock().await;
        self.save(described, &component).await?;
        Ok((revision, lock))
    }

    async fn save_mode(
        &self,
        revision: &Revision,
        component: &Component,
        spec: &SubmissionModeSpec,
    ) -> Result<(), ApiError> {
        let described = Saved {
            revision: revision.name.clone(),
            digest: revision.module.digest.to_string(),
            version: revision.descriptor().version.clone(),
            guest: revision.descriptor().name.clone(),
            config: revision.config().clone(),
            spec: SubmissionModeSpec {
                source: None,
                canary: None,
                config: Default::default(),
                ..spec.clone()
            },
            ..Saved::default()
        };
        self.save(described, component).await
    }

    async fn save(&self, described: Saved, Component { bytes, signature }: &Component) -> Result<(), ApiError> {
        let (api, namespace) = (&*self.sources.api, &self.sources.namespace);
        let builtin = described.role().builtin_name(bytes).unwrap_or_default().to_owned();
        let mut saved = Saved {
            scope: self.catalog.scope.clone(),
            saver: Some(self.saver()),
            builtin,
            ..described
        };
        if let Some(signature) = signature {
            saved.save_signature(api, namespace, signature).await?;
        }
        if self
            .catalog
            .state
            .lock()
            .saved
            .iter()
            .any(|it| (&it.revision, &it.scope) == (&saved.revision, &saved.scope))
        {
            return Ok(());
        }
        saved.key = data_encoding::HEXLOWER.encode(&random_key());
        let (unsplit, home, bytes) = (saved.clone(), namespace.clone(), bytes.clone());
        let parts = self
            .clock
            .offload(move || unsplit.parts(&home, &bytes))
            .await
            .unwrap_or_default();
        let saved = saved.save(api, namespace, &parts).await?;
        self.catalog.state.lock().saved.push(saved);
        Ok(())
    }

    pub async fn load_saved(&self, name: &str) -> Result<Revision, FetchError> {
        let (saved, component, limits) = self.read_saved(name).await?;
        let module = self.loader.load(component, limits).await?;
        let mut revision = Revision::new(module, &saved.config, Permissions::from(&saved.spec));
        revision.name = saved.revision;
        Ok(revision)
    }

    pub async fn load_saved_policy(&self, name: &str) -> Result<PolicyRevision, FetchError> {
        let (saved, component, limits) = self.read_saved(name).await?;
        let revision = PolicyRevision::new(
            &saved.policy,
            self.loader.load_policy(component, limits).await?,
            &saved.config,
            limits,
        );
        Ok(PolicyRevision {
            name: saved.revision,
            ..revision
        })
    }

    /// A saved copy is a source like any other, so it is verified again.
    async fn read_saved(&self, name: &str) -> Result<(Saved, Bytes, Limits), FetchError> {
        let (api, namespace) = (&*self.sources.api, &self.sources.namespace);
        let saved = self
            .catalog
            .state
            .lock()
            .saved
            .iter()
            .find(|saved| saved.revision == name)
            .cloned();
        let saved = saved.ok_or_else(|| FetchError::Unusable(format!("revision {name} is not saved")))?;
        // A last good revision is looked for only once, so a hiccup must not lose it.
        let may_pass = |error: &FetchError| matches!(error, FetchError::Api(_, error) if !error.is_refusal());
        let mut component = Bytes::from(
            (|| saved.component(api, namespace))
                .retry(RETRIES)
                .when(may_pass)
                .await?,
        );
        if let Some(keys) = self
            .sources
            .trusted_keys
            .as_ref()
            .filter(|_| saved.role().builtin_name(&component).is_none())
        {
            match saved.role().builtin(&saved.builtin) {
                // Nothing proves that it was built into an earlier release, so this release's stands in for it.
                Some(current) => component = Bytes::from_static(current),
                None => {
                    let signatures = (|| saved.signatures(api, namespace))
                        .retry(RETRIES)
                        .when(may_pass)
                        .await?;
                    keys.verify(&component, signatures)?;
                }
            }
        }
        // It was within the limits when it was saved.
        let limits = Limits {
            module_bytes: usize::MAX,
            ..Limits::from(&saved.spec.limits)
        };
        Ok((saved, component, limits))
    }

    /// Loads each revision that a job is pinned to, as the catalog asks for it. Runs for as long as this operator leads.
    pub async fn load_pinned(self: &Arc<Self>) {
        let mut loads = JoinSet::new();
        loop {
            self.catalog.wanted.notified().await;
            while loads.try_join_next().is_some() {}
            let mut state = self.catalog.state.lock();
            for (name, earlier) in state
                .earlier
                .iter_mut()
                .filter(|(_, earlier)| matches!(earlier, Earlier::Wanted))
            {
                *earlier = Earlier::Loading;
                loads.spawn(self.clone().load_earlier(name.clone()));
            }
        }
    }

    async fn load_earlier(self: Arc<Self>, name: String) {
        for failures in 1.. {
            let loaded = self.load_saved(&name).await;
            let is_done = loaded.is_ok();
            // The API server may just have had a bad moment.
            if is_done || failures >= 3 {
                match self.catalog.state.lock().earlier.get_mut(&name) {
                    Some(earlier) => {
                        *earlier = match loaded {
                            Ok(revision) => Earlier::Loaded(revision),
                            Err(FetchError::Load(error)) => Earlier::Failed(format!("revision {name}: {error}")),
                            Err(error) => Earlier::Failed(error.to_string()),
                        }
                    }
                    None => return,
                }
                self.catalog
                    .wakeups
                    .wake_jobs(|job| AttemptRecord::stored(job).is_some_and(|it| it.revision == name));
            }
            if is_done {
                return;
            }
            sleep(backoff(failures)).await;
        }
    }

    pub(super) async fn delete(&self, saved: &Saved) {
        // Forgotten first: if the deletion is cut short, the next use saves it again.
        {
            let mut state = self.catalog.state.lock();
            state
                .saved
                .retain(|other| (&other.revision, &other.scope) != (&saved.revision, &saved.scope));
            if state.saved.iter().all(|other| other.revision != saved.revision) {
                state.earlier.remove(&saved.revision);
            }
        }
        match saved.delete(&*self.sources.api, &self.sources.namespace).await {
            Ok(()) => tracing::info!(revision = saved.revision, "collected a revision that no job needs"),
            Err(error) => tracing::warn!(revision = saved.revision, %error, "cannot collect a revision"),
        }
    }
}
