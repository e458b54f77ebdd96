//! All that exists outside the operator.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use rayprism_api::condition::whole_seconds;
use rayprism_api::object::{Kind, ObjectRef};
use rayprism_operator::Clock;
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::activity::Activity;
use crate::connection::Watcher;
use crate::endpoint::Endpoint;
use crate::kubelet::Progress;
use crate::logs::Logs;
use crate::ray::Head;
use crate::server::Refusal;
use crate::tenants::LostRight;

pub const NAMESPACE: &str = "jobs";
pub const ORIGIN: Timestamp = Timestamp::constant(1_767_225_600, 0);

pub type Shared = Arc<parking_lot::Mutex<World>>;

pub struct World {
    pub random: fastrand::Rng,
    pub started: Instant,
    /// The chance that a request meets a fault.
    pub fault_rate: f64,
    /// The operator panics whenever it creates an object whose name begins with this.
    pub cursed: Option<&'static str>,
    /// The operator is killed just after it has made this many more writes.
    pub writes_until_crash: Option<u64>,
    /// While it is set, every reply is late, and every watch breaks at its next event.
    pub is_congested: bool,
    /// How far the watch of each kind may lag.
    pub lag: BTreeMap<Kind, Duration>,

    /// The writes that the API server turns down for now.
    pub refusals: Vec<Refusal>,
    /// The UIDs of Pods that stay in Terminating once they are deleted.
    pub stuck_pods: Vec<String>,
    /// Whether two replicas run, and elect a leader.
    pub has_standby: bool,
    /// By its identity: what asks each replica to stop.
    pub stop_signals: BTreeMap<String, Arc<Notify>>,
    /// Set once nothing stands in any job's way.
    pub is_calm: bool,

    /// The operator watches these namespaces from its next start on. The list is empty for all.
    pub watched: Vec<String>,
    /// The operator has no rights in these namespaces.
    pub unbound_namespaces: BTreeSet<String>,
    pub terminating_namespaces: BTreeSet<String>,
    pub lost_rights: Vec<LostRight>,
    /// While this is set, every compilation times out.
    pub is_compiler_starved: bool,

