//! What each seed starts with, and what its users do.

use std::time::Duration;

use rayprism_api::keys;
use rayprism_api::object::Kind;
use serde_json::{Value, json};

use crate::mishaps::{INVALID_ENTRYPOINT, INVALID_SETTING};
use crate::run::{SAVED_POLICIES, STANDBY, THIRD_PARTY_MODES, UPLOADS};
use crate::world::{NAMESPACE, World, label, phase, text, uid};

pub const SHARED: &str = "shared";
/// The label of objects that are someone else's.
pub const DECOY: &str = "decoy";
const NAMES: [&str; 2] = ["a", "b"];
pub const MODES: [&str; 4] = ["K8sJobMode", "HTTPMode", "SidecarMode", "InteractiveMode"];

/// A group's name says how many Pods it has, so that those of a renamed one can still be counted.
pub fn size_of_group(name: &str) -> usize {
    name.strip_prefix("of-").map_or(1, |rest| rest[..1].parse().unwrap())
}

impl World {
    pub fn set_up(&mut self) {
        self.has_stock_crds = self.random.bool();
        self.fault_rate = self.random.choice([0.0, 0.02, 0.1]).unwrap();
        for kind in [Kind::RAY_JOB, Kind::RAY_CLUSTER, Kind::POD, Kind::JOB, Kind::SERVICE] {
            let seconds = self.random.choice([0, 0, 1, 5]).unwrap();
            self.lag.insert(kind, Duration::from_secs(seconds));
        }
        self.has_standby = self.chance(0.15);
        let Self {
            fault_rate,
            has_stock_crds,
            has_standby,
            ..
        } = *self;
        self.note(format!(
            "fault rate {fault_rate}, stock CRDs: {has_stock_crds}, a standby: {has_standby}"
        ));
        if self.chance(0.15) {
            self.set_up_two_namespaces();
        }
        if self.chance(0.15) {
            let mode = self.random.choice(THIRD_PARTY_MODES).unwrap();
            self.objects.extend(UPLOADS[mode].clone());
            self.install(mode);
        }
        if self.chance(0.25) {
            self.note("policies are in force");
            self.objects.extend(SAVED_POLICIES.clone());
            self.install_policies();
        }
        if self.chance(0.25) {
            self.set_up_pool();
        }
        if self.chance(0.3) {
            let cluster = json!({"spec": self.cluster_spec()});
            self.create(&Kind::RAY_CLUSTER.named(NAMESPACE, SHARED), cluster)
                .unwrap();
        }
        let decoy = json!({"metadata": {"labels": {DECOY: "true"}}, "spec": {"suspend": true}});
        for target in [
            Kind::JOB.named(NAMESPACE, "a"),
            Kind::SERVICE.named(NAMESPACE, "a-head-svc"),
        ] {
            self.chance(0.1).then(|| self.create(&target, decoy.clone()));
        }
    }

    /// One of the modes whose component is in a ConfigMap.
    pub fn install(&mut self, mode: &str) {
        let spec = json!({
            "mode": mode,
            "source": {"configMap": {"name": mode.to_lowercase()}},
            "config": {"volume": {"emptyDir": {}}},
            "gracePeriodSeconds": 20,
        });
        self.create(
            &Kind::SUBMISSION_MODE.named("", &mode.to_lowercase()),
            json!({"spec": spec}),
        )
        .unwrap();
    }

    pub fn cluster_spec(&mut self) -> Value {
        let size = self.random.u8(0..3);
        let template = json!({"spec": {"containers": [{"name": "ray", "image": "ray"}]}});
        let workers =
            json!({"groupName": format!("of-{size}-{}", self.version), "replicas": size, "template": template});
        json!({"headGroupSpec": {"template": template}, "workerGroupSpecs": [workers]})
    }

    pub fn create_missing_jobs(&mut self) {
        for target in NAMES.map(|name| Kind::RAY_JOB.named(NAMESPACE, name)) {
            if self.get(&target).is_err() {
                self.perhaps_change_an_input();
                let job = self.new_job();
                let shown = job["spec"]
                    .as_object()
                    .unwrap()
                    .iter()
                    .filter(|(field, _)| *field != "rayClusterSpec");
                let shown: Value = shown.map(|(field, value)| (field.clone(), value.clone())).collect();
                self.note(format_args!("user: creates {target}: {shown} {}", job["metadata"]));
                self.create(&target, job).unwrap();
                if self.has_policies && self.chance(0.3) {
                    let way = self.random.u8(1..4);
                    self.set_template(&target, way);
                }
            }
        }
    }

