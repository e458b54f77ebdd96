//! Kubeconfigs and the operator's start, against a scripted API server.
#![allow(clippy::unwrap_used, reason = "a helper's panic fails its test")]

mod server;

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Output, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};

use rayprism_operator::kube::Client;
use serde_json::{Value, json};
use server::{PROGRAM, Server, assert_fails, assert_succeeds, command, reply, write_script};
use tempfile::TempDir;

/// Starts an API server that has nothing installed, and takes only that token.
fn api_server(token: String) -> Server {
    Server::start(move |request| {
        let is_logged_in = request.header("authorization") == format!("Bearer {token}");
        let code = if is_logged_in { 404 } else { 401 };
        reply(code, &[], "")
    })
}

/// Makes a home folder whose kubeconfig leads to that server, as that user.
fn home(api: &Server, user: Value) -> TempDir {
    let context = |name| json!({"name": name, "context": {"cluster": "c", "user": "u", "namespace": name}});
    let kubeconfig = json!({
        "current-context": "first",
        "contexts": [context("first"), context("second")],
        "clusters": [{"name": "c", "cluster": {"server": format!("http://{}", api.address)}}],
        "users": [{"name": "u", "user": user}],
    });
    let home = tempfile::tempdir().unwrap();
    fs::create_dir(home.path().join(".kube")).unwrap();
    fs::write(home.path().join(".kube/config"), kubeconfig.to_string()).unwrap();
    home
}

fn list_modes(home: &TempDir) -> Output {
    command(PROGRAM, home.path()).args(["mode", "list"]).output().unwrap()
}

#[tokio::test]
async fn a_context_is_chosen_by_name() {
    let home = home(&api_server("t".into()), json!({}));
    let path = home.path().join(".kube/config");
    assert_eq!(Client::connect(Some(&path), None, None).unwrap().namespace(), "first");
    assert_eq!(
        Client::connect(Some(&path), Some("second"), None).unwrap().namespace(),
        "second"
    );
    let error = Client::connect(Some(&path), Some("third"), None).err().unwrap();
    assert_eq!(error.message, r#"cannot use the kubeconfig: it has no context "third""#);
}

#[test]
fn an_exec_plugin_is_run_once_and_told_of_the_cluster() {
    let api = api_server("from-plugin".into());
    let exec =
        json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "plugin", "provideClusterInfo": true});
    let home = home(&api, json!({"exec": exec}));
    let script = r#"echo "$KUBERNETES_EXEC_INFO" >>runs; echo '{"status": {"token": "from-plugin"}}'"#;
    write_script(&home.path().join("plugin"), script);
    assert_succeeds(list_modes(&home));
    let runs = fs::read_to_string(home.path().join("runs")).unwrap();
    assert_eq!(
        runs.lines().map(|run| run.contains(&api.address)).collect::<Vec<_>>(),
        [true]
    );

    write_script(&home.path().join("plugin"), "echo log in first >&2; exit 1");
    assert_fails(list_modes(&home), "log in first");
}

/// Makes a JWT that has only an expiry, and no valid signature.
fn id_token(expiry: u64) -> String {
    let claims = json!({"exp": expiry}).to_string();
    let payload = data_encoding::BASE64URL_NOPAD.encode(claims.as_bytes());
    format!("e30.{payload}.c2ln")
}

/// An expiry that no test will live to see.
const FAR_OFF: u64 = 1 << 33;

