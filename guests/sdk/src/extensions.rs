//! What has been added since WIT 1.0.0. It travels in the `extensions` fields, and its types are `non_exhaustive`, so
//! they can grow without breaking a mode's source.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use crate::bindings::rayprism::mode::types::JobIdSource;
use crate::call::CallState;
use crate::descriptor::Descriptor;
use crate::history::{FailedAttempt, Pod};
use crate::json::items;
use crate::lookup::Found;
use crate::mode::Result;
use crate::requests::{State, read_state};
use crate::snapshot::Snapshot;

/// What may submit the job, besides the host.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Submitter {
    /// The batch Jobs of the plan.
    Job,
    /// A container that the plan adds to a head that runs once.
    Sidecar,
}

impl Submitter {
    /// Returns the name by which the host knows it.
    fn name(self) -> &'static str {
        match self {
            Self::Job => "Job",
            Self::Sidecar => "Sidecar",
        }
    }
}

/// The capability of a host that has lookups, calls, lasting state and outputs, and that lets a mode own its end.
const SUPERVISE: &str = "supervise";
/// How long a host keeps the cluster of a job that its user has submitted, if the mode does not say.
const USERS_CLIENT_SECONDS: u32 = 10;

/// The keys of a snapshot's extensions that a supervisor's view has too.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Shown {
    attempts: Vec<FailedAttempt>,
    pods: Vec<Pod>,
    pub lookups: Vec<Found>,
    calls: BTreeMap<String, CallState>,
    lasting_state: State,
    outputs: BTreeMap<String, String>,
}

impl Descriptor {
    /// Says what submits the job: nothing, if the host or the user does.
    ///
    /// The host stops a submitter before it concludes that Ray will never have the job. A mode that does not say is
    /// taken to use both kinds.
    pub fn submits_by(self, submitters: &[Submitter]) -> Self {
        let names = submitters.iter().map(|submitter| submitter.name()).collect();
        self.with_extension("submitters", names)
    }

    /// Names a capability that the mode needs, such as `headRunsOnce`.
    ///
    /// A host that lacks the capability does not load the mode, and says why.
    pub fn requires(self, capability: &str) -> Self {
        self.with_item("requires", json!(capability))
    }

    /// Declares a kind that the mode looks up. The admin grants it in `spec.readableKinds`.
    pub fn looks_up(self, api_version: &str, kind: &str) -> Self {
        let kind = json!({"apiVersion": api_version, "kind": kind});
        self.with_item("looksUp", kind).requires(SUPERVISE)
    }

    /// Declares an endpoint that the mode calls. The admin gives its URL in `spec.endpoints`.
    pub fn calls(self, endpoint: &str) -> Self {
        self.with_item("calls", json!(endpoint)).requires(SUPERVISE)
    }

    /// Asks for the cluster's Pods, in [`Snapshot::pods`].
    pub fn reads_pods(self) -> Self {
        self.with_item("reads", json!("pods")).requires(SUPERVISE)
    }

    /// Asks to be called at the end of every attempt, even one with no cluster, and to hold the teardown for this long.
    pub fn grace_period_seconds(self, seconds: u32) -> Self {
        self.with_extension("gracePeriodSeconds", json!(seconds))
            .requires(SUPERVISE)
    }

    /// Says that the attempt goes on after Ray's job has ended, until a plan gives its result.
    pub fn owns_result(self) -> Self {
        self.with_extension("ownsResult", json!(true)).requires(SUPERVISE)
    }

    /// Names the containers that the mode adds to the head to submit the job. Without this, any but Ray's may be one.
    pub fn sidecars(self, containers: &[&str]) -> Self {
        self.with_extension("sidecars", json!(containers))
    }

    /// Names the keys of the mode's config that the host is to act on: `failFastSeconds`, or none. Without this, it
    /// acts on all that it knows.
    pub fn host_settings(self, keys: &[&str]) -> Self {
        self.with_extension("hostSettings", json!(keys))
    }

