//! Loads a cluster's modes in this process, so that each job gets the guest that the operator would give it.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result};
use rayprism_api::{AttemptRecord, Json, Meta, RayJob, SubmissionModeSpec};
use rayprism_core::job::{Modes, Resolution};
use rayprism_core::{Cause, CauseKind};
use rayprism_operator::kube::Api;
use rayprism_runtime::{Permissions, Revision, Role};

use crate::guest::resource::NOT_LOADED;
use crate::installed::{InstalledModes, ServedBy};
use crate::live;
use crate::local::{Host, LocalModes};

/// The stable revision of each SubmissionMode, and the built-in modes. Canaries are left out of predictions.
pub struct ClusterModes<'a> {
    pub installed: InstalledModes,
    builtin: LocalModes<'a>,
    /// The guest of each SubmissionMode, or the reason why it cannot be loaded here, by the SubmissionMode's name.
    guests: BTreeMap<String, Result<Arc<Revision>>>,
}

impl<'a> ClusterModes<'a> {
    /// Reads the SubmissionModes, and loads the guest of each that is not disabled. A guest that does not load is no
    /// error here, and `load_error` gives its cause.
    pub async fn read(api: &dyn Api, host: &'a Host) -> Result<Self> {
        let installed = InstalledModes::read(api).await?;
        let mut guests = BTreeMap::new();
        for (metadata, spec) in &installed.modes {
            if spec.disabled {
                continue;
            }
            let revision = installed.status(metadata).revision;
            let guest = load_guest(api, host, spec, &revision).await;
            guests.insert(metadata.name.clone(), guest.map(Arc::new));
        }
        Ok(Self {
            installed,
            builtin: LocalModes::new(host),
            guests,
        })
    }

    /// Returns the error that kept a SubmissionMode's guest from loading here, if there was one.
    pub fn load_error(&self, submission_mode: &Meta) -> Option<&anyhow::Error> {
        self.guests.get(&submission_mode.name)?.as_ref().err()
    }
}

/// Loads the revision that an operator has saved. If none has yet, only a built-in source can be loaded.
async fn load_guest(api: &dyn Api, host: &Host, spec: &SubmissionModeSpec, revision: &str) -> Result<Revision> {
    let permissions = Permissions::from(spec);
    if !revision.is_empty() {
        let (component, config) = live::saved_component(api, revision).await?;
        return host.load_revision(&component, &config, permissions);
    }
    let builtin_name = spec
        .source
        .as_ref()
        .and_then(|source| source.builtin.as_deref())
        .context(NOT_LOADED)?;
    let component = Role::Mode.builtin(builtin_name).context("it names no built-in mode")?;
    host.load_revision(component, &Json::of(&spec.config), permissions)
}

impl Modes for ClusterModes<'_> {
    fn current(&self, job: &RayJob, mode: &str) -> Resolution {
        match self.installed.served_by(job, mode) {
            ServedBy::Disabled(disabling) => Resolution::Disabled {
                by: disabling.name.clone(),
            },
            ServedBy::SubmissionMode(serving) => match self.guests.get(&serving.name) {
                Some(Ok(guest)) => Resolution::Ready {
                    guest: guest.clone(),
                    // A seal begins with the SubmissionMode's name. Only the operator can compute the rest.
                    seal: format!("{}:", serving.name),
                },
                _ => Resolution::Loading(
                    CauseKind::ModeNotLoaded.because(format!("SubmissionMode {} has not loaded", serving.name)),
                ),
            },
            ServedBy::BuiltIn | ServedBy::Nothing => self.builtin.current(job, mode),
        }
    }

    /// Returns the mode's current guest if the attempt is pinned to that very revision. No other is loaded here, so any
    /// other pin counts as still loading, and no plan is predicted for it.
    fn pinned(&self, job: &RayJob, record: &AttemptRecord) -> Resolution {
        match self.current(job, &record.mode) {
            Resolution::Ready { guest, .. } if guest.revision() == record.revision => Resolution::Ready {
                guest,
                seal: record.seal.clone(),
            },
            _ => Resolution::Loading(Cause::default()),
        }
    }
}
