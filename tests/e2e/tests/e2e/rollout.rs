//! Swapping a mode under running jobs.

use std::fs;
use std::path::PathBuf;
use std::process::Stdio;

use rayprism_api::object::Kind;
use rayprism_runtime::Digest;
use serde_json::{Value, json};

use crate::lab::{Lab, Process, assert_contains, free_port, name_of, record, stdout};
use crate::manifests::*;

/// The tests' guest, which puts `rogue-version-<version>` in its jobs' messages.
pub fn guest_version(lab: &Lab, version: u8) -> PathBuf {
    let mut bytes = fs::read(component("rogue")).unwrap();
    let marker = b"rogue-version-1";
    let at = bytes.windows(marker.len()).position(|window| window == marker).unwrap();
    bytes[at + marker.len() - 1] = b'0' + version;
    let path = lab.folder.path().join(format!("v{version}.wasm"));
    fs::write(&path, bytes).unwrap();
    path
}

fn mode_status(lab: &Lab) -> Value {
    lab.find(&Kind::SUBMISSION_MODE, &lab.mode_name("RogueMode")).unwrap()["status"].take()
}

#[test]
fn jobs_finish_on_their_own_version_through_a_swap_a_crash_and_an_overwrite() {
    let mut lab = Lab::new("swap");
    let source = lab.folder.path().join("mode.wasm");
    fs::copy(guest_version(&lab, 1), &source).unwrap();
    let first = lab.apply_mode("RogueMode", json!({"source": {"file": source}}))["revision"].take();
    lab.shared_cluster(head_only());
    let secret = json!({"runtimeEnvYAML": "env_vars: {KEY: hunter2}"});
    lab.apply(&list(["old", "moved"].map(|name| {
        job_on_shared(name, "RogueMode", UNTIL_RELEASED).with(secret.clone())
    })));
    for name in ["old", "moved"] {
        lab.job_running(name);
    }

    let case = stdout(lab.mode_command(&["capture", "old", "-o", "-"]));
    assert!(case.contains("rogue-version-1") && !case.contains("hunter2"), "{case}");
    let diff = |version| {
        lab.mode_command(&[
            "diff",
            guest_version(&lab, version).to_str().unwrap(),
            "-n",
            &lab.namespace,
        ])
    };
    assert_contains(stdout(diff(1)), "0 of 2");
    assert_contains(
        String::from_utf8_lossy(&diff(2).stdout),
        "+    message: rogue-version-2",
    );

    lab.kill_operator();
    fs::write(&source, "overwritten").unwrap();
    lab.start_operator(&[]);
    lab.install_rogue(&guest_version(&lab, 2), &[]);
    // Once the command has returned there is nothing left to wait for: the very next job gets the new version.
    let installed = mode_status(&lab);
    assert_eq!(installed["version"], "rogue-version-2");
    lab.apply(&job_on_shared("new", "RogueMode", UNTIL_RELEASED));
    let pinned = lab.until("its pin", || {
        Some(record(&lab.job("new"))).filter(|record| record["revision"].is_string())
    });
    assert_eq!(pinned["revision"], installed["revision"]);
    lab.job_saying("new", "rogue-version-2");
    lab.until_true("the counts", || mode_status(&lab)["jobs"] == 3);
    assert_contains(lab.rayprism(&["mode", "list"]), "kept for its jobs");

    lab.start_operator(&[]);
    lab.rayprism(&["mode", "repin", "moved"]);
    lab.release();
    for (name, version) in [
        ("old", "rogue-version-1"),
        ("moved", "rogue-version-2"),
        ("new", "rogue-version-2"),
    ] {
        assert_eq!(lab.job_succeeds(name)["status"]["message"], version, "{name}");
    }
    let is_saved = || {
        lab.list(&Kind::CONFIG_MAP)
            .iter()
            .any(|map| name_of(map).contains(first.as_str().unwrap()))
    };
    assert!(is_saved());
    // The revision before the present one is kept for a rollback, so it takes a third to make the first unused.
    assert_eq!(mode_status(&lab)["previousRevision"], first);
    lab.install_rogue(&guest_version(&lab, 3), &[]);
    lab.until_true("the unused revision to be collected", || !is_saved());
}

