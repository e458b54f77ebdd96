//! What lies between Rayprism and its surroundings: proxies, logins, dead connections, registries and the Pod's limits.

use std::fs;
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::path::Path;
use std::process::{Command, Output, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;

use rayprism_api::object::Kind;
use rayprism_runtime::Digest;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::{Value, json};

use crate::lab::{Lab, Process, assert_contains, free_port, stdout};
use crate::manifests::*;
use crate::manual::Reader;
use crate::paths::binary;

/// Serves each connection on a thread of its own, and returns the address.
fn serve(handle: impl Fn(TcpStream) -> io::Result<()> + Clone + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    thread::spawn(move || {
        for (stream, handle) in listener.incoming().flatten().zip(std::iter::repeat(handle)) {
            thread::spawn(move || handle(stream));
        }
    });
    address
}

fn read_bytes(stream: &mut impl Read, count: impl Into<usize>) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; count.into()];
    stream.read_exact(&mut bytes).map(|()| bytes)
}

fn read_head(stream: &mut impl Read) -> io::Result<String> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        head.extend(read_bytes(stream, 1_u8)?);
    }
    Ok(String::from_utf8(head).unwrap())
}

/// Copies both ways, but drops what comes while `is_alive` does not hold, and then hides a close too.
fn relay(client: TcpStream, server: &str, is_alive: impl Fn() -> bool + Sync) -> io::Result<()> {
    let server = TcpStream::connect(server)?;
    let copy = |mut from: &TcpStream, mut to: &TcpStream| {
        let mut buffer = [0; 16 << 10];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            if is_alive() {
                _ = to.write_all(&buffer[..length]);
            }
        }
        if is_alive() {
            _ = to.shutdown(Shutdown::Write);
        }
    };
    thread::scope(|threads| {
        threads.spawn(|| copy(&client, &server));
        copy(&server, &client);
    });
    Ok(())
}

/// An HTTP and SOCKS5 proxy that leads to the API server, whatever it is asked for.
struct Proxy {
    address: String,
    /// The `user:password` of each connection, or nothing.
    logins: Arc<Mutex<Vec<String>>>,
    /// Raising it turns every open connection into a dead one.
    epoch: Arc<AtomicUsize>,
}

impl Proxy {
    fn start(lab: &Lab) -> Self {
        let logins = Arc::<Mutex<Vec<_>>>::default();
        let epoch = Arc::<AtomicUsize>::default();
        let seen = logins.clone();
        let now = epoch.clone();
        let server = api_address(lab);
        let address = serve(move |mut client| {
            let is_socks = read_bytes(&mut client, 1_u8)? == [5];
            let login = if is_socks {
                accept_socks(&mut client)?
            } else {
                accept_connect(&mut client)?
            };
            seen.lock().unwrap().push(String::from_utf8(login).unwrap());
            let opened = now.load(SeqCst);
            relay(client, &server, || now.load(SeqCst) == opened)
        });
        Self { address, logins, epoch }
    }

    fn take_login(&self) -> Option<String> {
        self.logins.lock().unwrap().drain(..).next_back()
    }
}

fn accept_connect(client: &mut TcpStream) -> io::Result<Vec<u8>> {
    let head = read_head(client)?;
    let login = head
        .lines()
        .find(|line| line.to_lowercase().starts_with("proxy-authorization:"));
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
    Ok(data_encoding::BASE64
        .decode(login.and_then(|line| line.rsplit(' ').next()).unwrap_or("").as_bytes())
        .unwrap())
}

/// RFCs 1928 and 1929.
fn accept_socks(client: &mut TcpStream) -> io::Result<Vec<u8>> {
    let field = |client: &mut TcpStream| read_bytes(client, 1_u8).and_then(|length| read_bytes(client, length[0]));
    let has_password = field(client)?.contains(&2);
    let mut login = Vec::new();
    client.write_all(&[5, if has_password { 2 } else { 0 }])?;
    if has_password {
        read_bytes(client, 1_u8)?;
        login = [field(client)?, field(client)?].join(&b':');
        client.write_all(&[1, 0])?;
    }
    // The request, with an IPv4 address and a port.
    read_bytes(client, 10_u8)?;
    client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).map(|()| login)
}

