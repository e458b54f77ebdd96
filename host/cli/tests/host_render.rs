//! Tests `rayprism render`, and through it validation and the making of Pods.
#![allow(clippy::unwrap_used, reason = "a helper's panic fails its test")]

use std::collections::BTreeSet;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Output};

use serde_json::{Value, json};
use tempfile::NamedTempFile;

fn run_render(manifest: &[u8], flags: &[&str]) -> Output {
    let mut file = tempfile::Builder::new().suffix("-manifest.yaml").tempfile().unwrap();
    file.write_all(manifest).unwrap();
    Command::new(env!("CARGO_BIN_EXE_rayprism"))
        .args(["render", "-o", "json"])
        .arg(file.path())
        .args(flags)
        .output()
        .unwrap()
}

fn warnings(manifest: &Value) -> String {
    String::from_utf8(run_render(manifest.to_string().as_bytes(), &[]).stderr).unwrap()
}

/// Returns the objects that are printed, or else the standard error.
fn render_bytes(manifest: &[u8], flags: &[&str]) -> Result<Vec<Value>, String> {
    let output = run_render(manifest, flags);
    match output.status.code() {
        Some(0) => {
            let list: Value = serde_json::from_slice(&output.stdout).unwrap();
            Ok(list["items"].as_array().unwrap().clone())
        }
        Some(1) => Err(String::from_utf8(output.stderr).unwrap()),
        _ => panic!("{output:?}"),
    }
}

fn render(manifest: &Value, flags: &[&str]) -> Vec<Value> {
    render_bytes(manifest.to_string().as_bytes(), flags).unwrap()
}

/// Returns a job with a head and two workers, with the values of `changes` set at their dotted paths. In a path, `C`,
/// `H` and `W` stand for the cluster, the head and the worker group.
fn job(changes: Value) -> Value {
    let container = json!({"name": "ray", "image": "ray", "resources": {"limits": {"cpu": "500m", "memory": "1Gi"}}});
    let template = json!({"spec": {"containers": [container]}});
    let mut job = json!({
        "apiVersion": "ray.io/v1",
        "kind": "RayJob",
        "metadata": {"name": "j"},
        "spec": {"rayClusterSpec": {
            "rayVersion": "2.55.0",
            "headGroupSpec": {"template": template},
            "workerGroupSpecs": [{"groupName": "g", "replicas": 2, "template": template}],
        }},
    });
    for (path, value) in changes.as_object().unwrap() {
        let path = path
            .replacen("H.", "C.headGroupSpec.", 1)
            .replacen("W.", "C.workerGroupSpecs.0.", 1)
            .replacen("C.", "spec.rayClusterSpec.", 1);
        let mut field = &mut job;
        for step in path.split('.') {
            field = match step.parse::<usize>() {
                Ok(index) => &mut field[index],
                Err(_) => &mut field[step],
            };
        }
        *field = value.clone();
    }
    job
}

/// Writes a KubeRay Configuration file with these lines of YAML.
fn config_file(settings: &str) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    write!(
        file,
        "apiVersion: config.ray.io/v1alpha1\nkind: Configuration\n{settings}"
    )
    .unwrap();
    file
}

fn kinds(objects: &[Value]) -> Vec<&str> {
    objects.iter().map(|object| object["kind"].as_str().unwrap()).collect()
}

fn first<'a>(objects: &'a [Value], kind: &str) -> &'a Value {
    objects.iter().find(|object| object["kind"] == kind).unwrap()
}

/// Returns the first Pod of that node type, which is `head` or `worker`.
fn pod<'a>(objects: &'a [Value], node_type: &str) -> &'a Value {
    objects
        .iter()
        .find(|object| object["kind"] == "Pod" && object["metadata"]["labels"]["ray.io/node-type"] == node_type)
        .unwrap()
}

fn submitter_template(objects: &[Value]) -> &Value {
    &first(objects, "Job")["spec"]["template"]
}

/// Returns a variable of the first container of a Pod or a template.
fn variable<'a>(pod: &'a Value, name: &str) -> &'a Value {
    let variables = pod["spec"]["containers"][0]["env"].as_array().unwrap();
    variables.iter().find(|variable| variable["name"] == name).unwrap()
}