    /// Whether the rules of `policies.rs` are in force.
    pub has_policies: bool,
    /// Those that have been deleted, and when each is created again.
    pub replaced_policies: Vec<(&'static str, Instant)>,

    /// Whether the namespace has the pool of `pools.rs`.
    pub has_pool: bool,
    pub room: crate::pool_room::Room,
    /// Each change to a Secret or a ConfigMap that Pods read, with its version.
    pub input_changes: Vec<(ObjectRef, u64)>,

    /// For how long a service's answer may stream.
    pub longest_answer: Duration,
    /// Whether a service's cluster may be deleted under its clients, as it must be if it cannot be drained.
    pub may_cut_requests: bool,

    pub has_stock_crds: bool,
    /// The fields of each kind's status that its CRD lacks.
    pub pruned: Vec<(Kind, &'static str)>,
    /// Ray 2.31 and older do not name their session.
    pub has_old_ray: bool,
    pub objects: BTreeMap<ObjectRef, Arc<Value>>,
    pub version: u64,
    /// The version at which the garbage collector last looked.
    pub collected_at: u64,
    pub watchers: Vec<Watcher>,
    /// By the Pod's UID.
    pub progress: BTreeMap<String, Progress>,
    pub heads: Vec<Head>,
    /// Each job that Ray has started: its cluster, its id, and the UID of its RayJob.
    pub runs: Vec<[String; 3]>,
    /// The jobs of a RayCronJob that Ray has started.
    pub ticks_run: BTreeSet<String>,
    /// By head Pod: when a request to its dashboard last met a fault.
    pub unanswered: BTreeMap<String, Instant>,
    pub events: Vec<Value>,
    pub logs: Logs,
    pub activity: Activity,
    pub endpoint: Endpoint,

    pub last_change: Instant,
    pub operator_writes: u64,
    pub trace: Vec<String>,
    pub violation: Option<String>,
}

impl World {
    pub fn new(seed: u64) -> Self {
        Self {
            random: fastrand::Rng::with_seed(seed),
            started: Instant::now(),
            fault_rate: 0.0,
            cursed: None,
            writes_until_crash: None,
            is_congested: false,
            lag: BTreeMap::new(),
            refusals: Vec::new(),
            stuck_pods: Vec::new(),
            has_standby: false,
            stop_signals: BTreeMap::new(),
            is_calm: false,
            watched: Vec::new(),
            unbound_namespaces: BTreeSet::new(),
            terminating_namespaces: BTreeSet::new(),
            lost_rights: Vec::new(),
            is_compiler_starved: false,
            has_policies: false,
            replaced_policies: Vec::new(),
            has_pool: false,
            room: Default::default(),
            input_changes: Vec::new(),
            longest_answer: Duration::ZERO,
            may_cut_requests: false,
            has_stock_crds: false,
            pruned: Vec::new(),
            has_old_ray: false,
            objects: BTreeMap::new(),
            version: 1000,
            collected_at: 0,
            watchers: Vec::new(),
            progress: BTreeMap::new(),
            heads: Vec::new(),
            runs: Vec::new(),
            ticks_run: BTreeSet::new(),
            unanswered: BTreeMap::new(),
            events: Vec::new(),
            logs: Logs::default(),
            activity: Activity::default(),
            endpoint: Endpoint::default(),
            last_change: Instant::now(),
            operator_writes: 0,
            trace: Vec::new(),
            violation: None,
        }
    }

    pub fn clock(&self) -> Clock {
        Clock::Virtual(ORIGIN, self.started)
    }

    pub fn timestamp(&self) -> Value {
        json!(whole_seconds(self.clock().now()))
    }

    pub fn chance(&mut self, probability: f64) -> bool {
        self.random.f64() < probability
    }

    pub fn up_to(&mut self, longest: Duration) -> Duration {
        longest.mul_f64(self.random.f64())
    }

    /// A moment within that many seconds.
    pub fn soon(&mut self, seconds: u64) -> Instant {
        Instant::now() + self.up_to(Duration::from_secs(seconds))
    }

    pub fn note(&mut self, what: impl Display) {
        self.trace
            .push(format!("{:8.3}  {what}", self.started.elapsed().as_secs_f64()));
    }

    pub fn require(&mut self, holds: bool, promise: impl Display) {
        if !holds && self.violation.is_none() {
            self.note(format_args!("BROKEN: {promise}"));
            self.violation = Some(promise.to_string());
        }
    }

    pub fn all(&self, kind: &Kind) -> Vec<(ObjectRef, Arc<Value>)> {
        let of_kind = self
            .objects
            .range(kind.named("", "")..)
            .take_while(|(target, _)| target.kind == *kind);
        of_kind
            .map(|(target, object)| (target.clone(), object.clone()))
            .collect()
    }

    pub fn owned_by(&self, kind: &Kind, owner: &Value) -> Vec<(ObjectRef, Arc<Value>)> {
        self.all(kind)
            .into_iter()
            .filter(|(_, object)| owner_uid(object) == Some(uid(owner)))
            .collect()
    }
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn uid(object: &Value) -> &str {
    text(&object["metadata"]["uid"])
}

pub fn owner_uid(object: &Value) -> Option<&str> {
    object["metadata"]["ownerReferences"][0]["uid"].as_str()
}

pub fn label<'a>(object: &'a Value, key: &str) -> &'a str {
    text(&object["metadata"]["labels"][key])
}

pub fn phase(job: &Value) -> &str {
    text(&job["status"]["jobDeploymentStatus"])
}

pub fn is_final(job: &Value) -> bool {
    matches!(phase(job), "Complete" | "Failed")
}

pub fn is_deleting(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

pub fn is_active(job: &Value) -> bool {
    matches!(phase(job), "Initializing" | "Waiting" | "Running")
}
