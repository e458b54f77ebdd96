//! The `ray start` command line, and how it gets to run.
//!
//! The API defines the parameters as shell words. So only plain JSON is quoted, which no shell would pass on whole.

use k8s_openapi::api::core::v1::Container;
use rayprism_api::cluster::first_container;
use rayprism_api::{StringMap, keys};
use serde_json::Value;

use super::blueprint::Blueprint;
use super::node::{Node, command_words};
use super::start_params::{json_object_in, shell_quoted};

/// The flags that take `true` and `false` as values. For any other, `true` is the bare flag and `false` is none.
const NOT_SWITCHES: [&str; 3] = ["log-color", "include-dashboard", "include-log-monitor"];

/// How the command line gets to run.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Launch {
    /// The operator replaces the container's command with a shell script that runs it.
    OurScript,
    /// The user's script has a bare `$KUBERAY_GEN_RAY_START_CMD`. The shell splits that at spaces, and leaves quotes
    /// and variables as they are.
    BareVariable,
    /// The user's script runs it by `eval` or in a second shell, if at all.
    UserScript,
}

impl Blueprint<'_> {
    pub(super) fn launch(&self, node: &Node, ray: &Container) -> Launch {
        if !self.keeps_own_command(node, ray) {
            Launch::OurScript
        } else if command_words(ray).any(|script| has_bare_variable(script)) {
            Launch::BareVariable
        } else {
            Launch::UserScript
        }
    }

    /// Whether an annotation asks the operator to leave the container's command alone, or that command starts Ray.
    fn keeps_own_command(&self, node: &Node, ray: &Container) -> bool {
        let key = keys::OVERWRITE_COMMAND;
        let in_template = node.template_annotations().and_then(|annotations| annotations.get(key));
        let on_pod = in_template.or(self.config.default_pod_annotations.get(key));
        self.metadata.flag(key)
            || on_pod.is_some_and(|value| value.eq_ignore_ascii_case("true"))
            || command_words(ray).any(|word| word.contains("ray start"))
    }

    /// Returns a warning for each parameter that would not reach `ray start` as it was meant.
    pub fn start_param_warnings(&self) -> Vec<String> {
        let workers = self.spec.worker_group_specs.iter().map(Node::from);
        let mut warnings = Vec::new();
        for node in workers.chain([self.head_node()]) {
            let Some(ray) = first_container(node.template) else {
                continue;
            };
            let launch = self.launch(&node, ray);
            for (name, value) in self.start_params(&node, ray) {
                if let Err(message) = check_quoting(&value, launch) {
                    warnings.push(format!("rayStartParams.{name} of group {} {message}", node.group));
                }
            }
        }
        warnings
    }
}

/// Returns whether the script has `$KUBERAY_GEN_RAY_START_CMD` as an unquoted word, and no word anywhere that suggests
/// `eval` or a second shell.
fn has_bare_variable(script: &str) -> bool {
    let has_any = |wanted: &[&str]| {
        let mut words = script.split([' ', '\t', '\n', ';', '&']);
        words.any(|word| wanted.contains(&word))
    };
    let has_variable = has_any(&["$KUBERAY_GEN_RAY_START_CMD", "${KUBERAY_GEN_RAY_START_CMD}"]);
    let has_second_shell = has_any(&["eval", "-c", "-lc"]);
    has_variable && !has_second_shell
}

/// Looks for the usual ways in which a parameter's value fails to reach Ray as one argument, with its quotes and
/// variables resolved. The error is the end of a warning. Under `Launch::UserScript`, any value passes.
fn check_quoting(value: &str, launch: Launch) -> Result<(), &'static str> {
    // Kubernetes expands `$(NAME)` before any shell sees it.
    let word = as_word(value, launch).replace("$(", "");
    let has_space = word.trim().contains(char::is_whitespace);
    let has_quote_or_variable = word.contains(['\'', '"', '$']);
    match launch {
        Launch::BareVariable if has_space || (has_quote_or_variable && json_object_in(value).is_none()) => {
            Err("has spaces, quotes or variables, which need eval \"$KUBERAY_GEN_RAY_START_CMD\"")
        }
        Launch::OurScript if has_space && !has_quote_or_variable && !value.contains(['\\', '`', '(']) => {
            Err("has spaces and no quotes, so the shell makes several words of it")
        }
        _ => Ok(()),
    }
}

/// Returns a parameter's value as it goes on the command line, where a JSON object must become one argument.
fn as_word(value: &str, launch: Launch) -> String {
    let Some(object) = json_object_in(value) else {
        return value.to_owned();
    };
    if launch == Launch::BareVariable {
        // Quotes would reach Ray, so the spaces are hidden by JSON's own escape.
        return object.to_string().replace(' ', r"\u0020");
    }
    let is_unquoted = serde_json::from_str::<Value>(value).is_ok_and(|plain| plain == object);
    if is_unquoted {
        shell_quoted(&object)
    } else {
        value.to_owned()
    }
}

/// Writes the command line. Its spacing is KubeRay's, since scripts that read `KUBERAY_GEN_RAY_START_CMD` may match
/// on it.
pub(super) fn command(node: &Node, params: &StringMap, launch: Launch) -> String {
    let mut command = String::from("ray start ");
    if node.is_head {
        command.push_str("--head ");
    }
    for (name, value) in params {
        let is_switch = !NOT_SWITCHES.contains(&name.as_str());
        match value.to_lowercase().as_str() {
            "true" if is_switch => command.push_str(&format!(" --{name} ")),
            "false" if is_switch => {}
            _ => command.push_str(&format!(" --{name}={} ", as_word(value, launch))),
        }
    }
    command
}