fn ports(service: &Value) -> Vec<&Value> {
    let ports = service["spec"]["ports"].as_array().unwrap();
    ports.iter().map(|port| &port["port"]).collect()
}

/// Returns the script that starts Ray on a worker of [`job`].
fn worker_start(changes: Value) -> String {
    let objects = render(&job(changes), &[]);
    let script = &pod(&objects, "worker")["spec"]["containers"][0]["args"][0];
    script.as_str().unwrap().to_owned()
}

#[test]
fn a_plan_can_ask_for_a_head_that_runs_once() {
    let rogue = rayprism_runtime::harness::workspace_component("rogue-mode");
    let runs_once = |action: &str| {
        let job = job(json!({"spec.submissionMode": "RogueMode", "metadata.annotations": {"rogue/do": action}}));
        let cluster = render(&job, &["--module", rogue.to_str().unwrap()]).remove(0);
        cluster["metadata"]["annotations"]["rayprism.dev/head-runs-once"].clone()
    };
    assert_eq!(runs_once("run-head-once"), "true");
    assert_eq!(runs_once("nothing"), Value::Null);
}

#[test]
fn each_mode_leads_to_its_own_objects() {
    let cluster = ["RayCluster", "Secret", "Service", "Pod", "Pod", "Pod"];
    for (mode, more) in [
        ("K8sJobMode", &["Job", "Service"][..]),
        ("HTTPMode", &["Service"]),
        ("InteractiveMode", &[]),
        ("SidecarMode", &[]),
    ] {
        assert_eq!(
            kinds(&render(&job(json!({"spec.submissionMode": mode})), &[])),
            [&cluster, more].concat(),
            "{mode}"
        );
    }
    let selecting = job(json!({"spec.rayClusterSpec": null, "spec.clusterSelector": {"ray.io/cluster": "shared"}}));
    assert_eq!(kinds(&render(&selecting, &[])), ["Job"]);
}

#[test]
fn a_manifest_renders_the_same_however_it_was_saved() {
    let plain = std::fs::read_to_string("../../samples/sidecar.yaml")
        .unwrap()
        .replace("cpu: 200m", "cpu: \"1\"");
    let as_json = rayprism_api::yaml::documents(&plain).unwrap().remove(0);
    let other = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: x}\n";
    let utf_16: Vec<u8> = format!("\u{feff}{plain}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let anchored = plain
        .replacen("image: ", "image: &image ", 1)
        .replace("  image: rayproject/ray:2.55.0", "  image: *image");
    let variants = [
        format!("\u{feff}{}", plain.replace('\n', "\r\n")),
        format!("---\n{other}---\n{plain}---\n"),
        json!({"apiVersion": "v1", "kind": "List", "items": [as_json]}).to_string(),
        plain.replace("cpu: \"1\"", "cpu: 1"),
        anchored,
    ];
    let expected = render_bytes(plain.as_bytes(), &[]).unwrap();
    for variant in variants.iter().map(String::as_bytes).chain([&utf_16[..]]) {
        assert_eq!(
            render_bytes(variant, &[]).as_ref(),
            Ok(&expected),
            "{}",
            String::from_utf8_lossy(variant)
        );
    }
}

