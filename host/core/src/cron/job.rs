//! The RayJob of one tick.

use jiff::Timestamp;
use rayprism_api::cron::{DELETABLE, SETTINGS};
use rayprism_api::{Json, Kind, Meta, RayCronJob, RayCronJobSpec, RayJob, keys};
use serde_json::json;

use crate::cluster::written;
use crate::decision::Draft;

/// The labels by which deployment tools claim an object. A tool deletes what it claims and has no manifest for.
/// An entry that ends in a slash stands for every label with that prefix.
const CLAIMING_LABELS: [&str; 16] = [
    // Argo CD, and Helm
    "app.kubernetes.io/instance",
    "app.kubernetes.io/managed-by",
    "argocd.argoproj.io/",
    // Flux
    "fluxcd.io/",
    "helm.toolkit.fluxcd.io/",
    "kustomize.toolkit.fluxcd.io/",
    // kubectl apply --prune
    "applyset.kubernetes.io/",
    // Config Sync
    "configmanagement.gke.io/",
    "configsync.gke.io/",
    // Fleet
    "objectset.rio.cattle.io/",
    // Others, each named by its domain
    "kapp.k14s.io/",
    "kluctl.io/",
    "pipecd.dev/",
    "qbec.io/",
    "skaffold.dev/",
    "tanka.dev/",
];

/// Returns the name that KubeRay gives a tick's job, so that either operator finds the job that the other made.
pub(super) fn job_name(cron_job: &Meta, tick: Timestamp) -> String {
    format!("{}-{}", cron_job.name, tick.as_second() / 60)
}

/// Returns a tick's job, marked with its tick and as deletable.
///
/// The template has no metadata, so the job gets its RayCronJob's labels, but for `CLAIMING_LABELS`, and those of its
/// annotations that are settings for a job.
pub(super) fn job_at(cron_job: &Meta, spec: &RayCronJobSpec, tick: Timestamp) -> RayJob {
    let mut labels = cron_job.labels.to_map();
    labels.retain(|key, _| !is_claiming(key));
    labels.insert(keys::CRON_JOB.to_owned(), cron_job.name.clone());

    let mut annotations = cron_job.annotations.to_map();
    annotations.retain(|key, _| is_job_setting(key));
    annotations.insert(keys::SCHEDULED_AT.to_owned(), tick.to_string());
    annotations.insert(DELETABLE.to_owned(), "true".to_owned());

    let metadata = Meta {
        name: job_name(cron_job, tick),
        namespace: cron_job.namespace.clone(),
        labels: labels.into(),
        annotations: annotations.into(),
        ..Meta::default()
    };
    let Kind { api_version, kind } = Kind::RAY_JOB;
    RayJob {
        api_version,
        kind,
        metadata,
        spec: Json::of(&spec.job_template),
        ..RayJob::default()
    }
}

/// Returns the object that is written for `job`.
pub(crate) fn draft(cron_job: &RayCronJob, job: &RayJob) -> Draft {
    let mut body = json!({"metadata": job.metadata, "spec": job.spec.value()});
    written::complete_job(&mut body["spec"], &cron_job.spec.value()["jobTemplate"]);
    let owner = (&Kind::RAY_CRON_JOB, &cron_job.metadata);
    Draft::child(&Kind::RAY_JOB, &job.metadata.name, owner, body)
}

fn is_claiming(label: &str) -> bool {
    CLAIMING_LABELS.iter().any(|entry| {
        if entry.ends_with('/') {
            label.starts_with(entry)
        } else {
            label == *entry
        }
    })
}

/// Returns whether an annotation of a RayCronJob is a setting that is meant for its jobs.
fn is_job_setting(annotation: &str) -> bool {
    annotation.starts_with(keys::HOST_PREFIX) && !keys::RECORDS.contains(&annotation) && !SETTINGS.contains(&annotation)
}
