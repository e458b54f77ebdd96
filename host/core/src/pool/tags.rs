//! Which labels and annotations of a Pod template must be there as the Pod is created.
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

/// Takes from the template the tags that can be set later, and the metadata that never reaches a Pod.
pub(super) fn keep_only_tags_that_act_at_creation(template: &mut PodTemplateSpec) {
    let mut read = BTreeSet::new();
    collect_reads(&json!(template.spec), &mut read);
    let is_read = |field: &str, key: &str| {
        read.contains(&format!("metadata.{field}")) || read.contains(&format!("metadata.{field}['{key}']"))
    };
    let is_users_own = |label: &str| !label.contains('/') && !UNPREFIXED_LABELS_OF_TOOLS.contains(&label);

    let ObjectMeta {
        labels,
        annotations,
        finalizers,
        ..
    } = template.metadata.take().unwrap_or_default();
    let mut labels = labels.unwrap_or_default();
    labels.retain(|key, _| is_read("labels", key) || !(is_inert(key) || is_users_own(key)));
    let mut annotations = annotations.unwrap_or_default();
    annotations.retain(|key, _| is_read("annotations", key) || !is_inert(key));
    template.metadata = Some(ObjectMeta {
        labels: Some(labels),
        annotations: Some(annotations),
        finalizers,
        ..ObjectMeta::default()
    });
}

fn is_inert(key: &str) -> bool {
    INERT_KEYS
        .iter()
        .any(|known| key == *known || (known.ends_with('/') && key.starts_with(known)))
}

/// Finds the tags that a Pod's own spec reads, as field paths: in variables and downward API volumes, and in the
/// selectors of its affinities and spread constraints.
fn collect_reads(value: &Value, read: &mut BTreeSet<String>) {
    let items = |list: &'_ Value| list.as_array().cloned().unwrap_or_default();
    let label = |key: &str| format!("metadata.labels['{key}']");
    for item in value.as_array().into_iter().flatten() {
        collect_reads(item, read);
    }
    for (field, inner) in value.as_object().into_iter().flatten() {
        match field.as_str() {
            "fieldRef" => read.extend(inner["fieldPath"].as_str().map(String::from)),
            "matchLabelKeys" | "mismatchLabelKeys" => {
                read.extend(items(inner).iter().filter_map(Value::as_str).map(label));
            }
            "labelSelector" => {
                read.extend(
                    inner["matchLabels"]
                        .as_object()
                        .into_iter()
                        .flatten()
                        .map(|(key, _)| label(key)),
                );
                read.extend(
                    items(&inner["matchExpressions"])
                        .iter()
                        .filter_map(|it| it["key"].as_str())
                        .map(label),
                );
            }
            _ => collect_reads(inner, read),
        }
    }
}
