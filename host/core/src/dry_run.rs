//! What the reconciler would say of a workload if it were new. The webhook and `policy audit` ask here.

use std::sync::Arc;

use jiff::Timestamp;
use rayprism_api::object::Resource;
use rayprism_api::supervision::Lookup;
use rayprism_api::{
    Kind, Meta, Object, Phase, Pod, RayCluster, RayClusterPool, RayClusterSpec, RayCronJob, RayJob, RayService, keys,
    validate,
};

use crate::admission::authored_tags;
use crate::cause::Cause;
use crate::config::Config;
use crate::job::{self, Modes};
use crate::lookups::{LookUp, LookupResult};
use crate::policy::{Admission, Policies};
use crate::world::World;
use crate::{cluster, cron, pool, service};

#[derive(Clone, Copy)]
pub struct DryRun<'a> {
    pub now: Timestamp,
    pub config: &'a Config,
    pub modes: &'a dyn Modes,
    pub policies: &'a dyn Policies,
    /// Makes the lookups of validations, and of a mode's first plan.
    pub look_up: LookUp<'a>,
}

/// Each of these judges a write to the API server: the creation of `new`, or its update from `old`. No suspension is
/// refused, and nor is an update that leaves alone all that the resource's author writes.
impl DryRun<'_> {
    pub fn job_write(&self, old: Option<&RayJob>, new: &RayJob) -> Admission {
        let mut admission = judge_write(old, new, is_unedited_or_suspension, |job| self.job(job));
        if let Some(old) = old {
            admission
                .warnings
                .extend(job::ignored_edit_warning(old, &new.spec, self.modes));
        }
        admission
    }

    /// `owner` is the job that the cluster's owner reference names.
    pub fn cluster_write(&self, old: Option<&RayCluster>, new: &RayCluster, owner: Option<Arc<RayJob>>) -> Admission {
        judge_write(old, new, is_scaling_or_suspension, |cluster| {
            self.cluster(cluster, owner.clone())
        })
    }

    pub fn pool_write(&self, old: Option<&RayClusterPool>, new: &RayClusterPool) -> Admission {
        let is_unedited = |old: &RayClusterPool, new: &RayClusterPool| {
            old.spec == new.spec && old.metadata.labels == new.metadata.labels
        };
        judge_write(old, new, is_unedited, |pool| self.pool(pool))
    }

    pub fn service_write(&self, old: Option<&RayService>, new: &RayService) -> Admission {
        judge_write(old, new, is_unedited_or_suspension, |service| self.service(service))
    }

    pub fn cron_job_write(&self, old: Option<&RayCronJob>, new: &RayCronJob) -> Admission {
        judge_write(old, new, is_unedited_or_suspension, |cron_job| self.cron_job(cron_job))
    }
}

/// Each of these judges a resource as if it had just been created.
impl DryRun<'_> {
    /// Runs one whole decision, in a world with no other object. If the job fails validation, the message in its status
    /// is the refusal. Otherwise that message is what it would wait for.
    pub fn job(&self, job: &RayJob) -> Admission {
        let Self {
            now,
            config,
            modes,
            policies,
            ..
        } = *self;
        let job = as_new(job);
        let sources = job::Sources {
            now,
            config,
            world: &self.world(None),
            modes,
            policies,
            ray: None,
        };
        let (decision, memory) = job::decide(&job::observe(&job, &job::Memory::for_preview(), sources));

        let status = decision.kubernetes.status.unwrap_or_default();
        let message = Cause::from_optional_status(&status.message).map(|cause| cause.message);
        let effects = &decision.kubernetes.effects;
        if status.phase == Phase::ValidationFailed {
            Admission::new(message, effects, memory.policy_failures())
        } else {
            Admission {
                waits: message,
                ..Admission::new(None, effects, memory.policy_failures())
            }
        }
    }

    /// `owner` is the job that the cluster's owner reference names.
    pub fn cluster(&self, cluster: &RayCluster, owner: Option<Arc<RayJob>>) -> Admission {
        let Self {
            now, config, policies, ..
        } = *self;
        let sources = cluster::Sources {
            now,
            config,
            world: &self.world(owner),
            policies,
            new_token: &String::new,
        };
        cluster::admit(&cluster::observe(
            &as_new(cluster),
            &cluster::Memory::default(),
            &sources,
        ))
    }

    pub fn pool(&self, pool: &RayClusterPool) -> Admission {
        let Self {
            now, config, policies, ..
        } = *self;
        let pool = RayClusterPool {
            status: Default::default(),
            ..pool.clone()
        };
        let sources = pool::Sources {
            now,
            config,
            world: &self.world(None),
            policies,
            inspections: &Default::default(),
        };
        pool::admit(&pool::observe(&pool, &pool::Memory::default(), &sources))
    }

    pub fn service(&self, service: &RayService) -> Admission {
        let Self {
            now, config, policies, ..
        } = *self;
        let sources = service::Sources {
            now,
            config,
            world: &self.world(None),
            policies,
            reports: &Default::default(),
        };
        service::admit(&service::observe(
            &as_new(service),
            &service::Memory::default(),
            &sources,
        ))
    }

    /// A RayCronJob is judged by its next job.
    pub fn cron_job(&self, cron_job: &RayCronJob) -> Admission {
        let mut admission = match cron::next_job(cron_job, self.config, self.now) {
            Ok(job) => self.job(&job),
            Err(violations) => {
                return Admission {
                    refusal: Some(validate::describe(&violations)),
                    ..Admission::default()
                };
            }
        };
        admission.refusal = admission.refusal.as_deref().map(cron::in_template);
        if !self.config.gates.cron_jobs {
            admission.waits = Some("The operator's feature gate RayCronJob is off, so this creates no job".to_owned());
        }
        admission
    }

    fn world(&self, job: Option<Arc<RayJob>>) -> OnlyJob<'_> {
        OnlyJob {
            job,
            look_up: self.look_up,
        }
    }
}