#[test]
fn bad_input_names_the_file_the_field_and_the_cause() {
    let rule = |policy, ttl| json!({"policy": policy, "condition": {"jobStatus": "FAILED", "ttlSeconds": ttl}});
    let selector = json!({"ray.io/cluster": "c"});
    let pair = |policy| json!({"onSuccess": {"policy": policy}, "onFailure": {"policy": policy}});
    let aliases = format!(
        "a: &a [{}]\nb: [{}]\n#{}",
        "{k: v},".repeat(1000),
        "*a,".repeat(150),
        "x".repeat(100_000)
    );
    for (changes, expected) in [
        (json!({"apiVersion": "ray.io/v2"}), "apiVersion: must be ray.io/v1"),
        (
            json!({"metadata.name": "x".repeat(64)}),
            "metadata.name: has 64 characters, and may have 63",
        ),
        (json!({"metadata.name": "First"}), "metadata.name: must be lower-case"),
        (
            json!({"metadata.annotations": {"rayprism.dev/saveLogs": "no"}}),
            "saveLogs: must be true or false",
        ),
        (
            json!({"metadata.annotations": {"rayprism.dev/failFastSeconds": "5m"}}),
            "failFastSeconds: must be a positive",
        ),
        (
            json!({"metadata.annotations": {"rayprism.dev/startWhen": "head"}}),
            "must be AllWorkers, MinWorkers or Head",
        ),
        (
            json!({"metadata.annotations": {"rayprism.dev/waitForJobIdSeconds": "0"}}),
            "waitForJobIdSeconds: must be a positive",
        ),
        (
            json!({"W.groupName": "GPU_Group.1"}),
            "groupName: becomes part of its Pods' names",
        ),
        (
            json!({"spec.runtimeEnvYAML": aliases}),
            "more than 50000 keys and values",
        ),
        (
            json!({"spec.runtimeEnvYAML": json!({"a": vec![json!({"b": 1}); 20_000]}).to_string()}),
            "more than 50000 keys",
        ),
        (json!({"spec.entrypiont": "x"}), "spec.entrypiont: unknown field"),
        (
            json!({"W.replicas": "two"}),
            "workerGroupSpecs[0].replicas: invalid type",
        ),
        (json!({"W.replicas": 2_000_000_000}), "asks for 2000000000 worker Pods"),
        (
            json!({"W.minReplicas": 3, "W.maxReplicas": 2}),
            "minReplicas: is above maxReplicas",
        ),
        (
            json!({"W.template.spec.containers.0.resources.limits.memory": "1GB"}),
            "limits.memory: \"1GB\" is not a quantity",
        ),
        (
            json!({"W.resources": {"CPU": "1"}, "W.rayStartParams": {"num-cpus": "1"}}),
            "rayStartParams.num-cpus: cannot be used",
        ),
        (
            json!({"W.idleTimeoutSeconds": 5}),
            "idleTimeoutSeconds: needs autoscaler v2",
        ),
        (
            json!({"H.template.spec.containers": []}),
            "containers: needs a container",
        ),
        (
            json!({"C.tlsOptions": {"enabled": false}}),
            "tlsOptions: is not supported",
        ),
        (
            json!({"C.gcsFaultToleranceOptions": {"backend": "rocksdb"}}),
            "backend: is not supported",
        ),
        (
            json!({"C.rayVersion": "2.51.0", "C.authOptions": {"mode": "token"}}),
            "token needs rayVersion 2.52",
        ),
        (
            json!({"C.authOptions": {"mode": "token", "enableK8sTokenAuth": true}}),
            "cannot be used in a RayJob",
        ),
        (json!({"spec.rayClusterSpec": null}), "spec.rayClusterSpec: is needed"),
        (
            json!({"spec.clusterSelector": {"name": "c"}}),
            "clusterSelector: needs a cluster's name",
        ),
        (
            json!({"spec.submissionMode": "Nope"}),
            "there is no mode Nope; the modes are HTTPMode,",
        ),
        (
            json!({"spec.submissionMode": "SidecarMode", "spec.clusterSelector": selector}),
            "spec.clusterSelector: cannot be used",
        ),
        (json!({"spec.jobId": "a%20b"}), "spec.jobId: holds '%'"),
        (json!({"spec.jobId": "x".repeat(201)}), "spec.jobId: has 201 bytes"),
        (
            json!({"spec.runtimeEnvYAML": "env_vars:\r\n  PORT: 80\r\n"}),
            "spec.runtimeEnvYAML: env_vars.PORT is a number, and",
        ),
        (
            json!({"spec.runtimeEnvYAML": "env_vars: {DEBUG: yes}"}),
            "env_vars.DEBUG is a boolean, and",
        ),
        (json!({"spec.runtimeEnvYAML": "just text"}), "must be one YAML mapping"),
        (
            json!({"spec.entrypointResources": "{TPU: 1}"}),
            "spec.entrypointResources: must be a JSON object",
        ),
        (
            json!({"spec.activeDeadlineSeconds": 0}),
            "activeDeadlineSeconds: must be positive",
        ),
        (json!({"spec.backoffLimit": -1}), "backoffLimit: must not be negative"),
        (json!({"spec.suspend": true}), "suspend: needs shutdownAfterJobFinishes"),
        (
            json!({"spec.suspend": true, "spec.managedBy": "ray.io/kuberay-operator"}),
            "suspend: needs shutdownAfterJobFinishes",
        ),
        (
            json!({"spec.ttlSecondsAfterFinished": 1}),
            "ttlSecondsAfterFinished: needs shutdownAfterJobFinishes",
        ),
        (
            json!({"spec.deletionStrategy": {"onSuccess": {"policy": "DeleteSelf"}}}),
            "onFailure: needs a policy",
        ),
        (
            json!({"spec.deletionStrategy": pair("DeleteCluster"), "spec.clusterSelector": selector}),
            "cannot be used with clusterSelector",
        ),
        (
            json!({"spec.deletionStrategy": pair("DeleteWorkers"), "C.enableInTreeAutoscaling": true}),
            "cannot be used with autoscaling",
        ),
        (
            json!({"spec.deletionStrategy.deletionRules": [rule("DeleteSelf", 1), rule("DeleteSelf", 2)]}),
            "appears twice",
        ),
        (
            json!({"spec.deletionStrategy.deletionRules": [rule("DeleteSelf", 1), rule("DeleteCluster", 2)]}),
            "must not fall",
        ),
    ] {
        let error = render_bytes(job(changes).to_string().as_bytes(), &[]).expect_err(expected);
        assert!(
            error.contains("-manifest.yaml: RayJob ") && error.contains(expected),
            "expected {expected:?} in: {error}"
        );
    }
    assert!(render_bytes(b"a: [", &[]).unwrap_err().contains("invalid YAML"));
    assert!(
        render_bytes(b"# nothing\n---\n", &[])
            .unwrap_err()
            .contains("-manifest.yaml: it is empty")
    );
    let misspelt = render_bytes(job(json!({"kind": "Rayjob"})).to_string().as_bytes(), &[]).unwrap_err();
    assert!(
        misspelt.contains("kind: must be one of RayJob, RayCluster"),
        "{misspelt}"
    );
    render(&job(json!({"W.groupName": "GPU.1"})), &[]);
}

