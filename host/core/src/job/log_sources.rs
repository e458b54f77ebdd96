//! The places that may have an attempt's log: Ray, and the containers that print what Ray sends them.

use std::net::IpAddr;

use rayprism_api::Pod;

use super::follow;
use super::log_task::{LogSources, SUBMITTER_CONTAINER, SubmitterLog};
use super::observe::{Child, Observed};
use super::outcome::Outcome;
use super::ray::Subject;
use crate::template::Dashboard;

/// A batch Job can be allowed any number of failures, and each of its Pods costs a request.
const MOST_SUBMITTERS: usize = 8;
/// Kubernetes adds this finalizer to an object whose dependents it deletes first.
const FOREGROUND_DELETION: &str = "foregroundDeletion";

/// Returns the places that may have the attempt's log, or `None` if the attempt has no job id, and so no driver.
pub(super) fn find(seen: &Observed, out: &Outcome) -> Option<LogSources> {
    if out.status.job_id.is_empty() {
        return None;
    }
    let subject = Subject {
        cluster: out.status.ray_cluster_name.clone(),
        job_id: out.status.job_id.clone(),
        owner: seen.job.metadata.uid.clone(),
    };
    Some(LogSources {
        subject,
        dashboard: dashboard(seen, out),
        is_head_going: is_head_going(seen),
        pods: pod_addresses(seen),
        submitters: submitters(seen),
    })
}

/// Returns the dashboard of the head that has had the job, unless that head is gone.
fn dashboard(seen: &Observed, out: &Outcome) -> Option<Dashboard> {
    if follow::is_session_gone(seen, out) {
        return None;
    }
    let (dashboard, _) = follow::locate(seen.job, &out.status, &seen.cluster, seen.config)?;
    Some(dashboard)
}

/// Returns the name and the address of each of the cluster's Pods that has one.
fn pod_addresses(seen: &Observed) -> Vec<(String, IpAddr)> {
    let Some(cluster) = seen.cluster.live() else {
        return Vec::new();
    };
    let mut addresses = Vec::new();
    for pod in &cluster.pods {
        if let Ok(address) = pod.status.pod_ip.parse() {
            addresses.push((pod.metadata.name.clone(), address));
        }
    }
    addresses
}

fn is_head_going(seen: &Observed) -> bool {
    let goes_with_job = seen.cluster.owned().is_some() && seen.job.metadata.has_finalizer(FOREGROUND_DELETION);
    goes_with_job
        || seen.cluster.live().is_some_and(|live| live.is_deleting())
        || seen.cluster.head().is_some_and(|head| head.metadata.is_deleting())
}

/// Returns the containers that may have printed the log: the head's sidecar, and then those of the batch Jobs.
fn submitters(seen: &Observed) -> Vec<SubmitterLog> {
    let mut found = Vec::new();
    // A sidecar in someone else's cluster prints someone else's log.
    if let Some(head) = seen.cluster.owned().and_then(|own| own.head()) {
        found.extend(started_container(head, SUBMITTER_CONTAINER));
    }
    for Child { object, pods } in seen.batch_jobs() {
        // A template may give the container another name, but the submitter's Job is named after its RayJob.
        let is_submitters_job = object.metadata.name == seen.job.metadata.name;
        for pod in pods.iter().rev() {
            let name = match pod.spec.containers.first() {
                Some(first) if is_submitters_job || pod.has_printed_log() => &first.name,
                _ => SUBMITTER_CONTAINER,
            };
            found.extend(started_container(pod, name));
        }
    }
    found.truncate(MOST_SUBMITTERS);
    found
}

/// Returns `None` unless the Pod has a container of that name which has started.
fn started_container(pod: &Pod, name: &str) -> Option<SubmitterLog> {
    let status = pod
        .status
        .container_statuses
        .iter()
        .find(|status| status.name == name)?;
    let state = &status.state;
    if state.running.is_none() && state.terminated.is_none() {
        return None;
    }
    Some(SubmitterLog {
        pod: pod.metadata.name.clone(),
        container: name.to_owned(),
        is_whole: pod.has_printed_log(),
        has_raised: state.terminated.as_ref().is_some_and(|exit| exit.exit_code == 1),
    })
}
