//! Calls against real servers on this machine, and their pacing on a paused clock.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use data_encoding::BASE64;
use futures::future::join_all;
use futures::stream::BoxStream;
use parking_lot::Mutex;
use rayprism_api::supervision::{CallAnswer, Endpoint, MAX_ANSWER_BYTES};
use rayprism_api::{Json, ObjectRef};
use rayprism_core::supervision::{CallId, CallTask};
use rustls::ServerConfig;
use rustls::pki_types::PrivateKeyDer;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpListener;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};
use tokio_rustls::TlsAcceptor;

use super::sender::{CALLS_AT_ONCE, DEADLINE, SECRET_LIFETIME};
use super::{Http, Outbox, Request, Sender, Transport};
use crate::kube::{self, Api, ApiError, Patch, Scope, Unusable, WatchEvent, web};

const OK: &str = "HTTP/1.1 200 OK\r\ncontent-length: 2\r\nconnection: close\r\n\r\nok";

/// An API server that has only the Secret `hook`, in the namespace `operator`.
#[derive(Default)]
struct OneSecret {
    data: Mutex<Value>,
    reads: AtomicUsize,
}

impl OneSecret {
    fn with(values: &[(&str, &str)]) -> Arc<Self> {
        let secret = Arc::new(Self::default());
        secret.set(values);
        secret
    }

    fn set(&self, values: &[(&str, &str)]) {
        let encoded = values
            .iter()
            .map(|(key, value)| (*key, BASE64.encode(value.as_bytes())));
        *self.data.lock() = encoded.collect();
    }
}

#[async_trait]
impl Api for OneSecret {
    async fn get(&self, target: &ObjectRef) -> kube::Result<Json> {
        self.reads.fetch_add(1, Ordering::Relaxed);
        tokio::task::yield_now().await;
        if target.namespace != "operator" || target.name != "hook" {
            let message = "not found".to_owned();
            return Err(ApiError { code: 404, message });
        }
        let data = self.data.lock().clone();
        Ok(Json::of(&json!({"apiVersion": "v1", "kind": "Secret", "data": data})))
    }

    async fn create(&self, _: &ObjectRef, _: &Value) -> kube::Result<Json> {
        unreachable!()
    }

    async fn patch(&self, _: &ObjectRef, _: Patch, _: &Value) -> kube::Result<Json> {
        unreachable!()
    }

    async fn delete(&self, _: &ObjectRef, _: &str, _: bool) -> kube::Result<()> {
        unreachable!()
    }

    async fn delete_unchanged(&self, _: &ObjectRef, _: &str) -> kube::Result<()> {
        unreachable!()
    }

    async fn stream_log(&self, _: &ObjectRef, _: &str) -> kube::Result<BoxStream<'static, kube::Result<Bytes>>> {
        unreachable!()
    }

    fn watch(&self, _: &Scope) -> BoxStream<'static, kube::Result<WatchEvent>> {
        unreachable!()
    }
}

fn task(guest: &str, key: &str, mut call: Value) -> CallTask {
    call["key"] = key.into();
    CallTask {
        id: CallId {
            guest: guest.to_owned(),
            key: key.to_owned(),
        },
        endpoint: Endpoint {
            name: "hook".to_owned(),
            url: None,
            secret_name: Some("hook".to_owned()),
        },
        idempotency_key: format!("uid/{guest}/{key}"),
        call: serde_json::from_value(call).unwrap(),
    }
}

fn sender(transport: Arc<dyn Transport>, secret: Arc<OneSecret>) -> Arc<Sender> {
    Arc::new(Sender::new(transport, secret, "operator".to_owned(), Arc::default()))
}

/// Sends one call over the network, to the endpoint whose Secret has these values.
async fn send(values: &[(&str, &str)], call: Value) -> Result<CallAnswer, Unusable> {
    let http = Http::with_builder(|| web::client().no_proxy());
    let sender = sender(Arc::new(http), OneSecret::with(values));
    sender.send(&task("notify", "done", call)).await
}

async fn listen() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

/// Reads one request, writes the reply, and returns the request once the client has hung up.
async fn answer(mut stream: impl AsyncRead + AsyncWrite + Unpin, reply: &[u8]) -> String {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        head.push(stream.read_u8().await.unwrap());
    }
    let head = String::from_utf8(head).unwrap();
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
    let mut body = vec![0; length.map_or(0, |length| length.parse().unwrap())];
    stream.read_exact(&mut body).await.unwrap();
    // A client may hang up before it has read everything.
    _ = stream.write_all(reply).await;
    _ = stream.flush().await;
    _ = stream.read_u8().await;
    head + str::from_utf8(&body).unwrap()
}

async fn serve_once(listener: &TcpListener, reply: &[u8]) -> String {
    let (stream, _) = listener.accept().await.unwrap();
    answer(stream, reply).await
}

