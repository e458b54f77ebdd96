//! Which tags (labels and annotations) of a Pod template must be there as the Pod is created.
//!
//! The others can be set on a running Pod, so a job and a pool may differ in them. Admission webhooks, network plugins,
//! the scheduler and the kubelet act on a tag only once, and nothing says which tags they read. So a tag must be equal
//! unless it is known to be inert.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::PodTemplateSpec;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use rayprism_api::keys;
use serde_json::{Value, json};

/// These only describe a Pod, or are read for as long as it runs. One that ends in a slash stands for its whole prefix.
const INERT_KEYS: [&str; 14] = [
    "app.kubernetes.io/",
    "argocd.argoproj.io/",
    "cluster-autoscaler.kubernetes.io/safe-to-evict",
    "controller.kubernetes.io/pod-deletion-cost",
    "descheduler.alpha.kubernetes.io/",
    "helm.sh/",
    "karpenter.sh/do-not-disrupt",
    "karpenter.sh/do-not-evict",
    "kubectl.kubernetes.io/default-container",
    "kubernetes.io/description",
    "kustomize.toolkit.fluxcd.io/",
    "meta.helm.sh/",
    "prometheus.io/",
    keys::HOST_PREFIX,
];
/// By Kubernetes' convention a label without a prefix is its user's own. Azure's Pod identity and YuniKorn read these.
const UNPREFIXED_LABELS_OF_TOOLS: [&str; 3] = ["aadpodidbinding", "applicationId", "queue"];

/// Removes the tags that can be set on a running Pod, so that a job's template can be compared with a pool's. An inert
/// tag stays if the Pod's own spec reads it. Of the other metadata, only the finalizers stay.
pub(super) fn keep_only_tags_that_act_at_creation(template: &mut PodTemplateSpec) {
    let mut reads = Reads::default();
    reads.collect(&json!(template.spec));
    let metadata = template.metadata.take().unwrap_or_default();

    let mut labels = metadata.labels.unwrap_or_default();
    labels.retain(|key, _| reads.includes("labels", key) || !is_inert_label(key));
    let mut annotations = metadata.annotations.unwrap_or_default();
    annotations.retain(|key, _| reads.includes("annotations", key) || !is_inert(key));
    template.metadata = Some(ObjectMeta {
        labels: Some(labels),
        annotations: Some(annotations),
        finalizers: metadata.finalizers,
        ..ObjectMeta::default()
    });
}

fn is_inert(key: &str) -> bool {
    INERT_KEYS.iter().any(|known| {
        if known.ends_with('/') {
            key.starts_with(known)
        } else {
            key == *known
        }
    })
}

/// Returns whether a label is in `INERT_KEYS`, or has no prefix and is not one that a tool is known to read.
fn is_inert_label(key: &str) -> bool {
    let is_users_own = !key.contains('/') && !UNPREFIXED_LABELS_OF_TOOLS.contains(&key);
    is_users_own || is_inert(key)
}

/// The tags that a Pod's own spec reads: in variables and downward API volumes, and in the selectors of its affinities
/// and spread constraints.
#[derive(Default)]
struct Reads {
    /// Each is written as in a `fieldRef`.
    field_paths: BTreeSet<String>,
}

impl Reads {
    /// Returns whether the spec reads this key, or the whole map. `map` is `labels` or `annotations`.
    fn includes(&self, map: &str, key: &str) -> bool {
        self.field_paths.contains(&format!("metadata.{map}"))
            || self.field_paths.contains(&format!("metadata.{map}['{key}']"))
    }

    /// Adds what any part of `value` reads.
    fn collect(&mut self, value: &Value) {
        for item in items(value) {
            self.collect(item);
        }
        let Some(fields) = value.as_object() else { return };
        for (field, inner) in fields {
            match field.as_str() {
                "fieldRef" => self.field_paths.extend(inner["fieldPath"].as_str().map(String::from)),
                "matchLabelKeys" | "mismatchLabelKeys" => {
                    for key in items(inner).filter_map(Value::as_str) {
                        self.add_label(key);
                    }
                }
                "labelSelector" => self.add_selector(inner),
                _ => self.collect(inner),
            }
        }
    }

    fn add_selector(&mut self, selector: &Value) {
        if let Some(labels) = selector["matchLabels"].as_object() {
            for key in labels.keys() {
                self.add_label(key);
            }
        }
        for expression in items(&selector["matchExpressions"]) {
            if let Some(key) = expression["key"].as_str() {
                self.add_label(key);
            }
        }
    }

    fn add_label(&mut self, key: &str) {
        self.field_paths.insert(format!("metadata.labels['{key}']"));
    }
}

/// Returns the items of a list. Any other value has none.
fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}