#[test]
fn every_pod_and_replica_of_a_wide_cluster_has_a_name_of_its_own() {
    let distinct = |objects: &[Value], pointer: &str| {
        let pods = objects.iter().filter(|object| object["kind"] == "Pod");
        BTreeSet::from_iter(pods.filter_map(|pod| pod.pointer(pointer)?.as_str())).len()
    };
    let wide = render(&job(json!({"W.replicas": 5000, "W.numOfHosts": 2})), &[]);
    assert_eq!(distinct(&wide, "/metadata/name"), 10_001);
    assert_eq!(
        distinct(&wide, "/metadata/labels/ray.io~1worker-group-replica-name"),
        5000
    );
    // Without the gate no Pod has an index, so each pass counts from 0 again.
    let unindexed = render(
        &job(json!({"W.replicas": 600})),
        &["--feature-gates=RayMultiHostIndexing=false"],
    );
    assert_eq!(distinct(&unindexed, "/metadata/name"), 601);
}

#[test]
fn a_submitter_is_sent_to_the_port_that_the_dashboard_was_moved_to() {
    let objects = render(&job(json!({"H.rayStartParams": {"dashboard-port": "9000"}})), &[]);
    assert!(
        first(&objects, "Job")
            .to_string()
            .contains("-head-svc.default.svc.cluster.local:9000")
    );
}

