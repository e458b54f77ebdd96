//! What befalls the jobs, their Pods and the operator while the faults last.

use std::time::Duration;

use rayprism_api::keys;
use rayprism_api::object::{Kind, ObjectRef};
use rayprism_operator::LEASE_NAME;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::run::OPERATOR_NAMESPACE;
use crate::scenario::{MODES, SHARED};
use crate::server::Refusal;
use crate::world::{NAMESPACE, World, is_deleting, text, uid};

/// A job gets this entrypoint only together with a value for this setting that its mode refuses.
pub const INVALID_ENTRYPOINT: &str = "succeed 00";
pub const INVALID_SETTING: &str = "rayprism.dev/onSubmitterExit";

pub const FORBIDDEN: (u16, &str) = (403, "the operator's account may not do that");
pub const INVALID: (u16, &str) = (422, "a field is invalid");
pub const OVER_QUOTA: (u16, &str) = (403, "exceeded quota: team");
pub const WEBHOOK_DOWN: (u16, &str) = (500, "failed calling webhook \"guard\": connection refused");

impl World {
    pub fn cause_mishap(&mut self) -> Option<()> {
        let (jobs, pods) = (self.all(&Kind::RAY_JOB), self.all(&Kind::POD));
        let (job, pod) = (self.random.choice(jobs), self.random.choice(pods));
        let head = (!self.heads.is_empty()).then(|| self.random.usize(..self.heads.len()));
        let what = match self.random.u8(0..18) {
            _ if self.chance(0.1) => self.cause_tenant_mishap()?,
            _ if self.has_policies && self.chance(0.5) => self.cause_policy_mishap()?,
            _ if self.has_pool && self.chance(0.3) => self.cause_pool_mishap()?,
            0 | 1 => {
                let may_suspend =
                    |spec: &Value| spec["shutdownAfterJobFinishes"] == true || spec["clusterSelector"].is_object();
                let (target, job) = job.filter(|(_, job)| may_suspend(&job["spec"]))?;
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
            4 => {
                pod.map(|(target, _)| (self.delete(&target, "", false), format!("{target} is deleted")))?
                    .1
            }
            5 => {
                pod.map(|(target, pod)| (self.remove_pod(&target, &pod), format!("{target} vanishes")))?
                    .1
            }
            6 => {
                pod.map(|(target, pod)| (self.fail_pod(&target, &pod), format!("{target} is evicted")))?
                    .1
            }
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
            10 => self.swap_guest(),
            11 => {
                let (target, pod) = pod?;
                self.stuck_pods.push(uid(&pod).to_owned());
                self.chance(0.5).then(|| self.delete(&target, "", false));
                format!("{target} will stay in Terminating")
            }
            12 | 13 => self.refuse_something(),
            14 => job.and_then(|(target, job)| self.edit_job(&target, &job))?,
            15 => self.edit_shared_cluster()?,
            _ => {
                let leader = self.leader()?;
                self.stop_signals[&leader].notify_one();
                format!("{leader} gets SIGTERM")
            }
        };
        self.note(format_args!("mishap: {what}"));
        self.create_missing_jobs();
        Some(())
    }

    pub fn leader(&self) -> Option<String> {
        let lease = self.get(&Kind::LEASE.named(OPERATOR_NAMESPACE, LEASE_NAME)).ok()?;
        Some(
            text(&lease["spec"]["holderIdentity"])
                .strip_prefix("rayprism_")?
                .split('.')
                .next()?
                .to_owned(),
        )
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

    pub fn refuse(&mut self, verb: &'static str, kind: Kind, (code, words): (u16, &'static str), seconds: u64) {
        self.refusals.push(Refusal {
            verb,
            kind,
            code,
            words,
            until: Instant::now() + Duration::from_secs(seconds),
        });
    }

    fn refuse_something(&mut self) -> String {
        let creations =
            [Kind::POD, Kind::POD, Kind::JOB, Kind::SERVICE, Kind::RAY_CLUSTER].map(|kind| ("create", kind));
        let others = [
            ("patch", Kind::RAY_JOB),
            ("delete", Kind::RAY_CLUSTER),
            ("delete", Kind::JOB),
        ];
        let (verb, kind) = self.random.choice([&creations[..], &others].concat()).unwrap();
        let cause = self
            .random
            .choice([FORBIDDEN, INVALID, OVER_QUOTA, WEBHOOK_DOWN])
            .unwrap();
        let seconds = self.random.choice([2, 10, 1000]).unwrap();
        self.refuse(verb, kind.clone(), cause, seconds);
        format!("for {seconds} s, {verb} of a {} gets {cause:?}", kind.kind)
    }

    fn edit_job(&mut self, target: &ObjectRef, job: &Value) -> Option<String> {
        // That mode has no such setting, and its user does not submit what the spec says.
        (job["spec"]["submissionMode"] != "InteractiveMode").then_some(())?;
        let (entrypoint, setting) = match self.random.bool() {
            true => (INVALID_ENTRYPOINT.to_owned(), json!("Sometimes")),
            false => (format!("succeed {}", self.random.u8(1..20)), Value::Null),
        };
        let annotations = json!({INVALID_SETTING: setting});
        self.edit(
            target,
            json!({"metadata": {"annotations": annotations}, "spec": {"entrypoint": entrypoint}}),
        );
        Some(format!("{target} is edited to {entrypoint:?} with {annotations}"))
    }

    /// Its group gets another name and size, and its next head another label.
    fn edit_shared_cluster(&mut self) -> Option<String> {
        let (target, mut spec) = (Kind::RAY_CLUSTER.named(NAMESPACE, SHARED), self.cluster_spec());
        self.get(&target).ok()?;
        spec["headGroupSpec"]["template"]["metadata"] =
            json!({"labels": {keys::APP_NAME: format!("v{}", self.version)}});
        self.edit(&target, json!({"spec": spec}));
        Some(format!("{target} is edited"))
    }
}
