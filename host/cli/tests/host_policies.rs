//! Tests `rayprism render` under policies, and through it what a review does with compiled guests.
#![allow(clippy::unwrap_used, reason = "a helper's panic fails its test")]

mod rendering;

use std::path::{Path, PathBuf};

use rayprism_api::yaml;
use rayprism_runtime::harness::workspace_component;
use rendering::{Rendered, render, render_bytes};
use serde_json::{Value, json};

/// This points into a RayJob.
const RAY_CONTAINER: &str = "/spec/rayClusterSpec/headGroupSpec/template/spec/containers/0";
/// This points into the document that a policy patches.
const HEAD: &str = "/cluster/spec/headGroupSpec/template/spec";

impl Rendered {
    /// Returns the values of a variable in the first container of each Pod and Job.
    fn values_of(&self, name: &str) -> Vec<&str> {
        let mut values = Vec::new();
        for object in &self.objects {
            let pod = if object["kind"] == "Job" {
                &object["spec"]["template"]
            } else {
                object
            };
            let Some(variables) = pod["spec"]["containers"][0]["env"].as_array() else {
                continue;
            };
            for variable in variables {
                if variable["name"] == name {
                    values.push(variable["value"].as_str().unwrap());
                }
            }
        }
        values
    }
}

fn samples() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../samples")
}

fn read_sample(file: &str) -> String {
    std::fs::read_to_string(samples().join(file)).unwrap()
}

/// Returns a job that has a head, a worker and a submitter.
fn job() -> Value {
    yaml::documents(&read_sample("k8s-job.yaml")).unwrap().remove(0)
}

fn policy(name: &str, spec: Value) -> Value {
    json!({"apiVersion": "rayprism.dev/v1alpha1", "kind": "RayPolicy", "metadata": {"name": name}, "spec": spec})
}

fn builtin(name: &str, guest: &str, config: Value) -> Value {
    policy(name, json!({"source": {"builtin": guest}, "config": config}))
}

/// Returns a policy that gives every Pod the variable `TEAM`.
fn sets_team(name: &str, team: &str) -> Value {
    builtin(name, "Defaults", json!({"env": [{"name": "TEAM", "value": team}]}))
}

/// Returns a policy that `job()` violates.
fn allows_no_workers() -> Value {
    builtin("few", "Limits", json!({"maxWorkers": 0}))
}

/// Returns a policy that does whatever its config or the workload's annotation tells it to.
fn rogue_with(config: Value) -> Value {
    let source = json!({"file": workspace_component("rogue-policy")});
    policy(
        "rogue",
        json!({"source": source, "config": config, "limits": {"fuel": 50_000_000}}),
    )
}

fn rogue() -> Value {
    rogue_with(json!({}))
}

/// Returns a job whose annotation gives the rogue policy a command.
fn job_telling_rogue(command: &str) -> Value {
    with(job(), "/metadata", "annotations", json!({"rogue-policy/do": command}))
}

/// Returns the command for which the rogue policy answers with a JSON Patch of this one operation.
fn patch(operation: Value) -> String {
    format!("patch {}", json!([operation]))
}

fn add(path: &str, value: Value) -> String {
    patch(json!({"op": "add", "path": path, "value": value}))
}

fn remove(path: &str) -> String {
    patch(json!({"op": "remove", "path": path}))
}

/// Sets `key` in the map that `pointer` leads to.
fn with(mut object: Value, pointer: &str, key: &str, value: Value) -> Value {
    object.pointer_mut(pointer).unwrap()[key] = value;
    object
}

fn with_spec(object: Value, key: &str, value: Value) -> Value {
    with(object, "/spec", key, value)
}

fn with_labels(object: Value, labels: Value) -> Value {
    with(object, "/metadata", "labels", labels)
}

#[test]
fn every_sample_passes_the_sample_policies() {
    let files = std::fs::read_dir(samples().join("policies")).unwrap();
    let flags: Vec<_> = files
        .map(|file| format!("--policy={}", file.unwrap().path().display()))
        .collect();
    let flags: Vec<_> = flags.iter().map(String::as_str).collect();
    assert_eq!(flags.len(), 5);

    for sample in ["k8s-job", "http", "sidecar", "interactive"] {
        let text = read_sample(&format!("{sample}.yaml"));
        let rendered = render_bytes(text.as_bytes(), &flags)
            .expect(0, "RayPolicy house-defaults changed spec.activeDeadlineSeconds")
            .expect(0, "RayPolicy accountable: metadata.labels.team");
        assert!(rendered.values_of("RAY_USAGE_STATS_ENABLED").len() >= 2, "{sample}");
    }
}

