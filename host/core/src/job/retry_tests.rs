//! A retry under a policy, over two decisions that share their memory.

use std::sync::Arc;

use jiff::SignedDuration;
use rayprism_api::guest::{ClusterPlan, Descriptor, Fault, Guest, JobIdSource, Plan, Snapshot};
use rayprism_api::policy::{Answer, PolicyDescriptor, PolicyGuest, Subject};
use rayprism_api::{AttemptRecord, Json, Kind, Meta, Phase, RayJob, Violation, keys};
use serde_json::{Value, json};

use super::{Memory, Modes, Resolution, Sources, decide, observe};
use crate::Config;
use crate::policy::{Policies, Policy, PolicyState, Selection};
use crate::testing::{NOW, Objects, ago, template};

/// A mode that asks for one more worker with each attempt.
#[derive(Clone)]
struct GrowingMode(Descriptor, Json);

impl Guest for GrowingMode {
    fn revision(&self) -> &str {
        "r1"
    }

    fn descriptor(&self) -> &Descriptor {
        &self.0
    }

    fn config(&self) -> &Json {
        &self.1
    }

    fn kinds(&self) -> Vec<Kind> {
        Vec::new()
    }

    fn grace_period(&self) -> SignedDuration {
        SignedDuration::ZERO
    }

    fn validate(&self, _job: &Json) -> Result<Vec<Violation>, Fault> {
        Ok(Vec::new())
    }

    fn reconcile(&self, snapshot: &Snapshot) -> Result<Plan, Fault> {
        let group = json!({"groupName": "g", "replicas": snapshot.attempt.number, "template": template()});
        let patch = json!([{"op": "add", "path": "/spec/workerGroupSpecs", "value": [group]}]);
        Ok(Plan {
            cluster: ClusterPlan::Create(Json::of(&patch)),
            ..Plan::default()
        })
    }
}

impl Modes for GrowingMode {
    fn current(&self, _job: &RayJob, _mode: &str) -> Resolution {
        Resolution::Ready {
            guest: Arc::new(self.clone()),
            seal: ":seal".to_owned(),
        }
    }

    fn pinned(&self, job: &RayJob, record: &AttemptRecord) -> Resolution {
        self.current(job, &record.mode)
    }
}

/// A policy that allows one worker.
#[derive(Clone)]
struct OneWorker(PolicyDescriptor);

impl PolicyGuest for OneWorker {
    fn revision(&self) -> &str {
        "p1"
    }

    fn descriptor(&self) -> &PolicyDescriptor {
        &self.0
    }

    fn mutate(&self, _subject: &Subject) -> Result<Answer<Json>, Fault> {
        Ok(Answer {
            value: Json::of(&json!([])),
            reads: None,
        })
    }

    fn validate(&self, subject: &Subject) -> Result<Answer<Vec<Violation>>, Fault> {
        let totals: Value = serde_json::from_str(&subject.totals).unwrap();
        let violation = (totals["workers"] != 1).then(|| Violation::new("cluster.spec", "has too many workers"));
        Ok(Answer {
            value: violation.into_iter().collect(),
            reads: None,
        })
    }
}

impl Policies for OneWorker {
    fn select(&self, workload: &Meta) -> Selection {
        let policy = Policy::new("cap", Default::default(), PolicyState::Ready(Arc::new(self.clone())));
        Selection::of(&[Arc::new(policy)], workload, &Meta::default())
    }

    fn exists(&self, _name: &str) -> bool {
        true
    }
}

/// Returns a job whose first attempt is in that phase.
fn first_attempt(phase: Phase) -> RayJob {
    let record = json!({"uid": "job", "number": 1, "jobId": "id", "cluster": "ray", "mode": "Mode", "revision": "r1"});
    let job = json!({
        "metadata": {"namespace": "n", "name": "job", "uid": "job", "annotations": {keys::ATTEMPT: record.to_string()}},
        "spec": {
            "entrypoint": "true",
            "submissionMode": "Mode",
            "backoffLimit": 1,
            "rayClusterSpec": {"headGroupSpec": {"template": template()}},
        },
        "status": {"jobDeploymentStatus": phase, "jobId": "id", "rayClusterName": "ray", "startTime": ago(10)},
    });
    serde_json::from_str(&job.to_string()).unwrap()
}

#[test]
fn a_retry_that_asks_for_more_is_denied_before_it_starts() {
    let descriptor = Descriptor {
        name: "growing".into(),
        version: "1".into(),
        kinds: Vec::new(),
        job_id: JobIdSource::Host,
        submitters: Vec::new(),
    };
    let modes = GrowingMode(descriptor, Json::default());
    let policies = OneWorker(PolicyDescriptor {
        name: "cap".into(),
        version: "1".into(),
        mutates: false,
        validates: true,
    });
    let config = Config::default();
    let world = Objects(Vec::new());
    let sources = Sources {
        now: NOW,
        config: &config,
        world: &world,
        modes: &modes,
        policies: &policies,
        ray: None,
    };

    let (first, memory) = decide(&observe(
        &first_attempt(Phase::Initializing),
        &Memory::default(),
        sources,
    ));
    let mut written = first.kubernetes.effects.iter().filter_map(|effect| effect.written());
    assert!(written.any(|target| target.kind == Kind::RAY_CLUSTER));

    let (retry, _) = decide(&observe(&first_attempt(Phase::Retrying), &memory, sources));
    let status = retry.kubernetes.status.unwrap();
    assert_eq!(status.phase, Phase::ValidationFailed);
    assert!(status.message.contains("has too many workers"), "{}", status.message);
}
