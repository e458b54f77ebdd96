//! A pool in a seed: what it holds, what befalls it, and what may never become of its clusters.

use rayprism_api::keys;
use rayprism_api::object::{Kind, ObjectRef};
use serde_json::{Value, json};

use crate::mishaps::{FORBIDDEN, INVALID, WEBHOOK_DOWN};
use crate::pool_inputs::{read_input, the_config_map, the_secret};
use crate::scenario::SHARED;
use crate::world::{NAMESPACE, World, label, owner_uid, text, uid};

pub const MOST_REPLICAS: usize = 3;
/// Stands for the RayJob's UID where a job has none.
pub const NOBODY: &str = "";

pub fn the_pool() -> ObjectRef {
    Kind::RAY_CLUSTER_POOL.named(NAMESPACE, "pool")
}

pub fn is_pooled(cluster: &Value) -> bool {
    cluster["metadata"]["ownerReferences"][0]["kind"] == "RayClusterPool"
}

/// The variable in a Pod's spec, or in a template's, by which one flavour differs from another.
fn flavour(pod: &Value) -> &Value {
    &pod["spec"]["containers"][0]["env"][0]["value"]
}

impl World {
    pub fn set_up_pool(&mut self) {
        self.has_pool = true;
        self.draw_room();
        self.change_input(&the_secret());
        self.change_input(&the_config_map());
        self.apply_pool();
    }

    /// One of a few, so that a job and a pool often have the same head, and sometimes the same workers.
    pub fn poolable_spec(&mut self) -> Value {
        let mut template = |odd_one_out| {
            let (flavour, team) = (
                if self.chance(odd_one_out) { "odd" } else { "plain" },
                self.random.lowercase(),
            );
            let ray = json!({"name": "ray", "image": "ray", "env": [{"name": "FLAVOUR", "value": flavour}]});
            json!({"metadata": {"labels": {"team": team}}, "spec": {"containers": [ray]}})
        };
        let mut head = template(0.1);
        let mut worker = template(0.4);
        read_input(&mut head, &the_secret());
        read_input(&mut worker, &the_config_map());
        let size = self.random.u8(0..3);
        let group = json!({"groupName": format!("of-{size}"), "replicas": size, "template": worker});
        json!({"headGroupSpec": {"template": head}, "workerGroupSpecs": Vec::from_iter((size > 0).then_some(group))})
    }

    pub fn apply_pool(&mut self) {
        let spec = json!({"replicas": self.random.usize(1..=MOST_REPLICAS), "rayClusterSpec": self.poolable_spec()});
        self.note(format_args!("user: applies the pool: {spec}"));
        if self.create(&the_pool(), json!({"spec": spec})).is_err() {
            self.edit(&the_pool(), json!({"spec": spec}));
        }
    }

    pub fn cause_pool_mishap(&mut self) -> Option<String> {
        Some(match self.random.u8(0..7) {
            0 | 1 => {
                self.apply_pool();
                "the pool is edited, or made again".to_owned()
            }
            2 => self
                .delete(&the_pool(), "", false)
                .ok()
                .map(|()| "the pool is deleted".to_owned())?,
            3 => {
                let replicas = self.random.usize(0..=MOST_REPLICAS);
                self.edit(&the_pool(), json!({"spec": {"replicas": replicas}}));
                format!("the pool is scaled to {replicas}")
            }
            4 => {
                let (target, _) = self
                    .random
                    .choice(self.owned_by(&Kind::RAY_CLUSTER, &*self.get(&the_pool()).ok()?))?;
                self.head_of(&target.name)?;
                self.submit(
                    &target.name,
                    &format!("intruder-{}", self.version),
                    &json!({"entrypoint": "true"}),
                    NOBODY,
                );
                format!("someone runs a job on {target}")
            }
            5 => {
                let kind = self.random.choice([Kind::RAY_CLUSTER, Kind::POD])?;
                let (cause, seconds) = (
                    self.random.choice([FORBIDDEN, INVALID, WEBHOOK_DOWN])?,
                    self.random.choice([2, 1000])?,
                );
                self.refuse("patch", kind.clone(), cause, seconds);
                format!("for {seconds} s, patch of a {} gets {cause:?}", kind.kind)
            }
            // So that more jobs start while the pool is there.
            _ => {
                self.all(&Kind::RAY_JOB)
                    .iter()
                    .for_each(|(target, _)| _ = self.delete(target, "", false));
                "every job is deleted".to_owned()
            }
        })
    }

