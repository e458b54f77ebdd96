//! What the host itself makes for a job: its RayCluster, its Service, and its place in a gang scheduler.

use k8s_openapi::api::core::v1::PodTemplateSpec;
use rayprism_api::guest::ClusterPlan;
use rayprism_api::{Json, Kind, Phase, RayCluster, cluster, keys};
use serde_json::json;

use super::binding::ClusterBinding;
use super::observe::service_of;
use super::planned::Planned;
use super::snapshot::{auth_choice, cluster_metadata, desired_cluster};
use super::{Observed, Outcome};
use crate::auth::{AuthChoice, is_left_to_default, with_choice};
use crate::cluster::{separate_redis_keys, written};
use crate::gang::{self, Gang};
use crate::names::{short_label, string_map};
use crate::template::{Blueprint, with_hash};
use crate::{BatchScheduler, Draft, Effect};

/// Returns why the cluster cannot be had, if so.
pub(super) fn ensure_cluster(seen: &Observed, out: &mut Outcome, planned: &Planned) -> Option<String> {
    let Planned { plan, objection, .. } = planned;
    let ClusterPlan::Create(patch) = &plan.cluster else {
        return None;
    };
    match &seen.cluster {
        ClusterBinding::Owned(Some(_)) | ClusterBinding::Selected(Some(_)) => return None,
        ClusterBinding::Selected(None) => {
            let message = format!(
                "The selected RayCluster {} does not exist.",
                out.status.ray_cluster_name
            );
            out.actions.warn("RayClusterNotFound", &message);
            return Some(message);
        }
        ClusterBinding::Owned(None) if objection.is_some() => return objection.clone(),
        ClusterBinding::Owned(None) => {}
    }
    let spec = seen.spec().ray_cluster_spec.as_deref()?;
    let patched = || cluster::patched(&desired_cluster(&cluster_metadata(seen, out), spec), patch);
    let mut cluster = match planned.cluster.clone().map_or_else(patched, Ok) {
        Ok(cluster) => cluster,
        Err(cause) => return Some(cause.to_string()),
    };
    add_auth_choice(seen, &mut cluster);
    if plan.extensions.head_runs_once {
        cluster
            .metadata
            .annotations
            .edit(|all| all.insert(keys::HEAD_RUNS_ONCE.to_owned(), true.to_string()));
    }
    if let Some(scheduler) = seen.config.batch_scheduler {
        let later_pods: Vec<PodTemplateSpec> = plan.later_pods.iter().filter_map(|it| it.parse("").ok()).collect();
        let spec = cluster.spec.parse("spec").ok()?;
        let gang = Gang {
            parent: &seen.job.metadata,
            cluster: &spec,
            later_pods: &later_pods,
        };
        if let Some(groups) = gang.task_groups().filter(|_| scheduler == BatchScheduler::YuniKorn) {
            cluster
                .metadata
                .annotations
                .edit(|all| all.insert(gang::TASK_GROUPS.to_owned(), groups));
        }
        if let Some(refusal) = gang
            .pod_group(scheduler, &Kind::RAY_JOB)
            .and_then(|it| ensure_pod_group(seen, out, it))
        {
            return Some(refusal);
        }
    }
    // The jobs of one schedule have the same spec, and their clusters may run side by side.
    if seen
        .job
        .metadata
        .controller()
        .is_some_and(|owner| owner.kind == Kind::RAY_CRON_JOB.kind)
    {
        let mut spec = cluster.spec.parse("spec").ok()?;
        if separate_redis_keys(&mut cluster.metadata, &mut spec) {
            cluster.spec = Json::of(&spec);
        }
    }
    let mut body = json!(cluster);
    written::complete_cluster(&mut body["spec"], &seen.job.spec.value()["rayClusterSpec"]);
    let owner = (&Kind::RAY_JOB, &seen.job.metadata);
    out.actions.create(
        Draft::child(&Kind::RAY_CLUSTER, &cluster.metadata.name, owner, body),
        "RayCluster",
    )
}