#[test]
fn only_enforce_denies_or_changes_anything() {
    let render_under = |action: &str| {
        let validating = with_spec(allows_no_workers(), "action", json!(action));
        let mutating = with_spec(sets_team("team", "vision"), "action", json!(action));
        render(&[job(), validating, mutating])
    };
    let violation = "RayPolicy few: spec.rayClusterSpec.workerGroupSpecs: the cluster can grow to 1 worker Pods";
    let without_policies = render(&[job()]);

    let enforced = render_under("Enforce").expect(1, violation);
    assert!(enforced.objects.is_empty());

    let warned = render_under("Warn").expect(0, &format!("warning: RayJob k8s-job: {violation}"));
    assert_eq!(warned.objects, without_policies.objects);

    let audited = render_under("Audit").expect(0, &format!("not enforced: {violation}"));
    assert_eq!(audited.objects, without_policies.objects);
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
    let by_name = render(&[job(), sets_team("b", "second"), sets_team("a", "first")])
        .expect(0, "env[TEAM], where it conflicts with RayPolicy b and wins");
    assert_eq!(by_name.values_of("TEAM"), ["first"; 3]);

    let early = with_spec(sets_team("b", "second"), "order", json!(-1));
    let by_order = render(&[job(), early, sets_team("a", "first")]).expect(0, "conflicts with RayPolicy a");
    assert_eq!(by_order.values_of("TEAM"), ["second"; 3]);
}

#[test]
fn two_defaults_that_agree_do_not_conflict() {
    let defaults = |name: &str| {
        let config = json!({"tolerations": [{"key": name}], "env": [{"name": "SAME", "value": "1"}]});
        builtin(name, "Defaults", config)
    };
    let agreed = render(&[job(), defaults("a"), defaults("b")]).expect(0, "RayPolicy b changed");
    assert!(!agreed.said.contains("conflicts"), "{}", agreed.said);
}

#[test]
fn a_later_mutation_overrides_an_earlier_one_and_says_so() {
    let earlier = builtin("a", "Defaults", json!({"nodeSelector": {"pool": "earlier"}}));
    let command = patch(json!({"op": "replace", "path": format!("{HEAD}/nodeSelector/pool"), "value": "later"}));
    let note = "rogue changed spec.rayClusterSpec.headGroupSpec.template.spec.nodeSelector.pool, \
                where it conflicts with RayPolicy a";

    let rendered = render(&[job_telling_rogue(&command), earlier, rogue()]).expect(0, note);

    let head = &rendered.objects[0]["spec"]["headGroupSpec"]["template"]["spec"];
    assert_eq!(head["nodeSelector"]["pool"], "later");
}

/// Returns commands that make the rogue policy misbehave, each with a part of the message that it causes.
fn misbehaviours() -> Vec<(String, &'static str)> {
    let copies = json!(vec![json!({"op": "copy", "from": "/cluster", "path": "/request/x"}); 5]);
    let out_of_bounds = "outside what a policy may change";
    vec![
        ("loop".to_owned(), "it used all its fuel"),
        ("allocate".to_owned(), "it ran out of memory"),
        ("panic".to_owned(), "the guest crashed"),
        ("fail no luck".to_owned(), "the guest reported an error: no luck"),
        ("object 9000".to_owned(), "its answer is too large"),
        ("patch {".to_owned(), "it is not valid JSON"),
        ("patch {}".to_owned(), "it is not a JSON Patch"),
        (format!("patch {copies}"), "more than 4 copy operations"),
        (add("/owner/spec/submissionMode", json!("HTTPMode")), out_of_bounds),
        (add("/cluster/metadata/name", json!("other")), out_of_bounds),
        (remove("/templates/0"), out_of_bounds),
        (remove("/cluster/spec/absent"), "path is invalid"),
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
    ]
}

#[test]
fn a_policy_that_misbehaves_holds_the_job_unless_it_is_ignored() {
    let without_policies = render(&[job()]);
    for (command, cause) in misbehaviours() {
        render(&[job_telling_rogue(&command), rogue()])
            .expect(1, "a policy is broken. RayPolicy rogue: ")
            .expect(1, cause);

        let ignored = with_spec(rogue(), "failurePolicy", json!("Ignore"));
        let rendered = render(&[job_telling_rogue(&command), ignored]).expect(0, cause);
        assert_eq!(rendered.objects.len(), without_policies.objects.len());
    }
}

#[test]
fn a_kueue_jobs_requests_cannot_be_raised() {
    let render_with_cpu = |cpu: &str, labels: &Value| {
        let command = add(&format!("{HEAD}/containers/0/resources/requests/cpu"), json!(cpu));
        let job = with_labels(job_telling_rogue(&command), labels.clone());
        render(&[job, rogue()])
    };
    let queued = json!({"kueue.x-k8s.io/queue-name": "q"});
    let not_queued = json!({});
    let denial = "RayPolicy rogue: spec.rayClusterSpec: its mutation raises the requests for cpu";

    render_with_cpu("8", &queued).expect(1, denial);
    render_with_cpu("1m", &queued).expect(0, "resources.requests.cpu");
    render_with_cpu("8", &not_queued).expect(0, "resources.requests.cpu");
}

