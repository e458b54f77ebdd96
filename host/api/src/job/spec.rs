//! A RayJob's spec. The doc comments of fields are the CRD's descriptions.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;

use k8s_openapi::api::core::v1::PodTemplateSpec;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::status::{JobStatus, Phase};
use crate::cluster::RayClusterSpec;
use crate::object::StringMap;
use crate::text::non_empty;
use crate::validate::Violation;
use crate::{keys, yaml};

/// This leaves room for 25,000 variables, which is more than a process can be started with.
const MAX_RUNTIME_ENV_NODES: usize = 50_000;

/// A Ray job, and the cluster to run it on.
#[apply(crate::schema!)]
pub struct RayJobSpec {
    /// The command that Ray runs, with `sh -c`. It reaches Ray unchanged.
    pub entrypoint: String,
    /// Ray's runtime environment, as a YAML mapping with keys such as `pip`, `env_vars` and `working_dir`.
    #[serde(rename = "runtimeEnvYAML")]
    pub runtime_env_yaml: String,
    /// Metadata that Ray stores with the job.
    pub metadata: StringMap,
    /// CPUs to reserve for the driver, which is the process that runs `entrypoint`.
    pub entrypoint_num_cpus: f64,
    /// GPUs to reserve for the driver.
    pub entrypoint_num_gpus: f64,
    /// Other resources to reserve for the driver, as a JSON object of numbers.
    pub entrypoint_resources: String,
    /// The job's submission id in Ray. Most modes generate one if it is unset.
    pub job_id: String,
    /// How the job is submitted and followed: a built-in mode, or the `spec.mode` of a SubmissionMode.
    #[serde_with(skip_apply)]
    #[serde(default = "default_mode")]
    pub submission_mode: String,
    /// The cluster to create for each attempt, which is one run of the job. It has the fields of a RayCluster's spec.
    pub ray_cluster_spec: Option<Arc<RayClusterSpec>>,
    /// Runs the job on an existing RayCluster, given as `ray.io/cluster: NAME`.
    pub cluster_selector: StringMap,
    /// The template of the Pod that submits the job to Ray, in modes that have one. SidecarMode uses only its first
    /// container.
    pub submitter_pod_template: Option<PodTemplateSpec>,
    /// Settings for the Kubernetes Job that submits the job to Ray, in modes that have one.
    pub submitter_config: Option<SubmitterConfig>,
    /// How many times the job is run again after a failure.
    #[serde_with(skip_apply)]
    #[serde(default)]
    pub backoff_limit: i32,
    /// The job fails if it has not ended this many seconds after its attempt started.
    pub active_deadline_seconds: Option<i32>,
    /// The job fails if it is not running this many seconds after its attempt started.
    #[schemars(range(min = 1))]
    pub pre_running_deadline_seconds: Option<i32>,
    /// If true, the job is stopped and its cluster is deleted, unless that came from `clusterSelector`. Set it to false
    /// to run the job again from the start.
    pub suspend: bool,
    /// If true, the job's cluster is deleted once the job has ended.
    pub shutdown_after_job_finishes: bool,
    /// How many seconds after the job's end `shutdownAfterJobFinishes`, `onSuccess` or `onFailure` takes effect.
    #[serde_with(skip_apply)]
    #[serde(default)]
    pub ttl_seconds_after_finished: i32,
    /// What to delete once the job has ended, depending on its result.
    pub deletion_strategy: Option<DeletionStrategy>,
    /// The controller that manages this resource. The operator acts only if this is unset or `ray.io/kuberay-operator`.
    pub managed_by: Option<String>,
}

/// The CRD's default for `submissionMode`.
pub(super) fn default_mode() -> String {
    "K8sJobMode".to_owned()
}

#[apply(crate::schema!)]
pub struct SubmitterConfig {
    /// How many times a failed submitter Pod is replaced. The default is 2.
    pub backoff_limit: Option<i32>,
}

#[apply(crate::schema!)]
pub struct DeletionStrategy {
    /// What to delete when Ray says SUCCEEDED. It needs `onFailure` too.
    pub on_success: Option<DeletionChoice>,
    /// What to delete when Ray says FAILED. It needs `onSuccess` too.
    pub on_failure: Option<DeletionChoice>,
    /// Stages of clean-up, each with its own delay. If several rules are due, the one that deletes most applies.
    #[schemars(length(min = 1))]
    pub deletion_rules: Vec<DeletionRule>,
}

