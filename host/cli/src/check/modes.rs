//! The guests that the operator would give each job.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use rayprism_api::mode::Source;
use rayprism_api::{AttemptRecord, Json, RayJob, SubmissionModeSpec};
use rayprism_core::job::{Modes, Resolution};
use rayprism_operator::kube::Api;
use rayprism_runtime::{Permissions, Revision, Role};

use crate::installed::{Installed, ServedBy};
use crate::live;
use crate::local::{Host, LocalModes};

/// A canary is left out: the prediction is for the stable revision.
pub struct ClusterModes<'a> {
    pub installed: Installed,
    defaults: LocalModes<'a>,
    /// By the SubmissionMode's name: its guest, or why that cannot be had here.
    pub guests: BTreeMap<String, Result<Arc<Revision>>>,
}

impl<'a> ClusterModes<'a> {
    pub async fn read(api: &dyn Api, host: &'a Host) -> Result<Self> {
        let (installed, mut guests) = (Installed::read(api).await?, BTreeMap::new());
        for (metadata, spec) in installed.modes.iter().filter(|(_, spec)| !spec.disabled) {
            let guest = load(api, host, spec, &installed.status(metadata).revision).await;
            guests.insert(metadata.name.clone(), guest.map(Arc::new));
        }
        Ok(Self {
            installed,
            defaults: LocalModes::new(host),
            guests,
        })
    }
}

async fn load(api: &dyn Api, host: &Host, spec: &SubmissionModeSpec, revision: &str) -> Result<Revision> {
    let (component, config) = match &spec.source {
        _ if !revision.is_empty() => live::saved_component(api, revision).await?,
        Some(Source {
            builtin: Some(name), ..
        }) => (
            Role::Mode.builtin(name).context("it names no built-in mode")?.to_vec(),
            Json::of(&spec.config),
        ),
        _ => bail!("no operator has loaded it"),
    };
    let permissions = Permissions::from(spec);
    Ok(Revision::new(
        host.load(&component, &permissions.limits)?,
        &config,
        permissions,
    ))
}

impl Modes for ClusterModes<'_> {
    fn current(&self, job: &RayJob, mode: &str) -> Resolution {
        match self.installed.served_by(job, mode) {
            ServedBy::Disabled(by) => Resolution::Disabled { by: by.name.clone() },
            ServedBy::SubmissionMode(owner) => match self.guests.get(&owner.name) {
                Some(Ok(guest)) => Resolution::Ready {
                    guest: guest.clone(),
                    seal: format!("{}:", owner.name),
                },
                _ => Resolution::Loading(format!("SubmissionMode {} has not loaded", owner.name)),
            },
            ServedBy::BuiltIn | ServedBy::Nothing => self.defaults.current(job, mode),
        }
    }

    /// An attempt keeps a revision that its mode no longer serves. That is not loaded here, so nothing is predicted.
    fn pinned(&self, job: &RayJob, record: &AttemptRecord) -> Resolution {
        match self.current(job, &record.mode) {
            Resolution::Ready { guest, .. } if guest.revision() == record.revision => Resolution::Ready {
                guest,
                seal: record.seal.clone(),
            },
            _ => Resolution::Loading(String::new()),
        }
    }
}
