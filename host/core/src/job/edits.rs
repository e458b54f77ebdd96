//! Telling a job's author that an edit to its spec came too late to have any effect.

use std::collections::BTreeSet;

use rayprism_api::cluster::{Canonical, is_ours};
use rayprism_api::guest::{Descriptor, Guest, JobIdSource, Submitter};
use rayprism_api::{AttemptRecord, Json, Phase, RayJob, RayJobSpec};
use serde_json::json;

use super::modes::{Modes, Resolution};
use super::observe::Observed;
use super::outcome::Outcome;
use super::state::State;

/// These count for as long as the job exists.
const CLEAN_UP_FIELDS: [&str; 3] = [
    "shutdownAfterJobFinishes",
    "ttlSecondsAfterFinished",
    "deletionStrategy",
];
/// These are read when the job is submitted.
const SUBMISSION_FIELDS: [&str; 8] = [
    "entrypoint",
    "runtimeEnvYAML",
    "metadata",
    "entrypointNumCpus",
    "entrypointNumGpus",
    "entrypointResources",
    "submitterPodTemplate",
    "submitterConfig",
];
const REPLACE: &str = "delete it and create it again, as `kubectl replace --force -f FILE` does";

/// How far a job has got, which decides the fields that it will not read again.
struct Progress<'a> {
    job: &'a RayJob,
    record: &'a AttemptRecord,
    /// This is `None` while the attempt's guest is not at hand.
    mode: Option<&'a Descriptor>,
    has_cluster: bool,
}

/// Remembers the job's spec, and warns if it has changed since the last decision in a field that will not be read
/// again. Only an active or a finished job is warned.
pub(super) fn report_ignored(seen: &Observed, out: &mut Outcome) {
    let memory = &mut out.memory.edits;
    let earlier_spec = memory.spec.replace(seen.job.spec.clone());
    if !matches!(seen.state, State::Active | State::Finished) {
        memory.warning = None;
        return;
    }
    if let Some(earlier_spec) = earlier_spec
        && earlier_spec != seen.job.spec
    {
        memory.warning = warning_since(seen, &earlier_spec);
    }
    if let Some(warning) = &memory.warning {
        out.actions.warn("EditHasNoEffect", warning);
    }
}

fn warning_since(seen: &Observed, earlier_spec: &Json) -> Option<String> {
    let progress = Progress {
        job: seen.job,
        record: &seen.record,
        mode: seen.ready_guest().map(Guest::descriptor),
        has_cluster: seen.cluster.live().is_some(),
    };
    let warning = progress.warning(earlier_spec, &seen.job.spec)?;
    // The generation tells a second edit of one field from the first, so that each gets its event.
    Some(format!("Generation {}: {warning}", seen.job.metadata.generation))
}

/// Returns the warning for an edit that is not yet stored, as the webhook sees it. The job's progress is read from
/// the stored job, without a look at its cluster.
pub(crate) fn ignored_edit_warning(stored: &RayJob, new_spec: &Json, modes: &dyn Modes) -> Option<String> {
    if stored.spec == *new_spec || stored.metadata.is_deleting() {
        return None;
    }
    if !is_ours(new_spec.value()["managedBy"].as_str()) {
        return None;
    }
    let record = AttemptRecord::stored(stored).unwrap_or_default();
    let guest = if stored.status.phase.is_active()
        && let Resolution::Ready { guest, .. } = modes.pinned(stored, &record)
    {
        Some(guest)
    } else {
        None
    };
    let progress = Progress {
        job: stored,
        record: &record,
        mode: guest.as_ref().map(|guest| guest.descriptor()),
        has_cluster: stored.status.ray_cluster_status != Default::default(),
    };
    progress.warning(&stored.spec, new_spec)
}

impl Progress<'_> {
    /// Returns a warning that names the changed fields that will not be read, if there are any.
    fn warning(&self, old: &Json, new: &Json) -> Option<String> {
        let old: RayJobSpec = old.parse("spec").ok()?;
        let new: RayJobSpec = new.parse("spec").ok()?;
        let phase = self.job.status.phase;
        // A suspension ends the attempt, and the next one reads the whole spec.
        let attempt_goes_on = phase.is_active() && !new.suspend;
        if !phase.is_final() && !attempt_goes_on {
            return None;
        }
        let changed = changed_fields(&old, &new);
        let ignored: Vec<_> = changed
            .iter()
            .filter(|field| self.ignores(field))
            .map(|field| format!("spec.{field}"))
            .collect();
        if ignored.is_empty() {
            return None;
        }
        let edit = format!("The edit to {} has no effect", ignored.join(", "));
        let warning = if phase.is_final() {
            format!("{edit}, since the job is {phase}. To run the job again, {REPLACE}.")
        } else {
            format!("{edit} on the attempt that is under way, only on a later one. To start over now, {REPLACE}.")
        };
        Some(warning)
    }

    /// Returns whether an edit to this top-level field of the spec comes too late for the attempt, or for a finished
    /// job.
    fn ignores(&self, field: &str) -> bool {
        let status = &self.job.status;
        if status.phase.is_final() {
            return !CLEAN_UP_FIELDS.contains(&field);
        }
        match field {
            "submissionMode" | "clusterSelector" => true,
            "rayClusterSpec" => self.has_cluster,
            "preRunningDeadlineSeconds" => status.phase == Phase::Running,
            // An id that the user supplies can be corrected until Ray has shown a job under it.
            "jobId" => !self.record.job_id.is_empty() || status.job_status.is_some(),
            _ => SUBMISSION_FIELDS.contains(&field) && self.is_submission_fixed(),
        }
    }

    /// Returns whether the [`SUBMISSION_FIELDS`] have been read for this attempt.
    fn is_submission_fixed(&self) -> bool {
        let status = &self.job.status;
        match self.mode {
            // With no job in Ray, only the guest knows when it reads these fields.
            Some(mode) if mode.job_id == JobIdSource::None => false,
            // A sidecar gets them as part of the cluster.
            Some(mode) if mode.submitters == [Submitter::Sidecar] => self.has_cluster,
            _ => status.job_status.is_some() || (status.phase == Phase::Running && !self.record.session.is_empty()),
        }
    }
}

