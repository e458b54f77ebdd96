//! Where `rayprism logs` finds the credentials for a log store. Every server, the clouds' metadata services
//! included, is one scripted server on loopback.
#![allow(clippy::unwrap_used, reason = "a helper's panic fails its test")]

mod server;

use std::fs;
use std::process::Output;

use serde_json::{Value, json};
use server::{PROGRAM, Request, Server, assert_fails, assert_succeeds, command, reply, write_script};
use tempfile::TempDir;

const LOG: &str = "the log\n";

/// Answers as an API server with no jobs, as a bucket with one log, and as Google's token services.
fn answer(request: &Request) -> Vec<u8> {
    if request.line.starts_with("GET /api") {
        answer_as_api_server(&request.line)
    } else if request.line.starts_with("GET /logs?") {
        list_bucket()
    } else if request.line.starts_with("GET /logs/") {
        send_log()
    } else {
        answer_as_token_service(request)
    }
}

fn json_reply(body: Value) -> Vec<u8> {
    reply(200, &[], body.to_string())
}

fn answer_as_api_server(line: &str) -> Vec<u8> {
    if line == "GET /api/v1" || line == "GET /apis/ray.io/v1" {
        let resource = |kind: &str| json!({"kind": kind, "name": format!("{}s", kind.to_lowercase())});
        let resources = ["Pod", "RayJob", "RayCluster"].map(resource);
        json_reply(json!({"resources": resources}))
    } else if line.contains("watch=true") {
        reply(200, &[], "")
    } else {
        json_reply(json!({"metadata": {"resourceVersion": "1"}, "items": []}))
    }
}

fn list_bucket() -> Vec<u8> {
    let object = "<Key>n/gone/uid/1.log</Key><Size>8</Size><LastModified>2026-01-01T00:00:00Z</LastModified>";
    let list = format!("<ListBucketResult><Contents>{object}</Contents></ListBucketResult>");
    reply(200, &[], list)
}

fn send_log() -> Vec<u8> {
    let headers = [
        "content-range: bytes 0-7/8",
        "etag: a",
        "last-modified: Thu, 01 Jan 2026 00:00:00 GMT",
    ];
    reply(206, &headers, LOG)
}

fn answer_as_token_service(request: &Request) -> Vec<u8> {
    let form = String::from_utf8_lossy(&request.body);
    match request.line.as_str() {
        "POST /exchange" if form.contains("subject_token=of-the-pod") => {
            json_reply(json!({"access_token": "federated", "expires_in": 3600}))
        }
        "POST /impersonate" if request.header("authorization") == "Bearer federated" => {
            json_reply(json!({"accessToken": "impersonated", "expireTime": "2999-01-01T00:00:00Z"}))
        }
        _ => reply(403, &[], "not allowed"),
    }
}

/// A user's home folder, and the server that all of its settings lead to.
struct Machine {
    home: TempDir,
    server: Server,
}

impl Machine {
    fn new() -> Self {
        let machine = Self {
            home: tempfile::tempdir().unwrap(),
            server: Server::start(answer),
        };
        let kubeconfig = json!({
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u", "namespace": "n"}}],
            "clusters": [{"name": "c", "cluster": {"server": machine.url("")}}],
            "users": [{"name": "u", "user": {}}],
        });
        machine.write(".kube/config", kubeconfig);
        machine
    }

    fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.server.address)
    }

    fn write(&self, name: &str, content: impl ToString) {
        let path = self.home.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content.to_string()).unwrap();
    }

    /// Runs `rayprism logs` for a job that is gone, with those variables.
    fn logs(&self, store: &str, variables: &[(&str, &str)]) -> Output {
        let mut logs = command(PROGRAM, self.home.path());
        logs.args(["logs", "gone", "--log-store", store]);
        // The real machine's `aws` must not be found.
        logs.env("PATH", self.home.path());
        logs.envs(["AWS_ENDPOINT", "AWS_METADATA_ENDPOINT", "GOOGLE_BASE_URL"].map(|name| (name, self.url(""))));
        logs.envs(["GCE_METADATA_HOST", "GCE_METADATA_IP"].map(|name| (name, &self.server.address)));
        logs.envs(["AWS_ALLOW_HTTP", "GOOGLE_ALLOW_HTTP"].map(|name| (name, "true")));
        logs.envs(variables.iter().copied()).output().unwrap()
    }

    /// Checks that the log is printed, and returns the request with which it was read.
    #[track_caller]
    fn read_log(&self, store: &str, variables: &[(&str, &str)]) -> Request {
        let output = self.logs(store, variables);
        assert_succeeds(output.clone());
        assert_eq!(output.stdout, LOG.as_bytes());
        self.server.requests("GET /logs/").pop().unwrap()
    }
}

