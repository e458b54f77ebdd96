//! All that a decision about a RayJob rests on.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::batch::v1::JobSpec;
use rayprism_api::guest::{EndingCause, Guest, Submitter};
use rayprism_api::planned::PlannedBy;
use rayprism_api::pool::Taken;
use rayprism_api::supervision::{RecordedCall, SupervisionRecord, mode_of_key};
use rayprism_api::{AttemptRecord, Kind, Object, ObjectRef, Pod, RayCluster, RayClusterPool, RayJob, RayJobSpec, keys};
use serde_json::json;

use super::binding::ClusterBinding;
use super::memory::Memory;
use super::modes::{Modes, Resolution};
use super::pin::{self, KnownMode, Pinned};
use super::ray::RayView;
use super::retry_patch;
use super::state::State;
use crate::admission::{CheckedJob, authored_tags, check_job};
use crate::config::Config;
use crate::cron::is_tick_unsaved;
use crate::live_cluster::LiveCluster;
use crate::names::{content_hash, service_name};
use crate::policy::{Gate, Policies, Selection};
use crate::pool::{Member, members};
use crate::supervision::Stored;
use crate::world::{World, batch_job_has_ended};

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
    /// Only lookups and supervisors read this, since what they need is known only once their guests have answered.
    pub(super) world: &'a dyn World,
    pub(super) job: &'a RayJob,
    pub(super) memory: &'a Memory,
    pub(super) modes: &'a dyn Modes,
    pub(super) ray: Option<&'a RayView>,
    /// The job's parsed spec, with the cluster as retries have patched it, and what the host's own rules make of it.
    pub(super) checked: CheckedJob,
    pub(super) state: State,
    /// The record as the job's annotation has it.
    pub(super) stored_record: AttemptRecord,
    /// The record as it should be. An attempt that lacks one is adopted, and one that lacks a revision is pinned.
    pub(super) record: AttemptRecord,
    pub(super) supervision: Stored,
    /// The attempt's guest, if there is an attempt. A job that ended under KubeRay has none.
    pub(super) guest: Option<Pinned>,
    /// The guest for a new attempt, if the state may start one and the job is valid.
    pub(super) next_guest: Option<Resolution>,
    /// The guests of the modes that have a call under way.
    pub(super) callers: BTreeMap<String, Arc<dyn Guest>>,
    pub(super) gate: Gate<'a>,
    pub(super) cluster: ClusterBinding,
    /// The clusters that the job has taken from a pool, and that its status does not name.
    pub(super) unnamed_clusters: Vec<Arc<RayCluster>>,
    /// The pools of the job's namespace, if an attempt may start.
    pub(super) pools: Vec<Pool>,
    /// The objects that the guest has had made.
    pub(super) objects: Vec<Child>,
    /// The job's own Service for its dashboard.
    pub(super) service: Option<Arc<Object>>,
    pub(super) pod_groups: Vec<Arc<Object>>,
}

pub(super) struct Pool {
    pub resource: Arc<RayClusterPool>,
    pub members: Vec<Member>,
}

/// One of a guest's objects.
pub(super) struct Child {
    pub object: Arc<Object>,
    /// Oldest first.
    pub pods: Vec<Arc<Pod>>,
}

impl Child {
    /// Returns whether this batch Job has ended, by its status or because all the Pods that it needs have succeeded. A
    /// busy Job controller can take minutes to report what the Pods show.
    pub fn has_ended(&self) -> bool {
        let completions = || self.object.field::<JobSpec>("spec").completions.unwrap_or(1).max(1);
        let have_all_succeeded = self.pods.iter().all(|pod| pod.status.phase == "Succeeded");
        (have_all_succeeded && self.pods.len() >= completions() as usize) || batch_job_has_ended(&self.object)
    }
}

