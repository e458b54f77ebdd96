//! Which clusters ask for a token by default, as `rayprism render` shows.
#![allow(clippy::unwrap_used, reason = "a helper's panic fails its test")]

mod rendering;

use std::collections::BTreeSet;

use rendering::{Rendered, render, render_bytes};
use serde_json::{Value, json};

const KINDS: [&str; 4] = ["RayJob", "RayClusterPool", "RayService", "RayCluster"];

/// A cluster with a head and a worker, after a merge patch. `ray` is added to the container of both.
fn cluster(patch: Value, ray: Value) -> Value {
    let mut container = json!({"name": "ray", "image": "ray"});
    json_patch::merge(&mut container, &ray);
    let template = json!({"spec": {"containers": [container]}});
    let workers = json!([{"groupName": "g", "replicas": 1, "template": template}]);
    let mut spec = json!({"headGroupSpec": {"template": template}, "workerGroupSpecs": workers});
    json_patch::merge(&mut spec, &patch);
    spec
}

fn on_version(version: Option<&str>) -> Value {
    cluster(json!({"rayVersion": version}), json!({}))
}

fn workload(kind: &str, cluster: Value) -> Value {
    let (api_version, spec) = match kind {
        "RayJob" => ("ray.io/v1", json!({"entrypoint": "true", "rayClusterSpec": cluster})),
        "RayClusterPool" => (
            "rayprism.dev/v1alpha1",
            json!({"replicas": 1, "rayClusterSpec": cluster}),
        ),
        "RayService" => ("ray.io/v1", json!({"rayClusterConfig": cluster})),
        _ => ("ray.io/v1", cluster),
    };
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "w"}, "spec": spec})
}

fn sidecar_job(cluster: Value) -> Value {
    let mut job = workload("RayJob", cluster);
    job["spec"]["submissionMode"] = json!("SidecarMode");
    job
}

/// The API server refuses a RayCluster in which a container has two variables of one name.
#[track_caller]
fn assert_no_variable_repeats(container: &Value) {
    let variables = container["env"].as_array().unwrap();
    let names: BTreeSet<_> = variables.iter().map(|variable| variable["name"].as_str()).collect();
    assert_eq!(names.len(), variables.len(), "{container}");
}

impl Rendered {
    fn all(&self, kind: &str) -> Vec<&Value> {
        self.objects.iter().filter(|object| object["kind"] == kind).collect()
    }

    /// Every container that talks to Ray: the nodes', the autoscaler's and the submitter's.
    fn containers(&self) -> Vec<&Value> {
        let submitters = self.all("Job").into_iter().map(|job| &job["spec"]["template"]);
        let pods = self.all("Pod").into_iter().chain(submitters);
        pods.flat_map(|pod| pod["spec"]["containers"].as_array().unwrap())
            .collect()
    }

    #[track_caller]
    fn assert_mode(&self, mode: Option<&str>) {
        let secret = self
            .all("Secret")
            .pop()
            .map(|secret| secret["metadata"]["name"].clone());
        assert_eq!(secret.is_some(), mode == Some("token"), "{}", self.said);
        assert!(self.containers().len() >= 2, "{}", self.said);
        for container in self.containers() {
            assert_eq!(
                variable(container, "RAY_AUTH_MODE")["value"],
                json!(mode),
                "{container}"
            );
            assert_eq!(
                variable(container, "RAY_AUTH_TOKEN")["valueFrom"]["secretKeyRef"]["name"],
                json!(secret)
            );
        }
    }
}

fn variable<'a>(container: &'a Value, name: &str) -> &'a Value {
    container["env"]
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["name"] == name)
        .unwrap_or(&Value::Null)
}

#[test]
fn each_kind_of_workload_gets_a_token_if_its_ray_may_check_one() {
    for (version, mode) in [
        (Some("2.52.0"), Some("token")),
        (None, Some("token")),
        (Some("2.51.1"), None),
    ] {
        let spec = cluster(
            json!({"rayVersion": version, "enableInTreeAutoscaling": true}),
            json!({}),
        );
        for kind in KINDS {
            render(&[workload(kind, spec.clone())]).expect(0, "").assert_mode(mode);
        }
        render(&[sidecar_job(spec)]).expect(0, "").assert_mode(mode);
    }
}

