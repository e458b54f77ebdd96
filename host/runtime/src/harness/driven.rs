//! Runs a case on a guest that is no component, but the process at the other end of standard input and output.
//!
//! That is how pytest and Node run cases with no build. Each line out is a call, `{"call": NAME, ...}`, with its
//! arguments as a case file spells them. Each line in is its answer: `{"ok": VALUE}` or `{"error": TEXT}`. The last
//! line out is `{"findings": [{"name", "failure"}]}`. Projects keep their copy of an SDK, so add only optional fields.

use std::error::Error;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rayprism_api::guest::{Descriptor, Fault, JobIdSource, Plan, Snapshot};
use rayprism_api::policy::{Answer, PolicyDescriptor, PolicyGuest, Subject};
use rayprism_api::supervision::{Actions, Lookup, View};
use rayprism_api::{Json, Kind, Violation};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::case_file::CaseError;
use super::mode::{self, ModeUnderTest};
use super::policy::{self, Configured};
use super::report::{OnDifference, Report};
use crate::call::{Call, Usage};
use crate::check::PlanCheck;
use crate::descriptor::{check_name_and_version, mode_extensions, policy_extensions};
use crate::limits::Limits;
use crate::permissions::Permissions;
use crate::policy::{config_violations, within_object_limit};
use crate::sandbox::reported;

/// Runs a mode's case, and the conformance rules on its snapshot if that leads to a plan. The results go to standard
/// output, and a test that fails is no error here.
pub fn drive(case: &Path, permissions: &Permissions, bless: bool) -> Result<(), CaseError> {
    let peer = Peer::default();
    let description = peer.describe().map_err(CaseError::at(case))?;
    let guest = DrivenMode {
        peer: &peer,
        descriptor: description.into_mode().map_err(CaseError::at(case))?,
        permissions,
    };
    let mut suite = mode::Suite::new(&guest);
    suite.run_case(case, || peer.on_difference(bless))?;
    if suite.can_run_conformance() {
        suite.run_conformance();
    }
    send_report(&suite.report).map_err(CaseError::at(case))
}

/// Runs a policy's case, and the conformance rules on its workload if that comes to a review. The results go to
/// standard output, and a test that fails is no error here.
pub fn drive_policy(case: &Path, bless: bool) -> Result<(), CaseError> {
    let peer = Arc::new(Peer::default());
    let description = peer.describe().map_err(CaseError::at(case))?;
    let descriptor = description.into_policy().map_err(CaseError::at(case))?;
    let configure = |config: &Json| {
        let guest = DrivenPolicy {
            peer: peer.clone(),
            descriptor: descriptor.clone(),
            config: config.clone(),
        };
        Configured {
            config_violations: guest.config_violations(),
            guest: Arc::new(guest),
            usage: Arc::default(),
        }
    };
    let mut suite = policy::Suite::new(&configure);
    suite.run_case(case, || peer.on_difference(bless))?;
    if suite.can_run_conformance() {
        suite.run_conformance();
    }
    send_report(&suite.report).map_err(CaseError::at(case))
}

fn send_report(report: &Report) -> io::Result<()> {
    let mut results = Vec::new();
    for test in &report.0 {
        results.push(json!({"name": test.name, "failure": test.result.as_ref().err()}));
    }
    writeln!(io::stdout(), "{}", json!({"findings": results}))
}

/// The process at the other end of standard input and output.
#[derive(Default)]
struct Peer {
    has_gone: AtomicBool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Reply<T> {
    Ok(T),
    Error(String),
}

impl Peer {
    /// Sends one call and parses its answer. With no answer, the call counts as a crash, and the peer as gone.
    fn call<T: DeserializeOwned>(&self, call: Value) -> Result<T, Fault> {
        let line = exchange(&call).unwrap_or_default();
        if line.is_empty() {
            self.has_gone.store(true, Ordering::Relaxed);
            return Err(Fault::Crashed("it did not answer on standard input".to_owned()));
        }
        match serde_json::from_str(&line) {
            Ok(Reply::Ok(value)) => Ok(value),
            Ok(Reply::Error(message)) => Err(reported(message)),
            Err(error) => Err(Fault::Refused(format!("its answer is malformed: {error}"))),
        }
    }

    fn describe(&self) -> Result<Description, Box<dyn Error>> {
        let description: Description = self.call(json!({"call": "describe"}))?;
        check_name_and_version(&description.name, &description.version)?;
        Ok(description)
    }

