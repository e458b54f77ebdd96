//! From what was observed of a RayCronJob to what is to be done.

use jiff::Timestamp;
use rayprism_api::condition::whole_seconds;
use rayprism_api::guest::Event;
use rayprism_api::{Kind, Meta, RayCronJobStatus, RayJob, validate};
use serde_json::json;

use super::Observed;
use super::observe::{Due, MOST_COUNTED, State};
use crate::actions::{Actions, Change};
use crate::{Decision, Draft, Pacing};

/// Also returns what the next observation needs to know of this decision.
pub fn decide(seen: &Observed) -> (Decision<RayCronJobStatus>, Pacing) {
    let mut actions = Actions::new(seen.now, seen.pacing.clone());
    // Whatever has become of the spec since, a job that has been created must get to start.
    let mut saved = seen.unsaved_tick;
    match &seen.state {
        State::Deleting => {}
        State::Refused(violations) => actions.warn("InvalidRayCronJobSpec", validate::describe(violations)),
        State::Suspended => {
            let message = format!("Generation {} is suspended, and creates no jobs", seen.cron_job.metadata.generation);
            actions.report_once(Event::normal("SuspendedRayCronJob", message));
        }
        State::Waiting(next) => next.iter().for_each(|tick| actions.wake_by(*tick)),
        State::Due(due) => saved = saved.max(run(seen, &mut actions, due)),
    }
    actions
        .finish(saved.map(|tick| (RayCronJobStatus { last_schedule_time: Some(whole_seconds(tick)) }, Change::Major)))
}

/// Returns the tick once it has its job.
fn run(seen: &Observed, actions: &mut Actions, Due { tick, job, existing, missed }: &Due) -> Option<Timestamp> {
    let (owner, name) = (&seen.cron_job.metadata, &job.metadata.name);
    if let Some(first) = missed.first() {
        let count = if missed.len() < MOST_COUNTED { "" } else { "At least " }.to_owned() + &missed.len().to_string();
        let message = format!("{count} tick(s) since {first} were missed. Only the latest, at {tick}, gets a job");
        actions.warn("MissedSchedule", message);
    }
    match existing {
        Some(job) if job.is_controlled_by(owner) => {}
        Some(_) => actions.warn("MissedSchedule", format!("The tick at {tick} gets no job: the name {name} is taken")),
        None => return actions.create(draft(owner, job), "RayJob").is_none().then_some(*tick),
    }
    Some(*tick)
}

pub(crate) fn draft(cron_job: &Meta, job: &RayJob) -> Draft {
    let body = json!({"metadata": job.metadata, "spec": job.spec.value()});
    Draft::child(&Kind::RAY_JOB, &job.metadata.name, (&Kind::RAY_CRON_JOB, cron_job), body)
}