    /// Says how long the cluster must outlast the job, whatever the job asks. Without this, that is 10 s if the user
    /// names the job in Ray, and otherwise 0.
    pub fn min_ttl_seconds(self, seconds: u32) -> Self {
        let is_given_by_any_host =
            seconds == 0 || (self.job_id == JobIdSource::User && seconds <= USERS_CLIENT_SECONDS);
        let declared = self.with_extension("minTtlSeconds", json!(seconds));
        if is_given_by_any_host {
            declared
        } else {
            declared.requires(SUPERVISE)
        }
    }

    /// Adds `item` to the list under `key`, unless it is there.
    fn with_item(self, key: &str, item: Value) -> Self {
        let earlier = self.parsed_extensions().remove(key).unwrap_or_default();
        let mut list = items(&earlier).to_vec();
        if !list.contains(&item) {
            list.push(item);
        }
        self.with_extension(key, Value::Array(list))
    }

    fn parsed_extensions(&self) -> Map<String, Value> {
        serde_json::from_str(&self.extensions).unwrap_or_default()
    }

    fn with_extension(mut self, key: &str, value: Value) -> Self {
        let mut extensions = self.parsed_extensions();
        extensions.insert(key.to_owned(), value);
        self.extensions = Value::Object(extensions).to_string();
        self
    }
}

impl Snapshot {
    /// Whether the host has a capability, for a mode that can do without it.
    pub fn host_has(&self, capability: &str) -> bool {
        let capabilities = self.extensions.at("/capabilities");
        items(&capabilities).iter().any(|offered| offered == capability)
    }

    /// Returns the last 32 attempts that failed and were retried, oldest first.
    pub fn attempts(&self) -> &[FailedAttempt] {
        &self.shown().attempts
    }

    /// Returns the cluster's Pods, if the descriptor [reads them](Descriptor::reads_pods).
    pub fn pods(&self) -> &[Pod] {
        &self.shown().pods
    }

    /// Returns the mode's calls for this job, by key.
    pub fn calls(&self) -> &BTreeMap<String, CallState> {
        &self.shown().calls
    }

    /// Returns the outputs of all the job's guests.
    pub fn outputs(&self) -> &BTreeMap<String, String> {
        &self.shown().outputs
    }

    /// Returns what [`PlanExtensions::save`](crate::PlanExtensions::save) has kept under `key`, in any attempt.
    pub fn saved<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        read_state(&self.shown().lasting_state, key)
    }

    /// Returns what [`PlanExtensions::remember`](crate::PlanExtensions::remember) has kept under `key` in this attempt.
    ///
    /// Like `state`, it may be missing in any phase, and the job's author can edit it. So a value of another type
    /// counts as none.
    pub fn remembered<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        read_state(&self.remembered, key).ok().flatten()
    }

    pub(crate) fn shown(&self) -> &Shown {
        self.shown.get_or_init(|| {
            // A panic is a fault of the mode. Empty lists in its place would have it repeat what it has done.
            let shown: Option<Shown> = serde_json::from_str(self.extensions.text()).expect("the snapshot's extensions");
            shown.unwrap_or_default()
        })
    }
}

#[test]
fn a_descriptor_requires_supervision_only_where_an_earlier_host_would_fall_short() {
    let requires = |descriptor: Descriptor| descriptor.parsed_extensions().remove("requires");
    let plain = || Descriptor::new("Mine", "1");
    assert_eq!(
        requires(plain().sidecars(&[]).host_settings(&[]).min_ttl_seconds(0)),
        None
    );
    assert_eq!(
        requires(plain().job_id_from(JobIdSource::User).min_ttl_seconds(10)),
        None
    );
    for descriptor in [
        plain().min_ttl_seconds(10),
        plain().grace_period_seconds(5),
        plain().owns_result(),
        plain().reads_pods().calls("hook").looks_up("v1", "ConfigMap"),
    ] {
        assert_eq!(requires(descriptor), Some(json!(["supervise"])));
    }
}