/// `--mode` takes the place of a built-in guest in the operator's table of defaults, as another build's would.
pub fn jobs_keep_their_guest_through_an_operator_upgrade_and_its_rollback(lab: &mut Lab) {
    let start = |lab: &Lab, name| {
        lab.apply(&job_on_shared(name, "HTTPMode", UNTIL_RELEASED));
        lab.job_running(name);
    };
    start(lab, "before");
    lab.start_operator(&["--mode", &format!("HTTPMode={}", guest_version(lab, 2).display())]);
    start(lab, "upgraded");
    assert_eq!(lab.job("before")["status"]["message"], "Job is currently running.");
    fs::remove_file(lab.folder.path().join("v2.wasm")).unwrap();
    lab.start_operator(&[]);
    lab.release();
    assert_eq!(
        lab.job_succeeds("before")["status"]["message"],
        "Job finished successfully."
    );
    assert_eq!(lab.job_succeeds("upgraded")["status"]["message"], "rogue-version-2");
}

#[test]
fn a_canary_takes_its_share() {
    let lab = Lab::new("canary");
    lab.install_rogue(&guest_version(&lab, 1), &[]);
    lab.install_rogue(&guest_version(&lab, 2), &["--canary", "20"]);
    // The cluster that they select does not exist, so they are pinned and then wait.
    lab.apply(&list(
        (0..200).map(|index| job_on_shared(&format!("job-{index}"), "RogueMode", "true")),
    ));
    let status = lab.until("every pin", || {
        Some(mode_status(&lab)).filter(|status| status["jobs"] == 200)
    });
    let on_canary = lab
        .list(&Kind::RAY_JOB)
        .iter()
        .filter(|job| record(job)["revision"] == status["canaryRevision"])
        .count();
    // Four standard deviations either way, since the UIDs are random.
    assert!((18..=62).contains(&on_canary), "{on_canary} of 200");
}

#[test]
fn a_canary_whose_guest_faults_stops_itself() {
    let mut lab = Lab::new("canary-fault");
    lab.install_rogue(&guest_version(&lab, 1), &[]);
    lab.install_rogue(&guest_version(&lab, 2), &["--canary", "100"]);
    lab.apply(&job_on_shared("faulty", "RogueMode", "true").annotated("rogue/do", "panic in the canary"));
    let status = lab.until("the stop", || {
        Some(mode_status(&lab)).filter(|status| condition(status, "CanaryStopped")["status"] == "True")
    });
    assert_contains(&condition(&status, "CanaryStopped")["message"], "in the canary");
    assert_contains(lab.rayprism(&["mode", "list"]), "stopped canary");
    lab.kubectl(&["delete", "rayjob", "faulty"]);

    lab.start_operator(&[]);
    lab.apply(&job_on_shared("next", "RogueMode", "true"));
    lab.job_saying("next", "rogue-version-1");
    lab.install_rogue(&guest_version(&lab, 3), &["--canary", "100"]);
    lab.apply(&job_on_shared("fixed", "RogueMode", "true"));
    lab.job_saying("fixed", "rogue-version-3");
}

