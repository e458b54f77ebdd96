//! Everything that a manifest leads to, found by running the controllers against a stand-in for Kubernetes in which
//! every Pod is ready at once.

mod stand_in;

use std::sync::Arc;

use jiff::Timestamp;
use rayprism_api::condition::MODE_HEALTHY;
use rayprism_api::guest::Event;
use rayprism_api::policy::Mutation;
use rayprism_api::pool::{ColdCause, ColdStart};
use rayprism_api::service::ApplicationStatus;
use rayprism_api::{
    AttemptRecord, Json, Kind, Meta, Phase, RayCluster, RayClusterPool, RayCronJob, RayJob, RayService, validate,
};
use serde_json::{Value, json};
use stand_in::StandIn;

use crate::admission::check_job;
use crate::job::{self, Answer, Modes, RayView, Resolution};
use crate::policy::{Finding, Policies};
use crate::service::{self, ServeReport, ServeState, ServeTask};
use crate::{Config, Effect};

/// Enough for the largest valid cluster, which takes a reconcile for every 250 Pods.
const MAX_RECONCILES: usize = 64;
/// From the finalizer to the route, with two to spare.
const SERVICE_RECONCILES: usize = 10;

#[derive(Debug, Default)]
pub struct Rendering {
    pub objects: Vec<Value>,
    /// What the operator itself would post to Ray.
    pub submission: Option<Json>,
    pub warnings: Vec<Event>,
    /// What policies have changed.
    pub mutations: Vec<Mutation>,
    /// What the operator would report only in a policy's status: an audit, or a fault that is ignored.
    pub audited: Vec<Finding>,
    /// For a job beside pools: the one whose cluster it would take, or why there is none.
    pub pool: Option<Result<String, ColdStart>>,
}

/// A pool, and one of its clusters.
#[derive(Clone)]
pub struct RenderedPool(Arc<RayClusterPool>, Arc<RayCluster>);

/// Why the operator would refuse a manifest.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refused(pub String);

/// The objects are those of a cold start, whatever `pools` there are.
pub fn job(
    job: &RayJob,
    config: &Config,
    modes: &dyn Modes,
    policies: &dyn Policies,
    pools: &[RenderedPool],
) -> Result<Rendering, Refused> {
    let mut job = RayJob {
        metadata: stored(&job.metadata),
        ..job.clone()
    };
    let stand_in = StandIn {
        pools,
        ..StandIn::new(config, policies)
    };
    let spec = check_job(&job, config).spec;
    // Show what the job leads to once it is admitted, and to whoever manages it.
    if (spec.suspend && spec.can_be_suspended()) || spec.managed_by.is_some() {
        let mut admitted = job.spec.value();
        json_patch::merge(&mut admitted, &json!({"suspend": null, "managedBy": null}));
        job.spec = Json::of(&admitted);
    }
    if let Resolution::Unknown { known } = modes.current(&job, &spec.submission_mode) {
        let (mode, known) = (&spec.submission_mode, known.join(", "));
        let remedy = format!("the modes are {known}, and a SubmissionMode or --module adds one");
        return Err(Refused(format!(
            "spec.submissionMode: there is no mode {mode}; {remedy}"
        )));
    }
    if let Some(name) = spec.selected_cluster() {
        stand_in.assume_cluster(name, &job.metadata.namespace);
    }
    let (mut memory, mut view) = (job::Memory::default(), None);
    for _ in 0..MAX_RECONCILES {
        stand_in.job.replace(Some(Arc::new(job.clone())));
        let sources = job::Sources {
            now: Timestamp::UNIX_EPOCH,
            config,
            world: &stand_in,
            modes,
            policies,
            ray: view.as_ref(),
        };
        let decision;
        (decision, memory) = job::decide(&job::observe(&job, &memory, sources));
        let fresh = decision.ray.as_ref().map(unsubmitted);
        let is_settled = !decision.kubernetes.writes_objects() && decision.kubernetes.status.is_none() && fresh == view;
        view = fresh;
        if let Some((request, _)) = decision.ray.and_then(|task| task.submit) {
            stand_in.rendering.borrow_mut().submission = Some(request);
        }
        for effect in decision.kubernetes.effects {
            stand_in.perform(effect, &mut job.metadata)?;
        }
        job.status = decision.kubernetes.status.unwrap_or(job.status);
        let is_faulty =
            job.status.conditions.get(MODE_HEALTHY).is_some() && !job.status.conditions.is_true(MODE_HEALTHY);
        if job.status.phase == Phase::ValidationFailed || is_faulty {
            return Err(Refused(job.status.message));
        } else if is_settled || job.status.phase.is_final() {
            break;
        }
    }
    stand_in.note(memory.mutations(), memory.findings());
    // No cluster here is ever warmed up, so a pool that matches has none ready.
    let would_take = |cold: ColdStart| match cold.cause == ColdCause::NoneReady.to_string() {
        true => Ok(cold.pool),
        false => Err(cold),
    };
    let pool = AttemptRecord::stored(&job)
        .and_then(|record| record.cold_start)
        .map(would_take);
    Ok(Rendering {
        pool,
        ..stand_in.rendering.take()
    })
}

