//! Mending the auth variables of the containers that a mode adds to the head Pod, before their cluster is created.

use k8s_openapi::api::core::v1::{Container, EnvVar};
use rayprism_api::RayClusterSpec;

use super::auth::is_read_by_rays_client;
use super::blueprint::Blueprint;
use super::env;

impl Blueprint<'_> {
    /// Gives the head's auth settings to each of its sidecars that a mode has given the generated token. Returns the
    /// new spec, or `None` if nothing changes.
    ///
    /// A policy may have given the head auth settings after the mode has planned. And a mode repeats a variable's name
    /// so that the head's `envFrom` overrides our Secret, but a RayCluster may not have a name twice.
    pub fn with_sidecars_like_head(&self) -> Option<RayClusterSpec> {
        let source = self.auth_env_source();
        // The head has no auth settings of its own, so what the mode gave the sidecars is right.
        if self.auth_choice().is_some() && source.is_none() {
            return None;
        }
        let mut spec = self.spec.clone();
        let head = spec.head_group_spec.template.spec.as_mut()?;
        for sidecar in head.containers.iter_mut().skip(1) {
            if !self.remove_generated_token(sidecar) {
                continue;
            }
            for variable in self.effective_auth_env() {
                env::add_if_absent(sidecar, variable);
            }
            if let Some(source) = &source {
                sidecar.env_from.get_or_insert_default().insert(0, source.clone());
            }
        }
        (spec != *self.spec).then_some(spec)
    }

    /// Gives the head's `envFrom` to each of its sidecars that repeats an auth variable, in the place of those
    /// variables. Returns the new spec, or `None` if nothing changes.
    ///
    /// A mode repeats the name once for each of the head's sources, since only the kubelet knows which has the value.
    /// A RayCluster may not have a name twice, and the sources themselves yield the same value.
    pub fn with_unique_sidecar_variables(&self) -> Option<RayClusterSpec> {
        let heads_sources = self.head_env_sources();
        if heads_sources.len() < 2 {
            return None;
        }
        let mut spec = self.spec.clone();
        let head = spec.head_group_spec.template.spec.as_mut()?;
        for sidecar in head.containers.iter_mut().skip(1) {
            if !remove_repeated_auth_variables(sidecar) {
                continue;
            }
            // A later source overrides an earlier one, so the sidecar's own come last.
            let mut own_sources = sidecar.env_from.take().unwrap_or_default();
            own_sources.retain(|source| !heads_sources.contains(source));
            sidecar.env_from = Some([heads_sources.clone(), own_sources].concat());
        }
        (spec != *self.spec).then_some(spec)
    }
}

/// Removes every auth variable whose name the container has more than once, and returns whether there was one.
fn remove_repeated_auth_variables(container: &mut Container) -> bool {
    let Some(variables) = &mut container.env else {
        return false;
    };
    let before = variables.clone();
    let is_repeated = |variable: &EnvVar| before.iter().filter(|other| other.name == variable.name).count() > 1;
    variables.retain(|variable| !(is_read_by_rays_client(&variable.name) && is_repeated(variable)));
    variables.len() < before.len()
}
