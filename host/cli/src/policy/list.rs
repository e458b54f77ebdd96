//! `rayprism policy list`

use anyhow::{Context, Result};
use rayprism_api::{Kind, Object, RayPolicySpec, RayPolicyStatus};
use rayprism_operator::kube::Filter;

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
    let mut policies = live::list(&connection.client()?, &Kind::RAY_POLICY, None, Filter::All)
        .await
        .context("cannot list RayPolicies")?;
    policies.sort_by_cached_key(|policy| {
        (
            policy.field::<RayPolicySpec>("spec").order,
            policy.metadata.name.clone(),
        )
    });
    print_table(&Vec::from_iter(
        [HEADINGS.map(String::from).to_vec()]
            .into_iter()
            .chain(policies.iter().map(row)),
    ))
}

fn row(policy: &Object) -> Vec<String> {
    let (spec, status): (RayPolicySpec, RayPolicyStatus) = (policy.field("spec"), policy.field("status"));
    let covers = match (&spec.namespace_selector, &spec.object_selector) {
        (None, None) => "all",
        (Some(_), None) => "some namespaces",
        (_, Some(_)) => "some workloads",
    };
    let problem = status.conditions.0.iter().find(|condition| condition.status == "False");
    let state = match problem {
        _ if status.observed_generation < policy.metadata.generation => "no operator has loaded it".to_owned(),
        Some(problem) => format!("{}: {}", problem.reason, problem.message.replace('\n', " ")),
        None => "in force".to_owned(),
    };
    let (action, order, violations) = (
        spec.action.to_string(),
        spec.order.to_string(),
        status.violations.to_string(),
    );
    vec![
        policy.metadata.name.clone(),
        status.guest,
        status.version,
        action,
        order,
        covers.to_owned(),
        violations,
        state,
    ]
}
