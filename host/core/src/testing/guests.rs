//! Modes and policies that follow a test's script. Compiled guests have their own cases, and run in the simulator.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use jiff::SignedDuration;
use rayprism_api::guest::{Descriptor, Fault, Guest, JobIdSource, Plan, Snapshot, Submitter};
use rayprism_api::policy::{Answer, PolicyDescriptor, PolicyGuest, Subject};
use rayprism_api::supervision::{Actions, Grants, Lookup, View};
use rayprism_api::{AttemptRecord, Json, Kind, Meta, RayJob, RayPolicySpec, Violation};
use serde_json::{Value, json};

use crate::job::{Modes, Resolution};
use crate::policy::{Policies, Policy, Selection};

type Planner = dyn Fn(&Snapshot) -> Result<Plan, Fault> + Send + Sync;

/// The only mode that there is, under the name `Mode`.
#[derive(Clone)]
pub struct ScriptedMode {
    pub descriptor: Descriptor,
    /// Only its grants count.
    pub spec: RayPolicySpec,
    config: Json,
    /// What the mode finds wrong with any job.
    pub violations: Vec<Violation>,
    planner: Arc<Planner>,
}

impl ScriptedMode {
    pub fn new(planner: impl Fn(&Snapshot) -> Result<Plan, Fault> + Send + Sync + 'static) -> Self {
        let descriptor = Descriptor {
            name: "mode".into(),
            version: "1".into(),
            kinds: Vec::new(),
            job_id: JobIdSource::Host,
            submitters: vec![Submitter::Job],
            extensions: Default::default(),
        };
        Self {
            descriptor,
            spec: RayPolicySpec::default(),
            config: Json::default(),
            violations: Vec::new(),
            planner: Arc::new(planner),
        }
    }

    /// Returns a mode that answers every snapshot with this plan.
    pub fn planning(plan: Value) -> Self {
        let plan: Plan = serde_json::from_str(&plan.to_string()).unwrap();
        Self::new(move |_| Ok(plan.clone()))
    }
}

impl Guest for ScriptedMode {
    fn revision(&self) -> &str {
        "r1"
    }

    fn descriptor(&self) -> &Descriptor {
        &self.descriptor
    }

    fn config(&self) -> &Json {
        &self.config
    }

    fn kinds(&self) -> Vec<Kind> {
        vec![Kind::JOB]
    }

    fn grants(&self) -> Grants<'_> {
        self.spec.grants()
    }

    fn grace_period(&self) -> SignedDuration {
        SignedDuration::from_secs(20)
    }

    fn validate(&self, _job: &Json) -> Result<Vec<Violation>, Fault> {
        Ok(self.violations.clone())
    }

    fn reconcile(&self, snapshot: &Snapshot) -> Result<Plan, Fault> {
        (self.planner)(snapshot)
    }
}

impl Modes for ScriptedMode {
    fn current(&self, _job: &RayJob, mode: &str) -> Resolution {
        match mode {
            "Mode" => Resolution::Ready {
                guest: Arc::new(self.clone()),
                seal: ":seal".to_owned(),
            },
            _ => Resolution::Unknown {
                known: vec!["Mode".to_owned()],
            },
        }
    }

    fn pinned(&self, job: &RayJob, record: &AttemptRecord) -> Resolution {
        self.current(job, &record.mode)
    }
}

type Validator = dyn Fn(&Subject) -> Result<Vec<Violation>, Fault> + Send + Sync;
type Supervisor = dyn Fn(&Value) -> Result<Value, Fault> + Send + Sync;

/// A policy's guest. It does not declare what it reads, so only the gate can spare it a call.
pub struct ScriptedPolicy {
    pub descriptor: PolicyDescriptor,
    /// What the guest has looked up for `validate`.
    pub lookups: Vec<Lookup>,
    supervisor: Box<Supervisor>,
    patch: fn(&Subject) -> Value,
    validator: Box<Validator>,
    validations: AtomicUsize,
}

impl ScriptedPolicy {
    /// Returns a guest that only validates.
    pub fn new(validator: impl Fn(&Subject) -> Result<Vec<Violation>, Fault> + Send + Sync + 'static) -> Self {
        let descriptor = PolicyDescriptor {
            name: "scripted".into(),
            version: "1".into(),
            mutates: false,
            validates: true,
            extensions: Default::default(),
        };
        Self {
            descriptor,
            lookups: Vec::new(),
            supervisor: Box::new(|_| Ok(json!({}))),
            patch: |_| json!([]),
            validator: Box::new(validator),
            validations: AtomicUsize::new(0),
        }
    }

    pub fn allowing() -> Self {
        Self::new(|_| Ok(Vec::new()))
    }

    /// Returns a guest that declares these extensions, and answers each view with the actions that `supervisor` gives.
    pub fn supervising(
        extensions: Value,
        supervisor: impl Fn(&Value) -> Result<Value, Fault> + Send + Sync + 'static,
    ) -> Self {
        let mut guest = Self::allowing();
        guest.descriptor.extensions = serde_json::from_value(extensions).unwrap();
        guest.supervisor = Box::new(supervisor);
        guest
    }

    /// Has the guest mutate too, with the JSON Patch that `patch` returns.
    pub fn with_patch(mut self, patch: fn(&Subject) -> Value) -> Self {
        self.descriptor.mutates = true;
        self.patch = patch;
        self
    }

    /// Returns how often the guest has been asked to validate, which is once in each review.
    pub fn validations(&self) -> usize {
        self.validations.load(Ordering::Relaxed)
    }
}

impl PolicyGuest for ScriptedPolicy {
    fn revision(&self) -> &str {
        "p1"
    }

    fn descriptor(&self) -> &PolicyDescriptor {
        &self.descriptor
    }

    fn mutate(&self, subject: &Subject) -> Result<Answer<Json>, Fault> {
        Ok(Answer {
            value: Json::of(&(self.patch)(subject)),
            reads: None,
        })
    }

    fn validate(&self, subject: &Subject) -> Result<Answer<Vec<Violation>>, Fault> {
        self.validations.fetch_add(1, Ordering::Relaxed);
        Ok(Answer {
            value: (self.validator)(subject)?,
            reads: None,
        })
    }

    fn validation_lookups(&self, _subject: &Subject) -> Result<Vec<Lookup>, Fault> {
        Ok(self.lookups.clone())
    }

    fn supervise(&self, view: &View) -> Result<Actions, Fault> {
        let answer = (self.supervisor)(&Json::of(view).value())?;
        Json::of(&answer).parse("actions").map_err(Fault::bad_answer)
    }
}

/// The policies in force.
#[derive(Default)]
pub struct PolicyList(pub Vec<Arc<Policy>>);

impl From<Policy> for PolicyList {
    fn from(policy: Policy) -> Self {
        Self(vec![Arc::new(policy)])
    }
}

impl Policies for PolicyList {
    fn select(&self, workload: &Meta) -> Selection {
        Selection::of(&self.0, workload, &Meta::default())
    }

    fn exists(&self, name: &str) -> bool {
        self.0
            .iter()
            .any(|policy| policy.name == name && policy.expires.is_none())
    }
}
