//! The cluster's SubmissionModes, and which of them serves whom.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use rayprism_api::{Kind, Meta, RayJob, StringMap, SubmissionModeSpec, SubmissionModeStatus};
use rayprism_operator::guests::serving_mode;
use rayprism_operator::kube::{Api, Filter};
use rayprism_runtime::Role;

use crate::live;

#[derive(Clone)]
pub struct Installed {
    pub modes: Vec<(Meta, SubmissionModeSpec)>,
    statuses: BTreeMap<String, SubmissionModeStatus>,
    /// Each one's labels, if some mode selects namespaces.
    namespaces: BTreeMap<String, StringMap>,
}

/// What a new attempt gets.
pub enum ServedBy<'a> {
    SubmissionMode(&'a Meta),
    Disabled(&'a Meta),
    BuiltIn,
    Nothing,
}

impl Installed {
    pub async fn read(api: &dyn Api) -> Result<Self> {
        let modes = match live::list(api, &Kind::SUBMISSION_MODE, None, Filter::All).await {
            Err(error) if error.code == 404 => Vec::new(),
            listed => listed.context("cannot list SubmissionModes")?,
        };
        let statuses = modes
            .iter()
            .map(|mode| (mode.metadata.name.clone(), mode.field("status")))
            .collect();
        let modes: Vec<(_, SubmissionModeSpec)> =
            modes.iter().map(|it| (it.metadata.clone(), it.field("spec"))).collect();
        let mut namespaces = BTreeMap::new();
        if modes.iter().any(|(_, spec)| spec.namespace_selector.is_some()) {
            let listed = live::list(api, &Kind::NAMESPACE, None, Filter::All)
                .await
                .context("cannot list namespaces")?;
            namespaces.extend(
                listed
                    .into_iter()
                    .map(|it| (it.metadata.name, it.metadata.labels.to_map())),
            );
        }
        Ok(Self {
            modes,
            statuses,
            namespaces,
        })
    }

    pub fn status(&self, mode: &Meta) -> SubmissionModeStatus {
        self.statuses.get(&mode.name).cloned().unwrap_or_default()
    }

    /// The SubmissionMode of that name, or else the only one that serves a mode of that name.
    pub fn find(&self, name: &str) -> Result<&(Meta, SubmissionModeSpec)> {
        let by_name = self.modes.iter().find(|(metadata, _)| metadata.name == name);
        let by_mode: Vec<_> = self.modes.iter().filter(|(_, spec)| spec.mode == name).collect();
        match (by_name, &by_mode[..]) {
            (Some(found), _) | (None, &[found]) => Ok(found),
            (None, []) => bail!("there is no SubmissionMode {name}; see `rayprism mode list`"),
            (None, several) => {
                let names: Vec<_> = several.iter().map(|(metadata, _)| metadata.name.as_str()).collect();
                bail!("several SubmissionModes serve {name}; name one of {}", names.join(", "))
            }
        }
    }

    /// A mode that the operator was given with `--mode` counts as nothing, since no resource shows it.
    pub fn served_by(&self, job: &RayJob, mode: &str) -> ServedBy<'_> {
        let labels = self
            .namespaces
            .get(&job.metadata.namespace)
            .cloned()
            .unwrap_or_default();
        match serving_mode(&self.modes, mode, &labels) {
            Some((metadata, spec)) if spec.disabled => ServedBy::Disabled(metadata),
            Some((metadata, _)) => ServedBy::SubmissionMode(metadata),
            None if Role::Mode.builtin(mode).is_some() => ServedBy::BuiltIn,
            None => ServedBy::Nothing,
        }
    }

    /// The namespaces in which that SubmissionMode is the one that counts, if it selects any.
    pub fn namespaces_of(&self, (metadata, spec): &(Meta, SubmissionModeSpec)) -> Option<Vec<&str>> {
        spec.namespace_selector.as_ref()?;
        let wins = |labels| serving_mode(&self.modes, &spec.mode, labels).is_some_and(|(it, _)| it.uid == metadata.uid);
        Some(
            self.namespaces
                .iter()
                .filter(|(_, labels)| wins(labels))
                .map(|(name, _)| name.as_str())
                .collect(),
        )
    }
}
