//! What the host itself makes for a job: its RayCluster, its Service, and its place in a gang scheduler.

use k8s_openapi::api::core::v1::{PodTemplateSpec, Service};
use rayprism_api::guest::{ClusterPlan, Plan};
use rayprism_api::{Json, Kind, Phase, RayCluster, RayClusterSpec, cluster, keys};
use serde_json::json;

use super::binding::ClusterBinding;
use super::observe::{Observed, service_of};
use super::outcome::Outcome;
use super::planned::Planned;
use super::snapshot::{auth_choice, cluster_metadata, desired_cluster};
use crate::actions::EventReasons;
use crate::auth::{AuthChoice, is_left_to_default, with_choice};
use crate::cause::{Cause, CauseKind};
use crate::cluster::{separate_redis_keys, written};
use crate::config::BatchScheduler;
use crate::decision::{Draft, Effect};
use crate::gang::{self, Gang};
use crate::names::{short_label, string_map};
use crate::template::Blueprint;

/// Creates the job's cluster if the plan asks for one. The error is why the job cannot have it.
pub(super) fn ensure_cluster(seen: &Observed, out: &mut Outcome, planned: &Planned) -> Result<(), Cause> {
    let ClusterPlan::Create(patch) = &planned.plan.cluster else {
        return Ok(());
    };
    match &seen.cluster {
        ClusterBinding::Owned(Some(_)) | ClusterBinding::Selected(Some(_)) => return Ok(()),
        ClusterBinding::Selected(None) => {
            let message = format!(
                "The selected RayCluster {} does not exist.",
                out.status.ray_cluster_name
            );
            out.actions.warn("RayClusterNotFound", &message);
            return Err(CauseKind::ClusterNotFound.because(message));
        }
        ClusterBinding::Owned(None) => {}
    }
    if let Some(cause) = &planned.withheld {
        return Err(cause.clone());
    }
    let Some(spec) = seen.spec().ray_cluster_spec.as_deref() else {
        return Ok(());
    };
    let cluster = match &planned.cluster {
        Some(reviewed) => reviewed.clone(),
        None => cluster::patched(&desired_cluster(&cluster_metadata(seen, out), spec), patch)
            .map_err(|violation| CauseKind::ModeFault.because(violation.to_string()))?,
    };
    create_cluster(seen, out, &planned.plan, cluster)
}

fn create_cluster(seen: &Observed, out: &mut Outcome, plan: &Plan, mut cluster: RayCluster) -> Result<(), Cause> {
    let job = &seen.job.metadata;
    add_auth_choice(seen, &mut cluster);
    make_sidecar_variables_unique(seen, &mut cluster)?;
    if plan.extensions.head_runs_once {
        annotate(&mut cluster, keys::HEAD_RUNS_ONCE, true.to_string());
    }
    if let Some(scheduler) = seen.config.batch_scheduler {
        join_gang(seen, out, scheduler, plan, &mut cluster)?;
    }
    // The jobs of one schedule have the same spec, and their clusters may run side by side.
    if job
        .controller()
        .is_some_and(|owner| owner.kind == Kind::RAY_CRON_JOB.kind)
    {
        let mut spec = spec_of(&cluster)?;
        if separate_redis_keys(&mut cluster.metadata, &mut spec) {
            cluster.spec = Json::of(&spec);
        }
    }
    let mut body = json!(cluster);
    written::complete_cluster(&mut body["spec"], &seen.job.spec.value()["rayClusterSpec"]);
    let draft = Draft::child(&Kind::RAY_CLUSTER, &cluster.metadata.name, (&Kind::RAY_JOB, job), body);
    out.actions.create(draft, "RayCluster")
}

fn spec_of(cluster: &RayCluster) -> Result<RayClusterSpec, Cause> {
    cluster
        .spec
        .parse("spec")
        .map_err(|violation| CauseKind::InvalidSpec.because(violation.to_string()))
}

fn annotate(cluster: &mut RayCluster, key: &str, value: String) {
    cluster
        .metadata
        .annotations
        .edit(|annotations| annotations.insert(key.to_owned(), value));
}

fn add_auth_choice(seen: &Observed, cluster: &mut RayCluster) {
    let choice = auth_choice(seen);
    cluster.metadata = with_choice(&cluster.metadata, choice);
    if !choice.is_some_and(AuthChoice::has_token) {
        return;
    }
    let Ok(spec) = spec_of(cluster) else { return };
    // A policy may have given the cluster auth settings of its own.
    if !is_left_to_default(&spec) {
        cluster.metadata = with_choice(&cluster.metadata, None);
    }
    let blueprint = Blueprint {
        config: seen.config,
        metadata: &cluster.metadata,
        spec: &spec,
    };
    if let Some(spec) = blueprint.with_sidecars_like_head() {
        cluster.spec = Json::of(&spec);
    }
}