    /// When Ray starts a RayJob's job.
    pub fn check_cluster_is_the_jobs_own(&mut self, name: &str, job: &str) {
        let cluster = self.get(&Kind::RAY_CLUSTER.named(NAMESPACE, name)).ok();
        let Some(cluster) =
            cluster.filter(|it| job != NOBODY && it["metadata"]["annotations"][keys::TAKEN].is_string())
        else {
            let is_in_pool = self
                .get(&Kind::RAY_CLUSTER.named(NAMESPACE, name))
                .is_ok_and(|it| is_pooled(&it));
            return self.require(
                job == NOBODY || !is_in_pool,
                format_args!("a job runs on {name}, which is in a pool"),
            );
        };
        let has_served_another = self
            .runs
            .iter()
            .any(|[on, _, owner]| on == name && ![job, NOBODY].contains(&&**owner));
        self.require(
            owner_uid(&cluster) == Some(job) && !has_served_another,
            format_args!("{name} serves two jobs"),
        );
        for (target, pod) in self.owned_by(&Kind::POD, &cluster) {
            // No job waits for a worker whose grace period is over.
            if self.is_stuck_worker(&pod) {
                continue;
            }
            self.check_pod_has_current_inputs(&target, &pod, job);
            let group = if label(&pod, keys::NODE_TYPE) == "head" {
                "/spec/headGroupSpec"
            } else {
                "/spec/workerGroupSpecs/0"
            };
            let template = &cluster.pointer(group).unwrap_or(&Value::Null)["template"];
            let is_as_asked = flavour(&pod) == flavour(template)
                && text(&template["metadata"]["labels"]["team"]) == label(&pod, "team");
            // A user may have edited the cluster since.
            let is_edited = cluster["metadata"]["generation"].as_u64() > Some(2) || flavour(template).is_null();
            self.require(
                is_as_asked || is_edited,
                format_args!("a job runs beside {target}, which is not as it asked"),
            );
        }
    }

    /// Whether it has the clusters that it asks for, each warmed up and otherwise unused.
    pub fn is_pool_full(&self) -> bool {
        let Ok(pool) = self.get(&the_pool()) else { return true };
        let (clusters, wanted) = (self.owned_by(&Kind::RAY_CLUSTER, &pool), &pool["spec"]["replicas"]);
        let is_warm = |name: &str| {
            self.head_of(name)
                .is_some_and(|head| head.jobs.len() == 1 && head.jobs.keys().all(|id| id.contains("warm-up")))
        };
        *wanted == clusters.len()
            && pool["status"]["readyReplicas"] == *wanted
            && clusters.iter().all(|(it, _)| is_warm(&it.name))
    }

    /// Once everything has settled.
    pub fn check_each_cluster_is_accounted_for(&mut self) {
        self.require(self.is_pool_full(), "the pool has not filled up");
        let jobs = self.all(&Kind::RAY_JOB);
        for (target, cluster) in self.all(&Kind::RAY_CLUSTER) {
            let is_named = |job: &Value| {
                owner_uid(&cluster) == Some(uid(job)) && text(&job["status"]["rayClusterName"]) == target.name
            };
            let is_in_use = target.name == SHARED || is_pooled(&cluster) || jobs.iter().any(|(_, job)| is_named(job));
            self.require(is_in_use, format_args!("{target} has leaked"));
        }
    }
}