fn add_auth_choice(seen: &Observed, cluster: &mut RayCluster) {
    let planned = auth_choice(seen);
    cluster.metadata = with_choice(&cluster.metadata, planned);
    if !planned.is_some_and(AuthChoice::has_token) {
        return;
    }
    let Ok(spec) = cluster.spec.parse("spec") else { return };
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

/// Does nothing to a cluster that is not the job's own, or is already going. Returns why it was refused, if so.
pub(super) fn delete_cluster(seen: &Observed, out: &mut Outcome) -> Option<String> {
    let own = seen.cluster.owned().filter(|own| own.is_staying())?;
    out.actions
        .delete(Effect::delete(&Kind::RAY_CLUSTER, &own.resource.metadata), "RayCluster")
}

fn ensure_pod_group(seen: &Observed, out: &mut Outcome, group: Draft) -> Option<String> {
    match seen.pod_groups.iter().find(|live| live.reference() == group.target) {
        Some(live) => out.actions.update(gang::resize(live, &group.body["spec"])?, "PodGroup"),
        None => out.actions.create(group, "PodGroup"),
    }
}

/// Gives Volcano's queue back what the attempt no longer uses.
pub(super) fn shrink_pod_group(seen: &Observed, out: &mut Outcome) -> Option<String> {
    let job = &seen.job.metadata;
    let mut groups = seen.pod_groups.iter();
    let live = groups.find(|it| it.kind == Kind::VOLCANO_GROUP && it.metadata.name == gang::volcano_name(job))?;
    let spec = seen
        .cluster
        .owned()
        .filter(|own| own.is_staying())
        .and_then(|own| own.spec());
    let size = spec.map_or(json!({"minMember": 0}), |cluster| {
        Gang {
            parent: job,
            cluster,
            later_pods: &[],
        }
        .size()
    });
    let reasons = ["BatchSchedulerCleanedUp", "FailedToCleanupBatchScheduler"];
    out.actions.write(
        gang::resize(live, &size)?,
        reasons,
        format!("Resized {}", live.reference()),
    )
}

/// Publishes the dashboard, once the cluster is of use. Returns why the job's Service cannot be had, if so.
pub(super) fn ensure_service(seen: &Observed, out: &mut Outcome) -> Option<String> {
    let is_running = out.status.phase == Phase::Running;
    let is_in_use = is_running || out.status.phase == Phase::Waiting;
    let live = seen
        .cluster
        .live()
        .filter(|live| live.resource.status.is_ready() || is_in_use)?;
    let (blueprint, target, job) = (live.blueprint(seen.config)?, service_of(seen.job), &seen.job.metadata);
    out.status.set_dashboard(blueprint.dashboard_address());
    if seen.cluster.is_selected() || !is_running || blueprint.head_service_name() == target.name {
        return None;
    }
    let mut service = blueprint.head_service_body(seen.cluster.head());
    let wanted = service.spec.get_or_insert_default();
    // The cluster's own Service holds any address and node port that the user chose.
    wanted.cluster_ip.take_if(|ip| ip != "None");
    wanted.cluster_ips = None;
    wanted.ports.iter_mut().flatten().for_each(|port| port.node_port = None);
    service.metadata.labels = Some(string_map([
        (keys::ORIGIN_NAME, &job.name),
        (keys::ORIGIN_KIND, "RayJob"),
        (keys::NODE_TYPE, "head"),
        (keys::IDENTIFIER, &short_label(&format!("{}-head", job.name))),
    ]));
    // It goes with the cluster, since Kubernetes reads all of a namespace's Services for each change to a Pod.
    let draft = with_hash(blueprint.child(&Kind::SERVICE, &target.name, json!(service)));
    match &seen.service {
        Some(live) => out.actions.update(blueprint.service_update(live, &draft)?, "Service"),
        None => out.actions.create(draft, "Service"),
    }
}
