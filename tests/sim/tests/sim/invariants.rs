//! The promises. `docs/reliability.md` states each, with its limits.

use std::sync::Arc;
use std::time::Duration;

use rayprism_api::keys;
use rayprism_api::object::{Kind, ObjectRef};
use serde_json::Value;
use tokio::time::Instant;

use crate::mishaps::INVALID_ENTRYPOINT;
use crate::pools::{MOST_REPLICAS, NOBODY, is_pooled};
use crate::scenario::{DECOY, SHARED, size_of_group};
use crate::world::{NAMESPACE, World, is_active, is_deleting, is_final, label, owner_uid, phase, text, uid};

/// A verdict may have been on its way for this long, through a late reply or two.
const IN_FLIGHT: Duration = Duration::from_secs(8);

impl World {
    /// After every change, whoever made it.
    pub fn check_change(&mut self, target: &ObjectRef, old: Option<&Value>, new: &Value) {
        let siblings = |world: &Self| {
            world
                .all(&target.kind)
                .into_iter()
                .filter(|(_, it)| owner_uid(it) == owner_uid(new))
                .collect::<Vec<_>>()
        };
        self.check_lost_rights_fail_closed(target, old, new);
        if self.has_policies && old.is_none() && target.kind == Kind::POD {
            self.check_pod_keeps_the_rules(target, new);
        }
        // The operator creates each cluster that has an owner, and rewrites the groups of one that it takes.
        if target.kind == Kind::RAY_CLUSTER && owner_uid(new) != old.and_then(owner_uid) && label(new, DECOY).is_empty()
        {
            self.check_cluster_is_complete(target, new);
        }
        match old {
            Some(old) if target.kind == Kind::RAY_JOB => self.check_status(target, old, new),
            Some(old) if target.kind == Kind::RAY_SERVICE => self.check_service_status(old, new),
            None if target.kind == Kind::RAY_CLUSTER && label(new, keys::ORIGIN_KIND) == "RayService" => {}
            None if target.kind == Kind::RAY_CLUSTER && is_pooled(new) => {
                self.require(
                    siblings(self).len() <= MOST_REPLICAS,
                    format_args!("{target} is one too many in its pool"),
                );
            }
            _ if target.kind == Kind::RAY_CLUSTER && owner_uid(new) != old.and_then(owner_uid) => {
                self.require(
                    old.is_none_or(is_pooled),
                    format_args!("{target} has gone from one job to another"),
                );
                self.require(
                    siblings(self).len() == 1,
                    format_args!("{target} is its job's second cluster"),
                );
            }
            None if target.kind == Kind::POD && owner_uid(new).is_some() && !label(new, keys::NODE_TYPE).is_empty() => {
                let group = label(new, keys::GROUP);
                let pods = siblings(self);
                let present = pods
                    .iter()
                    .filter(|(_, pod)| label(pod, keys::GROUP) == group && !self.is_stuck_worker(pod))
                    .count();
                self.require(
                    present <= size_of_group(group),
                    format_args!("{target} is one too many in {group}"),
                );
                self.check_token_fits_its_cluster(target, new);
            }
            _ => {}
        }
    }