fn api_address(lab: &Lab) -> String {
    lab.kubectl(&["config", "view", "-o=jsonpath={.clusters[0].cluster.server}"])
        .replace("https://", "")
}

fn command(lab: &Lab, line: &str) -> Command {
    let mut words = line.split(' ');
    let mut command = lab.command(words.next().unwrap());
    command.args(words);
    for name in ["HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY"] {
        command.env_remove(name).env_remove(name.to_lowercase());
    }
    command
}

#[test]
fn the_proxies_page_gives_the_submitter_its_header() {
    let lab = Lab::without_operator("headers");
    Reader::open(&lab, "proxies.md").follow_to_end();
}

#[test]
fn commands_choose_and_use_a_proxy_as_kubectl_does() {
    let lab = Lab::without_operator("proxies");
    let proxy = Proxy::start(&lab);
    let server = api_address(&lab);
    for (https_proxy, no_proxy, proxy_url, login) in [
        ("http://PROXY", "", "", Some("")),
        ("PROXY", "other.test,", "", Some("")),
        ("http://me:p%40ss@PROXY", "", "", Some("me:p@ss")),
        ("socks5://PROXY", "", "", Some("")),
        ("socks5://me:p%40ss@PROXY", "", "", Some("me:p@ss")),
        ("http://PROXY", "other.test, 10.0.0.0/8", "", None),
        ("http://PROXY", &server, "", None),
        ("http://PROXY", "*", "", None),
        ("http://env:1@PROXY", "*", "http://file:1@PROXY", Some("file:1")),
    ] {
        let url = |text: &str| text.replace("PROXY", &proxy.address);
        lab.kubectl(&[
            "config",
            "set-cluster",
            "lab",
            &format!("--proxy-url={}", url(proxy_url)),
        ]);
        for line in ["kubectl get --raw /version", "rayprism mode list"] {
            stdout(
                command(&lab, line)
                    .env("HTTPS_PROXY", url(https_proxy))
                    .env("NO_PROXY", no_proxy)
                    .output()
                    .unwrap(),
            );
            assert_eq!(
                proxy.take_login().as_deref(),
                login,
                "{line}, with {https_proxy} except for {no_proxy:?}"
            );
        }
    }
}

#[test]
#[ignore = "long: make test-long runs it"]
fn a_watch_whose_connection_dies_in_silence_is_resumed() {
    let mut lab = Lab::without_operator("dead-watch");
    let proxy = Proxy::start(&lab);
    let kubeconfig = lab.folder.path().join("proxied");
    fs::copy(lab.folder.path().join("kubeconfig"), &kubeconfig).unwrap();
    let proxy_url = format!("--proxy-url=http://{}", proxy.address);
    lab.kubectl(&["config", "--kubeconfig=proxied", "set-cluster", "lab", &proxy_url]);
    lab.start_operator(&["--kubeconfig=proxied"]);
    proxy.epoch.fetch_add(1, SeqCst);
    lab.apply(&job_on_shared("unseen", "HTTPMode", "true"));
    lab.job_when("unseen", |status| !status.is_null());
    assert_contains(lab.operator_log(), "the watch has gone silent");
}

/// An OIDC provider that gives `id_token` to anyone, under the certificate `provider.crt`.
fn start_provider(lab: &Lab, id_token: String) -> String {
    let mut openssl = command(
        lab,
        "openssl req -x509 -nodes -subj /CN=provider -keyout provider.key -out provider.crt",
    );
    openssl.args([
        "-addext",
        "subjectAltName=IP:127.0.0.1",
        "-addext",
        "basicConstraints=CA:FALSE",
    ]);
    stdout(openssl.args(["-newkey", "rsa:2048"]).output().unwrap());
    let chain = vec![CertificateDer::from_pem_file(lab.folder.path().join("provider.crt")).unwrap()];
    let key = PrivateKeyDer::from_pem_file(lab.folder.path().join("provider.key")).unwrap();
    #[allow(deprecated, reason = "it takes the one provider that is compiled in")]
    let tls = Arc::new(
        rustls::ServerConfig::builder()
            .with_no_client_auth()
            .with_single_cert(chain, key)
            .unwrap(),
    );
    let address = serve(move |client| {
        let endpoint = format!("https://{}/token", client.local_addr()?);
        let body =
            json!({"token_endpoint": endpoint, "access_token": "a", "id_token": id_token, "refresh_token": "new"});
        let mut client = rustls::StreamOwned::new(rustls::ServerConnection::new(tls.clone()).unwrap(), client);
        read_head(&mut client)?;
        let length = body.to_string().len();
        let kind = "content-type: application/json\r\nconnection: close";
        write!(
            client,
            "HTTP/1.1 200 OK\r\n{kind}\r\ncontent-length: {length}\r\n\r\n{body}"
        )?;
        io::copy(&mut client, &mut io::sink()).map(drop)
    });
    format!("https://{address}")
}

