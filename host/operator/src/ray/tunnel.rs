//! A TCP connection to a head's dashboard, through the API server's port forwarding.
//!
//! Unlike the API server's proxy, this passes every byte unchanged, Ray's `Authorization` header and websockets too.
//! The API server carries the connection in a WebSocket, where each message begins with the number of its channel.

use std::io;
use std::time::Duration;

use bytes::Bytes;
use data_encoding::BASE64;
use futures::{Sink, SinkExt, Stream, StreamExt};
use http::{HeaderValue, Request, StatusCode, Uri, header};
use http_body_util::Empty;
use hyper::client::conn::http1;
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use rayprism_core::Dashboard;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, DuplexStream};
use tokio::time::timeout;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::error::ProtocolError;
use tokio_tungstenite::tungstenite::protocol::Role;
use tokio_tungstenite::tungstenite::{Error, Message};

use super::transport::pod_path;
use crate::kube::{ApiError, Client, status_message, web};

const DEADLINE: Duration = Duration::from_secs(30);
const CHUNK_BYTES: usize = 32 << 10;
const MAX_ERROR_BYTES: usize = 1 << 20;
const DATA_CHANNEL: u8 = 0;
const ERROR_CHANNEL: u8 = 1;

/// One forwarded connection.
pub struct Tunnel {
    socket: TokioIo<Upgraded>,
}

impl Tunnel {
    /// Opens a connection. That takes the rights to `get` and `create` `pods/portforward`.
    pub async fn open(client: &Client, to: &Dashboard) -> Result<Self, ApiError> {
        let key = BASE64.encode(&fastrand::u128(..).to_be_bytes());
        let request = Request::get(format!("{}/portforward?ports={}", pod_path(to), to.port))
            .header(header::CONNECTION, "Upgrade")
            .header(header::UPGRADE, "websocket")
            .header(header::SEC_WEBSOCKET_VERSION, "13")
            .header(header::SEC_WEBSOCKET_KEY, key)
            .header(header::SEC_WEBSOCKET_PROTOCOL, "v4.channel.k8s.io")
            .body(Vec::new())
            .map_err(ApiError::no_answer)?;
        let upgraded = timeout(DEADLINE, upgrade(client, request))
            .await
            .map_err(ApiError::no_answer)??;
        Ok(Self {
            socket: TokioIo::new(upgraded),
        })
    }

    /// Carries bytes both ways until either side closes.
    pub async fn relay(self, local: impl AsyncRead + AsyncWrite) -> io::Result<()> {
        relay(self.socket, local).await
    }

    /// Asks the dashboard for its version with no token, and returns whether it wanted one.
    pub async fn wants_token(self) -> io::Result<bool> {
        let (client_end, tunnel_end) = tokio::io::duplex(CHUNK_BYTES);
        let exchange = async { tokio::join!(request_version(client_end), self.relay(tunnel_end)) };
        let (status, relayed) = timeout(DEADLINE, exchange).await?;
        match status {
            Ok(status) => Ok(status == StatusCode::UNAUTHORIZED || status == StatusCode::FORBIDDEN),
            Err(error) => {
                // The kubelet's error says more than the closed connection that follows from it.
                relayed?;
                Err(io::Error::other(error))
            }
        }
    }
}

async fn upgrade(client: &Client, request: Request<Vec<u8>>) -> Result<Upgraded, ApiError> {
    let response = client.open(request).await?;
    let status = response.status();
    if status == StatusCode::SWITCHING_PROTOCOLS {
        return hyper::upgrade::on(response).await.map_err(ApiError::no_answer);
    }
    let body = web::read(response.into_body(), MAX_ERROR_BYTES)
        .await
        .unwrap_or_default();
    let message = status_message(&body).unwrap_or_else(|| format!("the API server answered {status}"));
    Err(ApiError::new(status.as_u16(), message))
}

async fn request_version(stream: DuplexStream) -> hyper::Result<StatusCode> {
    let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    let mut request = Request::new(Empty::<Bytes>::new());
    *request.uri_mut() = Uri::from_static("/api/version");
    let headers = request.headers_mut();
    headers.insert(header::HOST, HeaderValue::from_static("localhost"));
    headers.insert(header::USER_AGENT, HeaderValue::from_static(web::USER_AGENT));
    let response = sender.send_request(request).await?;
    Ok(response.status())
}

