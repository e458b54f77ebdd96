//! The places that may have an attempt's log: Ray, and the containers that print what Ray sends them.

use std::net::IpAddr;

use rayprism_api::Pod;

use super::observe::Child;
use super::{Observed, Outcome, Subject, follow};
use crate::Dashboard;

/// The name that the SDK gives to a container that submits a job and prints its log.
pub(crate) const SUBMITTER_CONTAINER: &str = "ray-job-submitter";
/// A batch Job can be allowed any number of failures, and each of its Pods costs a request.
const MOST_SUBMITTERS: usize = 8;
/// Kubernetes adds this finalizer to an object whose dependents it deletes first.
const FOREGROUND_DELETION: &str = "foregroundDeletion";

#[derive(Clone, Debug, PartialEq)]
pub struct LogSources {
    pub subject: Subject,
    /// `None` if the head that had the job is gone.
    pub dashboard: Option<Dashboard>,
    /// Whether the head is being deleted, so that Ray may stop at any moment.
    pub is_head_going: bool,
    /// The name and address of each of the cluster's Pods. The driver's is one of them.
    pub pods: Vec<(String, IpAddr)>,
    /// The newest comes first.
    pub submitters: Vec<SubmitterLog>,
}

/// A container whose own log may have a copy of the driver's.
#[derive(Clone, Debug, PartialEq)]
pub struct SubmitterLog {
    pub pod: String,
    pub container: String,
    /// Whether it says that it has printed all of the driver's log.
    pub is_whole: bool,
    /// Whether it ended as Python does on an exception, whose traceback is then the last thing that it printed.
    pub has_raised: bool,
}

/// `None` if the attempt has no job id, and so no driver.
pub(super) fn find(seen: &Observed, out: &Outcome) -> Option<LogSources> {
    if out.status.job_id.is_empty() {
        return None;
    }
    let subject = Subject {
        cluster: out.status.ray_cluster_name.clone(),
        job_id: out.status.job_id.clone(),
        owner: seen.job.metadata.uid.clone(),
    };
    let dashboard = if follow::is_session_gone(seen, out) {
        None
    } else {
        follow::locate(seen.job, &out.status, &seen.cluster, seen.config).map(|(dashboard, _)| dashboard)
    };
    let cluster_pods = seen.cluster.live().into_iter().flat_map(|live| &live.pods);
    let pods = cluster_pods.filter_map(|pod| Some((pod.metadata.name.clone(), pod.status.pod_ip.parse().ok()?)));
    Some(LogSources {
        subject,
        dashboard,
        is_head_going: is_head_going(seen),
        pods: pods.collect(),
        submitters: submitters(seen),
    })
}

fn is_head_going(seen: &Observed) -> bool {
    let goes_with_job = seen.cluster.owned().is_some() && seen.job.metadata.has_finalizer(FOREGROUND_DELETION);
    goes_with_job
        || seen.cluster.live().is_some_and(|live| !live.is_staying())
        || seen.cluster.head().is_some_and(|head| head.metadata.is_deleting())
}

fn submitters(seen: &Observed) -> Vec<SubmitterLog> {
    let mut found = Vec::new();
    // A sidecar in someone else's cluster prints someone else's log.
    if let Some(head) = seen.cluster.head().filter(|_| !seen.cluster.is_selected()) {
        found.extend(started_container(head, SUBMITTER_CONTAINER));
    }
    for Child { object, pods } in seen.batch_jobs() {
        // A template may give the container another name, but the submitter's Job is named after its RayJob.
        let is_submitters_job = object.metadata.name == seen.job.metadata.name;
        for pod in pods.iter().rev() {
            let first = pod
                .spec
                .containers
                .first()
                .filter(|_| is_submitters_job || pod.has_printed_log());
            found.extend(started_container(
                pod,
                first.map_or(SUBMITTER_CONTAINER, |container| &container.name),
            ));
        }
    }
    found.truncate(MOST_SUBMITTERS);
    found
}

fn started_container(pod: &Pod, name: &str) -> Option<SubmitterLog> {
    let state = &pod
        .status
        .container_statuses
        .iter()
        .find(|status| status.name == name)?
        .state;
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
