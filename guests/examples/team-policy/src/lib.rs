//! A team's rules: every Ray process knows its `TEAM`, and a workload may have at most `maxGpus` GPUs.

use rayprism_policy_sdk::{Patch, Policy, Result, Subject, Violation, export_policy, json};

#[derive(serde::Deserialize)]
#[serde(rename_all = "camelCase")]
struct Config {
    team: String,
    max_gpus: u32,
}

fn mutate(_subject: &Subject, config: &Config, patch: &mut Patch) -> Result<()> {
    patch.default_env(json!({"name": "TEAM", "value": config.team}));
    Ok(())
}

fn validate(subject: &Subject, config: &Config) -> Result<Vec<Violation>> {
    let gpus = subject.totals.of("nvidia.com/gpu");
    if gpus <= f64::from(config.max_gpus) {
        return Ok(Vec::new());
    }
    let message = format!("may grow to {gpus} GPUs; the cap is {}", config.max_gpus);
    Ok(vec![Violation::new("cluster.spec", message)])
}

export_policy!(
    Policy::new("Team", env!("CARGO_PKG_VERSION"))
        .mutate(mutate)
        .validate(validate)
);