async fn relay(socket: impl AsyncRead + AsyncWrite + Unpin, local: impl AsyncRead + AsyncWrite) -> io::Result<()> {
    let websocket = WebSocketStream::from_raw_socket(socket, Role::Client, None).await;
    let (to_pod, from_pod) = websocket.split();
    let (from_local, to_local) = tokio::io::split(local);
    tokio::select! {
        sent = copy_to_pod(from_local, to_pod) => sent,
        received = copy_from_pod(from_pod, to_local) => received,
    }
}

async fn copy_to_pod(
    mut local: impl AsyncRead + Unpin,
    mut pod: impl Sink<Message, Error = Error> + Unpin,
) -> io::Result<()> {
    let mut buffer = vec![0; CHUNK_BYTES];
    loop {
        let length = local.read(&mut buffer).await?;
        if length == 0 {
            return pod.close().await.map_err(into_io_error);
        }
        let message = [&[DATA_CHANNEL], &buffer[..length]].concat();
        pod.send(Message::binary(message)).await.map_err(into_io_error)?;
    }
}

/// Writes the data channel's bytes to `local` until the WebSocket closes. A message on the error channel ends it with
/// that error.
async fn copy_from_pod(
    mut pod: impl Stream<Item = Result<Message, Error>> + Unpin,
    mut local: impl AsyncWrite + Unpin,
) -> io::Result<()> {
    let mut opened_channels = Vec::new();
    while let Some(received) = pod.next().await {
        let message = match received {
            Ok(Message::Binary(message)) => message,
            Ok(Message::Close(_)) | Err(Error::Protocol(ProtocolError::ResetWithoutClosingHandshake)) => break,
            Ok(_) => continue,
            Err(error) => return Err(into_io_error(error)),
        };
        let Some((&channel, payload)) = message.split_first() else {
            continue;
        };
        // The first message on each channel only repeats the port.
        if !opened_channels.contains(&channel) {
            opened_channels.push(channel);
            continue;
        }
        match channel {
            DATA_CHANNEL => local.write_all(payload).await?,
            ERROR_CHANNEL => return Err(io::Error::other(String::from_utf8_lossy(payload).into_owned())),
            _ => {}
        }
    }
    local.shutdown().await
}

/// Keeps the kind of an I/O error, by which the caller recognises a dropped connection.
fn into_io_error(error: Error) -> io::Error {
    match error {
        Error::Io(error) => error,
        error => io::Error::other(error),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What the API server sends first: the port 8265, on each of the two channels.
    const OPENING: &[u8] = b"\x82\x03\x00\x49\x20\x82\x03\x01\x49\x20";

    /// Returns what reaches the local side, and how the relay ends.
    async fn received(frames: &[u8]) -> (Vec<u8>, io::Result<()>) {
        let (socket, mut server) = tokio::io::duplex(1024);
        let (local, mut client) = tokio::io::duplex(1024);
        server.write_all(&[OPENING, frames].concat()).await.unwrap();
        let end = relay(socket, local).await;
        let mut bytes = Vec::new();
        client.read_to_end(&mut bytes).await.unwrap();
        (bytes, end)
    }

    #[tokio::test]
    async fn only_the_data_channels_bytes_pass_even_in_fragments_around_a_ping() {
        let (bytes, end) = received(b"\x82\x03\x00ab\x02\x02\x00c\x89\x01!\x80\x01d\x88\x00").await;
        assert_eq!(bytes, b"abcd");
        assert!(end.is_ok());
    }

    #[tokio::test]
    async fn the_kubelets_error_ends_the_relay_in_its_words() {
        let (bytes, end) = received(b"\x82\x08\x01refused").await;
        assert!(bytes.is_empty());
        assert_eq!(end.unwrap_err().to_string(), "refused");
    }

    #[tokio::test]
    async fn a_message_of_any_claimed_size_is_not_allocated() {
        let (_, end) = received(b"\x82\x7f\xff\xff\xff\xff\xff\xff\xff\xff").await;
        assert!(end.unwrap_err().to_string().contains("too long"));
    }
}
