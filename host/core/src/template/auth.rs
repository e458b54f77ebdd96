//! What a cluster's containers and its Secret need for token auth. `crate::auth` decides whether it has a token.

use k8s_openapi::api::core::v1::{
    Container, EnvFromSource, EnvVar, PodSpec, ProjectedVolumeSource, SecretEnvSource, ServiceAccountTokenProjection,
    Volume, VolumeMount, VolumeProjection,
};
use rayprism_api::cluster::AuthMode;
use rayprism_api::{Kind, keys};
use serde_json::json;

use super::blueprint::Blueprint;
use super::env;
use super::node::add_mount;
use crate::auth::{self, AuthChoice, is_auth_variable};
use crate::decision::Draft;
use crate::names::{short_name, suffix};

pub(super) const TOKEN: &str = "RAY_AUTH_TOKEN";
const MODE: &str = "RAY_AUTH_MODE";
const USES_K8S_TOKENS: &str = "RAY_ENABLE_K8S_TOKEN_AUTH";
/// The key under which KubeRay and its tools look for the token in a Secret.
pub(crate) const TOKEN_KEY: &str = "auth_token";

impl Blueprint<'_> {
    pub(super) fn auth_choice(&self) -> Option<AuthChoice> {
        AuthChoice::in_effect(self.metadata, self.spec)
    }

    /// Returns the auth variables in `defaultContainerEnvs`, or none if the spec has chosen a mode.
    fn default_auth_env(&self) -> Vec<EnvVar> {
        if auth::mode_in(self.spec).is_some() {
            return Vec::new();
        }
        auth_variables(&self.config.default_env)
    }

    /// Whether the operator sets up token auth.
    pub fn uses_token_auth(&self) -> bool {
        match self.auth_choice() {
            Some(choice) => choice.has_token(),
            None => self.spec.uses_token_auth() && self.default_auth_env().is_empty(),
        }
    }

    /// Whether Ray takes Kubernetes' own tokens, in place of one from a Secret.
    pub fn uses_k8s_tokens(&self) -> bool {
        self.spec.uses_k8s_tokens()
    }

    /// Returns the name of the Secret in which the user provides the token, if the spec names one.
    pub fn given_token_secret(&self) -> Option<String> {
        self.spec.token_secret_name().map(String::from)
    }

    /// Returns the name of the Secret that holds the token, whether the user provides it or the operator generates it.
    pub fn token_secret(&self) -> String {
        if let Some(given) = self.given_token_secret() {
            return given;
        }
        match AuthChoice::of(self.metadata) {
            Some(AuthChoice::TokenInOtherSecret) => format!("{}-token-{}", self.name(), suffix(&[self.name()])),
            _ => short_name(self.name()),
        }
    }

    /// Gives a container all that it needs to talk to Ray. What it has already stays.
    pub(super) fn add_auth(&self, pod: &mut PodSpec, container: &mut Container) {
        for variable in self.auth_env() {
            env::add_if_absent(container, variable);
        }
        if let Some(source) = self.auth_env_source() {
            container.env_from.get_or_insert_default().insert(0, source);
        }
        if let Some((volume, mount)) = self.k8s_token_volume() {
            add_mount(pod, container, mount, volume);
        }
    }

    /// Returns the generated Secret as a source of variables, if the token is the operator's default and the head has
    /// an `envFrom` of its own.
    ///
    /// Only the kubelet knows whether the head's `envFrom` holds auth settings. So callers put this source first, where
    /// the head's sources override it. Plain variables would override those instead.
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

    /// Returns the variables that `authOptions`, or their default, give every container that talks to Ray. There are
    /// none if `auth_env_source` supplies them instead.
    pub fn auth_env(&self) -> Vec<EnvVar> {
        if self.auth_env_source().is_some() {
            return Vec::new();
        }
        if !self.uses_token_auth() {
            return self.env_without_token();
        }
        let credential = if self.uses_k8s_tokens() {
            env::value(USES_K8S_TOKENS, "true")
        } else {
            env::from_secret(TOKEN, self.token_secret(), TOKEN_KEY)
        };
        vec![env::value(MODE, "token"), credential]
    }

    /// Returns the auth variables of a cluster for which the operator sets up no token: `RAY_AUTH_MODE=disabled` if
    /// that is the recorded choice or Ray has to be told, and otherwise the admin's defaults.
    fn env_without_token(&self) -> Vec<EnvVar> {
        // A Ray that wants a token by default has to be told `disabled`.
        let is_disabled_in_spec = auth::mode_in(self.spec) == Some(AuthMode::Disabled);
        let needs_telling = is_disabled_in_spec && auth::may_be_at_least(self.spec, auth::NEEDS_DECISION);
        if needs_telling || self.auth_choice().is_some() {
            return vec![env::value(MODE, "disabled")];
        }
        self.default_auth_env()
    }

    /// Returns the head's own auth variables, and then those of ours that it does not set.
    pub(super) fn effective_auth_env(&self) -> Vec<EnvVar> {
        let mut variables = auth_variables(self.spec.head_variables());
        for ours in self.auth_env() {
            if self.spec.head_env(&ours.name).is_none() {
                variables.push(ours);
            }
        }
        variables
    }

    /// Returns the volume in which Ray looks for the Pod's own token, and its mount, if the cluster takes such tokens.
    pub fn k8s_token_volume(&self) -> Option<(Volume, VolumeMount)> {
        if !self.uses_k8s_tokens() {
            return None;
        }
        let token = VolumeProjection {
            service_account_token: Some(ServiceAccountTokenProjection {
                path: "token".to_owned(),
                ..Default::default()
            }),
            ..Default::default()
        };
        let volume = Volume {
            name: "ray-token".to_owned(),
            projected: Some(ProjectedVolumeSource {
                sources: Some(vec![token]),
                default_mode: None,
            }),
            ..Volume::default()
        };
        let mount = VolumeMount {
            name: volume.name.clone(),
            mount_path: "/var/run/secrets/ray.io/serviceaccount".to_owned(),
            read_only: Some(true),
            ..Default::default()
        };
        Some((volume, mount))
    }

    /// Removes from a container the auth variables and the `envFrom` that read the generated Secret, and with them
    /// `RAY_AUTH_MODE=token`. Returns whether the container read that Secret.
    pub(super) fn remove_generated_token(&self, container: &mut Container) -> bool {
        if self.given_token_secret().is_some() {
            return false;
        }
        let secret = self.token_secret();
        let is_our_variable = |variable: &EnvVar| {
            is_read_by_rays_client(&variable.name) && env::secret_key_of(variable).is_some_and(|key| key.name == secret)
        };
        let is_our_source = |source: &EnvFromSource| matches!(&source.secret_ref, Some(read) if read.name == secret);
        let has_variable = container.env.iter().flatten().any(is_our_variable);
        let has_source = container.env_from.iter().flatten().any(is_our_source);
        if !has_variable && !has_source {
            return false;
        }

        if let Some(variables) = &mut container.env {
            let token_mode = env::value(MODE, "token");
            variables.retain(|variable| !is_our_variable(variable) && *variable != token_mode);
        }
        if let Some(sources) = &mut container.env_from {
            sources.retain(|source| !is_our_source(source));
        }
        true
    }

    /// Builds the Secret with a new token, if the cluster needs one from the operator.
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

/// Returns whether Ray's client finds its credentials by this variable. A mode gives its submitter each of those.
pub(super) fn is_read_by_rays_client(name: &str) -> bool {
    is_auth_variable(name) || name == USES_K8S_TOKENS
}

fn auth_variables(variables: &[EnvVar]) -> Vec<EnvVar> {
    let about_auth = variables.iter().filter(|variable| is_auth_variable(&variable.name));
    about_auth.cloned().collect()
}
