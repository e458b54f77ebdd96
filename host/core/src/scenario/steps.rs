//! What each step of a scenario does. An error says why it cannot happen.

use std::sync::Arc;

use rayprism_api::guest::JobRecord;
use rayprism_api::supervision::{CallAnswer, MAX_ANSWER_BYTES};
use rayprism_api::{JobStatus, Kind, ObjectRef, Phase, Pod, Reason, keys};
use serde_json::{Value, json};

use super::format::{ChildEnd, Fields, ObjectName, PodEnd, PodRole, Step};
use super::kubelet::{self, Exit};
use super::matching::fits;
use super::player::Player;
use super::ray::{Head, end_driver, start_driver};
use super::server::Stored;
use super::submitter::is_submitter;
use super::workload::Workload;
use super::{batch_jobs, defaults};
use crate::world::{World, batch_job_has_ended};

/// Starting a cluster's Pods may lead to more of them, as when workers wait for their head.
const WAVES_OF_PODS: usize = 8;
const SIGKILL_EXIT: i32 = 137;

impl Player<'_> {
    /// Takes a step, and lets all that follows from it happen. `place` is what the timeline calls it.
    pub fn take(&mut self, step: &Step, place: &str) -> Result<(), String> {
        if !matches!(step, Step::Expect(_)) {
            self.history.note(self.server.now, place);
        }
        match step {
            Step::Expect(expected) => return self.check(expected),
            Step::Wait(duration) => return self.wait(*duration),
            Step::ClusterReady {} => self.start_pods_of(&self.clusters()?)?,
            Step::DriverStarts {} => self.start_driver()?,
            Step::DriverSucceeds {} => self.end_driver(0, "")?,
            Step::DriverFails { exit_code, message } => self.end_driver(failure_code(*exit_code)?, message)?,
            Step::UserSubmits { job_id } => self.submit_as_user(job_id.as_deref())?,
            Step::EvictPod(end) => self.evict_pod(end)?,
            Step::KillPod(end) => self.kill_pod(end)?,
            Step::AnswerCall { key, status, body } => {
                self.end_call(key.as_deref(), Ok(answer(status.unwrap_or(200), body.as_ref())?))?;
            }
            Step::DropCall { key } => self.end_call(key.as_deref(), Err("the connection failed".to_owned()))?,
            Step::Apply(manifest) => self.apply(manifest)?,
            Step::Patch(patch) => self.patch(&self.find_object(&patch.object)?, json!(patch.merge))?,
            Step::Delete(name) => self.server.delete(&self.find_object(name)?, false),
            Step::ChildSucceeds(end) => self.end_child(end, 0)?,
            Step::ChildFails(end) => self.end_child(end, failure_code(end.exit_code)?)?,
            Step::Activity(change) => self.activity.change(change, self.server.now),
            Step::Edit(patch) => self.edit(json!(patch))?,
            Step::Suspend {} => self.edit(json!({"spec": {"suspend": true}}))?,
            Step::Resume {} => self.edit(json!({"spec": {"suspend": false}}))?,
            Step::DeleteWorkload {} => self.server.delete(&self.existing_workload()?.0.target, false),
            Step::RestartOperator {} => {
                self.controllers.clear();
                self.server.forget_departed_pods();
            }
        }
        self.settle()
    }

    fn existing_workload(&self) -> Result<Workload, String> {
        self.find_workload().ok_or_else(|| "the workload is gone".to_owned())
    }

    /// Returns the workload's clusters, of which there is at least one.
    fn clusters(&self) -> Result<Vec<Arc<Stored>>, String> {
        let workload = self.existing_workload()?;
        let clusters = workload.clusters(&self.server);
        if clusters.is_empty() {
            return Err(format!("the workload has no cluster. It is {}", workload.summary()));
        }
        Ok(clusters)
    }

    /// Lets the Pods of these clusters start. A cluster that takes the place of one of them has to wait.
    pub fn start_pods_of(&mut self, clusters: &[Arc<Stored>]) -> Result<(), String> {
        for wave in 0..WAVES_OF_PODS {
            let pods_of = |cluster: &Arc<Stored>| self.server.pods(cluster.metadata());
            let pods: Vec<_> = clusters.iter().flat_map(pods_of).collect();
            if wave == 0 && pods.is_empty() && self.find_workload().is_some() {
                return Err("the cluster has no Pod. One that has crashed is replaced only after a wait".to_owned());
            }
            if pods.iter().filter(|pod| self.kubelet.release(pod)).count() == 0 {
                break;
            }
            self.settle()?;
        }
        Ok(())
    }

    fn head(&mut self) -> Result<&mut Head, String> {
        let clusters = self.clusters()?;
        let head = clusters.first().and_then(|cluster| self.ray.head_of(&cluster.target));
        head.ok_or_else(|| "Ray does not run in the workload's cluster: clusterReady must come first".to_owned())
    }

    /// Returns the job in Ray that has not ended, and the RayJob's own if there are several.
    fn driver(&mut self) -> Result<&mut JobRecord, String> {
        let workload = self.existing_workload()?;
        let jobs = self.head()?.jobs.iter_mut();
        let unfinished = jobs.filter(|(_, job)| !job.status.is_final());
        let chosen = unfinished.max_by_key(|(id, _)| *id == workload.status_text("jobId"));
        let missing = || {
            format!(
                "Ray has no job that has yet to end. The workload is {}",
                workload.summary()
            )
        };
        chosen.map(|(_, job)| job).ok_or_else(missing)
    }

    /// Nothing submits to a RayCluster or a RayService by itself, so there a user does.
    fn start_driver(&mut self) -> Result<(), String> {
        if self.workload.kind != Kind::RAY_JOB && self.driver().is_err() {
            self.submit_as_user(None)?;
        }
        self.driver().map(start_driver)
    }

    fn end_driver(&mut self, exit_code: i32, log: &str) -> Result<(), String> {
        if !self.driver().is_ok_and(|job| job.status == JobStatus::Running) {
            self.start_driver()?;
            self.settle()?;
        }
        let now = self.server.now;
        end_driver(self.driver()?, exit_code, log, now);
        Ok(())
    }

    fn submit_as_user(&mut self, id: Option<&str>) -> Result<(), String> {
        let workload = self.existing_workload()?;
        let now = self.server.now;
        let head = self.head()?;
        let attempt = workload.attempt().unwrap_or(1);
        let id = id.map_or_else(|| format!("user-job-{attempt}-{}", head.jobs.len() + 1), str::to_owned);
        if head.jobs.contains_key(&id) {
            return Err(format!("Ray already has a job with the id {id}"));
        }
        head.submit(&id, now);
        if workload.0.job.as_ref().is_some_and(|job| !job.status.phase.is_final()) {
            self.edit(json!({"spec": {"jobId": id}}))?;
        }
        Ok(())
    }

    fn choose_pod(&self, choice: &PodEnd) -> Result<Arc<Stored>, String> {
        if choice.role.is_none() && choice.group.is_none() {
            return Err("it needs a role or a group, to choose a Pod by".to_owned());
        }
        let is_chosen = |pod: &Pod| {
            let group = pod.metadata.label(keys::GROUP);
            choice.role.is_none_or(|role| (role == PodRole::Head) == pod.is_head())
                && choice.group.as_deref().is_none_or(|chosen| group == Some(chosen))
                && !pod.metadata.is_deleting()
        };
        let pods_of = |cluster: &Arc<Stored>| self.server.controlled_by(&Kind::POD, cluster.metadata());
        let mut pods: Vec<_> = self.clusters()?.iter().flat_map(pods_of).collect();
        pods.retain(|stored| stored.pod.as_deref().is_some_and(is_chosen));
        let missing = || {
            format!(
                "there is no such Pod: {} fit, and index is {}",
                pods.len(),
                choice.index
            )
        };
        pods.get(choice.index).cloned().ok_or_else(missing)
    }

    fn evict_pod(&mut self, end: &PodEnd) -> Result<(), String> {
        if end.exit_code.is_some() {
            return Err("it takes no exitCode".to_owned());
        }
        let pod = self.choose_pod(end)?;
        let reason = end.reason.as_deref().unwrap_or("EvictionByEvictionAPI");
        kubelet::evict(&mut self.server, &pod, reason);
        Ok(())
    }

    fn kill_pod(&mut self, end: &PodEnd) -> Result<(), String> {
        let stored = self.choose_pod(end)?;
        if !stored
            .pod
            .as_ref()
            .is_some_and(|pod| pod.is_running() && !pod.is_dead())
        {
            return Err(format!("Ray does not run in {}", stored.target));
        }
        let exit = Exit {
            code: end.exit_code.unwrap_or(SIGKILL_EXIT),
            reason: end.reason.as_deref().unwrap_or("OOMKilled"),
            message: "",
        };
        kubelet::kill_ray(&mut self.server, &stored, exit);
        self.ray.follow_pods(&self.server);
        Ok(())
    }

    fn end_call(&mut self, key: Option<&str>, outcome: Result<CallAnswer, String>) -> Result<(), String> {
        let mut under_way = Vec::new();
        for (target, controller) in &self.controllers {
            under_way.extend(controller.calls.iter().map(|sent| (target.clone(), sent.id.clone())));
        }
        let keys = listed(under_way.iter().map(|(_, id)| &id.key));
        under_way.retain(|(_, id)| key.is_none_or(|key| fits(key, &id.key)));
        let (target, id) = only(under_way, "call that is under way")
            .map_err(|problem| format!("{problem}. Under way: {keys}. A call that has failed needs a wait"))?;
        if let Some(controller) = self.controllers.get_mut(&target) {
            controller.end_call(&id, outcome, self.server.now);
        }
        Ok(())
    }

    /// Creates or replaces an object.
    pub fn apply(&mut self, manifest: &Fields) -> Result<(), String> {
        let target = defaults::object_of(manifest, &self.workload.namespace)?.reference();
        if target == self.workload {
            return Err(format!("{target} is the workload, which only edit can change"));
        }
        let replaced = self.server.replace(&target, &json!(manifest));
        replaced.map_err(|refusal| format!("{target}: {refusal}"))
    }

    fn edit(&mut self, patch: Value) -> Result<(), String> {
        self.patch(&self.existing_workload()?.0.target, patch)
    }

    fn patch(&mut self, target: &ObjectRef, patch: Value) -> Result<(), String> {
        let patched = self.server.patch(target, &patch);
        patched.map_err(|refusal| format!("{target}: {refusal}"))
    }

    pub fn find_objects(&self, name: &ObjectName) -> Vec<Arc<Stored>> {
        let namespace = name.namespace.as_ref().unwrap_or(&self.workload.namespace);
        self.server.select(|Stored { target, .. }| {
            target.kind.kind == name.kind
                && (name.api_version.as_ref()).is_none_or(|version| target.kind.api_version == *version)
                && (target.namespace.is_empty() || target.namespace == *namespace)
                && fits(&name.name, &target.name)
        })
    }

    fn find_object(&self, name: &ObjectName) -> Result<ObjectRef, String> {
        let found = self.find_objects(name);
        if found.is_empty() {
            return Err(self.no_such_object(name));
        }
        Ok(only(found, &name.kind)?.target.clone())
    }

    pub fn no_such_object(&self, ObjectName { kind, name, .. }: &ObjectName) -> String {
        let others = self.server.select(|stored| stored.target.kind.kind == *kind);
        let others = listed(others.iter().map(|stored| &stored.target.name));
        format!("there is no {kind} {name}. Of that kind there are: {others}")
    }

    /// Returns the Jobs, Pods and RayJobs that guests have made, and that end only by a step.
    fn unfinished_children(&self) -> Result<Vec<Arc<Stored>>, String> {
        let workload = self.existing_workload()?;
        Ok(self.server.select(|stored| {
            let metadata = stored.metadata();
            let is_unfinished = match (&stored.job, &stored.pod) {
                (Some(job), _) => !job.status.phase.is_final(),
                (_, Some(pod)) => pod.is_running() && !pod.is_head() && !pod.is_worker(),
                _ => stored.target.kind == Kind::JOB && !batch_job_has_ended(stored.object()),
            };
            is_unfinished && metadata.is_controlled_by(workload.0.metadata()) && !metadata.is_deleting()
        }))
    }

    /// A submitter ends by itself, and so is chosen only by its name.
    fn end_child(&mut self, end: &ChildEnd, exit_code: i32) -> Result<(), String> {
        let mut children = self.unfinished_children()?;
        let names = listed(children.iter().map(|child| &child.target));
        children.retain(|child| {
            let pods = self.server.controlled_by(&Kind::POD, child.metadata());
            let has_name = match &end.name {
                Some(name) => fits(name, &child.target.name),
                None => !pods.iter().any(|pod| is_submitter(pod)),
            };
            has_name && end.kind.as_ref().is_none_or(|kind| child.target.kind.kind == *kind)
        });
        let child = only(children, "unfinished child").map_err(|problem| format!("{problem}. There are: {names}"))?;

        let exit = Exit::with_code(exit_code, &end.message);
        if child.job.is_some() {
            let status = status_of_ended_job(end, exit_code, self.server.time());
            self.server.update(&child.target, json!({"status": status}));
        } else if child.pod.is_some() {
            kubelet::end_containers(&mut self.server, &child, None, exit);
        } else {
            batch_jobs::end_pods(&mut self.server, &child, exit);
            if exit_code != 0 {
                batch_jobs::give_up(&mut self.server, &child);
            }
        }
        Ok(())
    }
}