#[test]
fn oidc_and_exec_logins_work_as_in_kubectl() {
    let lab = Lab::without_operator("logins");
    // An account's token is a JWT that the API server takes, and the server names the account when it refuses it.
    let token = lab.kubectl(&["create", "token", "default"]).trim().to_owned();
    let assert_logs_in = |user: &Value, line: &str| {
        let mut kubeconfig: Value = serde_json::from_str(&lab.kubectl(&["config", "view", "-o=json"])).unwrap();
        if !user.is_null() {
            kubeconfig["users"][0]["user"] = user.clone();
            fs::write(lab.folder.path().join("login"), kubeconfig.to_string()).unwrap();
        }
        let errors = command(&lab, line).env("KUBECONFIG", "login").output().unwrap().stderr;
        assert_contains(
            String::from_utf8_lossy(&errors),
            &format!("system:serviceaccount:{}:default", lab.namespace),
        );
    };
    let version = "client.authentication.k8s.io/v1";
    let credential = json!({"apiVersion": version, "kind": "ExecCredential", "status": {"token": token}});
    let exec =
        json!({"apiVersion": version, "command": "echo", "args": [credential.to_string()], "interactiveMode": "Never"});
    let oidc = json!({
        "idp-issuer-url": start_provider(&lab, token),
        "idp-certificate-authority": lab.folder.path().join("provider.crt"),
        "client-id": "cli",
        "refresh-token": "old",
    });
    for user in [
        json!({"exec": exec}),
        json!({"auth-provider": {"name": "oidc", "config": oidc}}),
    ] {
        assert_logs_in(&user, "kubectl get pods");
        assert_logs_in(&user, "rayprism mode list");
    }
    // kubectl can go on from what was saved.
    assert_contains(
        fs::read_to_string(lab.folder.path().join("login")).unwrap(),
        "refresh-token: new",
    );
    assert_logs_in(&Value::Null, "kubectl get pods");
}

/// Runs a shell script in a Pod on the node's network, in the test's folder and with `rayprism`, and returns its log.
fn in_pod(lab: &Lab, memory: &str, script: &str) -> String {
    let container = json!({
        "name": "main",
        "image": IMAGE,
        "command": ["sh", "-c", script],
        "workingDir": "/test",
        "securityContext": {"runAsUser": 0},
        "resources": {"limits": {"memory": memory}},
        "volumeMounts": [{"name": "test", "mountPath": "/test"}, {"name": "binary", "mountPath": "/usr/bin/rayprism"}],
    });
    let volume = |name, path: &Path| json!({"name": name, "hostPath": {"path": path}});
    let volumes = [volume("test", lab.folder.path()), volume("binary", &binary())];
    let spec = json!({"restartPolicy": "Never", "hostNetwork": true, "containers": [container], "volumes": volumes});
    lab.apply(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "script"}, "spec": spec}));
    let phase = || lab.find(&Kind::POD, "script").unwrap()["status"]["phase"].take();
    lab.until_true("the script", || {
        matches!(phase().as_str(), Some("Succeeded" | "Failed"))
    });
    lab.kubectl(&["logs", "script"])
}

#[test]
fn in_a_pod_the_api_server_is_not_behind_https_proxy() {
    let lab = Lab::without_operator("pod-proxy");
    let proxy = Proxy::start(&lab);
    let log = in_pod(
        &lab,
        "1Gi",
        &format!("HTTPS_PROXY=http://unused:1@{} rayprism mode list", proxy.address),
    );
    assert_contains(log, "system:serviceaccount:");
    assert_eq!(proxy.take_login(), None);
}

