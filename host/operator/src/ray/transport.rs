//! Getting a request to a dashboard.

use std::net::SocketAddr;

use async_trait::async_trait;
use bytes::Bytes;
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use http::{HeaderValue, Method, header};
use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Incoming};
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Status;
use rayprism_api::text::keep_start;
use rayprism_core::Dashboard;
use tokio::net::TcpStream;

use super::budget::{Reply, ReplyBudget, UNBUDGETED_BYTES};
use crate::kube::{Client, Unusable, segment, web};

/// Unlike `Authorization`, this one passes through the API server's proxy.
const TOKEN_HEADER: &str = "X-Ray-Authorization";

pub struct Request<'a> {
    pub method: Method,
    pub path: &'a str,
    pub token: Option<&'a str>,
    pub body: &'a str,
    /// Asks for a file from this byte on.
    pub from_byte: Option<u64>,
}

/// The caller sets the deadline. An error is a cause, in words that stay the same while it lasts.
#[async_trait]
pub trait Transport: Send + Sync {
    async fn send(&self, to: &Dashboard, request: Request<'_>) -> Result<Reply, Unusable>;

    /// For a reply of any size. Returns its status, and its body as it comes.
    async fn stream(&self, to: &Dashboard, request: Request<'_>) -> Result<(u16, Chunks), Unusable>;
}

/// A body that is cut short ends with an error.
pub type Chunks = BoxStream<'static, Result<Bytes, Unusable>>;

fn chunks<B>(response: http::Response<B>) -> (u16, Chunks)
where
    B: Body<Data = Bytes, Error: std::error::Error + 'static> + Send + 'static,
{
    let (status, body) = (response.status().as_u16(), response.into_body().into_data_stream());
    (status, body.map_err(|error| web::explain(&error).into()).boxed())
}

impl Request<'_> {
    fn build(&self, prefix: &str) -> Result<http::Request<Vec<u8>>, Unusable> {
        let mut request = http::Request::builder()
            .method(&self.method)
            .uri(format!("{prefix}{}", self.path));
        if let Some(token) = self.token {
            request = request.header(TOKEN_HEADER, format!("Bearer {token}"));
        }
        if let Some(offset) = self.from_byte {
            request = request.header(header::RANGE, format!("bytes={offset}-"));
        }
        let request = request
            .header(header::CONTENT_TYPE, "application/json")
            .body(self.body.into());
        request.map_err(|_| "the cluster's token has characters that a header cannot carry".into())
    }
}

/// Straight to the head. Each request has its own connection: keeping a thousand open would cost more memory than
/// opening them costs time.
pub struct Direct {
    by_service: bool,
    budget: ReplyBudget,
}

impl Direct {
    pub fn to_pod() -> Self {
        Self {
            by_service: false,
            budget: ReplyBudget::default(),
        }
    }

    /// By the head Service's name, which a service mesh needs in order to route the request.
    pub fn to_service() -> Self {
        Self {
            by_service: true,
            ..Self::to_pod()
        }
    }

    /// Returns the reply to come, and the connection, which must be run meanwhile. It ends when the reply is dropped.
    async fn connect(&self, to: &Dashboard, request: Request<'_>) -> Result<(Exchange, Connection), Unusable> {
        let address = if self.by_service {
            to.service.clone()
        } else {
            SocketAddr::new(to.ip, to.port).to_string()
        };
        let mut request = request.build("")?.map(Full::<Bytes>::from);
        let headers = request.headers_mut();
        headers.extend(HeaderValue::try_from(&address).map(|host| (header::HOST, host)));
        // Older versions of Ray answer 500 to a post that has none.
        headers.insert(header::USER_AGENT, HeaderValue::from_static(web::USER_AGENT));
        let stream = TokioIo::new(
            TcpStream::connect(&address)
                .await
                .map_err(|error| error.kind().to_string())?,
        );
        let handshake = http1::Builder::new()
            .max_buf_size(UNBUDGETED_BYTES)
            .handshake(stream)
            .await;
        let (mut sender, connection) = handshake.map_err(|error| error.to_string())?;
        let exchange = async move {
            sender
                .send_request(request)
                .await
                .map_err(|error| error.to_string().into())
        };
        Ok((Box::pin(exchange), connection))
    }
}

type Exchange = BoxFuture<'static, Result<http::Response<Incoming>, Unusable>>;
type Connection = http1::Connection<TokioIo<TcpStream>, Full<Bytes>>;

#[async_trait]
impl Transport for Direct {
    async fn send(&self, to: &Dashboard, request: Request<'_>) -> Result<Reply, Unusable> {
        let (exchange, connection) = self.connect(to, request).await?;
        tokio::join!(async { self.budget.read(exchange.await?).await }, connection).0
    }

