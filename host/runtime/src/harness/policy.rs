//! A policy's case files: a config and a manifest, and what the policy should make of them.
//!
//! Users keep these files: add only optional fields.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use rayprism_api::guest::Fault;
use rayprism_api::manifest::{self, Manifest};
use rayprism_api::policy::PolicyGuest;
use rayprism_api::{Json, Meta, Violation};
use rayprism_core::Config;
use rayprism_core::policy::{self, Policy, PolicyState, Problem, Review, Selection, Template, Workload};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::case::{self, CaseError, at};
use super::{Finding, Report};
use crate::{Limits, PolicyModule, PolicyRevision, Usage};

#[derive(Deserialize)]
struct Case {
    #[serde(default)]
    config: Json,
    /// A RayJob or a RayCluster.
    resource: Value,
    /// Its `name`, `labels` and `annotations`.
    #[serde(default)]
    namespace: Meta,
    /// The Pods that a job's mode would run beside the cluster.
    #[serde(default)]
    templates: Vec<Json>,
    #[serde(default)]
    expect: Option<Outcome>,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Outcome {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    changes: BTreeMap<String, Value>,
    /// Of the config, if it has any, and otherwise of the workload.
    violations: Vec<Violation>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

/// A guest with one case's config.
pub(super) struct Configured {
    pub guest: Arc<dyn PolicyGuest>,
    pub config_violations: Result<Vec<Violation>, Fault>,
    /// Of its costliest call.
    pub usage: Arc<Mutex<Usage>>,
}

/// That guest, in the case's namespace.
pub(super) struct Tester {
    configured: Configured,
    namespace: Meta,
}

/// The cases that came to a review, each with its mutated workload.
type Reviewed = Vec<(Tester, Workload)>;

/// What it says is wrong with a policy, given a workload that it has mutated.
type Rule = fn(&Tester, &Workload) -> Option<String>;

const RULES: [(&str, Rule); 3] = [
    ("changes nothing more in its own result", is_idempotent),
    ("copes with each part missing", copes_with_missing_parts),
    ("tolerates unknown fields", tolerates_unknown_fields),
];

/// Runs every `*.yaml` in `folder`, then the conformance suite. With `bless`, a case that differs is rewritten.
pub fn run_policy(module: &Arc<PolicyModule>, limits: Limits, folder: &Path, bless: bool) -> Result<Report, CaseError> {
    let configure = |config: &Json| Configured::of(PolicyRevision::new("test", module.clone(), config, limits));
    let (mut report, reviewed) = run_cases(&configure, &case::files(folder)?, &|| bless)?;
    report.0.extend(conformance(&reviewed));
    Ok(report)
}

/// `bless` is asked once the guest has answered.
pub(super) fn run_cases(
    configure: &dyn Fn(&Json) -> Configured,
    paths: &[PathBuf],
    bless: &dyn Fn() -> bool,
) -> Result<(Report, Reviewed), CaseError> {
    let (mut report, mut reviewed) = (Report::default(), Vec::new());
    for path in paths {
        let case: Case = case::read(path)?;
        let tester = Tester::new(configure(&case.config), &case.namespace);
        let (actual, result) = tester.outcome(&case.workload().map_err(at(path))?);
        report.add_case(path, (case.expect.as_ref(), &actual), tester.take_usage(), bless())?;
        reviewed.extend(result.map(|workload| (tester, workload)));
    }
    Ok((report, reviewed))
}

pub(super) fn conformance(reviewed: &[(Tester, Workload)]) -> [Finding; RULES.len()] {
    RULES.map(|(name, rule)| {
        let tried = reviewed
            .iter()
            .map(|(tester, workload)| (rule(tester, workload), tester.take_usage()));
        let worst = tried.max_by_key(|(failure, usage)| (failure.is_some(), usage.fuel));
        let (failure, usage) = worst.unwrap_or((
            Some("no case has a valid config and no error".to_owned()),
            Usage::default(),
        ));
        Finding {
            name: format!("conformance: {name}"),
            failure,
            usage,
        }
    })
}

impl Case {
    fn workload(&self) -> Result<Workload, Box<dyn std::error::Error>> {
        let template = |template: &Json| Template {
            name: "submitter".to_owned(),
            template: template.value().into(),
            count: 1,
        };
        match manifest::read(&self.resource.to_string())?.pop() {
            Some(Manifest::Job(job)) => Ok(Workload::of_job(&job, self.templates.iter().map(template).collect())?),
            Some(Manifest::Cluster(cluster)) if self.templates.is_empty() => Ok(Workload::of_cluster(&cluster)),
            _ => Err(Violation::new(
                "resource",
                "must be a RayJob, or a RayCluster with no templates beside it",
            )
            .into()),
        }
    }
}

impl Configured {
    fn of(mut guest: PolicyRevision) -> Self {
        let usage = Arc::<Mutex<Usage>>::default();
        let costliest = usage.clone();
        guest.observer = Some(Arc::new(move |_, fault, call| {
            let mut costliest = costliest.lock();
            (fault.is_some() || call.fuel > costliest.fuel).then(|| costliest.clone_from(call));
        }));
        Self {
            config_violations: guest.config_violations(),
            guest: Arc::new(guest),
            usage,
        }
    }
}

impl Tester {
    fn new(configured: Configured, namespace: &Meta) -> Self {
        Self {
            configured,
            namespace: namespace.clone(),
        }
    }

    fn take_usage(&self) -> Usage {
        std::mem::take(&mut self.configured.usage.lock())
    }

    fn review(&self, workload: &Workload) -> Result<Review, String> {
        // A new one each time, which knows no earlier answer.
        let policy = Policy::new(
            "test",
            Default::default(),
            PolicyState::Ready(self.configured.guest.clone()),
        );
        let selection = Selection::of([&policy.into()], &Meta::default(), &self.namespace);
        let review = policy::review(workload.clone(), &selection, &Config::default(), false);
        match review.findings.first().map(|finding| &finding.problem) {
            Some(Problem::Fault(fault)) => Err(fault.to_string()),
            _ => Ok(review),
        }
    }

    /// With the mutated workload, if it came to that.
    fn outcome(&self, workload: &Workload) -> (Outcome, Option<Workload>) {
        let reviewed = match self.configured.config_violations.clone() {
            Ok(violations) if !violations.is_empty() => {
                return (
                    Outcome {
                        violations,
                        ..Outcome::default()
                    },
                    None,
                );
            }
            checked => checked
                .map_err(|fault| fault.to_string())
                .and_then(|_| self.review(workload)),
        };
        match reviewed {
            Err(error) => (
                Outcome {
                    error: Some(error),
                    ..Outcome::default()
                },
                None,
            ),
            Ok(Review {
                workload: mutated,
                findings,
                ..
            }) => {
                let violations = findings
                    .iter()
                    .filter_map(|finding| finding.violation().cloned())
                    .collect();
                (
                    Outcome {
                        changes: policy::changes(workload, &mutated),
                        violations,
                        error: None,
                    },
                    Some(mutated),
                )
            }
        }
    }
}

/// A submitter inherits from a head that has been mutated, and is then mutated itself.
fn is_idempotent(tester: &Tester, mutated: &Workload) -> Option<String> {
    match tester.review(mutated) {
        Ok(again) => again
            .mutations
            .first()
            .map(|mutation| format!("run again, it changes {}", mutation.field)),
        Err(fault) => Some(format!("run again: {fault}")),
    }
}

fn copes_with_missing_parts(tester: &Tester, whole: &Workload) -> Option<String> {
    let without = |what: &str, remove: fn(&mut Workload)| {
        let mut partial = whole.clone();
        remove(&mut partial);
        tester
            .review(&partial)
            .err()
            .map(|fault| format!("with no {what}: {fault}"))
    };
    without("cluster", |it| it.cluster = None).or_else(|| {
        without("request and no templates", |it| {
            (it.request, it.templates) = (None, Vec::new())
        })
    })
}

fn tolerates_unknown_fields(tester: &Tester, workload: &Workload) -> Option<String> {
    let (mut extended, mut owner) = (workload.clone(), workload.owner.value());
    (owner["fieldFromTheFuture"], owner["metadata"]["fieldFromTheFuture"]) = (json!([1, null]), json!({}));
    extended.owner = Json::of(&owner);
    tester.review(&extended).err()
}