#[tokio::test]
async fn a_call_arrives_with_its_key_its_body_and_the_secrets_credentials() {
    let (listener, port) = listen().await;
    let url = format!("http://127.0.0.1:{port}/v1/?sig=1\n");
    let values = [("url", url.as_str()), ("token", "abc\n"), ("header.X-Team", "vision\n")];
    let call = json!({"method": "PUT", "path": "//evil/a b?", "query": {"q": "#"}, "body": {"text": "é"}});
    let (request, answer) = tokio::join!(serve_once(&listener, OK.as_bytes()), send(&values, call));

    assert!(
        request.starts_with("PUT /v1//evil/a%20b%3F?sig=1&q=%23 HTTP/1.1\r\n"),
        "{request}"
    );
    for part in [
        "\nidempotency-key: uid/notify/done\r",
        "\nauthorization: Bearer abc\r",
        "\nx-team: vision\r",
        "\ncontent-type: application/json\r",
        "\nuser-agent: rayprism/",
        "\r\n\r\n{\"text\":\"é\"}",
    ] {
        assert!(request.contains(part), "{part} in {request}");
    }
    assert_eq!(json!(answer.unwrap()), json!({"status": 200, "body": "ok"}));
}

#[tokio::test]
async fn a_redirect_is_the_answer() {
    let (listener, port) = listen().await;
    let url = format!("http://127.0.0.1:{port}/hook");
    let values = [("url", url.as_str())];
    let reply = "HTTP/1.1 307 Moved\r\nlocation: /other\r\ncontent-length: 0\r\nconnection: close\r\n\r\n";
    let (request, answer) = tokio::join!(serve_once(&listener, reply.as_bytes()), send(&values, json!({})));
    assert!(request.starts_with("POST /hook ") && request.contains("content-length: 0"));
    assert!(!request.contains("content-type"));
    assert_eq!(answer.unwrap().status, 307);
}

#[tokio::test]
async fn an_answer_is_read_only_up_to_the_limit() {
    let limit = MAX_ANSWER_BYTES;
    let endless = 1 << 40;
    for (stated, body, kept_bytes, truncated) in [
        (limit, vec![b'x'; limit], limit, false),
        (endless, vec![b'x'; limit + 1], limit, true),
        (endless, "€".repeat(limit).into_bytes(), limit - limit % 3, true),
        (limit, vec![0xff; limit], limit - limit % 3, true),
    ] {
        let (listener, port) = listen().await;
        let url = format!("http://127.0.0.1:{port}");
        let values = [("url", url.as_str())];
        let head = format!("HTTP/1.1 200 OK\r\ncontent-length: {stated}\r\nconnection: close\r\n\r\n");
        let reply = [head.into_bytes(), body].concat();
        let (_, answer) = tokio::join!(serve_once(&listener, &reply), send(&values, json!({})));
        let answer = answer.unwrap();
        assert_eq!((answer.body.len(), answer.truncated), (kept_bytes, truncated));
    }
}

#[tokio::test]
async fn an_error_holds_no_part_of_the_url() {
    let (listener, port) = listen().await;
    let url = format!("http://me:s3cret@127.0.0.1:{port}/s3cret?s3cret");
    let values = [("url", url.as_str()), ("header.X-Key", "s3cret")];
    let (_, garbled) = tokio::join!(serve_once(&listener, b"s3cret\r\n\r\n"), send(&values, json!({})));
    drop(listener);
    let refused = send(&values, json!({})).await;

    assert!(refused.clone().unwrap_err().0.contains("refused"));
    for Unusable(error) in [garbled.unwrap_err(), refused.unwrap_err()] {
        assert!(!error.contains("s3cret") && !error.contains("127.0.0.1"), "{error}");
    }
}

#[tokio::test]
async fn only_the_secrets_authority_is_trusted_if_it_has_one() {
    let issue = |name: &str| {
        let key = rcgen::KeyPair::generate().unwrap();
        let mut params = rcgen::CertificateParams::new([name.to_owned()]).unwrap();
        params.distinguished_name.push(rcgen::DnType::CommonName, name);
        let certificate = params.self_signed(&key).unwrap();
        let config = ServerConfig::builder_with_provider(Arc::new(web::crypto()))
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(
                vec![certificate.der().clone()],
                PrivateKeyDer::Pkcs8(key.serialize_der().into()),
            );
        (TlsAcceptor::from(Arc::new(config.unwrap())), certificate.pem())
    };
    let (right_server, right) = issue("127.0.0.1");
    let (misnamed_server, misnamed) = issue("s3cret.test");
    for (server, authority, expected) in [
        (&right_server, &right, Ok(200)),
        (&right_server, &misnamed, Err("is from an unknown authority")),
        (&misnamed_server, &misnamed, Err("is for another name")),
    ] {
        let (listener, port) = listen().await;
        let serve = async {
            let (stream, _) = listener.accept().await.unwrap();
            if let Ok(stream) = server.accept(stream).await {
                answer(stream, OK.as_bytes()).await;
            }
        };
        let url = format!("https://127.0.0.1:{port}");
        let values = [("url", url.as_str()), ("ca.crt", authority.as_str())];
        let ((), outcome) = tokio::join!(serve, send(&values, json!({})));
        match expected {
            Ok(status) => assert_eq!(outcome.unwrap().status, status),
            Err(part) => {
                let Unusable(error) = outcome.unwrap_err();
                assert!(error.contains(part) && !error.contains("s3cret"), "{error}");
            }
        }
    }

    let (_listener, port) = listen().await;
    let url = format!("https://127.0.0.1:{port}");
    let outcome = send(&[("url", &url), ("ca.crt", "not PEM")], json!({})).await;
    assert!(outcome.unwrap_err().0.contains("ca.crt"));
}