/// Gathers what a decision needs: the job's state, record, guests, policies, cluster and other objects. An attempt that
/// lacks a current record gets one here, which the decision then saves.
///
/// Reading a kind from the world starts its watch, so most kinds are read only in the states that can use them.
pub fn observe<'a>(job: &'a RayJob, memory: &'a Memory, sources: Sources<'a>) -> Observed<'a> {
    let Sources {
        now,
        config,
        world,
        modes,
        policies,
        ray,
    } = sources;
    let mut checked = check_job(job, config);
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

    let has_attempt = has_attempt(job, state, is_recorded);
    let mut record = stored_record.clone();
    let mut guest = None;
    if has_attempt {
        let mode = known_mode(memory, &cluster, &checked.spec);
        if !is_recorded {
            record = pin::adopt(job, &mode, &stored_record);
        }
        guest = Some(pin::resolve(job, &mut record, &mode, modes));
    }
    let objects = if has_attempt || state == State::Ending(EndingCause::Deletion) {
        children(job, &record, guest.as_ref().and_then(Pinned::ready), world)
    } else {
        Vec::new()
    };

    let may_start = state.may_start() && checked.violations.is_empty();
    let selection = match state {
        State::Unscheduled | State::Closed | State::Foreign => Selection::default(),
        _ => policies.select(&job.metadata),
    };
    let supervision = Stored::read(&job.metadata, &memory.supervision, world);
    // A free retry leaves no trace in the status, so a record that was wiped or edited may count too few attempts.
    if state == State::Active {
        record.number = record.number.max(supervision.record.last_attempt());
    }
    let patched_attempt = if state.may_start() { u32::MAX } else { record.number };
    retry_patch::apply(job, &mut checked.spec, &supervision.record, patched_attempt);
    Observed {
        callers: callers(job, &supervision.record, (&record.mode, guest.as_ref()), modes),
        next_guest: may_start.then(|| modes.current(job, &checked.spec.submission_mode)),
        gate: Gate::new(
            now,
            config,
            world,
            policies,
            selection,
            record.policy_refusal.clone(),
            || authored_hash(job),
        ),
        unnamed_clusters: unnamed_clusters(job, world),
        pools: if may_start && !checked.spec.suspend {
            pools(job, world)
        } else {
            Vec::new()
        },
        service: if state == State::Active {
            own_service(job, &cluster, world)
        } else {
            None
        },
        pod_groups: pod_groups(job, state, config, world),
        now,
        config,
        world,
        job,
        memory,
        modes,
        ray,
        checked,
        state,
        stored_record,
        record,
        supervision,
        guest,
        cluster,
        objects,
    }
}

/// Returns whether there is an attempt whose guest may be called. `is_recorded` is whether the stored record describes
/// the attempt in the job's status.
fn has_attempt(job: &RayJob, state: State, is_recorded: bool) -> bool {
    match state {
        State::Ending(EndingCause::Deletion) => is_recorded && job.status.phase.is_active(),
        State::Finished => is_recorded,
        State::Active | State::Ending(_) => true,
        State::Unscheduled | State::Pending | State::Refused | State::Suspended | State::Closed | State::Foreign => {
            false
        }
    }
}

/// Returns the guest of each mode that has a call under way, by the mode's key in the supervision record. A call may
/// outlast the attempt that asked for it, and then goes by the mode's current revision.
fn callers(
    job: &RayJob,
    record: &SupervisionRecord,
    (pinned_mode, pinned): (&str, Option<&Pinned>),
    modes: &dyn Modes,
) -> BTreeMap<String, Arc<dyn Guest>> {
    let mut callers = BTreeMap::new();
    for (key, entry) in &record.guests {
        let Some(mode) = mode_of_key(key) else { continue };
        if !entry.calls.iter().any(RecordedCall::is_pending) {
            continue;
        }
        if mode == pinned_mode
            && let Some(Pinned::Ready(guest)) = pinned
        {
            callers.insert(key.clone(), guest.clone());
        } else if let Resolution::Ready { guest, .. } = modes.current(job, mode) {
            callers.insert(key.clone(), guest);
        }
    }
    callers
}

/// Returns the mode that this process has seen, or else the label on the job's cluster, or else the spec's mode.
fn known_mode<'a>(memory: &'a Memory, cluster: &'a ClusterBinding, spec: &'a RayJobSpec) -> KnownMode<'a> {
    if let Some(name) = &memory.mode {
        return KnownMode {
            name,
            is_remembered: true,
        };
    }
    let label = cluster
        .owned()
        .and_then(|own| own.metadata().label(keys::SUBMISSION_MODE));
    let name = label.filter(|label| !label.is_empty()).unwrap_or(&spec.submission_mode);
    KnownMode {
        name,
        is_remembered: false,
    }
}

/// Returns the guest's objects, with their Pods. They are the objects that the job controls, among batch Jobs and the
/// other kinds that its guest may create. What the host or a supervisor has made is left out.
fn children(job: &RayJob, record: &AttemptRecord, guest: Option<&dyn Guest>, world: &dyn World) -> Vec<Child> {
    let mut kinds = BTreeSet::from([Kind::JOB]);
    kinds.extend(guest.map(Guest::kinds).unwrap_or_default());
    // The record may add only these two kinds, or the job's author could make the operator watch any.
    let recorded = record.objects.iter().map(|object| object.kind.clone());
    kinds.extend(recorded.filter(|kind| [Kind::CONFIG_MAP, Kind::SERVICE].contains(kind)));

    let mut children = Vec::new();
    for object in kinds.iter().flat_map(|kind| world.owned(kind, &job.metadata)) {
        let is_others = is_made_by_host(job, &object) || PlannedBy::is_supervisors(&object.metadata);
        if object.metadata.is_controlled_by(&job.metadata) && !is_others {
            let mut pods = world.pods(&object.metadata);
            pods.sort_by_key(|pod| pod.metadata.creation_timestamp.clone());
            children.push(Child { object, pods });
        }
    }
    children
}