/// Starts an OIDC provider that takes the refresh token `first`, from a request that also contains `client_login`.
fn oidc_provider(client_login: &'static str) -> Server {
    Server::start(move |request| {
        if request.line == "GET /.well-known/openid-configuration" {
            let endpoint = format!("http://{}/token", request.header("host"));
            return reply(200, &[], json!({"token_endpoint": endpoint}).to_string());
        }
        let form = String::from_utf8_lossy(&request.body);
        let has_client_login = form.contains(client_login) || request.header("authorization").contains(client_login);
        if form.contains("&refresh_token=first") && has_client_login {
            let tokens = json!({"id_token": id_token(FAR_OFF), "refresh_token": "second"});
            reply(200, &[], tokens.to_string())
        } else {
            reply(400, &[], r#"{"error": "invalid_grant"}"#)
        }
    })
}

#[test]
fn an_expired_oidc_login_is_renewed_once_and_saved() {
    for (secret, client_login) in [
        ("", "&client_id=cli"),
        ("s", "Basic Y2xpOnM="),
        ("s", "&client_secret=s"),
    ] {
        let provider = oidc_provider(client_login);
        let api = api_server(id_token(FAR_OFF));
        let logged_in_with = |refresh_token| {
            let config = json!({
                "idp-issuer-url": format!("http://{}/", provider.address),
                "client-id": "cli",
                "client-secret": secret,
                "id-token": id_token(1),
                "refresh-token": refresh_token,
            });
            home(&api, json!({"auth-provider": {"name": "oidc", "config": config}}))
        };
        let home = logged_in_with("first");
        assert_succeeds(list_modes(&home));
        assert_succeeds(list_modes(&home));
        assert_eq!(provider.requests("GET").len(), 1);
        let saved = fs::read_to_string(home.path().join(".kube/config")).unwrap();
        assert!(saved.contains("refresh-token: second"));
        assert_fails(list_modes(&logged_in_with("revoked")), "invalid_grant");
        assert_fails(
            list_modes(&logged_in_with("")),
            "cannot renew the OIDC login: it has no refresh-token",
        );
    }
}

const OPENSHIFT: &str = "GET /apis/route.openshift.io";

/// Starts an API server whose first two answers about OpenShift are errors.
fn starting_api_server() -> Server {
    let asked = AtomicUsize::new(0);
    Server::start(move |request| {
        if request.line == OPENSHIFT && asked.fetch_add(1, Ordering::Relaxed) < 2 {
            reply(503, &[], "starting")
        } else {
            reply(404, &[], "")
        }
    })
}

#[test]
fn check_reports_an_error_in_detecting_openshift() {
    let home = home(&starting_api_server(), json!({}));
    let output = command(PROGRAM, home.path()).arg("check").output().unwrap();
    assert_fails(
        output,
        "cannot tell whether this cluster is OpenShift: 503 Service Unavailable: starting",
    );
}

/// Starts an operator under a soft limit of 256 open files, and returns what `look` sees, given its process id.
fn once_started<T>(api: &Server, look: impl FnOnce(u32) -> T) -> T {
    let home = home(api, json!({}));
    let mut shell = command("sh", home.path());
    shell.args([
        "-c",
        r#"ulimit -Sn 256; exec "$0" operator --metrics-addr=0 --health-probe-bind-address=0"#,
        PROGRAM,
    ]);
    let mut operator = shell.stdout(Stdio::piped()).spawn().unwrap();
    let mut log = BufReader::new(operator.stdout.take().unwrap()).lines();
    let has_started = log.any(|line| line.unwrap().contains(r#""started""#));
    let seen = if has_started { Some(look(operator.id())) } else { None };
    operator.kill().unwrap();
    operator.wait().unwrap();
    seen.expect("the operator ended before it had started")
}

#[test]
fn the_operator_asks_until_it_knows_whether_this_is_openshift() {
    let api = starting_api_server();
    assert_eq!(once_started(&api, |_| api.requests(OPENSHIFT).len()), 3);
}

#[cfg(target_os = "linux")]
#[test]
fn the_operator_may_open_as_many_files_as_its_hard_limit_allows() {
    let read_limits = |id| fs::read_to_string(format!("/proc/{id}/limits"));
    let limits = once_started(&starting_api_server(), read_limits).unwrap();
    let line = limits
        .lines()
        .find_map(|line| line.strip_prefix("Max open files"))
        .unwrap();
    let limits: Vec<_> = line.split_whitespace().collect();
    assert_eq!(limits[0], limits[1]);
}

#[test]
fn the_operator_takes_only_one_way_to_ray() {
    let home = home(&starting_api_server(), json!({}));
    let arguments = ["operator", "--ray-address=service", "--use-kubernetes-proxy"];
    let output = command(PROGRAM, home.path()).args(arguments).output().unwrap();
    assert_fails(output, "cannot be used with");
}
