//! The `ray start` command line. Its parameters are shell words by the API's definition, so they are not quoted.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Container;
use rayprism_api::object::StringMap;
use rayprism_api::quantity::{Amount, is_gpu};
use serde_json::{Value, json};

use super::Node;
use crate::cluster::Blueprint;

/// Kubernetes' name for an accelerator, and Ray's.
const ACCELERATORS: [(&str, &str); 2] = [("aws.amazon.com/neuroncore", "neuron_cores"), ("google.com/tpu", "TPU")];
/// Flags that take `true` and `false` as values.
const NOT_SWITCHES: [&str; 3] = ["log-color", "include-dashboard", "include-log-monitor"];

impl Blueprint<'_> {
    pub(super) fn start_params(&self, node: &Node, ray: &Container) -> StringMap {
        let mut params = node.params.clone();
        add_group_resources(&mut params, node.resources);
        add_container_resources(&mut params, ray);
        let mut set = |name: &str, value: &str| params.insert(name.to_owned(), value.to_owned());
        set("block", "true");
        if !node.labels.is_empty() {
            set(
                "labels",
                &node.labels.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(","),
            );
        }
        if node.is_head && self.spec.is_autoscaling() {
            set("no-monitor", "true");
        }
        if let Some(redis) = self.spec.gcs_fault_tolerance_options.as_ref().filter(|_| node.is_head) {
            redis.redis_username.as_ref().map(|_| set("redis-username", r#""$REDIS_USERNAME""#));
            redis.redis_password.as_ref().map(|_| set("redis-password", r#""$REDIS_PASSWORD""#));
        }
        let address = format!("{}:{}", self.head_host(), self.gcs_port());
        let by_role = if node.is_head { ("dashboard-host", "0.0.0.0") } else { ("address", address.as_str()) };
        for (name, value) in [by_role, ("metrics-export-port", "8080"), ("dashboard-agent-listen-port", "52365")] {
            params.entry(name.to_owned()).or_insert_with(|| value.to_owned());
        }
        params
    }
}

fn add_group_resources(params: &mut StringMap, resources: &StringMap) {
    let mut custom = BTreeMap::new();
    for (name, amount) in resources.iter().filter_map(|(name, text)| Some((name, text.parse::<Amount>().ok()?))) {
        let flag = match name.to_lowercase().as_str() {
            "cpu" => "num-cpus",
            "memory" => "memory",
            other if is_gpu(other) => "num-gpus",
            _ => {
                custom.insert(name.clone(), amount.as_f64());
                continue;
            }
        };
        params.insert(flag.to_owned(), amount.ceil().to_string());
    }
    if !custom.is_empty() {
        params.insert("resources".to_owned(), quoted(&custom));
    }
}

/// Fills only what is still unset.
fn add_container_resources(params: &mut StringMap, ray: &Container) {
    let resources = ray.resources.clone().unwrap_or_default();
    let nonzero = |quantities: Option<BTreeMap<_, _>>| -> BTreeMap<String, Amount> {
        let amounts = quantities.into_iter().flatten().map(|(name, quantity)| (name, Amount::of(&quantity)));
        amounts.filter(|(_, amount)| !amount.is_zero()).collect()
    };
    let (limits, requests) = (nonzero(resources.limits), nonzero(resources.requests));
    let gpus = limits.iter().find(|(name, _)| is_gpu(name)).map(|(_, amount)| amount);
    for (flag, amount) in
        [("num-cpus", limits.get("cpu").or(requests.get("cpu"))), ("memory", limits.get("memory")), ("num-gpus", gpus)]
    {
        amount.map(|amount| params.entry(flag.to_owned()).or_insert_with(|| amount.ceil().to_string()));
    }

    let accelerator = ACCELERATORS.iter().find_map(|(name, in_ray)| Some((*in_ray, limits.get(*name)?)));
    let declared = params.get("resources").map_or(Some(BTreeMap::new()), |text| parse_resources(text));
    if let Some(((name, amount), mut declared)) = accelerator.zip(declared)
        && !ACCELERATORS.iter().any(|(_, in_ray)| declared.contains_key(*in_ray))
    {
        declared.insert(name.to_owned(), amount.as_f64());
        params.insert("resources".to_owned(), quoted(&declared));
    }
}

/// A JSON object of numbers, in whichever shell quoting the user chose.
fn parse_resources(text: &str) -> Option<BTreeMap<String, f64>> {
    serde_json::from_str(&text.trim_matches(['\'', '"', '`', ' ']).replace("\\\"", "\"")).ok()
}

fn quoted(resources: &BTreeMap<String, f64>) -> String {
    let number = |amount: f64| if amount.fract() == 0.0 { json!(amount as i64) } else { json!(amount) };
    let object: Value = resources.iter().map(|(name, amount)| (name.clone(), number(*amount))).collect();
    format!("'{}'", object.to_string().replace('\'', r"'\''"))
}

/// The spacing is KubeRay's, since scripts that read `KUBERAY_GEN_RAY_START_CMD` may match on it.
pub(super) fn command(is_head: bool, params: &StringMap) -> String {
    let flags = params.iter().map(|(name, value)| match value.to_lowercase().as_str() {
        "true" if !NOT_SWITCHES.contains(&name.as_str()) => format!(" --{name} "),
        "false" if !NOT_SWITCHES.contains(&name.as_str()) => String::new(),
        _ => format!(" --{name}={value} "),
    });
    format!("ray start {}{}", if is_head { "--head " } else { "" }, flags.collect::<String>())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(64))]
        #[test]
        fn a_shell_hands_ray_the_resources_unchanged(
            resources in prop::collection::btree_map(r#"(['"$`\\ ;]|\PC){1,9}"#, (0u32..4000).prop_map(|n| f64::from(n) / 4.0), 1..4),
        ) {
            let script = format!("printf %s {}", quoted(&resources));
            let printed = std::process::Command::new("bash").args(["-c", &script]).output().unwrap().stdout;
            prop_assert_eq!(serde_json::from_slice::<BTreeMap<String, f64>>(&printed).unwrap(), resources);
        }

        #[test]
        fn resources_are_read_in_each_usual_quoting(resources in prop::collection::btree_map("[A-Za-z_]{1,9}", (0u8..).prop_map(f64::from), 0..4)) {
            let plain = json!(resources).to_string();
            for text in [quoted(&resources), json!(plain).to_string(), plain] {
                prop_assert_eq!(parse_resources(&text), Some(resources.clone()));
            }
        }
    }
}
