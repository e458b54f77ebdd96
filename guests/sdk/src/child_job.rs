//! RayJobs that a mode runs on its job's cluster.

use serde_json::{Value, json};

use crate::snapshot::Snapshot;
use crate::submitter::inherit;

/// The fields that say how an entrypoint runs.
const INHERITED: [&str; 5] = [
    "runtimeEnvYAML",
    "metadata",
    "entrypointNumCpus",
    "entrypointNumGpus",
    "entrypointResources",
];

impl Snapshot {
    /// Makes a RayJob in HTTPMode that runs `entrypoint` on this attempt's cluster, with this job's runtime env,
    /// metadata and entrypoint resources. [`Object::completion`](crate::Object::completion) follows it.
    pub fn child_job(&self, name: &str, entrypoint: &str) -> Value {
        let mut spec = json!({
            "submissionMode": "HTTPMode",
            "clusterSelector": {"ray.io/cluster": self.attempt.cluster_name},
            "entrypoint": entrypoint,
        });
        inherit(&mut spec, &self.job.at("/spec"), &INHERITED);
        json!({"apiVersion": "ray.io/v1", "kind": "RayJob", "metadata": {"name": name}, "spec": spec})
    }
}
