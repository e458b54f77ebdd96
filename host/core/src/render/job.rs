//! Rendering a RayJob, and the first job of a RayCronJob.

use std::sync::Arc;

use rayprism_api::condition::MODE_HEALTHY;
use rayprism_api::pool::{ColdCause, ColdStart};
use rayprism_api::{AttemptRecord, Json, Phase, RayCronJob, RayJob, RayJobStatus, validate};

use super::rendering::{Refused, RenderedPool, Rendering};
use super::stand_in::{MAX_RECONCILES, NOW, StandIn, as_admitted, stored, without_field};
use crate::admission::check_job;
use crate::cause::Cause;
use crate::config::Config;
use crate::cron;
use crate::job::{Answer, Memory, Modes, RayTask, RayView, Resolution, Sources, decide, observe};
use crate::lookups::LookUp;
use crate::policy::Policies;

/// Renders a job up to its submission. The objects are those of a cold start, whatever `pools` there are.
pub fn job(
    job: &RayJob,
    config: &Config,
    modes: &dyn Modes,
    policies: &dyn Policies,
    pools: &[RenderedPool],
    look_up: LookUp,
) -> Result<Rendering, Refused> {
    let mut job = job.clone();
    job.metadata = stored(&job.metadata);
    let spec = check_job(&job, config).spec;
    if spec.suspend && !spec.can_be_suspended() {
        // A suspension that is not allowed stays, so that validation reports it.
        job.spec = without_field(&job.spec, "managedBy");
    } else if spec.suspend || spec.managed_by.is_some() {
        job.spec = as_admitted(&job.spec);
    }
    check_mode_exists(&job, &spec.submission_mode, modes)?;

    let mut stand_in = StandIn::new(config, policies, look_up);
    for rendered in pools {
        stand_in.pools.push(rendered.pool.clone());
        stand_in.pooled_clusters.push(rendered.cluster.clone());
    }
    if let Some(name) = spec.selected_cluster() {
        stand_in.assume_cluster(name, &job.metadata.namespace);
    }
    let memory = reconcile_until_settled(&mut job, &mut stand_in, modes)?;

    let mut rendering = stand_in.finish(memory.mutations(), memory.policy_failures());
    rendering.pool = pool_to_take_from(&job);
    Ok(rendering)
}

/// Renders a cron job's first job, and then the objects of that job.
pub fn cron_job(
    cron_job: &RayCronJob,
    config: &Config,
    modes: &dyn Modes,
    policies: &dyn Policies,
    pools: &[RenderedPool],
    look_up: LookUp,
) -> Result<Rendering, Refused> {
    let mut cron_job = cron_job.clone();
    cron_job.metadata = stored(&cron_job.metadata);
    let first_job = cron::next_job(&cron_job, config, NOW);
    let mut first_job = first_job.map_err(|violations| Refused(validate::describe(&violations)))?;
    let draft = cron::draft(&cron_job, &first_job);
    first_job.spec = Json::of(&draft.body["spec"]);

    let rendering = job(&first_job, config, modes, policies, pools, look_up);
    let mut rendering = rendering.map_err(|Refused(cause)| Refused(cron::in_template(&cause)))?;
    rendering.objects.insert(0, draft.body);
    Ok(rendering)
}

fn check_mode_exists(job: &RayJob, mode: &str, modes: &dyn Modes) -> Result<(), Refused> {
    let Resolution::Unknown { known } = modes.current(job, mode) else {
        return Ok(());
    };
    let remedy = format!(
        "the modes are {}, and a SubmissionMode or --module adds one",
        known.join(", ")
    );
    Err(Refused(format!(
        "spec.submissionMode: there is no mode {mode}; {remedy}"
    )))
}

/// Runs the job's controller until a reconcile changes nothing or the job has ended, at most `MAX_RECONCILES` times.
/// The effects go to `stand_in`, and the status to `job`. Fails if the job, its cluster or its mode is at fault, or a
/// policy holds it.
fn reconcile_until_settled(job: &mut RayJob, stand_in: &mut StandIn, modes: &dyn Modes) -> Result<Memory, Refused> {
    let mut memory = Memory::for_preview();
    let mut ray_view = None;
    for _ in 0..MAX_RECONCILES {
        stand_in.job = Some(Arc::new(job.clone()));
        let sources = Sources {
            now: NOW,
            config: stand_in.config,
            world: &*stand_in,
            modes,
            policies: stand_in.policies,
            ray: ray_view.as_ref(),
        };
        let (decision, next_memory) = decide(&observe(job, &memory, sources));
        memory = next_memory;

        let next_view = decision.ray.as_ref().map(view_without_job);
        let writes = decision.kubernetes.writes_objects() || decision.kubernetes.status.is_some();
        let is_settled = !writes && next_view == ray_view;
        ray_view = next_view;
        if let Some((request, _)) = decision.ray.and_then(|task| task.submit) {
            stand_in.rendering.submission = Some(request);
        }
        for effect in decision.kubernetes.effects {
            stand_in.perform(effect, &mut job.metadata)?;
        }
        if let Some(status) = decision.kubernetes.status {
            job.status = status;
        }

        if job.status.phase == Phase::ValidationFailed || has_faulty_mode(&job.status) {
            return Err(Refused(Cause::from_status(&job.status.message).message));
        }
        if is_settled || job.status.phase.is_final() {
            break;
        }
    }
    Ok(memory)
}

/// Answers as a Ray that runs, and has not been given the job.
fn view_without_job(task: &RayTask) -> RayView {
    let answer = Answer::Given {
        session: "<session>".to_owned(),
        job: None,
    };
    RayView::new(task, answer, NOW)
}

fn has_faulty_mode(status: &RayJobStatus) -> bool {
    status.conditions.get(MODE_HEALTHY).is_some() && !status.conditions.is_true(MODE_HEALTHY)
}

/// Returns the pool that would serve the job, or why none would. It is `None` if the job has met no pool.
fn pool_to_take_from(job: &RayJob) -> Option<Result<String, ColdStart>> {
    let cold_start = AttemptRecord::stored(job)?.cold_start?;
    // No cluster here is ever warmed up, so a pool that matches has none ready.
    if cold_start.cause == ColdCause::NoneReady.to_string() {
        Some(Ok(cold_start.pool))
    } else {
        Some(Err(cold_start))
    }
}
