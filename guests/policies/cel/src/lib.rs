//! Cel: rules that are each one expression in the Common Expression Language.

mod expression;
mod functions;
mod variables;

use cel::Context;
use rayprism_policy_sdk::{Policy, Result, Subject, Violation, export_policy};

use crate::expression::Expression;

/// Each rule can give a violation, and by default the host takes no more than this many.
const MAX_RULES: usize = 64;
const KINDS: [&str; 4] = ["RayJob", "RayCluster", "RayService", "RayClusterPool"];

#[derive(serde::Deserialize)]
struct Config {
    #[serde(default)]
    rules: Vec<Rule>,
}

#[derive(serde::Deserialize)]
struct Rule {
    /// A workload passes if this is true.
    expression: String,
    message: String,
    /// The path that a violation names.
    field: Option<String>,
    /// The kinds of owner that the rule is for. An empty list stands for all.
    #[serde(default)]
    kinds: Vec<String>,
}

fn check_config(config: &Config) -> Vec<Violation> {
    if config.rules.is_empty() || config.rules.len() > MAX_RULES {
        let message = format!("give from 1 to {MAX_RULES} rules, each with an expression and a message");
        return vec![Violation::new("config.rules", message)];
    }
    let environment = functions::environment();
    let mut violations = Vec::new();
    for (index, rule) in config.rules.iter().enumerate() {
        if let Err(violation) = check_rule(rule, &environment) {
            let field = format!("config.rules[{index}].{}", violation.field);
            violations.push(Violation::new(field, violation.message));
        }
    }
    violations
}

/// Returns the rule's first violation, whose field is a key of the rule.
fn check_rule(rule: &Rule, environment: &cel::Env) -> Result<(), Violation> {
    Expression::parse(&rule.expression)
        .and_then(|expression| expression.check_names(environment))
        .map_err(|message| Violation::new("expression", message))?;
    if rule.message.trim().is_empty() {
        return Err(Violation::new("message", "must say what is wrong, and what to do"));
    }
    if let Some(unknown) = rule.kinds.iter().find(|kind| !KINDS.contains(&kind.as_str())) {
        let message = format!("{unknown} is not a kind of workload. Use {}", KINDS.join(", "));
        return Err(Violation::new("kinds", message));
    }
    Ok(())
}

fn validate(subject: &Subject, config: &Config) -> Result<Vec<Violation>> {
    let mut context = functions::context()?;
    let mut violations = Vec::new();
    for (index, rule) in config.rules.iter().enumerate() {
        if !rule.is_for_owner_of(subject) {
            continue;
        }
        for condition in conditions_to_judge(Expression::parse(&rule.expression)?, subject) {
            let message = match evaluate(&condition, subject, &mut context) {
                Ok(true) => continue,
                Ok(false) => rule.message.clone(),
                Err(cause) => format!("{} (config.rules[{index}] {cause})", rule.message),
            };
            let field = rule.field.as_deref().unwrap_or(default_field(&condition, subject));
            violations.push(Violation::new(field, message));
            break;
        }
    }
    Ok(violations)
}

/// Returns the whole expression, unless it needs a part that is absent. Then each of its conditions that does not must
/// still hold.
fn conditions_to_judge(expression: Expression, subject: &Subject) -> Vec<Expression> {
    if !needs_absent_part(&expression, subject) {
        return vec![expression];
    }
    let mut conditions = expression.into_conditions();
    conditions.retain(|condition| !needs_absent_part(condition, subject));
    conditions
}

impl Rule {
    fn is_for_owner_of(&self, subject: &Subject) -> bool {
        self.kinds.is_empty() || self.kinds.iter().any(|kind| subject.owner.at("/kind") == *kind)
    }
}

/// Says whether the expression reads a part that the subject lacks, and does not itself test for that.
///
/// A policy sees one workload several times, and not always whole. Such a rule has its say when the part is there.
fn needs_absent_part(expression: &Expression, subject: &Subject) -> bool {
    (subject.cluster.is_none() && expression.takes_for_granted("cluster"))
        || (subject.cluster.is_none() && names_pods(expression) && subject.pods.is_empty())
        || (subject.request.is_none() && expression.takes_for_granted("request"))
        || (expression.takes_field_for_granted("owner", "spec") && subject.owner.at("/spec").is_null())
}

fn names_pods(expression: &Expression) -> bool {
    expression.names("pods") || expression.names("totals")
}

/// Adds the variables that the expression is the first to name, and evaluates it.
///
/// No other part is read, so the host can reuse the answer for workloads that differ only in those.
fn evaluate(expression: &Expression, subject: &Subject, context: &mut Context) -> Result<bool, String> {
    for (name, read) in variables::ALL {
        if expression.names(name) && context.get_variable(name).is_none() {
            context.add_variable_from_value(name, read(subject));
        }
    }
    expression.evaluate(context)
}

/// Returns the part that a rule is about. The host tells from it whether a running cluster may still get Pods.
fn default_field(expression: &Expression, subject: &Subject) -> &'static str {
    if subject.cluster.is_some() && (names_pods(expression) || expression.names("cluster")) {
        "cluster.spec"
    } else if names_pods(expression) || expression.names("templates") {
        "templates"
    } else if expression.names("request") {
        "request"
    } else if expression.takes_field_for_granted("owner", "spec") {
        "owner.spec"
    } else {
        "owner.metadata"
    }
}

export_policy!(
    Policy::new("Cel", env!("CARGO_PKG_VERSION"))
        .check_config(check_config)
        .validate(validate)
);
