//! What any policy must do, checked on variations of the workloads that it has mutated.

use rayprism_api::Json;
use rayprism_core::policy::Workload;
use serde_json::json;

use super::tester::Tester;
use crate::harness::report::{TestResult, Trial};

/// A case that came to a review.
pub(super) struct ReviewedCase {
    pub tester: Tester,
    pub mutated: Workload,
}

/// Tries a policy on a workload that it has mutated. The error says what is wrong with the policy.
type Rule = fn(&Tester, &Workload) -> Result<(), String>;

const RULES: [(&str, Rule); 3] = [
    ("changes nothing more in its own result", is_idempotent),
    ("copes with each part missing", copes_with_missing_parts),
    ("tolerates unknown fields", tolerates_unknown_fields),
];

pub(super) fn run(cases: &[ReviewedCase]) -> Vec<TestResult> {
    let mut results = Vec::new();
    for (name, rule) in RULES {
        let trials = cases.iter().map(|case| Trial {
            result: rule(&case.tester, &case.mutated),
            usage: case.tester.configured.take_usage(),
        });
        let if_untried = "no case has a valid config and no error";
        results.push(TestResult::of_rule(name, trials, if_untried));
    }
    results
}

/// Fails if the policy changes a workload that it has mutated already. This matters since a submitter inherits from a
/// head that has been mutated, and is then mutated itself.
fn is_idempotent(tester: &Tester, mutated: &Workload) -> Result<(), String> {
    let again = tester.review(mutated).map_err(|fault| format!("run again: {fault}"))?;
    match again.mutations.first() {
        Some(mutation) => Err(format!("run again, it changes {}", mutation.field)),
        None => Ok(()),
    }
}

/// Fails if the policy has a fault with no cluster, or with no request and no templates. Violations are allowed.
fn copes_with_missing_parts(tester: &Tester, whole: &Workload) -> Result<(), String> {
    let mut without_cluster = whole.clone();
    without_cluster.cluster = None;
    if let Err(fault) = tester.review(&without_cluster) {
        return Err(format!("with no cluster: {fault}"));
    }

    let mut cluster_alone = whole.clone();
    cluster_alone.request = None;
    cluster_alone.templates.clear();
    if let Err(fault) = tester.review(&cluster_alone) {
        return Err(format!("with no request and no templates: {fault}"));
    }
    Ok(())
}

fn tolerates_unknown_fields(tester: &Tester, workload: &Workload) -> Result<(), String> {
    let mut owner = workload.owner.value();
    owner["fieldFromTheFuture"] = json!([1, null]);
    owner["metadata"]["fieldFromTheFuture"] = json!({});
    let mut extended = workload.clone();
    extended.owner = Json::of(&owner);
    tester.review(&extended)?;
    Ok(())
}
