//! The promises. That no job runs twice is checked where Ray starts one.

use std::time::Duration;

use rayprism_api::keys;
use rayprism_api::object::{Kind, ObjectRef};
use serde_json::Value;
use tokio::time::Instant;

use crate::scenario::{DECOY, SHARED};
use crate::world::{NAMESPACE, World, is_deleting, is_final, label, owner_uid, phase, text, uid};

/// A verdict may have been on its way for this long, through a late reply or two.
const IN_FLIGHT: Duration = Duration::from_secs(8);

impl World {
    /// After every change, whoever made it.
    pub fn check_change(&mut self, target: &ObjectRef, old: Option<&Value>, new: &Value) {
        let siblings = |world: &Self| {
            world.all(&target.kind).into_iter().filter(|(_, it)| owner_uid(it) == owner_uid(new)).collect::<Vec<_>>()
        };
        match old {
            Some(old) if target.kind == Kind::RAY_JOB => self.check_status(target, old, new),
            None if target.kind == Kind::RAY_CLUSTER && owner_uid(new).is_some() => {
                self.require(siblings(self).len() == 1, format_args!("{target} is its job's second cluster"));
            }
            None if target.kind == Kind::POD && owner_uid(new).is_some() && !label(new, keys::NODE_TYPE).is_empty() => {
                let Ok(cluster) = self.get(&Kind::RAY_CLUSTER.named(NAMESPACE, label(new, keys::CLUSTER))) else {
                    return;
                };
                let role = label(new, keys::NODE_TYPE);
                let wanted = if role == "head" {
                    1
                } else {
                    cluster["spec"]["workerGroupSpecs"][0]["replicas"].as_u64().unwrap()
                };
                let present =
                    siblings(self).iter().filter(|(_, pod)| label(pod, keys::NODE_TYPE) == role).count() as u64;
                self.require(present <= wanted, format_args!("{target} is one {role} too many"));
            }
            _ => {}
        }
    }

    fn check_status(&mut self, target: &ObjectRef, old: &Value, new: &Value) {
        let outcome = |job: &Value| {
            ["jobDeploymentStatus", "jobStatus", "reason", "endTime"].map(|field| job["status"][field].clone())
        };
        self.require(!is_final(old) || outcome(old) == outcome(new), format_args!("{target} changed after its end"));

        let count = |job: &Value, field| job["status"][field].as_u64().unwrap_or(0);
        let has_failed = phase(old) != phase(new) && matches!(phase(new), "Failed" | "Retrying");
        let has_succeeded = phase(new) == "Complete" && new["status"]["jobStatus"] == "SUCCEEDED";
        let is_exact = count(new, "failed") == count(old, "failed") + u64::from(has_failed)
            && count(new, "failed") <= new["spec"]["backoffLimit"].as_u64().unwrap() + 1
            && count(new, "succeeded") == u64::from(has_succeeded);
        self.require(is_exact, format_args!("{target} has wrong counters"));

        let (cluster, id) = (text(&new["status"]["rayClusterName"]), text(&new["status"]["jobId"]));
        let long_ago = |time: Instant| time + IN_FLIGHT < Instant::now();
        let readable = self.head_of(cluster).filter(|head| long_ago(head.hangs_until) && long_ago(head.lies_until));
        let success_was_readable = readable
            .and_then(|head| head.jobs.get(id))
            .is_some_and(|run| run.result == "SUCCEEDED" && long_ago(run.ends));
        // A deadline does not wait for a dashboard that fails to answer, and injected faults look like one.
        let may_be_unread = self.fault_rate > 0.0
            && new["status"]["jobStatusCheckFailureStartTime"].is_null()
            && new["status"]["reason"] == "DeadlineExceeded";
        self.require(
            !(has_failed && success_was_readable) || may_be_unread,
            format_args!("{target} failed, although Ray shows its success"),
        );
        let has_run = self.runs.contains(&(cluster.to_owned(), id.to_owned()));
        let is_spent_sidecar =
            has_failed && new["status"]["message"].as_str().is_some_and(|it| it.contains("ended well"));
        self.require(
            !is_spent_sidecar || has_run,
            format_args!("{target} used up an attempt on an earlier one's submitter"),
        );
        self.require(!has_succeeded || has_run, format_args!("{target} succeeded without running"));
    }

    pub fn note_crash(&mut self) {
        self.pods_at_crash = self.all(&Kind::POD).iter().map(|(_, pod)| uid(pod).to_owned()).collect();
    }

    /// The limit in `docs/reliability.md`: a head with a sidecar that a crash kept out of its cluster's status leaves
    /// no trace when it goes, so its successor submits again.
    pub fn note_unrecorded_head(&mut self, target: &ObjectRef, pod: &Value) {
        let name = label(pod, keys::CLUSTER);
        let is_unrecorded = self.get(&Kind::RAY_CLUSTER.named(NAMESPACE, name)).is_ok_and(|cluster| {
            cluster["metadata"]["annotations"][keys::HEAD_RUNS_ONCE] == "true"
                && cluster["status"]["head"]["podName"] != target.name
        });
        if is_unrecorded && label(pod, keys::NODE_TYPE) == "head" && self.pods_at_crash.iter().any(|it| it == uid(pod))
        {
            self.excused.push(name.to_owned());
        }
    }

    pub fn check_operator_may_write(&mut self, target: &ObjectRef, is_status: bool) {
        let is_foreign = self.get(target).is_ok_and(|object| label(&object, DECOY) == "true")
            || (target.name == SHARED && !is_status);
        self.require(!is_foreign, format_args!("the operator wrote to {target}, which is not its own"));
    }

    pub fn check_operator_deleted(&mut self, target: &ObjectRef, victim: &Value) {
        let is_foreign = label(victim, DECOY) == "true"
            || target.name == SHARED
            || (target.kind == Kind::RAY_JOB && !is_final(victim));
        self.require(!is_foreign, format_args!("the operator deleted {target}, which was not its to delete"));
        let owner = self.all(&Kind::RAY_JOB).into_iter().find(|(_, job)| Some(uid(job)) == owner_uid(victim));
        let is_in_use = owner.is_some_and(|(_, job)| {
            matches!(phase(&job), "Initializing" | "Waiting" | "Running") && !is_deleting(&job)
        });
        self.require(!is_in_use, format_args!("the operator deleted {target} under a running attempt"));
    }

    /// Once the faults have stopped, and everything has had its time.
    pub fn check_settled(&mut self) {
        for (target, job) in self.all(&Kind::RAY_JOB) {
            self.require(is_final(&job) && !is_deleting(&job), format_args!("{target} is stuck: {}", job["status"]));
            let keeps_cluster = !self.owned_by(&Kind::RAY_CLUSTER, &job).is_empty();
            let asks_for_none = job["spec"]["shutdownAfterJobFinishes"] == true;
            self.require(!(keeps_cluster && asks_for_none), format_args!("{target} has leaked its cluster"));
            let head = self.head_of(text(&job["status"]["rayClusterName"]));
            let runs_on =
                head.and_then(|head| head.jobs.get(text(&job["status"]["jobId"]))).is_some_and(|run| !run.is_over());
            self.require(!runs_on, format_args!("{target} is over, and Ray still runs it"));
        }
    }

    /// Once the users have deleted what they made.
    pub fn check_nothing_is_left(&mut self) {
        let left = self
            .objects
            .iter()
            .find(|(target, object)| target.namespace == NAMESPACE && label(object, DECOY).is_empty());
        let left = left.map(|(target, _)| target.to_string());
        self.require(left.is_none(), format_args!("{} was left behind", left.unwrap_or_default()));
    }
}
