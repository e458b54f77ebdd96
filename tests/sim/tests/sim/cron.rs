//! A RayCronJob in a seed: what befalls it, and what is promised of its ticks.

use rayprism_api::keys;
use rayprism_api::object::{Kind, ObjectRef};
use serde_json::{Value, json};

use crate::mishaps::WEBHOOK_DOWN;
use crate::policies::template;
use crate::world::{NAMESPACE, ORIGIN, World, label, owner_uid, uid};

pub fn the_cron_job() -> ObjectRef {
    Kind::RAY_CRON_JOB.named(NAMESPACE, "tick")
}

impl World {
    /// Its jobs delete themselves, so that a job which exists cannot be what keeps a tick from running twice.
    pub fn add_cron_job(&mut self, schedule: &str) {
        let job = json!({
            "submissionMode": "HTTPMode",
            "entrypoint": "succeed 1",
            "rayClusterSpec": {"headGroupSpec": {"template": template(0)}},
            "deletionStrategy": {"deletionRules": [{"policy": "DeleteSelf", "condition": {"jobStatus": "SUCCEEDED"}}]},
        });
        self.create(
            &the_cron_job(),
            json!({"spec": {"schedule": schedule, "jobTemplate": job}}),
        )
        .unwrap();
    }

    pub fn cause_cron_mishap(&mut self, is_rough: bool) -> Option<()> {
        let cron_job = self.get(&the_cron_job()).ok()?;
        match self.random.u8(0..if is_rough { 4 } else { 1 }) {
            0 => {
                self.note("mishap: for 25 s, the RayCronJob's status cannot be written");
                self.refuse("status", Kind::RAY_CRON_JOB, WEBHOOK_DOWN, 25);
            }
            1 => self.edit(
                &the_cron_job(),
                json!({"spec": {"suspend": cron_job["spec"]["suspend"] != true}}),
            ),
            2 => self.refuse("create", Kind::RAY_JOB, WEBHOOK_DOWN, 90),
            _ => self
                .owned_by(&Kind::RAY_JOB, &cron_job)
                .iter()
                .for_each(|(job, _)| _ = self.delete(job, "", false)),
        }
        Some(())
    }

    /// When Ray starts a RayJob's job.
    pub fn check_tick_runs_once(&mut self, owner: &str) {
        let job = self.all(&Kind::RAY_JOB).into_iter().find(|(_, job)| uid(job) == owner);
        if let Some((target, _)) = job.filter(|(_, job)| !label(job, keys::CRON_JOB).is_empty()) {
            let is_first = self.ticks_run.insert(target.name.clone());
            self.require(is_first, format_args!("the tick of {target} ran twice"));
        }
    }

    /// Whether a later tick may delete this unfinished job: one that Ray never started, or any under `Replace`.
    pub fn may_replace(&self, target: &ObjectRef, job: &Value) -> bool {
        let Ok(cron_job) = self.get(&the_cron_job()) else {
            return !label(job, keys::CRON_JOB).is_empty();
        };
        let replaces_any = cron_job["metadata"]["annotations"]["rayprism.dev/concurrencyPolicy"] == "Replace";
        owner_uid(job) == Some(uid(&cron_job)) && (replaces_any || !self.ticks_run.contains(&target.name))
    }

    /// Of a schedule that fires each minute, some time after the faults have stopped.
    pub fn check_each_tick_has_run(&mut self, may_have_missed_some: bool) {
        let (first, settled) = (ORIGIN.as_second() / 60 + 1, (self.clock().now().as_second() - 45) / 60);
        for minute in if may_have_missed_some { settled } else { first }..=settled {
            let name = format!("tick-{minute}");
            let has_job = self.ticks_run.contains(&name) || self.get(&Kind::RAY_JOB.named(NAMESPACE, &name)).is_ok();
            let is_reported = !self.notes("MissedSchedule").is_empty();
            self.require(
                has_job || (is_reported && minute < settled),
                format_args!("{name} was lost"),
            );
        }
    }
}