    async fn stream(&self, to: &Dashboard, request: Request<'_>) -> Result<(u16, Chunks), Unusable> {
        let (exchange, connection) = self.connect(to, request).await?;
        tokio::spawn(connection);
        exchange.await.map(chunks)
    }
}

/// Through the API server, for an operator that cannot reach Pods.
pub struct Proxied {
    client: Client,
    budget: ReplyBudget,
}

impl Proxied {
    pub fn new(client: Client) -> Self {
        Self {
            client,
            budget: ReplyBudget::default(),
        }
    }

    async fn open(&self, to: &Dashboard, request: Request<'_>) -> Result<http::Response<kube::client::Body>, Unusable> {
        let prefix = format!(
            "/api/v1/namespaces/{}/pods/{}:{}/proxy",
            segment(&to.namespace),
            segment(&to.pod),
            to.port
        );
        Ok(self
            .client
            .open(request.build(&prefix)?)
            .await
            .map_err(|error| error.message)?)
    }
}

#[async_trait]
impl Transport for Proxied {
    async fn stream(&self, to: &Dashboard, request: Request<'_>) -> Result<(u16, Chunks), Unusable> {
        self.open(to, request).await.map(chunks)
    }

    async fn send(&self, to: &Dashboard, request: Request<'_>) -> Result<Reply, Unusable> {
        let reply = self.budget.read(self.open(to, request).await?).await?;
        // The proxy's own errors must not be taken for Ray's.
        match (reply.status != 200).then(|| serde_json::from_slice::<Status>(&reply.body)) {
            Some(Ok(Status { message, .. })) => Err(format!(
                "the API server's proxy: {}",
                keep_start(&message.unwrap_or_default(), 500)
            )
            .into()),
            _ => Ok(reply),
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpListener;

    use super::*;

    #[tokio::test]
    async fn a_request_says_who_sends_it_and_to_which_name() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let (ip, port, service) = (address.ip(), address.port(), format!("localhost:{}", address.port()));
        let to = Dashboard {
            namespace: String::new(),
            pod: String::new(),
            ip,
            port,
            service,
            tokens: Vec::new(),
        };
        for (transport, host) in [(Direct::to_pod(), "127.0.0.1"), (Direct::to_service(), "localhost")] {
            let serve = async {
                let ((mut stream, _), mut head) = (listener.accept().await.unwrap(), Vec::new());
                while !head.ends_with(b"\r\n\r\n") {
                    head.push(stream.read_u8().await.unwrap());
                }
                stream
                    .write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\n{}")
                    .await
                    .unwrap();
                String::from_utf8(head).unwrap()
            };
            let request = Request {
                method: Method::POST,
                path: "/api/jobs/",
                token: None,
                body: "",
                from_byte: None,
            };
            let (head, reply) = tokio::join!(serve, transport.send(&to, request));
            assert_eq!(reply.unwrap().body, "{}");
            assert!(
                head.contains("user-agent: rayprism/") && head.contains(&format!("host: {host}:{port}")),
                "{head}"
            );
        }
    }
}
