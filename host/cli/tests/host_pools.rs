//! `rayprism pool new`, and through `rayprism render` which jobs a pool serves.
#![allow(clippy::unwrap_used, reason = "a helper's panic fails its test")]

mod rendering;

use std::process::Command;

use rayprism_api::yaml;
use rendering::render;
use serde_json::{Value, json};

const TAKES: &str = "it takes a cluster from RayClusterPool heads";
const HEAD: &str = "/spec/rayClusterSpec/headGroupSpec/template";

fn sample(name: &str) -> Value {
    yaml::documents(&std::fs::read_to_string(format!("../../samples/{name}.yaml")).unwrap())
        .unwrap()
        .remove(0)
}

/// With `patch` merged in at `pointer`.
fn with(mut document: Value, pointer: &str, patch: Value) -> Value {
    json_patch::merge(document.pointer_mut(pointer).unwrap(), &patch);
    document
}

fn pool_new(manifest: &str, flags: &[&str]) -> Result<Value, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, manifest).unwrap();
    let output = Command::new(env!("CARGO_BIN_EXE_rayprism"))
        .args(["pool", "new"])
        .arg(file.path())
        .args(flags)
        .output()
        .unwrap();
    match output.status.success() {
        true => Ok(yaml::documents(str::from_utf8(&output.stdout).unwrap())
            .unwrap()
            .remove(0)),
        false => Err(String::from_utf8(output.stderr).unwrap()),
    }
}

#[test]
fn the_sample_serves_the_sample_jobs_and_renders_as_one_cluster() {
    for job in ["k8s-job", "http", "interactive"] {
        render(&[sample(job), sample("pool")]).expect(0, TAKES);
    }
    let rendered = render(&[sample("pool")]).expect(0, "");
    assert_eq!(
        Vec::from_iter(rendered.objects.iter().map(|it| &it["kind"])),
        ["RayCluster", "Secret", "Service", "Pod"]
    );
    assert_eq!(
        rendered.objects[0]["spec"]["workerGroupSpecs"],
        json!([]),
        "Ray's autoscaler needs the field"
    );
}

#[test]
fn only_what_would_change_the_head_counts_and_the_first_difference_is_named() {
    let (container, job) = (format!("{HEAD}/spec/containers/0"), sample("http"));
    let reads_label =
        json!({"env": [{"name": "TEAM", "valueFrom": {"fieldRef": {"fieldPath": "metadata.labels['team']"}}}]});
    let labelled = with(
        job.clone(),
        HEAD,
        json!({"metadata": {"labels": {"team": "a"}, "annotations": {"prometheus.io/port": "1"}}}),
    );
    let tagged = |tags: &str, key: &str| with(job.clone(), HEAD, json!({"metadata": {tags: {key: "x"}}}));
    let annotated = |key: &str, value: &str| with(job.clone(), "/metadata", json!({"annotations": {key: value}}));
    for (job, said) in [
        (labelled.clone(), TAKES),
        (tagged("labels", "app.kubernetes.io/part-of"), TAKES),
        (tagged("annotations", "karpenter.sh/do-not-disrupt"), TAKES),
        (
            tagged("annotations", "k8s.v1.cni.cncf.io/networks"),
            "metadata.annotations.k8s.v1.cni.cncf.io/networks.",
        ),
        (tagged("annotations", "note"), "template.metadata.annotations.note."),
        (
            tagged("labels", "azure.workload.identity/use"),
            "metadata.labels.azure.workload.identity/use.",
        ),
        (tagged("labels", "aadpodidbinding"), "metadata.labels.aadpodidbinding."),
        (
            with(
                job.clone(),
                &container,
                json!({"resources": {"requests": {"cpu": "0.2", "memory": "1024Mi"}}, "env": []}),
            ),
            TAKES,
        ),
        (annotated("rayprism.dev/pool", "heads"), TAKES),
        (
            with(job.clone(), &container, json!({"image": "other"})),
            "differs in spec.rayClusterSpec.headGroupSpec.template.spec.containers[0].image.",
        ),
        (
            with(
                job.clone(),
                "/spec/rayClusterSpec",
                json!({"enableInTreeAutoscaling": true}),
            ),
            "differs in spec.rayClusterSpec.enableInTreeAutoscaling.",
        ),
        (
            annotated("ray.io/overwrite-container-cmd", "true"),
            "differs in metadata.annotations.ray.io/overwrite-container-cmd.",
        ),
        (
            annotated("ray.io/external-storage-namespace", "mine"),
            "names its own externalStorageNamespace",
        ),
        (annotated("rayprism.dev/pool", "none"), "rayprism.dev/pool is none"),
        (
            annotated("rayprism.dev/pool", "haeds"),
            "names \"haeds\", which is no pool",
        ),
        (
            with(
                job.clone(),
                "/metadata",
                json!({"labels": {"kueue.x-k8s.io/queue-name": "q"}}),
            ),
            "under Kueue",
        ),
        (
            sample("sidecar"),
            "mode changes spec.rayClusterSpec.headGroupSpec.template.spec.containers[1]",
        ),
    ] {
        render(&[job, sample("pool")]).expect(0, said);
    }
    let all_labels = json!({"items": [{"path": "labels", "fieldRef": {"fieldPath": "metadata.labels"}}]});
    let spread =
        json!({"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule", "matchLabelKeys": ["team"]});
    let pod = format!("{HEAD}/spec");
    for (pointer, reader) in [
        (&container, reads_label),
        (&pod, json!({"volumes": [{"name": "info", "downwardAPI": all_labels}]})),
        (&pod, json!({"topologySpreadConstraints": [spread]})),
    ] {
        let both_read_it = [labelled.clone(), sample("pool")].map(|it| with(it, pointer, reader.clone()));
        render(&both_read_it).expect(
            0,
            "differs in spec.rayClusterSpec.headGroupSpec.template.metadata.labels.team",
        );
    }
    let on_network = json!({"metadata": {"annotations": {"k8s.v1.cni.cncf.io/networks": "rdma"}}});
    render(&[job.clone(), sample("pool")].map(|it| with(it, HEAD, on_network.clone()))).expect(0, TAKES);
    let elsewhere = with(sample("pool"), "/metadata", json!({"namespace": "other"}));
    assert_eq!(render(&[job, elsewhere]).said, "");
}

