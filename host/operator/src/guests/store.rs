//! Loading revisions from their sources or their saved copies, and saving them. Only the leader saves.

use std::sync::Arc;

use backon::Retryable;
use bytes::Bytes;
use data_encoding::HEXLOWER;
use rayprism_api::Json;
use rayprism_api::condition::whole_seconds;
use rayprism_api::mode::Source;
use rayprism_core::guests::{GuestSpec, LimitsFrom, Loaded, RevisionInfo, Revisions};
use rayprism_runtime::{Limits, Module, Permissions, Revision, Role};
use tokio::sync::{Mutex, MutexGuard};

use super::error::{FetchError, SpecError};
use super::loadable::{Loadable, Settings};
use super::loader::Loader;
use super::modes::ModeCatalog;
use super::policies::PolicyCatalog;
use super::saved::{self, Saved, Saver, random_key};
use super::saved_index::SavedIndex;
use super::source::{Component, Sources};
use crate::clock::Clock;
use crate::kube::{Api, ApiError, RETRIES};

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

/// Does the I/O that the catalogs of modes and policies need.
pub(crate) struct Store {
    pub modes: Arc<ModeCatalog>,
    pub policies: Arc<PolicyCatalog>,
    pub saved: Arc<SavedIndex>,
    /// Revisions are saved in the namespace of the sources too.
    pub sources: Sources,
    pub loader: Arc<dyn Loader>,
    pub clock: Clock,
    pub defaults: Vec<DefaultMode>,
    /// This operator's settings, which each copy that it saves records.
    pub saver: Saver,
    /// This is held while a revision is saved and put to use, or collected, so that neither undoes the other.
    pub lock: Mutex<()>,
}

/// The revisions that a spec names, which have been saved.
pub(crate) struct LoadedSpec<'a, G> {
    pub revisions: Revisions<G>,
    /// They cannot be collected until this is dropped.
    pub guard: Option<MutexGuard<'a, ()>>,
}

/// A revision that has yet to be saved.
struct Compiled<G> {
    revision: Loaded<G>,
    settings: Settings,
    component: Component,
}

impl Store {
    /// Lists the saved copies, opens the policies' catalog, saves the default modes, and opens the modes' catalog.
    ///
    /// Transient API errors are retried without end. After a permanent one, the catalogs are opened all the same.
    pub async fn open(&self) {
        let is_transient = |error: &ApiError| !error.is_permanent();
        let list = || self.list_saved();
        // An operator that may not list ConfigMaps goes on as if nothing were saved.
        let copies = list.retry(RETRIES).when(is_transient).await.unwrap_or_default();

        let saved_policies = copies
            .iter()
            .filter(|copy| self.saved.is_own(copy) && copy.role() == Role::Policy)
            .map(|copy| copy.policy.clone());
        self.policies.in_force.open(saved_policies.collect());
        self.saved.replace_all(copies);

        // An operator that may not write ConfigMaps still runs jobs, but their pins do not survive an upgrade.
        let save = || self.save_defaults();
        if let Err(error) = save.retry(RETRIES).when(is_transient).await {
            tracing::warn!(%error, "cannot save the default modes' revisions; will keep trying");
        }
        self.serve_defaults();
    }

    /// Says whether the saved revisions are known and the default modes serve. No spec is loaded until then.
    pub fn is_open(&self) -> bool {
        self.modes.is_open()
    }

    /// Opens the modes' catalog with the default modes, which also makes `is_open` true.
    pub(super) fn serve_defaults(&self) {
        let defaults = self.defaults.iter().map(|mode| (mode.name.clone(), mode.revision()));
        self.modes.open(defaults.collect());
    }

    /// Saves the revision of each default mode, unless it is saved already.
    pub(super) async fn save_defaults(&self) -> Result<(), ApiError> {
        for mode in &self.defaults {
            let compiled = Compiled {
                revision: mode.revision().into_loaded(),
                settings: Settings::default(),
                component: mode.component.clone(),
            };
            self.save(&compiled).await?;
        }
        Ok(())
    }

