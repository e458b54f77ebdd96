//! Logins for registries, as Docker's `config.json` keeps them.

use std::collections::BTreeMap;

use data_encoding::BASE64;
use serde::Deserialize;

use super::error::Error;
use super::reference;

/// `docker login` keeps the login for Docker Hub under this name.
const DOCKER_HUB: &str = "https://index.docker.io/v1/";

/// What proves to a registry who is asking.
#[derive(Clone, PartialEq)]
pub enum Credentials {
    Anonymous,
    Password {
        user: String,
        password: String,
    },
    /// An OAuth2 refresh token, which the registry's token service takes.
    IdentityToken(String),
    /// A token that the registry takes as it is.
    RegistryToken(String),
}

/// Docker's `config.json`, which is also what a pull Secret holds.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DockerConfig {
    auths: BTreeMap<String, Login>,
    /// The credential helper of each server that has its own.
    cred_helpers: BTreeMap<String, String>,
    /// The credential helper of all other servers.
    creds_store: Option<String>,
}

/// One entry of `auths`.
#[derive(Deserialize)]
struct Login {
    /// This is `user:password` in Base64.
    auth: Option<String>,
    username: Option<String>,
    password: Option<String>,
    identitytoken: Option<String>,
    registrytoken: Option<String>,
}

/// Returns the name under which `docker login` keeps the login for `reference`.
pub fn login_server(reference: &str) -> Result<String, Error> {
    let reference = reference::parse(reference)?;
    Ok(server_of(reference.registry()).to_owned())
}

/// Returns the server that a key means. Older logins are kept under a URL, and Docker Hub has several names.
fn server_of(key: &str) -> &str {
    let host = without_scheme(key).split('/').next().unwrap_or_default();
    match host {
        "docker.io" | "index.docker.io" | "registry-1.docker.io" => DOCKER_HUB,
        _ => host,
    }
}

pub(super) fn without_scheme(key: &str) -> &str {
    key.split_once("://").map_or(key, |(_, rest)| rest)
}

/// Returns the entry whose key is `server`, or else the first whose key means that server.
fn entry_for<'a, T>(entries: &'a BTreeMap<String, T>, server: &str) -> Option<&'a T> {
    if let Some(entry) = entries.get(server) {
        return Some(entry);
    }
    let (_, entry) = entries.iter().find(|(key, _)| server_of(key) == server)?;
    Some(entry)
}

impl DockerConfig {
    pub fn parse(text: &[u8]) -> Result<Self, Error> {
        serde_json::from_slice(text).map_err(|error| Error::DockerConfig {
            line: error.line(),
            column: error.column(),
        })
    }

    /// Returns the `NAME` of the program `docker-credential-NAME` that keeps the server's login.
    pub fn helper(&self, server: &str) -> Option<&str> {
        let name = entry_for(&self.cred_helpers, server).or(self.creds_store.as_ref())?;
        if name.is_empty() { None } else { Some(name) }
    }

    /// Returns the server's login, if it is in the file itself.
    pub fn credentials(&self, server: &str) -> Option<Credentials> {
        entry_for(&self.auths, server)?.credentials()
    }

    /// Returns every login that is in the file itself, with its key.
    pub(super) fn logins(&self) -> impl Iterator<Item = (&str, Credentials)> {
        self.auths
            .iter()
            .filter_map(|(key, login)| Some((key.as_str(), login.credentials()?)))
    }
}

impl Login {
    fn credentials(&self) -> Option<Credentials> {
        if let Some(token) = non_empty(&self.registrytoken) {
            return Some(Credentials::RegistryToken(token));
        }
        if let Some(token) = non_empty(&self.identitytoken) {
            return Some(Credentials::IdentityToken(token));
        }
        if let Some(user) = non_empty(&self.username)
            && let Some(password) = non_empty(&self.password)
        {
            return Some(Credentials::Password { user, password });
        }
        let decoded = BASE64.decode(self.auth.as_ref()?.as_bytes()).ok()?;
        let (user, password) = str::from_utf8(&decoded).ok()?.split_once(':')?;
        Some(Credentials::Password {
            user: user.to_owned(),
            password: password.to_owned(),
        })
    }
}

fn non_empty(field: &Option<String>) -> Option<String> {
    field.clone().filter(|text| !text.is_empty())
}