#[test]
fn ray_start_gets_the_nodes_resources() {
    let limits = |limits| json!({"W.template.spec.containers.0.resources.limits": limits});
    for (changes, expected) in [
        (
            json!({}),
            " --memory=1073741824  --metrics-export-port=8080  --num-cpus=1 ",
        ),
        (limits(json!({"nvidia.com/mig-1g.5gb": 2})), " --num-gpus=2 "),
        (limits(json!({"google.com/tpu": 4})), r#" --resources='{"TPU":4}' "#),
        (
            json!({"W.resources": {"CPU": "1500m", "it's": "0.5"}}),
            r#" --num-cpus=2  --resources='{"it'\''s":0.5}' "#,
        ),
        (json!({"W.labels": {"b": "2", "a": "1"}}), " --labels=a=1,b=2 "),
        (
            json!({"W.rayStartParams": {"log-color": "false", "verbose": "True"}}),
            " --log-color=false ",
        ),
        (
            json!({"W.template.spec.containers.0.command": ["source", "env"]}),
            " source  env  && ulimit -n ",
        ),
        (
            json!({
                "W.rayStartParams.resources": r#""{\"a\": 1}""#,
                "W.template.spec.containers.0.resources.limits": {"google.com/tpu": 4},
            }),
            r#" --resources='{"TPU":4,"a":1}' "#,
        ),
    ] {
        let start = worker_start(changes);
        assert!(start.contains(expected), "expected {expected:?} in {start:?}");
    }
    assert_eq!(
        worker_start(json!({"W.template.spec.containers.0.args": ["ray start --block"]})),
        "ray start --block"
    );
}

#[test]
fn ray_2_61_gets_a_token_unless_the_spec_or_the_head_has_decided() {
    struct Case {
        changes: Value,
        creates_secret: bool,
        /// The submitter's `RAY_AUTH_MODE`.
        auth_mode: Value,
    }
    let from_secret = json!({"secretKeyRef": {"name": "auth", "key": "RAY_AUTH_MODE", "optional": true}});
    let cases = [
        Case {
            changes: json!({}),
            creates_secret: true,
            auth_mode: json!({"value": "token"}),
        },
        Case {
            changes: json!({"C.authOptions.mode": "disabled"}),
            creates_secret: false,
            auth_mode: json!({"value": "disabled"}),
        },
        Case {
            changes: json!({"H.template.spec.containers.0.env": [{"name": "RAY_AUTH_MODE", "value": "own"}]}),
            creates_secret: false,
            auth_mode: json!({"value": "own"}),
        },
        Case {
            changes: json!({"H.template.spec.containers.0.envFrom": [{"secretRef": {"name": "auth"}}]}),
            creates_secret: true,
            auth_mode: json!({"valueFrom": from_secret}),
        },
    ];
    for mut case in cases {
        case.changes["C.rayVersion"] = json!("2.61.0");
        let objects = render(&job(case.changes), &[]);
        assert_eq!(kinds(&objects).contains(&"Secret"), case.creates_secret);

        let submitter = submitter_template(&objects);
        assert_eq!(submitter["spec"]["containers"][0]["envFrom"], Value::Null);
        let auth_mode = variable(submitter, "RAY_AUTH_MODE");
        assert_eq!(auth_mode["value"], case.auth_mode["value"]);
        assert_eq!(auth_mode["valueFrom"], case.auth_mode["valueFrom"]);
    }
}

#[test]
fn the_operators_own_auth_setting_wins_over_an_implied_token() {
    let config = config_file("defaultContainerEnvs: [{name: RAY_AUTH_MODE, value: disabled}]");
    for (auth_options, mode) in [(json!({}), "disabled"), (json!({"mode": "token"}), "token")] {
        let job = job(json!({"C.rayVersion": "2.61.0", "C.authOptions": auth_options}));
        let objects = render(&job, &["--config", config.path().to_str().unwrap()]);
        for pod in [pod(&objects, "head"), submitter_template(&objects)] {
            assert_eq!(variable(pod, "RAY_AUTH_MODE")["value"], mode);
        }
        assert_eq!(kinds(&objects).contains(&"Secret"), mode == "token");
    }
}

/// Runs a container's script in bash, after `preamble`, which stands in for the programs that it calls.
fn run_script(container: &Value, preamble: &str) -> String {
    let script = format!("{preamble}\n{}", container["args"][0].as_str().unwrap());
    let mut bash = Command::new("bash");
    bash.args(["-c", &script]);
    for variable in container["env"].as_array().unwrap() {
        if let Some(value) = variable["value"].as_str() {
            bash.env(variable["name"].as_str().unwrap(), value);
        }
    }
    String::from_utf8(bash.output().unwrap().stdout).unwrap()
}

#[test]
fn json_in_a_start_parameter_reaches_ray_as_one_word_however_it_is_quoted_and_launched() {
    let resources = json!({"a disk": 1, "licence": 4});
    let plain = r#"{"a disk": 1, "licence": 4}"#;
    for value in [plain.to_owned(), format!("'{plain}'"), json!(plain).to_string()] {
        for script in [
            None,
            Some("true; $KUBERAY_GEN_RAY_START_CMD"),
            Some(r#"eval "$KUBERAY_GEN_RAY_START_CMD""#),
        ] {
            let mut changes = json!({"W.rayStartParams.resources": value});
            if let Some(script) = script {
                changes["W.template.metadata.annotations"] = json!({"ray.io/overwrite-container-cmd": "true"});
                changes["W.template.spec.containers.0.args"] = json!([script]);
            }
            let job = job(changes);
            let objects = render(&job, &[]);
            let print_arguments = r#"ray() { printf '%s\n' "$@"; }"#;
            let words = run_script(&pod(&objects, "worker")["spec"]["containers"][0], print_arguments);
            let given = words
                .lines()
                .find_map(|word| serde_json::from_str::<Value>(word.strip_prefix("--resources=")?).ok());
            assert_eq!(given.as_ref(), Some(&resources), "{value} by {script:?}");
            assert_eq!(warnings(&job), "", "{value} by {script:?}");
        }
    }
}

#[test]
fn another_start_parameter_that_would_be_split_is_named_in_a_warning() {
    let spaced = warnings(&job(json!({"W.rayStartParams.temp-dir": "/my files"})));
    assert!(
        spaced.contains("rayStartParams.temp-dir of group g has spaces and no quotes"),
        "{spaced}"
    );
    assert_eq!(warnings(&job(json!({"W.rayStartParams.temp-dir": "'/my files'"}))), "");
    let bare = warnings(&job(json!({
        "metadata.annotations": {"ray.io/overwrite-container-cmd": "true"},
        "W.rayStartParams.temp-dir": "'/my files'",
        "W.template.spec.containers.0.args": ["$KUBERAY_GEN_RAY_START_CMD"],
    })));
    assert!(
        bare.contains("rayStartParams.temp-dir of group g") && bare.contains("need eval"),
        "{bare}"
    );
}

#[test]
fn a_worker_tries_the_head_less_often_the_longer_it_waits() {
    let objects = render(&job(json!({})), &[]);
    let stand_ins = r#"timeout() { ((SECONDS >= 100)); }; sleep() { echo "$1"; SECONDS=$((SECONDS + 10)); }"#;
    let printed = run_script(&pod(&objects, "worker")["spec"]["initContainers"][0], stand_ins);
    let pauses: Vec<f64> = printed.lines().filter_map(|line| line.parse().ok()).collect();
    assert_eq!(pauses, [0.25, 1.25, 2.25, 3.25, 4.25, 5.25, 5.25, 5.25, 5.25, 5.25]);
}

#[test]
fn the_head_service_has_the_ports_that_workers_and_the_submitter_are_sent_to() {
    let only_serve = json!([{"name": "serve", "containerPort": 8000}]);
    let mut job = job(json!({"H.template.spec.containers.0.ports": only_serve, "H.rayStartParams.port": "6380"}));
    for service in render(&job, &[]).iter().filter(|object| object["kind"] == "Service") {
        assert_eq!(ports(service), [8080, 8000, 8265, 6380]);
    }
    assert_eq!(warnings(&job), "");

    job["spec"]["rayClusterSpec"]["headGroupSpec"]["serviceType"] = json!("LoadBalancer");
    let objects = render(&job, &[]);
    for service in objects.iter().filter(|object| object["kind"] == "Service") {
        if service["spec"]["type"] == "LoadBalancer" {
            assert_eq!(ports(service), [8080, 8000]);
        } else {
            assert_eq!(ports(service), [8080, 8000, 8265, 6380]);
        }
    }
    let private_host = "-priv-svc.default.svc.cluster.local";
    let worker = pod(&objects, "worker").to_string();
    assert!(worker.contains(&format!("{private_host}:6380")));
    let submitter = first(&objects, "Job").to_string();
    assert!(submitter.contains(&format!("{private_host}:8265")));
}

#[test]
fn volcano_gets_one_group_that_counts_the_submitters_resources_but_not_the_submitter() {
    let objects = render(
        &job(json!({"metadata.labels": {"volcano.sh/queue-name": "q"}})),
        &["--batch-scheduler=volcano"],
    );
    let group = first(&objects, "PodGroup");
    assert_eq!(
        group["spec"],
        json!({"minMember": 3, "minResources": {"cpu": "2", "memory": "3272Mi"}, "queue": "q"})
    );
    assert_eq!(kinds(&objects)[..2], ["PodGroup", "RayCluster"]);
    for pod in [pod(&objects, "worker"), submitter_template(&objects)] {
        assert_eq!(
            pod["metadata"]["annotations"]["scheduling.k8s.io/group-name"],
            group["metadata"]["name"]
        );
        assert_eq!(pod["spec"]["schedulerName"], "volcano");
        assert_eq!(pod["metadata"]["labels"]["volcano.sh/queue-name"], "q");
    }
}

#[test]
fn the_other_schedulers_get_their_labels_or_refuse_the_job() {
    let labels = json!({"ray.io/gang-scheduling-enabled": "", "kai.scheduler/queue": "q"});
    let ganged = job(json!({"metadata.labels": labels, "W.minReplicas": 1}));
    let objects = render(&ganged, &["--batch-scheduler=yunikorn"]);
    let annotation = &pod(&objects, "head")["metadata"]["annotations"]["yunikorn.apache.org/task-groups"];
    let groups: Vec<Value> = serde_json::from_str(annotation.as_str().unwrap()).unwrap();
    let members: Value = groups
        .iter()
        .map(|group| json!([group["name"], group["minMember"]]))
        .collect();
    assert_eq!(members, json!([["headgroup", 1], ["g", 1], ["submittergroup", 1]]));

    let error_with = |flag| render_bytes(ganged.to_string().as_bytes(), &[flag]).unwrap_err();
    assert!(error_with("--batch-scheduler=kai-scheduler").contains("KAI"));
    assert!(error_with("--batch-scheduler=scheduler-plugins").contains("RayJobs"));

    let cluster = json!({
        "apiVersion": "ray.io/v1",
        "kind": "RayCluster",
        "metadata": ganged["metadata"],
        "spec": ganged["spec"]["rayClusterSpec"],
    });
    let objects = render(&cluster, &["--batch-scheduler=kai-scheduler"]);
    assert_eq!(first(&objects, "Pod")["metadata"]["labels"]["kai.scheduler/queue"], "q");
    let objects = render(&cluster, &["--batch-scheduler=scheduler-plugins"]);
    assert_eq!(first(&objects, "PodGroup")["spec"]["minMember"], 3);
}

#[test]
fn kuberays_config_file_and_gates_have_their_effect() {
    let config = config_file("defaultPodLabels: {team: a}\nworkerSidecarContainers: [{name: shipper}]");
    let flags = [
        "--config",
        config.path().to_str().unwrap(),
        "--feature-gates=RayMultiHostIndexing=false,RayCronJob=false",
    ];
    let objects = render(&job(json!({})), &flags);
    let worker = pod(&objects, "worker");
    assert_eq!(worker["metadata"]["labels"]["team"], "a");
    assert!(worker["metadata"]["labels"]["ray.io/worker-group-replica-index"].is_null());
    assert_eq!(worker["spec"]["containers"][1]["name"], "shipper");

    let error = render_bytes(b"", &["--feature-gates=RayClusterMTLS=true"]).unwrap_err();
    assert!(error.contains("RayClusterMTLS is not supported"), "{error}");
}

#[test]
fn each_of_kuberays_samples_renders_or_is_refused_for_an_unsupported_field() {
    let folder = Path::new("../../../shared/kuberay-v1.7.0/samples");
    let Ok(files) = std::fs::read_dir(folder) else {
        // The test harness would swallow the output of `eprintln!`.
        _ = writeln!(std::io::stderr(), "NOT RENDERED: {} is absent", folder.display());
        return;
    };
    for path in files.map(|file| file.unwrap().path()) {
        match render_bytes(&std::fs::read(&path).unwrap(), &[]) {
            Ok(objects) => assert!(!objects.is_empty(), "{}", path.display()),
            Err(error) => assert!(
                error.contains("is not supported by Rayprism"),
                "{}: {error}",
                path.display()
            ),
        }
    }
}
