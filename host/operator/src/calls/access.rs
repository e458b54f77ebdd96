//! What it takes to call one endpoint: its URL, and the credentials in its Secret.

use std::collections::BTreeMap;

use bytes::Bytes;
use data_encoding::BASE64;
use http::{HeaderMap, HeaderName, HeaderValue, Method, header};
use k8s_openapi::api::core::v1::Secret;
use rayprism_api::Kind;
use rayprism_api::supervision::{self, Endpoint};
use rayprism_core::supervision::CallTask;
use url::Url;

use super::address::{parse_base, url_of};
use super::transport::Request;
use crate::kube::{Api, Unusable};

const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");
/// These differ from call to call, so a Secret cannot set them.
const OWN_HEADERS: [HeaderName; 3] = [IDEMPOTENCY_KEY, header::CONTENT_LENGTH, header::TRANSFER_ENCODING];

pub(super) struct Access {
    base: Url,
    headers: HeaderMap,
    authorities: Option<Bytes>,
}

/// The values of a Secret, by key.
#[derive(Default)]
struct SecretData(BTreeMap<String, Vec<u8>>);

impl Access {
    /// Reads the endpoint's Secret from `namespace`, if it names one.
    pub async fn read(api: &dyn Api, namespace: &str, endpoint: &Endpoint) -> Result<Self, Unusable> {
        let Some(name) = &endpoint.secret_name else {
            return Self::new(endpoint, &SecretData::default());
        };
        let secret = api
            .find(&Kind::SECRET.named(namespace, name))
            .await
            .map_err(|error| format!("cannot read Secret {name}: {error}"))?
            .ok_or_else(|| format!("there is no Secret {name} in the namespace {namespace}"))?;
        // The parser's error could quote a value.
        let secret: Secret = secret.parse("").map_err(|_| format!("Secret {name} is malformed"))?;
        let values = secret.data.into_iter().flatten();
        let data = SecretData(values.map(|(key, value)| (key, value.0)).collect());
        Self::new(endpoint, &data).map_err(|error| format!("with Secret {name}, {error}").into())
    }

    fn new(endpoint: &Endpoint, secret: &SecretData) -> Result<Self, Unusable> {
        let url = match &endpoint.url {
            Some(url) => url,
            None => secret.text("url")?.ok_or("the endpoint has no url")?,
        };
        Ok(Self {
            base: parse_base(url)?,
            headers: secret.headers()?,
            authorities: secret.0.get("ca.crt").cloned().map(Bytes::from),
        })
    }

    pub fn request(&self, task: &CallTask) -> Result<Request, Unusable> {
        let call = &task.call;
        let method = match call.method {
            supervision::Method::Get => Method::GET,
            supervision::Method::Post => Method::POST,
            supervision::Method::Put => Method::PUT,
            supervision::Method::Patch => Method::PATCH,
            supervision::Method::Delete => Method::DELETE,
        };
        let mut headers = self.headers.clone();
        let key = HeaderValue::try_from(&task.idempotency_key).map_err(|_| "its key does not fit into a header")?;
        headers.insert(IDEMPOTENCY_KEY, key);
        if call.body.is_some() {
            // The Secret may name a more exact type.
            let json = HeaderValue::from_static("application/json");
            headers.entry(header::CONTENT_TYPE).or_insert(json);
        } else if !matches!(method, Method::GET | Method::DELETE) {
            // Some servers answer 411 without it.
            headers.insert(header::CONTENT_LENGTH, HeaderValue::from_static("0"));
        }
        Ok(Request {
            method,
            url: url_of(&self.base, call)?,
            headers,
            body: call.body.as_ref().map(|body| body.text().to_owned()),
            authorities: self.authorities.clone(),
        })
    }
}

impl SecretData {
    /// Returns a value without the line break that an editor or `echo` has left at its end.
    fn text(&self, key: &str) -> Result<Option<&str>, Unusable> {
        let Some(value) = self.0.get(key) else {
            return Ok(None);
        };
        let text = str::from_utf8(value).map_err(|_| format!("the key {key} is not UTF-8"))?;
        Ok(Some(text.trim_end_matches(['\r', '\n'])))
    }

