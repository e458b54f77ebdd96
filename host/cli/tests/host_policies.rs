//! `rayprism render` under policies, and through it what a review does with compiled guests.
#![allow(clippy::unwrap_used, reason = "a helper's panic fails its test")]

mod rendering;

use std::path::{Path, PathBuf};

use rayprism_api::yaml;
use rayprism_runtime::harness::workspace_component;
use rendering::{Rendered, render, render_bytes};
use serde_json::{Value, json};

const RAY_CONTAINER: &str = "/spec/rayClusterSpec/headGroupSpec/template/spec/containers/0";
const HEAD: &str = "/cluster/spec/headGroupSpec/template/spec";

impl Rendered {
    /// The values of that variable, in the first container of each Pod and Job.
    fn values_of(&self, name: &str) -> Vec<&str> {
        let pods = self.objects.iter().map(|it| {
            if it["kind"] == "Job" {
                &it["spec"]["template"]
            } else {
                it
            }
        });
        let variables = pods
            .filter_map(|pod| pod["spec"]["containers"][0]["env"].as_array())
            .flatten();
        variables
            .filter(|it| it["name"] == name)
            .map(|it| it["value"].as_str().unwrap())
            .collect()
    }
}

fn samples() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../samples")
}

/// A head, a worker and a submitter.
fn job() -> Value {
    yaml::documents(&std::fs::read_to_string(samples().join("k8s-job.yaml")).unwrap())
        .unwrap()
        .remove(0)
}

fn policy(name: &str, spec: Value) -> Value {
    json!({"apiVersion": "rayprism.dev/v1alpha1", "kind": "RayPolicy", "metadata": {"name": name}, "spec": spec})
}

fn builtin(name: &str, guest: &str, config: Value) -> Value {
    policy(name, json!({"source": {"builtin": guest}, "config": config}))
}

fn env(name: &str, value: &str) -> Value {
    builtin(name, "Defaults", json!({"env": [{"name": "TEAM", "value": value}]}))
}

fn rogue(config: Value) -> Value {
    policy(
        "rogue",
        json!({"source": {"file": workspace_component("rogue-policy")}, "config": config, "limits": {"fuel": 50_000_000}}),
    )
}

fn with(mut object: Value, pointer: &str, key: &str, value: Value) -> Value {
    object.pointer_mut(pointer).unwrap()[key] = value;
    object
}

fn ordered(deed: &str) -> Value {
    with(job(), "/metadata", "annotations", json!({"rogue-policy/do": deed}))
}

#[test]
fn every_sample_passes_the_sample_policies() {
    let policies = std::fs::read_dir(samples().join("policies"))
        .unwrap()
        .map(|entry| format!("--policy={}", entry.unwrap().path().display()));
    let policies: Vec<_> = policies.collect();
    assert_eq!(policies.len(), 4);
    for sample in ["k8s-job", "http", "sidecar", "interactive"] {
        let text = std::fs::read(samples().join(format!("{sample}.yaml"))).unwrap();
        let rendered = render_bytes(&text, &Vec::from_iter(policies.iter().map(String::as_str)));
        let rendered = rendered
            .expect(0, "RayPolicy house-defaults changed spec.activeDeadlineSeconds")
            .expect(0, "RayPolicy accountable: metadata.labels.team");
        assert!(rendered.values_of("RAY_USAGE_STATS_ENABLED").len() >= 2, "{sample}");
    }
}

#[test]
fn only_enforce_refuses_or_changes_anything() {
    let strict = |action: &str| {
        let rules = [
            builtin("few", "Limits", json!({"maxWorkers": 0})),
            env("team", "vision"),
        ];
        render(
            &[
                &[job()],
                &rules.map(|rule| with(rule, "/spec", "action", json!(action)))[..],
            ]
            .concat(),
        )
    };
    let violation = "RayPolicy few: spec.rayClusterSpec.workerGroupSpecs: the cluster can grow to 1 worker Pods";
    assert!(strict("Enforce").expect(1, violation).objects.is_empty());
    assert_eq!(
        strict("Warn")
            .expect(0, &format!("warning: RayJob k8s-job: {violation}"))
            .objects,
        render(&[job()]).objects
    );
    assert_eq!(
        strict("Audit").expect(0, &format!("not enforced: {violation}")).objects,
        render(&[job()]).objects
    );
}

#[test]
fn validations_see_the_mutations_of_later_policies() {
    let cap = builtin("a-cap", "Limits", json!({"maxActiveDeadlineSeconds": 60}));
    let deadline = |seconds| builtin("z-deadline", "Defaults", json!({"activeDeadlineSeconds": seconds}));
    render(&[job(), cap.clone(), deadline(60)]).expect(0, "z-deadline changed spec.activeDeadlineSeconds");
    render(&[job(), cap, deadline(61)]).expect(1, "RayPolicy a-cap: spec.activeDeadlineSeconds");
}