#[test]
fn a_pool_serves_a_job_that_only_spells_its_cluster_differently() {
    let pod = format!("{HEAD}/spec");
    let container = format!("{pod}/containers/0");
    let variable = |fields| json!({"env": [with(json!({"name": "A"}), "", fields)]});
    let scratch = |size| json!({"volumes": [{"name": "scratch", "emptyDir": {"sizeLimit": size}}]});
    let overhead = |memory| json!({"overhead": {"memory": memory}});
    let spellings = [
        (&container, variable(json!({"value": ""})), variable(json!({}))),
        (&container, json!({"tty": false, "securityContext": {}}), json!({})),
        (&pod, scratch("1024Mi"), scratch("1Gi")),
        (&pod, overhead("1024Mi"), overhead("1Gi")),
    ];
    for (pointer, in_job, in_pool) in spellings {
        let job = with(sample("http"), pointer, in_job);
        let pool = with(sample("pool"), pointer, in_pool);
        render(&[job, pool]).expect(0, TAKES);
    }
}

#[test]
fn a_job_and_a_pool_are_compared_as_their_policies_leave_them() {
    let policy = sample("policies/defaults");
    render(&[sample("http"), sample("pool"), policy.clone()]).expect(0, TAKES);
    let only_jobs = with(
        policy,
        "/spec",
        json!({"objectSelector": {"matchLabels": {"kind": "job"}}}),
    );
    let job = with(sample("http"), "/metadata", json!({"labels": {"kind": "job"}}));
    render(&[job, sample("pool"), only_jobs]).expect(
        0,
        "differs in spec.rayClusterSpec.headGroupSpec.template.spec.containers[0].env",
    );
    let forbidden = with(
        sample("pool"),
        &format!("{HEAD}/spec/containers/0"),
        json!({"image": "rayproject/ray:latest"}),
    );
    render(&[forbidden, sample("policies/images")])
        .expect(1, "RayPolicy known-images: spec.rayClusterSpec.headGroupSpec");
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
fn pool_new_prints_the_pool_that_serves_a_job_or_says_why_none_would() {
    let job = with(
        sample("http"),
        "/metadata",
        json!({"namespace": "team", "labels": {"team": "a"}}),
    );
    let whole = pool_new(&job.to_string(), &["--replicas", "3"]).unwrap();
    assert_eq!(
        whole["metadata"],
        json!({"name": "http", "namespace": "team", "labels": {"team": "a"}})
    );
    assert_eq!(
        (
            &whole["spec"]["replicas"],
            &whole["spec"]["rayClusterSpec"]["workerGroupSpecs"][0]["replicas"]
        ),
        (&json!(3), &json!(1))
    );
    let as_windows_saves_it = format!(
        "\u{feff}---\r\n---\r\n{}",
        yaml::to_string(&job).unwrap().replace('\n', "\r\n")
    );
    assert_eq!(pool_new(&as_windows_saves_it, &["--replicas", "3"]).unwrap(), whole);

    let heads = pool_new(&job.to_string(), &["--head-only", "--name", "heads"]).unwrap();
    assert_eq!(
        heads["spec"]["rayClusterSpec"],
        sample("pool")["spec"]["rayClusterSpec"]
    );
    render(&[job.clone(), heads]).expect(0, TAKES);

    let selecting = with(
        job.clone(),
        "/spec",
        json!({"clusterSelector": {"ray.io/cluster": "a"}}),
    );
    for (manifest, flags, said) in [
        (
            sample("sidecar").to_string(),
            &[][..],
            "would take no cluster from a pool. The job's mode changes",
        ),
        (selecting.to_string(), &[], "has no cluster of its own"),
        (format!("{job}\n---\n{job}"), &[], "holds 2 RayJobs"),
        (
            job.to_string(),
            &["--replicas", "5000"],
            "spec.replicas: must be from 0 to 1000",
        ),
        (job.to_string(), &["--name", "Not a name"], "metadata.name: must be"),
    ] {
        let error = pool_new(&manifest, flags).unwrap_err();
        assert!(error.contains(said), "{error}");
    }
}