#[test]
fn a_bad_module_shows_its_cause_while_the_last_good_one_serves() {
    let mut lab = Lab::new("bad-module");
    let good = guest_version(&lab, 1);
    let revision = lab.apply_mode("RogueMode", json!({"source": {"file": good}}))["revision"].take();
    let file = |name: &str, bytes: &[u8]| {
        fs::write(lab.folder.path().join(name), bytes).unwrap();
        json!({"source": {"file": lab.folder.path().join(name)}})
    };
    for (spec, cause) in [
        (file("text", b"hello"), "not WebAssembly"),
        (
            file("cut", &fs::read(&good).unwrap()[..5000]),
            "the component is invalid",
        ),
        (
            file(
                "wasi",
                &wat::parse_str(r#"(component (import "wasi:cli/exit@0.2.0" (instance)))"#).unwrap(),
            ),
            "imports wasi:cli",
        ),
        (file("empty", b"\0asm\x0d\0\x01\0"), "does not implement the world"),
        (
            json!({"source": {"file": good}, "limits": {"moduleSize": "1Ki"}}),
            "limits.moduleSize",
        ),
        (
            json!({"source": {"configMap": {"name": "absent"}}}),
            "cannot read ConfigMap absent",
        ),
        (
            json!({"source": {"oci": {"reference": format!("127.0.0.1:{}/mode:1", free_port()), "insecure": true}}}),
            "refused",
        ),
    ] {
        let status = lab.apply_mode("RogueMode", spec);
        assert_contains(&condition(&status, "Ready")["message"], cause);
        assert_eq!(
            (&status["revision"], &condition(&status, "Serving")["reason"]),
            (&revision, &json!("LastGoodRevision"))
        );
    }
    lab.start_operator(&[]);
    lab.apply(&job_on_shared("served", "RogueMode", "true"));
    lab.job_saying("served", "rogue-version-1");

    lab.apply_mode("HTTPMode", json!({"source": {"builtin": "NoSuchMode"}}));
    lab.apply_mode("SidecarMode", json!({"disabled": true}));
    lab.apply(&list([
        job_on_shared("no-fallback", "HTTPMode", "true"),
        job("forbidden", "SidecarMode", "true", head_only()),
    ]));
    assert!(lab.job_saying("no-fallback", "has not loaded")["status"]["jobDeploymentStatus"].is_null());
    assert_contains(
        &lab.job_in("forbidden", "ValidationFailed")["status"]["message"],
        "disables SidecarMode",
    );
}

pub fn start_registry(lab: &Lab, auth: Value) -> (Process, String) {
    let address = format!("127.0.0.1:{}", free_port());
    let config = lab.folder.path().join("registry.yml");
    let settings = json!({"version": 0.1, "storage": {"inmemory": {}}, "http": {"addr": address}, "auth": auth});
    fs::write(&config, settings.to_string()).unwrap();
    let registry = lab
        .command("docker-registry")
        .arg("serve")
        .arg(config)
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn();
    let registry = Process(registry.unwrap());
    lab.until("the registry", || std::net::TcpStream::connect(&address).ok());
    (registry, address)
}

#[test]
fn a_mode_goes_through_an_open_registry_and_is_checked_against_its_digest() {
    let mut lab = Lab::new("oci-open");
    let (registry, address) = start_registry(&lab, json!({}));
    let guest = guest_version(&lab, 1);
    let reference = format!("{address}/modes/rogue:1");
    let digest = Digest::of(&fs::read(&guest).unwrap()).to_string();
    assert_contains(
        lab.rayprism(&["mode", "push", guest.to_str().unwrap(), &reference, "--insecure"]),
        &digest,
    );

    let source =
        |digest: String| json!({"source": {"oci": {"reference": reference, "insecure": true, "digest": digest}}});
    let wrong = lab.apply_mode("RogueMode", source(Digest::of(b"other").to_string()));
    assert_contains(&condition(&wrong, "Ready")["message"], "the spec's digest is");
    assert_eq!(
        lab.apply_mode("RogueMode", source(digest.clone()))["revisions"][0]["digest"],
        digest
    );

    drop(registry);
    lab.start_operator(&[]);
    lab.apply(&job_on_shared("served", "RogueMode", "true"));
    lab.job_saying("served", "rogue-version-1");
}

#[test]
fn a_mode_goes_through_a_registry_with_a_password() {
    let lab = Lab::new("oci-locked");
    stdout(
        lab.command("htpasswd")
            .args(["-Bbc", "htpasswd", "me", "s3:cret"])
            .output()
            .unwrap(),
    );
    let (_registry, address) = start_registry(&lab, json!({"htpasswd": {"realm": "test", "path": "htpasswd"}}));
    let reference = format!("{address}/rogue:1");
    let guest = guest_version(&lab, 1);
    let push = || {
        let mut command = lab.command("rayprism");
        command
            .args(["mode", "push", "--insecure"])
            .arg(&guest)
            .arg(&reference)
            .env("DOCKER_CONFIG", lab.folder.path())
            .output()
            .unwrap()
    };
    assert!(!push().status.success());
    let login = json!({"auths": {&address: {"auth": data_encoding::BASE64.encode(b"me:s3:cret")}}});
    fs::write(lab.folder.path().join("config.json"), login.to_string()).unwrap();
    stdout(push());

    let mut source = json!({"source": {"oci": {"reference": reference, "insecure": true}}});
    assert_eq!(
        condition(&lab.apply_mode("RogueMode", source.clone()), "Ready")["reason"],
        "SourceUnavailable"
    );
    let server = format!("--docker-server={address}");
    lab.kubectl(&[
        "create",
        "secret",
        "docker-registry",
        "login",
        &server,
        "--docker-username=me",
        "--docker-password=s3:cret",
    ]);
    source["source"]["oci"]["pullSecret"] = json!("login");
    assert_eq!(lab.apply_mode("RogueMode", source)["version"], "rogue-version-1");
}
