//! Explains a RayJob.

use std::collections::BTreeSet;
use std::fmt;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use rayprism_api::cluster::READY;
use rayprism_api::condition::{MODE_HEALTHY, POLICIES_MET};
use rayprism_api::job::{Failure, mode_of};
use rayprism_api::planned::PlannedBy;
use rayprism_api::pool::ColdStart;
use rayprism_api::text::{keep_end, without_escapes};
use rayprism_api::{AttemptRecord, Kind, Object, Phase, RayJob, RayJobStatus, keys};
use rayprism_core::{Cause, CauseKind, World, batch_job_has_ended};
use rayprism_operator::kube::Client;
use serde::Serialize;

use super::advice::{self, Names};
use super::cluster::Survey;
use super::diagnosis::{Diagnosis, Part, being_deleted, deletion_awaiting_call, write_section};
use super::supervision::Supervision;
use crate::live::{Live, has_submitter};
use crate::logs;
use crate::output::one_line;

/// Kubernetes creates a Job's Pod well within this, unless something forbids that Pod.
const POD_TIMEOUT: SignedDuration = SignedDuration::from_secs(3);
const LOG_LINES: usize = 20;
const LOG_LINE_BYTES: usize = 500;
/// The log gets no more time than this, since the rest of the explanation is of use without it.
const LOG_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    job: String,
    phase: Phase,
    /// Whether a supervisor has chosen that the next attempt does not start yet.
    #[serde(skip)]
    is_held: bool,
    reason: String,
    mode: String,
    revision: String,
    attempt: u32,
    /// The pool that the job's cluster came from.
    pool: Option<String>,
    cold_start: Option<ColdStart>,
    earlier_failures: Vec<Failure>,
    timeline: Vec<Moment>,
    #[serde(flatten)]
    diagnosis: Diagnosis,
    /// The last lines of a failed job's log.
    log: Vec<String>,
}

/// One entry of a job's timeline.
#[derive(Serialize)]
struct Moment {
    time: Timestamp,
    what: String,
}

/// A job's cluster and the objects that the job owns, and what is wrong with them.
#[derive(Default)]
struct Objects {
    parts: Vec<Part>,
    cause: Option<Cause>,
    /// The name of the Kubernetes Job that submits the job, if one exists.
    submitter_job: Option<String>,
}

/// Explains a job from the cache alone. The log is left empty, for `add_log` to fill in.
pub fn explain(job: &RayJob, world: &dyn World) -> Explanation {
    let RayJob { metadata, status, .. } = job;
    let record = AttemptRecord::stored(job).unwrap_or_default();
    let diagnosis = diagnose(job, &record, world);
    Explanation {
        job: format!("{}/{}", metadata.namespace, metadata.name),
        phase: status.phase,
        is_held: Cause::from_status(&status.message).kind.is_chosen_wait(),
        reason: status.reason.clone(),
        mode: mode_of(job),
        revision: record.revision,
        attempt: record.number,
        pool: Some(record.pool).filter(|pool| !pool.is_empty()),
        cold_start: record.cold_start,
        earlier_failures: record.failures,
        timeline: timeline(job),
        diagnosis,
        log: Vec::new(),
    }
}

/// Lists the job's objects and what policies have done to it, says what it waits for or how it ended, and chooses the
/// advice. While an attempt is active, a cause among its objects is added to the job's own.
fn diagnose(job: &RayJob, record: &AttemptRecord, world: &dyn World) -> Diagnosis {
    let RayJob { metadata, status, .. } = job;
    let objects = Objects::of(job, record, world);
    let supervision = Supervision::of_job(job, record);
    let main_cause = main_cause(job, &supervision, has_submitter(job, record, world));
    let mut situation = main_cause.message;
    let mut kinds = vec![main_cause.kind];
    // While an attempt runs, its message is Ray's, and says nothing of the Pods.
    if let Some(cause) = &objects.cause
        && status.phase.is_active()
        && !situation.contains(&cause.message)
    {
        situation = format!("{situation}\n{cause}");
        kinds.push(cause.kind);
    }

    if let Some(consequence) = consequence_of_supervision(job, &supervision) {
        situation = format!("{situation}\n{consequence}");
    }

    // The job has this condition only while it is False.
    let violation = match status.conditions.get(POLICIES_MET) {
        Some(unmet) if !situation.contains(&unmet.message) => Some(unmet.message.clone()),
        _ => None,
    };
    let cluster = &status.ray_cluster_name;
    // Without a batch Job, a submitter can only be a container of the head.
    let submitter = match &objects.submitter_job {
        Some(name) => format!("job/{name}"),
        None => format!("-l ray.io/cluster={cluster},ray.io/node-type=head --all-containers"),
    };
    let names = Names {
        submitter: &submitter,
        ..Names::new(metadata, cluster)
    };
    let mutations = record.admitted.as_ref().map(|admitted| admitted.mutations());
    Diagnosis {
        objects: objects.parts,
        mutations: mutations.unwrap_or_default(),
        violation,
        supervision,
        situation,
        advice: advice::on_job(status, &kinds).map(|advice| names.fill_in(advice)),
    }
}