#[apply(crate::schema!)]
pub struct DeletionChoice {
    /// What to delete: nothing, the workers, the cluster, or the RayJob itself.
    pub policy: Option<DeletionPolicy>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DeletionRule {
    /// What to delete: nothing, the workers, the cluster, or the RayJob itself.
    pub policy: DeletionPolicy,
    /// When the rule applies.
    pub condition: DeletionCondition,
}

// Each deletes more than the one before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum DeletionPolicy {
    DeleteNone,
    DeleteWorkers,
    DeleteCluster,
    DeleteSelf,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DeletionCondition {
    /// The rule applies if the job ended with this status in Ray.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    #[schemars(extend("enum" = ["SUCCEEDED", "FAILED"]), with = "Option<String>")]
    pub job_status: Option<JobStatus>,
    /// The rule applies if the RayJob ended in this phase, whatever Ray says.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    #[schemars(extend("enum" = ["Failed"]), with = "Option<String>")]
    pub job_deployment_status: Option<Phase>,
    /// How many seconds after the job's end the rule applies.
    #[serde(default)]
    #[schemars(range(min = 0))]
    pub ttl_seconds: i32,
}

impl RayJobSpec {
    /// Returns the name of the existing cluster that the job runs on, if it selects one.
    pub fn selected_cluster(&self) -> Option<&str> {
        non_empty(self.cluster_selector.get(keys::CLUSTER).map(String::as_str))
    }

    /// Whether `suspend` may be set. A suspension deletes the job's own cluster, so the job must either have agreed to
    /// lose it, by `shutdownAfterJobFinishes`, or run on a selected one.
    pub fn can_be_suspended(&self) -> bool {
        self.shutdown_after_job_finishes || !self.cluster_selector.is_empty()
    }

    /// Builds the body for Ray's `POST /api/jobs/`, without an id.
    pub fn request(&self) -> Result<Value, Violation> {
        let runtime_env = self.runtime_env()?;
        let resources = self.driver_resources()?;

        let mut request = json!({"entrypoint": self.entrypoint});
        if !runtime_env.is_empty() {
            request["runtime_env"] = Value::Object(runtime_env);
        }
        if !self.metadata.is_empty() {
            request["metadata"] = json!(self.metadata);
        }
        if self.entrypoint_num_cpus > 0.0 {
            request["entrypoint_num_cpus"] = json!(self.entrypoint_num_cpus);
        }
        if self.entrypoint_num_gpus > 0.0 {
            request["entrypoint_num_gpus"] = json!(self.entrypoint_num_gpus);
        }
        if !resources.is_empty() {
            request["entrypoint_resources"] = json!(resources);
        }
        Ok(request)
    }

    /// Parses `runtimeEnvYAML`, which must be empty or one mapping, and checks that its `env_vars` are strings.
    fn runtime_env(&self) -> Result<Map<String, Value>, Violation> {
        let documents = yaml::documents_within(&self.runtime_env_yaml, MAX_RUNTIME_ENV_NODES);
        let mut documents = documents.map_err(invalid_runtime_env)?;
        let runtime_env = match documents.pop() {
            None => Map::new(),
            Some(Value::Object(mapping)) if documents.is_empty() => mapping,
            Some(_) => {
                return Err(invalid_runtime_env(
                    "must be one YAML mapping, such as `pip: [requests]`",
                ));
            }
        };
        if let Some(variables) = runtime_env.get("env_vars") {
            check_env_vars(variables)?;
        }
        Ok(runtime_env)
    }

    fn driver_resources(&self) -> Result<BTreeMap<String, f64>, Violation> {
        if self.entrypoint_resources.trim().is_empty() {
            return Ok(BTreeMap::new());
        }
        serde_json::from_str(&self.entrypoint_resources).map_err(|error| {
            let message = format!("must be a JSON object of numbers: {error}");
            Violation::new("spec.entrypointResources", message)
        })
    }
}

fn check_env_vars(variables: &Value) -> Result<(), Violation> {
    let variables = match variables {
        Value::Null => return Ok(()),
        Value::Object(variables) => variables,
        _ => return Err(invalid_runtime_env("env_vars must be a mapping of names to strings")),
    };
    for (name, value) in variables {
        // The message ends up in logs and events, so it must not show the value, which may be a secret.
        let found = match value {
            Value::String(_) => continue,
            Value::Number(_) => "a number",
            Value::Bool(_) => "a boolean",
            Value::Null => "empty",
            Value::Array(_) | Value::Object(_) => "a list or a mapping",
        };
        let message = format!("env_vars.{name} is {found}, and Ray takes only strings: put it in quotes");
        return Err(invalid_runtime_env(message));
    }
    Ok(())
}

fn invalid_runtime_env(message: impl Display) -> Violation {
    Violation::new("spec.runtimeEnvYAML", message)
}
