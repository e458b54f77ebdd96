//! How a submitter, and the operator itself, get into a cluster's dashboard.

use std::net::IpAddr;

use k8s_openapi::api::core::v1::{EnvFromSource, EnvVar, PodSpec, Volume, VolumeMount};
use rayprism_api::guest::Access;
use rayprism_api::{Json, Meta, Pod, RayClusterSpec};

use super::auth::TOKEN;
use super::blueprint::Blueprint;
use crate::Config;
use crate::auth::is_auth_variable;

const TOKEN_PATH: &str = "RAY_AUTH_TOKEN_PATH";

/// A place that may hold the cluster's token, in the cluster's namespace.
#[derive(Clone, Debug, PartialEq)]
pub enum TokenSource {
    Literal(String),
    Secret { name: String, key: String },
}

/// A head Pod's dashboard.
#[derive(Clone, Debug, PartialEq)]
pub struct Dashboard {
    pub namespace: String,
    pub pod: String,
    pub ip: IpAddr,
    /// The head Service's `host:port`, for a network in which Pods cannot be reached by their IP.
    pub service: String,
    pub port: u16,
    /// Where its token may be, should it ask for one. The first that has one counts.
    pub tokens: Vec<TokenSource>,
}

/// Returns the dashboard of a head, for a caller that does not know the operator's settings. `None` unless Ray runs there.
///
/// `pod_spec` is the Pod's whole spec, which has every variable that the operator or a policy has added.
pub fn dashboard_of_head(cluster: &RayClusterSpec, head: &Pod, mut pod_spec: PodSpec) -> Option<Dashboard> {
    // A service mesh may have put its proxy before Ray's container.
    let ray = &cluster.head_container()?.name;
    pod_spec.containers.retain(|container| container.name == *ray);
    let mut spec = RayClusterSpec::default();
    spec.head_group_spec
        .ray_start_params
        .clone_from(&cluster.head_group_spec.ray_start_params);
    spec.head_group_spec.template.spec = Some(pod_spec);
    Blueprint {
        config: &Config::default(),
        metadata: &Meta::default(),
        spec: &spec,
    }
    .dashboard(head)
}

impl Blueprint<'_> {
    /// `None` unless Ray runs in `head`.
    pub fn dashboard(&self, head: &Pod) -> Option<Dashboard> {
        // A Pod stays Pending while any of its containers has yet to start.
        let runs_ray = head.is_running() || head.ray_container().is_some_and(|ray| ray.state.running.is_some());
        Some(Dashboard {
            namespace: head.metadata.namespace.clone(),
            pod: head.metadata.name.clone(),
            ip: head
                .status
                .pod_ip
                .parse()
                .ok()
                .filter(|_| runs_ray && !head.is_dead())?,
            service: self.dashboard_address(),
            port: self.dashboard_port(),
            tokens: self.token_sources(),
        })
    }

    /// Serve's proxy in the same Pod, which needs no token.
    pub fn serve_proxy(&self, head: &Dashboard) -> Dashboard {
        let port = self.serve_port();
        Dashboard {
            service: format!("{}:{port}", self.head_host()),
            port,
            tokens: Vec::new(),
            ..head.clone()
        }
    }

    pub fn access(&self) -> Access {
        let (volumes, mounts): (Vec<_>, Vec<_>) = self
            .k8s_token_volume()
            .into_iter()
            .chain(self.token_file_volume())
            .unzip();
        // The head's `envFrom` may be where its auth settings are, unless our variables override them.
        let is_overridden = self.uses_token_auth() && self.auth_env_source().is_none();
        let sources = if is_overridden {
            Vec::new()
        } else {
            self.head_env_sources()
        };
        Access {
            address: Some(self.dashboard_address()),
            port: self.dashboard_port(),
            env: self.effective_auth_env().iter().map(Json::of).collect(),
            env_from: sources.iter().map(Json::of).collect(),
            volumes: volumes.iter().map(Json::of).collect(),
            volume_mounts: mounts.iter().map(Json::of).collect(),
            shell: self.config.shell(),
        }
    }

    /// The `envFrom` of Ray's container in the head Pod.
    fn head_env_sources(&self) -> Vec<EnvFromSource> {
        let own = self
            .spec
            .head_container()
            .into_iter()
            .flat_map(|head| head.env_from.iter().flatten());
        self.auth_env_source().into_iter().chain(own.cloned()).collect()
    }

    /// The head's own auth variables, and ours where it has none.
    pub(super) fn effective_auth_env(&self) -> Vec<EnvVar> {
        let own = self
            .spec
            .head_container()
            .into_iter()
            .flat_map(|head| head.env.iter().flatten());
        let own = own.filter(|variable| is_auth_variable(&variable.name)).cloned();
        own.chain(
            self.auth_env()
                .into_iter()
                .filter(|ours| self.spec.head_env(&ours.name).is_none()),
        )
        .collect()
    }

    /// The head's volume that holds the file named by `RAY_AUTH_TOKEN_PATH`.
    fn token_file_volume(&self) -> Option<(Volume, VolumeMount)> {
        let path = std::path::Path::new(self.spec.head_env(TOKEN_PATH)?.value.as_ref()?);
        let mounts = self.spec.head_container()?.volume_mounts.iter().flatten();
        let mount = mounts
            .filter(|mount| path.starts_with(&mount.mount_path))
            .max_by_key(|mount| mount.mount_path.len())?;
        let mut volumes = self
            .spec
            .head_group_spec
            .template
            .spec
            .as_ref()?
            .volumes
            .iter()
            .flatten();
        Some((volumes.find(|volume| volume.name == mount.name)?.clone(), mount.clone()))
    }

    /// In the order in which Ray's own container would find them.
    fn token_sources(&self) -> Vec<TokenSource> {
        let variable = self
            .effective_auth_env()
            .into_iter()
            .rfind(|variable| variable.name == TOKEN);
        let direct = variable.and_then(
            |variable| match variable.value_from.and_then(|source| source.secret_key_ref) {
                Some(secret) => Some(TokenSource::Secret {
                    name: secret.name,
                    key: secret.key,
                }),
                None => variable.value.map(TokenSource::Literal),
            },
        );
        let imported = self.head_env_sources().into_iter().rev().filter_map(|source| {
            let key = TOKEN
                .strip_prefix(source.prefix.as_deref().unwrap_or_default())?
                .to_owned();
            Some(TokenSource::Secret {
                name: source.secret_ref.as_ref()?.name.clone(),
                key,
            })
        });
        direct
            .into_iter()
            .chain(imported)
            .chain(self.token_file_source())
            .collect()
    }

    fn token_file_source(&self) -> Option<TokenSource> {
        let (volume, mount) = self.token_file_volume()?;
        let path = self.spec.head_env(TOKEN_PATH)?.value.as_deref()?;
        let file = mount
            .sub_path
            .as_deref()
            .or(path.strip_prefix(&mount.mount_path))?
            .trim_start_matches('/');
        let secret = volume.secret?;
        let renamed = secret.items.into_iter().flatten().find(|item| item.path == file);
        Some(TokenSource::Secret {
            name: secret.secret_name?,
            key: renamed.map_or(file.to_owned(), |item| item.key),
        })
    }
}
