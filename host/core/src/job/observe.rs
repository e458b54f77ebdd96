//! All that a decision about a RayJob rests on.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::batch::v1::JobSpec;
use rayprism_api::guest::{EndingCause, Guest, Submitter};
use rayprism_api::pool::Taken;
use rayprism_api::{AttemptRecord, Kind, Object, ObjectRef, Pod, RayCluster, RayClusterPool, RayJob, RayJobSpec, keys};

use super::binding::ClusterBinding;
use super::pin::{self, KnownMode, Pinned};
use super::state::State;
use super::{Memory, Modes, RayView, Resolution};
use crate::admission::{Checked, authored_tags, check_job};
use crate::cron::is_tick_unsaved;
use crate::names::{content_hash, fingerprint, service_name};
use crate::policy::{Policies, Selection, deleted_refusers};
use crate::pool::{Member, members};
use crate::{Config, World, batch_job_has_ended};

/// Where an observation comes from.
#[derive(Clone, Copy)]
pub struct Sources<'a> {
    pub now: Timestamp,
    pub config: &'a Config,
    pub world: &'a dyn World,
    pub modes: &'a dyn Modes,
    pub policies: &'a dyn Policies,
    /// The latest answer to an earlier decision's [`super::RayTask`].
    pub ray: Option<&'a RayView>,
}

pub struct Observed<'a> {
    pub(super) now: Timestamp,
    pub(super) config: &'a Config,
    pub(super) job: &'a RayJob,
    pub(super) memory: &'a Memory,
    pub(super) ray: Option<&'a RayView>,
    pub(super) checked: Checked,
    pub(super) state: State,
    pub(super) stored_record: AttemptRecord,
    /// The same, adopted and pinned where the state has an attempt.
    pub(super) record: AttemptRecord,
    /// The attempt's guest. A job that ended under KubeRay has none.
    pub(super) guest: Option<Pinned>,
    /// The guest for a new attempt, where the state may start one.
    pub(super) next_guest: Option<Resolution>,
    pub(super) policies: Selection,
    /// The policies that refused the job as it stands, and have been deleted since.
    pub(super) deleted_refusers: Vec<String>,
    pub(super) cluster: ClusterBinding,
    /// Those that the job has taken from a pool, and that its status does not name.
    pub(super) unnamed_clusters: Vec<Arc<RayCluster>>,
    /// Those of the job's namespace, where the state may start an attempt.
    pub(super) pools: Vec<Pool>,
    /// The objects that the guest has had made.
    pub(super) objects: Vec<Child>,
    pub(super) service: Option<Arc<Object>>,
    pub(super) pod_groups: Vec<Arc<Object>>,
    authored_fingerprint: OnceCell<u64>,
}

pub(super) struct Pool {
    pub resource: Arc<RayClusterPool>,
    pub members: Vec<Member>,
}

pub(super) struct Child {
    pub object: Arc<Object>,
    /// Oldest first.
    pub pods: Vec<Arc<Pod>>,
}

impl Child {
    /// For a batch Job. A busy Job controller can take minutes to report what the Pods already show.
    pub fn has_ended(&self) -> bool {
        let completions = || self.object.field::<JobSpec>("spec").completions.unwrap_or(1).max(1);
        let have_succeeded = self.pods.iter().all(|pod| pod.status.phase == "Succeeded");
        (have_succeeded && self.pods.len() >= completions() as usize) || batch_job_has_ended(&self.object)
    }
}

