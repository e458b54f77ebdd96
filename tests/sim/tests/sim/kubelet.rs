//! The kubelet and the Job controller, with containers that act as Ray and the submitter do.

use std::time::Duration;

use rayprism_api::keys;
use rayprism_api::object::{Kind, ObjectRef};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::pool_room::NODES_ARE_FULL;
use crate::ray::Head;
use crate::world::{World, is_deleting, label, text, uid};

pub const SUBMITTER: &str = "ray-job-submitter";
const SUBMITTER_PATIENCE: Duration = Duration::from_secs(300);

pub struct Progress {
    pub next_step: Instant,
    /// When its submitter last saw its job in Ray.
    saw_job: Option<Instant>,
    /// The world's version when its containers read their variables and files.
    pub started_at_version: Option<u64>,
}

impl World {
    pub fn run_pods(&mut self) {
        for (target, pod) in self.all(&Kind::POD) {
            let next_step = self.soon(3);
            let first = Progress {
                next_step,
                saw_job: None,
                started_at_version: None,
            };
            let progress = self.progress.entry(uid(&pod).to_owned()).or_insert(first);
            if Instant::now() >= progress.next_step {
                progress.next_step = next_step;
                self.step_pod(&target, &pod);
            }
        }
    }

    fn step_pod(&mut self, target: &ObjectRef, pod: &Value) {
        let ready = |status| json!([{"type": "Ready", "status": status}]);
        let condition = &pod["status"]["conditions"][0];
        match text(&pod["status"]["phase"]) {
            _ if is_deleting(pod) && self.stuck_pods.iter().any(|stuck| stuck == uid(pod)) => {
                self.heads.retain(|head| head.pod_uid != uid(pod));
            }
            _ if is_deleting(pod) => self.remove_pod(target, pod),
            "Pending" if pod["spec"]["schedulingGates"][0].is_object() => {}
            "Pending" if condition["reason"] == "Unschedulable" && condition["message"] != NODES_ARE_FULL => {}
            "" | "Pending" if !self.schedule(target, pod) => {}
            "" | "Pending" => {
                self.progress.get_mut(uid(pod)).unwrap().started_at_version = Some(self.version);
                let running = |container: &Value| json!({"name": container["name"], "state": {"running": {}}});
                let containers: Value = pod["spec"]["containers"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(running)
                    .collect();
                let ip = format!("10.0.{}.{}", self.version / 256 % 256, self.version % 256);
                let status = json!({"phase": "Running", "podIP": ip, "conditions": ready("False"), "containerStatuses": containers});
                self.edit(target, json!({"status": status}));
            }
            "Running" if pod["status"]["conditions"][0]["status"] == "False" => {
                if label(pod, keys::NODE_TYPE) == "head" {
                    self.start_ray(pod);
                }
                self.edit(target, json!({"status": {"conditions": ready("True")}}));
            }
            "Running" => self.run_submitter(target, pod),
            _ => {}
        }
    }

    pub fn remove_pod(&mut self, target: &ObjectRef, pod: &Value) {
        self.heads.retain(|head| head.pod_uid != uid(pod));
        self.commit(target, pod.clone(), true);
    }

    pub fn fail_pod(&mut self, target: &ObjectRef, pod: &Value) {
        self.heads.retain(|head| head.pod_uid != uid(pod));
        self.edit(target, json!({"status": {"phase": "Failed", "reason": "Evicted"}}));
    }

    /// Also what a restart of the head's container does: the same Pod and address, and a new session.
    pub fn start_ray(&mut self, pod: &Value) {
        self.heads.retain(|head| head.pod_uid != uid(pod));
        self.heads.push(Head {
            pod_name: text(&pod["metadata"]["name"]).to_owned(),
            pod_uid: uid(pod).to_owned(),
            cluster: label(pod, keys::CLUSTER).to_owned(),
            ip: text(&pod["status"]["podIP"]).to_owned(),
            session: format!("session_{}", self.random.u32(..)),
            jobs: Default::default(),
            hangs_until: self.started,
            lies_until: self.started,
            agent_exception: None,
            serve: None,
            clients: Default::default(),
        });
    }

    fn run_submitter(&mut self, target: &ObjectRef, pod: &Value) {
        let containers = pod["spec"]["containers"].as_array().unwrap();
        let Some(index) = containers.iter().position(|container| container["name"] == SUBMITTER) else {
            // What another guest's Job runs is done at once.
            if pod["metadata"]["ownerReferences"][0]["kind"] == "Job" {
                self.edit(target, json!({"status": {"phase": "Succeeded"}}));
            }
            return;
        };
        let mut statuses = pod["status"]["containerStatuses"].clone();
        if statuses[index]["state"]["running"].is_object()
            && let Some(code) = self.submitter_exit(pod, &containers[index])
        {
            statuses[index]["state"] =
                json!({"terminated": {"exitCode": code, "message": ([keys::LOG_PRINTED, ""][code])}});
            let phase = if index > 0 {
                "Running"
            } else {
                ["Succeeded", "Failed"][code]
            };
            self.edit(
                target,
                json!({"status": {"phase": phase, "containerStatuses": statuses}}),
            );
        }
    }

    /// One step of `submitter.py`. Returns its exit code once it has one.
    fn submitter_exit(&mut self, pod: &Value, container: &Value) -> Option<usize> {
        let env = |name: &str| {
            container["env"]
                .as_array()
                .unwrap()
                .iter()
                .find(|it| it["name"] == name)
                .map(|it| text(&it["value"]))
        };
        let cluster = env("RAY_DASHBOARD_ADDRESS")?
            .split_once("-head-svc")
            .map_or(label(pod, keys::CLUSTER), |(name, _)| name);
        let (id, saw_job) = (env("RAY_JOB_SUBMISSION_ID")?, self.progress[uid(pod)].saw_job);
        self.print_log(pod, cluster, id);
        let Some(head) = self.head_of(cluster) else {
            return saw_job.filter(|when| when.elapsed() > SUBMITTER_PATIENCE).map(|_| 1);
        };
        let request: Value = serde_json::from_str(env("RAYPRISM_REQUEST_0")?).unwrap();
        let mark = &request["metadata"][keys::RAYJOB_UID];
        let session = (!self.has_old_ray).then_some(head.session.as_str());
        match head.jobs.get(id) {
            Some(run) if run.mark() != mark => return Some(1),
            Some(run) if run.is_over() => return Some(0),
            Some(_) => {}
            None if saw_job.is_some() || env("RAYPRISM_SESSION").is_some_and(|only| Some(only) != session) => {
                return Some(1);
            }
            None => _ = self.submit(cluster, id, &request, text(mark)),
        }
        self.progress.get_mut(uid(pod))?.saw_job = Some(Instant::now());
        None
    }

    pub fn run_jobs(&mut self) {
        for (target, job) in self.all(&Kind::JOB) {
            if is_deleting(&job) || job["status"]["conditions"].is_array() {
                continue;
            }
            let pods = self.owned_by(&Kind::POD, &job);
            let count = |phase| pods.iter().filter(|(_, pod)| pod["status"]["phase"] == phase).count() as u64;
            let end = |how| json!({"status": {"conditions": [{"type": how, "status": "True"}]}});
            if job["spec"]["suspend"] == true {
                pods.iter().for_each(|(pod, _)| _ = self.delete(pod, "", false));
            } else if count("Succeeded") > 0 {
                self.edit(&target, end("Complete"));
            } else if count("Failed") > job["spec"]["backoffLimit"].as_u64().unwrap() {
                self.edit(&target, end("Failed"));
            } else if count("Failed") == pods.len() as u64 {
                self.start_pod(&target, &job, count("Failed"));
            }
        }
    }

    fn start_pod(&mut self, target: &ObjectRef, job: &Value, failed: u64) {
        let mut pod = job["spec"]["template"].clone();
        let owner =
            json!({"apiVersion": "batch/v1", "kind": "Job", "name": target.name, "uid": uid(job), "controller": true});
        pod["metadata"]["ownerReferences"] = json!([owner]);
        let name = Kind::POD.named(&target.namespace, &format!("{}-{}", target.name, self.version));
        let created = self.admit("create", &name).and_then(|()| self.create(&name, pod));
        if let Err(error) = &created {
            let message = format!("Error creating: pods {:?} is forbidden: {error}", name.name);
            let event = json!({"metadata": {"ownerReferences": [owner]}, "reason": "FailedCreate", "message": message});
            let name = Kind::CORE_EVENT.named(&target.namespace, &format!("{}.{}", target.name, uid(job)));
            // The cause may be another than at the last try.
            if !self
                .get(&name)
                .is_ok_and(|last| text(&last["message"]).ends_with(&error.message))
                && self.create(&name, event.clone()).is_err()
            {
                self.edit(&name, event);
            }
        }
        let started = Some(&job["status"]["startTime"])
            .filter(|time| !time.is_null())
            .map_or(self.timestamp(), Value::clone);
        self.edit(
            target,
            json!({"status": {"startTime": started, "active": u8::from(created.is_ok()), "failed": failed}}),
        );
    }
}
