//! Whether a cluster asks for a token, where its spec does not say.
//!
//! The choice is made once, before the cluster has a Pod, and is kept in an annotation. In the spec it would change the
//! stored hashes, and the oldest CRDs would prune it. A cluster without the annotation is built from its spec alone.

use k8s_openapi::api::core::v1::EnvVar;
use rayprism_api::cluster::{AuthMode, RayVersion};
use rayprism_api::{Meta, RayClusterSpec, keys};

use crate::config::Config;

/// The first Ray that can check a token.
pub(crate) const CHECKS_TOKENS: RayVersion = (2, 52);
/// The first Ray that does not start without a decision about auth.
pub(crate) const NEEDS_DECISION: RayVersion = (2, 61);

/// What the operator's default was for a cluster. This is stored data.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AuthChoice {
    /// The token is in a Secret with the cluster's name.
    Token,
    /// The user already had a Secret with the cluster's name, so the token is in another.
    TokenInOtherSecret,
    Disabled,
}

impl AuthChoice {
    /// Returns the choice that is recorded on a cluster, or on one of its Pods or its Secret.
    pub fn of(metadata: &Meta) -> Option<Self> {
        let recorded = metadata.annotation(keys::AUTH)?;
        [Self::Token, Self::TokenInOtherSecret, Self::Disabled]
            .into_iter()
            .find(|choice| choice.as_str() == recorded)
    }

    /// Returns the choice for a new cluster, or `None` if its author or its Ray leaves nothing to choose.
    pub fn for_new_cluster(config: &Config, spec: &RayClusterSpec) -> Option<Self> {
        let is_set_by_admin = has_auth_variable(&config.default_env);
        if is_set_by_admin || !is_left_to_default(spec) {
            return None;
        }
        match config.default_auth {
            AuthMode::Token => may_be_at_least(spec, CHECKS_TOKENS).then_some(Self::Token),
            // The head's `envFrom` may turn auth on, and a variable of ours would override that.
            AuthMode::Disabled if spec.head_may_set_auth() => None,
            AuthMode::Disabled => may_be_at_least(spec, NEEDS_DECISION).then_some(Self::Disabled),
        }
    }

    /// Returns the recorded choice, unless the spec has since been given auth settings of its own.
    ///
    /// A token outlasts `mode: disabled` until another choice is recorded, since a running head goes on asking for it.
    pub fn in_effect(cluster: &Meta, spec: &RayClusterSpec) -> Option<Self> {
        let choice = Self::of(cluster)?;
        let still_applies = is_left_to_default(spec) || choice.is_declined_by(spec);
        still_applies.then_some(choice)
    }

    /// Whether this choice is a token, while the spec says `authOptions.mode: disabled`.
    pub(crate) fn is_declined_by(self, spec: &RayClusterSpec) -> bool {
        self.has_token() && mode_in(spec) == Some(AuthMode::Disabled)
    }

    pub fn has_token(self) -> bool {
        self != Self::Disabled
    }

    /// Returns the annotation's value.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Token => "token",
            Self::TokenInOtherSecret => "token-in-other-secret",
            Self::Disabled => "disabled",
        }
    }
}

/// Returns a cluster's metadata with this choice, in place of any that it had.
pub(crate) fn with_choice(cluster: &Meta, choice: Option<AuthChoice>) -> Meta {
    let mut cluster = cluster.clone();
    cluster.annotations.edit(|annotations| match choice {
        Some(choice) => annotations.insert(keys::AUTH.to_owned(), choice.as_str().to_owned()),
        None => annotations.remove(keys::AUTH),
    });
    cluster
}

pub(crate) fn is_auth_variable(name: &str) -> bool {
    name.starts_with("RAY_AUTH_")
}

fn has_auth_variable(variables: &[EnvVar]) -> bool {
    variables.iter().any(|variable| is_auth_variable(&variable.name))
}

/// Whether neither `authOptions.mode` nor a variable of the head says anything about auth.
pub(crate) fn is_left_to_default(spec: &RayClusterSpec) -> bool {
    mode_in(spec).is_none() && !has_auth_variable(spec.head_variables())
}

/// Returns `authOptions.mode`.
pub(crate) fn mode_in(spec: &RayClusterSpec) -> Option<AuthMode> {
    spec.auth_options.as_ref()?.mode
}

/// Whether Ray may be of that version or later. An unknown version may, since an older Ray ignores the auth variables.
pub(crate) fn may_be_at_least(spec: &RayClusterSpec, version: RayVersion) -> bool {
    spec.version().is_none_or(|known| known >= version)
}