#[test]
fn two_defaults_that_conflict_resolve_by_order_and_then_by_name() {
    let by_name = render(&[job(), env("b", "second"), env("a", "first")])
        .expect(0, "env[TEAM], where it conflicts with RayPolicy b and wins");
    assert_eq!(by_name.values_of("TEAM"), ["first"; 3]);
    let by_order = render(&[
        job(),
        with(env("b", "second"), "/spec", "order", json!(-1)),
        env("a", "first"),
    ]);
    assert_eq!(
        by_order.expect(0, "conflicts with RayPolicy a").values_of("TEAM"),
        ["second"; 3]
    );

    let toleration = |name: &str| {
        builtin(
            name,
            "Defaults",
            json!({"tolerations": [{"key": name}], "env": [{"name": "SAME", "value": "1"}]}),
        )
    };
    let agreed = render(&[job(), toleration("a"), toleration("b")]).expect(0, "RayPolicy b changed");
    assert!(!agreed.said.contains("conflicts"), "{}", agreed.said);
}

#[test]
fn a_later_mutation_overrides_an_earlier_one_and_says_so() {
    let patch = json!([{"op": "replace", "path": format!("{HEAD}/nodeSelector/pool"), "value": "later"}]);
    let rendered = render(&[
        ordered(&format!("patch {patch}")),
        builtin("a", "Defaults", json!({"nodeSelector": {"pool": "earlier"}})),
        rogue(json!({})),
    ]);
    let rendered = rendered.expect(0, "rogue changed spec.rayClusterSpec.headGroupSpec.template.spec.nodeSelector.pool, where it conflicts with RayPolicy a");
    assert_eq!(
        rendered.objects[0]["spec"]["headGroupSpec"]["template"]["spec"]["nodeSelector"]["pool"],
        "later"
    );
}

#[test]
fn a_policy_that_misbehaves_holds_the_job_unless_it_is_ignored() {
    let patch = |operation: Value| format!("patch {}", json!([operation]));
    let add = |path: &str, value: Value| patch(json!({"op": "add", "path": path, "value": value}));
    let copies = json!(vec![json!({"op": "copy", "from": "/cluster", "path": "/request/x"}); 5]);
    for (deed, cause) in [
        ("loop".to_owned(), "it used all its fuel"),
        ("allocate".to_owned(), "it ran out of memory"),
        ("panic".to_owned(), "the guest crashed"),
        ("fail no luck".to_owned(), "the guest reported an error: no luck"),
        ("object 9000".to_owned(), "its answer is too large"),
        ("patch {".to_owned(), "it is not valid JSON"),
        ("patch {}".to_owned(), "it is not a JSON Patch"),
        (format!("patch {copies}"), "more than 4 copy operations"),
        (
            add("/owner/spec/submissionMode", json!("HTTPMode")),
            "outside what a policy may change",
        ),
        (
            add("/cluster/metadata/name", json!("other")),
            "outside what a policy may change",
        ),
        (
            patch(json!({"op": "remove", "path": "/templates/0"})),
            "outside what a policy may change",
        ),
        (
            patch(json!({"op": "remove", "path": "/cluster/spec/absent"})),
            "path is invalid",
        ),
        (
            add(&format!("{HEAD}/containers"), json!([])),
            "needs a container for Ray",
        ),
        (
            add(&format!("{HEAD}/nodeSelecter"), json!({})),
            "nodeSelecter: unknown field",
        ),
        (
            add("/templates/0/spec/containers", json!(7)),
            "submitter.spec.containers",
        ),
        (
            add("/owner/spec/activeDeadlineSeconds", json!(0)),
            "spec.activeDeadlineSeconds: must be positive",
        ),
        (
            add("/request/submission_id", json!("mine")),
            "its ids are the host's to set",
        ),
    ] {
        render(&[ordered(&deed), rogue(json!({}))])
            .expect(1, "a policy is broken. RayPolicy rogue: ")
            .expect(1, cause);
        let ignored = render(&[
            ordered(&deed),
            with(rogue(json!({})), "/spec", "failurePolicy", json!("Ignore")),
        ])
        .expect(0, cause);
        assert_eq!(ignored.objects.len(), render(&[job()]).objects.len());
    }
}

#[test]
fn a_kueue_jobs_requests_cannot_be_raised() {
    let requests = |cpu: &str| {
        let patch = json!([{"op": "add", "path": format!("{HEAD}/containers/0/resources/requests/cpu"), "value": cpu}]);
        with(
            ordered(&format!("patch {patch}")),
            "/metadata",
            "labels",
            json!({"kueue.x-k8s.io/queue-name": "q"}),
        )
    };
    render(&[requests("8"), rogue(json!({}))]).expect(
        1,
        "RayPolicy rogue: spec.rayClusterSpec: its mutation raises the requests for cpu",
    );
    render(&[requests("1m"), rogue(json!({}))]).expect(0, "resources.requests.cpu");
    render(&[with(requests("8"), "/metadata", "labels", json!({})), rogue(json!({}))])
        .expect(0, "resources.requests.cpu");
}

