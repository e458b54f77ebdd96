//! The namespaces that modes and policies select.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use rayprism_api::mode::selects;
use rayprism_api::{Kind, Meta, Object, StringMap};

use crate::kube::ApiError;
use crate::kube::cache::{CachedClient, Item};

/// Kubernetes gives every namespace this label, with its name.
const NAME_LABEL: &str = "kubernetes.io/metadata.name";

/// The namespaces as the cache has them. An operator that may not list them knows only their names.
#[derive(Clone)]
pub(crate) struct Namespaces {
    pub client: CachedClient,
    /// The names of those that the operator watches. The list is empty for all.
    pub watched: Vec<String>,
}

impl Namespaces {
    /// Returns the cached namespace. If namespaces cannot be listed, one that is not cached gets a stand-in whose only
    /// label is its name.
    ///
    /// Otherwise returns `None` until the watch has shown the namespace, which may be after a workload has arrived.
    pub(super) fn get(&self, name: &str) -> Option<Arc<Object>> {
        let cached = self.client.cache.get(&Kind::NAMESPACE.named("", name));
        if let Some(namespace) = cached.and_then(Item::try_as_other) {
            return Some(namespace);
        }
        let cannot_list = self.client.watches.list_error(&Kind::NAMESPACE).is_some();
        cannot_list.then(|| Arc::new(with_name_only(name)))
    }

    pub(super) fn labels(&self, name: &str) -> Option<StringMap> {
        Some(self.get(name)?.metadata.labels.to_map())
    }

    /// Fails if a selector needs labels that the operator may not read.
    pub(super) fn check_can_evaluate<'a>(
        &self,
        selectors: impl IntoIterator<Item = &'a LabelSelector>,
    ) -> Result<(), ApiError> {
        match self.client.watches.list_error(&Kind::NAMESPACE) {
            Some(error) if selectors.into_iter().any(needs_more_than_name) => Err(error),
            _ => Ok(()),
        }
    }

    /// Says whether the selector could select a namespace that this operator watches. It always could if there is no
    /// selector, or if all namespaces are watched. A namespace that is not known yet counts as not selected.
    pub fn may_select(&self, selector: Option<&LabelSelector>) -> bool {
        let Some(selector) = selector else {
            return true;
        };
        let is_selected = |name: &String| self.labels(name).is_some_and(|labels| selects(selector, &labels));
        self.watched.is_empty() || self.watched.iter().any(is_selected)
    }
}

fn with_name_only(name: &str) -> Object {
    let labels = StringMap::from([(NAME_LABEL.into(), name.into())]);
    Object {
        kind: Kind::NAMESPACE,
        metadata: Meta {
            name: name.to_owned(),
            labels: labels.into(),
            ..Meta::default()
        },
        body: Default::default(),
    }
}

fn needs_more_than_name(selector: &LabelSelector) -> bool {
    let mut labels = selector.match_labels.iter().flatten();
    let mut expressions = selector.match_expressions.iter().flatten();
    labels.any(|(key, _)| key != NAME_LABEL) || expressions.any(|expression| expression.key != NAME_LABEL)
}