pub fn observe<'a>(job: &'a RayJob, memory: &'a Memory, sources: Sources<'a>) -> Observed<'a> {
    let Sources {
        now,
        config,
        world,
        modes,
        policies,
        ray,
    } = sources;
    let checked = check_job(job, config);
    let stored_record = AttemptRecord::stored(job).unwrap_or_default();
    let state = match State::of(job, &checked.spec, &stored_record) {
        State::Pending if is_tick_unsaved(&job.metadata, world) => State::Unscheduled,
        state => state,
    };
    let is_recorded = stored_record.number > 0 && stored_record.is_current(job);
    // Once we have started the attempt, editing the selector does not move it.
    let is_selected = checked.spec.selected_cluster() == Some(&job.status.ray_cluster_name)
        || (is_recorded && stored_record.selected);
    let cluster = ClusterBinding::find(job, is_selected, world);

    let has_attempt = match state {
        State::Ending(EndingCause::Deletion) => is_recorded && job.status.phase.is_active(),
        State::Finished => is_recorded,
        State::Active | State::Ending(_) => true,
        State::Unscheduled | State::Pending | State::Refused | State::Suspended | State::Closed | State::Foreign => {
            false
        }
    };
    let mode = known_mode(memory, &cluster, &checked.spec);
    let mut record = if has_attempt && !is_recorded {
        pin::adopt(job, &mode, &stored_record)
    } else {
        stored_record.clone()
    };
    let guest = has_attempt.then(|| pin::resolve(job, &mut record, &mode, modes));
    let may_start = state.may_start() && checked.violations.is_empty();
    // Reading a kind starts its watch, so only a state that can use an object reads it.
    let group_kind = config
        .batch_scheduler
        .and_then(|scheduler| scheduler.pod_group_kind())
        .filter(|kind| {
            state == State::Active
                || (matches!(state, State::Ending(_) | State::Finished) && *kind == Kind::VOLCANO_GROUP)
        });
    let mut unnamed_clusters = world.clusters(&job.metadata);
    unnamed_clusters.retain(|it| it.metadata.name != job.status.ray_cluster_name && Taken::of(&it.metadata).is_some());
    let pools = if may_start && !checked.spec.suspend {
        world.pools(&job.metadata.namespace)
    } else {
        Vec::new()
    };
    let with_members = |resource: Arc<RayClusterPool>| Pool {
        members: members(&resource.metadata, world),
        resource,
    };
    Observed {
        unnamed_clusters,
        pools: pools
            .into_iter()
            .filter(|pool| !pool.metadata.is_deleting())
            .map(with_members)
            .collect(),
        next_guest: may_start.then(|| modes.current(job, &checked.spec.submission_mode)),
        policies: if may_start || has_attempt {
            policies.select(&job.metadata)
        } else {
            Selection::default()
        },
        deleted_refusers: deleted_refusers(&record.policy_refusal, policies, || authored_hash(job)),
        objects: match has_attempt || state == State::Ending(EndingCause::Deletion) {
            true => children(job, &record, guest.as_ref().and_then(Pinned::ready), world),
            false => Vec::new(),
        },
        service: cluster.owned().filter(|_| state == State::Active).and_then(|own| {
            // KubeRay and earlier releases make the job its owner.
            [&own.resource.metadata, &job.metadata]
                .into_iter()
                .find_map(|it| world.find_owned(&service_of(job), it))
        }),
        pod_groups: group_kind
            .map(|kind| world.owned(&kind, &job.metadata))
            .unwrap_or_default(),
        authored_fingerprint: OnceCell::new(),
        now,
        config,
        job,
        memory,
        ray,
        checked,
        state,
        stored_record,
        record,
        guest,
        cluster,
    }
}

/// What this process has seen, or else the label on the job's cluster, or else the spec.
fn known_mode<'a>(memory: &'a Memory, cluster: &'a ClusterBinding, spec: &'a RayJobSpec) -> KnownMode<'a> {
    let labelled = cluster
        .owned()
        .and_then(|own| own.resource.metadata.label(keys::SUBMISSION_MODE));
    let name = memory
        .mode
        .as_deref()
        .or(labelled.filter(|mode| !mode.is_empty()))
        .unwrap_or(&spec.submission_mode);
    KnownMode {
        name,
        is_remembered: memory.mode.is_some(),
    }
}

/// The record cannot add any kind, or its author could make the operator watch it.
fn children(job: &RayJob, record: &AttemptRecord, guest: Option<&dyn Guest>, world: &dyn World) -> Vec<Child> {
    let recorded = record.objects.iter().map(|object| object.kind.clone());
    let harmless = recorded.filter(|kind| [Kind::CONFIG_MAP, Kind::SERVICE].contains(kind));
    let kinds: BTreeSet<_> = guest
        .into_iter()
        .flat_map(Guest::kinds)
        .chain(harmless)
        .chain([Kind::JOB])
        .collect();
    let owned = kinds.iter().flat_map(|kind| world.owned(kind, &job.metadata));
    let is_guests = |it: &Arc<Object>| it.metadata.is_controlled_by(&job.metadata) && it.reference() != service_of(job);
    let with_pods = |object: Arc<Object>| {
        let mut pods = world.pods(&object.metadata);
        pods.sort_by_key(|pod| pod.metadata.creation_timestamp.clone());
        Child { object, pods }
    };
    owned.filter(is_guests).map(with_pods).collect()
}

/// A hash of all that a job's author writes, which is the same in every process.
pub(super) fn authored_hash(job: &RayJob) -> String {
    content_hash(&serde_json::json!([job.spec, authored_tags(&job.metadata)]))
}

/// A name for the dashboard that stays the same from one attempt to the next.
pub(super) fn service_of(job: &RayJob) -> ObjectRef {
    Kind::SERVICE.named(&job.metadata.namespace, &service_name(&job.metadata.name, "-head-svc"))
}

impl Observed<'_> {
    pub(super) fn spec(&self) -> &RayJobSpec {
        &self.checked.spec
    }

    /// Changes with anything that the job's author writes.
    pub(super) fn authored_fingerprint(&self) -> u64 {
        *self
            .authored_fingerprint
            .get_or_init(|| fingerprint(&(&self.job.spec, authored_tags(&self.job.metadata))))
    }

    pub(super) fn ready_guest(&self) -> Option<&dyn Guest> {
        self.guest.as_ref()?.ready()
    }

    /// A guest that is not at hand may use any.
    pub(super) fn may_submit_by(&self, submitter: Submitter) -> bool {
        self.ready_guest()
            .is_none_or(|guest| guest.descriptor().submitters.contains(&submitter))
    }

    pub(super) fn batch_jobs(&self) -> impl Iterator<Item = &Child> {
        self.objects.iter().filter(|child| child.object.kind == Kind::JOB)
    }
}
