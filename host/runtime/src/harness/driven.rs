//! Runs a case on a guest that is no component, but the process at the other end of standard input and output.
//!
//! That is how pytest and Node run cases with no build. Each line out is a call, `{"call": NAME, ...}`, with its
//! arguments as a case file spells them. Each line in is its answer: `{"ok": VALUE}` or `{"error": TEXT}`. The last line
//! out is `{"findings": [{"name", "failure"}]}`. Projects keep their copy of an SDK, so add only optional fields.

use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rayprism_api::guest::{CAPABILITIES, Descriptor, Fault, JobIdSource, Plan, Snapshot};
use rayprism_api::policy::{Answer, PolicyDescriptor, PolicyGuest, Subject};
use rayprism_api::{Json, Kind, Violation};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::case::{CaseError, at};
use super::policy::{self, Configured};
use super::{Callee, Finding, Report, conformance, run_cases};
use crate::descriptor::{check_identity, read_extensions};
use crate::sandbox::reported;
use crate::{Call, Limits, Permissions, Usage, check};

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

impl Peer {
    fn call<T: DeserializeOwned>(&self, call: Value) -> Result<T, Fault> {
        let mut line = String::new();
        if writeln!(io::stdout(), "{call}")
            .and_then(|()| io::stdin().read_line(&mut line))
            .unwrap_or(0)
            == 0
        {
            self.has_gone.store(true, Ordering::Relaxed);
            return Err(Fault::Crashed("it did not answer on standard input".to_owned()));
        }
        match serde_json::from_str(&line) {
            Ok(Reply::Ok(value)) => Ok(value),
            Ok(Reply::Error(message)) => Err(reported(message)),
            Err(error) => Err(Fault::Refused(format!("its answer is malformed: {error}"))),
        }
    }

    fn describe(&self, capabilities: &[&str]) -> Result<Description, String> {
        let described: Description = self.call(json!({"call": "describe"})).map_err(|it| it.to_string())?;
        check_identity(&described.name, &described.version).map_err(|it| it.to_string())?;
        read_extensions(described.extensions.text(), capabilities).map_err(|it| it.to_string())?;
        Ok(described)
    }

    /// A test run that is interrupted must not leave its case expecting a crash.
    fn is_there(&self) -> bool {
        !self.has_gone.load(Ordering::Relaxed)
    }
}

fn conclude(report: &Report) -> io::Result<()> {
    let findings = report
        .0
        .iter()
        .map(|Finding { name, failure, .. }| json!({"name": name, "failure": failure}));
    writeln!(io::stdout(), "{}", json!({"findings": Vec::from_iter(findings)}))
}

struct DrivenMode<'a> {
    peer: &'a Peer,
    descriptor: Descriptor,
    permissions: &'a Permissions,
}

impl Callee for DrivenMode<'_> {
    fn call_validate(&self, job: &Json, config: &Json) -> Call<Vec<Violation>> {
        let result = self
            .peer
            .call(json!({"call": "validate", "job": job, "config": config}));
        Call {
            result,
            usage: Usage::default(),
        }
    }

    fn call_reconcile(&self, snapshot: &Snapshot) -> Call<Plan> {
        let plan = self.peer.call(json!({"call": "reconcile", "snapshot": snapshot}));
        let result = plan.and_then(|plan| check::plan(plan, snapshot, &self.descriptor, self.permissions));
        Call {
            result,
            usage: Usage::default(),
        }
    }
}

/// Runs a mode's case, and the conformance suite on its snapshot if that leads to a plan.
pub fn drive(case: &Path, permissions: &Permissions, bless: bool) -> Result<(), CaseError> {
    let peer = &Peer::default();
    let Description {
        name,
        version,
        kinds,
        job_id,
        ..
    } = peer.describe(&CAPABILITIES).map_err(at(case))?;
    let job_id = match job_id.as_str() {
        "host" => JobIdSource::Host,
        "user" => JobIdSource::User,
        "none" => JobIdSource::None,
        other => {
            return Err(at(case)(format!(
                "the job id must come from host, user or none, not {other:?}"
            )));
        }
    };
    // The plan check does not ask what submits.
    let descriptor = Descriptor {
        name,
        version,
        kinds,
        job_id,
        submitters: Vec::new(),
    };
    let guest = DrivenMode {
        peer,
        descriptor,
        permissions,
    };
    let (mut report, snapshots) = run_cases(&guest, &[case.to_owned()], &|| bless && peer.is_there())?;
    if !snapshots.is_empty() {
        report.0.extend(conformance::run(&guest, &snapshots));
    }
    conclude(&report).map_err(at(case))
}

struct DrivenPolicy {
    peer: Arc<Peer>,
    descriptor: PolicyDescriptor,
    config: Json,
}

impl DrivenPolicy {
    fn call<T: DeserializeOwned>(&self, call: &str, subject: &Subject) -> Result<T, Fault> {
        let parse = |text: Option<&str>| text.and_then(|text| serde_json::from_str::<Value>(text).ok());
        let subject = Value::from_iter(subject.parts().map(|(name, text)| (name, parse(text))));
        self.peer
            .call(json!({"call": call, "subject": subject, "config": self.config}))
    }

    fn config_violations(&self) -> Result<Vec<Violation>, Fault> {
        let violations: Vec<_> = self.peer.call(json!({"call": "checkConfig", "config": self.config}))?;
        Ok(if violations.is_empty() {
            Vec::from_iter(rayprism_core::policy::try_out(self))
        } else {
            violations
        })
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
}

/// The same for a policy.
pub fn drive_policy(case: &Path, bless: bool) -> Result<(), CaseError> {
    let peer = Arc::<Peer>::default();
    let Description {
        name,
        version,
        mutates,
        validates,
        ..
    } = peer.describe(&[]).map_err(at(case))?;
    let descriptor = PolicyDescriptor {
        name,
        version,
        mutates,
        validates,
    };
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
    let (mut report, reviewed) = policy::run_cases(&configure, &[case.to_owned()], &|| bless && peer.is_there())?;
    if !reviewed.is_empty() {
        report.0.extend(policy::conformance(&reviewed));
    }
    conclude(&report).map_err(at(case))
}
