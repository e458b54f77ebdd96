//! Getting a request to a dashboard, either directly or through the API server's proxy.

use std::net::SocketAddr;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use http::{HeaderValue, Method, Response, StatusCode, header};
use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Incoming};
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Status;
use rayprism_api::text::keep_start;
use rayprism_core::Dashboard;
use tokio::net::TcpStream;

use super::budget::{ReplyBudget, UNBUDGETED_BYTES};
use super::reply::Reply;
use crate::kube::{Client, Unusable, segment, web};

/// Unlike `Authorization`, this header passes through the API server's proxy.
const TOKEN_HEADER: &str = "X-Ray-Authorization";

/// A way to reach dashboards. The caller sets the deadline. An error's words stay the same while its cause lasts.
#[async_trait]
pub trait Transport: Send + Sync {
    /// Sends a request, and reads its whole reply.
    async fn send(&self, to: &Dashboard, request: Request<'_>) -> Result<Reply, Unusable>;

    /// Sends a request whose reply may have any size. Returns the status, and the body as it comes.
    async fn stream(&self, to: &Dashboard, request: Request<'_>) -> Result<(u16, Chunks), Unusable>;

    /// Sends a `HEAD` request, and returns the length of the file that it names.
    async fn length(&self, to: &Dashboard, request: Request<'_>) -> Result<u64, Unusable>;
}

/// The body of a reply, as it comes. A body that is cut short ends with an error.
pub type Chunks = BoxStream<'static, Result<Bytes, Unusable>>;

pub struct Request<'a> {
    pub method: Method,
    pub path: &'a str,
    pub token: Option<&'a str>,
    pub body: &'a str,
    /// Asks for a file from this byte on.
    pub from_byte: Option<u64>,
}

impl<'a> Request<'a> {
    /// Makes a `GET` that has no token.
    pub(super) fn get(path: &'a str) -> Self {
        Self {
            method: Method::GET,
            path,
            token: None,
            body: "",
            from_byte: None,
        }
    }

    fn to_http(&self, path_prefix: &str) -> Result<http::Request<Vec<u8>>, Unusable> {
        let mut request = http::Request::builder()
            .method(&self.method)
            .uri(format!("{path_prefix}{}", self.path));
        if let Some(token) = self.token {
            request = request.header(TOKEN_HEADER, format!("Bearer {token}"));
        }
        if let Some(offset) = self.from_byte {
            request = request.header(header::RANGE, format!("bytes={offset}-"));
        }
        request
            .header(header::CONTENT_TYPE, "application/json")
            .body(self.body.into())
            .map_err(|_| "the cluster's token has characters that a header cannot carry".into())
    }
}

fn status_and_chunks<B>(response: Response<B>) -> (u16, Chunks)
where
    B: Body<Data = Bytes, Error: std::error::Error + 'static> + Send + 'static,
{
    let status = response.status().as_u16();
    let body = response.into_body().into_data_stream();
    (status, body.map_err(Unusable::from_error).boxed())
}

fn stated_length<B>(response: &Response<B>) -> Result<u64, Unusable> {
    if response.status() != StatusCode::OK {
        return Err(format!("HTTP {}", response.status().as_u16()).into());
    }
    let length = response.headers().get(header::CONTENT_LENGTH);
    let length = length.and_then(|length| length.to_str().ok()?.parse().ok());
    length.ok_or_else(|| "it does not say how long the file is".into())
}

/// Goes straight to the head.
///
/// Each request has its own connection: keeping a thousand open would cost more memory than opening them costs time.
pub struct Direct {
    addressing: Addressing,
    budget: ReplyBudget,
}

enum Addressing {
    PodIp,
    ServiceName,
}

/// A connection does its I/O only while it is polled. It ends when its reply is dropped.
type Connection = http1::Connection<TokioIo<TcpStream>, Full<Bytes>>;

impl Direct {
    pub fn to_pod() -> Self {
        Self {
            addressing: Addressing::PodIp,
            budget: ReplyBudget::default(),
        }
    }

    /// Uses the head Service's name, which a service mesh needs in order to route the request.
    pub fn to_service() -> Self {
        Self {
            addressing: Addressing::ServiceName,
            budget: ReplyBudget::default(),
        }
    }

    /// Opens a connection, and prepares the request without sending it. The caller must run the connection while it
    /// sends the request and reads the response.
    async fn connect(&self, to: &Dashboard, request: Request<'_>) -> Result<(Exchange, Connection), Unusable> {
        let address = match self.addressing {
            Addressing::PodIp => SocketAddr::new(to.ip, to.port).to_string(),
            Addressing::ServiceName => to.service.clone(),
        };
        let mut request = request.to_http("")?.map(Full::from);
        let headers = request.headers_mut();
        if let Ok(host) = HeaderValue::try_from(&address) {
            headers.insert(header::HOST, host);
        }
        // Older versions of Ray answer 500 to a post that names no user agent.
        headers.insert(header::USER_AGENT, HeaderValue::from_static(web::USER_AGENT));

        let stream = TcpStream::connect(&address)
            .await
            .map_err(|error| error.kind().to_string())?;
        let (sender, connection) = http1::Builder::new()
            .max_buf_size(UNBUDGETED_BYTES)
            .handshake(TokioIo::new(stream))
            .await
            .map_err(|error| error.to_string())?;
        Ok((Exchange { sender, request }, connection))
    }
}

/// A request that is ready to be sent on an open connection.
struct Exchange {
    sender: http1::SendRequest<Full<Bytes>>,
    request: http::Request<Full<Bytes>>,
}

impl Exchange {
    async fn send(mut self) -> Result<Response<Incoming>, Unusable> {
        let response = self.sender.send_request(self.request).await;
        response.map_err(|error| Unusable(error.to_string()))
    }
}

#[async_trait]
impl Transport for Direct {
    async fn send(&self, to: &Dashboard, request: Request<'_>) -> Result<Reply, Unusable> {
        let (exchange, connection) = self.connect(to, request).await?;
        let read_reply = async {
            let response = exchange.send().await?;
            self.budget.read(response).await
        };
        // An error of the connection shows in the reply too.
        let (reply, _) = tokio::join!(read_reply, connection);
        reply
    }

    async fn stream(&self, to: &Dashboard, request: Request<'_>) -> Result<(u16, Chunks), Unusable> {
        let (exchange, connection) = self.connect(to, request).await?;
        tokio::spawn(connection);
        let response = exchange.send().await?;
        Ok(status_and_chunks(response))
    }

    async fn length(&self, to: &Dashboard, request: Request<'_>) -> Result<u64, Unusable> {
        let (exchange, connection) = self.connect(to, request).await?;
        let read_length = async { stated_length(&exchange.send().await?) };
        let (length, _) = tokio::join!(read_length, connection);
        length
    }
}

/// Goes through the API server's proxy, for a process that cannot reach Pods.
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

    async fn open(&self, to: &Dashboard, request: Request<'_>) -> Result<Response<kube::client::Body>, Unusable> {
        let request = request.to_http(&format!("{}:{}/proxy", pod_path(to), to.port))?;
        let response = self.client.open(request).await;
        response.map_err(|error| Unusable(error.message))
    }
}

#[async_trait]
impl Transport for Proxied {
    async fn send(&self, to: &Dashboard, request: Request<'_>) -> Result<Reply, Unusable> {
        let response = self.open(to, request).await?;
        let reply = self.budget.read(response).await?;
        // The proxy's own errors must not be taken for Ray's.
        if reply.status != 200
            && let Ok(status) = serde_json::from_slice::<Status>(&reply.body)
        {
            let message = keep_start(&status.message.unwrap_or_default(), 500);
            return Err(format!("the API server's proxy: {message}").into());
        }
        Ok(reply)
    }

    async fn stream(&self, to: &Dashboard, request: Request<'_>) -> Result<(u16, Chunks), Unusable> {
        let response = self.open(to, request).await?;
        Ok(status_and_chunks(response))
    }

    async fn length(&self, to: &Dashboard, request: Request<'_>) -> Result<u64, Unusable> {
        stated_length(&self.open(to, request).await?)
    }
}

/// Returns the API server's path of the dashboard's Pod.
pub(super) fn pod_path(dashboard: &Dashboard) -> String {
    let namespace = segment(&dashboard.namespace);
    let pod = segment(&dashboard.pod);
    format!("/api/v1/namespaces/{namespace}/pods/{pod}")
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
        let port = address.port();
        let to = Dashboard {
            namespace: String::new(),
            pod: String::new(),
            ip: address.ip(),
            port,
            service: format!("localhost:{port}"),
            tokens: Vec::new(),
        };
        for (transport, host) in [(Direct::to_pod(), "127.0.0.1"), (Direct::to_service(), "localhost")] {
            let serve = async {
                let (mut stream, _) = listener.accept().await.unwrap();
                let mut head = Vec::new();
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