#[test]
fn a_mutated_request_reaches_each_modes_submitter() {
    let patch = json!([{"op": "add", "path": "/request/metadata/cost-center", "value": "from-a-policy"}]);
    for mode in ["K8sJobMode", "SidecarMode"] {
        let job = with(
            ordered(&format!("patch {patch}")),
            "/spec",
            "submissionMode",
            json!(mode),
        );
        let rendered = render(&[job, rogue(json!({}))]).expect(0, "changed request.metadata.cost-center");
        let pods = rendered
            .objects
            .iter()
            .filter(|it| it["kind"] == "Job" || it["kind"] == "Pod");
        assert_eq!(
            pods.filter(|it| it["spec"].to_string().contains("from-a-policy"))
                .count(),
            1,
            "{mode}"
        );
    }
}

#[test]
fn a_ray_cluster_is_mutated_only_in_its_pods_and_keeps_its_spec_hash() {
    let cluster = json!({"apiVersion": "ray.io/v1", "kind": "RayCluster", "metadata": {"name": "c"}, "spec": job()["spec"]["rayClusterSpec"]});
    let version = json!([{"op": "add", "path": "/cluster/spec/headGroupSpec/serviceType", "value": "NodePort"}]);
    let (plain, mutated) = (
        render(std::slice::from_ref(&cluster)),
        render(&[
            cluster,
            env("team", "vision"),
            rogue(json!({"do": format!("patch {version}")})),
        ]),
    );
    let mutated = mutated.expect(
        0,
        "RayCluster c: RayPolicy team changed spec.workerGroupSpecs[0].template",
    );
    assert_eq!(mutated.values_of("TEAM"), ["vision"; 2]);
    let hash = |rendered: &Rendered| {
        rendered.objects[2]["metadata"]["annotations"]["ray.io/upgrade-strategy-recreate-hash"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    assert_eq!((&mutated.objects[1], hash(&mutated)), (&plain.objects[1], hash(&plain)));
}

#[test]
fn selectors_go_by_the_labels_in_the_input() {
    let never = |key: &str, labels: Value| {
        with(
            builtin("few", "Limits", json!({"maxWorkers": 0})),
            "/spec",
            key,
            json!({"matchLabels": labels}),
        )
    };
    let namespace =
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "default", "labels": {"tier": "free"}}});
    render(&[job(), never("namespaceSelector", json!({"tier": "free"})), namespace]).expect(1, "RayPolicy few");
    render(&[job(), never("namespaceSelector", json!({"tier": "free"}))])
        .expect(0, "does not select the namespace default");
    render(&[
        job(),
        never("namespaceSelector", json!({"kubernetes.io/metadata.name": "default"})),
    ])
    .expect(1, "RayPolicy few");
    render(&[job(), never("objectSelector", json!({"size": "small"}))]).expect(0, "");
    render(&[
        with(job(), "/metadata", "labels", json!({"size": "small"})),
        never("objectSelector", json!({"size": "small"})),
    ])
    .expect(1, "RayPolicy few");
}

#[test]
fn a_bad_policy_is_refused_with_its_field() {
    for (policy, cause) in [
        (
            builtin("p", "Limits", json!({"maxWorkers": "many"})),
            "RayPolicy p: config.maxWorkers: invalid type",
        ),
        (
            builtin("p", "Limit", json!({})),
            "there is no built-in policy Limit; they are Limits, Images",
        ),
        (
            with(env("p", "x"), "/spec", "action", json!("Deny")),
            "spec.action: unknown variant",
        ),
        (
            with(env("p", "x"), "/spec", "namespaceSelecter", json!({})),
            "spec.namespaceSelecter: unknown field",
        ),
        (
            policy("p", json!({"source": {"configMap": {"name": "p"}}})),
            "--policy-module p=FILE",
        ),
        (
            policy("p", json!({"source": {"file": workspace_component("http-mode")}})),
            "it was built for rayprism:mode",
        ),
    ] {
        render(&[job(), policy]).expect(1, cause);
    }
}

#[test]
fn a_policy_counts_however_its_file_was_saved() {
    let job = yaml::to_string(&with(job(), RAY_CONTAINER, "image", json!("evil.test/ray:1"))).unwrap();
    let text = format!(
        "---\n---\n{job}---\n{}",
        std::fs::read_to_string(samples().join("policies/images.yaml")).unwrap()
    );
    render_bytes(format!("\u{feff}{}", text.replace('\n', "\r\n")).as_bytes(), &[])
        .expect(1, "RayPolicy known-images: ");
}
