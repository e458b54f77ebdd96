//! Small manifests, to be adjusted by each test.

use std::path::PathBuf;

use rayprism_api::yaml;
use serde_json::{Value, json};

use crate::lab::{Lab, workspace};

pub const IMAGE: &str = "rayproject/ray:2.55.0";
pub const SHARED: &str = "shared";
pub const MODES: [&str; 4] = ["K8sJobMode", "HTTPMode", "InteractiveMode", "SidecarMode"];
/// An entrypoint that runs until [`Lab::release`].
pub const UNTIL_RELEASED: &str = "echo started; until [ -e /tmp/release ]; do sleep 0.2; done; echo released";

pub fn pod() -> Value {
    // The request is the Pod's share of a busy node. With much less, Ray times out as it starts beside a submitter.
    let resources = json!({"requests": {"cpu": "150m"}, "limits": {"memory": "3Gi"}});
    json!({"spec": {"terminationGracePeriodSeconds": 1, "containers": [{"name": "ray", "image": IMAGE, "resources": resources}]}})
}

pub fn head_only() -> Value {
    let params = json!({"num-cpus": "0", "object-store-memory": "100000000"});
    json!({"rayVersion": "2.55.0", "headGroupSpec": {"rayStartParams": params, "template": pod()}})
}

pub fn with_workers(replicas: u32) -> Value {
    let mut spec = head_only();
    let params = json!({"object-store-memory": "100000000"});
    spec["workerGroupSpecs"] = json!([{
        "groupName": "small",
        "replicas": replicas,
        "minReplicas": 0,
        "maxReplicas": 10,
        "rayStartParams": params,
        "template": pod(),
    }]);
    spec
}

/// Its Pods stay Pending, which costs the node nothing.
pub fn unschedulable(mut spec: Value) -> Value {
    spec["headGroupSpec"]["template"]["spec"]["nodeSelector"] = json!({"no": "such-node"});
    for group in spec
        .get_mut("workerGroupSpecs")
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten()
    {
        group["template"]["spec"]["nodeSelector"] = json!({"no": "such-node"});
    }
    spec
}

pub fn head_pod(cluster_spec: &mut Value) -> &mut Value {
    &mut cluster_spec["headGroupSpec"]["template"]["spec"]
}

pub fn cluster(name: &str, spec: Value) -> Value {
    json!({"apiVersion": "ray.io/v1", "kind": "RayCluster", "metadata": {"name": name}, "spec": spec})
}

pub fn pool(name: &str, replicas: u32, cluster_spec: Value) -> Value {
    let spec = json!({"replicas": replicas, "rayClusterSpec": cluster_spec});
    json!({"apiVersion": "rayprism.dev/v1alpha1", "kind": "RayClusterPool", "metadata": {"name": name}, "spec": spec})
}

pub fn job(name: &str, mode: &str, entrypoint: &str, cluster_spec: Value) -> Value {
    let spec = json!({"submissionMode": mode, "entrypoint": entrypoint, "rayClusterSpec": cluster_spec});
    json!({"apiVersion": "ray.io/v1", "kind": "RayJob", "metadata": {"name": name}, "spec": spec})
}

pub fn job_on_shared(name: &str, mode: &str, entrypoint: &str) -> Value {
    let spec = json!({"submissionMode": mode, "entrypoint": entrypoint, "clusterSelector": {"ray.io/cluster": SHARED}});
    json!({"apiVersion": "ray.io/v1", "kind": "RayJob", "metadata": {"name": name}, "spec": spec})
}

pub fn list(items: impl IntoIterator<Item = Value>) -> Value {
    json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter(items)})
}

pub fn sample(name: &str) -> Value {
    yaml::documents(&std::fs::read_to_string(workspace().join(format!("samples/{name}.yaml"))).unwrap())
        .unwrap()
        .remove(0)
}

pub fn component(guest: &str) -> PathBuf {
    rayprism_runtime::harness::workspace_component(&format!("{guest}-mode"))
}

pub fn policy_component(guest: &str) -> PathBuf {
    rayprism_runtime::harness::workspace_component(&format!("{guest}-policy"))
}

pub fn builtin(guest: &str, config: Value) -> Value {
    json!({"source": {"builtin": guest}, "config": config})
}

pub trait Adjust {
    /// With these fields of the spec set.
    fn with(self, fields: Value) -> Self;
    fn annotated(self, key: &str, value: &str) -> Self;
}

impl Adjust for Value {
    fn with(mut self, fields: Value) -> Self {
        self["spec"]
            .as_object_mut()
            .unwrap()
            .extend(fields.as_object().unwrap().clone());
        self
    }