/// The objects are those of one of its clusters.
pub fn pool(
    pool: &RayClusterPool,
    config: &Config,
    policies: &dyn Policies,
) -> Result<(Rendering, RenderedPool), Refused> {
    let (now, stand_in) = (Timestamp::UNIX_EPOCH, StandIn::new(config, policies));
    let mut pool = RayClusterPool {
        metadata: stored(&pool.metadata),
        ..pool.clone()
    };
    let mut spec = pool.spec.value();
    spec["replicas"]
        .as_i64()
        .filter(|replicas| *replicas == 0)
        .inspect(|_| spec["replicas"] = json!(1));
    pool.spec = Json::of(&spec);
    let sources = crate::pool::Sources {
        now,
        config,
        world: &stand_in,
        policies,
        inspections: &Default::default(),
    };
    let (decision, memory) =
        crate::pool::decide(&crate::pool::observe(&pool, &crate::pool::Memory::offline(), &sources));
    let (mut effects, pool) = (decision.kubernetes.effects, Arc::new(pool));
    effects.truncate(
        effects
            .iter()
            .position(|effect| effect.written().is_some())
            .map_or(usize::MAX, |first| first + 1),
    );
    stand_in.own_pool.replace(Some(pool.clone()));
    effects
        .into_iter()
        .try_for_each(|effect| stand_in.perform(effect, &mut Meta::default()))?;
    stand_in.note(memory.mutations(), memory.findings());
    let mut rendering = stand_in.rendering.take();
    match stand_in.cluster.take() {
        Some(cluster) => Ok((rendering, RenderedPool(pool, cluster))),
        None => Err(Refused(
            rendering
                .warnings
                .pop()
                .map(|warning| warning.message)
                .unwrap_or_default(),
        )),
    }
}

/// The objects are its first job, and those of that job.
pub fn cron_job(
    cron_job: &RayCronJob,
    config: &Config,
    modes: &dyn Modes,
    policies: &dyn Policies,
    pools: &[RenderedPool],
) -> Result<Rendering, Refused> {
    let cron_job = RayCronJob {
        metadata: stored(&cron_job.metadata),
        ..cron_job.clone()
    };
    let next = crate::cron::next_job(&cron_job, config, Timestamp::UNIX_EPOCH)
        .map_err(|all| Refused(validate::describe(&all)))?;
    let draft = crate::cron::draft(&cron_job, &next);
    let next = RayJob {
        spec: Json::of(&draft.body["spec"]),
        ..next
    };
    let rendered = job(&next, config, modes, policies, pools);
    let mut rendering = rendered.map_err(|Refused(cause)| Refused(crate::cron::in_template(&cause)))?;
    rendering.objects.insert(0, draft.body);
    Ok(rendering)
}

/// The objects are those that it has once its first cluster serves.
pub fn service(service: &RayService, config: &Config, policies: &dyn Policies) -> Result<Rendering, Refused> {
    let (stand_in, mut spec) = (StandIn::new(config, policies), service.spec.value());
    json_patch::merge(&mut spec, &json!({"suspend": null, "managedBy": null}));
    let mut service = RayService {
        metadata: stored(&service.metadata),
        spec: Json::of(&spec),
        ..service.clone()
    };
    let (mut memory, mut reports) = (service::Memory::default(), service::ServeReports::new());
    for _ in 0..SERVICE_RECONCILES {
        stand_in.service.replace(Some(Arc::new(service.clone())));
        let sources = service::Sources {
            now: Timestamp::UNIX_EPOCH,
            config,
            world: &stand_in,
            policies,
            reports: &reports,
        };
        let decision;
        (decision, memory) = service::decide(&service::observe(&service, &memory, &sources));
        reports = decision
            .tasks
            .into_iter()
            .map(|(head, task)| (head, serving(task)))
            .collect();
        for effect in decision.kubernetes.effects {
            match effect {
                Effect::Event(event) if event.reason.starts_with("InvalidRayService") => {
                    return Err(Refused(event.message));
                }
                Effect::Patch(draft) if draft.target.kind != Kind::RAY_SERVICE => {}
                effect => stand_in.perform(effect, &mut service.metadata)?,
            }
        }
        service.status = decision.kubernetes.status.unwrap_or(service.status);
    }
    stand_in.note(memory.mutations(), memory.findings());
    Ok(stand_in.rendering.take())
}

fn serving(task: ServeTask) -> ServeReport {
    let running = ApplicationStatus {
        status: "RUNNING".to_owned(),
        ..Default::default()
    };
    let serve = Some(Ok(ServeState {
        applications: [(String::new(), running)].into(),
        deployed: None,
    }));
    ServeReport {
        serve,
        accepted: task.config,
        refused: None,
        is_proxy_healthy: Some(true),
    }
}

pub fn cluster(cluster: &RayCluster, config: &Config, policies: &dyn Policies) -> Result<Rendering, Refused> {
    let stand_in = StandIn::new(config, policies);
    let memory = stand_in.run_cluster(
        RayCluster {
            metadata: stored(&cluster.metadata),
            ..cluster.clone()
        },
        policies,
    )?;
    stand_in.note(memory.mutations(), memory.findings());
    Ok(stand_in.rendering.take())
}

/// As the API server would complete it. The UID comes from the name, so the output is the same each time.
pub fn stored(metadata: &Meta) -> Meta {
    let namespace = if metadata.namespace.is_empty() {
        "default"
    } else {
        &metadata.namespace
    };
    let uid = format!("uid-of-{}", metadata.name);
    Meta {
        namespace: namespace.to_owned(),
        uid,
        resource_version: "1".to_owned(),
        generation: 1,
        ..metadata.clone()
    }
}

fn unsubmitted(task: &job::RayTask) -> RayView {
    let answer = Answer::Given {
        session: "<session>".to_owned(),
        job: None,
    };
    RayView::new(task, answer, Timestamp::UNIX_EPOCH)
}