/// Says what a finished job's guests keep from happening: a retry, or its deletion.
fn consequence_of_supervision(job: &RayJob, supervision: &Supervision) -> Option<String> {
    if !job.status.phase.is_final() || job.metadata.is_deleting() {
        return None;
    }
    let mut sentences = Vec::new();
    if let Some(guest) = supervision.refuser_of_retry() {
        sentences.push(format!("{guest} has refused a retry, whatever backoffLimit allows."));
    }
    if let Some(call) = supervision.pending_call() {
        sentences.push(format!(
            "If the job is to be deleted after its end, that waits for {call}."
        ));
    }
    (!sentences.is_empty()).then(|| sentences.join("\n"))
}

impl Objects {
    /// Collects the job's cluster with its Pods, and then the objects that the job owns: batch Jobs, Services, and
    /// those of any kind in its attempt record.
    fn of(job: &RayJob, record: &AttemptRecord, world: &dyn World) -> Self {
        let mut objects = Self::default();
        if let Some(cluster) = world.cluster(&job.metadata.namespace, &job.status.ray_cluster_name) {
            let mut survey = Survey::of(&cluster, world);
            objects.cause = survey.cause.take();
            objects.parts = survey.into_parts();
        }

        let mut kinds = BTreeSet::from([Kind::JOB, Kind::SERVICE]);
        kinds.extend(record.objects.iter().map(|object| object.kind.clone()));
        for kind in &kinds {
            for object in world.owned(kind, &job.metadata) {
                objects.add(&object, world);
            }
        }
        objects
    }

    /// Adds an object that the job owns, and that object's Pods. A batch Job of the mode's is also taken for the
    /// submitter, and if it should have a Pod and has none, that replaces any earlier cause.
    fn add(&mut self, object: &Object, world: &dyn World) {
        let pods = world.pods(&object.metadata);
        self.parts
            .push(Part::new(&object.kind, &object.metadata, String::new()));
        self.parts.extend(pods.iter().map(|pod| Part::of_pod(pod)));
        if object.kind != Kind::JOB || PlannedBy::is_supervisors(&object.metadata) {
            return;
        }
        self.submitter_job = Some(object.metadata.name.clone());
        if pods.is_empty() && should_have_pod(object) {
            let message = format!("{} has no Pod", object.reference());
            self.cause = Some(CauseKind::PodNotCreated.because(message));
        }
    }
}

/// Says whether a batch Job is older than `POD_TIMEOUT`, and has not ended.
fn should_have_pod(batch_job: &Object) -> bool {
    let Some(created) = &batch_job.metadata.creation_timestamp else {
        return false;
    };
    let age = Timestamp::now().duration_since(created.0);
    age > POD_TIMEOUT && !batch_job_has_ended(batch_job)
}

/// Returns what the job itself says that it waits for, or how it ended. Its deletion comes first, then a fault of its
/// mode, then its message, and last a description of its phase.
fn main_cause(job: &RayJob, supervision: &Supervision, has_submitter: bool) -> Cause {
    let RayJob { metadata, status, .. } = job;
    if metadata.is_deleting() {
        if metadata.has_finalizer(keys::JOB_FINALIZER) {
            let stopping = CauseKind::Unknown.because("It is being deleted, and waits for Ray to stop the job.");
            return deletion_awaiting_call(supervision).unwrap_or(stopping);
        }
        return being_deleted(metadata);
    }

    let mut cause = advice::cause_in_status(status, has_submitter);
    if let Some(health) = status.conditions.get(MODE_HEALTHY)
        && health.status == "False"
    {
        // The job's message usually repeats the fault, and then knows its kind more exactly.
        let knows_kind = cause.kind != CauseKind::Unknown && cause.message.ends_with(&health.message);
        let kind = if knows_kind { cause.kind } else { CauseKind::ModeFault };
        cause = kind.because(&health.message);
    }
    match cause.message.trim() {
        "" => CauseKind::Unknown.because(describe_phase(status)),
        // KubeRay leaves Ray's colour codes in the status.
        message => cause.kind.because(without_escapes(message)),
    }
}

