//! Retries a job that ran out of memory with more of it, and a job that lost a Pod for free.

use rayprism_policy_sdk::{Actions, ClusterPatch, Part, Policy, Quantity, Result, Retry, View, Violation, Workload};

/// The exit code of a process that the kernel has killed.
const KILLED: i32 = 137;
/// A job that has run on for longer than this after a Pod's end has not failed of it.
const RECENT_MILLISECONDS: i64 = 10 * 60 * 1000;

#[derive(serde::Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Config {
    factor: f64,
    fail_on_exit_codes: Vec<i32>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            factor: 2.0,
            fail_on_exit_codes: Vec::new(),
        }
    }
}

fn check_config(config: &Config) -> Vec<Violation> {
    if config.factor >= 1.0 {
        return Vec::new();
    }
    vec![Violation::new("config.factor", "must be at least 1")]
}

fn supervise(view: &View, config: &Config, actions: &mut Actions) -> Result<()> {
    let Some(failure) = &view.failure else {
        return Ok(());
    };
    let mut ends: Vec<_> = view.pods.iter().filter_map(|pod| pod.ended.as_ref()).collect();
    ends.retain(|end| end.at.is_none_or(|at| view.now - at <= RECENT_MILLISECONDS));
    let has_killed_pod = ends
        .iter()
        .any(|end| end.reason == "OOMKilled" || end.exit_code == Some(KILLED));

    if let Some(code) = failure.exit_code
        && config.fail_on_exit_codes.contains(&code)
    {
        actions.retry(Retry::none().saying(format!("Exit code {code} is not worth a retry.")));
    } else if ends.iter().any(|end| end.disrupted) {
        actions.retry(Retry::free().saying("Kubernetes took a Pod away."));
    } else if (has_killed_pod || failure.exit_code == Some(KILLED))
        && let Some(mut patch) = view.cluster_patch()
    {
        multiply_memory(&mut patch, config.factor)?;
        actions.retry(Retry::counted().with_patch(patch).saying("It ran out of memory."));
    }
    Ok(())
}

/// Multiplies the memory that Ray's container asks for, in the head and in each worker group.
fn multiply_memory(patch: &mut ClusterPatch, factor: f64) -> Result<()> {
    for pod in patch.pod_specs() {
        for bound in ["requests", "limits"] {
            let pointer = format!("{pod}/containers/0/resources/{bound}/memory");
            if let Ok(memory) = Quantity::try_from(patch.get(&pointer).clone()) {
                patch.set(&pointer, memory.times(factor)?.to_string());
            }
        }
    }
    Ok(())
}

rayprism_policy_sdk::export_policy!(
    Policy::new("MoreMemory", env!("CARGO_PKG_VERSION"))
        .check_config(check_config)
        .supervise(&[Workload::RayJob], supervise)
        .reads(&[Part::Pods, Part::Cluster])
);