#[test]
fn the_default_changes_no_spec_and_so_no_hash() {
    let manifest = workload("RayService", on_version(Some("2.55.0"))).to_string();
    let [with, without] =
        ["token", "disabled"].map(|mode| render_bytes(manifest.as_bytes(), &["--default-auth", mode]));
    assert_eq!(with.all("RayCluster"), without.all("RayCluster"));
    let hash = |rendered: &Rendered| {
        rendered.all("Pod")[0]["metadata"]["annotations"]["ray.io/upgrade-strategy-recreate-hash"].clone()
    };
    assert!(hash(&with).is_string());
    assert_eq!(hash(&with), hash(&without));
}

#[test]
fn a_spec_opts_one_cluster_out_and_the_flag_all_that_have_not_asked_for_a_token() {
    let with_flag = |manifest: Value| render_bytes(manifest.to_string().as_bytes(), &["--default-auth=disabled"]);
    // The newest Ray does not start unless it is told.
    for (version, mode) in [
        (Some("2.55.0"), None),
        (Some("2.61.0"), Some("disabled")),
        (None, Some("disabled")),
    ] {
        let declined = cluster(
            json!({"rayVersion": version, "authOptions": {"mode": "disabled"}}),
            json!({}),
        );
        render(&[workload("RayJob", declined)]).assert_mode(mode);
        for kind in KINDS {
            with_flag(workload(kind, on_version(version))).assert_mode(mode);
        }
    }
    let asked = cluster(
        json!({"rayVersion": "2.55.0", "authOptions": {"mode": "token"}}),
        json!({}),
    );
    with_flag(workload("RayJob", asked)).assert_mode(Some("token"));
}

#[test]
fn a_head_with_env_from_gets_a_token_that_its_own_sources_can_override() {
    let own = json!({"secretRef": {"name": "cloud"}});
    let rendered = render(&[workload("RayJob", cluster(json!({}), json!({"envFrom": [own]})))]);
    let secret = rendered.all("Secret")[0];
    let (name, data) = (&secret["metadata"]["name"], &secret["stringData"]);
    assert_eq!(data["RAY_AUTH_MODE"], "token");
    assert_eq!(data["RAY_AUTH_TOKEN"], data["auth_token"]);

    let [head, worker, submitter] = rendered.containers()[..] else {
        panic!("{}", rendered.said)
    };
    for node in [head, worker] {
        assert_eq!(node["envFrom"], json!([{"secretRef": {"name": name}}, own]));
        assert_eq!(variable(node, "RAY_AUTH_TOKEN"), &Value::Null);
    }
    let source = |it: &str| &variable(submitter, it)["valueFrom"]["secretKeyRef"]["name"];
    assert_eq!(source("RAY_AUTH_TOKEN"), "cloud");
    assert_eq!(source("RAYPRISM_AUTH_000_RAY_AUTH_TOKEN"), name);
}

#[test]
fn a_sidecar_with_its_own_command_gets_the_token_without_a_repeated_variable() {
    let mut job = sidecar_job(cluster(
        json!({}),
        json!({"envFrom": [{"secretRef": {"name": "cloud"}}]}),
    ));
    job["spec"]["submitterPodTemplate"] = json!({"spec": {"containers": [{"name": "mine", "command": ["submit"]}]}});
    let rendered = render(&[job]).expect(0, "");
    let sidecar = &rendered.all("RayCluster")[0]["spec"]["headGroupSpec"]["template"]["spec"]["containers"][1];
    assert_no_variable_repeats(sidecar);
    let tokens = sidecar["env"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| it["name"] == "RAY_AUTH_TOKEN");
    assert_eq!(
        Vec::from_iter(tokens.map(|it| &it["valueFrom"]["secretKeyRef"]["name"])),
        ["cloud"]
    );
    assert_eq!(
        sidecar["envFrom"],
        json!([{"secretRef": {"name": rendered.all("Secret")[0]["metadata"]["name"]}}])
    );
}

