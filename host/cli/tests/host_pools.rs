//! `rayprism pool new`, and through `rayprism render` which jobs a pool serves.
#![allow(clippy::unwrap_used, reason = "a helper's panic fails its test")]

mod rendering;

use std::process::Command;

use rayprism_api::yaml;
use rendering::render;
use serde_json::{Value, json};

const TAKES: &str = "it takes a cluster from RayClusterPool heads";
// These are the same in a job and in a pool.
const HEAD: &str = "/spec/rayClusterSpec/headGroupSpec/template";
const HEAD_POD: &str = "/spec/rayClusterSpec/headGroupSpec/template/spec";
const RAY: &str = "/spec/rayClusterSpec/headGroupSpec/template/spec/containers/0";

fn sample(name: &str) -> Value {
    first_document(&std::fs::read_to_string(format!("../../samples/{name}.yaml")).unwrap())
}

fn first_document(text: &str) -> Value {
    yaml::documents(text).unwrap().remove(0)
}

/// Returns the document with `patch` merged in at `pointer`.
fn with(mut document: Value, pointer: &str, patch: Value) -> Value {
    json_patch::merge(document.pointer_mut(pointer).unwrap(), &patch);
    document
}

/// Returns a job that the sample pool serves, with `patch` merged in at `pointer`.
fn job_with(pointer: &str, patch: Value) -> Value {
    with(sample("http"), pointer, patch)
}

fn annotated_job(key: &str, value: &str) -> Value {
    job_with("/metadata", json!({"annotations": {key: value}}))
}

/// Returns a job whose head has a label and an annotation that can both be set on a running Pod.
fn labelled_job() -> Value {
    let metadata = json!({"labels": {"team": "a"}, "annotations": {"prometheus.io/port": "1"}});
    job_with(HEAD, json!({"metadata": metadata}))
}

/// Renders the job beside the sample pool, and expects that in what the command says.
#[track_caller]
fn expect_beside_pool(job: Value, said: &str) {
    render(&[job, sample("pool")]).expect(0, said);
}

/// Runs `rayprism pool new`, and returns the pool that it prints or else its error.
fn pool_new(manifest: &str, flags: &[&str]) -> Result<Value, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, manifest).unwrap();
    let output = Command::new(env!("CARGO_BIN_EXE_rayprism"))
        .args(["pool", "new"])
        .arg(file.path())
        .args(flags)
        .output()
        .unwrap();
    if !output.status.success() {
        return Err(String::from_utf8(output.stderr).unwrap());
    }
    Ok(first_document(str::from_utf8(&output.stdout).unwrap()))
}

#[test]
fn the_sample_serves_the_sample_jobs_and_renders_as_one_cluster() {
    for job in ["k8s-job", "http", "interactive"] {
        expect_beside_pool(sample(job), TAKES);
    }
    let rendered = render(&[sample("pool")]).expect(0, "");
    let kinds: Vec<_> = rendered.objects.iter().map(|object| &object["kind"]).collect();
    assert_eq!(kinds, ["RayCluster", "Secret", "Service", "Pod"]);
    assert_eq!(
        rendered.objects[0]["spec"]["workerGroupSpecs"],
        json!([]),
        "Ray's autoscaler needs the field"
    );
}

#[test]
fn a_heads_labels_and_annotations_count_unless_they_are_known_to_be_inert() {
    let label = |key: &str| job_with(HEAD, json!({"metadata": {"labels": {key: "x"}}}));
    let annotation = |key: &str| job_with(HEAD, json!({"metadata": {"annotations": {key: "x"}}}));
    expect_beside_pool(labelled_job(), TAKES);
    expect_beside_pool(label("app.kubernetes.io/part-of"), TAKES);
    expect_beside_pool(annotation("karpenter.sh/do-not-disrupt"), TAKES);
    for key in ["k8s.v1.cni.cncf.io/networks", "note"] {
        expect_beside_pool(annotation(key), &format!("template.metadata.annotations.{key}."));
    }
    for key in ["azure.workload.identity/use", "aadpodidbinding"] {
        expect_beside_pool(label(key), &format!("metadata.labels.{key}."));
    }

    let on_network = json!({"metadata": {"annotations": {"k8s.v1.cni.cncf.io/networks": "rdma"}}});
    let pool = with(sample("pool"), HEAD, on_network.clone());
    render(&[job_with(HEAD, on_network), pool]).expect(0, TAKES);
}

