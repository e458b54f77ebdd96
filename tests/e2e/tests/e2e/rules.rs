//! A mode's rules hold, and a guest or a job's author that misbehaves costs nobody else anything.

use rayprism_api::object::Kind;
use serde_json::{Value, json};

use crate::lab::{Lab, assert_contains, record, stdout};
use crate::manifests::*;

fn rogue_job(name: &str, deed: &str) -> Value {
    job(name, "RogueMode", "true", unschedulable(head_only())).annotated("rogue/do", deed)
}

#[test]
fn a_guest_that_keeps_renaming_a_refused_object_is_at_fault_and_a_slow_one_holds_up_no_other_mode() {
    let mut lab = Lab::alone("renaming");
    lab.start_operator(&[]);
    let limits = json!({"timeoutMilliseconds": 60_000, "fuel": 1_000_000_000_000_000_i64});
    lab.apply_mode(
        "RogueMode",
        json!({"source": {"file": component("rogue")}, "limits": limits}),
    );
    lab.apply(&rogue_job("renaming", "rename"));
    let status = lab.job_saying("renaming", "it keeps planning new objects")["status"].take();
    assert_contains(&status["message"], "no key");
    assert_eq!(condition(&status, "ModeHealthy")["reason"], "PlanRefused");
    let tries = || lab.metric(r#"rayprism_api_requests_total{verb="create",kind="ConfigMap",code="422"}"#);
    lab.for_a_while(3, "the writes have stopped", || tries() == 6.0);

    lab.apply(&list([rogue_job("slow1", "stall"), rogue_job("slow2", "stall")]));
    lab.apply(&job("other", "HTTPMode", "true", unschedulable(head_only())));
    lab.job_in("other", "Initializing");
    assert_eq!(
        [&lab.job("slow1")["status"], &lab.job("slow2")["status"]],
        [&Value::Null; 2]
    );
    lab.kill_operator();
    for name in ["renaming", "other"] {
        lab.patch("rayjob", name, json!({"metadata": {"finalizers": null}}));
    }
}

#[test]
fn a_forged_record_is_refused_and_its_text_becomes_no_label() {
    let lab = Lab::new("forged");
    lab.apply(&job("a", "HTTPMode", "true", unschedulable(head_only())));
    let mut forged = record(&lab.job_saying("a", "cannot be scheduled"));
    let mut forge = |mode: &str| {
        forged["mode"] = json!(mode);
        forged["revision"] = json!("");
        lab.patch(
            "rayjob",
            "a",
            json!({"metadata": {"annotations": {"rayprism.dev/attempt": forged.to_string()}}}),
        );
    };
    forge("SidecarMode");
    lab.job_saying("a", "tampered with");
    forge(&"z".repeat(100_000));
    lab.job_saying("a", "there is no mode zzz");
    lab.patch("rayjob", "a", json!({"spec": {"activeDeadlineSeconds": 1}}));
    lab.job_fails("a", "DeadlineExceeded");
    lab.until_true("the attempt to be counted", || {
        lab.metric("rayprism_attempts_total") == 1.0
    });
    let namespace = &lab.namespace;
    assert_eq!(
        lab.metric(&format!(
            r#"rayprism_namespace_attempts_total{{namespace="{namespace}""#
        )),
        1.0
    );
    assert!(!lab.scrape("/metrics").unwrap().contains("zzz"));
}

#[test]
fn an_operator_that_may_not_list_modes_is_not_ready_and_starts_nothing() {
    let mut lab = Lab::without_operator("forbidden");
    let account = format!("--serviceaccount={}:default", lab.namespace);
    lab.kubectl(&["create", "rolebinding", "all", "--clusterrole=cluster-admin", &account]);
    let limited = lab.kubeconfig_flag_for("default");

    lab.spawn_operator(&[&limited]);
    lab.apply(&job("a", "HTTPMode", "true", unschedulable(head_only())));
    lab.job_saying("a", "cannot list SubmissionModes");
    let readiness = lab.scrape("/readyz").unwrap();
    assert!(
        readiness.contains(" 503 ") && readiness.contains("is forbidden"),
        "{readiness}"
    );
    assert_eq!(
        (lab.metric("rayprism_ready "), lab.list(&Kind::RAY_CLUSTER).len()),
        (0.0, 0)
    );

    lab.start_operator(&[&limited, "--submission-modes=false"]);
    lab.job_in("a", "Initializing");
}

#[test]
fn a_user_who_may_not_list_jobs_is_not_told_that_a_mode_has_none() {
    let lab = Lab::without_operator("mode-reader");
    let name = &lab.namespace;
    let role = format!("--clusterrole={name}");
    let account = format!("--serviceaccount={name}:default");
    let resources = "--resource=submissionmodes.rayprism.dev,namespaces";
    lab.kubectl(&["create", "clusterrole", name, "--verb=list", resources]);
    lab.kubectl(&["create", "clusterrolebinding", name, &role, &account]);

    let output = lab.try_rayprism(&["mode", "list", &lab.kubeconfig_flag_for("default")]);
    lab.kubectl(&["delete", "clusterrole,clusterrolebinding", name]);

    assert_contains(String::from_utf8_lossy(&output.stderr), "lack their revisions and jobs");
    let table = stdout(output);
    let built_in: Vec<_> = table.lines().filter(|row| row.contains("(built in)")).collect();
    assert!(!built_in.is_empty(), "{table}");
    assert!(built_in.iter().all(|row| row.contains(" ? ")), "{table}");
}