/// Returns the names of the top-level fields that differ, in order.
///
/// A Go client that updates a job adds and drops empty fields, and respells quantities. That is no edit.
fn changed_fields(old: &RayJobSpec, new: &RayJobSpec) -> Vec<String> {
    let old = json!(Canonical::of(old));
    let new = json!(Canonical::of(new));
    let mut names = BTreeSet::new();
    for spec in [&old, &new] {
        if let Some(fields) = spec.as_object() {
            names.extend(fields.keys());
        }
    }
    names
        .into_iter()
        .filter(|name| old[name] != new[name])
        .cloned()
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::testing::with;

    struct Given {
        status: Value,
        record: Value,
        job_id: JobIdSource,
        submitter: Submitter,
        has_cluster: bool,
    }

    fn starting() -> Given {
        Given {
            status: json!({"jobDeploymentStatus": "Initializing"}),
            record: json!({"jobId": "id"}),
            job_id: JobIdSource::Host,
            submitter: Submitter::Job,
            has_cluster: true,
        }
    }

    fn submitted(phase: &str) -> Given {
        Given {
            status: json!({"jobDeploymentStatus": phase, "jobStatus": "RUNNING"}),
            ..starting()
        }
    }

    fn cluster(cpu: &str) -> Value {
        let container = json!({"name": "ray", "resources": {"limits": {"cpu": cpu}}});
        json!({"rayClusterSpec": {"headGroupSpec": {"template": {"spec": {"containers": [container]}}}}})
    }

    fn warning(given: Given, edit: Value) -> Option<String> {
        let spec = with(cluster("0.5"), json!({"entrypoint": "old"}));
        let job = json!({"metadata": {"name": "job"}, "spec": spec, "status": given.status});
        let job: RayJob = serde_json::from_str(&job.to_string()).unwrap();
        let mode = Descriptor {
            name: "mode".into(),
            version: "1".into(),
            kinds: Vec::new(),
            job_id: given.job_id,
            submitters: vec![given.submitter],
            extensions: Default::default(),
        };
        let record = serde_json::from_value(given.record).unwrap();
        let progress = Progress {
            job: &job,
            record: &record,
            mode: Some(&mode),
            has_cluster: given.has_cluster,
        };
        progress.warning(&job.spec, &Json::of(&with(spec, edit)))
    }

    #[test]
    fn an_edit_that_comes_too_late_is_named() {
        let entrypoint = || json!({"entrypoint": "new"});
        let with_sidecar = Given {
            submitter: Submitter::Sidecar,
            ..starting()
        };
        for (given, edit, words) in [
            (
                submitted("Failed"),
                entrypoint(),
                "spec.entrypoint has no effect, since the job is Failed",
            ),
            (
                submitted("Failed"),
                json!({"backoffLimit": 3}),
                "spec.backoffLimit has no effect",
            ),
            (
                submitted("Complete"),
                json!({"suspend": true}),
                "spec.suspend has no effect",
            ),
            (
                submitted("Running"),
                json!({"entrypoint": "new", "backoffLimit": 3}),
                "to spec.entrypoint has no effect",
            ),
            (
                starting(),
                cluster("2"),
                "spec.rayClusterSpec has no effect on the attempt",
            ),
            (
                starting(),
                json!({"jobId": "new", "submissionMode": "New"}),
                "spec.jobId, spec.submissionMode has",
            ),
            (with_sidecar, entrypoint(), "spec.entrypoint has no effect"),
        ] {
            let warning = warning(given, edit).unwrap_or_default();
            assert!(
                warning.contains(words) && warning.contains("kubectl replace --force"),
                "{words}: {warning}"
            );
        }
    }

    #[test]
    fn an_edit_that_has_an_effect_or_changes_nothing_gets_no_warning() {
        let entrypoint = || json!({"entrypoint": "new"});
        let clean_up = json!({"shutdownAfterJobFinishes": true, "ttlSecondsAfterFinished": 5});
        let interactive = Given {
            job_id: JobIdSource::User,
            record: json!({}),
            ..starting()
        };
        let empty_fields = json!({"headGroupSpec": {"rayStartParams": {}, "template": {"metadata": {}}}});
        for (given, edit) in [
            (submitted("Failed"), clean_up.clone()),
            (submitted("Running"), clean_up),
            (
                submitted("Running"),
                json!({"activeDeadlineSeconds": 5, "backoffLimit": 3}),
            ),
            (submitted("Running"), json!({"entrypoint": "new", "suspend": true})),
            (
                submitted("Running"),
                with(cluster("500m"), json!({"rayClusterSpec": empty_fields})),
            ),
            (submitted("Retrying"), entrypoint()),
            (submitted("Suspended"), cluster("2")),
            (submitted("ValidationFailed"), entrypoint()),
            (starting(), entrypoint()),
            (
                Given {
                    has_cluster: false,
                    ..starting()
                },
                cluster("2"),
            ),
            (interactive, json!({"jobId": "mine"})),
        ] {
            assert_eq!(warning(given, edit.clone()), None, "{edit}");
        }
    }
}