    fn new_job(&mut self) -> Value {
        let is_installed = |mode: &&str| self.get(&Kind::SUBMISSION_MODE.named("", &mode.to_lowercase())).is_ok();
        let third_party = THIRD_PARTY_MODES.into_iter().find(is_installed);
        let mode = third_party
            .filter(|_| self.chance(0.7))
            .unwrap_or(self.random.choice(MODES).unwrap());
        let entrypoint = format!(
            "{} {}",
            if self.chance(0.7) { "succeed" } else { "fail" },
            self.random.u8(0..20)
        );
        let retries = self.random.u8(0..3);
        let mut job = json!({"metadata": {}, "spec": {"submissionMode": mode, "entrypoint": entrypoint, "backoffLimit": retries}});
        let can_select = mode != "SidecarMode" && self.get(&Kind::RAY_CLUSTER.named(NAMESPACE, SHARED)).is_ok();
        if can_select && self.chance(0.6) {
            job["spec"]["clusterSelector"] = json!({keys::CLUSTER: SHARED});
        } else {
            job["spec"]["rayClusterSpec"] = if self.has_pool {
                self.poolable_spec()
            } else {
                self.cluster_spec()
            };
            job["spec"]["shutdownAfterJobFinishes"] = json!(self.chance(0.6));
        }
        if mode != "InteractiveMode" && self.chance(0.4) {
            job["spec"]["jobId"] = json!("fixed");
        }
        if job["spec"]["shutdownAfterJobFinishes"] != true && self.chance(0.3) {
            let rule = json!({"policy": "DeleteSelf", "condition": {"jobStatus": "SUCCEEDED", "ttlSeconds": self.random.u8(0..5)}});
            job["spec"]["deletionStrategy"] = json!({"deletionRules": [rule]});
        }
        if self.chance(0.2) {
            job["spec"]["activeDeadlineSeconds"] = json!(self.random.u8(1..30));
            job["spec"]["entrypoint"] = if self.chance(0.3) {
                json!("succeed 100000")
            } else {
                json!(entrypoint)
            };
        }
        if self.chance(0.3) {
            job["metadata"]["annotations"] = json!({"rayprism.dev/retryOn": "SameCluster"});
        }
        if self.chance(0.2) {
            job["metadata"]["annotations"]["rayprism.dev/startWhen"] =
                json!(self.random.choice(["MinWorkers", "Head"]));
        }
        if mode == "StagedMode" {
            job["metadata"]["annotations"]["staged.example/command"] = json!("true");
        }
        job
    }

    /// An InteractiveMode user submits once for each attempt, and may mistype the id at first. One whose job then does
    /// not show up gives up on it.
    pub fn act_as_interactive_users(&mut self) {
        for (target, job) in self.all(&Kind::RAY_JOB) {
            if job["spec"]["submissionMode"] != "InteractiveMode" || !matches!(phase(&job), "Waiting" | "Running") {
                continue;
            }
            let record: Value = serde_json::from_str(text(&job["metadata"]["annotations"][keys::ATTEMPT])).unwrap();
            let (cluster, owner) = (text(&job["status"]["rayClusterName"]), uid(&job));
            let id = &*format!("{owner}-{}", record["number"]);
            match self.head_of(cluster).map(|head| head.jobs.contains_key(id)) {
                Some(false) if self.has_run(cluster, id, owner) => {
                    self.edit(&target, json!({"spec": {"activeDeadlineSeconds": 120}}));
                }
                Some(false) => {
                    self.submit(cluster, id, &json!({"entrypoint": job["spec"]["entrypoint"]}), owner);
                    let typed = if self.chance(0.2) { "typo" } else { id };
                    self.edit(&target, json!({"spec": {"jobId": typed}}));
                }
                Some(true) if job["spec"]["jobId"] != id && (self.is_calm || self.chance(0.05)) => {
                    self.edit(&target, json!({"spec": {"jobId": id}}));
                }
                _ => {}
            }
        }
    }

    /// From here on, nothing stands in any job's way.
    pub fn calm_down(&mut self) {
        self.note("nothing blocks the jobs any more");
        (self.is_calm, self.refusals, self.stuck_pods) = (true, Vec::new(), Vec::new());
        self.correct_violations();
        self.stop_signals.get(STANDBY).inspect(|signal| signal.notify_one());
        for (target, job) in self.all(&Kind::RAY_JOB) {
            self.edit(&target, json!({"spec": {"suspend": null}}));
            if job["spec"]["entrypoint"] == INVALID_ENTRYPOINT {
                let annotations = json!({INVALID_SETTING: null});
                self.edit(
                    &target,
                    json!({"metadata": {"annotations": annotations}, "spec": {"entrypoint": "succeed 1"}}),
                );
            }
        }
        for (target, _) in self
            .all(&Kind::JOB)
            .iter()
            .filter(|(_, job)| !label(job, DECOY).is_empty())
        {
            _ = self.delete(target, "", false);
        }
    }

    pub fn delete_everything(&mut self) {
        self.note("user: deletes everything");
        self.all(&Kind::RAY_JOB)
            .iter()
            .for_each(|(target, _)| _ = self.delete(target, "", false));
        _ = self.delete(&Kind::RAY_CLUSTER.named(NAMESPACE, SHARED), "", false);
        _ = self.delete(&crate::pools::the_pool(), "", false);
    }
}
