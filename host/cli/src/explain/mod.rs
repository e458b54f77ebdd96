//! `rayprism explain`

mod advice;

use std::time::Duration;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use rayprism_api::condition::{MODE_HEALTHY, PROVISIONED};
use rayprism_api::job::{AttemptRecord, Failure, Phase, RayJob};
use rayprism_api::object::Kind;
use rayprism_api::pod::Pod;
use rayprism_core::cluster::obstacle;
use rayprism_core::{World, batch_job_has_ended};
use serde::Serialize;

use crate::live::{self, Connection, Live};
use crate::output::{print, print_table};

/// The Job controller makes a Pod at once, unless it is refused.
const POD_PATIENCE: SignedDuration = SignedDuration::from_secs(3);

/// Say why a job is where it is, what it waits for, and what to do about it
#[derive(clap::Args)]
#[command(after_help = "Example:\n  rayprism explain my-job -n team-a --watch")]
pub struct Args {
    /// The RayJob's name
    job: String,
    /// [default: the kubeconfig's]
    #[arg(short, long)]
    namespace: Option<String>,
    /// Explain again after each change, until the job is over
    #[arg(short, long)]
    watch: bool,
    /// One line of JSON for each explanation
    #[arg(short, long, value_parser = ["text", "json"], default_value = "text")]
    output: String,
    #[command(flatten)]
    connection: Connection,
}

#[derive(PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
struct Explanation {
    job: String,
    phase: Phase,
    reason: String,
    mode: String,
    revision: String,
    attempt: u32,
    earlier_failures: Vec<Failure>,
    timeline: Vec<Moment>,
    objects: Vec<Part>,
    /// What it waits for, or how it ended.
    situation: String,
    advice: Option<String>,
}

#[derive(PartialEq, Serialize)]
struct Moment {
    time: Timestamp,
    what: String,
}

#[derive(PartialEq, Serialize)]
struct Part {
    kind: String,
    name: String,
    state: String,
}

