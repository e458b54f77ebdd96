//! What a cluster's containers and its Secret need for token auth.

use k8s_openapi::api::core::v1::{Container, EnvFromSource, EnvVar, EnvVarSource, SecretEnvSource, SecretKeySelector};
use rayprism_api::cluster::AuthMode;
use rayprism_api::{Kind, RayClusterSpec, keys};
use serde_json::json;

use super::blueprint::Blueprint;
use super::env::{add_if_absent, sourced, value};
use crate::Draft;
use crate::auth::{self, AuthChoice};
use crate::names::{short_name, suffix};

pub(super) const TOKEN: &str = "RAY_AUTH_TOKEN";
const MODE: &str = "RAY_AUTH_MODE";
/// The key under which KubeRay and its tools look for the token in a Secret.
pub(crate) const TOKEN_KEY: &str = "auth_token";

impl Blueprint<'_> {
    fn auth_choice(&self) -> Option<AuthChoice> {
        AuthChoice::in_effect(self.metadata, self.spec)
    }

    /// The auth variables in `defaultContainerEnvs`. They count unless the spec has chosen a mode.
    fn default_auth_env(&self) -> impl Iterator<Item = &EnvVar> {
        let has_chosen = auth::mode_in(self.spec).is_some();
        self.config
            .default_env
            .iter()
            .filter(move |variable| !has_chosen && auth::is_auth_variable(&variable.name))
    }

    /// Whether the operator sets up token auth.
    pub fn uses_token_auth(&self) -> bool {
        match self.auth_choice() {
            Some(choice) => choice.has_token(),
            None => self.spec.uses_token_auth() && self.default_auth_env().next().is_none(),
        }
    }

    /// Whether Ray takes Kubernetes' own tokens, in place of one from a Secret.
    pub fn uses_k8s_tokens(&self) -> bool {
        self.spec
            .auth_options
            .as_ref()
            .is_some_and(|auth| auth.enable_k8s_token_auth == Some(true))
    }

    pub fn given_token_secret(&self) -> Option<String> {
        self.spec
            .auth_options
            .as_ref()?
            .secret_name
            .clone()
            .filter(|name| !name.is_empty())
    }

    pub fn token_secret(&self) -> String {
        self.given_token_secret()
            .unwrap_or_else(|| match AuthChoice::of(self.metadata) {
                Some(AuthChoice::TokenInOtherSecret) => format!("{}-token-{}", self.name(), suffix(&[self.name()])),
                _ => short_name(self.name()),
            })
    }

    /// Returns the generated Secret as a source of variables, if the head has an `envFrom` of its own.
    ///
    /// Only the kubelet knows whether that holds auth settings. So ours comes before it, and any that it has win.
    pub(super) fn auth_env_source(&self) -> Option<EnvFromSource> {
        let is_default_token = self.auth_choice().is_some_and(AuthChoice::has_token);
        if !is_default_token || !self.spec.head_may_set_auth() || self.given_token_secret().is_some() {
            return None;
        }
        let secret = SecretEnvSource {
            name: self.token_secret(),
            optional: None,
        };
        Some(EnvFromSource {
            secret_ref: Some(secret),
            ..EnvFromSource::default()
        })
    }

    /// The variables that `authOptions`, or their default, give every container that talks to Ray.
    pub fn auth_env(&self) -> Vec<EnvVar> {
        if self.auth_env_source().is_some() {
            return Vec::new();
        }
        if !self.uses_token_auth() {
            return self.env_without_token();
        }
        let credential = if self.uses_k8s_tokens() {
            value("RAY_ENABLE_K8S_TOKEN_AUTH", "true")
        } else {
            let key = SecretKeySelector {
                name: self.token_secret(),
                key: TOKEN_KEY.to_owned(),
                optional: None,
            };
            sourced(
                TOKEN,
                EnvVarSource {
                    secret_key_ref: Some(key),
                    ..EnvVarSource::default()
                },
            )
        };
        vec![value(MODE, "token"), credential]
    }

    /// Where Ray wants a token by default, `disabled` has to be said.
    fn env_without_token(&self) -> Vec<EnvVar> {
        let is_declined = auth::mode_in(self.spec) == Some(AuthMode::Disabled);
        if (is_declined && auth::may_be_at_least(self.spec, auth::NEEDS_DECISION)) || self.auth_choice().is_some() {
            return vec![value(MODE, "disabled")];
        }
        self.default_auth_env().cloned().collect()
    }

    /// Takes from a container what it has from the generated Secret. Returns whether there was any.
    pub(super) fn remove_generated_token(&self, container: &mut Container) -> bool {
        let secret = self.token_secret();
        let is_our_variable = |variable: &EnvVar| {
            let key = variable
                .value_from
                .as_ref()
                .and_then(|source| source.secret_key_ref.as_ref());
            auth::is_auth_variable(&variable.name) && key.is_some_and(|key| key.name == secret)
        };
        let is_our_source = |source: &EnvFromSource| source.secret_ref.as_ref().is_some_and(|it| it.name == secret);
        let has_any = container.env.iter().flatten().any(is_our_variable)
            || container.env_from.iter().flatten().any(is_our_source);
        if !has_any || self.given_token_secret().is_some() {
            return false;
        }
        if let Some(variables) = &mut container.env {
            variables.retain(|variable| !is_our_variable(variable) && *variable != value(MODE, "token"));
        }
        if let Some(sources) = &mut container.env_from {
            sources.retain(|source| !is_our_source(source));
        }
        true
    }

    /// Returns the spec in which a sidecar that its mode has given the generated token has what the head has, or
    /// `None` if it does already.
    ///
    /// A policy may have given the head auth settings after the mode has planned. And a mode repeats a variable's name
    /// so that the head's `envFrom` overrides our Secret, but a RayCluster may not have a name twice.
    pub fn with_sidecars_like_head(&self) -> Option<RayClusterSpec> {
        let source = self.auth_env_source();
        if self.auth_choice().is_some() && source.is_none() {
            return None;
        }
        let mut spec = self.spec.clone();
        for sidecar in spec
            .head_group_spec
            .template
            .spec
            .as_mut()?
            .containers
            .iter_mut()
            .skip(1)
        {
            if !self.remove_generated_token(sidecar) {
                continue;
            }
            for variable in self.effective_auth_env() {
                add_if_absent(sidecar, variable);
            }
            if let Some(source) = &source {
                sidecar.env_from.get_or_insert_default().insert(0, source.clone());
            }
        }
        (spec != *self.spec).then_some(spec)
    }

    pub(super) fn generated_secret(&self, new_token: &dyn Fn() -> String) -> Option<Draft> {
        if !self.uses_token_auth() || self.uses_k8s_tokens() || self.given_token_secret().is_some() {
            return None;
        }
        let token = new_token();
        let mut body = json!({"metadata": {"labels": {keys::CLUSTER: self.name()}}, "stringData": {TOKEN_KEY: token}});
        if let Some(choice) = self.auth_choice() {
            body["metadata"]["annotations"] = json!({keys::AUTH: choice.as_str()});
            // These serve `auth_env_source`. The Secret is never updated, and the head may get an `envFrom` later.
            body["stringData"][MODE] = json!("token");
            body["stringData"][TOKEN] = json!(token);
        }
        Some(self.child(&Kind::SECRET, &self.token_secret(), body))
    }
}