#[test]
fn the_compiler_stays_within_the_pods_memory_limit() {
    let lab = Lab::without_operator("small-pod");
    let body = "(local.set 0 (call 0 (local.get 0)))".repeat(800_000);
    let greedy = wat::parse_str(format!(
        "(component (core module (func (param i32) (result i32) {body} local.get 0)))"
    ));
    fs::write(lab.folder.path().join("greedy.wasm"), greedy.unwrap()).unwrap();
    let log = in_pod(
        &lab,
        "384Mi",
        "rayprism mode inspect K8sJobMode && rayprism mode inspect greedy.wasm",
    );
    assert_contains(&log, "Digest");
    assert_contains(&log, "more than the 128 MiB");
    assert_contains(&log, "resources.limits.memory, which is 384Mi");
    // Not OOMKilled.
    assert_eq!(
        lab.find(&Kind::POD, "script").unwrap()["status"]["containerStatuses"][0]["state"]["terminated"]["reason"],
        "Error"
    );
}

#[test]
fn a_large_mode_goes_through_a_registry_and_is_pulled_by_an_index() {
    let lab = Lab::new("oci-index");
    let address = format!("127.0.0.1:{}", free_port());
    let settings =
        json!({"version": 0.1, "storage": {"filesystem": {"rootdirectory": "blobs"}}, "http": {"addr": address}});
    fs::write(lab.folder.path().join("registry.yml"), settings.to_string()).unwrap();
    let registry = command(&lab, "docker-registry serve registry.yml")
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn();
    let _registry = Process(registry.unwrap());
    lab.until("the registry", || TcpStream::connect(&address).ok());
    let curl = |tag: &str, arguments: &[&str]| -> Output {
        let url = format!("http://{address}/v2/rogue/manifests/{tag}");
        command(&lab, "curl -sS --fail-with-body")
            .arg(url)
            .args(arguments)
            .output()
            .unwrap()
    };

    // With a custom section of 6 MiB.
    let guest = [
        fs::read(component("rogue")).unwrap(),
        vec![0, 0x80, 0x80, 0x80, 3],
        vec![0; 6 << 20],
    ]
    .concat();
    fs::write(lab.folder.path().join("large.wasm"), &guest).unwrap();
    lab.rayprism(&[
        "mode",
        "push",
        "--insecure",
        "large.wasm",
        &format!("{address}/rogue:1"),
    ]);
    let [manifest_type, index_type] =
        ["manifest", "index"].map(|kind| format!("application/vnd.oci.image.{kind}.v1+json"));
    let manifest = stdout(curl("1", &["-H", &format!("Accept: {manifest_type}")]));
    let entry = json!({
        "mediaType": manifest_type,
        "digest": Digest::of(manifest.as_bytes()).to_string(),
        "size": manifest.len(),
        "platform": {"architecture": "wasm", "os": "wasip2"},
    });
    let index = json!({"schemaVersion": 2, "mediaType": index_type, "manifests": [entry]}).to_string();
    stdout(curl(
        "index",
        &["-X", "PUT", "-H", &format!("Content-Type: {index_type}"), "-d", &index],
    ));

    let source = json!({"oci": {"reference": format!("{address}/rogue:index"), "insecure": true}});
    let status = lab.apply_mode("RogueMode", json!({"source": source}));
    assert_eq!(
        status["revisions"][0]["digest"],
        Digest::of(&guest).to_string(),
        "{status:#}"
    );
}

#[test]
fn an_operator_can_be_told_to_ignore_submission_modes() {
    let mut lab = Lab::new("no-modes");
    lab.apply_mode("HTTPMode", json!({"disabled": true}));
    lab.apply(&job_on_shared("refused", "HTTPMode", "true"));
    lab.job_in("refused", "ValidationFailed");
    lab.start_operator(&["--submission-modes=false"]);
    lab.apply(&job_on_shared("taken", "HTTPMode", "true"));
    lab.job_in("taken", "Initializing");
}
