//! Explaining a RayJob.

use std::collections::BTreeSet;
use std::fmt;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use rayprism_api::cluster::READY;
use rayprism_api::condition::{MODE_HEALTHY, POLICIES_MET};
use rayprism_api::job::{Failure, mode_of};
use rayprism_api::pool::ColdStart;
use rayprism_api::text::{keep_end, without_escapes};
use rayprism_api::{AttemptRecord, Kind, Phase, RayJob, keys};
use rayprism_core::{Cause, CauseKind, World, batch_job_has_ended};
use rayprism_operator::kube::Client;
use serde::Serialize;

use super::advice::{self, Names};
use super::{Diagnosis, Part, being_deleted, cluster, plain, section};
use crate::live::Live;
use crate::logs;

/// The Job controller makes a Pod at once, unless it is refused.
const POD_PATIENCE: SignedDuration = SignedDuration::from_secs(3);
const LOG_LINES: usize = 20;
const LOG_LINE_BYTES: usize = 500;
/// The rest of the explanation is of use without the log.
const LOG_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    job: String,
    phase: Phase,
    reason: String,
    mode: String,
    revision: String,
    attempt: u32,
    /// The one that its cluster came from.
    pool: Option<String>,
    cold_start: Option<ColdStart>,
    earlier_failures: Vec<Failure>,
    timeline: Vec<Moment>,
    #[serde(flatten)]
    diagnosis: Diagnosis,
    /// The last lines of a failed job's log.
    log: Vec<String>,
}

#[derive(Serialize)]
struct Moment {
    time: Timestamp,
    what: String,
}

pub fn explain(job: &RayJob, world: &dyn World) -> Explanation {
    let (metadata, status, record) = (
        &job.metadata,
        &job.status,
        AttemptRecord::stored(job).unwrap_or_default(),
    );
    let cluster = world.cluster(&metadata.namespace, &status.ray_cluster_name);
    let (mut objects, mut cause_in_objects) = cluster
        .map(|cluster| cluster::survey(&cluster, world))
        .unwrap_or_default();
    let mut submitter = format!(
        "-l ray.io/cluster={},ray.io/node-type=head --all-containers",
        status.ray_cluster_name
    );
    let kinds: BTreeSet<_> = record
        .objects
        .iter()
        .map(|it| it.kind.clone())
        .chain([Kind::JOB, Kind::SERVICE])
        .collect();
    for object in kinds.iter().flat_map(|kind| world.owned(kind, metadata)) {
        objects.push(Part::new(&object.kind, &object.metadata, String::new()));
        let pods = world.pods(&object.metadata);
        objects.extend(pods.iter().map(|pod| Part::of_pod(pod)));
        if object.kind == Kind::JOB {
            submitter = format!("job/{}", object.metadata.name);
            let is_overdue = |created: &Time| Timestamp::now().duration_since(created.0) > POD_PATIENCE;
            let created = object.metadata.creation_timestamp.as_ref();
            if pods.is_empty() && !batch_job_has_ended(&object) && created.is_some_and(is_overdue) {
                cause_in_objects = Some(CauseKind::PodNotCreated.because(format!("{} has no Pod", object.reference())));
            }
        }
    }
    let has_sidecar = has_head_that_runs_once(job, world);
    let has_submitter = has_sidecar || record.objects.iter().any(|object| object.kind == Kind::JOB);
    let Cause {
        kind,
        message: mut situation,
    } = situation(job, has_submitter);
    let mut kinds = vec![kind];
    // While an attempt runs, its message is Ray's, and says nothing of the Pods.
    if let Some(cause) = cause_in_objects
        && status.phase.is_active()
        && !situation.contains(&cause.message)
    {
        situation = format!("{situation}\n{cause}");
        kinds.push(cause.kind);
    }
    let unmet_policies = status
        .conditions
        .get(POLICIES_MET)
        .map(|condition| condition.message.clone());
    let violation = unmet_policies.filter(|message| !situation.contains(message));
    let names = Names {
        job: &metadata.name,
        namespace: &metadata.namespace,
        cluster: &status.ray_cluster_name,
        submitter: &submitter,
    };
    let advice = advice::on_job(status, &kinds).map(|advice| names.fill_in(advice));
    Explanation {
        job: format!("{}/{}", metadata.namespace, metadata.name),
        phase: status.phase,
        reason: status.reason.clone(),
        mode: mode_of(job),
        revision: record.revision,
        attempt: record.number,
        pool: Some(record.pool).filter(|pool| !pool.is_empty()),
        cold_start: record.cold_start,
        earlier_failures: record.failures,
        timeline: timeline(job),
        diagnosis: Diagnosis {
            objects,
            mutations: record.admitted.unwrap_or_default().mutations(),
            violation,
            situation,
            advice,
        },
        log: Vec::new(),
    }
}

impl Explanation {
    pub async fn with_log(mut self, live: &Live, client: &Client, job: &RayJob) -> Self {
        if job.status.phase != Phase::Failed {
            return self;
        }
        let end = tokio::time::timeout(LOG_PATIENCE, logs::last_lines(live, client, job, LOG_LINES)).await;
        let end = end.ok().flatten().unwrap_or_default();
        let end = without_escapes(&String::from_utf8_lossy(&end));
        self.diagnosis.situation = without_quoted_log(&self.diagnosis.situation, &end);
        self.log = end.lines().map(|line| keep_end(line, LOG_LINE_BYTES)).collect();
        self
    }
}