pub async fn run(args: Args) -> Result<()> {
    let client = args.connection.client().await?;
    let namespace = args.namespace.unwrap_or_else(|| client.namespace().to_owned());
    let (live, mut last) = (Live::open(client, Some(&namespace)).await?, None);
    loop {
        let job = live.job(&namespace, &args.job)?;
        let explanation = live.with_world(|world| explain(&job, world)).await?;
        if last.as_ref() != Some(&explanation) {
            if args.output == "json" { print(serde_json::to_string(&explanation)?) } else { print_text(&explanation) }?;
        }
        if !args.watch || job.status.phase.is_final() {
            return Ok(());
        }
        last = Some(explanation);
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
}

fn explain(job: &RayJob, world: &dyn World) -> Explanation {
    let (metadata, status, record) = (&job.metadata, &job.status, AttemptRecord::stored(job).unwrap_or_default());
    let part = |kind: &str, name: &str, state: &str| Part {
        kind: kind.to_owned(),
        name: name.to_owned(),
        state: state.to_owned(),
    };
    let pod_part = |pod: &std::sync::Arc<Pod>| part("Pod", &pod.metadata.name, &pod_state(pod));
    let (mut objects, mut hindrance) = (Vec::new(), None);
    if let Some(cluster) = world.cluster(&metadata.namespace, &status.ray_cluster_name) {
        let workers = format!(
            "{} of {} workers ready",
            cluster.status.ready_worker_replicas, cluster.status.desired_worker_replicas
        );
        objects.push(part("RayCluster", &cluster.metadata.name, &workers));
        let pods = world.pods(&cluster.metadata);
        objects.extend(pods.iter().map(pod_part));
        let refusal = Some(cluster.status.reason.clone()).filter(|reason| !reason.is_empty());
        hindrance = refusal.or_else(|| pods.iter().find_map(|pod| obstacle(pod)));
    }
    let mut submitter = format!("-l ray.io/cluster={},ray.io/node-type=head --all-containers", status.ray_cluster_name);
    let kinds: std::collections::BTreeSet<_> =
        record.objects.iter().map(|it| it.kind.clone()).chain([Kind::JOB, Kind::SERVICE]).collect();
    for object in kinds.iter().flat_map(|kind| world.owned(kind, metadata)) {
        objects.push(part(&object.kind.kind, &object.metadata.name, ""));
        let pods = world.pods(&object.metadata);
        objects.extend(pods.iter().map(pod_part));
        if object.kind == Kind::JOB {
            submitter = format!("job/{}", object.metadata.name);
            let is_overdue = |created: &Time| Timestamp::now().duration_since(created.0) > POD_PATIENCE;
            if pods.is_empty()
                && !batch_job_has_ended(&object)
                && object.metadata.creation_timestamp.as_ref().is_some_and(is_overdue)
            {
                hindrance = Some(format!("{} has no Pod.", object.reference()));
            }
        }
    }
    let mut situation = situation(job);
    // While an attempt runs, its message is Ray's, and says nothing of the Pods.
    if let Some(hindrance) = hindrance.filter(|it| status.phase.is_active() && !situation.contains(it)) {
        situation = format!("{situation}\n{hindrance}");
    }
    let names = [
        ("{job}", &metadata.name),
        ("{namespace}", &metadata.namespace),
        ("{cluster}", &status.ray_cluster_name),
        ("{submitter}", &submitter),
    ];
    let fill_in = |advice: &str| names.iter().fold(advice.to_owned(), |advice, (gap, name)| advice.replace(gap, name));
    let advice = advice::on(status, &situation).map(fill_in);
    Explanation {
        job: format!("{}/{}", metadata.namespace, metadata.name),
        phase: status.phase,
        reason: status.reason.clone(),
        mode: live::mode_of(job),
        revision: record.revision,
        attempt: record.number,
        earlier_failures: record.failures,
        timeline: timeline(job),
        objects,
        situation,
        advice,
    }
}

fn pod_state(pod: &Pod) -> String {
    match obstacle(pod) {
        _ if pod.metadata.is_deleting() => "Terminating".to_owned(),
        Some(obstacle) => obstacle,
        None if pod.is_ready() => "Ready".to_owned(),
        None => pod.status.phase.clone(),
    }
}

fn situation(job: &RayJob) -> String {
    let status = &job.status;
    let usual = match status.phase {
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
    let fault = status.conditions.get(MODE_HEALTHY).filter(|healthy| healthy.status == "False").map(|it| &it.message);
    Some(fault.unwrap_or(&status.message).trim()).filter(|message| !message.is_empty()).unwrap_or(usual).to_owned()
}

fn timeline(job: &RayJob) -> Vec<Moment> {
    let status = &job.status;
    let provisioned = status.ray_cluster_status.conditions.get(PROVISIONED).filter(|it| it.status == "True");
    let ended_in_ray = format!("ended in Ray as {}", status.job_status.map(|it| it.to_string()).unwrap_or_default());
    let moments: [(Option<&Time>, &str); 7] = [
        (job.metadata.creation_timestamp.as_ref(), "created"),
        (status.start_time.as_ref(), "the attempt started"),
        (provisioned.map(|condition| &condition.last_transition_time), "the cluster was ready"),
        (status.ray_job_info.start_time.as_ref(), "Ray received the job"),
        (status.job_status_check_failure_start_time.as_ref(), "Ray stopped answering"),
        (status.ray_job_info.end_time.as_ref(), &ended_in_ray),
        (status.end_time.as_ref(), &status.phase.to_string()),
    ];
    let mut moments: Vec<_> =
        moments.into_iter().filter_map(|(time, what)| Some(Moment { time: time?.0, what: what.to_owned() })).collect();
    moments.sort_by_key(|moment| moment.time);
    moments
}

fn print_text(it: &Explanation) -> Result<()> {
    let phase = if it.phase == Phase::New { "new".to_owned() } else { it.phase.to_string() };
    let reason = if it.reason.is_empty() { String::new() } else { format!(" ({})", it.reason) };
    print(format_args!("RayJob {} is {phase}{reason}.", it.job))?;
    if it.attempt > 0 {
        print(format_args!("Attempt {}, in {} at revision {}.", it.attempt, it.mode, it.revision))?;
    }
    let section = |title: &str, rows: Vec<Vec<String>>| match rows.is_empty() {
        true => Ok(()),
        false => print(format_args!("\n{title}")).and_then(|()| print_table(&rows)),
    };
    let row = |cells: &[&dyn ToString]| {
        [String::new()].into_iter().chain(cells.iter().map(|cell| cell.to_string().replace('\n', " "))).collect()
    };
    section(
        "Earlier attempts",
        it.earlier_failures.iter().map(|it| row(&[&it.attempt, &it.reason, &it.message])).collect(),
    )?;
    section("Timeline", it.timeline.iter().map(|it| row(&[&it.time, &it.what])).collect())?;
    section("Objects", it.objects.iter().map(|it| row(&[&it.kind, &it.name, &it.state])).collect())?;
    print(format_args!("\nNow\n  {}", it.situation.replace('\n', "\n  ")))?;
    it.advice.iter().try_for_each(|advice| print(format_args!("\nWhat to do\n  {advice}")))?;
    print("")
}
