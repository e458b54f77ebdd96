//! The parameters of `ray start`: the user's `rayStartParams`, and those that the operator works out.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Container;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use rayprism_api::StringMap;
use rayprism_api::quantity::{Amount, is_gpu};
use serde_json::{Map, Value, json};

use super::blueprint::Blueprint;
use super::node::Node;
use super::ports::{AGENT_PORT, METRICS_PORT};

/// Kubernetes' name for an accelerator, and Ray's.
const ACCELERATORS: [(&str, &str); 2] = [("aws.amazon.com/neuroncore", "neuron_cores"), ("google.com/tpu", "TPU")];

impl Blueprint<'_> {
    /// Returns the node's `rayStartParams` with the operator's added. The group's `resources` and `labels` override the
    /// user's parameters, while the container's resources only fill in those that are unset.
    pub(super) fn start_params(&self, node: &Node, ray: &Container) -> StringMap {
        let mut params = node.params.clone();
        add_group_resources(&mut params, node.resources);
        add_container_resources(&mut params, ray);
        set(&mut params, "block", "true");
        if !node.labels.is_empty() {
            let pairs: Vec<_> = node
                .labels
                .iter()
                .map(|(key, value)| format!("{key}={value}"))
                .collect();
            set(&mut params, "labels", pairs.join(","));
        }
        if node.is_head {
            self.add_head_params(&mut params);
        } else {
            set_default(
                &mut params,
                "address",
                format!("{}:{}", self.head_host(), self.gcs_port()),
            );
        }
        set_default(&mut params, "metrics-export-port", METRICS_PORT);
        set_default(&mut params, "dashboard-agent-listen-port", AGENT_PORT);
        params
    }

    fn add_head_params(&self, params: &mut StringMap) {
        set_default(params, "dashboard-host", "0.0.0.0");
        if self.spec.is_autoscaling() {
            // The autoscaler has a container of its own.
            set(params, "no-monitor", "true");
        }
        let Some(redis) = &self.spec.gcs_fault_tolerance_options else {
            return;
        };
        if redis.redis_username.is_some() {
            set(params, "redis-username", r#""$REDIS_USERNAME""#);
        }
        if redis.redis_password.is_some() {
            set(params, "redis-password", r#""$REDIS_PASSWORD""#);
        }
    }
}

fn set(params: &mut StringMap, name: &str, value: impl ToString) {
    params.insert(name.to_owned(), value.to_string());
}

fn set_default(params: &mut StringMap, name: &str, value: impl ToString) {
    if !params.contains_key(name) {
        set(params, name, value);
    }
}

/// Turns the group's `resources` into parameters. CPUs, memory and GPUs have their own, and the rest share one.
fn add_group_resources(params: &mut StringMap, resources: &StringMap) {
    let mut custom = BTreeMap::new();
    for (name, text) in resources {
        let Ok(amount) = text.parse::<Amount>() else { continue };
        match name.to_lowercase().as_str() {
            "cpu" => set(params, "num-cpus", amount.ceil()),
            "memory" => set(params, "memory", amount.ceil()),
            other if is_gpu(other) => set(params, "num-gpus", amount.ceil()),
            _ => {
                custom.insert(name.clone(), amount.as_f64());
            }
        }
    }
    if !custom.is_empty() {
        set(params, "resources", resources_param(&custom));
    }
}

/// Tells Ray what its container holds, in the parameters that are still unset. Only limits count, except that a CPU
/// request stands in for a missing limit.
fn add_container_resources(params: &mut StringMap, ray: &Container) {
    let Some(resources) = &ray.resources else { return };
    let limits = nonzero_amounts(resources.limits.as_ref());
    let requests = nonzero_amounts(resources.requests.as_ref());
    if let Some(cpus) = limits.get("cpu").or(requests.get("cpu")) {
        set_default(params, "num-cpus", cpus.ceil());
    }
    if let Some(memory) = limits.get("memory") {
        set_default(params, "memory", memory.ceil());
    }
    if let Some((_, gpus)) = limits.iter().find(|(name, _)| is_gpu(name)) {
        set_default(params, "num-gpus", gpus.ceil());
    }
    for (in_kubernetes, in_ray) in ACCELERATORS {
        if let Some(amount) = limits.get(in_kubernetes) {
            add_accelerator(params, in_ray, *amount);
            break;
        }
    }
}

fn nonzero_amounts(quantities: Option<&BTreeMap<String, Quantity>>) -> BTreeMap<&str, Amount> {
    quantities
        .into_iter()
        .flatten()
        .map(|(name, quantity)| (name.as_str(), Amount::of(quantity)))
        .filter(|(_, amount)| !amount.is_zero())
        .collect()
}

/// Adds an accelerator to the `resources` parameter, unless that has one already, or cannot be read.
fn add_accelerator(params: &mut StringMap, name: &str, amount: Amount) {
    let declared = match params.get("resources") {
        Some(text) => parse_resources(text),
        None => Some(BTreeMap::new()),
    };
    let Some(mut declared) = declared else { return };
    if ACCELERATORS.iter().any(|(_, in_ray)| declared.contains_key(*in_ray)) {
        return;
    }
    declared.insert(name.to_owned(), amount.as_f64());
    set(params, "resources", resources_param(&declared));
}

fn parse_resources(text: &str) -> Option<BTreeMap<String, f64>> {
    serde_json::from_value(json_object_in(text)?).ok()
}

/// Writes the value of the `resources` parameter, with whole numbers as integers.
fn resources_param(resources: &BTreeMap<String, f64>) -> String {
    let mut object = Map::new();
    for (name, &amount) in resources {
        let number = if amount.fract() == 0.0 {
            json!(amount as i64)
        } else {
            json!(amount)
        };
        object.insert(name.clone(), number);
    }
    shell_quoted(&Value::Object(object))
}

/// Reads a parameter that is a JSON object, in whichever shell quoting the user chose.
pub(super) fn json_object_in(text: &str) -> Option<Value> {
    let parse = |text: &str| serde_json::from_str(text).ok().filter(Value::is_object);
    if let Some(object) = parse(text) {
        return Some(object);
    }
    let unquoted = text.trim_matches(['\'', '"', '`', ' ']).replace("\\\"", "\"");
    parse(&unquoted)
}

/// Writes JSON as one word that a shell passes on unchanged.
pub(super) fn shell_quoted(json: &Value) -> String {
    format!("'{}'", json.to_string().replace('\'', r"'\''"))
}

#[cfg(test)]
mod tests {
    use proptest::collection::btree_map;
    use proptest::prelude::*;

    use super::*;

    fn quarters() -> impl Strategy<Value = f64> {
        (0u32..4000).prop_map(|count| f64::from(count) / 4.0)
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(64))]
        #[test]
        fn a_shell_hands_ray_the_resources_unchanged(
            resources in btree_map(r#"(['"$`\\ ;]|\PC){1,9}"#, quarters(), 1..4),
        ) {
            let script = format!("printf %s {}", resources_param(&resources));
            let printed = std::process::Command::new("bash").args(["-c", &script]).output().unwrap().stdout;
            prop_assert_eq!(serde_json::from_slice::<BTreeMap<String, f64>>(&printed).unwrap(), resources);
        }

        #[test]
        fn resources_are_read_in_each_usual_quoting(
            resources in btree_map("[A-Za-z_]{1,9}", (0u8..).prop_map(f64::from), 0..4),
        ) {
            let plain = json!(resources).to_string();
            for text in [resources_param(&resources), json!(plain).to_string(), plain] {
                prop_assert_eq!(parse_resources(&text), Some(resources.clone()));
            }
        }
    }
}