fn make_sidecar_variables_unique(seen: &Observed, cluster: &mut RayCluster) -> Result<(), Cause> {
    // Few clusters have an `envFrom`, and searching a spec's text is much cheaper than parsing it.
    if !cluster.spec.text().contains("envFrom") {
        return Ok(());
    }
    let blueprint = Blueprint {
        config: seen.config,
        metadata: &cluster.metadata,
        spec: &spec_of(cluster)?,
    };
    if let Some(spec) = blueprint.with_unique_sidecar_variables() {
        cluster.spec = Json::of(&spec);
    }
    Ok(())
}

/// Tells the batch scheduler of all the Pods that the attempt will have, before any of them exists.
fn join_gang(
    seen: &Observed,
    out: &mut Outcome,
    scheduler: BatchScheduler,
    plan: &Plan,
    cluster: &mut RayCluster,
) -> Result<(), Cause> {
    let later_pods: Vec<PodTemplateSpec> = plan.later_pods.iter().filter_map(|pod| pod.parse("").ok()).collect();
    let spec = spec_of(cluster)?;
    let gang = Gang {
        parent: &seen.job.metadata,
        cluster: &spec,
        later_pods: &later_pods,
    };
    if scheduler == BatchScheduler::YuniKorn
        && let Some(groups) = gang.task_groups()
    {
        annotate(cluster, gang::TASK_GROUPS, groups);
    }
    let Some(group) = gang.pod_group(scheduler, &Kind::RAY_JOB) else {
        return Ok(());
    };
    let Some(live) = seen.pod_groups.iter().find(|live| live.reference() == group.target) else {
        return out.actions.create(group, "PodGroup");
    };
    match gang::resize_patch(live, &group.body["spec"]) {
        Some(resize) => out.actions.update(resize, "PodGroup"),
        None => Ok(()),
    }
}

/// Deletes the job's own cluster, unless it is already going.
pub(super) fn delete_cluster(seen: &Observed, out: &mut Outcome) -> Result<(), Cause> {
    let Some(own) = seen.cluster.owned_and_staying() else {
        return Ok(());
    };
    out.actions
        .delete(Effect::delete(&Kind::RAY_CLUSTER, own.metadata()), "RayCluster")
}

/// Gives Volcano's queue back what the attempt no longer uses. A failure gets a warning, and holds nothing up.
pub(super) fn shrink_pod_group(seen: &Observed, out: &mut Outcome) {
    let job = &seen.job.metadata;
    let name = gang::volcano_name(job);
    let mut groups = seen.pod_groups.iter();
    let Some(live) = groups.find(|group| group.kind == Kind::VOLCANO_GROUP && group.metadata.name == name) else {
        return;
    };
    let size = match seen.cluster.owned_and_staying().and_then(|own| own.readable_spec()) {
        Some(cluster) => Gang {
            parent: job,
            cluster,
            later_pods: &[],
        }
        .size(),
        None => json!({"minMember": 0}),
    };
    if let Some(resize) = gang::resize_patch(live, &size) {
        let reasons = EventReasons {
            done: "BatchSchedulerCleanedUp",
            failed: "FailedToCleanupBatchScheduler",
        };
        _ = out
            .actions
            .write(resize, reasons, format!("Resized {}", live.reference()));
    }
}

/// Publishes the dashboard once the cluster is of use: its address in the status, and then the job's own Service.
pub(super) fn ensure_service(seen: &Observed, out: &mut Outcome) -> Result<(), Cause> {
    let Some(cluster) = seen.cluster.live() else {
        return Ok(());
    };
    let is_in_use = matches!(out.status.phase, Phase::Running | Phase::Waiting);
    if !(cluster.resource.status.is_ready() || is_in_use) || cluster.readable_spec().is_none() {
        return Ok(());
    }
    let blueprint = cluster.blueprint(seen.config);
    out.status.set_dashboard(blueprint.dashboard_address());

    let name = service_of(seen.job).name;
    if seen.cluster.is_selected() || out.status.phase != Phase::Running || blueprint.head_service_name() == name {
        return Ok(());
    }
    let body = job_service(&seen.job.metadata.name, blueprint.head_service_body(cluster.head()));
    // The Service goes with the cluster, since Kubernetes reads all of a namespace's Services for each change to a Pod.
    let draft = blueprint.child(&Kind::SERVICE, &name, json!(body));
    let live = seen.service.as_deref();
    blueprint
        .service_child(draft, live)
        .keep_current(live, &mut out.actions)
}

/// Turns a cluster's head Service into its job's.
fn job_service(job: &str, mut service: Service) -> Service {
    // The cluster's own Service holds any address and node port that the user chose.
    let spec = service.spec.get_or_insert_default();
    spec.cluster_ip.take_if(|ip| ip != "None");
    spec.cluster_ips = None;
    for port in spec.ports.iter_mut().flatten() {
        port.node_port = None;
    }
    service.metadata.labels = Some(string_map([
        (keys::ORIGIN_NAME, job),
        (keys::ORIGIN_KIND, "RayJob"),
        (keys::NODE_TYPE, "head"),
        (keys::IDENTIFIER, &short_label(&format!("{job}-head"))),
    ]));
    service
}
