//! Logins for registries, as Docker's `config.json` keeps them.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::Error;

const DOCKER_HUB: &str = "https://index.docker.io/v1/";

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

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DockerConfig {
    auths: BTreeMap<String, Login>,
    cred_helpers: BTreeMap<String, String>,
    creds_store: Option<String>,
}

#[derive(Deserialize)]
struct Login {
    auth: Option<String>,
    username: Option<String>,
    password: Option<String>,
    identitytoken: Option<String>,
    registrytoken: Option<String>,
}

/// The name under which `docker login` keeps the login for `reference`.
pub fn login_server(reference: &str) -> Result<String, Error> {
    Ok(server(super::parse(reference)?.registry()).to_owned())
}

/// Older logins are kept under a URL, and Docker Hub has several names.
fn server(key: &str) -> &str {
    match key
        .split_once("://")
        .map_or(key, |(_, rest)| rest)
        .split('/')
        .next()
        .unwrap_or_default()
    {
        "docker.io" | "index.docker.io" | "registry-1.docker.io" => DOCKER_HUB,
        host => host,
    }
}

fn entry<'a, T>(entries: &'a BTreeMap<String, T>, wanted: &str) -> Option<&'a T> {
    entries.get(wanted).or_else(|| {
        entries
            .iter()
            .find(|(key, _)| server(key) == wanted)
            .map(|(_, entry)| entry)
    })
}

impl DockerConfig {
    pub fn parse(text: &[u8]) -> Result<Self, Error> {
        serde_json::from_slice(text).map_err(|error| Error::DockerConfig(error.line(), error.column()))
    }

    /// The `NAME` of the program `docker-credential-NAME` that keeps the server's login.
    pub fn helper(&self, server: &str) -> Option<&str> {
        entry(&self.cred_helpers, server)
            .or(self.creds_store.as_ref())
            .map(String::as_str)
            .filter(|it| !it.is_empty())
    }

    /// The login that is in the file itself.
    pub fn credentials(&self, server: &str) -> Option<Credentials> {
        entry(&self.auths, server)?.credentials()
    }

    /// Every login that is in the file itself, with its key.
    pub(super) fn logins(&self) -> impl Iterator<Item = (&str, Credentials)> {
        self.auths
            .iter()
            .filter_map(|(key, login)| Some((key.as_str(), login.credentials()?)))
    }
}

impl Login {
    fn credentials(&self) -> Option<Credentials> {
        let given = |field: &Option<String>| field.clone().filter(|it| !it.is_empty());
        let encoded = || {
            let pair = String::from_utf8(data_encoding::BASE64.decode(given(&self.auth)?.as_bytes()).ok()?).ok()?;
            pair.split_once(':')
                .map(|(user, password)| (user.to_owned(), password.to_owned()))
        };
        let password = given(&self.username).zip(given(&self.password)).or_else(encoded);
        given(&self.registrytoken)
            .map(Credentials::RegistryToken)
            .or_else(|| given(&self.identitytoken).map(Credentials::IdentityToken))
            .or_else(|| password.map(|(user, password)| Credentials::Password { user, password }))
    }
}
