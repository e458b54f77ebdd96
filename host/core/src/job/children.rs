//! What the host itself makes for a job: its RayCluster, its Service, and its place in a gang scheduler.

use k8s_openapi::api::core::v1::{PodTemplateSpec, ServiceSpec};
use rayprism_api::cluster;
use rayprism_api::guest::{ClusterPlan, Guest, Plan};
use rayprism_api::job::Phase;
use rayprism_api::json::Json;
use rayprism_api::object::{Kind, Meta, ObjectRef};
use rayprism_api::{keys, validate};
use serde_json::{Value, json};

use super::Pass;
use crate::BatchScheduler;
use crate::cluster::Blueprint;
use crate::effect::{Draft, Effect};
use crate::gang::{self, Gang};
use crate::names::{short_label, string_map};

impl Pass<'_> {
    pub(super) fn child(&self, kind: &Kind, name: &str, body: Value) -> Draft {
        Draft::child(kind, name, (&Kind::RAY_JOB, &self.seen.job.metadata), body)
    }

    /// Creates `draft`, unless that was refused a moment ago. Then returns why. `noun` completes the event's reason.
    pub(super) fn create(&mut self, draft: Draft, noun: &str) -> Option<String> {
        let created = format!("Created {}", draft.target);
        self.write(Effect::Create(draft), ["Created", "FailedToCreate"].map(|verb| format!("{verb}{noun}")), created)
    }

    pub(super) fn delete(&mut self, effect: Effect, noun: &str) {
        let deleted = effect.written().map(|target| format!("Deleted {target}")).unwrap_or_default();
        self.write(effect, ["Deleted", "FailedToDelete"].map(|verb| format!("{verb}{noun}")), deleted);
    }

    pub(super) fn update(&mut self, effect: Effect, noun: &str) -> Option<String> {
        let updated = effect.written().map(|target| format!("Updated {target}")).unwrap_or_default();
        self.write(effect, ["Updated", "FailedToUpdate"].map(|verb| format!("{verb}{noun}")), updated)
    }

    fn write(&mut self, effect: Effect, [done, failed]: [String; 2], message: String) -> Option<String> {
        let refusal = self.memory.refusals.attempt(effect, &mut self.decision, self.seen.now).err();
        match &refusal {
            None => self.decision.report(&done, message),
            Some(refusal) => self.warn(&failed, refusal.message.clone()),
        }
        refusal.map(|refusal| refusal.message)
    }

    pub(super) fn cluster_metadata(&self) -> Meta {
        let job = &self.seen.job.metadata;
        let (mut labels, mut annotations) = (job.labels.to_map(), job.annotations.to_map());
        annotations.remove(keys::ATTEMPT);
        labels.extend(string_map([
            (keys::ORIGIN_NAME, &job.name),
            (keys::ORIGIN_KIND, "RayJob"),
            (keys::SUBMISSION_MODE, &self.record.mode),
        ]));
        Meta {
            name: self.status.ray_cluster_name.clone(),
            namespace: job.namespace.clone(),
            labels: labels.into(),
            annotations: annotations.into(),
            ..Meta::default()
        }
    }

    /// Returns why the cluster cannot be had, if so.
    pub(super) fn ensure_cluster(&mut self, guest: &dyn Guest, plan: &Plan) -> Option<String> {
        let ClusterPlan::Create(patch) = &plan.cluster else { return None };
        if self.cluster.is_some() {
            return None;
        } else if self.is_selected() {
            let message = format!("The selected RayCluster {} does not exist.", self.status.ray_cluster_name);
            self.warn("RayClusterNotFound", message.clone());
            return Some(message);
        } else if self.violations.iter().any(|violation| violation.field.starts_with("spec.rayClusterSpec")) {
            return Some(validate::describe(&self.violations));
        }
        // The spec may have been edited since the attempt began, and a mode's rules may be a team's policy.
        match guest.validate(&Json::of(self.seen.job)) {
            Ok(violations) if violations.is_empty() => {}
            Ok(violations) => return Some(validate::describe(&violations)),
            Err(fault) => return Some(fault.to_string()),
        }
        let mut cluster = match cluster::patched(&self.desired_cluster()?, patch) {
            Ok(cluster) => cluster,
            Err(cause) => return Some(cause),
        };
        if let Some(scheduler) = self.seen.config.batch_scheduler {
            let (spec, later_pods) = (cluster.spec.parse("spec").ok()?, later_pods(plan));
            let gang = Gang { parent: &self.seen.job.metadata, cluster: &spec, later_pods: &later_pods };
            if let Some(groups) = gang.task_groups().filter(|_| scheduler == BatchScheduler::YuniKorn) {
                cluster.metadata.annotations.edit(|all| all.insert(gang::TASK_GROUPS.to_owned(), groups));
            }
            if let Some(refusal) =
                gang.pod_group(scheduler, &Kind::RAY_JOB).and_then(|group| self.ensure_pod_group(group))
            {
                return Some(refusal);
            }
        }
        self.create(self.child(&Kind::RAY_CLUSTER, &cluster.metadata.name, json!(cluster)), "RayCluster")
    }

    fn ensure_pod_group(&mut self, group: Draft) -> Option<String> {
        match self.seen.world.find_owned(&group.target, &self.seen.job.metadata) {
            Some(live) => self.update(gang::resize(&live, &group.body["spec"])?, "PodGroup"),
            None => self.create(group, "PodGroup"),
        }
    }

    /// Gives the queue back what the attempt no longer uses.
    pub(super) fn shrink_pod_group(&mut self) -> Option<()> {
        self.seen.config.batch_scheduler.filter(|scheduler| *scheduler == BatchScheduler::Volcano)?;
        let job = &self.seen.job.metadata;
        let live =
            self.seen.world.find_owned(&Kind::VOLCANO_GROUP.named(&job.namespace, &gang::volcano_name(job)), job)?;
        let remaining = self.own_cluster().filter(|cluster| !cluster.metadata.is_deleting());
        let spec = remaining.and_then(|_| self.cluster_spec());
        let size =
            spec.map_or(json!({"minMember": 0}), |spec| Gang { parent: job, cluster: &spec, later_pods: &[] }.size());
        let resize = gang::resize(&live, &size)?;
        self.write(
            resize,
            ["BatchSchedulerCleanedUp", "FailedToCleanupBatchScheduler"].map(String::from),
            format!("Resized {}", live.reference()),
        );
        Some(())
    }

    /// A name for the dashboard that stays the same from one attempt to the next.
    pub(super) fn service_ref(&self) -> ObjectRef {
        let job = &self.seen.job.metadata;
        Kind::SERVICE.named(&job.namespace, &format!("{}-head-svc", job.name))
    }

    /// Publishes the dashboard, once the cluster is of use. Returns why the job's Service cannot be had, if so.
    pub(super) fn ensure_service(&mut self) -> Option<String> {
        let cluster =
            self.cluster.clone().filter(|cluster| cluster.status.is_ready() || self.status.phase == Phase::Running)?;
        let spec = self.cluster_spec()?;
        let blueprint = Blueprint { config: self.seen.config, metadata: &cluster.metadata, spec: &spec };
        self.status.dashboard_url = blueprint.dashboard_address();
        let (target, job) = (self.service_ref(), &self.seen.job.metadata);
        if self.is_selected() || self.status.phase != Phase::Running || blueprint.head_service_name() == target.name {
            return None;
        }
        let mut service = blueprint.head_service_body();
        let wanted = service.spec.get_or_insert_default();
        if let Some(live) = self.seen.world.find_owned(&target, job) {
            let moved = live.field::<ServiceSpec>("spec").selector != wanted.selector;
            let patch = json!({"spec": {"selector": wanted.selector}});
            return self.update(moved.then(|| Effect::patch(&Kind::SERVICE, &live.metadata, patch))?, "Service");
        }
        // The cluster's own Service holds any address and node port that the user chose.
        wanted.cluster_ip.take_if(|ip| ip != "None");
        wanted.cluster_ips = None;
        wanted.ports.iter_mut().flatten().for_each(|port| port.node_port = None);
        let identifier = short_label(&format!("{}-head", job.name));
        let origin = [(keys::ORIGIN_NAME, job.name.as_str()), (keys::ORIGIN_KIND, "RayJob")];
        service.metadata.labels =
            Some(string_map([origin[0], origin[1], (keys::NODE_TYPE, "head"), (keys::IDENTIFIER, &identifier)]));
        self.create(self.child(&Kind::SERVICE, &target.name, json!(service)), "Service")
    }
}

fn later_pods(plan: &Plan) -> Vec<PodTemplateSpec> {
    plan.later_pods.iter().filter_map(|template| template.parse("").ok()).collect()
}