/// Returns whether an object that the job controls is its own Service or one of its own clusters.
fn is_made_by_host(job: &RayJob, object: &Object) -> bool {
    let is_planned = object.metadata.annotations.contains_key(keys::PLANNED);
    object.reference() == service_of(job) || (object.kind == Kind::RAY_CLUSTER && !is_planned)
}

/// Returns the clusters that the job has taken from a pool, apart from the one that its status names.
fn unnamed_clusters(job: &RayJob, world: &dyn World) -> Vec<Arc<RayCluster>> {
    let mut clusters = world.clusters(&job.metadata);
    clusters.retain(|cluster| {
        cluster.metadata.name != job.status.ray_cluster_name && Taken::of(&cluster.metadata).is_some()
    });
    clusters
}

fn pools(job: &RayJob, world: &dyn World) -> Vec<Pool> {
    let mut pools = world.pools(&job.metadata.namespace);
    pools.retain(|pool| !pool.metadata.is_deleting());
    pools
        .into_iter()
        .map(|resource| Pool {
            members: members(&resource.metadata, world),
            resource,
        })
        .collect()
}

/// Returns the job's Service for its dashboard. It is looked for only while the job has a cluster of its own.
fn own_service(job: &RayJob, cluster: &ClusterBinding, world: &dyn World) -> Option<Arc<Object>> {
    let cluster = cluster.owned().map(LiveCluster::metadata)?;
    let target = service_of(job);
    // We make the cluster the Service's owner, but a Service that is taken over belongs to the job.
    world
        .find_owned(&target, cluster)
        .or_else(|| world.find_owned(&target, &job.metadata))
}

/// Returns the job's PodGroups, if the batch scheduler has such a kind and this state can change them.
fn pod_groups(job: &RayJob, state: State, config: &Config, world: &dyn World) -> Vec<Arc<Object>> {
    let Some(kind) = config.batch_scheduler.and_then(|scheduler| scheduler.pod_group_kind()) else {
        return Vec::new();
    };
    let is_needed = match state {
        State::Active => true,
        // Only Volcano's group is made smaller when an attempt ends.
        State::Ending(_) | State::Finished => kind == Kind::VOLCANO_GROUP,
        _ => false,
    };
    if is_needed {
        world.owned(&kind, &job.metadata)
    } else {
        Vec::new()
    }
}

/// Hashes all that a job's author writes. The hash is stored, and is the same in every process.
pub(super) fn authored_hash(job: &RayJob) -> String {
    content_hash(&json!([job.spec, authored_tags(&job.metadata)]))
}

/// Refers to the job's Service, which gives the dashboard a name that stays the same from one attempt to the next.
pub(super) fn service_of(job: &RayJob) -> ObjectRef {
    Kind::SERVICE.named(&job.metadata.namespace, &service_name(&job.metadata.name, "-head-svc"))
}

impl Observed<'_> {
    pub(super) fn spec(&self) -> &RayJobSpec {
        &self.checked.spec
    }

    /// Refers to an object in the job's namespace.
    pub(super) fn named(&self, kind: &Kind, name: &str) -> ObjectRef {
        kind.named(&self.job.metadata.namespace, name)
    }

    pub(super) fn ready_guest(&self) -> Option<&dyn Guest> {
        self.guest.as_ref()?.ready()
    }

    /// Returns whether the job's mode may use that kind of submitter. A guest that is not at hand may use any.
    pub(super) fn may_submit_by(&self, submitter: Submitter) -> bool {
        self.ready_guest()
            .is_none_or(|guest| guest.descriptor().submitters.contains(&submitter))
    }

    /// Returns the guest's objects that go with the attempt.
    pub(super) fn attempts_objects(&self) -> Vec<&Child> {
        let is_lasting = |child: &Child| PlannedBy::of(&child.object.metadata).is_lasting;
        self.objects.iter().filter(|child| !is_lasting(child)).collect()
    }

    pub(super) fn batch_jobs(&self) -> impl Iterator<Item = &Child> {
        self.objects.iter().filter(|child| child.object.kind == Kind::JOB)
    }
}