#[test]
fn a_label_counts_if_the_head_reads_it() {
    let variable = json!({"name": "TEAM", "valueFrom": {"fieldRef": {"fieldPath": "metadata.labels['team']"}}});
    let all_labels = json!({"items": [{"path": "labels", "fieldRef": {"fieldPath": "metadata.labels"}}]});
    let spread = json!({
        "maxSkew": 1,
        "topologyKey": "zone",
        "whenUnsatisfiable": "DoNotSchedule",
        "matchLabelKeys": ["team"],
    });
    let readers = [
        (RAY, json!({"env": [variable]})),
        (
            HEAD_POD,
            json!({"volumes": [{"name": "info", "downwardAPI": all_labels}]}),
        ),
        (HEAD_POD, json!({"topologySpreadConstraints": [spread]})),
    ];
    let said = "differs in spec.rayClusterSpec.headGroupSpec.template.metadata.labels.team";
    for (pointer, reader) in readers {
        let job = with(labelled_job(), pointer, reader.clone());
        let pool = with(sample("pool"), pointer, reader);
        render(&[job, pool]).expect(0, said);
    }
}

#[test]
fn the_first_difference_that_would_change_the_head_is_named() {
    expect_beside_pool(
        job_with(RAY, json!({"image": "other"})),
        "differs in spec.rayClusterSpec.headGroupSpec.template.spec.containers[0].image.",
    );
    expect_beside_pool(
        job_with("/spec/rayClusterSpec", json!({"enableInTreeAutoscaling": true})),
        "differs in spec.rayClusterSpec.enableInTreeAutoscaling.",
    );
    expect_beside_pool(
        annotated_job("ray.io/overwrite-container-cmd", "true"),
        "differs in metadata.annotations.ray.io/overwrite-container-cmd.",
    );
    expect_beside_pool(
        sample("sidecar"),
        "mode changes spec.rayClusterSpec.headGroupSpec.template.spec.containers[1]",
    );
}

#[test]
fn a_jobs_metadata_can_choose_a_pool_or_rule_pools_out() {
    let from_pool = |name| annotated_job("rayprism.dev/pool", name);
    expect_beside_pool(from_pool("heads"), TAKES);
    expect_beside_pool(from_pool("none"), "rayprism.dev/pool is none");
    expect_beside_pool(from_pool("haeds"), "names \"haeds\", which is no pool");

    let with_own_keys = annotated_job("ray.io/external-storage-namespace", "mine");
    expect_beside_pool(with_own_keys, "names its own externalStorageNamespace");
    let queued = job_with("/metadata", json!({"labels": {"kueue.x-k8s.io/queue-name": "q"}}));
    expect_beside_pool(queued, "under Kueue");

    let elsewhere = with(sample("pool"), "/metadata", json!({"namespace": "other"}));
    assert_eq!(render(&[sample("http"), elsewhere]).said, "");
}

#[test]
fn a_pool_serves_a_job_that_only_spells_its_cluster_differently() {
    let respelled = json!({"resources": {"requests": {"cpu": "0.2", "memory": "1024Mi"}}, "env": []});
    expect_beside_pool(job_with(RAY, respelled), TAKES);

    let variable = |fields| json!({"env": [with(json!({"name": "A"}), "", fields)]});
    let scratch = |size| json!({"volumes": [{"name": "scratch", "emptyDir": {"sizeLimit": size}}]});
    let overhead = |memory| json!({"overhead": {"memory": memory}});
    let spellings = [
        (RAY, variable(json!({"value": ""})), variable(json!({}))),
        (RAY, json!({"tty": false, "securityContext": {}}), json!({})),
        (HEAD_POD, scratch("1024Mi"), scratch("1Gi")),
        (HEAD_POD, overhead("1024Mi"), overhead("1Gi")),
    ];
    for (pointer, in_job, in_pool) in spellings {
        let pool = with(sample("pool"), pointer, in_pool);
        render(&[job_with(pointer, in_job), pool]).expect(0, TAKES);
    }
}