    fn annotated(mut self, key: &str, value: &str) -> Self {
        self["metadata"]["annotations"][key] = json!(value);
        self
    }
}

impl Lab {
    /// The name that `mode install` gives a SubmissionMode for this namespace, and `policy install` a RayPolicy.
    pub fn mode_name(&self, mode: &str) -> String {
        format!("{}.{}", mode.to_lowercase(), self.namespace)
    }

    /// A SubmissionMode for this namespace alone.
    pub fn submission_mode(&self, mode: &str, spec: Value) -> Value {
        let selector = json!({"matchLabels": {"kubernetes.io/metadata.name": self.namespace}});
        let object = json!({
            "apiVersion": "rayprism.dev/v1alpha1",
            "kind": "SubmissionMode",
            "metadata": {"name": self.mode_name(mode)},
            "spec": {"mode": mode, "namespaceSelector": selector},
        });
        object.with(spec)
    }

    /// Applies it, and returns its status once the operator has tried to load it.
    pub fn apply_mode(&self, mode: &str, spec: Value) -> Value {
        self.apply(&self.submission_mode(mode, spec));
        let find = || self.find(&rayprism_api::object::Kind::SUBMISSION_MODE, &self.mode_name(mode));
        self.until("the mode", || {
            find().filter(|it| it["status"]["observedGeneration"] == it["metadata"]["generation"])
        })["status"]
            .take()
    }

    /// Applies a RayPolicy for this namespace alone, and returns its status once the operator has tried to load it.
    pub fn apply_policy(&self, name: &str, spec: Value) -> Value {
        let selector = json!({"matchLabels": {"kubernetes.io/metadata.name": self.namespace}});
        let metadata = json!({"name": self.mode_name(name)});
        let policy = json!({"apiVersion": "rayprism.dev/v1alpha1", "kind": "RayPolicy", "metadata": metadata, "spec": {"namespaceSelector": selector}});
        self.apply(&policy.with(spec));
        let is_tried = |it: &Value| it["status"]["observedGeneration"] == it["metadata"]["generation"];
        self.until("the policy", || Some(self.policy(name)).filter(is_tried))["status"].take()
    }

    pub fn policy(&self, name: &str) -> Value {
        self.find(&rayprism_api::object::Kind::RAY_POLICY, &self.mode_name(name))
            .unwrap()
    }

    /// Has the API server refuse that write, until the webhook configuration with the namespace's name is deleted.
    pub fn call_absent_webhook(&self, operation: &str, group: &str, resource: &str) {
        let rule = |operation, group, resource| json!({"operations": [operation], "apiGroups": [group], "apiVersions": ["v1"], "resources": [resource]});
        self.apply(&json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "ValidatingWebhookConfiguration",
            "metadata": {"name": self.namespace},
            "webhooks": [{
                "name": "down.example.com",
                "admissionReviewVersions": ["v1"],
                "sideEffects": "None",
                "clientConfig": {"service": {"namespace": self.namespace, "name": "missing"}},
                "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": self.namespace}},
                "rules": [rule(operation, group, resource), rule("CREATE", "", "resourcequotas")],
            }],
        }));
        let probe = || {
            self.command("kubectl")
                .args(["create", "quota", "probe", "--dry-run=server"])
                .output()
                .unwrap()
        };
        self.until_true("the webhook to count", || !probe().status.success());
    }

    /// What an InteractiveMode user does.
    pub fn submit_by_hand(&self, job: &str, entrypoint: &str) {
        self.submit_as(job, job, entrypoint);
    }

    pub fn submit_as(&self, job: &str, id: &str, entrypoint: &str) {
        let head = self.job_in(job, "Waiting")["status"]["rayClusterStatus"]["head"]["podName"].take();
        let submit = [
            "ray",
            "job",
            "submit",
            "--address=http://127.0.0.1:8265",
            "--no-wait",
            "--submission-id",
            id,
        ];
        self.kubectl(
            &[
                &["exec", head.as_str().unwrap(), "--"],
                &submit[..],
                &["--", "sh", "-c", entrypoint],
            ]
            .concat(),
        );
        self.patch("rayjob", job, json!({"spec": {"jobId": id}}));
    }
}

pub fn condition<'a>(status: &'a Value, name: &str) -> &'a Value {
    status["conditions"]
        .as_array()
        .into_iter()
        .flatten()
        .find(|it| it["type"] == name)
        .unwrap_or(&Value::Null)
}
