//! The namespaces that modes and policies select.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use rayprism_api::mode::selects;
use rayprism_api::{Kind, Meta, Object, StringMap};

use crate::kube::ApiError;
use crate::kube::cache::{CachedClient, Item};

const NAME_LABEL: &str = "kubernetes.io/metadata.name";

#[derive(Clone)]
pub(crate) struct Namespaces {
    pub client: CachedClient,
    /// Those that the operator watches. Empty for all.
    pub watched: Vec<String>,
}

impl Namespaces {
    /// `None` until it is known. A namespace can be newer than the watch's last word on namespaces.
    pub(super) fn get(&self, name: &str) -> Option<Arc<Object>> {
        let by_name_alone = || {
            self.client.watches.refusal(&Kind::NAMESPACE)?;
            let labels = StringMap::from([(NAME_LABEL.into(), name.into())]).into();
            let metadata = Meta {
                name: name.to_owned(),
                labels,
                ..Meta::default()
            };
            Some(Arc::new(Object {
                kind: Kind::NAMESPACE,
                metadata,
                body: Default::default(),
            }))
        };
        self.client
            .cache
            .get(&Kind::NAMESPACE.named("", name))
            .and_then(Item::try_as_other)
            .or_else(by_name_alone)
    }

    pub(super) fn labels(&self, name: &str) -> Option<StringMap> {
        Some(self.get(name)?.metadata.labels.to_map())
    }

    /// Why it cannot be known what these select.
    pub(super) fn unreadable_for<'a>(
        &self,
        selectors: impl IntoIterator<Item = &'a LabelSelector>,
    ) -> Option<ApiError> {
        let error = self.client.watches.refusal(&Kind::NAMESPACE)?;
        let needs_labels = |selector: &LabelSelector| {
            let expressions = selector
                .match_expressions
                .iter()
                .flatten()
                .map(|expression| &expression.key);
            selector
                .match_labels
                .iter()
                .flatten()
                .map(|(key, _)| key)
                .chain(expressions)
                .any(|key| key != NAME_LABEL)
        };
        selectors.into_iter().any(needs_labels).then_some(error)
    }

    /// Whether it could select one that this operator watches.
    pub fn may_select(&self, selector: Option<&LabelSelector>) -> bool {
        let Some(selector) = selector.filter(|_| !self.watched.is_empty()) else {
            return true;
        };
        self.watched
            .iter()
            .filter_map(|name| self.labels(name))
            .any(|labels| selects(selector, &labels))
    }
}