    /// Blesses only if asked to, and if the peer has answered every call. A test run that is interrupted must not leave
    /// its case expecting a crash.
    fn on_difference(&self, bless: bool) -> OnDifference {
        let has_gone = self.has_gone.load(Ordering::Relaxed);
        OnDifference::bless_if(bless && !has_gone)
    }
}

/// Writes one line and reads one, which is empty at the end of the input.
fn exchange(call: &Value) -> io::Result<String> {
    writeln!(io::stdout(), "{call}")?;
    let mut line = String::new();
    io::stdin().read_line(&mut line)?;
    Ok(line)
}

/// What a mode or a policy says of itself.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Description {
    name: String,
    version: String,
    kinds: Vec<Kind>,
    job_id: String,
    mutates: bool,
    validates: bool,
    extensions: Json,
}

impl Description {
    fn into_mode(self) -> Result<Descriptor, String> {
        let job_id = match self.job_id.as_str() {
            "host" => JobIdSource::Host,
            "user" => JobIdSource::User,
            "none" => JobIdSource::None,
            other => return Err(format!("the job id must come from host, user or none, not {other:?}")),
        };
        let (submitters, extensions) = mode_extensions(self.extensions.text()).map_err(|fault| fault.to_string())?;
        Ok(Descriptor {
            name: self.name,
            version: self.version,
            kinds: self.kinds,
            job_id,
            submitters,
            extensions,
        })
    }

    fn into_policy(self) -> Result<PolicyDescriptor, Fault> {
        Ok(PolicyDescriptor {
            extensions: policy_extensions(self.extensions.text())?,
            name: self.name,
            version: self.version,
            mutates: self.mutates,
            validates: self.validates,
        })
    }
}

struct DrivenMode<'a> {
    peer: &'a Peer,
    descriptor: Descriptor,
    permissions: &'a Permissions,
}

impl ModeUnderTest for DrivenMode<'_> {
    fn call_validate(&self, job: &Json, config: &Json) -> Call<Vec<Violation>> {
        let call = json!({"call": "validate", "job": job, "config": config});
        unmeasured(self.peer.call(call))
    }

    fn call_reconcile(&self, snapshot: &Snapshot) -> Call<Plan> {
        let check = PlanCheck {
            snapshot,
            descriptor: &self.descriptor,
            permissions: self.permissions,
        };
        let plan = self.peer.call(json!({"call": "reconcile", "snapshot": snapshot}));
        unmeasured(plan.and_then(|plan| check.run(plan)))
    }
}

/// Makes a call of a result, with no usage. Only a component's fuel and memory can be measured.
fn unmeasured<T>(result: Result<T, Fault>) -> Call<T> {
    Call {
        result,
        usage: Usage::default(),
    }
}

struct DrivenPolicy {
    peer: Arc<Peer>,
    descriptor: PolicyDescriptor,
    config: Json,
}

impl DrivenPolicy {
    fn call<T: DeserializeOwned>(&self, function: &str, subject: &Subject) -> Result<T, Fault> {
        let mut parts = json!({});
        for (name, text) in subject.parts() {
            parts[name] = serde_json::from_str(text.unwrap_or("null")).unwrap_or_default();
        }
        self.peer
            .call(json!({"call": function, "subject": parts, "config": self.config}))
    }

    fn config_violations(&self) -> Result<Vec<Violation>, Fault> {
        let reported = self.peer.call(json!({"call": "checkConfig", "config": self.config}))?;
        Ok(config_violations(self, reported))
    }
}

impl PolicyGuest for DrivenPolicy {
    fn revision(&self) -> &str {
        "test"
    }

    fn descriptor(&self) -> &PolicyDescriptor {
        &self.descriptor
    }

    fn mutate(&self, subject: &Subject) -> Result<Answer<Json>, Fault> {
        Ok(Answer {
            value: self.call("mutate", subject)?,
            reads: None,
        })
    }

    fn validate(&self, subject: &Subject) -> Result<Answer<Vec<Violation>>, Fault> {
        let mut violations: Vec<_> = self.call("validate", subject)?;
        violations.truncate(Limits::default().plan_objects);
        Ok(Answer {
            value: violations,
            reads: None,
        })
    }

    fn validation_lookups(&self, subject: &Subject) -> Result<Vec<Lookup>, Fault> {
        self.call("validationLookups", subject)
    }

    fn supervise(&self, view: &View) -> Result<Actions, Fault> {
        let call = json!({"call": "supervise", "view": view, "config": self.config});
        within_object_limit(self.peer.call(call)?, &Limits::default())
    }
}
