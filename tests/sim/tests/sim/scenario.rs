//! What users do, and what befalls their Pods.

use std::time::Duration;

use rayprism_api::keys;
use rayprism_api::object::Kind;
use serde_json::{Value, json};

use crate::world::{NAMESPACE, World, is_deleting, label, phase, text, uid};

pub const SHARED: &str = "shared";
/// The label of objects that are someone else's.
pub const DECOY: &str = "decoy";
const NAMES: [&str; 2] = ["a", "b"];
const MODES: [&str; 4] = ["K8sJobMode", "HTTPMode", "SidecarMode", "InteractiveMode"];

impl World {
    pub fn set_up(&mut self) {
        self.has_stock_crds = self.random.bool();
        self.fault_rate = self.random.choice([0.0, 0.02, 0.1]).unwrap();
        for kind in [Kind::RAY_JOB, Kind::RAY_CLUSTER, Kind::POD, Kind::JOB, Kind::SERVICE] {
            let seconds = self.random.choice([0, 0, 1, 5]).unwrap();
            self.lag.insert(kind, Duration::from_secs(seconds));
        }
        self.note(format!("fault rate {}, stock CRDs: {}", self.fault_rate, self.has_stock_crds));
        if self.chance(0.3) {
            let cluster = json!({"spec": self.cluster_spec()});
            self.create(&Kind::RAY_CLUSTER.named(NAMESPACE, SHARED), cluster).unwrap();
        }
        let decoy = json!({"metadata": {"labels": {DECOY: "true"}}, "spec": {"suspend": true}});
        for target in [Kind::JOB.named(NAMESPACE, "a"), Kind::SERVICE.named(NAMESPACE, "a-head-svc")] {
            self.chance(0.1).then(|| self.create(&target, decoy.clone()));
        }
        self.create_missing_jobs();
    }

    pub fn cluster_spec(&mut self) -> Value {
        let template = json!({"spec": {"containers": [{"name": "ray", "image": "ray"}]}});
        let workers = json!({"groupName": "g", "replicas": self.random.u8(0..3), "template": template});
        json!({"headGroupSpec": {"template": template}, "workerGroupSpecs": [workers]})
    }

    pub fn create_missing_jobs(&mut self) {
        for target in NAMES.map(|name| Kind::RAY_JOB.named(NAMESPACE, name)) {
            if self.get(&target).is_err() {
                let job = self.new_job();
                let shown = job["spec"].as_object().unwrap().iter().filter(|(field, _)| *field != "rayClusterSpec");
                let shown: Value = shown.map(|(field, value)| (field.clone(), value.clone())).collect();
                self.note(format_args!("user: creates {target}: {shown} {}", job["metadata"]));
                self.create(&target, job).unwrap();
            }
        }
    }

    fn new_job(&mut self) -> Value {
        let mode = self.random.choice(MODES).unwrap();
        let entrypoint = format!("{} {}", if self.chance(0.7) { "succeed" } else { "fail" }, self.random.u8(0..20));
        let retries = if mode == "InteractiveMode" { 0 } else { self.random.u8(0..3) };
        let mut job = json!({"metadata": {}, "spec": {"submissionMode": mode, "entrypoint": entrypoint, "backoffLimit": retries}});
        let can_select = mode != "SidecarMode" && self.get(&Kind::RAY_CLUSTER.named(NAMESPACE, SHARED)).is_ok();
        if can_select && self.chance(0.6) {
            job["spec"]["clusterSelector"] = json!({keys::CLUSTER: SHARED});
        } else {
            job["spec"]["rayClusterSpec"] = self.cluster_spec();
            job["spec"]["shutdownAfterJobFinishes"] = json!(self.chance(0.6));
            if mode != "InteractiveMode" && self.chance(0.3) {
                job["spec"]["jobId"] = json!("fixed");
            }
        }
        if job["spec"]["shutdownAfterJobFinishes"] != true && self.chance(0.3) {
            let rule = json!({"policy": "DeleteSelf", "condition": {"jobStatus": "SUCCEEDED", "ttlSeconds": self.random.u8(0..5)}});
            job["spec"]["deletionStrategy"] = json!({"deletionRules": [rule]});
        }
        if self.chance(0.2) {
            job["spec"]["activeDeadlineSeconds"] = json!(self.random.u8(1..30));
            job["spec"]["entrypoint"] = if self.chance(0.3) { json!("succeed 100000") } else { json!(entrypoint) };
        }
        if self.chance(0.3) {
            job["metadata"]["annotations"] = json!({"rayprism.dev/retryOn": "SameCluster"});
        }
        job
    }

