//! The labels and annotations of a Ray node's Pod. In both, each source overrides those before it.

use rayprism_api::{StringMap, keys};

use super::blueprint::Blueprint;
use super::head_hash::HeadHash;
use super::node::Node;
use crate::names::{short_label, string_map};

impl Blueprint<'_> {
    pub fn pod_labels(&self, node: &Node) -> StringMap {
        let node_type = if node.is_head { "head" } else { "worker" };
        let identifier = short_label(&format!("{}-{node_type}", self.name()));
        let mut labels = self.config.default_pod_labels.clone();
        labels.extend(self.labels());
        labels.extend(string_map([
            ("ray.io/is-ray-node", "yes"),
            (keys::IDENTIFIER, &identifier),
        ]));
        labels.extend(node.template_labels().cloned().unwrap_or_default());
        labels.extend(node.labels.clone());

        // The operator finds its Pods by the labels below, so the user cannot override them.
        labels.extend(string_map([
            (keys::CLUSTER, self.name()),
            (keys::NODE_TYPE, node_type),
            (keys::GROUP, node.group),
        ]));
        labels.remove(keys::POOL);
        if let Some(pool) = self.pool() {
            labels.insert(keys::POOL.to_owned(), pool.to_owned());
        }
        if self.origin() == "RayService" {
            labels.insert(keys::SERVE.to_owned(), self.has_serving_proxy(node).to_string());
        }
        labels
    }

    pub fn pod_annotations(&self, node: &Node) -> StringMap {
        let mut annotations = self.config.default_pod_annotations.clone();
        annotations.extend(node.template_annotations().cloned().unwrap_or_default());
        if let Some(choice) = self.metadata.annotation(keys::AUTH) {
            annotations.insert(keys::AUTH.to_owned(), choice.to_owned());
        }
        if self.metadata.flag(keys::OVERWRITE_COMMAND) {
            annotations.insert(keys::OVERWRITE_COMMAND.to_owned(), true.to_string());
        }
        if node.is_head {
            annotations.extend(self.head_annotations());
        }
        annotations
    }

    fn head_annotations(&self) -> StringMap {
        let mut annotations = HeadHash::annotations(self.spec);
        let is_fault_tolerant = self.spec.is_fault_tolerant(self.metadata);
        annotations.insert(keys::FT_ENABLED.to_owned(), is_fault_tolerant.to_string());
        if is_fault_tolerant {
            annotations.insert(keys::STORAGE_NAMESPACE.to_owned(), self.storage_namespace());
        }
        annotations
    }
}