    fn check_status(&mut self, target: &ObjectRef, old: &Value, new: &Value) {
        let outcome = |job: &Value| {
            ["jobDeploymentStatus", "jobStatus", "reason", "endTime"].map(|field| job["status"][field].clone())
        };
        self.require(
            !is_final(old) || outcome(old) == outcome(new),
            format_args!("{target} changed after its end"),
        );

        let count = |job: &Value, field| job["status"][field].as_u64().unwrap_or(0);
        let has_failed = phase(old) != phase(new) && matches!(phase(new), "Failed" | "Retrying");
        let has_succeeded = phase(new) == "Complete" && new["status"]["jobStatus"] == "SUCCEEDED";
        let is_exact = count(new, "failed") == count(old, "failed") + u64::from(has_failed)
            && count(new, "failed") <= new["spec"]["backoffLimit"].as_u64().unwrap() + 1
            && count(new, "succeeded") == u64::from(has_succeeded);
        self.require(is_exact, format_args!("{target} has wrong counters"));

        let (cluster, id) = (text(&new["status"]["rayClusterName"]), text(&new["status"]["jobId"]));
        let long_ago = |time: Instant| time + IN_FLIGHT < Instant::now();
        let readable = self
            .head_of(cluster)
            .filter(|head| long_ago(head.hangs_until) && long_ago(head.lies_until));
        let run = readable
            .and_then(|head| head.jobs.get(id))
            .filter(|run| run.owner == uid(new));
        let success_was_readable = run.is_some_and(|run| run.result == "SUCCEEDED" && long_ago(run.ends));
        // The limit in `docs/reliability.md`: a deadline asks Ray once.
        let went_unanswered = readable
            .and_then(|head| self.unanswered.get(&head.pod_name))
            .is_some_and(|at| !long_ago(*at));
        let is_excused = went_unanswered && new["status"]["reason"] == "DeadlineExceeded";
        self.require(
            !(has_failed && success_was_readable) || is_excused,
            format_args!("{target} failed, although Ray shows its success"),
        );
        let has_run = self.has_run(cluster, id, uid(new));
        // With no status from Ray, and the job not lost either, only a submitter that ended well is left to blame.
        let blames_submitter =
            has_failed && new["status"]["reason"] == "AppFailed" && new["status"]["jobStatus"].is_null();
        self.require(
            !blames_submitter || has_run,
            format_args!("{target} used up an attempt on an earlier one's submitter"),
        );
        // A mode may leave the work to jobs that it creates.
        let has_run = has_run || !self.owned_by(&Kind::RAY_JOB, new).is_empty();
        let has_result = has_succeeded || (phase(new) == "Complete" && phase(old) != "Complete");
        self.require(
            !has_result || has_run,
            format_args!("{target} is Complete without having run"),
        );
    }

    /// When Ray starts a job.
    pub fn check_run(&mut self, cluster: &str, id: &str, owner: &str, entrypoint: &str) {
        let may_run = !self.has_run(cluster, id, owner);
        // A pool warms up each session of a cluster that it has yet to offer.
        self.require(may_run || owner == NOBODY, format_args!("{id} ran twice on {cluster}"));
        self.check_cluster_is_the_jobs_own(cluster, owner);
        self.check_tick_runs_once(owner);
        self.require(
            entrypoint != INVALID_ENTRYPOINT,
            format_args!("{id} ran as its mode would not have accepted it"),
        );
    }

    /// When the operator stops a job in Ray.
    pub fn check_stop(&mut self, cluster: &str, id: &str, owner: &str) {
        let is_wanted = self.all(&Kind::RAY_JOB).iter().any(|(_, job)| {
            let is_its_attempt = job["status"]["jobId"] == id && job["status"]["rayClusterName"] == cluster;
            uid(job) == owner && is_its_attempt && is_active(job) && !is_deleting(job)
        });
        self.require(!is_wanted, format_args!("{id} was stopped under its running RayJob"));
    }

    pub fn check_operator_may_write(&mut self, target: &ObjectRef, is_status: bool) {
        let is_foreign = self.get(target).is_ok_and(|object| label(&object, DECOY) == "true")
            || (target.name == SHARED && !is_status);
        self.require(
            !is_foreign,
            format_args!("the operator wrote to {target}, which is not its own"),
        );
    }

    pub fn check_operator_deleted(&mut self, target: &ObjectRef, victim: &Value) {
        let is_foreign = label(victim, DECOY) == "true"
            || target.name == SHARED
            || (target.kind == Kind::RAY_JOB && !is_final(victim) && !self.may_replace(target, victim));
        self.require(
            !is_foreign,
            format_args!("the operator deleted {target}, which was not its to delete"),
        );
        let owner = self
            .all(&Kind::RAY_JOB)
            .into_iter()
            .find(|(_, job)| Some(uid(job)) == owner_uid(victim));
        let is_in_use = owner.is_some_and(|(_, job)| is_active(&job) && !is_deleting(&job));
        self.require(
            !is_in_use,
            format_args!("the operator deleted {target} under a running attempt"),
        );
        self.check_service_can_spare(target, victim);
    }

