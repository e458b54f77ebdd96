//! Runs a test on a guest that is no component, but the process at the other end of standard input and output.
//!
//! That is how pytest and Node run cases with no build. Each line out is a call, `{"call": NAME, ...}`, with its
//! arguments as a case file spells them. Each line in is its answer: `{"ok": VALUE}` or `{"error": TEXT}`. The last
//! line out is `{"findings": [{"name", "failure"}], "rewritten": [{"path", "diff"}]}`. Projects keep their copy of an
//! SDK, so add only optional fields.

use std::error::Error;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use rayprism_api::guest::{Descriptor, Fault, JobIdSource, Plan, Snapshot};
use rayprism_api::policy::{Answer, PolicyDescriptor, PolicyGuest, Subject};
use rayprism_api::supervision::{Actions, Lookup, View};
use rayprism_api::{Json, Kind, SubmissionModeSpec, Violation};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::builtins::Builtins;
use super::case_file::CaseError;
use super::mode::{self, ModeUnderTest};
use super::policy::{self, Configured};
use super::report::{OnDifference, Report, Rewrite};
use crate::call::{Call, Usage};
use crate::check::PlanCheck;
use crate::descriptor::{check_name_and_version, mode_extensions, policy_extensions};
use crate::limits::Limits;
use crate::permissions::Permissions;
use crate::policy::{config_violations, within_object_limit};
use crate::sandbox::reported;

/// Runs a mode's scenario, or its case and the conformance rules on its snapshot if that leads to a plan. The results
/// go to standard output, and a test that fails is no error here.
pub fn drive(
    file: &Path,
    under: Option<&SubmissionModeSpec>,
    builtins: &Builtins,
    bless: bool,
) -> Result<(), CaseError> {
    let description = Peer.describe().map_err(CaseError::at(file))?;
    let descriptor = description.into_mode().map_err(CaseError::at(file))?;
    let guest = DrivenMode {
        permissions: mode::permissions_under(under, &descriptor),
        descriptor,
    };
    let mut suite = mode::Suite::new(&guest, under, builtins);
    suite.run_file(file, |is_fault| on_difference(bless, is_fault))?;
    if suite.can_run_conformance() {
        suite.run_conformance();
    }
    send_report(&suite.report).map_err(CaseError::at(file))
}

/// Runs a policy's case or scenario, and the conformance rules on what that has shown the guest. The results go to
/// standard output, and a test that fails is no error here.
pub fn drive_policy(file: &Path, builtins: &Builtins, bless: bool) -> Result<(), CaseError> {
    let description = Peer.describe().map_err(CaseError::at(file))?;
    let descriptor = description.into_policy().map_err(CaseError::at(file))?;
    let configure = |config: &Json| {
        let guest = Arc::new(DrivenPolicy {
            descriptor: descriptor.clone(),
            config: config.clone(),
        });
        Configured {
            config_violations: guest.config_violations(),
            guest: guest.clone(),
            supervise_json: Box::new(move |view| guest.supervise_json(view)),
            usage: Arc::default(),
        }
    };
    let mut suite = policy::Suite::new(&configure, builtins);
    suite.run_file(file, |is_fault| on_difference(bless, is_fault))?;
    if suite.can_run_conformance() {
        suite.run_conformance();
    }
    suite.run_supervisor_conformance();
    send_report(&suite.report).map_err(CaseError::at(file))
}

/// Never blesses a fault. It is an exception in the guest's code, or a test run that was interrupted, and no other
/// case is run here that would show the guest to be broken.
fn on_difference(bless: bool, is_fault: bool) -> OnDifference {
    if bless && is_fault {
        return OnDifference::RefuseFault;
    }
    OnDifference::bless_if(bless)
}

fn send_report(report: &Report) -> io::Result<()> {
    let mut findings = Vec::new();
    let mut rewritten = Vec::new();
    for test in &report.0 {
        findings.push(json!({"name": test.name, "failure": test.result.as_ref().err()}));
        if let Some(Rewrite { path, diff }) = &test.rewritten {
            rewritten.push(json!({"path": path.to_string_lossy(), "diff": diff}));
        }
    }
    writeln!(
        io::stdout(),
        "{}",
        json!({"findings": findings, "rewritten": rewritten})
    )
}

/// The process at the other end of standard input and output.
struct Peer;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Reply<T> {
    Ok(T),
    Error(String),
}

impl Peer {
    /// Sends one call and parses its answer. With no answer, the call counts as a crash.
    fn call<T: DeserializeOwned>(&self, call: Value) -> Result<T, Fault> {
        let line = exchange(&call).unwrap_or_default();
        if line.is_empty() {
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

struct DrivenMode {
    descriptor: Descriptor,
    permissions: Permissions,
}

impl ModeUnderTest for DrivenMode {
    fn descriptor(&self) -> &Descriptor {
        &self.descriptor
    }

    fn with_permissions(&self, permissions: Permissions) -> Arc<dyn ModeUnderTest> {
        let descriptor = self.descriptor.clone();
        Arc::new(Self {
            descriptor,
            permissions,
        })
    }

    fn call_validate(&self, job: &Json, config: &Json) -> Call<Vec<Violation>> {
        let call = json!({"call": "validate", "job": job, "config": config});
        unmeasured(Peer.call(call))
    }

    fn call_reconcile(&self, snapshot: &Snapshot) -> Call<Plan> {
        let check = PlanCheck {
            snapshot,
            descriptor: &self.descriptor,
            permissions: &self.permissions,
        };
        let plan = Peer.call(json!({"call": "reconcile", "snapshot": snapshot}));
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
    descriptor: PolicyDescriptor,
    config: Json,
}

impl DrivenPolicy {
    fn call<T: DeserializeOwned>(&self, function: &str, subject: &Subject) -> Result<T, Fault> {
        let mut parts = json!({});
        for (name, text) in subject.parts() {
            parts[name] = serde_json::from_str(text.unwrap_or("null")).unwrap_or_default();
        }
        Peer.call(json!({"call": function, "subject": parts, "config": self.config}))
    }

    fn supervise_json(&self, view: &impl Serialize) -> Result<Actions, Fault> {
        let call = json!({"call": "supervise", "view": view, "config": self.config});
        within_object_limit(Peer.call(call)?, &Limits::default())
    }

    fn config_violations(&self) -> Result<Vec<Violation>, Fault> {
        let reported = Peer.call(json!({"call": "checkConfig", "config": self.config}))?;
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
        self.supervise_json(view)
    }
}
