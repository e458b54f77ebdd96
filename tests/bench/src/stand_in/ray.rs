//! What the stand-in heads know.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::{Mutex, MutexGuard};
use serde_json::Value;
use tokio::time::Instant;

/// A RayJob whose name ends in this fails in Ray.
pub const FAILING: &str = "-fails";
/// Above the node's own address, in the lab's Pod network.
const FIRST_ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 88, 1, 0);

#[derive(Default)]
pub struct Ray(Mutex<State>);

#[derive(Default)]
pub struct State {
    /// How long each job takes from now on.
    pub duration: Duration,
    /// How long each job claims to have been running when it starts.
    pub age: Duration,
    /// By cluster.
    pub heads: HashMap<String, Head>,
    /// By RayJob: how often its script was started.
    pub starts: HashMap<String, u32>,
    clusters_by_address: HashMap<String, String>,
    addresses: u32,
}

pub struct Head {
    pub session: String,
    pub runs: HashMap<String, Run>,
    pub hangs: bool,
    pub wants_token: bool,
}

pub struct Run {
    /// The body of the submission.
    pub request: Value,
    pub started: Timestamp,
    pub ends: Instant,
    pub result: &'static str,
}

impl Ray {
    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock()
    }
}

impl State {
    pub fn new_address(&mut self) -> String {
        self.addresses += 1;
        Ipv4Addr::from_bits(FIRST_ADDRESS.to_bits() + self.addresses).to_string()
    }

    pub fn start_head(&mut self, cluster: &str, address: &str, wants_token: bool) {
        self.clusters_by_address.insert(address.to_owned(), cluster.to_owned());
        let head = Head {
            session: format!("session_{address}"),
            runs: HashMap::new(),
            hangs: false,
            wants_token,
        };
        self.heads.insert(cluster.to_owned(), head);
    }

    /// From a dashboard's address, with its port: Rayprism asks the head's IP, and KubeRay its Service.
    pub fn cluster_at(&self, address: &str) -> Option<String> {
        let (host, _port) = address.rsplit_once(':')?;
        let by_service = host.split_once("-head-svc").map(|(cluster, _)| cluster.to_owned());
        by_service.or_else(|| self.clusters_by_address.get(host).cloned())
    }

    /// Starts the job, unless the head has that id, and returns when it will end.
    pub fn submit(&mut self, cluster: &str, id: &str, request: Value) -> Option<Instant> {
        let head = self.heads.get_mut(cluster).filter(|head| !head.runs.contains_key(id))?;
        let job = Self::job_of(cluster);
        let result = if job.ends_with(FAILING) { "FAILED" } else { "SUCCEEDED" };
        let ends = Instant::now() + self.duration;
        head.runs.insert(
            id.to_owned(),
            Run {
                request,
                started: Timestamp::now() - self.age,
                ends,
                result,
            },
        );
        *self.starts.entry(job.to_owned()).or_default() += 1;
        Some(ends)
    }

    /// Both operators name a cluster after its job, with a suffix.
    pub fn job_of(cluster: &str) -> &str {
        cluster.rsplit_once('-').map_or(cluster, |(job, _)| job)
    }
}
