//! Tests pushing and pulling against scripted registries.
#![allow(clippy::unwrap_used, reason = "a helper's panic fails its test")]

mod server;

use std::fs;
use std::process::Output;

use rayprism_operator::guests::oci::{self, Credentials};
use rayprism_runtime::{Digest, builtin};
use serde_json::{Value, json};
use server::{PROGRAM, Request, Server, assert_fails, assert_succeeds, command, reply, write_script};

const COMPONENT: &[u8] = builtin::MODES[0].1;

/// Answers as a registry that takes uploads in one piece only.
fn accept_push(request: &Request) -> Vec<u8> {
    match request.line.split(' ').next() {
        Some("POST") => reply(202, &["location: /v2/mode/blobs/uploads/1?state=a"], ""),
        Some("PUT") => reply(201, &["location: /v2/mode/stored"], ""),
        Some("GET") => reply(200, &[], ""),
        _ => reply(405, &[], ""),
    }
}

/// Starts a registry that wants a token. It gives one for the password `me:secret`, or the identity token `a+b`.
fn with_tokens(answer: fn(&Request) -> Vec<u8>) -> Server {
    Server::start(move |request| match request.header("authorization") {
        "Bearer good" => answer(request),
        "Basic bWU6c2VjcmV0" if request.line.starts_with("GET /token") => reply(200, &[], r#"{"token": "good"}"#),
        _ if String::from_utf8_lossy(&request.body).contains("&refresh_token=a%2Bb") => {
            reply(200, &[], r#"{"access_token": "good"}"#)
        }
        _ => {
            let realm = format!(
                r#"www-authenticate: Bearer realm="http://{}/token",service="s""#,
                request.header("host")
            );
            reply(401, &[&realm], r#"{"errors": [{"message": "log in first"}]}"#)
        }
    })
}

/// Runs `mode push` with `config` as Docker's. `helper` is the script of `docker-credential-test`.
fn push(registry: &Server, component: &[u8], config: Value, helper: &str) -> Output {
    let home = tempfile::tempdir().unwrap();
    fs::write(home.path().join("mode.wasm"), component).unwrap();
    fs::write(home.path().join("config.json"), config.to_string()).unwrap();
    write_script(&home.path().join("docker-credential-test"), helper);
    let mut push = command(PROGRAM, home.path());
    push.args([
        "mode",
        "push",
        "--insecure",
        "mode.wasm",
        &format!("{}/mode:1", registry.address),
    ]);
    push.env("DOCKER_CONFIG", home.path()).output().unwrap()
}

#[test]
fn a_large_component_is_pushed_in_one_request_under_a_manifest_with_a_media_type() {
    // A custom section with no name, of 6 MiB.
    let component = [COMPONENT, &[0, 0x80, 0x80, 0x80, 3], &vec![0; 6 << 20]].concat();
    let registry = Server::start(accept_push);
    assert_succeeds(push(&registry, &component, json!({}), ""));
    let uploads = registry.requests("PUT /v2/mode/blobs/uploads/1?state=a&digest=");
    assert_eq!(uploads.iter().filter(|upload| upload.body == component).count(), 1);
    let manifest: Value = serde_json::from_slice(&registry.requests("PUT /v2/mode/manifests/1")[0].body).unwrap();
    assert_eq!(manifest["mediaType"], "application/vnd.oci.image.manifest.v1+json");
    assert_eq!(manifest["layers"][0]["digest"], Digest::of(&component).to_string());
}

#[test]
fn a_login_comes_from_the_registrys_helper_then_the_store_then_the_file() {
    let registry = with_tokens(accept_push);
    let address = &registry.address;
    let push = |config, helper: &str| push(&registry, COMPONENT, config, helper);
    // `gives` and `has_none` are the scripts of credential helpers.
    let gives = |user, secret| {
        format!(
            r#"[ "$1 $(cat)" = "get {address}" ] && echo '{}'"#,
            json!({"Username": user, "Secret": secret})
        )
    };
    let has_none = "echo credentials not found in native keychain; exit 1";
    // These are `me:old` and `me:secret` in Base64.
    let stale = json!({address: {"auth": "bWU6b2xk"}});
    let good = json!({address: {"auth": "bWU6c2VjcmV0"}});

    assert_succeeds(push(
        json!({"credsStore": "test", "auths": stale}),
        &gives("me", "secret"),
    ));
    assert_succeeds(push(
        json!({"credsStore": "absent", "credHelpers": {address: "test"}}),
        &gives("<token>", "a+b"),
    ));
    assert_succeeds(push(json!({"credsStore": "test", "auths": good}), has_none));
    assert_succeeds(push(json!({"auths": {address: {"identitytoken": "a+b"}}}), ""));
    assert_fails(
        push(json!({"credsStore": "test"}), has_none),
        "401 Unauthorized: log in first",
    );
    assert_fails(
        push(json!({"credsStore": "test"}), "echo keychain is locked; exit 1"),
        "keychain is locked",
    );
    assert_fails(push(json!({"credsStore": "absent"}), ""), "docker-credential-absent");
    assert_fails(push(json!({"auths": []}), ""), "config.json: not a Docker config");
}

#[test]
fn an_upload_to_another_host_goes_without_the_login() {
    let storage = Server::start(accept_push);
    let location = format!("location: http://{}/upload", storage.address);
    let registry = Server::start(move |request| match request.header("authorization") {
        "" => reply(401, &[r#"www-authenticate: Basic realm="r""#], ""),
        _ if request.line.starts_with("POST") => reply(202, &[&location], ""),
        _ => accept_push(request),
    });
    let config = json!({"auths": {&registry.address: {"auth": "bWU6c2VjcmV0"}}});
    assert_succeeds(push(&registry, COMPONENT, config, ""));
    let uploads = storage.requests("PUT /upload");
    let logins: Vec<_> = uploads.iter().map(|upload| upload.header("authorization")).collect();
    assert_eq!(logins, ["", ""]);
}

fn manifest(layer_type: &str) -> String {
    json!({"layers": [{"mediaType": layer_type, "digest": Digest::of(COMPONENT).to_string()}]}).to_string()
}

fn index(manifests: &[&String]) -> String {
    let entry = |manifest: &&String| json!({"digest": Digest::of(manifest.as_bytes()).to_string()});
    json!({"manifests": manifests.iter().map(entry).collect::<Vec<_>>()}).to_string()
}

/// Starts a registry that has the component and each manifest by its digest, and the first manifest under the tag `1`.
fn holding(manifests: &[&String]) -> Server {
    let mut contents: Vec<_> = manifests.iter().map(|manifest| manifest.as_bytes().to_vec()).collect();
    contents.push(COMPONENT.to_vec());
    Server::start(move |request| {
        if request.line.ends_with("/1") {
            return reply(200, &[], &contents[0]);
        }
        for content in &contents {
            if request.line.ends_with(&Digest::of(content).to_string()) {
                return reply(200, &[], content);
            }
        }
        reply(404, &[], "")
    })
}

/// Pulls a `:TAG` or an `@DIGEST`, and asserts that whatever arrives is the component.
async fn pull(registry: &Server, version: &str, max_bytes: usize) -> Result<(), String> {
    let source = json!({"reference": format!("{}/mode{version}", registry.address), "insecure": true});
    let login = Credentials::Password {
        user: "me".into(),
        password: "secret".into(),
    };
    let pulled = oci::pull(&serde_json::from_value(source).unwrap(), login, max_bytes, false).await;
    let (component, _) = pulled.map_err(|error| error.to_string())?;
    assert!(component == COMPONENT);
    Ok(())
}

#[track_caller]
fn assert_pull_fails(pulled: Result<(), String>, words: &str) {
    assert!(
        pulled.as_ref().is_err_and(|error| error.contains(words)),
        "expected {words:?} in {pulled:?}"
    );
}

#[tokio::test]
async fn the_component_is_found_through_indexes() {
    let wasm = manifest("application/wasm");
    let image = manifest("application/vnd.oci.image.layer.v1.tar");
    let inner = index(&[&image, &wasm]);
    let outer = index(&[&inner]);
    let registry = holding(&[&outer, &inner, &image, &wasm]);
    assert_eq!(pull(&registry, ":1", usize::MAX).await, Ok(()));

    let without = holding(&[&index(&[&image; 100]), &image]);
    assert_pull_fails(pull(&without, ":1", usize::MAX).await, "not a Wasm artifact");
    assert_eq!(without.requests("GET").len(), 16);
}

#[tokio::test]
async fn what_a_registry_sends_is_checked_against_its_digest() {
    let registry = Server::start(|_| reply(200, &[], manifest("application/wasm")));
    assert_pull_fails(
        pull(&registry, &format!("@{}", Digest::of(b"other")), usize::MAX).await,
        "manifest is invalid",
    );
    assert_pull_fails(pull(&registry, ":1", usize::MAX).await, "blob is invalid");
}

#[tokio::test]
async fn each_reply_of_a_registry_has_a_limit() {
    let wasm = manifest("application/wasm");
    let padded = |size: usize| holding(&[&(" ".repeat(size - wasm.len()) + &wasm)]);
    assert_eq!(pull(&padded(4 << 20), ":1", COMPONENT.len()).await, Ok(()));
    assert_pull_fails(
        pull(&padded((4 << 20) + 1), ":1", usize::MAX).await,
        "manifest is larger than the limit of 4 MiB",
    );
    assert_pull_fails(
        pull(&holding(&[&wasm]), ":1", COMPONENT.len() - 1).await,
        "limits.moduleSize",
    );

    let failing = with_tokens(|_| reply(500, &[], vec![b' '; 2 << 20]));
    assert_pull_fails(
        pull(&failing, ":1", usize::MAX).await,
        "error is larger than the limit of 1 MiB",
    );
    let tokens = Server::start(|_| reply(200, &[], vec![b' '; 2 << 20]));
    let realm = format!(r#"www-authenticate: Bearer realm="http://{}""#, tokens.address);
    let registry = Server::start(move |_| reply(401, &[&realm], ""));
    assert_pull_fails(
        pull(&registry, ":1", usize::MAX).await,
        "token is larger than the limit of 1 MiB",
    );
}

#[tokio::test]
async fn each_login_that_a_pull_secret_has_for_the_reference_is_tried() {
    let registry = with_tokens(|request| {
        if request.line.ends_with("/1") {
            reply(200, &[], manifest("application/wasm"))
        } else {
            reply(200, &[], COMPONENT)
        }
    });
    let address = &registry.address;
    let auths = json!({
        format!("{address}/team"): {"username": "me", "password": "outdated"},
        address.replacen("127", "*", 1): {"username": "me", "password": "secret"},
    });
    let config = oci::DockerConfig::parse(json!({"auths": auths}).to_string().as_bytes()).unwrap();
    let reference = format!("{address}/team/mode:1");
    let source = serde_json::from_value(json!({"reference": reference, "insecure": true})).unwrap();
    let logins = config.pull_logins(&reference).unwrap();
    let pulled = oci::with_each_login(logins, |login| oci::pull(&source, login, usize::MAX, false)).await;
    assert!(pulled.unwrap().0 == COMPONENT);
    assert_eq!(registry.requests("GET /token").len(), 2);
}