/// Ray's message about a failed driver quotes the end of its log. That is left out where `log` shows it anyway.
fn without_quoted_log(message: &str, log: &str) -> String {
    let last_line = log.trim_end().lines().next_back().unwrap_or_default();
    let is_repeated = !last_line.is_empty() && message.trim_end().ends_with(last_line);
    match message.split_once(", last available logs") {
        Some((cause, _)) if is_repeated => format!("{cause}."),
        _ => message.to_owned(),
    }
}

fn situation(job: &RayJob, has_submitter: bool) -> Cause {
    let status = &job.status;
    let usual = match status.phase {
        _ if job.metadata.is_deleting() && !job.metadata.has_finalizer(keys::JOB_FINALIZER) => {
            return being_deleted(&job.metadata);
        }
        _ if job.metadata.is_deleting() => "It is being deleted, and waits for Ray to stop the job.",
        Phase::New => "No operator has started it. Is one running, and does it watch this namespace?",
        Phase::Initializing if status.ray_cluster_status.is_ready() => {
            "Its cluster is ready, and it is being submitted."
        }
        Phase::Initializing => "It waits for its cluster's Pods to become ready.",
        Phase::Waiting => "It waits for spec.jobId.",
        Phase::Running if status.job_status.is_none() => "It waits for the job to reach Ray.",
        Phase::Running => "Ray has the job.",
        Phase::Retrying | Phase::Suspending => "It waits for the attempt's cluster and objects to go.",
        Phase::Suspended => "It waits for spec.suspend to be cleared, by you or by a queue.",
        Phase::Complete | Phase::Failed | Phase::ValidationFailed => "It is over.",
    };
    if job.metadata.is_deleting() {
        return plain(usual);
    }
    let mut cause = advice::cause_in_status(status, has_submitter);
    if let Some(unhealthy) = status
        .conditions
        .get(MODE_HEALTHY)
        .filter(|healthy| healthy.status == "False")
    {
        // The job's message usually repeats the fault, and then knows its kind more exactly.
        let kind = if cause.message.ends_with(&unhealthy.message) {
            cause.kind
        } else {
            CauseKind::Unknown
        };
        let kind = if kind == CauseKind::Unknown {
            CauseKind::ModeFault
        } else {
            kind
        };
        cause = kind.because(&unhealthy.message);
    }
    match cause.message.trim() {
        "" => plain(usual),
        // KubeRay leaves Ray's colour codes in the status.
        message => cause.kind.because(without_escapes(message)),
    }
}

/// A mode that submits from a sidecar asks for such a head.
fn has_head_that_runs_once(job: &RayJob, world: &dyn World) -> bool {
    let cluster = world.cluster(&job.metadata.namespace, &job.status.ray_cluster_name);
    cluster.is_some_and(|cluster| cluster.metadata.flag(keys::HEAD_RUNS_ONCE))
}

fn timeline(job: &RayJob) -> Vec<Moment> {
    let status = &job.status;
    let ended_in_ray = format!(
        "ended in Ray as {}",
        status.job_status.map(|it| it.to_string()).unwrap_or_default()
    );
    let moments: [(Option<&Time>, &str); 7] = [
        (job.metadata.creation_timestamp.as_ref(), "created"),
        (status.start_time.as_ref(), "the attempt started"),
        (
            status.ray_cluster_status.state_transition_times.get(READY),
            "the cluster was ready",
        ),
        (status.ray_job_info.start_time.as_ref(), "Ray received the job"),
        (
            status.job_status_check_failure_start_time.as_ref(),
            "Ray stopped answering",
        ),
        (status.ray_job_info.end_time.as_ref(), &ended_in_ray),
        (status.end_time.as_ref(), &status.phase.to_string()),
    ];
    let mut moments: Vec<_> = moments
        .into_iter()
        .filter_map(|(time, what)| {
            Some(Moment {
                time: time?.0,
                what: what.to_owned(),
            })
        })
        .collect();
    moments.sort_by_key(|moment| moment.time);
    moments
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let phase = if self.phase == Phase::New {
            "new".to_owned()
        } else {
            self.phase.to_string()
        };
        let reason = if self.reason.is_empty() {
            String::new()
        } else {
            format!(" ({})", self.reason)
        };
        writeln!(f, "RayJob {} is {phase}{reason}.", self.job)?;
        if self.attempt > 0 {
            writeln!(
                f,
                "Attempt {}, in {} at revision {}.",
                self.attempt, self.mode, self.revision
            )?;
        }
        self.pool
            .iter()
            .try_for_each(|pool| writeln!(f, "Its cluster came from RayClusterPool {pool}."))?;
        self.cold_start
            .iter()
            .try_for_each(|cold_start| writeln!(f, "It started cold. {}", cold_start.message))?;
        let row = |it: &Failure| [it.attempt.to_string(), it.reason.clone(), it.message.clone()];
        section(f, "Earlier attempts", self.earlier_failures.iter().map(row))?;
        section(
            f,
            "Timeline",
            self.timeline.iter().map(|it| [it.time.to_string(), it.what.clone()]),
        )?;
        self.diagnosis.fmt(f)?;
        section(f, "The end of its log", self.log.iter().map(|line| [line.clone()]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rays_quote_of_the_log_stays_unless_the_log_shows_it() {
        let cause = "Job entrypoint command failed with exit code 1";
        let message = format!("{cause}, last available logs (truncated to 20,000 chars):\nTraceback\nValueError: bad");
        assert_eq!(
            without_quoted_log(&message, "start\nTraceback\nValueError: bad\n"),
            format!("{cause}.")
        );
        assert_eq!(without_quoted_log(&message, "start\n"), message);
        assert_eq!(without_quoted_log(&message, ""), message);
    }
}