#[test]
fn an_aws_profile_gives_keys_and_a_region_unless_the_environment_does() {
    let machine = Machine::new();
    machine.write(
        ".aws/config",
        "[profile team]\n# region = no\nregion = eu-west-1\ns3 =\n  region = nested\n",
    );
    let keys = |id| format!("aws_access_key_id = {id}\r\naws_secret_access_key=secret\r\n");
    machine.write(
        ".aws/credentials",
        format!("[default]\n{}[team]\n{}", keys("USUAL"), keys("TEAM")),
    );
    let explicit = [
        ("AWS_PROFILE", "team"),
        ("AWS_ACCESS_KEY_ID", "GIVEN"),
        ("AWS_SECRET_ACCESS_KEY", "secret"),
    ];
    for (variables, key, region) in [
        (&[][..], "USUAL", "us-east-1"),
        (&[("AWS_PROFILE", "team")][..], "TEAM", "eu-west-1"),
        (
            &[("AWS_PROFILE", "team"), ("AWS_REGION", "eu-north-1")][..],
            "TEAM",
            "eu-north-1",
        ),
        (&explicit[..], "GIVEN", "us-east-1"),
    ] {
        let request = machine.read_log("s3://logs", variables);
        let signature = request.header("authorization");
        assert!(
            signature.contains(&format!("={key}/")) && signature.contains(region),
            "{variables:?}: {signature}"
        );
    }
    assert_fails(
        machine.logs("s3://logs", &[("AWS_PROFILE", "taem")]),
        "there is no AWS profile taem",
    );
}

#[test]
fn an_sso_profile_gets_its_credentials_from_the_aws_command() {
    let machine = Machine::new();
    let profile = [("AWS_PROFILE", "team")];
    let aws = machine.home.path().join("aws");
    machine.write(".aws/config", "[profile team]\nsso_session = company\n");
    assert_fails(
        machine.logs("s3://logs", &profile),
        "version 2.9 or later of the AWS CLI",
    );
    write_script(&aws, "echo Token has expired >&2; exit 255");
    assert_fails(machine.logs("s3://logs", &profile), "Token has expired");

    let exported = json!({
        "Version": 1, "AccessKeyId": "SSO", "SecretAccessKey": "secret", "SessionToken": "session",
        "Expiration": "2999-01-01T00:00:00+00:00",
    });
    write_script(&aws, &format!(r#"echo "$*" >>runs; echo '{exported}'"#));
    assert_eq!(
        machine.read_log("s3://logs", &profile).header("x-amz-security-token"),
        "session"
    );
    let runs = fs::read_to_string(machine.home.path().join("runs")).unwrap();
    assert_eq!(runs, "configure export-credentials --format=process --profile=team\n");
}

#[test]
fn googles_external_account_exchanges_the_pods_token() {
    let machine = Machine::new();
    let variables = [("GOOGLE_APPLICATION_CREDENTIALS", "account.json")];
    let mut account = json!({
        "type": "external_account",
        "audience": "a pool",
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": machine.url("/exchange"),
        "credential_source": {"file": "token", "format": {"type": "text"}},
    });
    machine.write("account.json", &account);
    machine.write("token", "of-another-pod");
    assert_fails(machine.logs("gs://logs", &variables), "403 Forbidden: not allowed");
    machine.write("token", "of-the-pod\n");
    assert_eq!(
        machine.read_log("gs://logs", &variables).header("authorization"),
        "Bearer federated"
    );

    account["service_account_impersonation_url"] = json!(machine.url("/impersonate"));
    machine.write("account.json", &account);
    assert_eq!(
        machine.read_log("gs://logs", &variables).header("authorization"),
        "Bearer impersonated"
    );

    account["credential_source"] = json!({"url": machine.url("/token")});
    machine.write("account.json", &account);
    assert_fails(machine.logs("gs://logs", &variables), "GOOGLE_BEARER_TOKEN");
    let way_out = [variables[0], ("GOOGLE_BEARER_TOKEN", "given")];
    assert_eq!(
        machine.read_log("gs://logs", &way_out).header("authorization"),
        "Bearer given"
    );
}
