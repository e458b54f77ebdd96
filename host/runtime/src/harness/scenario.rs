//! Reading and playing a scenario file, as far as that is the same for a mode and for a policy.

use std::ffi::OsStr;
use std::path::Path;
use std::sync::Arc;

use rayprism_api::json::parse_strict;
use rayprism_api::policy::PolicyGuest;
use rayprism_api::{Json, RayPolicySpec, Violation, validate};
use rayprism_core::policy::{Policy, PolicyState};
use rayprism_core::scenario::{self, BuiltinPolicy, Scenario};
use serde_json::{Map, Value, json};

use super::builtins::Builtins;
use super::case_file::{self, CaseError};
use super::report::TestResult;
use crate::call::Usage;
use crate::limits::Limits;
use crate::policy::PolicyRevision;

/// The name of the folder of scenarios, which is beside that of the cases.
pub(super) const FOLDER: &str = "scenarios";

/// Reads the file if it is a scenario, and returns `None` if it is a case. A file in the folder of scenarios is never
/// taken for a case, so that one which lacks its steps gets the right error.
pub(super) fn read(path: &Path) -> Result<Option<Scenario>, CaseError> {
    let document: Value = case_file::read(path)?;
    let is_in_folder = path.parent().and_then(Path::file_name) == Some(OsStr::new(FOLDER));
    if !is_in_folder && !Scenario::is_meant_by(&document) {
        return Ok(None);
    }
    Scenario::parse(document).map(Some).map_err(CaseError::at(path))
}

/// Makes a test's result of how the scenario at `path` went.
pub(super) fn result(path: &Path, played: Result<(), scenario::Failure>, usage: Usage) -> TestResult {
    TestResult {
        name: format!("scenario: {}", path.file_stem().unwrap_or_default().to_string_lossy()),
        result: played.map_err(|failure| format!("{}, {failure}", path.display())),
        usage,
        rewritten: None,
    }
}

/// Loads the policies that the scenario has beside the guest under test.
pub(super) fn other_policies(scenario: &Scenario, builtins: &Builtins) -> Result<Vec<Arc<Policy>>, Violation> {
    let mut policies: Vec<Arc<Policy>> = Vec::new();
    for (index, written) in scenario.policies.iter().enumerate() {
        let field = format!("policies[{index}]");
        if policies.iter().any(|earlier| earlier.name == written.name) {
            return Err(Violation::new(field, "an earlier policy has the same name"));
        }
        policies.push(load(written, builtins).map_err(|error| Violation::new(field, error))?);
    }
    Ok(policies)
}

fn load(written: &BuiltinPolicy, builtins: &Builtins) -> Result<Arc<Policy>, String> {
    let spec = policy_spec(&written.spec).map_err(|violation| violation.to_string())?;
    let module = builtins.policy(&written.builtin)?;
    let guest = PolicyRevision::new(
        &written.name,
        module,
        &Json::of(&spec.config),
        Limits::from(&spec.limits),
    );
    check_none(&guest.config_violations().map_err(|fault| fault.to_string())?)?;
    in_force(&written.name, spec, Arc::new(guest))
}

/// Reads a RayPolicy's spec as a scenario writes it, which is without a source.
pub(super) fn policy_spec(written: &Map<String, Value>) -> Result<RayPolicySpec, Violation> {
    let mut spec = written.clone();
    if spec.insert("source".to_owned(), json!({})).is_some() {
        return Err(Violation::new("source", "unknown field"));
    }
    parse_strict(spec.into(), "")
}

/// Makes a policy of a guest, which is granted what it declares unless the spec says otherwise. As in the operator, it
/// does not load if that is too little.
pub(super) fn in_force(
    name: &str,
    mut spec: RayPolicySpec,
    guest: Arc<dyn PolicyGuest>,
) -> Result<Arc<Policy>, String> {
    let needs = &guest.descriptor().extensions.needs;
    scenario::grant(needs, &mut spec);
    check_none(&spec.grants().violations(needs))?;
    Ok(Arc::new(Policy::new(name, spec, PolicyState::Ready(guest))))
}

pub(super) fn check_none(violations: &[Violation]) -> Result<(), String> {
    if violations.is_empty() {
        return Ok(());
    }
    Err(validate::describe(violations))
}