    /// An InteractiveMode user submits once to each cluster. One whose job then does not show up gives up on it.
    pub fn act_as_interactive_users(&mut self) {
        for (target, job) in self.all(&Kind::RAY_JOB) {
            if job["spec"]["submissionMode"] != "InteractiveMode" || !matches!(phase(&job), "Waiting" | "Running") {
                continue;
            }
            let (cluster, id) = (text(&job["status"]["rayClusterName"]), uid(&job));
            let has_submitted = self.runs.contains(&(cluster.to_owned(), id.to_owned()));
            match self.head_of(cluster).map(|head| head.jobs.contains_key(id)) {
                Some(false) if has_submitted => self.edit(&target, json!({"spec": {"activeDeadlineSeconds": 120}})),
                Some(false) => {
                    self.submit(cluster, id, text(&job["spec"]["entrypoint"]));
                    self.edit(&target, json!({"spec": {"jobId": id}}));
                }
                _ => {}
            }
        }
    }

    pub fn cause_mishap(&mut self) -> Option<()> {
        let (jobs, pods) = (self.all(&Kind::RAY_JOB), self.all(&Kind::POD));
        let (job, pod) = (self.random.choice(jobs), self.random.choice(pods));
        let head = (!self.heads.is_empty()).then(|| self.random.usize(..self.heads.len()));
        let what = match self.random.u8(0..11) {
            0 | 1 => {
                let (target, job) = job.filter(|(_, job)| job["spec"]["shutdownAfterJobFinishes"] == true)?;
                let suspend = job["spec"]["suspend"] != true;
                self.edit(&target, json!({"spec": {"suspend": suspend}}));
                format!("suspend of {target} is {suspend}")
            }
            2 => {
                let (target, _) = job?;
                self.delete(&target, "", false).ok()?;
                format!("{target} is deleted")
            }
            3 => {
                // As a script does that will not wait: the name is free again at once.
                let (target, _) = job?;
                self.edit(&target, json!({"metadata": {"finalizers": null}}));
                self.delete(&target, "", false).ok();
                format!("{target} is deleted by force")
            }
            4 => pod.map(|(target, _)| (self.delete(&target, "", false), format!("{target} is deleted")))?.1,
            5 => pod.map(|(target, pod)| (self.remove_pod(&target, &pod), format!("{target} vanishes")))?.1,
            6 => pod.map(|(target, pod)| (self.fail_pod(&target, &pod), format!("{target} is evicted")))?.1,
            7 => {
                let restarts = |pod: &Value| pod["spec"]["restartPolicy"] != "Never" && !is_deleting(pod);
                let (target, pod) =
                    pod.filter(|(_, pod)| self.heads.iter().any(|head| head.pod_uid == uid(pod)) && restarts(pod))?;
                self.start_ray(&pod);
                format!("Ray restarts in {target}")
            }
            8 => {
                self.heads[head?].hangs_until = self.soon(20);
                format!("the dashboard of {} hangs", self.heads[head?].cluster)
            }
            9 => {
                self.heads[head?].lies_until = self.soon(2);
                format!("the dashboard of {} lies", self.heads[head?].cluster)
            }
            _ => self.swap_guest(),
        };
        self.note(format_args!("mishap: {what}"));
        self.create_missing_jobs();
        Some(())
    }

    /// Each config makes another revision.
    fn swap_guest(&mut self) -> String {
        let mode = self.random.choice(MODES).unwrap();
        let target = Kind::SUBMISSION_MODE.named("", &mode.to_lowercase());
        let object =
            json!({"spec": {"mode": mode, "source": {"builtin": mode}, "config": {"edition": self.random.u8(0..3)}}});
        if self.create(&target, object.clone()).is_err() {
            self.edit(&target, object);
        }
        format!("{mode} gets a new revision")
    }

    /// From here on, nothing stands in any job's way.
    pub fn calm_down(&mut self) {
        self.note("the faults stop");
        self.fault_rate = 0.0;
        for (target, _) in self.all(&Kind::RAY_JOB) {
            self.edit(&target, json!({"spec": {"suspend": null}}));
        }
        for (target, _) in self.all(&Kind::JOB).iter().filter(|(_, job)| !label(job, DECOY).is_empty()) {
            _ = self.delete(target, "", false);
        }
    }

    pub fn delete_everything(&mut self) {
        self.note("user: deletes everything");
        self.all(&Kind::RAY_JOB).iter().for_each(|(target, _)| _ = self.delete(target, "", false));
        _ = self.delete(&Kind::RAY_CLUSTER.named(NAMESPACE, SHARED), "", false);
    }
}
