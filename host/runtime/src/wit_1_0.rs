//! The adapter for `rayprism:mode@1.0.0`. Its generated types go no further than this module.
//!
//! As in the component model, to *lower* a value is to convert it for the guest, and to *lift* one is the reverse.

use jiff::Timestamp;
use rayprism_api::guest::{self as api, Fault};
use rayprism_api::text::keep_start;
use rayprism_api::{JobStatus, Json, Kind, Reason, Violation};
use wasmtime::Store;
use wasmtime::component::{Component, HasSelf, Linker};

use self::bindings::rayprism::mode::{log, types as wit};
use crate::descriptor::mode_extensions;
use crate::error::LoadError;
use crate::limits::Limits;
use crate::role::Role;
use crate::sandbox::{Sandbox, reported};

mod bindings {
    wasmtime::component::bindgen!({ path: "../../wit", world: "mode", imports: { default: trappable } });
}

/// Offers the world's imports to the guests.
pub(crate) fn link(linker: &mut Linker<Sandbox>) -> wasmtime::Result<()> {
    bindings::Mode::add_to_linker::<_, HasSelf<_>>(linker, |sandbox| sandbox)
}

impl wit::Host for Sandbox {}

impl log::Host for Sandbox {
    fn write(&mut self, level: log::Level, message: String) -> wasmtime::Result<()> {
        let level = match level {
            log::Level::Debug => tracing::Level::DEBUG,
            log::Level::Info => tracing::Level::INFO,
            log::Level::Warn => tracing::Level::WARN,
            log::Level::Error => tracing::Level::ERROR,
        };
        self.log(level, &message)
    }
}

/// A component's three functions. Each call instantiates it afresh.
pub(crate) struct Exports(bindings::ModePre<Sandbox>);

impl Exports {
    pub fn of(component: &Component, linker: &Linker<Sandbox>) -> Result<Self, LoadError> {
        let exports = linker.instantiate_pre(component).and_then(bindings::ModePre::new);
        exports
            .map(Self)
            .map_err(|error| LoadError::wrong_world(Role::Mode, error))
    }

    pub fn describe(&self, store: &mut Store<Sandbox>) -> wasmtime::Result<api::Descriptor> {
        let guest = self.0.instantiate(&mut *store)?;
        let descriptor = guest.call_describe(store)?;
        Ok(lift_descriptor(descriptor)?)
    }

    pub fn validate(&self, store: &mut Store<Sandbox>, job: &Json, config: &Json) -> wasmtime::Result<Vec<Violation>> {
        let guest = self.0.instantiate(&mut *store)?;
        let answer = guest.call_validate(store, &text(job), &text(config))?;
        let violations = answer.map_err(reported)?;
        Ok(violations.into_iter().map(lift_violation).collect())
    }

    pub fn reconcile(
        &self,
        store: &mut Store<Sandbox>,
        snapshot: &api::Snapshot,
        limits: &Limits,
    ) -> wasmtime::Result<api::Plan> {
        let guest = self.0.instantiate(&mut *store)?;
        let answer = guest.call_reconcile(store, &lower_snapshot(snapshot))?;
        let plan = answer.map_err(reported)?;
        if plan_size(&plan) > limits.plan_bytes {
            return Err(limits.answer_too_large().into());
        }
        Ok(lift_plan(plan)?)
    }
}

fn text(json: &Json) -> String {
    json.text().to_owned()
}

fn array(items: &[Json]) -> String {
    let texts: Vec<&str> = items.iter().map(Json::text).collect();
    format!("[{}]", texts.join(","))
}

fn lower_snapshot(snapshot: &api::Snapshot) -> wit::Snapshot {
    let cluster = &snapshot.cluster;
    let access = &snapshot.access;
    wit::Snapshot {
        now: snapshot.now.as_millisecond(),
        config: text(&snapshot.config),
        state: snapshot.state.clone(),
        job: text(&snapshot.job),
        request: text(&snapshot.request),
        attempt: lower_attempt(&snapshot.attempt),
        cluster: wit::Cluster {
            desired: cluster.desired.as_ref().map(text),
            live: cluster.live.as_ref().map(text),
            ready: cluster.ready,
            desired_workers: cluster.desired_workers,
            min_workers: cluster.min_workers,
            head_pod: cluster.head_pod.as_ref().map(text),
        },
        access: wit::Access {
            address: access.address.clone(),
            port: access.port,
            env: array(&access.env),
            env_from: array(&access.env_from),
            volumes: array(&access.volumes),
            volume_mounts: array(&access.volume_mounts),
            shell: access.shell.clone(),
        },
        objects: snapshot.objects.iter().map(lower_object).collect(),
        ray: lower_ray(&snapshot.ray),
        extensions: text(&snapshot.extensions),
    }
}

