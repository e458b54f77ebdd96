//! Reads a cluster's SubmissionModes, and says which of them serves a job.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use rayprism_api::{Kind, Meta, RayJob, StringMap, SubmissionModeSpec, SubmissionModeStatus};
use rayprism_operator::guests::serving_mode;
use rayprism_operator::kube::{Api, Filter};
use rayprism_runtime::Role;

use crate::live;

/// A SubmissionMode, in the form that the operator's [`serving_mode`] takes.
pub type SubmissionMode = (Meta, SubmissionModeSpec);

/// The SubmissionModes that a cluster has.
#[derive(Clone)]
pub struct InstalledModes {
    pub modes: Vec<SubmissionMode>,
    /// The status of each SubmissionMode, by its name.
    statuses: BTreeMap<String, SubmissionModeStatus>,
    /// The labels of each namespace, by its name. They are read only if some SubmissionMode selects namespaces.
    namespace_labels: BTreeMap<String, StringMap>,
}

/// Where a job's next attempt would get its guest from.
pub enum ServedBy<'a> {
    SubmissionMode(&'a Meta),
    /// This SubmissionMode turns the mode off.
    Disabled(&'a Meta),
    BuiltIn,
    /// No guest is known. The operator may still have one from its `--mode` flag, which no resource shows.
    Nothing,
}

impl InstalledModes {
    /// Reads the SubmissionModes. A cluster without their CRD has none.
    pub async fn read(api: &dyn Api) -> Result<Self> {
        let objects = live::list_if_defined(api, &Kind::SUBMISSION_MODE)
            .await
            .context("cannot list SubmissionModes")?;
        let mut modes: Vec<SubmissionMode> = Vec::new();
        let mut statuses = BTreeMap::new();
        for object in objects {
            modes.push((object.metadata.clone(), object.field("spec")));
            statuses.insert(object.metadata.name.clone(), object.field("status"));
        }

        let mut namespace_labels = BTreeMap::new();
        if modes.iter().any(|(_, spec)| spec.namespace_selector.is_some()) {
            let namespaces = live::list(api, &Kind::NAMESPACE, None, Filter::All)
                .await
                .context("cannot list namespaces")?;
            for namespace in namespaces {
                namespace_labels.insert(namespace.metadata.name, namespace.metadata.labels.to_map());
            }
        }
        Ok(Self {
            modes,
            statuses,
            namespace_labels,
        })
    }

    /// Returns the status of a SubmissionMode, or an empty status if it has none.
    pub fn status(&self, mode: &Meta) -> SubmissionModeStatus {
        self.statuses.get(&mode.name).cloned().unwrap_or_default()
    }

    /// Returns the modes as they would be once that SubmissionMode is deleted.
    pub fn without(&self, deleted: &Meta) -> Self {
        let mut rest = self.clone();
        rest.modes.retain(|(metadata, _)| metadata.uid != deleted.uid);
        rest
    }

    /// Finds the SubmissionMode of that name, or else the only one that serves a mode of that name.
    pub fn find(&self, name: &str) -> Result<&SubmissionMode> {
        if let Some(named) = self.modes.iter().find(|(metadata, _)| metadata.name == name) {
            return Ok(named);
        }
        match self.for_mode(name).as_slice() {
            [only] => Ok(only),
            [] => bail!("there is no SubmissionMode {name}; see `rayprism mode list`"),
            several => {
                let names: Vec<_> = several.iter().map(|(metadata, _)| metadata.name.as_str()).collect();
                bail!("several SubmissionModes serve {name}; name one of {}", names.join(", "))
            }
        }
    }

    /// Returns the SubmissionModes whose `spec.mode` is `mode`.
    pub fn for_mode(&self, mode: &str) -> Vec<&SubmissionMode> {
        self.modes.iter().filter(|(_, spec)| spec.mode == mode).collect()
    }

    /// Says what serves `mode` in the job's namespace.
    pub fn served_by(&self, job: &RayJob, mode: &str) -> ServedBy<'_> {
        let no_labels = StringMap::default();
        let labels = self.namespace_labels.get(&job.metadata.namespace).unwrap_or(&no_labels);
        match serving_mode(&self.modes, mode, labels) {
            Some((metadata, spec)) if spec.disabled => ServedBy::Disabled(metadata),
            Some((metadata, _)) => ServedBy::SubmissionMode(metadata),
            None if Role::Mode.builtin(mode).is_some() => ServedBy::BuiltIn,
            None => ServedBy::Nothing,
        }
    }

    /// Returns the namespaces in which a SubmissionMode with a selector wins over all others for its mode.
    pub fn namespaces_served_by(&self, (metadata, spec): &SubmissionMode) -> Vec<&str> {
        let mut namespaces = Vec::new();
        for (namespace, labels) in &self.namespace_labels {
            if let Some((winner, _)) = serving_mode(&self.modes, &spec.mode, labels)
                && winner.uid == metadata.uid
            {
                namespaces.push(namespace.as_str());
            }
        }
        namespaces
    }
}
