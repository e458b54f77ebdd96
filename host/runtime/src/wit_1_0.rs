//! The adapter for `rayprism:mode@1.0.0`. Its generated types go no further than this module.

use jiff::Timestamp;
use rayprism_api::guest::{self as api, Fault};
use rayprism_api::text::keep_start;
use rayprism_api::{JobStatus, Json, Kind, Violation};
use wasmtime::Store;
use wasmtime::component::{Component, HasSelf, Linker};

use self::bindings::rayprism::mode::{log, types as wit};
use crate::descriptor::read_extensions;
use crate::sandbox::{Sandbox, reported};
use crate::{Limits, LoadError, Role};

mod bindings {
    wasmtime::component::bindgen!({ path: "../../wit", world: "mode", imports: { default: trappable } });
}

/// Converts between two enums that have the same plain variants.
macro_rules! convert {
    ($value:expr, $from:path => $to:path, $($variant:ident)|+) => {{
        use {$from as From, $to as To};
        match $value { $(From::$variant => To::$variant),+ }
    }};
}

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
        let descriptor = self.0.instantiate(&mut *store)?.call_describe(store)?;
        let extensions = read_extensions(&descriptor.extensions, &api::CAPABILITIES)?;
        // A guest that does not say may use either.
        let inferred = vec![api::Submitter::Job, api::Submitter::Sidecar];
        Ok(api::Descriptor {
            submitters: serde_json::from_value(extensions["submitters"].clone()).unwrap_or(inferred),
            name: descriptor.name,
            version: descriptor.version,
            kinds: descriptor
                .kinds
                .into_iter()
                .map(|kind| Kind::new(kind.api_version, kind.kind))
                .collect(),
            job_id: convert!(descriptor.job_id, wit::JobIdSource => api::JobIdSource, Host | User | None),
        })
    }

    pub fn validate(&self, store: &mut Store<Sandbox>, job: &Json, config: &Json) -> wasmtime::Result<Vec<Violation>> {
        let violations = self
            .0
            .instantiate(&mut *store)?
            .call_validate(store, &text(job), &text(config))?
            .map_err(reported)?;
        Ok(violations
            .into_iter()
            .map(|wit::Violation { field, message }| Violation { field, message })
            .collect())
    }

    pub fn reconcile(
        &self,
        store: &mut Store<Sandbox>,
        snapshot: &api::Snapshot,
        limits: &Limits,
    ) -> wasmtime::Result<Result<api::Plan, Fault>> {
        Ok(
            match self
                .0
                .instantiate(&mut *store)?
                .call_reconcile(store, &lower_snapshot(snapshot))?
            {
                Ok(plan) if size(&plan) > limits.plan_bytes => Err(crate::check::too_large(limits)),
                Ok(plan) => lift_plan(plan),
                Err(message) => Err(reported(message)),
            },
        )
    }
}

fn text(json: &Json) -> String {
    json.text().to_owned()
}

fn array(items: &[Json]) -> String {
    format!("[{}]", items.iter().map(Json::text).collect::<Vec<_>>().join(","))
}

fn lower_snapshot(snapshot: &api::Snapshot) -> wit::Snapshot {
    let api::Snapshot {
        attempt,
        cluster,
        access,
        ..
    } = snapshot;
    wit::Snapshot {
        now: snapshot.now.as_millisecond(),
        config: text(&snapshot.config),
        state: snapshot.state.clone(),
        job: text(&snapshot.job),
        request: text(&snapshot.request),
        attempt: wit::Attempt {
            number: attempt.number,
            job_id: attempt.job_id.clone(),
            cluster_name: attempt.cluster_name.clone(),
            started_at: attempt.started_at.as_millisecond(),
            phase: convert!(attempt.phase, api::Phase => wit::Phase, Initializing | Waiting | Running | Complete | Failed),
            ending: attempt.ending.map(|ending| wit::Ending {
                cause: convert!(ending.cause, api::EndingCause => wit::EndingCause, Deadline | Suspend | Deletion | Finished | Retry),
                since: ending.since.as_millisecond(),
            }),
        },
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
            api::ObjectState::Refused(why) => wit::ObjectState::Refused(why.clone()),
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
            api::JobView::Found(record) => wit::JobView::Found(wit::JobRecord {
                status: convert!(record.status, JobStatus => wit::JobStatus, Pending | Running | Succeeded | Failed | Stopped),
                message: record.message.clone(),
                error_type: record.error_type.clone(),
                exit_code: record.exit_code,
                started_at: record.started_at.map(Timestamp::as_millisecond),
                ended_at: record.ended_at.map(Timestamp::as_millisecond),
            }),
        },
        session: ray.session.clone(),
        seen_at: ray.seen_at.map(Timestamp::as_millisecond),
        submit: match &ray.submit {
            api::SubmitOutcome::None => wit::SubmitOutcome::None,
            api::SubmitOutcome::Pending => wit::SubmitOutcome::Pending,
            api::SubmitOutcome::Accepted => wit::SubmitOutcome::Accepted,
            api::SubmitOutcome::Rejected(why) => wit::SubmitOutcome::Rejected(why.clone()),
        },
    }
}