fn is_unedited_or_suspension<Status: Default + PartialEq>(old: &Resource<Status>, new: &Resource<Status>) -> bool {
    let is_unedited = old.spec == new.spec && authored_tags(&old.metadata) == authored_tags(&new.metadata);
    is_unedited || (new.spec.value()["suspend"] == true && old.spec.value()["suspend"] != true)
}

/// Returns whether the update suspends the cluster, or changes only what autoscalers and queues change. A new
/// `replicas` counts as such a change only under autoscaling.
fn is_scaling_or_suspension(old: &RayCluster, new: &RayCluster) -> bool {
    let old_spec: RayClusterSpec = old.spec.parse("spec").unwrap_or_default();
    let new_spec: RayClusterSpec = new.spec.parse("spec").unwrap_or_default();
    let is_scaling = cluster::authored_hash(old, &old_spec) == cluster::authored_hash(new, &new_spec);
    is_scaling || (new_spec.suspend == Some(true) && old_spec.suspend != Some(true))
}

/// Returns what `judge` says of `new`, with what it would wait for among the warnings. `old` is `None` for a creation.
///
/// These pass unjudged: a resource that is being deleted, an update that `is_harmless`, and a new resource whose
/// controller is a RayJob. The refusal of an update becomes a warning if `old` was already as wrong.
fn judge_write<Status: Default + PartialEq>(
    old: Option<&Resource<Status>>,
    new: &Resource<Status>,
    is_harmless: impl Fn(&Resource<Status>, &Resource<Status>) -> bool,
    judge: impl Fn(&Resource<Status>) -> Admission,
) -> Admission {
    let is_exempt = match old {
        Some(old) => is_harmless(old, new),
        None => new
            .metadata
            .controller()
            .is_some_and(|owner| owner.kind == Kind::RAY_JOB.kind),
    };
    if is_exempt || new.metadata.is_deleting() {
        return Admission::default();
    }
    let mut admission = judge(new);
    let wait = admission
        .waits
        .clone()
        .filter(|message| !admission.warnings.contains(message));
    if admission.refusal.is_some()
        && let Some(old) = old
        && breaks_no_further_rule(&judge(old), &admission)
    {
        let refusal = admission.refusal.take();
        admission.warnings.extend(refusal);
    }
    admission.warnings.extend(wait);
    admission
}

/// Returns whether the refusal is the same as before, or the policies' violations are all among the earlier ones.
///
/// What was wrong before is no reason to refuse an edit that has nothing to do with it, or that mends a part of it.
fn breaks_no_further_rule(before: &Admission, after: &Admission) -> bool {
    let broken = after.broken_rules();
    before.refusal == after.refusal || (!broken.is_empty() && broken.is_subset(&before.broken_rules()))
}

/// Returns the resource without its status, its creation time, its records and its stored denial.
fn as_new<Status: Default + PartialEq + Clone>(resource: &Resource<Status>) -> Resource<Status> {
    let mut new = Resource {
        status: Status::default(),
        ..resource.clone()
    };
    new.metadata.creation_timestamp = None;
    new.metadata.annotations.edit(|annotations| {
        annotations.remove(keys::ATTEMPT);
        annotations.remove(keys::SUPERVISION);
        annotations.remove(keys::REFUSED_BY);
    });
    new
}

/// A world in which there is at most one job, and nothing else but what guests look up.
struct OnlyJob<'a> {
    job: Option<Arc<RayJob>>,
    look_up: LookUp<'a>,
}

impl World for OnlyJob<'_> {
    fn look_up(&self, lookup: &Lookup) -> LookupResult {
        (self.look_up)(lookup)
    }

    fn job(&self, _namespace: &str, _name: &str) -> Option<Arc<RayJob>> {
        self.job.clone()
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
