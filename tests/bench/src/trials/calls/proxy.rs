//! A proxy that records each request, and fails as the trial tells it to.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Result, bail};
use bytes::Bytes;
use http::{Request, Response, StatusCode, header};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use rayprism_operator::kube::web;
use tokio::net::TcpListener;

/// What the proxy does with a request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Treatment {
    Forward,
    /// It answers with the status 500.
    Refuse,
    /// It closes the connection, and the server never hears of the request.
    Drop,
    /// It closes the connection once the server has acted on the request.
    LoseAnswer,
    RedirectTo(SocketAddr),
}

#[derive(Clone, Debug)]
pub struct Arrival {
    /// The header `Idempotency-Key`.
    pub key: String,
    /// The method, the path, the query and the body.
    pub request: String,
    pub treatment: Treatment,
}

pub struct Proxy {
    pub url: String,
    server_url: String,
    client: reqwest::Client,
    /// Requests get these in turn.
    treatments: Mutex<Vec<Treatment>>,
    arrivals: Mutex<Vec<Arrival>>,
}

impl Proxy {
    /// It runs for as long as the process does.
    pub async fn start(server_url: &str) -> Result<Arc<Self>> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let proxy = Arc::new(Self {
            url: format!("http://{}", listener.local_addr()?),
            server_url: server_url.to_owned(),
            client: web::client().pool_max_idle_per_host(0).build()?,
            treatments: Mutex::new(vec![Treatment::Forward]),
            arrivals: Mutex::default(),
        });
        tokio::spawn(proxy.clone().serve(listener));
        Ok(proxy)
    }

    pub fn treat_with(&self, treatments: &[Treatment]) {
        *self.treatments.lock() = treatments.to_vec();
    }

    pub fn arrivals(&self) -> Vec<Arrival> {
        self.arrivals.lock().clone()
    }

    async fn serve(self: Arc<Self>, listener: TcpListener) {
        while let Ok((stream, _)) = listener.accept().await {
            let proxy = self.clone();
            let service = service_fn(move |request| proxy.clone().respond(request));
            tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
        }
    }

    /// An error closes the connection with no answer.
    async fn respond(self: Arc<Self>, request: Request<Incoming>) -> Result<Response<Full<Bytes>>> {
        let (parts, body) = request.into_parts();
        let request = Request::from_parts(parts, body.collect().await?.to_bytes());
        let answer = Response::builder();
        match self.record(&request) {
            Treatment::Forward => self.forward(request).await,
            Treatment::Refuse => Ok(answer.status(StatusCode::INTERNAL_SERVER_ERROR).body(Full::default())?),
            Treatment::Drop => bail!("the request is dropped"),
            Treatment::LoseAnswer => {
                self.forward(request).await?;
                bail!("the answer is lost")
            }
            Treatment::RedirectTo(address) => {
                let url = format!("http://{address}{}", request.uri());
                let redirect = answer.status(StatusCode::TEMPORARY_REDIRECT);
                Ok(redirect.header(header::LOCATION, url).body(Full::default())?)
            }
        }
    }

    /// Records the request, and returns the treatment whose turn it is.
    fn record(&self, request: &Request<Bytes>) -> Treatment {
        let mut arrivals = self.arrivals.lock();
        let treatments = self.treatments.lock();
        let treatment = treatments[arrivals.len() % treatments.len()];
        let key = request.headers().get("idempotency-key");
        let body = String::from_utf8_lossy(request.body());
        arrivals.push(Arrival {
            key: key.and_then(|key| key.to_str().ok()).unwrap_or_default().to_owned(),
            request: format!("{} {} {body}", request.method(), request.uri()),
            treatment,
        });
        treatment
    }

    async fn forward(&self, request: Request<Bytes>) -> Result<Response<Full<Bytes>>> {
        let (parts, body) = request.into_parts();
        let url = format!("{}{}", self.server_url, parts.uri);
        let onward = self.client.request(parts.method, url).headers(parts.headers).body(body);
        let answer = onward.send().await?;
        let response = Response::builder().status(answer.status());
        Ok(response.body(answer.bytes().await?.into())?)
    }
}
