//! What someone who is woken at night sees, and can do about it.

use rayprism_api::object::Kind;
use serde_json::json;

use crate::lab::{Lab, assert_contains, record, stdout};
use crate::manifests::*;

fn errors(output: std::process::Output) -> String {
    assert!(!output.status.success(), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn explain_and_kubectl_say_what_is_wrong_in_kubectls_own_terms() {
    let lab = Lab::new("on-call");
    let mut no_account = head_only();
    head_pod(&mut no_account)["serviceAccountName"] = json!("missing");
    let queued =
        job("queued", "HTTPMode", "true", head_only()).with(json!({"suspend": true, "shutdownAfterJobFinishes": true}));
    lab.apply(&list([
        queued,
        job("a", "HTTPMode", "true", no_account),
        job_on_shared("lost", "HTTPMode", "true"),
    ]));
    let cluster = lab.job_saying("a", "service account")["status"]["rayClusterName"]
        .as_str()
        .unwrap()
        .to_owned();
    lab.job_in("queued", "Suspended");
    lab.job_saying("lost", "does not exist");

    let context = lab.kubectl(&["config", "current-context"]);
    assert_contains(
        lab.rayprism(&["explain", "rayjob/a", "--context", context.trim()]),
        "Create that ServiceAccount",
    );
    assert_contains(
        errors(lab.try_rayprism(&["explain", "a", "--context", "elsewhere"])),
        "elsewhere",
    );
    assert_contains(
        lab.rayprism(&["explain", "raycluster", &cluster]),
        "Create that ServiceAccount",
    );
    assert_contains(lab.rayprism(&["explain", "rayjobs.ray.io/queued"]), "resume it");
    assert_contains(lab.rayprism(&["explain", "lost"]), "Create that cluster");
    let wide = lab.kubectl(&["get", "rayjob", "a", "-o", "wide"]);
    assert!(wide.contains("HTTPMode") && wide.contains("service account"), "{wide}");

    // With a head that is ready and no worker at all, every Pod that exists is ready.
    let mut sleeping = with_workers(1);
    head_pod(&mut sleeping)["containers"][0]["command"] = json!(["sh", "-c", "sleep 999 # in place of ray start"]);
    head_pod(&mut sleeping)["containers"][0]["readinessProbe"] =
        json!({"exec": {"command": ["true"]}, "periodSeconds": 1});
    lab.kubectl(&["create", "quota", "one", "--hard=pods=1"]);
    lab.apply(&job("half", "HTTPMode", "true", sleeping));
    lab.job_when("half", |status| {
        condition(&status["rayClusterStatus"], "HeadPodReady")["status"] == "True"
    });
    let explanation = lab.rayprism(&["explain", "half"]);
    assert!(
        explanation.contains("exceeded quota") && !explanation.contains("the cluster was ready"),
        "{explanation}"
    );
}

#[test]
fn a_mode_is_installed_listed_rolled_back_and_removed_with_its_jobs_named() {
    let lab = Lab::new("lifecycle");
    let guest = component("rogue");
    let name = lab.mode_name("RogueMode");
    let install = |more: &[&str]| {
        lab.mode_command(
            &[
                &["install", guest.to_str().unwrap(), "--only-namespace", &lab.namespace],
                &ROGUE_KINDS[..],
                more,
            ]
            .concat(),
        )
    };
    let mode = || lab.find(&Kind::SUBMISSION_MODE, &name).unwrap();
    let row = |of: &str| {
        stdout(lab.mode_command(&["list"]))
            .lines()
            .find(|row| row.contains(of))
            .unwrap()
            .to_owned()
    };
    assert_contains(
        errors(install(&["--as", "K8sjobMode"])),
        "differs from the mode K8sJobMode only in case",
    );
    std::fs::write(lab.folder.path().join("one.yaml"), "a: {b: 1, unset: null}").unwrap();
    std::fs::write(lab.folder.path().join("two.yaml"), "\u{feff}a:\r\n  c: 2\r\n").unwrap();
    stdout(install(&["--config", "one.yaml"]));
    let first = mode()["status"]["revision"].take();
    assert_eq!(mode()["spec"]["priority"], 1);
    lab.patch("submissionmode", &name, json!({"spec": {"priority": 10}}));
    assert_contains(
        stdout(install(&["--config", "two.yaml", "--canary", "20"])),
        "canary, for 20% of new jobs",
    );
    assert_contains(
        stdout(install(&["--config", "two.yaml"])),
        "Its canary has been removed",
    );
    assert_eq!(mode()["spec"]["config"], json!({"a": {"c": 2}}));
    assert_eq!(mode()["spec"]["priority"], 10);

    lab.apply(&list(["RogueMode", "HTTPMode"].map(|mode| {
        job(&mode.to_lowercase(), mode, "true", unschedulable(head_only()))
    })));
    let pin = |job| {
        record(&lab.job_in(job, "Initializing"))["revision"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    // Another test's SubmissionMode may have the same revision.
    let revision = pin("httpmode");
    let table = stdout(lab.mode_command(&["list"]));
    assert!(
        table
            .lines()
            .any(|row| row.contains(&revision) && row.contains("(built in)")),
        "{table}"
    );
    let listed = row(&name);
    assert!(
        listed.ends_with("RogueMode") && listed.contains(&format!(" {} ", lab.namespace)),
        "{listed}"
    );

    let rolled_back = stdout(lab.mode_command(&["rollback", &name]));
    assert_contains(
        rolled_back,
        &format!(
            "/roguemode stays on its revision. To move it: rayprism mode repin --from {}",
            pin("roguemode")
        ),
    );
    assert_eq!(
        (&mode()["status"]["revision"], &mode()["spec"]["config"]),
        (&first, &json!({"a": {"b": 1}}))
    );

    // One job that cannot be moved keeps those before it from being moved too.
    let queued = job("queued", "HTTPMode", "true", head_only());
    lab.apply(&queued.with(json!({"suspend": true, "shutdownAfterJobFinishes": true})));
    let pinned = pin("roguemode");
    assert_contains(
        errors(lab.try_rayprism(&["mode", "repin", "roguemode", "queued"])),
        "RayJob queued: it has no attempt under way. No job was repinned",
    );
    assert_eq!(pin("roguemode"), pinned);

    assert_contains(
        errors(lab.try_rayprism(&["mode", "remove", &name])),
        "would affect 1 job(s)",
    );
    assert_contains(
        lab.rayprism(&["mode", "remove", &name, "--force"]),
        "/roguemode  Initializing  keeps its revision",
    );
    assert_contains(
        errors(lab.try_rayprism(&["mode", "repin", "roguemode"])),
        "nothing serves RogueMode any more",
    );
    assert_contains(row(&format!("{name} (deleted)")), &pin("roguemode"));

    let elsewhere = [
        "install",
        guest.to_str().unwrap(),
        "--only-namespace",
        &format!("no-{}", lab.namespace),
        "--timeout=1",
        ROGUE_KINDS[0],
        ROGUE_KINDS[1],
    ];
    assert_contains(
        errors(lab.mode_command(&elsewhere)),
        "there is no namespace no-lifecycle",
    );
}

#[test]
fn check_predicts_what_submission_modes_make_of_a_job_and_what_keeps_the_crds_out() {
    let lab = Lab::alone("predict");
    lab.apply(&list([
        lab.submission_mode("HTTPMode", json!({"disabled": true})),
        lab.submission_mode("Renamed", json!({"source": {"builtin": "HTTPMode"}})),
    ]));
    lab.apply(&list(
        ["HTTPMode", "Renamed", "Unheard"].map(|mode| job(&mode.to_lowercase(), mode, "true", head_only())),
    ));
    let set_versions = |versions: &[&str]| {
        let served = |name: &&str| {
            json!({
                "name": name,
                "served": false,
                "storage": false,
                "schema": {"openAPIV3Schema": {"type": "object"}},
            })
        };
        let stored = json!({"status": {"storedVersions": versions}}).to_string();
        let store = || {
            lab.kubectl(&[
                "patch",
                "crd",
                "rayjobs.ray.io",
                "--subresource=status",
                "--type=merge",
                "-p",
                &stored,
            ])
        };
        let edit = |operation| {
            lab.kubectl(&[
                "patch",
                "crd",
                "rayjobs.ray.io",
                "--type=json",
                "-p",
                &json!([operation]).to_string(),
            ])
        };
        match versions.get(1) {
            Some(old) => (
                edit(json!({"op": "add", "path": "/spec/versions/1", "value": served(old)})),
                store(),
            ),
            None => (store(), edit(json!({"op": "remove", "path": "/spec/versions/1"}))),
        }
    };
    set_versions(&["v1", "v1alpha1"]);
    let output = lab.try_rayprism(&["check", "-n", &lab.namespace]);
    set_versions(&["v1"]);

    let report = String::from_utf8(output.stdout).unwrap();
    let refused = report
        .split("\n\n")
        .find(|section| section.starts_with("Rayprism would refuse"))
        .unwrap();
    assert!(
        refused.contains("disables HTTPMode") && refused.contains("there is no mode Unheard"),
        "{report}"
    );
    assert!(
        !refused.contains("/renamed") && output.status.code() == Some(2),
        "{report}"
    );
    assert_contains(
        report,
        r#"CRD rayjobs.ray.io: status.storedVersions is ["v1","v1alpha1"]"#,
    );
}
