//! `rayprism policy list` prints a table of the cluster's RayPolicies.

use anyhow::{Context, Result};
use rayprism_api::{Kind, Object, RayPolicySpec, RayPolicyStatus};
use rayprism_operator::kube::Filter;

use crate::guest::resource::NOT_LOADED;
use crate::live::{self, Connection};
use crate::output::print_table;

const HEADINGS: [&str; 8] = [
    "NAME",
    "GUEST",
    "VERSION",
    "ACTION",
    "ORDER",
    "COVERS",
    "VIOLATIONS",
    "STATE",
];

pub async fn run(connection: &Connection) -> Result<()> {
    let client = connection.client()?;
    let mut policies = live::list(&client, &Kind::RAY_POLICY, None, Filter::All)
        .await
        .context("cannot list RayPolicies")?;
    policies.sort_by_cached_key(|policy| {
        let spec: RayPolicySpec = policy.field("spec");
        (spec.order, policy.metadata.name.clone())
    });
    let mut rows = vec![HEADINGS.map(String::from).to_vec()];
    rows.extend(policies.iter().map(row));
    print_table(&rows)
}

fn row(policy: &Object) -> Vec<String> {
    let spec: RayPolicySpec = policy.field("spec");
    let status: RayPolicyStatus = policy.field("status");
    let state = describe_state(policy.metadata.generation, &status);
    vec![
        policy.metadata.name.clone(),
        status.guest,
        status.version,
        spec.action.to_string(),
        spec.order.to_string(),
        describe_coverage(&spec).to_owned(),
        status.violations.to_string(),
        state,
    ]
}

fn describe_coverage(spec: &RayPolicySpec) -> &'static str {
    if spec.object_selector.is_some() {
        "some workloads"
    } else if spec.namespace_selector.is_some() {
        "some namespaces"
    } else {
        "all"
    }
}

/// Returns the text for the column STATE: that no operator has seen this generation, or the first condition that is
/// False, or else that the policy is in force.
fn describe_state(generation: i64, status: &RayPolicyStatus) -> String {
    if status.observed_generation < generation {
        return NOT_LOADED.to_owned();
    }
    match status.conditions.0.iter().find(|condition| condition.status == "False") {
        Some(unmet) => format!("{}: {}", unmet.reason, unmet.message.replace('\n', " ")),
        None => "in force".to_owned(),
    }
}