#[test]
fn a_job_and_a_pool_are_compared_as_their_policies_leave_them() {
    let policy = sample("policies/defaults");
    render(&[sample("http"), sample("pool"), policy.clone()]).expect(0, TAKES);
    let selector = json!({"matchLabels": {"kind": "job"}});
    let only_jobs = with(policy, "/spec", json!({"objectSelector": selector}));
    let job = job_with("/metadata", json!({"labels": {"kind": "job"}}));
    let said = "differs in spec.rayClusterSpec.headGroupSpec.template.spec.containers[0].env";
    render(&[job, sample("pool"), only_jobs]).expect(0, said);

    let forbidden = with(sample("pool"), RAY, json!({"image": "rayproject/ray:latest"}));
    let said = "RayPolicy known-images: spec.rayClusterSpec.headGroupSpec";
    render(&[forbidden, sample("policies/images")]).expect(1, said);
}

#[test]
fn a_bad_pool_is_refused_by_its_field() {
    let cluster = |patch| json!({"rayClusterSpec": patch});
    for (patch, said) in [
        (json!({"replicas": 1001}), "spec.replicas: must be from 0 to 1000"),
        (json!({"replicas": -1}), "spec.replicas: must be from 0 to 1000"),
        (json!({"maxAgeSeconds": 0}), "spec.maxAgeSeconds: must be at least 600"),
        (json!({"replica": 1}), "spec.replica: unknown field"),
        (json!({"rayClusterSpec": null}), "missing field `rayClusterSpec`"),
        (
            cluster(json!({"suspend": true})),
            "spec.rayClusterSpec.suspend: cannot be used in a pool",
        ),
        (
            cluster(json!({"headGroupSpec": {"headService": {"metadata": {"name": "a"}}}})),
            "headService.metadata.name: cannot be set",
        ),
        (
            cluster(json!({"gcsFaultToleranceOptions": {"redisAddress": "r", "externalStorageNamespace": "a"}})),
            "externalStorageNamespace: cannot be set",
        ),
        (
            cluster(json!({"headGroupSpec": {"template": {"spec": {"containers": []}}}})),
            "needs a container for Ray",
        ),
    ] {
        render(&[with(sample("pool"), "/spec", patch)]).expect(1, said);
    }
}

#[test]
fn pool_new_prints_the_pool_that_serves_a_job() {
    let job = job_with("/metadata", json!({"namespace": "team", "labels": {"team": "a"}}));
    let whole = pool_new(&job.to_string(), &["--replicas", "3"]).unwrap();
    let metadata = json!({"name": "http", "namespace": "team", "labels": {"team": "a"}});
    assert_eq!(whole["metadata"], metadata);
    assert_eq!(whole["spec"]["replicas"], 3);
    assert_eq!(whole["spec"]["rayClusterSpec"]["workerGroupSpecs"][0]["replicas"], 1);

    let with_crlf = yaml::to_string(&job).unwrap().replace('\n', "\r\n");
    let as_windows_saves_it = format!("\u{feff}---\r\n---\r\n{with_crlf}");
    assert_eq!(pool_new(&as_windows_saves_it, &["--replicas", "3"]).unwrap(), whole);

    let heads = pool_new(&job.to_string(), &["--head-only", "--name", "heads"]).unwrap();
    assert_eq!(
        heads["spec"]["rayClusterSpec"],
        sample("pool")["spec"]["rayClusterSpec"]
    );
    render(&[job, heads]).expect(0, TAKES);
}

#[test]
fn pool_new_says_why_no_pool_would_serve_a_job() {
    let expect_error = |manifest: &str, flags: &[&str], said: &str| {
        let error = pool_new(manifest, flags).unwrap_err();
        assert!(error.contains(said), "{error}");
    };
    let sidecar = sample("sidecar").to_string();
    expect_error(
        &sidecar,
        &[],
        "would take no cluster from a pool. The job's mode changes",
    );
    let selecting = job_with("/spec", json!({"clusterSelector": {"ray.io/cluster": "a"}}));
    expect_error(&selecting.to_string(), &[], "has no cluster of its own");

    let job = sample("http").to_string();
    expect_error(&format!("{job}\n---\n{job}"), &[], "holds 2 RayJobs");
    expect_error(&job, &["--replicas", "5000"], "spec.replicas: must be from 0 to 1000");
    expect_error(&job, &["--name", "Not a name"], "metadata.name: must be");
}
