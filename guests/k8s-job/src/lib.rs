//! K8sJobMode, as a component. Its logic is in the SDK, where other modes can build on it.

use rayprism_sdk::builtin::k8s_job;
use rayprism_sdk::{Descriptor, Document, Mode, Plan, Result, Snapshot, Violation, export_mode};

struct K8sJob;

impl Mode for K8sJob {
    fn describe() -> Descriptor {
        k8s_job::describe("K8sJobMode", env!("CARGO_PKG_VERSION"))
    }

    fn validate(job: &Document, config: &Document) -> Result<Vec<Violation>> {
        Ok(k8s_job::validate(job, config))
    }

    fn reconcile(snapshot: &Snapshot) -> Result<Plan> {
        k8s_job::plan(snapshot, snapshot.request())
    }
}

export_mode!(K8sJob);