    /// Reads the descriptions of all saved copies from the API server.
    pub(super) async fn list_saved(&self) -> Result<Vec<Saved>, ApiError> {
        saved::list(self.api(), self.namespace()).await
    }

    /// Fetches, compiles and saves the main revision and the canary that the spec of the resource `name` names. If
    /// either fails, the whole load fails. A spec that is disabled, or has no source, gives no revisions.
    ///
    /// The result holds `lock`, so that the caller can put the revisions to use before they can be collected.
    pub async fn load<G: Loadable>(&self, name: &str, spec: &G::Spec) -> Result<LoadedSpec<'_, G>, SpecError> {
        let mut revisions = Revisions {
            main: None,
            canary: None,
        };
        let source = match spec.source() {
            Some(source) if !spec.is_disabled() => source,
            _ => return Ok(LoadedSpec { revisions, guard: None }),
        };

        let settings = G::settings(name, spec, Json::of(spec.config()));
        let main = self.compile(spec, source, settings).await?;
        let canary = match spec.canary() {
            Some(canary) => {
                let config = canary.config.as_ref().unwrap_or(spec.config());
                let settings = G::settings(name, spec, Json::of(config));
                Some(self.compile(spec, &canary.source, settings).await?)
            }
            None => None,
        };

        let guard = Some(self.lock.lock().await);
        self.save(&main).await?;
        revisions.main = Some(main.revision);
        if let Some(canary) = canary {
            self.save(&canary).await?;
            revisions.canary = Some(canary.revision);
        }
        Ok(LoadedSpec { revisions, guard })
    }

    /// Fetches and compiles one component, checks that the spec grants what it needs, and has it check its config.
    async fn compile<G: Loadable>(
        &self,
        spec: &G::Spec,
        source: &Source,
        settings: Settings,
    ) -> Result<Compiled<G>, SpecError> {
        let limits = Limits::from(&settings.spec.limits);
        let component = self.sources.fetch(G::ROLE, source, limits.module_bytes).await?;
        let guest = G::compile(&*self.loader, component.bytes.clone(), limits, &settings).await?;
        let missing = guest.check_grants(spec);
        if !missing.is_empty() {
            return Err(SpecError::NotGranted(missing));
        }

        let check = {
            let guest = guest.clone();
            let settings = settings.clone();
            move || guest.check_config(&settings)
        };
        match self.clock.offload(check).await {
            Some(Err(fault)) => Err(SpecError::ConfigNotChecked(fault)),
            Some(Ok(violations)) if !violations.is_empty() => Err(SpecError::InvalidConfig(violations)),
            // `None` means that the check panicked, which says nothing against the config.
            Some(Ok(_)) | None => Ok(Compiled {
                revision: guest.into_loaded(),
                settings,
                component,
            }),
        }
    }

    /// Saves a revision under a new key for seals, and adds it to the index, unless this operator has a copy of it. The
    /// component's signature, if it has one, is saved in either case.
    async fn save<G: Loadable>(&self, compiled: &Compiled<G>) -> Result<(), ApiError> {
        let Component { bytes, signature } = &compiled.component;
        let mut copy = self.describe(&compiled.revision.info, &compiled.settings, bytes);
        // A revision that is already saved may have been signed since.
        if let Some(signature) = signature {
            copy.save_signature(self.api(), self.namespace(), signature).await?;
        }
        if self.saved.has_own_copy(&copy.revision) {
            return Ok(());
        }
        copy.saved_at = Some(whole_seconds(self.clock.now()).0);
        copy.asked_grace_seconds = compiled.revision.guest.asked_grace_seconds();
        copy.key = HEXLOWER.encode(&random_key());

        let compress = {
            let copy = copy.clone();
            let namespace = self.namespace().to_owned();
            let bytes = bytes.clone();
            move || copy.parts(&namespace, &bytes)
        };
        let parts = self.clock.offload(compress).await.unwrap_or_default();
        let stored = copy.save(self.api(), self.namespace(), &parts).await?;
        self.saved.insert(stored);
        Ok(())
    }

    /// Returns the description of this operator's copy of a revision, which has no key yet.
    fn describe(&self, info: &RevisionInfo, settings: &Settings, component: &[u8]) -> Saved {
        let mut copy = Saved {
            revision: info.name.clone(),
            digest: info.digest.clone(),
            version: info.version.clone(),
            guest: info.guest.clone(),
            policy: settings.policy.clone(),
            config: settings.config.clone(),
            spec: settings.spec.clone(),
            scope: self.saved.scope.clone(),
            saver: Some(self.saver.clone()),
            ..Saved::default()
        };
        if let Some(name) = copy.role().builtin_name(component) {
            copy.builtin = name.to_owned();
        }
        copy
    }

    /// Loads a revision from its saved copy. `limits` says whether it keeps the limits that it was saved under, or gets
    /// those of `spec`.
    pub async fn restore<G: Loadable>(
        &self,
        revision: &str,
        spec: &G::Spec,
        limits: LimitsFrom,
    ) -> Result<Loaded<G>, FetchError> {
        let mut guest: G = self.load_saved(revision).await?;
        if limits == LimitsFrom::Spec {
            guest.set_limits(spec);
        }
        Ok(guest.into_loaded())
    }

    /// Loads a revision from its saved copy, with the limits that it was saved under.
    pub(super) async fn load_saved<G: Loadable>(&self, revision: &str) -> Result<G, FetchError> {
        let Some(copy) = self.saved.find(revision) else {
            return Err(FetchError::Unusable(format!("revision {revision} is not saved")));
        };
        let component = self.read_component(&copy).await?;
        let limits = Limits {
            // The component was within the limit when it was saved.
            module_bytes: usize::MAX,
            ..Limits::from(&copy.spec.limits)
        };
        let settings = Settings {
            policy: copy.policy,
            config: copy.config,
            spec: copy.spec,
        };
        let mut guest = G::compile(&*self.loader, component, limits, &settings).await?;
        // The revision keeps its name even if another component stands in for its own.
        guest.set_name(copy.revision);
        Ok(guest)
    }

    /// Reads the component of a saved copy.
    ///
    /// If there are trusted keys, its saved signature is verified again, unless it is built in. For a built-in guest of
    /// another release, this release's guest of the same name is returned instead.
    async fn read_component(&self, copy: &Saved) -> Result<Bytes, FetchError> {
        // A caller that falls back on the last revision that loaded may not ask again, so a hiccup is retried here.
        let is_transient = FetchError::is_transient_api_error;
        let read = || copy.component(self.api(), self.namespace());
        let component = Bytes::from(read.retry(RETRIES).when(is_transient).await?);

        let Some(keys) = &self.sources.trusted_keys else {
            return Ok(component);
        };
        // This release's own built-in guests need no signature.
        if copy.role().builtin_name(&component).is_some() {
            return Ok(component);
        }
        if let Some(current) = copy.role().builtin(&copy.builtin) {
            // The copy claims to be another release's built-in guest. Nothing can prove that, so ours is used.
            return Ok(Bytes::from_static(current));
        }
        let read = || copy.signatures(self.api(), self.namespace());
        let signatures = read.retry(RETRIES).when(is_transient).await?;
        keys.verify(&component, signatures)?;
        Ok(component)
    }

    /// Removes a copy from the index and deletes its ConfigMaps. If it was the revision's last copy, the revision is
    /// also unloaded from the pins. A failure is only logged.
    pub(super) async fn delete(&self, copy: &Saved) {
        // The copy is forgotten first: if the deletion is cut short, the next use saves it again.
        self.saved.remove(copy);
        if self.saved.find(&copy.revision).is_none() {
            self.modes.pins.unload(&copy.revision);
        }
        match copy.delete(self.api(), self.namespace()).await {
            Ok(()) => tracing::info!(revision = copy.revision, "collected a revision that no job needs"),
            Err(error) => tracing::warn!(revision = copy.revision, %error, "cannot collect a revision"),
        }
    }

    fn api(&self) -> &dyn Api {
        &*self.sources.api
    }

    fn namespace(&self) -> &str {
        &self.sources.namespace
    }
}
