//! How a submitter, and the operator itself, get into a cluster's dashboard.

use std::net::IpAddr;
use std::path::Path;

use k8s_openapi::api::core::v1::{EnvFromSource, EnvVar, PodSpec, Volume, VolumeMount};
use rayprism_api::guest::Access;
use rayprism_api::{Json, Meta, Pod, RayClusterSpec};

use super::auth::TOKEN;
use super::blueprint::Blueprint;
use super::env;
use crate::config::Config;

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
    /// Where the token may be, if the dashboard asks for one. The first of these that holds a token counts.
    pub tokens: Vec<TokenSource>,
}

/// Returns the dashboard of a head in which Ray runs, for a caller that does not know the operator's settings.
///
/// `pod_spec` is the Pod's whole spec, which has every variable that the operator or a policy has added.
pub fn dashboard_of_head(cluster: &RayClusterSpec, head: &Pod, mut pod_spec: PodSpec) -> Option<Dashboard> {
    // A service mesh may have put its proxy before Ray's container.
    let ray_name = &cluster.head_container()?.name;
    pod_spec.containers.retain(|container| container.name == *ray_name);

    let mut spec = RayClusterSpec::default();
    spec.head_group_spec.ray_start_params = cluster.head_group_spec.ray_start_params.clone();
    spec.head_group_spec.template.spec = Some(pod_spec);
    let blueprint = Blueprint {
        config: &Config::default(),
        metadata: &Meta::default(),
        spec: &spec,
    };
    blueprint.dashboard(head)
}

impl Blueprint<'_> {
    /// Returns the head's dashboard, if Ray has started in the Pod, is not dead, and the Pod has an IP. It need not be
    /// ready.
    pub fn dashboard(&self, head: &Pod) -> Option<Dashboard> {
        // A Pod stays Pending while any of its containers has yet to start.
        let has_started = head.is_running() || head.ray_container().is_some_and(|ray| ray.state.running.is_some());
        if !has_started || head.is_dead() {
            return None;
        }
        Some(Dashboard {
            namespace: head.metadata.namespace.clone(),
            pod: head.metadata.name.clone(),
            ip: head.status.pod_ip.parse().ok()?,
            service: self.dashboard_address(),
            port: self.dashboard_port(),
            tokens: self.token_sources(),
        })
    }

    /// Returns Serve's proxy in the same Pod, which needs no token.
    pub fn serve_proxy(&self, head: &Dashboard) -> Dashboard {
        let port = self.serve_port();
        let cluster_ip = self.head_service_body(None).spec.and_then(|spec| spec.cluster_ip);
        let service_port = match self.http_service_port() {
            // A headless Service leads straight to the Pod, and so maps no port.
            Some(mapped) if cluster_ip.as_deref() != Some("None") => mapped,
            _ => port.into(),
        };
        Dashboard {
            service: format!("{}:{service_port}", self.head_host()),
            port,
            tokens: Vec::new(),
            ..head.clone()
        }
    }

    /// Returns what a guest must give a container that is to talk to this cluster.
    pub fn access(&self) -> Access {
        let mut access = Access {
            address: Some(self.dashboard_address()),
            port: self.dashboard_port(),
            env: self.effective_auth_env().iter().map(Json::of).collect(),
            shell: self.config.shell(),
            ..Access::default()
        };
        // The head's `envFrom` may be where its auth settings are, unless our variables override them.
        let is_overridden = self.uses_token_auth() && self.auth_env_source().is_none();
        if !is_overridden {
            access.env_from = self.head_env_sources().iter().map(Json::of).collect();
        }
        if let Some((volume, mount)) = self.k8s_token_volume() {
            access.volumes.push(Json::of(&volume));
            access.volume_mounts.push(Json::of(&mount));
        }
        if let Some(file) = TokenFile::of(self.spec) {
            access.volumes.push(Json::of(file.volume));
            access.volume_mounts.push(Json::of(file.mount));
        }
        access
    }

    /// Returns the `envFrom` that Ray's container has in the head Pod.
    pub(super) fn head_env_sources(&self) -> Vec<EnvFromSource> {
        let mut sources = Vec::from_iter(self.auth_env_source());
        sources.extend_from_slice(self.spec.head_env_from());
        sources
    }

    /// Lists where the token may be, in the order in which Ray's own container would find it.
    fn token_sources(&self) -> Vec<TokenSource> {
        let mut sources = Vec::new();
        if let Some(variable) = self
            .effective_auth_env()
            .iter()
            .rfind(|variable| variable.name == TOKEN)
        {
            sources.extend(token_in_variable(variable));
        }
        // A later `envFrom` overrides an earlier one.
        sources.extend(self.head_env_sources().iter().rev().filter_map(token_in_env_from));
        if let Some(file) = TokenFile::of(self.spec) {
            sources.extend(file.source());
        }
        sources
    }
}

fn token_in_variable(variable: &EnvVar) -> Option<TokenSource> {
    match env::secret_key_of(variable) {
        Some(secret) => Some(TokenSource::Secret {
            name: secret.name.clone(),
            key: secret.key.clone(),
        }),
        None => variable.value.clone().map(TokenSource::Literal),
    }
}

/// Returns the Secret and the key in it that would become `RAY_AUTH_TOKEN`, once the source's prefix is put before the
/// key. Whether the Secret has that key is not known here.
fn token_in_env_from(source: &EnvFromSource) -> Option<TokenSource> {
    let prefix = source.prefix.as_deref().unwrap_or_default();
    Some(TokenSource::Secret {
        name: source.secret_ref.as_ref()?.name.clone(),
        key: TOKEN.strip_prefix(prefix)?.to_owned(),
    })
}

/// The file that the head's `RAY_AUTH_TOKEN_PATH` names, and the volume that holds it.
struct TokenFile<'a> {
    path: &'a str,
    mount: &'a VolumeMount,
    volume: &'a Volume,
}

impl<'a> TokenFile<'a> {
    fn of(spec: &'a RayClusterSpec) -> Option<Self> {
        let path = spec.head_env(TOKEN_PATH)?.value.as_deref()?;
        let mounts = spec.head_container()?.volume_mounts.as_ref()?;
        // Of nested mounts, the innermost holds the file.
        let mount = mounts
            .iter()
            .filter(|mount| Path::new(path).starts_with(&mount.mount_path))
            .max_by_key(|mount| mount.mount_path.len())?;
        let volumes = spec.head_group_spec.template.spec.as_ref()?.volumes.as_ref()?;
        let volume = volumes.iter().find(|volume| volume.name == mount.name)?;
        Some(Self { path, mount, volume })
    }

    /// Returns the Secret and the key that the file comes from, if its volume is a Secret.
    fn source(&self) -> Option<TokenSource> {
        let secret = self.volume.secret.as_ref()?;
        let in_volume = match &self.mount.sub_path {
            Some(sub_path) => sub_path,
            None => self.path.strip_prefix(&self.mount.mount_path)?,
        };
        let file = in_volume.trim_start_matches('/');
        let key = match secret.items.iter().flatten().find(|item| item.path == file) {
            Some(renamed) => &renamed.key,
            None => file,
        };
        Some(TokenSource::Secret {
            name: secret.secret_name.clone()?,
            key: key.to_owned(),
        })
    }
}