#[test]
fn a_sidecar_with_its_own_command_gets_the_heads_sources_if_several_may_have_the_token() {
    let heads = [
        json!({"secretRef": {"name": "a"}}),
        json!({"configMapRef": {"name": "b"}}),
    ];
    let own = json!({"configMapRef": {"name": "mine"}});
    // The older Ray gets no generated token.
    for version in ["2.9.0", "2.55.0"] {
        let mut job = sidecar_job(cluster(json!({"rayVersion": version}), json!({"envFrom": heads})));
        let container = json!({"name": "mine", "command": ["submit"], "envFrom": [own]});
        job["spec"]["submitterPodTemplate"] = json!({"spec": {"containers": [container]}});
        let rendered = render(&[job]).expect(0, "");
        let sidecar = &rendered.all("RayCluster")[0]["spec"]["headGroupSpec"]["template"]["spec"]["containers"][1];

        let secrets = rendered.all("Secret");
        let generated = secrets
            .iter()
            .map(|secret| json!({"secretRef": {"name": secret["metadata"]["name"]}}));
        let expected: Value = generated.chain(heads.clone()).chain([own.clone()]).collect();
        assert_eq!(sidecar["envFrom"], expected, "{version}");
        assert_no_variable_repeats(sidecar);
        assert!(!sidecar["env"].to_string().contains("RAY_AUTH_TOKEN"), "{sidecar}");
    }
}

#[test]
fn only_a_pools_cluster_that_may_be_open_gets_a_network_policy() {
    let policies = |kind, version| {
        render(&[workload(kind, on_version(version))])
            .all("NetworkPolicy")
            .len()
    };
    assert_eq!(
        [Some("2.9.0"), None, Some("2.52.0")].map(|version| policies("RayClusterPool", version)),
        [1, 1, 0]
    );
    assert_eq!(KINDS.map(|kind| policies(kind, Some("2.9.0"))), [0, 1, 0, 0]);

    let rendered = render(&[workload("RayClusterPool", on_version(Some("2.9.0")))]);
    let name = &rendered.all("RayCluster")[0]["metadata"]["name"];
    let operator = |labels| {
        let namespace = json!({"matchLabels": {"kubernetes.io/metadata.name": "rayprism"}});
        json!({"namespaceSelector": namespace, "podSelector": {"matchLabels": labels}})
    };
    let expected = json!({
        "podSelector": {"matchLabels": {"ray.io/cluster": name, "rayprism.dev/pool": "w"}},
        "policyTypes": ["Ingress"],
        "ingress": [{"from": [
            {"podSelector": {"matchLabels": {"ray.io/cluster": name}}},
            operator(json!({"app.kubernetes.io/name": "rayprism"})),
            operator(json!({"app.kubernetes.io/component": "kuberay-operator"})),
        ]}],
    });
    assert_eq!(rendered.all("NetworkPolicy")[0]["spec"], expected);
}

#[test]
fn a_sidecar_has_the_auth_settings_that_a_policy_gives_its_head() {
    let policy = |variables: Value| {
        let spec = json!({"source": {"builtin": "Defaults"}, "config": {"env": variables}});
        json!({"apiVersion": "rayprism.dev/v1alpha1", "kind": "RayPolicy", "metadata": {"name": "p"}, "spec": spec})
    };
    let job = sidecar_job(on_version(Some("2.55.0")));
    let disabled = policy(json!([{"name": "RAY_AUTH_MODE", "value": "disabled"}]));
    render(&[job.clone(), disabled])
        .expect(0, "")
        .assert_mode(Some("disabled"));

    let shared = policy(json!([{"name": "RAY_AUTH_MODE", "value": "token"}, {"name": "RAY_AUTH_TOKEN", "value": "t"}]));
    let rendered = render(&[job, shared]).expect(0, "");
    assert!(rendered.all("Secret").is_empty());
    for container in rendered.containers() {
        assert_eq!(
            variable(container, "RAY_AUTH_TOKEN"),
            &json!({"name": "RAY_AUTH_TOKEN", "value": "t"})
        );
    }
}

#[test]
fn the_token_leaves_its_name_to_a_secret_that_the_spec_reads_for_something_else() {
    for (key, has_clusters_name) in [("password", false), ("auth_token", true)] {
        let read = json!({"env": [{"name": "MINE", "valueFrom": {"secretKeyRef": {"name": "w", "key": key}}}]});
        let rendered = render(&[workload("RayCluster", cluster(json!({}), read))]).expect(0, "");
        rendered.assert_mode(Some("token"));
        assert_eq!(
            rendered.all("Secret")[0]["metadata"]["name"] == "w",
            has_clusters_name,
            "{key}"
        );
    }
}