fn lower_attempt(attempt: &api::Attempt) -> wit::Attempt {
    let phase = match attempt.phase {
        api::Phase::Initializing => wit::Phase::Initializing,
        api::Phase::Waiting => wit::Phase::Waiting,
        api::Phase::Running => wit::Phase::Running,
        api::Phase::Complete => wit::Phase::Complete,
        api::Phase::Failed => wit::Phase::Failed,
    };
    wit::Attempt {
        number: attempt.number,
        job_id: attempt.job_id.clone(),
        cluster_name: attempt.cluster_name.clone(),
        started_at: attempt.started_at.as_millisecond(),
        phase,
        ending: attempt.ending.map(lower_ending),
    }
}

fn lower_ending(ending: api::Ending) -> wit::Ending {
    let cause = match ending.cause {
        api::EndingCause::Deadline => wit::EndingCause::Deadline,
        api::EndingCause::Suspend => wit::EndingCause::Suspend,
        api::EndingCause::Deletion => wit::EndingCause::Deletion,
        api::EndingCause::Finished => wit::EndingCause::Finished,
        api::EndingCause::Retry => wit::EndingCause::Retry,
    };
    wit::Ending {
        cause,
        since: ending.since.as_millisecond(),
    }
}

fn lower_object(observed: &api::ObservedObject) -> wit::ObservedObject {
    wit::ObservedObject {
        kind: wit::Kind {
            api_version: observed.kind.api_version.to_string(),
            kind: observed.kind.kind.to_string(),
        },
        name: observed.name.clone(),
        state: match &observed.state {
            api::ObjectState::Pending => wit::ObjectState::Pending,
            api::ObjectState::Live { object, pods } => wit::ObjectState::Live(wit::LiveObject {
                object: text(object),
                pods: pods.iter().map(text).collect(),
            }),
            api::ObjectState::Gone => wit::ObjectState::Gone,
            api::ObjectState::Refused(error) => wit::ObjectState::Refused(error.clone()),
        },
    }
}

fn lower_ray(ray: &api::Ray) -> wit::Ray {
    wit::Ray {
        job: match &ray.job {
            api::JobView::NotAsked => wit::JobView::NotAsked,
            api::JobView::Unreachable(since) => wit::JobView::Unreachable(since.as_millisecond()),
            api::JobView::NotFound => wit::JobView::NotFound,
            api::JobView::Lost => wit::JobView::Lost,
            api::JobView::Found(record) => wit::JobView::Found(lower_record(record)),
        },
        session: ray.session.clone(),
        seen_at: ray.seen_at.map(Timestamp::as_millisecond),
        submit: match &ray.submit {
            api::SubmitOutcome::None => wit::SubmitOutcome::None,
            api::SubmitOutcome::Pending => wit::SubmitOutcome::Pending,
            api::SubmitOutcome::Accepted => wit::SubmitOutcome::Accepted,
            api::SubmitOutcome::Rejected(error) => wit::SubmitOutcome::Rejected(error.clone()),
        },
    }
}

fn lower_record(record: &api::JobRecord) -> wit::JobRecord {
    let status = match record.status {
        JobStatus::Pending => wit::JobStatus::Pending,
        JobStatus::Running => wit::JobStatus::Running,
        JobStatus::Succeeded => wit::JobStatus::Succeeded,
        JobStatus::Failed => wit::JobStatus::Failed,
        JobStatus::Stopped => wit::JobStatus::Stopped,
    };
    wit::JobRecord {
        status,
        message: record.message.clone(),
        error_type: record.error_type.clone(),
        exit_code: record.exit_code,
        started_at: record.started_at.map(Timestamp::as_millisecond),
        ended_at: record.ended_at.map(Timestamp::as_millisecond),
    }
}

fn lift_descriptor(descriptor: wit::Descriptor) -> Result<api::Descriptor, Fault> {
    let (submitters, extensions) = mode_extensions(&descriptor.extensions)?;
    let job_id = match descriptor.job_id {
        wit::JobIdSource::Host => api::JobIdSource::Host,
        wit::JobIdSource::User => api::JobIdSource::User,
        wit::JobIdSource::None => api::JobIdSource::None,
    };
    let lift_kind = |kind: wit::Kind| Kind::new(kind.api_version, kind.kind);
    Ok(api::Descriptor {
        name: descriptor.name,
        version: descriptor.version,
        kinds: descriptor.kinds.into_iter().map(lift_kind).collect(),
        job_id,
        submitters,
        extensions,
    })
}

fn lift_violation(wit::Violation { field, message }: wit::Violation) -> Violation {
    Violation { field, message }
}