/// Records each request's path, and answers in a second, unless the path ends with `hang`.
#[derive(Default)]
struct Slow {
    paths: Mutex<Vec<String>>,
}

#[async_trait]
impl Transport for Slow {
    async fn send(&self, request: Request) -> Result<CallAnswer, Unusable> {
        self.paths.lock().push(request.url.path().to_owned());
        if request.url.path().ends_with("hang") {
            std::future::pending::<()>().await;
        }
        sleep(Duration::from_secs(1)).await;
        Ok(CallAnswer::default())
    }
}

fn slow_sender() -> (Arc<Sender>, Arc<Slow>, Arc<OneSecret>) {
    let transport = Arc::new(Slow::default());
    let secret = OneSecret::with(&[("url", "https://h.test/old")]);
    (sender(transport.clone(), secret.clone()), transport, secret)
}

#[tokio::test(start_paused = true)]
async fn many_calls_share_one_read_of_the_secret_and_a_rotation_takes_effect() {
    let (sender, transport, secret) = slow_sender();
    let call = task("notify", "k", json!({}));
    join_all((0..100).map(|_| sender.send(&call))).await;
    assert_eq!(secret.reads.load(Ordering::Relaxed), 1);

    secret.set(&[("url", "https://h.test/new")]);
    sleep(SECRET_LIFETIME).await;
    sender.send(&call).await.unwrap();
    assert_eq!(transport.paths.lock()[99..], ["/old", "/new"]);

    let mut lost = call.clone();
    lost.endpoint.secret_name = Some("lost".to_owned());
    let Unusable(error) = sender.send(&lost).await.unwrap_err();
    assert_eq!(error, "there is no Secret lost in the namespace operator");
}

#[tokio::test(start_paused = true)]
async fn an_endpoint_that_hangs_gets_few_calls_at_once_and_delays_no_other() {
    let (sender, transport, _) = slow_sender();
    let started = Instant::now();
    let hanging = task("stuck", "k", json!({"path": "/hang"}));
    let other = async {
        sender.send(&task("notify", "k", json!({}))).await.unwrap();
        assert_eq!(started.elapsed().as_secs(), 1);
        assert_eq!(transport.paths.lock().len(), CALLS_AT_ONCE + 1);
    };
    let all_hanging = join_all((0..2 * CALLS_AT_ONCE).map(|_| sender.send(&hanging)));
    let (outcomes, ()) = tokio::join!(all_hanging, other);
    assert_eq!(started.elapsed().as_secs(), 2 * DEADLINE.as_secs());
    assert_eq!(outcomes, vec![Err("no answer within 10 s".into()); 2 * CALLS_AT_ONCE]);
}

#[tokio::test(start_paused = true)]
async fn a_call_is_sent_again_only_after_its_outcome_has_been_taken() {
    let (sender, transport, _) = slow_sender();
    let sent = || transport.paths.lock().len();
    let wake = Arc::new(Notify::new());
    let tasks = [task("notify", "k", json!({}))];
    let mut outbox = Outbox::default();
    outbox.set(&tasks, &sender, &wake);
    sleep(Duration::from_millis(500)).await;
    outbox.set(&tasks, &sender, &wake);
    assert_eq!(outbox.take_outcomes(), []);

    wake.notified().await;
    outbox.set(&[], &sender, &wake);
    outbox.set(&tasks, &sender, &wake);
    sleep(DEADLINE).await;
    assert_eq!(sent(), 1);
    let answered = (tasks[0].id.clone(), Ok(CallAnswer::default()));
    assert_eq!(outbox.take_outcomes(), [answered]);

    outbox.set(&tasks, &sender, &wake);
    wake.notified().await;
    assert_eq!(sent(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_is_no_longer_listed_does_not_get_its_turn() {
    let (sender, transport, _) = slow_sender();
    let wake = Arc::new(Notify::new());
    let tasks = Vec::from_iter((0..=CALLS_AT_ONCE).map(|key| task("notify", &key.to_string(), json!({}))));
    let mut outbox = Outbox::default();
    outbox.set(&tasks, &sender, &wake);
    sleep(Duration::from_millis(500)).await;
    outbox.set(&[], &sender, &wake);
    sleep(DEADLINE).await;
    assert_eq!(transport.paths.lock().len(), CALLS_AT_ONCE);
}