    fn headers(&self) -> Result<HeaderMap, Unusable> {
        let mut headers = HeaderMap::new();
        if let Some(authorization) = self.authorization()? {
            headers.insert(header::AUTHORIZATION, authorization);
        }
        for (key, value) in &self.0 {
            let Some(name) = key.strip_prefix("header.") else {
                continue;
            };
            let name = HeaderName::try_from(name).map_err(|_| format!("the key {key} names no valid header"))?;
            if OWN_HEADERS.contains(&name) {
                return Err(format!("the key {key} names a header that the operator sets").into());
            }
            if headers.contains_key(&name) {
                return Err(format!("the key {key} names a header that another key sets").into());
            }
            let value = secret_value(key, value.trim_ascii())?;
            headers
                .try_insert(name, value)
                .map_err(|_| "there are too many headers")?;
        }
        Ok(headers)
    }

    fn authorization(&self) -> Result<Option<HeaderValue>, Unusable> {
        let token = self.text("token")?.map(str::trim);
        let value = match (token, self.text("username")?, self.text("password")?) {
            (None, None, None) => return Ok(None),
            (Some(""), None, None) => return Err("the key token is empty".into()),
            (Some(token), None, None) => format!("Bearer {token}"),
            (Some(_), ..) => return Err("there is both a token and a username or password".into()),
            // Some services take a key as the password of no user, and others as a user with no password.
            (None, username, password) => {
                let pair = format!("{}:{}", username.unwrap_or_default(), password.unwrap_or_default());
                format!("Basic {}", BASE64.encode(pair.as_bytes()))
            }
        };
        secret_value("token", value.as_bytes()).map(Some)
    }
}

/// Returns a header's value that no library will log.
fn secret_value(key: &str, value: &[u8]) -> Result<HeaderValue, Unusable> {
    let mut value = HeaderValue::from_bytes(value)
        .map_err(|_| format!("the key {key} has characters that a header cannot carry"))?;
    value.set_sensitive(true);
    Ok(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn access(values: &[(&str, &str)]) -> Result<Access, Unusable> {
        let values = values.iter().map(|&(key, value)| (key.to_owned(), value.into()));
        Access::new(&Endpoint::default(), &SecretData(values.collect()))
    }

    const URL: (&str, &str) = ("url", "https://h.test/s3cret\n");

    #[test]
    fn values_work_as_people_save_them() {
        for (values, name, expected) in [
            (vec![("token", "abc\r\n")], "authorization", "Bearer abc"),
            (
                vec![("username", "me\n"), ("password", "p w \n")],
                "authorization",
                "Basic bWU6cCB3IA==",
            ),
            (vec![("username", "key")], "authorization", "Basic a2V5Og=="),
            (vec![("header.X-Api-Key", " abc\n")], "x-api-key", "abc"),
            (vec![("header.Authorization", "Key 1\n")], "authorization", "Key 1"),
        ] {
            let access = access(&[&[URL], &values[..]].concat()).unwrap();
            assert_eq!(access.base.as_str(), "https://h.test/s3cret");
            assert_eq!(access.headers.len(), 1);
            assert_eq!(access.headers[name], expected);
        }
    }

    #[test]
    fn a_mistake_in_a_secret_is_named_without_its_value() {
        for (values, expected) in [
            (vec![("token", "s3cret")], "the endpoint has no url"),
            (vec![URL, ("token", "\n")], "the key token is empty"),
            (vec![URL, ("token", "s3cret\nX: y")], "the key token has characters"),
            (vec![URL, ("token", "s3cret"), ("password", "s3cret")], "both a token"),
            (vec![URL, ("header.", "s3cret")], "names no valid header"),
            (vec![URL, ("header.Idempotency-Key", "s3cret")], "the operator sets"),
            (
                vec![URL, ("token", "s3cret"), ("header.authorization", "s3cret")],
                "another key sets",
            ),
        ] {
            let Unusable(error) = access(&values).err().unwrap();
            assert!(error.contains(expected) && !error.contains("s3cret"), "{error}");
        }
    }
}
