//! What is particular to a RayPolicy: it reports the workloads that break it, and those on which its guest fails.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use rayprism_api::condition::HEALTHY;
use rayprism_api::guest::Fault;
use rayprism_api::mode::Source;
use rayprism_api::policy::Violator;
use rayprism_api::{Kind, ObjectRef, RayPolicySpec, RayPolicyStatus};
use serde_json::{Map, Value};

use super::serving::RevisionInfo;
use super::spec::{CommonStatus, GuestSpec, LimitsFrom};

const MAX_LISTED_VIOLATORS: usize = 20;

/// What one policy has found, over all workloads.
#[derive(Clone, Debug, Default)]
pub struct Tally {
    pub violators: Vec<Violator>,
    pub faults: Vec<WorkloadFault>,
}

/// A workload on which a policy's guest fails.
#[derive(Clone, Debug)]
pub struct WorkloadFault {
    pub workload: ObjectRef,
    pub fault: Fault,
}

impl GuestSpec for RayPolicySpec {
    type Status = RayPolicyStatus;
    type Usage = Tally;

    const KIND: Kind = Kind::RAY_POLICY;
    const PLURAL: &'static str = "RayPolicies";
    const LAST_GOOD_LIMITS: LimitsFrom = LimitsFrom::SavedCopy;
    /// Violations come in bursts, since a change of policy wakes every workload.
    const USAGE_DELAY: Option<SignedDuration> = Some(SignedDuration::from_secs(2));

    fn source(&self) -> Option<&Source> {
        Some(&self.source)
    }

    fn config(&self) -> &Map<String, Value> {
        &self.config
    }

    fn namespace_selector(&self) -> Option<&LabelSelector> {
        self.namespace_selector.as_ref()
    }

    fn common_status(status: &RayPolicyStatus) -> CommonStatus {
        CommonStatus {
            conditions: status.conditions.clone(),
            observed_generation: status.observed_generation,
            revision: status.revision.clone(),
            ..CommonStatus::default()
        }
    }

    fn updated_status(earlier: &RayPolicyStatus, common: CommonStatus, main: RevisionInfo) -> RayPolicyStatus {
        RayPolicyStatus {
            conditions: common.conditions,
            observed_generation: common.observed_generation,
            revision: common.revision,
            guest: main.guest,
            version: main.version,
            digest: main.digest,
            ..earlier.clone()
        }
    }

    fn report_usage(status: &mut RayPolicyStatus, tally: &Tally, now: Timestamp) {
        status.violations = tally.violators.len().try_into().unwrap_or(i32::MAX);
        status.violators = tally.violators.iter().take(MAX_LISTED_VIOLATORS).cloned().collect();
        report_health(status, &tally.faults, now);
    }

    fn revisions_named_in(status: RayPolicyStatus) -> Vec<String> {
        vec![status.revision]
    }
}

/// Sets the condition `Healthy`, which a policy has only once it has a revision.
fn report_health(status: &mut RayPolicyStatus, faults: &[WorkloadFault], now: Timestamp) {
    if status.revision.is_empty() {
        status.conditions.remove(HEALTHY);
        return;
    }
    let Some(WorkloadFault { workload, fault }) = faults.first() else {
        status.conditions.set(HEALTHY, true, "CallsSucceed", "", now);
        return;
    };
    let message = format!(
        "It fails on {} workload(s). On {} {}/{}, {fault}",
        faults.len(),
        workload.kind.kind,
        workload.namespace,
        workload.name
    );
    status.conditions.set(HEALTHY, false, fault.reason(), &message, now);
}
