//! What the reconciler would say of a workload if it were new. The webhook and `policy audit` ask here.

use std::sync::Arc;

use jiff::Timestamp;
use rayprism_api::object::Resource;
use rayprism_api::{
    Kind, Meta, Object, Phase, Pod, RayCluster, RayClusterPool, RayClusterSpec, RayCronJob, RayJob, RayService, keys,
    validate,
};

use crate::admission::authored_tags;
use crate::job::{self, Modes};
use crate::policy::{Admission, Policies};
use crate::{Config, World, cluster, cron, pool, service};

#[derive(Clone, Copy)]
pub struct DryRun<'a> {
    pub now: Timestamp,
    pub config: &'a Config,
    pub modes: &'a dyn Modes,
    pub policies: &'a dyn Policies,
}

impl DryRun<'_> {
    /// For a job that is being created, or changed from `old`.
    pub fn job_write(&self, old: Option<&RayJob>, new: &RayJob) -> Admission {
        let is_harmless = old.is_some_and(|old| is_unedited(old, new) || is_suspension(old, new));
        let mut admission = judge_write(
            &new.metadata,
            is_harmless,
            || self.job(new),
            old.map(|old| || self.job(old)),
        );
        admission
            .warnings
            .extend(old.and_then(|old| job::ignored_edit(old, &new.spec, self.modes)));
        admission
    }

    pub fn cluster_write(&self, old: Option<&RayCluster>, new: &RayCluster, owner: Option<Arc<RayJob>>) -> Admission {
        let spec = |cluster: &RayCluster| cluster.spec.parse::<RayClusterSpec>("spec").unwrap_or_default();
        let is_harmless = old.is_some_and(|old| {
            let (before, after) = (spec(old), spec(new));
            let is_same = cluster::authored_hash(old, &before) == cluster::authored_hash(new, &after);
            is_same || (after.suspend == Some(true) && before.suspend != Some(true))
        });
        let admit = |cluster| self.cluster(cluster, owner.clone());
        judge_write(
            &new.metadata,
            is_harmless,
            || admit(new),
            old.map(|old| move || admit(old)),
        )
    }

    pub fn pool_write(&self, old: Option<&RayClusterPool>, new: &RayClusterPool) -> Admission {
        let is_harmless = old.is_some_and(|old| old.spec == new.spec && old.metadata.labels == new.metadata.labels);
        judge_write(
            &new.metadata,
            is_harmless,
            || self.pool(new),
            old.map(|old| || self.pool(old)),
        )
    }

    pub fn service_write(&self, old: Option<&RayService>, new: &RayService) -> Admission {
        let is_harmless = old.is_some_and(|old| is_unedited(old, new) || is_suspension(old, new));
        judge_write(
            &new.metadata,
            is_harmless,
            || self.service(new),
            old.map(|old| || self.service(old)),
        )
    }

    pub fn cron_job_write(&self, old: Option<&RayCronJob>, new: &RayCronJob) -> Admission {
        let is_harmless = old.is_some_and(|old| is_unedited(old, new) || is_suspension(old, new));
        judge_write(
            &new.metadata,
            is_harmless,
            || self.cron_job(new),
            old.map(|old| || self.cron_job(old)),
        )
    }

    pub fn service(&self, service: &RayService) -> Admission {
        let Self {
            now, config, policies, ..
        } = *self;
        let service = RayService {
            metadata: as_new(&service.metadata),
            status: Default::default(),
            ..service.clone()
        };
        let sources = service::Sources {
            now,
            config,
            world: &OnlyJob(None),
            policies,
            reports: &Default::default(),
        };
        service::admit(&service::observe(&service, &service::Memory::default(), &sources))
    }

    /// What would be said of its next job.
    pub fn cron_job(&self, cron_job: &RayCronJob) -> Admission {
        let admission = match cron::next_job(cron_job, self.config, self.now) {
            Ok(job) => self.job(&job),
            Err(violations) => {
                return Admission {
                    refusal: Some(validate::describe(&violations)),
                    ..Default::default()
                };
            }
        };
        let is_off = "The operator's feature gate RayCronJob is off, so this creates no job";
        let waits = (!self.config.gates.cron_jobs)
            .then(|| is_off.to_owned())
            .or(admission.waits);
        Admission {
            refusal: admission.refusal.as_deref().map(cron::in_template),
            waits,
            ..admission
        }
    }

    pub fn pool(&self, pool: &RayClusterPool) -> Admission {
        let (
            Self {
                now, config, policies, ..
            },
            pool,
        ) = (
            *self,
            RayClusterPool {
                status: Default::default(),
                ..pool.clone()
            },
        );
        let sources = pool::Sources {
            now,
            config,
            world: &OnlyJob(None),
            policies,
            inspections: &Default::default(),
        };
        pool::admit(&pool::observe(&pool, &pool::Memory::default(), &sources))
    }

    pub fn job(&self, job: &RayJob) -> Admission {
        let Self {
            now,
            config,
            modes,
            policies,
        } = *self;
        let job = RayJob {
            metadata: as_new(&job.metadata),
            status: Default::default(),
            ..job.clone()
        };
        let sources = job::Sources {
            now,
            config,
            world: &OnlyJob(None),
            modes,
            policies,
            ray: None,
        };
        let (decision, memory) = job::decide(&job::observe(&job, &job::Memory::default(), sources));
        let status = decision.kubernetes.status.unwrap_or_default();
        let is_refused = status.phase == Phase::ValidationFailed;
        let refusal = is_refused.then(|| status.message.clone());
        let admission = Admission::new(refusal, &decision.kubernetes.effects, memory.findings());
        Admission {
            waits: Some(status.message).filter(|message| !is_refused && !message.is_empty()),
            ..admission
        }
    }

    /// `owner` is the job that the cluster's owner reference names.
    pub fn cluster(&self, cluster: &RayCluster, owner: Option<Arc<RayJob>>) -> Admission {
        let Self {
            now, config, policies, ..
        } = *self;
        let cluster = RayCluster {
            metadata: as_new(&cluster.metadata),
            status: Default::default(),
            ..cluster.clone()
        };
        let sources = cluster::Sources {
            now,
            config,
            world: &OnlyJob(owner),
            policies,
            new_token: &String::new,
        };
        cluster::admit(&cluster::observe(&cluster, &cluster::Memory::default(), &sources))
    }
}

