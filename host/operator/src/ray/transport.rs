//! Getting a request to a dashboard.

use async_trait::async_trait;
use bytes::Bytes;
use http::{Method, header};
use http_body_util::{BodyExt, Full, Limited};
use hyper_util::rt::TokioIo;
use rayprism_core::job::Dashboard;
use tokio::net::TcpStream;

use crate::api::{Client, segment};

/// A job's record repeats its request, which can be as large as a RayJob.
const MAX_REPLY_BYTES: usize = 8 << 20;
/// Unlike `Authorization`, this one passes through the API server's proxy.
const TOKEN_HEADER: &str = "X-Ray-Authorization";

pub struct Request<'a> {
    pub method: Method,
    pub path: &'a str,
    pub token: Option<&'a str>,
    pub body: &'a str,
}

pub struct Reply {
    pub status: u16,
    pub body: Bytes,
}

/// The caller sets the deadline. An error is a cause, in words that stay the same while it lasts.
#[async_trait]
pub trait Transport: Send + Sync {
    async fn send(&self, to: &Dashboard, request: Request<'_>) -> Result<Reply, String>;
}

impl Request<'_> {
    fn build(&self, prefix: &str) -> Result<http::Request<Vec<u8>>, String> {
        let mut request = http::Request::builder().method(&self.method).uri(format!("{prefix}{}", self.path));
        if let Some(token) = self.token {
            request = request.header(TOKEN_HEADER, format!("Bearer {token}"));
        }
        let request = request.header(header::CONTENT_TYPE, "application/json").body(self.body.into());
        request.map_err(|_| "the cluster's token has characters that a header cannot carry".to_owned())
    }
}

/// Straight to the head Pod. Each request has its own connection: keeping a thousand open would cost more memory
/// than opening them costs time.
pub struct Direct;

#[async_trait]
impl Transport for Direct {
    async fn send(&self, to: &Dashboard, request: Request<'_>) -> Result<Reply, String> {
        let address = std::net::SocketAddr::new(to.ip, to.port);
        let mut request = request.build("")?.map(Full::<Bytes>::from);
        request
            .headers_mut()
            .extend(header::HeaderValue::try_from(address.to_string()).map(|host| (header::HOST, host)));
        let stream = TcpStream::connect(address).await.map_err(|error| error.kind().to_string())?;
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(stream)).await.map_err(|e| e.to_string())?;
        let exchange = async move {
            let response = sender.send_request(request).await.map_err(|error| error.to_string())?;
            let status = response.status().as_u16();
            let body = Limited::new(response.into_body(), MAX_REPLY_BYTES)
                .collect()
                .await
                .map_err(|error| error.to_string())?;
            Ok(Reply { status, body: body.to_bytes() })
        };
        // The connection ends when the exchange drops its sender.
        tokio::join!(exchange, connection).0
    }
}

/// Through the API server, for an operator that cannot reach Pods.
pub struct Proxied(pub Client);

#[async_trait]
impl Transport for Proxied {
    async fn send(&self, to: &Dashboard, request: Request<'_>) -> Result<Reply, String> {
        let prefix =
            format!("/api/v1/namespaces/{}/pods/{}:{}/proxy", segment(&to.namespace), segment(&to.pod), to.port);
        let (status, body) =
            self.0.send(request.build(&prefix)?, MAX_REPLY_BYTES).await.map_err(|error| error.message)?;
        // The proxy's own errors must not be taken for Ray's.
        match serde_json::from_slice::<k8s_openapi::apimachinery::pkg::apis::meta::v1::Status>(&body) {
            Ok(error) if !status.is_success() => {
                Err(format!("the API server's proxy: {}", error.message.unwrap_or_default()))
            }
            _ => Ok(Reply { status: status.as_u16(), body }),
        }
    }
}