/// Adds up the bytes of a plan's texts, which is what `limits.planSize` bounds.
fn plan_size(plan: &wit::Plan) -> usize {
    let mut texts = vec![&plan.state, &plan.extensions];
    if let wit::ClusterPlan::Create(patch) = &plan.cluster {
        texts.push(patch);
    }
    texts.extend(&plan.later_pods);
    texts.extend(plan.objects.iter().map(|planned| &planned.object));
    texts.extend(&plan.submit);
    texts.extend(&plan.status.message);
    texts.extend(plan.events.iter().flat_map(|event| [&event.reason, &event.message]));
    texts.into_iter().map(String::len).sum()
}

fn lift_plan(plan: wit::Plan) -> Result<api::Plan, Fault> {
    let cluster = match plan.cluster {
        wit::ClusterPlan::Hold => api::ClusterPlan::Hold,
        wit::ClusterPlan::Create(patch) => api::ClusterPlan::Create(lift_json("cluster patch", patch)?),
    };
    let later_pods = plan.later_pods.into_iter().map(|pod| lift_json("later Pod", pod));
    Ok(api::Plan {
        cluster,
        later_pods: later_pods.collect::<Result<_, _>>()?,
        objects: plan.objects.into_iter().map(lift_object).collect::<Result<_, _>>()?,
        submit: plan.submit.map(|request| lift_json("request", request)).transpose()?,
        status: lift_status(plan.status)?,
        events: plan.events.into_iter().map(lift_event).collect(),
        state: plan.state,
        wake_at: plan.wake_at.and_then(lift_wake_time),
        hold_teardown: plan.hold_teardown,
        extensions: lift_extensions(plan.extensions)?,
    })
}

/// Checks that a part of the plan is JSON. `what` names that part, for the fault.
fn lift_json(what: &str, text: String) -> Result<Json, Fault> {
    Json::from_text(text).map_err(|error| invalid_plan(&format!("its {what} is not valid JSON: {error}")))
}

fn invalid_plan(cause: &str) -> Fault {
    Fault::Refused(keep_start(cause, 500))
}

fn lift_object(planned: wit::PlannedObject) -> Result<api::PlannedObject, Fault> {
    let policy = match planned.policy {
        wit::ObjectPolicy::CreateOnce => api::ObjectPolicy::CreateOnce,
        wit::ObjectPolicy::Apply => api::ObjectPolicy::Apply,
        wit::ObjectPolicy::Delete => api::ObjectPolicy::Delete,
    };
    let object = lift_json("object", planned.object)?;
    Ok(api::PlannedObject { policy, object })
}

fn lift_event(event: wit::Event) -> api::Event {
    api::Event {
        warning: event.warning,
        reason: event.reason,
        message: event.message,
    }
}

/// Converts milliseconds since 1970. A negative time becomes 1970, and one beyond the calendar means never.
fn lift_wake_time(millis: i64) -> Option<Timestamp> {
    Timestamp::from_millisecond(millis.max(0)).ok()
}

fn lift_extensions(text: String) -> Result<api::PlanExtensions, Fault> {
    lift_json("extensions", text)?.parse("").map_err(|violation| {
        let cause = format!("it has extensions that this version of Rayprism does not know: {violation}");
        invalid_plan(&cause)
    })
}

fn lift_status(status: wit::Status) -> Result<api::Status, Fault> {
    let phase = match status.phase {
        wit::Phase::Initializing => api::Phase::Initializing,
        wit::Phase::Waiting => api::Phase::Waiting,
        wit::Phase::Running => api::Phase::Running,
        wit::Phase::Complete => api::Phase::Complete,
        wit::Phase::Failed => api::Phase::Failed,
    };
    let retry = match status.retry {
        wit::Retry::Never => api::Retry::Never,
        wit::Retry::NewCluster => api::Retry::NewCluster,
        wit::Retry::SameCluster => api::Retry::SameCluster,
    };
    Ok(api::Status {
        phase,
        reason: status.reason.as_deref().map(lift_reason).transpose()?,
        message: status.message,
        job_status: status.job_status.map(lift_job_status),
        retry,
    })
}

fn lift_reason(reason: &str) -> Result<Reason, Fault> {
    serde_json::from_value(reason.into()).map_err(|_| {
        let reason = keep_start(reason, 100);
        Fault::Refused(format!("{reason:?} is not a reason that a RayJob may have"))
    })
}

fn lift_job_status(status: wit::JobStatus) -> JobStatus {
    match status {
        wit::JobStatus::Pending => JobStatus::Pending,
        wit::JobStatus::Running => JobStatus::Running,
        wit::JobStatus::Succeeded => JobStatus::Succeeded,
        wit::JobStatus::Failed => JobStatus::Failed,
        wit::JobStatus::Stopped => JobStatus::Stopped,
    }
}