    /// Once the faults have stopped, and everything has had its time.
    pub fn check_settled(&mut self) {
        for (target, job) in self.all(&Kind::RAY_JOB) {
            self.require(
                is_final(&job) && !is_deleting(&job),
                format_args!("{target} is stuck: {}", job["status"]),
            );
            let keeps_cluster = !self.owned_by(&Kind::RAY_CLUSTER, &job).is_empty();
            let asks_for_none = job["spec"]["shutdownAfterJobFinishes"] == true;
            self.require(
                !(keeps_cluster && asks_for_none),
                format_args!("{target} has leaked its cluster"),
            );
            let head = self.head_of(text(&job["status"]["rayClusterName"]));
            let run = head.and_then(|head| head.jobs.get(text(&job["status"]["jobId"])));
            let runs_on = run.is_some_and(|run| run.owner == uid(&job) && !run.is_over());
            self.require(!runs_on, format_args!("{target} is over, and Ray still runs it"));
        }
        if let Ok(shared) = self.get(&Kind::RAY_CLUSTER.named(NAMESPACE, SHARED)) {
            self.check_follows_spec(&shared);
        }
        self.check_each_cluster_is_accounted_for();
    }

    fn check_follows_spec(&mut self, cluster: &Value) {
        let (group, pods) = (
            text(&cluster["spec"]["workerGroupSpecs"][0]["groupName"]),
            self.owned_by(&Kind::POD, cluster),
        );
        let (heads, workers): (Vec<_>, Vec<_>) = pods
            .iter()
            .map(|(_, pod)| pod)
            .partition(|pod| label(pod, keys::NODE_TYPE) == "head");
        let are_as_asked =
            workers.len() == size_of_group(group) && workers.iter().all(|pod| label(pod, keys::GROUP) == group);
        self.require(
            heads.len() == 1 && are_as_asked,
            "the shared cluster's Pods are not those of its spec",
        );
        let service = self
            .get(&Kind::SERVICE.named(NAMESPACE, &format!("{SHARED}-head-svc")))
            .unwrap();
        let mut selector = service["spec"]["selector"].as_object().unwrap().iter();
        let finds_head = selector.all(|(key, value)| heads.iter().all(|head| value == label(head, key)));
        self.require(finds_head, "the shared cluster's Service does not select its head");
    }

    /// Some time after all faults but the refusals and the stuck Pods have stopped. `before` has the jobs at that moment.
    pub fn check_blocked_jobs_say_why(&mut self, before: &[(ObjectRef, Arc<Value>)]) {
        let place = |job: &Value| {
            (
                uid(job).to_owned(),
                phase(job).to_owned(),
                job["status"]["startTime"].clone(),
            )
        };
        for (target, earlier) in before {
            let Some(job) = self
                .get(target)
                .ok()
                .filter(|job| place(job) == place(earlier) && !is_deleting(job))
            else {
                continue;
            };
            let message = text(&job["status"]["message"]);
            let says_why = match phase(&job) {
                "Retrying" | "Suspending" => message.starts_with("Waiting") || message.starts_with("Cannot write"),
                "" | "Initializing" | "Running" if job["status"]["jobStatus"].is_null() => !message.is_empty(),
                _ => true,
            };
            // A job for which a pool has just made room is on its way again, and has nothing to say.
            let says_why = says_why || self.room.has_been_short;
            self.require(
                says_why,
                format_args!("{target} is blocked, and does not say why: {}", job["status"]),
            );
        }
    }

    /// Once the users have deleted what they made.
    pub fn check_nothing_is_left(&mut self) {
        let left = self
            .objects
            .iter()
            .find(|(target, object)| target.namespace == NAMESPACE && label(object, DECOY).is_empty());
        let left = left.map(|(target, _)| target.to_string());
        self.require(
            left.is_none(),
            format_args!("{} was left behind", left.unwrap_or_default()),
        );
    }
}
