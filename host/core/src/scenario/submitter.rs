//! The stand-in for the SDK's `submitter.py`, in a batch Job's Pod or beside the head.

use std::collections::BTreeMap;

use jiff::Timestamp;
use rayprism_api::{JobStatus, Kind, ObjectRef, Pod, keys};
use serde_json::Value;

use super::kubelet::{Exit, end_containers, items};
use super::ray::Ray;
use super::server::{Server, Stored};
use crate::job::SUBMITTER_CONTAINER;
use crate::time::seconds_after;

/// How long a submitter that follows a job waits for a silent Ray.
const PATIENCE_SECONDS: u32 = 300;

/// The submitters that have seen their job, by the UID of their Pod. One that gets no answer has when it will give up.
#[derive(Default)]
pub(super) struct Submitters(BTreeMap<String, Option<Timestamp>>);

/// A container that submits a job.
struct Submitter<'a> {
    pod: &'a Pod,
    container: &'a Value,
}

/// Returns whether a container of the Pod submits a job, and so ends by itself.
pub(super) fn is_submitter(stored: &Stored) -> bool {
    Submitter::of(stored).is_some()
}

impl Submitters {
    /// Takes each submitter that runs one step further.
    pub fn run(&mut self, server: &mut Server, ray: &mut Ray) {
        let earlier = std::mem::take(&mut self.0);
        for stored in server.of_kind(&Kind::POD) {
            let Some(submitter) = Submitter::of(&stored).filter(Submitter::is_running) else {
                continue;
            };
            let following = earlier.get(&stored.metadata().uid).copied();
            if let Some(exit) = self.advance(&submitter, following, server, ray) {
                end_containers(server, &stored, submitter.container["name"].as_str(), exit);
            }
        }
    }

    pub fn next_deadline(&self) -> Option<Timestamp> {
        self.0.values().flatten().min().copied()
    }

    /// Returns how the submitter exits, once it does.
    fn advance(
        &mut self,
        submitter: &Submitter,
        following: Option<Option<Timestamp>>,
        server: &Server,
        ray: &mut Ray,
    ) -> Option<Exit<'static>> {
        let uid = submitter.pod.metadata.uid.clone();
        let fail = |message| Some(Exit::with_code(1, message));
        let Some(head) = submitter.cluster(server).and_then(|cluster| ray.head_of(&cluster)) else {
            let gives_up_at = following?.unwrap_or(seconds_after(server.now, PATIENCE_SECONDS));
            if server.now >= gives_up_at {
                return fail("URLError: <urlopen error [Errno 111] Connection refused>");
            }
            self.0.insert(uid, Some(gives_up_at));
            return None;
        };

        let id = submitter.variable("RAY_JOB_SUBMISSION_ID")?;
        let is_other_session = submitter
            .variable("RAYPRISM_SESSION")
            .is_some_and(|only| only != head.session);
        match head.jobs.get(id).map(|job| job.status) {
            // A command of the user's own is taken for `ray job submit`, which fails with the job.
            Some(JobStatus::Failed) if !submitter.runs_our_program() => return fail(""),
            Some(status) if status.is_final() => return Some(Exit::with_code(0, keys::LOG_PRINTED)),
            Some(_) => {}
            None if following.is_some() => return fail("RuntimeError: Ray no longer knows the job"),
            None if is_other_session => {
                return fail(
                    "RuntimeError: Ray has restarted since this attempt began, so the job may have run already",
                );
            }
            None => head.submit(id, server.now),
        }
        self.0.insert(uid, None);
        None
    }
}

impl<'a> Submitter<'a> {
    fn of(stored: &'a Stored) -> Option<Self> {
        let pod = stored.pod.as_deref()?;
        let containers = items(&stored.manifest["spec"]["containers"]).iter();
        containers.map(|container| Self { pod, container }).find(Self::submits)
    }

    /// Other containers may be given the job's id too. One with a command of its own submits only if it has the
    /// submitter's name, or is in the batch Job that is named after the RayJob.
    fn submits(&self) -> bool {
        let metadata = &self.pod.metadata;
        let owner = metadata.controller().filter(|owner| owner.kind == "Job");
        let is_in_namesake = owner.is_some_and(|owner| metadata.label(keys::ORIGIN_NAME) == Some(&owner.name));
        let is_in_place = is_in_namesake || self.container["name"] == SUBMITTER_CONTAINER;
        let has_id = self.variable("RAY_JOB_SUBMISSION_ID").is_some();
        self.runs_our_program() || (has_id && is_in_place && self.variable("RAYPRISM_SAVE_LOG").is_none())
    }

    fn runs_our_program(&self) -> bool {
        self.variable("RAYPRISM_REQUEST_0").is_some()
    }

    fn is_running(&self) -> bool {
        let mut statuses = self.pod.status.container_statuses.iter();
        statuses.any(|status| self.container["name"] == status.name && status.state.running.is_some())
    }

    fn variable(&self, name: &str) -> Option<&'a str> {
        let mut variables = items(&self.container["env"]).iter();
        variables.rfind(|variable| variable["name"] == name)?["value"].as_str()
    }

    /// Returns the cluster whose head the submitter is in, or else the one that its address leads to.
    fn cluster(&self, server: &Server) -> Option<ObjectRef> {
        let namespace = &self.pod.metadata.namespace;
        if self.pod.is_head() {
            return Some(Kind::RAY_CLUSTER.named(namespace, self.pod.metadata.label(keys::CLUSTER)?));
        }
        let host = self.variable("RAY_DASHBOARD_ADDRESS")?.split(['.', ':']).next()?;
        let service = server.get(&Kind::SERVICE.named(namespace, host))?;
        let name = service.manifest["spec"]["selector"][keys::CLUSTER].as_str()?;
        Some(Kind::RAY_CLUSTER.named(namespace, name))
    }
}
