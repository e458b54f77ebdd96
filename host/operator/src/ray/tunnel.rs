//! A TCP connection to a head's dashboard, through the API server's port forwarding.
//!
//! Unlike the API server's proxy, this passes every byte unchanged, Ray's `Authorization` header and websockets too.
//! The API server carries the connection in a WebSocket, where each message begins with the number of its channel.

use std::io;
use std::time::Duration;

use futures::{Sink, SinkExt, Stream, StreamExt};
use http::{Request, StatusCode, header};
use http_body_util::Empty;
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Status;
use rayprism_core::Dashboard;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::error::ProtocolError;
use tokio_tungstenite::tungstenite::protocol::Role;
use tokio_tungstenite::tungstenite::{Error, Message};

use crate::kube::{ApiError, Client, segment, web};

const DEADLINE: Duration = Duration::from_secs(30);
const CHUNK_BYTES: usize = 32 << 10;
const MAX_ERROR_BYTES: usize = 1 << 20;
const DATA_CHANNEL: u8 = 0;
const ERROR_CHANNEL: u8 = 1;

pub struct Tunnel(TokioIo<Upgraded>);

impl Tunnel {
    /// Needs the rights to `get` and `create` `pods/portforward`.
    pub async fn open(client: &Client, to: &Dashboard) -> Result<Self, ApiError> {
        let pod = format!(
            "/api/v1/namespaces/{}/pods/{}",
            segment(&to.namespace),
            segment(&to.pod)
        );
        let request = Request::get(format!("{pod}/portforward?ports={}", to.port))
            .header(header::CONNECTION, "Upgrade")
            .header(header::UPGRADE, "websocket")
            .header(header::SEC_WEBSOCKET_VERSION, "13")
            .header(
                header::SEC_WEBSOCKET_KEY,
                data_encoding::BASE64.encode(&fastrand::u128(..).to_be_bytes()),
            )
            .header(header::SEC_WEBSOCKET_PROTOCOL, "v4.channel.k8s.io")
            .body(Vec::new())
            .map_err(ApiError::no_answer)?;
        let handshake = async {
            let response = client.open(request).await?;
            if response.status() != StatusCode::SWITCHING_PROTOCOLS {
                return Err(error_in(response).await);
            }
            let upgraded = hyper::upgrade::on(response).await.map_err(ApiError::no_answer)?;
            Ok(Self(TokioIo::new(upgraded)))
        };
        tokio::time::timeout(DEADLINE, handshake)
            .await
            .map_err(ApiError::no_answer)?
    }

    /// Carries bytes both ways until either side closes.
    pub async fn relay(self, local: impl AsyncRead + AsyncWrite) -> io::Result<()> {
        relay(self.0, local).await
    }

    /// Asks the dashboard for its version with no token, and returns whether it wanted one.
    pub async fn wants_token(self) -> io::Result<bool> {
        let (ours, theirs) = tokio::io::duplex(CHUNK_BYTES);
        let ask = async {
            let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(ours)).await?;
            tokio::spawn(connection);
            let mut request = Request::new(Empty::<bytes::Bytes>::new());
            *request.uri_mut() = http::Uri::from_static("/api/version");
            request
                .headers_mut()
                .insert(header::HOST, header::HeaderValue::from_static("localhost"));
            request
                .headers_mut()
                .insert(header::USER_AGENT, header::HeaderValue::from_static(web::USER_AGENT));
            let status = sender.send_request(request).await?.status();
            Ok::<_, hyper::Error>(status == StatusCode::UNAUTHORIZED || status == StatusCode::FORBIDDEN)
        };
        let (answer, relayed) = tokio::time::timeout(DEADLINE, async { tokio::join!(ask, self.relay(theirs)) }).await?;
        // The kubelet's error says more than the closed connection that follows from it.
        answer.map_err(|error| relayed.err().unwrap_or_else(|| io::Error::other(error)))
    }
}

async fn error_in(response: http::Response<kube::client::Body>) -> ApiError {
    let status = response.status();
    let body = web::read(response.into_body(), MAX_ERROR_BYTES)
        .await
        .unwrap_or_default();
    let message = serde_json::from_slice(&body)
        .ok()
        .and_then(|status: Status| status.message);
    ApiError {
        code: status.as_u16(),
        message: message.unwrap_or_else(|| format!("the API server answered {status}")),
    }
}

async fn relay(socket: impl AsyncRead + AsyncWrite + Unpin, local: impl AsyncRead + AsyncWrite) -> io::Result<()> {
    let (to_pod, from_pod) = WebSocketStream::from_raw_socket(socket, Role::Client, None)
        .await
        .split();
    let (from_local, to_local) = tokio::io::split(local);
    tokio::select! {
        sent = send(from_local, to_pod) => sent,
        received = receive(from_pod, to_local) => received,
    }
}

async fn send(mut local: impl AsyncRead + Unpin, mut pod: impl Sink<Message, Error = Error> + Unpin) -> io::Result<()> {
    let mut message = vec![DATA_CHANNEL; 1 + CHUNK_BYTES];
    loop {
        let length = local.read(&mut message[1..]).await?;
        if length == 0 {
            return pod.close().await.map_err(into_io_error);
        }
        pod.send(Message::binary(message[..=length].to_vec()))
            .await
            .map_err(into_io_error)?;
    }
}

async fn receive(
    mut pod: impl Stream<Item = Result<Message, Error>> + Unpin,
    mut local: impl AsyncWrite + Unpin,
) -> io::Result<()> {
    // The first message on each channel only repeats the port.
    let mut opened_channels = Vec::new();
    while let Some(received) = pod.next().await {
        let message = match received {
            Ok(Message::Binary(message)) => message,
            Ok(Message::Close(_)) | Err(Error::Protocol(ProtocolError::ResetWithoutClosingHandshake)) => break,
            Ok(_) => continue,
            Err(error) => return Err(into_io_error(error)),
        };
        match message.split_first() {
            Some((channel, _)) if !opened_channels.contains(channel) => opened_channels.push(*channel),
            Some((&DATA_CHANNEL, bytes)) => local.write_all(bytes).await?,
            Some((&ERROR_CHANNEL, text)) => return Err(io::Error::other(String::from_utf8_lossy(text).into_owned())),
            _ => {}
        }
    }
    local.shutdown().await
}

/// Keeps the kind of an I/O error, by which the caller tells a dropped connection.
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
