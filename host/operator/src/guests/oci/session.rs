//! Sending requests to a registry, and logging in when it asks.

use std::time::Duration;

use http::{HeaderMap, Method, StatusCode, header};
use http_auth::ChallengeRef;
use reqwest::{RequestBuilder, Response, Url};
use serde_json::Value;

use super::error::{Cause, Part};
use super::login::Credentials;
use super::reply;
use crate::kube::web;

/// This is for each request, and so must do for a large component on a slow line.
const DEADLINE: Duration = Duration::from_secs(300);
const MAX_TOKEN_BYTES: usize = 1 << 20;

/// A client for one registry. No other host gets the login, or can ask for it.
pub(super) struct Session {
    client: reqwest::Client,
    /// Any URL at the registry.
    registry: Url,
    /// What a token must allow, such as `repository:NAME:pull`.
    scope: String,
    credentials: Credentials,
    authorization: Authorization,
}

/// What the registry has asked for so far.
enum Authorization {
    None,
    Basic,
    Bearer(String),
}

impl Session {
    pub fn new(registry: Url, scope: String, credentials: Credentials) -> Result<Self, Cause> {
        Ok(Self {
            client: web::client().timeout(DEADLINE).build()?,
            registry,
            scope,
            credentials,
            authorization: Authorization::None,
        })
    }

    /// Sends a request, and once more after logging in if the registry asks. The login is kept for later requests.
    /// `fill` adds the request's headers and its body. Any status but success is an error.
    pub async fn send(
        &mut self,
        method: Method,
        url: Url,
        fill: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<Response, Cause> {
        let mut response = fill(self.request(&method, &url)).send().await?;
        if response.status() == StatusCode::UNAUTHORIZED && self.is_at_registry(response.url()) {
            self.authorization = self.log_in(response.headers()).await?;
            response = fill(self.request(&method, &url)).send().await?;
        }
        reply::check_status(response).await
    }

    fn is_at_registry(&self, url: &Url) -> bool {
        url.origin() == self.registry.origin()
    }

    /// Starts a request, with the present authorization only if `url` is at the registry.
    fn request(&self, method: &Method, url: &Url) -> RequestBuilder {
        let request = self.client.request(method.clone(), url.clone());
        if !self.is_at_registry(url) {
            return request;
        }
        match &self.authorization {
            Authorization::None => request,
            Authorization::Basic => self.with_password(request),
            Authorization::Bearer(token) => request.bearer_auth(token),
        }
    }

    fn with_password(&self, request: RequestBuilder) -> RequestBuilder {
        match &self.credentials {
            Credentials::Password { user, password } => request.basic_auth(user, Some(password)),
            _ => request,
        }
    }

    /// Returns the authorization that the headers of a 401 ask for. For a bearer challenge it gets a token, and for
    /// anything else it chooses basic authentication.
    async fn log_in(&self, headers: &HeaderMap) -> Result<Authorization, Cause> {
        let Some(challenge) = bearer_challenge(headers) else {
            return Ok(Authorization::Basic);
        };
        let realm = parameter(&challenge, "realm").unwrap_or_default();
        let token_service = match Url::parse(&realm) {
            // The login goes over plain HTTP only if the registry itself is reached that way.
            Ok(url) if url.scheme() == "https" || url.scheme() == self.registry.scheme() => url,
            _ => return Err(Cause::Invalid(Part::TokenService, "it has no https URL".to_owned())),
        };
        let service = parameter(&challenge, "service");
        let token = self.fetch_token(token_service, service.as_deref()).await?;
        Ok(Authorization::Bearer(token))
    }

    /// Trades the credentials for a token. `service` is the name by which the token service knows the registry.
    async fn fetch_token(&self, mut token_service: Url, service: Option<&str>) -> Result<String, Cause> {
        let mut fields = vec![("scope", self.scope.as_str())];
        if let Some(service) = service {
            fields.push(("service", service));
        }
        let request = match &self.credentials {
            Credentials::RegistryToken(token) => return Ok(token.clone()),
            Credentials::IdentityToken(token) => {
                fields.extend([
                    ("grant_type", "refresh_token"),
                    ("refresh_token", token),
                    ("client_id", "rayprism"),
                ]);
                self.client.post(token_service).form(&fields)
            }
            Credentials::Anonymous | Credentials::Password { .. } => {
                token_service.query_pairs_mut().extend_pairs(fields);
                self.with_password(self.client.get(token_service))
            }
        };
        let response = reply::check_status(request.send().await?).await?;
        let body = reply::read(response, Part::Token, MAX_TOKEN_BYTES).await?;
        token_in(&body)
    }
}

fn bearer_challenge(headers: &HeaderMap) -> Option<ChallengeRef<'_>> {
    let values = headers.get_all(header::WWW_AUTHENTICATE).iter();
    values
        .filter_map(|value| value.to_str().ok())
        .flat_map(|value| http_auth::parse_challenges(value).unwrap_or_default())
        .find(|challenge| challenge.scheme.eq_ignore_ascii_case("bearer"))
}

fn parameter(challenge: &ChallengeRef, name: &str) -> Option<String> {
    let (_, value) = challenge
        .params
        .iter()
        .find(|(key, _)| key.eq_ignore_ascii_case(name))?;
    Some(value.to_unescaped())
}

/// Returns the token in a token service's reply, which has it under either of two keys.
fn token_in(body: &[u8]) -> Result<String, Cause> {
    let reply: Value = serde_json::from_slice(body).unwrap_or_default();
    for key in ["token", "access_token"] {
        if let Some(token) = reply[key].as_str()
            && !token.is_empty()
        {
            return Ok(token.to_owned());
        }
    }
    Err(Cause::Invalid(Part::Token, "the reply holds none".to_owned()))
}