fn size(plan: &wit::Plan) -> usize {
    let patch = match &plan.cluster {
        wit::ClusterPlan::Hold => None,
        wit::ClusterPlan::Create(patch) => Some(patch),
    };
    let objects = plan.objects.iter().map(|planned| &planned.object);
    let events = plan.events.iter().flat_map(|event| [&event.reason, &event.message]);
    let texts = objects
        .chain(events)
        .chain(patch)
        .chain(&plan.later_pods)
        .chain(&plan.submit)
        .chain(&plan.status.message);
    texts.chain([&plan.state, &plan.extensions]).map(String::len).sum()
}

fn lift_plan(plan: wit::Plan) -> Result<api::Plan, Fault> {
    let refused = |problem: String| Fault::Refused(keep_start(&problem, 500));
    let json = |what, text| Json::from_text(text).map_err(|it| refused(format!("its {what} is not valid JSON: {it}")));
    let unknown = |error| {
        refused(format!(
            "it has extensions that this version of Rayprism does not know: {error}"
        ))
    };
    let lift_object = |planned: wit::PlannedObject| {
        let policy = convert!(planned.policy, wit::ObjectPolicy => api::ObjectPolicy, CreateOnce | Apply | Delete);
        json("object", planned.object).map(|object| api::PlannedObject { policy, object })
    };
    let lift_event = |wit::Event {
                          warning,
                          reason,
                          message,
                      }| api::Event {
        warning,
        reason,
        message,
    };
    Ok(api::Plan {
        cluster: match plan.cluster {
            wit::ClusterPlan::Hold => api::ClusterPlan::Hold,
            wit::ClusterPlan::Create(patch) => api::ClusterPlan::Create(json("cluster patch", patch)?),
        },
        later_pods: plan
            .later_pods
            .into_iter()
            .map(|pod| json("later Pod", pod))
            .collect::<Result<_, _>>()?,
        objects: plan.objects.into_iter().map(lift_object).collect::<Result<_, _>>()?,
        submit: plan.submit.map(|request| json("request", request)).transpose()?,
        status: lift_status(plan.status)?,
        events: plan.events.into_iter().map(lift_event).collect(),
        state: plan.state,
        // A time beyond the calendar is never.
        wake_at: plan
            .wake_at
            .and_then(|millis| Timestamp::from_millisecond(millis.max(0)).ok()),
        hold_teardown: plan.hold_teardown,
        extensions: json("extensions", plan.extensions)?.parse("").map_err(unknown)?,
    })
}

fn lift_status(status: wit::Status) -> Result<api::Status, Fault> {
    let lift_reason = |reason: String| {
        let unknown = format!("{:?} is not a reason that a RayJob may have", keep_start(&reason, 100));
        serde_json::from_value(reason.into()).map_err(|_| Fault::Refused(unknown))
    };
    let lift_job_status =
        |status| convert!(status, wit::JobStatus => JobStatus, Pending | Running | Succeeded | Failed | Stopped);
    Ok(api::Status {
        phase: convert!(status.phase, wit::Phase => api::Phase, Initializing | Waiting | Running | Complete | Failed),
        reason: status.reason.map(lift_reason).transpose()?,
        message: status.message,
        job_status: status.job_status.map(lift_job_status),
        retry: convert!(status.retry, wit::Retry => api::Retry, Never | NewCluster | SameCluster),
    })
}