/// Describes a job whose status has no message.
fn describe_phase(status: &RayJobStatus) -> &'static str {
    match status.phase {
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
    }
}

/// Returns the moments that the job has a time for, earliest first.
fn timeline(job: &RayJob) -> Vec<Moment> {
    let RayJob { metadata, status, .. } = job;
    let cluster_ready = status.ray_cluster_status.state_transition_times.get(READY);
    let silent_since = status.job_status_check_failure_start_time.as_ref();
    let result = status.job_status.map(|result| result.to_string()).unwrap_or_default();

    let mut moments = Vec::new();
    let mut add = |time: Option<&Time>, what: &str| {
        if let Some(Time(time)) = time {
            let what = what.to_owned();
            moments.push(Moment { time: *time, what });
        }
    };
    add(metadata.creation_timestamp.as_ref(), "created");
    add(status.start_time.as_ref(), "the attempt started");
    add(cluster_ready, "the cluster was ready");
    add(status.ray_job_info.start_time.as_ref(), "Ray received the job");
    add(silent_since, "Ray stopped answering");
    add(
        status.ray_job_info.end_time.as_ref(),
        &format!("ended in Ray as {result}"),
    );
    add(status.end_time.as_ref(), &status.phase.to_string());

    // The sort is stable, so moments of the same second keep the order above.
    moments.sort_by_key(|moment| moment.time);
    moments
}

impl Explanation {
    /// Adds the end of the job's log, if the job has failed and its log can be read within `LOG_TIMEOUT`. It then also
    /// cuts Ray's quote of the same lines out of the situation.
    pub async fn add_log(&mut self, live: &Live, client: &Client, job: &RayJob) {
        if job.status.phase != Phase::Failed {
            return;
        }
        let reading = logs::last_lines(live, client, job, LOG_LINES);
        let Ok(Some(bytes)) = tokio::time::timeout(LOG_TIMEOUT, reading).await else {
            return;
        };
        let log = without_escapes(&String::from_utf8_lossy(&bytes));
        self.diagnosis.situation = without_quoted_log(&self.diagnosis.situation, &log);
        self.log = log.lines().map(|line| keep_end(line, LOG_LINE_BYTES)).collect();
    }

    fn write_heading(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.phase {
            Phase::New if self.is_held => write!(f, "RayJob {} is waiting to start", self.job)?,
            Phase::New => write!(f, "RayJob {} is new", self.job)?,
            phase => write!(f, "RayJob {} is {phase}", self.job)?,
        }
        if !self.reason.is_empty() {
            write!(f, " ({})", self.reason)?;
        }
        writeln!(f, ".")?;

        if self.attempt > 0 {
            writeln!(
                f,
                "Attempt {}, in {} at revision {}.",
                self.attempt, self.mode, self.revision
            )?;
        }
        if let Some(pool) = &self.pool {
            writeln!(f, "Its cluster came from RayClusterPool {pool}.")?;
        }
        if let Some(cold_start) = &self.cold_start {
            writeln!(f, "It started cold. {}", cold_start.message)?;
        }
        Ok(())
    }
}

/// Ray's message about a failed driver quotes the end of its log. This leaves the quote out if `log` shows it anyway.
fn without_quoted_log(message: &str, log: &str) -> String {
    let last_line = log.trim_end().lines().next_back().unwrap_or_default();
    let is_repeated = !last_line.is_empty() && message.trim_end().ends_with(last_line);
    match message.split_once(", last available logs") {
        Some((cause, _)) if is_repeated => format!("{cause}."),
        _ => message.to_owned(),
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.write_heading(f)?;
        write_section(f, "Earlier attempts", self.earlier_failures.iter().map(failure_row))?;
        write_section(f, "Timeline", self.timeline.iter().map(moment_row))?;
        self.diagnosis.fmt(f)?;
        write_section(f, "The end of its log", self.log.iter().map(|line| [line.clone()]))
    }
}

fn failure_row(failure: &Failure) -> [String; 3] {
    // Only the latest failures keep their messages.
    let why = match failure.message.as_str() {
        "" => &failure.cause,
        message => message,
    };
    [failure.attempt.to_string(), one_line(&failure.reason), one_line(why)]
}

fn moment_row(moment: &Moment) -> [String; 2] {
    [moment.time.to_string(), moment.what.clone()]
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