fn status_of_ended_job(end: &ChildEnd, exit_code: i32, time: Value) -> Value {
    let mut status = if exit_code == 0 {
        json!({"jobDeploymentStatus": Phase::Complete, "jobStatus": JobStatus::Succeeded, "succeeded": 1})
    } else {
        let reason = Reason::AppFailed;
        json!({"jobDeploymentStatus": Phase::Failed, "jobStatus": JobStatus::Failed, "failed": 1, "reason": reason})
    };
    let condition = json!({"type": status["jobDeploymentStatus"], "status": "True", "lastTransitionTime": time,
        "reason": status["jobDeploymentStatus"], "message": end.message});
    status["conditions"] = json!([condition]);
    status["message"] = json!(end.message);
    status["outputs"] = json!(end.outputs);
    status["endTime"] = time;
    status
}

fn failure_code(given: Option<i32>) -> Result<i32, String> {
    match given {
        Some(0) => Err("a failure cannot have the exitCode 0".to_owned()),
        code => Ok(code.unwrap_or(1)),
    }
}

/// Returns an endpoint's answer as the operator keeps it.
fn answer(status: u16, body: Option<&Value>) -> Result<CallAnswer, String> {
    if !(200..600).contains(&status) {
        return Err("its status must be from 200 to 599".to_owned());
    }
    let mut body = match body {
        Some(Value::String(text)) => text.clone(),
        Some(other) => other.to_string(),
        None => String::new(),
    };
    let truncated = body.len() > MAX_ANSWER_BYTES;
    body.truncate(body.floor_char_boundary(MAX_ANSWER_BYTES));
    Ok(CallAnswer {
        status,
        body,
        truncated,
    })
}

/// Returns the one thing that a step can mean.
fn only<T>(candidates: Vec<T>, noun: &str) -> Result<T, String> {
    match <[T; 1]>::try_from(candidates) {
        Ok([only]) => Ok(only),
        Err(none) if none.is_empty() => Err(format!("no {noun} fits")),
        Err(_) => Err(format!("more than one {noun} fits")),
    }
}

fn listed(things: impl Iterator<Item = impl ToString>) -> String {
    let names: Vec<_> = things.take(16).map(|thing| thing.to_string()).collect();
    if names.is_empty() {
        return "none".to_owned();
    }
    names.join(", ")
}
