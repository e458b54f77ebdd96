//! Getting one request to an endpoint, and reading the start of its answer.

use std::collections::HashMap;
use std::error::Error;
use std::io;

use async_trait::async_trait;
use bytes::Bytes;
use http::{HeaderMap, Method};
use parking_lot::Mutex;
use rayprism_api::supervision::{CallAnswer, MAX_ANSWER_BYTES};
use reqwest::redirect::Policy;
use reqwest::{Certificate, Client, ClientBuilder, Response};
use rustls::CertificateError;
use url::Url;

use crate::kube::{Unusable, web};

/// Each rotation of a `ca.crt` leaves a client behind, so all are dropped once there are this many.
const MAX_CLIENTS: usize = 64;

/// A way to reach endpoints. The caller sets the deadline. An error holds no part of the request.
#[async_trait]
pub trait Transport: Send + Sync {
    /// Sends the request once, and follows no redirect.
    async fn send(&self, request: Request) -> Result<CallAnswer, Unusable>;
}

/// This has no `Debug`, so that it cannot end up in a log.
pub struct Request {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Option<String>,
    /// The authorities to trust in place of the system's, as PEM.
    pub authorities: Option<Bytes>,
}

/// Reaches endpoints as the operator reaches any server outside the cluster, with the environment's proxy settings.
pub struct Http {
    new_builder: fn() -> ClientBuilder,
    /// The key is the authorities that the client trusts.
    clients: Mutex<HashMap<Option<Bytes>, Client>>,
}

impl Default for Http {
    fn default() -> Self {
        Self::with_builder(web::client)
    }
}

impl Http {
    pub(super) fn with_builder(new_builder: fn() -> ClientBuilder) -> Self {
        Self {
            new_builder,
            clients: Mutex::default(),
        }
    }

    fn client(&self, authorities: Option<Bytes>) -> Result<Client, Unusable> {
        let mut clients = self.clients.lock();
        if let Some(client) = clients.get(&authorities) {
            return Ok(client.clone());
        }
        let mut builder = (self.new_builder)().redirect(Policy::none());
        if let Some(pem) = &authorities {
            let certificates = Certificate::from_pem_bundle(pem).unwrap_or_default();
            if certificates.is_empty() {
                return Err("the key ca.crt of the endpoint's Secret has no certificate in PEM".into());
            }
            builder = builder.tls_certs_only(certificates);
        }
        let client = builder
            .build()
            .map_err(|error| format!("cannot set up TLS: {}", web::describe_error(&error)))?;
        if clients.len() >= MAX_CLIENTS {
            clients.clear();
        }
        clients.insert(authorities, client.clone());
        Ok(client)
    }
}

#[async_trait]
impl Transport for Http {
    async fn send(&self, request: Request) -> Result<CallAnswer, Unusable> {
        let host = request.url.host_str().unwrap_or_default().to_owned();
        let client = self.client(request.authorities)?;
        let mut builder = client.request(request.method, request.url).headers(request.headers);
        if let Some(body) = request.body {
            builder = builder.body(body);
        }
        let exchange = async { read_answer(builder.send().await?).await };
        exchange.await.map_err(|error| describe(error, &host))
    }
}

/// Stops reading as soon as the body is known to be too long.
async fn read_answer(mut response: Response) -> reqwest::Result<CallAnswer> {
    let mut bytes = Vec::new();
    while bytes.len() <= MAX_ANSWER_BYTES
        && let Some(chunk) = response.chunk().await?
    {
        bytes.extend_from_slice(&chunk);
    }
    // A byte that is not UTF-8 becomes three, so the text is what must fit.
    let text = String::from_utf8_lossy(&bytes);
    let end = text.floor_char_boundary(MAX_ANSWER_BYTES);
    Ok(CallAnswer {
        status: response.status().as_u16(),
        body: text[..end].to_owned(),
        truncated: end < text.len(),
    })
}

/// Says why a request has failed, without any part of its URL.
fn describe(error: reqwest::Error, host: &str) -> Unusable {
    let error = error.without_url();
    // The library's own words for these list the names in the certificate.
    if let Some(rustls::Error::InvalidCertificate(fault)) = tls_cause(&error) {
        let fault = match fault {
            CertificateError::UnknownIssuer => "is from an unknown authority, which ca.crt in its Secret can name",
            CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. } => {
                "is for another name"
            }
            CertificateError::Expired | CertificateError::ExpiredContext { .. } => "has expired",
            _ => "is invalid",
        };
        return format!("the endpoint's certificate {fault}").into();
    }
    let text = web::describe_error(&error);
    let words = text.split(' ');
    let words = words.map(|word| if names_host(word, host) { "(its host)" } else { word });
    Vec::from_iter(words).join(" ").into()
}

/// A short host such as `hook` may also be a part of an ordinary word.
fn names_host(word: &str, host: &str) -> bool {
    let host = host.trim_matches(['[', ']']);
    if host.contains(['.', ':']) {
        return word.contains(host);
    }
    word.split(|c: char| !c.is_alphanumeric() && c != '-')
        .any(|part| part == host)
}

fn tls_cause<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a rustls::Error> {
    // The `source` of an I/O error skips the error that it wraps.
    let cause_of = |error: &&'a (dyn Error + 'static)| match error.downcast_ref::<io::Error>() {
        Some(error) => error.get_ref().map(|inner| inner as &(dyn Error + 'static)),
        None => (*error).source(),
    };
    std::iter::successors(Some(error), cause_of).find_map(|error| error.downcast_ref())
}
