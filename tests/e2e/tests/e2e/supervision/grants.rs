//! A guest gets only the lookups, kinds and endpoints that an admin has granted.

use rayprism_api::object::Kind;
use serde_json::json;

use super::rogue;
use super::waits::assert_ready;
use crate::lab::{Lab, assert_contains, stdout};
use crate::manifests::*;

#[test]
fn install_refuses_a_guest_that_lacks_a_grant_and_names_the_flag() {
    let lab = Lab::new("install-grants");
    let name = lab.mode_name("rogue");
    let endpoint = format!("--endpoint=hook={}", rogue::UNUSED_URL);
    let grants = [
        ("--allow-lookup=v1/ConfigMap", "ConfigMap"),
        ("--allow-kind=v1/ConfigMap", "ConfigMap"),
        ("--allow-kind=batch/v1/Job", "Job"),
        (&endpoint, "hook"),
    ];
    let install_without = |missing: &str| {
        let mut flags = vec!["--name", &name];
        flags.extend(grants.iter().map(|(flag, _)| *flag).filter(|flag| *flag != missing));
        lab.try_install_policy(&rogue::component(), &flags)
    };

    for (flag, need) in grants {
        let refusal = install_without(flag);
        let error = String::from_utf8_lossy(&refusal.stderr);
        assert!(!refusal.status.success(), "it was installed without {flag}");
        assert_contains(&error, need);
        assert_contains(&error, flag.split_once('=').unwrap().0);
        // A policy that cannot load would keep the namespace's jobs waiting.
        assert_eq!(lab.find(&Kind::RAY_POLICY, &name), None);
    }
    stdout(install_without("nothing"));
    assert_ready(&lab.policy("rogue")["status"]);

    let sweep = component("sweep");
    let refusal = lab.mode_command(&["install", sweep.to_str().unwrap(), "--only-namespace", &lab.namespace]);
    assert!(!refusal.status.success(), "{refusal:?}");
    assert_contains(
        String::from_utf8_lossy(&refusal.stderr),
        "--allow-kind ray.io/v1/RayJob",
    );
}

#[test]
fn a_ray_policy_that_lacks_a_grant_does_not_load_and_names_it() {
    let lab = Lab::new("yaml-grants");
    let grants = [
        ("readableKinds", "ConfigMap"),
        ("allowedKinds", "Job"),
        ("endpoints", "the endpoint hook"),
    ];
    for (field, need) in grants {
        let mut spec = rogue::spec(json!({"actions": {}}));
        spec[field] = json!([]);
        let status = lab.apply_policy("rogue", spec);
        let ready = condition(&status, "Ready");
        assert_eq!(ready["status"], "False", "{status:#}");
        assert_contains(&ready["message"], &format!("spec.{field}"));
        assert_contains(&ready["message"], need);
    }
    assert_ready(&lab.apply_policy("rogue", rogue::spec(json!({"actions": {}}))));
}
