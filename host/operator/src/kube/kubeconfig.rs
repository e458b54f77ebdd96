//! Finding out where the API server is and who we are to it, from a kubeconfig or from the Pod's account.

use std::path::{Path, PathBuf};

use http::Uri;
use kube::Config;
use kube::config::{AuthInfo, Cluster, Context, Kubeconfig};

use super::oidc::{Oidc, UserEntry};
use super::web::{Unusable, certificate_authorities};

/// All that a connection to the API server is made from.
pub(super) struct Settings {
    pub config: Config,
    /// The cluster's `proxy-url`.
    pub proxy_url: Option<String>,
    /// Whether the login is the Pod's own account.
    pub is_in_cluster: bool,
    pub oidc: Option<Oidc>,
}

/// Reads the kubeconfig. If that fails and the caller named neither a file nor a context, uses the Pod's account.
pub(super) fn load(path: Option<&Path>, context: Option<&str>) -> Result<Settings, Unusable> {
    let kubeconfig_error = match from_kubeconfig(path, context) {
        Ok(settings) => return Ok(settings),
        Err(error) => error,
    };
    if path.is_some() || context.is_some() {
        return Err(kubeconfig_error);
    }
    let config =
        Config::incluster().map_err(|error| format!("{kubeconfig_error}; nor is there a Pod's account: {error}"))?;
    Ok(Settings {
        config,
        proxy_url: None,
        is_in_cluster: true,
        oidc: None,
    })
}

/// Builds the settings from a context of the kubeconfig, with its cluster and its user.
///
/// kube could do this too, but it rejects values of `NO_PROXY` that kubectl takes, and applies it to `proxy-url`.
fn from_kubeconfig(path: Option<&Path>, context_name: Option<&str>) -> Result<Settings, Unusable> {
    let kubeconfig = match path {
        Some(path) => Kubeconfig::read_from(path),
        None => Kubeconfig::read(),
    };
    let kubeconfig = kubeconfig.map_err(|error| error.to_string())?;
    let context = find_context(&kubeconfig, context_name)?;
    let cluster = find_cluster(&kubeconfig, &context.cluster)?;
    let user_name = context.user.unwrap_or_default();

    let mut config = config_for(&cluster)?;
    if let Some(namespace) = context.namespace
        && !namespace.is_empty()
    {
        config.default_namespace = namespace;
    }
    config.auth_info = find_user(&kubeconfig, &user_name).unwrap_or_default();
    if let Some(exec) = &mut config.auth_info.exec
        && exec.provide_cluster_info
    {
        let cluster_info = (&cluster)
            .try_into()
            .map_err(|error| format!("provideClusterInfo: {error}"))?;
        exec.cluster = Some(cluster_info);
    }
    let oidc = take_oidc_login(&mut config.auth_info, user_name, path);
    Ok(Settings {
        config,
        proxy_url: cluster.proxy_url,
        is_in_cluster: false,
        oidc,
    })
}

/// Finds the context of that name, or else the current one.
fn find_context(kubeconfig: &Kubeconfig, name: Option<&str>) -> Result<Context, Unusable> {
    let Some(name) = name.or(kubeconfig.current_context.as_deref()) else {
        return Err("it has no current context".into());
    };
    let entry = kubeconfig.contexts.iter().find(|entry| entry.name == name);
    let context = entry.and_then(|entry| entry.context.clone());
    context.ok_or_else(|| format!("it has no context {name:?}").into())
}

fn find_cluster(kubeconfig: &Kubeconfig, name: &str) -> Result<Cluster, Unusable> {
    let entry = kubeconfig.clusters.iter().find(|entry| entry.name == name);
    let cluster = entry.and_then(|entry| entry.cluster.clone());
    cluster.ok_or_else(|| format!("it has no cluster {name:?}").into())
}

fn find_user(kubeconfig: &Kubeconfig, name: &str) -> Option<AuthInfo> {
    let entry = kubeconfig.auth_infos.iter().find(|entry| entry.name == name)?;
    entry.auth_info.clone()
}

/// Returns the cluster's address and TLS settings, with no login.
fn config_for(cluster: &Cluster) -> Result<Config, Unusable> {
    let server = cluster.server.as_deref().unwrap_or_default();
    let url = match server.parse::<Uri>() {
        Ok(url) if matches!(url.scheme_str(), Some("http" | "https")) => url,
        _ => return Err(format!("the server {server:?} is not an http or https URL").into()),
    };
    let mut config = Config::new(url);
    config.root_cert = certificate_authorities(
        cluster.certificate_authority_data.as_deref(),
        cluster.certificate_authority.as_deref(),
    )?;
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify.unwrap_or_default();
    config.tls_server_name = cluster.tls_server_name.clone();
    Ok(config)
}

/// Moves an OIDC login out of `auth_info`, so that our `Oidc` handles it. kube handles every other kind of login.
fn take_oidc_login(auth_info: &mut AuthInfo, user_name: String, path: Option<&Path>) -> Option<Oidc> {
    let provider = auth_info.auth_provider.take_if(|provider| provider.name == "oidc")?;
    let user = UserEntry {
        name: user_name,
        files: kubeconfig_files(path),
    };
    Some(Oidc::new(provider.config, user))
}

/// Returns the files that the kubeconfig was merged from.
fn kubeconfig_files(path: Option<&Path>) -> Vec<PathBuf> {
    if let Some(path) = path {
        return vec![path.to_owned()];
    }
    if let Some(list) = std::env::var_os("KUBECONFIG")
        && !list.is_empty()
    {
        return std::env::split_paths(&list).collect();
    }
    match std::env::home_dir() {
        Some(home) => vec![home.join(".kube/config")],
        None => Vec::new(),
    }
}
