//! Where the API server is, and who we are to it.

use std::path::{Path, PathBuf};

use kube::Config;
use kube::config::Kubeconfig;

use super::oidc::{Oidc, User};
use super::web::{Unusable, authorities};

pub(super) struct Settings {
    pub config: Config,
    pub proxy_url: Option<String>,
    /// In a Pod, `HTTPS_PROXY` is meant for registries, and a proxy outside the cluster cannot reach its Service.
    pub is_in_cluster: bool,
    pub oidc: Option<Oidc>,
}

pub(super) fn load(path: Option<&Path>, context: Option<&str>) -> Result<Settings, Unusable> {
    let file = path
        .map_or_else(Kubeconfig::read, Kubeconfig::read_from)
        .map_err(|it| Unusable(it.to_string()));
    match file.and_then(|file| resolve(file, path, context)) {
        Err(cause) if path.is_none() && context.is_none() => match Config::incluster() {
            Ok(config) => Ok(Settings {
                config,
                proxy_url: None,
                is_in_cluster: true,
                oidc: None,
            }),
            Err(error) => Err(format!("{cause}; nor is there a Pod's account: {error}").into()),
        },
        settings => settings,
    }
}

/// kube would do this too, but it refuses values of `NO_PROXY` that kubectl takes, and applies it to `proxy-url`.
fn resolve(file: Kubeconfig, path: Option<&Path>, context: Option<&str>) -> Result<Settings, Unusable> {
    let name = context
        .or(file.current_context.as_deref())
        .ok_or("it has no current context")?;
    let context = file
        .contexts
        .into_iter()
        .find(|it| it.name == name)
        .and_then(|it| it.context);
    let context = context.ok_or_else(|| format!("it has no context {name:?}"))?;
    let cluster = file
        .clusters
        .into_iter()
        .find(|it| it.name == context.cluster)
        .and_then(|it| it.cluster);
    let cluster = cluster.ok_or_else(|| format!("it has no cluster {:?}", context.cluster))?;
    let user = context.user.unwrap_or_default();

    let server = cluster.server.as_deref().unwrap_or_default();
    let url = server
        .parse()
        .ok()
        .filter(|url: &http::Uri| matches!(url.scheme_str(), Some("http" | "https")));
    let mut config = Config::new(url.ok_or_else(|| format!("the server {server:?} is not an http or https URL"))?);
    config.default_namespace = context
        .namespace
        .filter(|it| !it.is_empty())
        .unwrap_or(config.default_namespace);
    config.root_cert = authorities(
        cluster.certificate_authority_data.as_ref(),
        cluster.certificate_authority.as_ref(),
    )?;
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify.unwrap_or_default();
    config.tls_server_name = cluster.tls_server_name.clone();
    config.auth_info = file
        .auth_infos
        .into_iter()
        .find(|it| it.name == user)
        .and_then(|it| it.auth_info)
        .unwrap_or_default();
    if let Some(exec) = config.auth_info.exec.as_mut().filter(|exec| exec.provide_cluster_info) {
        exec.cluster = Some(
            (&cluster)
                .try_into()
                .map_err(|error| format!("provideClusterInfo: {error}"))?,
        );
    }
    let provider = config
        .auth_info
        .auth_provider
        .take_if(|provider| provider.name == "oidc");
    let oidc = provider.map(|provider| {
        Oidc::new(
            provider.config,
            User {
                name: user,
                files: files(path),
            },
        )
    });
    Ok(Settings {
        config,
        proxy_url: cluster.proxy_url,
        is_in_cluster: false,
        oidc,
    })
}

fn files(path: Option<&Path>) -> Vec<PathBuf> {
    match (path, std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty())) {
        (Some(path), _) => vec![path.to_owned()],
        (None, Some(list)) => std::env::split_paths(&list).collect(),
        (None, None) => std::env::home_dir()
            .map(|home| home.join(".kube/config"))
            .into_iter()
            .collect(),
    }
}