fn is_unedited<Status: Default + PartialEq>(old: &Resource<Status>, new: &Resource<Status>) -> bool {
    old.spec == new.spec && authored_tags(&old.metadata) == authored_tags(&new.metadata)
}

fn is_suspension<Status: Default + PartialEq>(old: &Resource<Status>, new: &Resource<Status>) -> bool {
    new.spec.value()["suspend"] == true && old.spec.value()["suspend"] != true
}

/// Nothing may stand in the way of a deletion, a suspension, or what the operator and the autoscaler write.
fn judge_write(
    metadata: &Meta,
    is_harmless: bool,
    new: impl FnOnce() -> Admission,
    old: Option<impl FnOnce() -> Admission>,
) -> Admission {
    let is_ours = old.is_none()
        && metadata
            .controller()
            .is_some_and(|owner| owner.kind == Kind::RAY_JOB.kind);
    if is_harmless || is_ours || metadata.is_deleting() {
        return Admission::default();
    }
    let mut admission = new();
    // What was wrong before is no reason to refuse an edit that has nothing to do with it, or mends a part of it.
    let is_old_news = |old: Admission| {
        let (before, now) = (old.broken_rules(), admission.broken_rules());
        old.refusal == admission.refusal || (!now.is_empty() && now.is_subset(&before))
    };
    let was_so = admission.refusal.is_some() && old.is_some_and(|old| is_old_news(old()));
    let was_so = admission.refusal.take_if(|_| was_so);
    let waits = admission
        .waits
        .clone()
        .filter(|message| !admission.warnings.contains(message));
    admission.warnings.extend(was_so.into_iter().chain(waits));
    admission
}

fn as_new(metadata: &Meta) -> Meta {
    let mut metadata = Meta {
        creation_timestamp: None,
        ..metadata.clone()
    };
    metadata
        .annotations
        .edit(|all| [keys::ATTEMPT, keys::REFUSED_BY].map(|key| all.remove(key)));
    metadata
}

struct OnlyJob(Option<Arc<RayJob>>);

impl World for OnlyJob {
    fn job(&self, _namespace: &str, _name: &str) -> Option<Arc<RayJob>> {
        self.0.clone()
    }

    fn cluster(&self, _namespace: &str, _name: &str) -> Option<Arc<RayCluster>> {
        None
    }

    fn clusters(&self, _owner: &Meta) -> Vec<Arc<RayCluster>> {
        Vec::new()
    }

    fn pools(&self, _namespace: &str) -> Vec<Arc<RayClusterPool>> {
        Vec::new()
    }

    fn owned(&self, _kind: &Kind, _owner: &Meta) -> Vec<Arc<Object>> {
        Vec::new()
    }

    fn pods(&self, _owner: &Meta) -> Vec<Arc<Pod>> {
        Vec::new()
    }
}
