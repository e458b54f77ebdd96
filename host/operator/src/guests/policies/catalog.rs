//! The policies as the workloads' controllers see them, and what those report back.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use rayprism_api::policy::Violator;
use rayprism_api::{Kind, Meta, ObjectRef};
use rayprism_core::guests::{Tally, WorkloadFault};
use rayprism_core::policy::{FailureKind, Policies, PolicyFailure, Selection};

use super::in_force::PoliciesInForce;
use crate::engine::Wakeups;
use crate::metrics::{Metrics, PolicyHealth};

/// The kinds that can own a RayCluster.
const OWNER_KINDS: [Kind; 3] = [Kind::RAY_JOB, Kind::RAY_SERVICE, Kind::RAY_CLUSTER_POOL];

/// The policies in force, and what they have found in each workload. It does no I/O.
pub(crate) struct PolicyCatalog {
    pub in_force: PoliciesInForce,
    pub metrics: Arc<Metrics>,
    wakeups: Arc<Wakeups>,
    /// The key is the workload. One with no failures is left out.
    reports: Mutex<BTreeMap<ObjectRef, WorkloadReport>>,
}

#[derive(Default)]
struct WorkloadReport {
    /// The name of the job, service or pool that owns the workload. It is empty if none does.
    owner: String,
    policy_failures: Vec<PolicyFailure>,
}

impl WorkloadReport {
    fn first_failure(&self, policy: &str) -> Option<&FailureKind> {
        let failure = self.policy_failures.iter().find(|failure| failure.policy == policy)?;
        Some(&failure.kind)
    }
}

impl Policies for PolicyCatalog {
    fn select(&self, workload: &Meta) -> Selection {
        self.in_force.select(workload).unwrap_or_else(Selection::unknown)
    }

    fn exists(&self, name: &str) -> bool {
        // While the policies cannot be listed, any of them may exist.
        self.in_force.guests.check_listed().is_err() || self.in_force.contains(name)
    }
}

impl PolicyCatalog {
    pub fn new(in_force: PoliciesInForce, wakeups: Arc<Wakeups>, metrics: Arc<Metrics>) -> Self {
        Self {
            in_force,
            metrics,
            wakeups,
            reports: Mutex::default(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.in_force.is_empty()
    }

    /// Replaces what the policies have found in a workload. If that has changed, wakes each RayPolicy that the old or
    /// the new failures name.
    ///
    /// For a RayCluster, `owner` is the name of the job, service or pool that owns it. Otherwise it is empty.
    pub fn report(&self, workload: &ObjectRef, owner: &str, policy_failures: Vec<PolicyFailure>) {
        let earlier = if policy_failures.is_empty() {
            self.reports.lock().remove(workload)
        } else {
            let report = WorkloadReport {
                owner: owner.to_owned(),
                policy_failures: policy_failures.clone(),
            };
            self.reports.lock().insert(workload.clone(), report)
        };
        let earlier = earlier.unwrap_or_default().policy_failures;
        if earlier == policy_failures {
            return;
        }
        for failure in earlier.iter().chain(&policy_failures) {
            self.wakeups.wake(Kind::RAY_POLICY.named("", &failure.policy));
        }
    }

    /// Returns the workloads that break a policy, and those on which its guest fails. Each is listed once, by its first
    /// failure.
    pub fn tally(&self, policy: &str) -> Tally {
        let reports = self.reports.lock();
        let has_failure = |workload: &ObjectRef| {
            let report = reports.get(workload);
            report.is_some_and(|report| report.first_failure(policy).is_some())
        };
        let mut tally = Tally::default();
        for (workload, report) in reports.iter() {
            let Some(kind) = report.first_failure(policy) else {
                continue;
            };
            // A cluster is left out if its owner fails this policy too. Only the owner's name is known, not its kind.
            let possible_owners = OWNER_KINDS.map(|kind| kind.named(&workload.namespace, &report.owner));
            if possible_owners.iter().any(has_failure) {
                continue;
            }
            match kind {
                FailureKind::Violation { violation, .. } => tally.violators.push(Violator {
                    kind: workload.kind.kind.to_string(),
                    namespace: workload.namespace.clone(),
                    name: workload.name.clone(),
                    field: violation.field.clone(),
                    message: violation.message.clone(),
                }),
                FailureKind::Fault(fault) => tally.faults.push(WorkloadFault {
                    workload: workload.clone(),
                    fault: fault.clone(),
                }),
            }
        }
        tally
    }

    /// Returns the gauges of each policy that this operator has tried to load.
    pub fn health(&self) -> Vec<PolicyHealth> {
        let mut all = Vec::new();
        for policy in self.in_force.existing() {
            let serving = self.in_force.guests.get(&policy.name).unwrap_or_default();
            if serving.generation == 0 {
                continue;
            }
            let tally = self.tally(&policy.name);
            all.push(PolicyHealth {
                name: policy.name.clone(),
                action: policy.spec.action,
                is_ready: serving.error.is_none(),
                violations: tally.violators.len(),
                faults: tally.faults.len(),
            });
        }
        all
    }
}