#[test]
fn a_mutated_request_reaches_each_modes_submitter() {
    let command = add("/request/metadata/cost-center", json!("from-a-policy"));
    for mode in ["K8sJobMode", "SidecarMode"] {
        let job = with_spec(job_telling_rogue(&command), "submissionMode", json!(mode));
        let rendered = render(&[job, rogue()]).expect(0, "changed request.metadata.cost-center");
        let submitters = rendered
            .objects
            .iter()
            .filter(|object| object["kind"] == "Job" || object["kind"] == "Pod")
            .filter(|object| object["spec"].to_string().contains("from-a-policy"));
        assert_eq!(submitters.count(), 1, "{mode}");
    }
}

#[test]
fn a_ray_cluster_is_mutated_only_in_its_pods_and_keeps_its_spec_hash() {
    let cluster = json!({
        "apiVersion": "ray.io/v1",
        "kind": "RayCluster",
        "metadata": {"name": "c"},
        "spec": job()["spec"]["rayClusterSpec"],
    });
    let command = add("/cluster/spec/headGroupSpec/serviceType", json!("NodePort"));
    let changes_service = rogue_with(json!({"do": command}));

    let plain = render(std::slice::from_ref(&cluster));
    let mutated = render(&[cluster, sets_team("team", "vision"), changes_service]).expect(
        0,
        "RayCluster c: RayPolicy team changed spec.workerGroupSpecs[0].template",
    );

    assert_eq!(mutated.values_of("TEAM"), ["vision"; 2]);
    assert_eq!(mutated.objects[1], plain.objects[1]);
    let spec_hash = |rendered: &Rendered| {
        let annotations = &rendered.objects[2]["metadata"]["annotations"];
        let hash = &annotations["ray.io/upgrade-strategy-recreate-hash"];
        hash.as_str().unwrap().to_owned()
    };
    assert_eq!(spec_hash(&mutated), spec_hash(&plain));
}

#[test]
fn selectors_go_by_the_labels_in_the_input() {
    let selecting =
        |selector: &str, labels: Value| with_spec(allows_no_workers(), selector, json!({"matchLabels": labels}));

    let in_free_tier = selecting("namespaceSelector", json!({"tier": "free"}));
    let namespace = json!({
        "apiVersion": "v1",
        "kind": "Namespace",
        "metadata": {"name": "default", "labels": {"tier": "free"}},
    });
    render(&[job(), in_free_tier.clone(), namespace]).expect(1, "RayPolicy few");
    render(&[job(), in_free_tier]).expect(0, "does not select the namespace default");

    let in_default = selecting("namespaceSelector", json!({"kubernetes.io/metadata.name": "default"}));
    render(&[job(), in_default]).expect(1, "RayPolicy few");

    let for_small_jobs = selecting("objectSelector", json!({"size": "small"}));
    let small_job = with_labels(job(), json!({"size": "small"}));
    render(&[job(), for_small_jobs.clone()]).expect(0, "");
    render(&[small_job, for_small_jobs]).expect(1, "RayPolicy few");
}

#[test]
fn a_bad_policy_is_rejected_with_its_field() {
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
            with_spec(sets_team("p", "x"), "action", json!("Deny")),
            "spec.action: unknown variant",
        ),
        (
            with_spec(sets_team("p", "x"), "namespaceSelecter", json!({})),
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
    let job = with(job(), RAY_CONTAINER, "image", json!("evil.test/ray:1"));
    let job = yaml::to_string(&job).unwrap();
    let policy = read_sample("policies/images.yaml");
    // The file has a byte order mark, an empty document and Windows line ends.
    let text = format!("\u{feff}---\n---\n{job}---\n{policy}").replace('\n', "\r\n");
    render_bytes(text.as_bytes(), &[]).expect(1, "RayPolicy known-images: ");
}

#[test]
fn a_copy_of_cel_depends_on_the_crates_that_it_is_built_with() {
    let folder = tempfile::tempdir().unwrap();
    let mut new = std::process::Command::new(env!("CARGO_BIN_EXE_rayprism"));
    new.args(["policy", "new", "Fork", "--from", "Cel"])
        .current_dir(&folder);
    assert!(new.output().unwrap().status.success());

    let manifest = std::fs::read_to_string(folder.path().join("Fork/Cargo.toml")).unwrap();
    for start in ["cel = ", "regex-lite = "] {
        let mut workspace = include_str!("../../../Cargo.toml").lines();
        let dependency = workspace.find(|line| line.starts_with(start)).unwrap();
        assert!(manifest.contains(dependency), "{manifest}");
    }
    assert!(!folder.path().join("Fork/dependencies.toml.in").exists());
}
