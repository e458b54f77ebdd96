//! K8sJobMode plus a team's policy: every job gets `TEAM`, and may have at most `config.maxGpus` GPUs.

use rayprism_sdk::builtin::k8s_job;
use rayprism_sdk::{Descriptor, Document, Mode, Plan, Result, Snapshot, Violation, export_mode, limits};

struct TeamPolicy;

impl Mode for TeamPolicy {
    fn describe() -> Descriptor {
        k8s_job::describe("TeamPolicyMode", env!("CARGO_PKG_VERSION"))
    }

    fn validate(job: &Document, config: &Document) -> Result<Vec<Violation>> {
        let mut violations = k8s_job::validate(job, config);
        let cap = config.at("/maxGpus").as_f64().unwrap_or(8.0);
        let gpus = limits::at_largest(&job.at("/spec/rayClusterSpec"), "nvidia.com/gpu");
        if gpus > cap {
            violations
                .push(Violation::new("spec.rayClusterSpec", format!("may grow to {gpus} GPUs; the cap is {cap}")));
        }
        Ok(violations)
    }

    fn reconcile(snapshot: &Snapshot) -> Result<Plan> {
        let mut request = snapshot.request();
        request.set_env("TEAM", snapshot.config.string("/team").unwrap_or("unassigned".into()));
        k8s_job::plan(snapshot, request)
    }
}

export_mode!(TeamPolicy);
