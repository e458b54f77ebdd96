//! Parses `--feature-gates`, which takes the names of KubeRay's gates.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use rayprism_core::Gates;

/// KubeRay's gates for features that Rayprism does not have. They may be named, but not turned on.
const UNSUPPORTED: [&str; 6] = [
    "SidecarSubmitterRestart",
    "RayClusterNetworkPolicy",
    "GCSFaultToleranceEmbeddedStorage",
    "RayClusterMTLS",
    "RayClusterHistoryServer",
    "KubernetesWAS",
];

/// Returns `gates` with the settings in the list applied. Unsupported gates are skipped.
pub fn apply(list: &str, mut gates: Gates) -> Result<Gates> {
    for (name, is_on) in parse_list(list)? {
        match name {
            "RayClusterStatusConditions" => gates.status_conditions = is_on,
            "RayJobDeletionPolicy" => gates.deletion_policy = is_on,
            "RayMultiHostIndexing" => gates.multi_host_indexing = is_on,
            "RayServiceIncrementalUpgrade" => gates.incremental_upgrade = is_on,
            "RayCronJob" => gates.cron_jobs = is_on,
            _ if UNSUPPORTED.contains(&name) => {}
            _ => bail!("--feature-gates: there is no gate {name}"),
        }
    }
    Ok(gates)
}

/// Returns the names of the unsupported gates that the list turns on.
pub fn unsupported_in(list: &str) -> Result<Vec<&str>> {
    let mut settings = parse_list(list)?;
    settings.retain(|name, is_on| *is_on && UNSUPPORTED.contains(name));
    Ok(settings.into_keys().collect())
}

/// Parses `NAME=BOOL,...`. If a gate is named twice, its last value counts.
fn parse_list(list: &str) -> Result<BTreeMap<&str, bool>> {
    let mut settings = BTreeMap::new();
    for entry in list.split(',').map(str::trim).filter(|entry| !entry.is_empty()) {
        let (name, is_on) =
            parse_entry(entry).with_context(|| format!("--feature-gates: {entry:?} is not NAME=true or NAME=false"))?;
        settings.insert(name, is_on);
    }
    Ok(settings)
}

fn parse_entry(entry: &str) -> Option<(&str, bool)> {
    let (name, value) = entry.split_once('=')?;
    let is_on = value.trim().to_lowercase().parse().ok()?;
    Some((name.trim(), is_on))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use rayprism_core::Config;

    use super::*;

    proptest! {
        #[test]
        fn the_last_word_on_a_gate_counts(
            values in prop::collection::vec(" ?(true|True|false|FALSE) ?", 1..4),
            tail in "[, ]{0,2}",
        ) {
            let entries: Vec<_> = values.iter().map(|value| format!("RayJobDeletionPolicy={value}")).collect();
            let list = entries.join(",") + &tail;
            let defaults = Config::default().gates;
            let deletion_policy = values.last().unwrap().to_lowercase().contains("true");
            prop_assert_eq!(apply(&list, defaults).unwrap(), Gates { deletion_policy, ..defaults });
        }

        #[test]
        fn anything_else_is_refused_by_name(name in "[a-z]{1,9}", value in "(=true|=|=1|)") {
            let error = apply(&format!("{name}{value}"), Config::default().gates).unwrap_err();
            prop_assert!(error.to_string().contains(&name));
        }
    }
}
