//! The `ray start` command line. Its parameters are shell words by the API's definition, so only plain JSON, which
//! no shell would pass on whole, is quoted.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Container;
use rayprism_api::cluster::first_container;
use rayprism_api::quantity::{Amount, is_gpu};
use rayprism_api::{StringMap, keys};
use serde_json::{Value, json};

use super::blueprint::Blueprint;
use super::node::Node;

/// Kubernetes' name for an accelerator, and Ray's.
const ACCELERATORS: [(&str, &str); 2] = [("aws.amazon.com/neuroncore", "neuron_cores"), ("google.com/tpu", "TPU")];
/// Flags that take `true` and `false` as values.
const NOT_SWITCHES: [&str; 3] = ["log-color", "include-dashboard", "include-log-monitor"];

/// How the command line gets to run.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Launch {
    /// In a shell script of ours.
    Ours,
    /// As a bare `$KUBERAY_GEN_RAY_START_CMD` in the user's script. The shell splits that at spaces, and leaves quotes
    /// and variables as they are.
    BareVariable,
    /// By `eval` or a second shell in the user's script, if at all.
    Theirs,
}

impl Blueprint<'_> {
    pub(super) fn launch(&self, node: &Node, ray: &Container) -> Launch {
        let own = || ray.command.iter().chain(&ray.args).flatten();
        let on_pod = node
            .template
            .metadata
            .as_ref()
            .and_then(|it| it.annotations.as_ref()?.get(keys::OVERWRITE_COMMAND));
        let on_pod = on_pod.or(self.config.default_pod_annotations.get(keys::OVERWRITE_COMMAND));
        let keeps_command = self.metadata.flag(keys::OVERWRITE_COMMAND)
            || on_pod.is_some_and(|value| value.eq_ignore_ascii_case("true"))
            || own().any(|word| word.contains("ray start"));
        let is_bare = |script: &String| {
            let has = |wanted: &[&str]| {
                script
                    .split([' ', '\t', '\n', ';', '&'])
                    .any(|word| wanted.contains(&word))
            };
            has(&["$KUBERAY_GEN_RAY_START_CMD", "${KUBERAY_GEN_RAY_START_CMD}"]) && !has(&["eval", "-c", "-lc"])
        };
        match keeps_command {
            false => Launch::Ours,
            true if own().any(is_bare) => Launch::BareVariable,
            true => Launch::Theirs,
        }
    }

    /// One for each parameter that would not reach `ray start` as it was meant.
    pub fn start_param_warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        for node in self
            .spec
            .worker_group_specs
            .iter()
            .map(Node::from)
            .chain([self.head_node()])
        {
            let Some(ray) = first_container(node.template) else {
                continue;
            };
            let launch = self.launch(&node, ray);
            for (name, value) in self.start_params(&node, ray) {
                // Kubernetes expands `$(NAME)` before any shell sees it.
                let word = as_word(&value, launch).replace("$(", "");
                let (has_space, has_syntax) = (
                    word.trim().contains(char::is_whitespace),
                    word.contains(['\'', '"', '$']),
                );
                let problem = match launch {
                    Launch::BareVariable if has_space || (has_syntax && json_in(&value).is_none()) => {
                        "has spaces, quotes or variables, which need eval \"$KUBERAY_GEN_RAY_START_CMD\""
                    }
                    Launch::Ours if has_space && !has_syntax && !value.contains(['\\', '`', '(']) => {
                        "has spaces and no quotes, so the shell makes several words of it"
                    }
                    _ => continue,
                };
                warnings.push(format!("rayStartParams.{name} of group {} {problem}", node.group));
            }
        }
        warnings
    }

    pub(super) fn start_params(&self, node: &Node, ray: &Container) -> StringMap {
        let mut params = node.params.clone();
        add_group_resources(&mut params, node.resources);
        add_container_resources(&mut params, ray);
        let mut set = |name: &str, value: &str| params.insert(name.to_owned(), value.to_owned());
        set("block", "true");
        if !node.labels.is_empty() {
            let pairs = node.labels.iter().map(|(key, value)| format!("{key}={value}"));
            set("labels", &Vec::from_iter(pairs).join(","));
        }
        if node.is_head && self.spec.is_autoscaling() {
            set("no-monitor", "true");
        }
        if let Some(redis) = self.spec.gcs_fault_tolerance_options.as_ref().filter(|_| node.is_head) {
            redis
                .redis_username
                .as_ref()
                .map(|_| set("redis-username", r#""$REDIS_USERNAME""#));
            redis
                .redis_password
                .as_ref()
                .map(|_| set("redis-password", r#""$REDIS_PASSWORD""#));
        }
        let address = format!("{}:{}", self.head_host(), self.gcs_port());
        let by_role = if node.is_head {
            ("dashboard-host", "0.0.0.0")
        } else {
            ("address", address.as_str())
        };
        for (name, value) in [
            by_role,
            ("metrics-export-port", "8080"),
            ("dashboard-agent-listen-port", "52365"),
        ] {
            params.entry(name.to_owned()).or_insert_with(|| value.to_owned());
        }
        params
    }
}

fn add_group_resources(params: &mut StringMap, resources: &StringMap) {
    let mut custom = BTreeMap::new();
    for (name, amount) in resources
        .iter()
        .filter_map(|(name, text)| Some((name, text.parse::<Amount>().ok()?)))
    {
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
        let amounts = quantities
            .into_iter()
            .flatten()
            .map(|(name, quantity)| (name, Amount::of(&quantity)));
        amounts.filter(|(_, amount)| !amount.is_zero()).collect()
    };
    let (limits, requests) = (nonzero(resources.limits), nonzero(resources.requests));
    let gpus = limits.iter().find(|(name, _)| is_gpu(name)).map(|(_, amount)| amount);
    for (flag, amount) in [
        ("num-cpus", limits.get("cpu").or(requests.get("cpu"))),
        ("memory", limits.get("memory")),
        ("num-gpus", gpus),
    ] {
        amount.map(|amount| {
            params
                .entry(flag.to_owned())
                .or_insert_with(|| amount.ceil().to_string())
        });
    }

    let accelerator = ACCELERATORS
        .iter()
        .find_map(|(name, in_ray)| Some((*in_ray, limits.get(*name)?)));
    let declared = params
        .get("resources")
        .map_or(Some(BTreeMap::new()), |text| parse_resources(text));
    if let Some(((name, amount), mut declared)) = accelerator.zip(declared)
        && !ACCELERATORS.iter().any(|(_, in_ray)| declared.contains_key(*in_ray))
    {
        declared.insert(name.to_owned(), amount.as_f64());
        params.insert("resources".to_owned(), quoted(&declared));
    }
}

/// A JSON object, in whichever shell quoting the user chose.
fn json_in(text: &str) -> Option<Value> {
    let unquoted = || serde_json::from_str(&text.trim_matches(['\'', '"', '`', ' ']).replace("\\\"", "\"")).ok();
    serde_json::from_str(text)
        .ok()
        .filter(Value::is_object)
        .or_else(unquoted)
        .filter(Value::is_object)
}

fn parse_resources(text: &str) -> Option<BTreeMap<String, f64>> {
    serde_json::from_value(json_in(text)?).ok()
}

/// `value` in the form that makes it one argument.
fn as_word(value: &str, launch: Launch) -> String {
    match json_in(value) {
        Some(json) if launch == Launch::BareVariable => json.to_string().replace(' ', r"\u0020"),
        Some(json) if serde_json::from_str::<Value>(value).is_ok_and(|plain| plain == json) => shell_quoted(&json),
        _ => value.to_owned(),
    }
}

fn shell_quoted(json: &Value) -> String {
    format!("'{}'", json.to_string().replace('\'', r"'\''"))
}

fn quoted(resources: &BTreeMap<String, f64>) -> String {
    let number = |amount: f64| {
        if amount.fract() == 0.0 {
            json!(amount as i64)
        } else {
            json!(amount)
        }
    };
    shell_quoted(
        &resources
            .iter()
            .map(|(name, amount)| (name.clone(), number(*amount)))
            .collect(),
    )
}

/// The spacing is KubeRay's, since scripts that read `KUBERAY_GEN_RAY_START_CMD` may match on it.
pub(super) fn command(is_head: bool, params: &StringMap, launch: Launch) -> String {
    let flags = params.iter().map(|(name, value)| match value.to_lowercase().as_str() {
        "true" if !NOT_SWITCHES.contains(&name.as_str()) => format!(" --{name} "),
        "false" if !NOT_SWITCHES.contains(&name.as_str()) => String::new(),
        _ => format!(" --{name}={} ", as_word(value, launch)),
    });
    format!(
        "ray start {}{}",
        if is_head { "--head " } else { "" },
        flags.collect::<String>()
    )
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
