//! The operator as the chart installs it: in a Pod, under its own rights.

use std::fs;
use std::path::PathBuf;
use std::sync::Once;

use rayprism_api::object::Kind;
use serde_json::{Value, json};

use crate::lab::{Lab, assert_contains, name_of, stdout};
use crate::manifests::*;
use crate::paths::{binary, workspace};
use crate::policies::{EVIL, evil, images};
use crate::webhook::refusal;

/// The chart's default, which is the name that `make image` gives.
const OPERATOR_IMAGE: &str = concat!("rayprism:", env!("CARGO_PKG_VERSION"));
/// The API server names the account when it lacks a right.
const DENIED: &str = "system:serviceaccount:";

fn image_archive() -> PathBuf {
    workspace().join(format!("target/rayprism-image-{}.tar", std::env::consts::ARCH))
}

fn load_image(lab: &Lab) {
    static LOADED: Once = Once::new();
    let mut load = lab.command(workspace().join("tests/lab/lab"));
    LOADED.call_once(|| _ = stdout(load.arg("load").arg(image_archive()).output().unwrap()));
}

/// The release lives in `home`, which enforces the strictest Pod Security level.
struct Release<'a> {
    home: &'a Lab,
}

impl<'a> Release<'a> {
    fn install(home: &'a Lab, values: &[&str]) -> Self {
        load_image(home);
        home.kubectl(&[
            "label",
            "namespace",
            &home.namespace,
            "pod-security.kubernetes.io/enforce=restricted",
        ]);
        let release = Self { home };
        release.helm("install", values);
        release
    }

    fn helm(&self, verb: &str, values: &[&str]) {
        let mut helm = self.home.command("helm");
        helm.args([verb, "rayprism"])
            .arg(workspace().join("deploy/chart"))
            .arg("--wait");
        helm.args(["--set", "resources.requests.cpu=10m"]);
        stdout(
            helm.args(values.iter().flat_map(|value| ["--set", value]))
                .output()
                .unwrap(),
        );
    }

    fn leader(&self) -> Value {
        self.home.find(&Kind::LEASE, "ray-operator-leader").unwrap()["spec"]["holderIdentity"].take()
    }

    fn logs(&self) -> String {
        self.home
            .kubectl(&["logs", "--tail=-1", "-l", "app.kubernetes.io/name=rayprism"])
    }
}

impl Drop for Release<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.logs());
        }
        _ = self
            .home
            .command("helm")
            .args(["uninstall", "rayprism", "--wait"])
            .output();
    }
}

/// The chart brings a temporary folder of its own, and no test can reach a server with a public certificate.
#[test]
fn the_image_has_certificates_and_compiles_a_guest_without_the_chart() {
    let lab = Lab::without_operator("image");
    let tar = |arguments: &[&str]| stdout(lab.command("tar").args(arguments).output().unwrap());
    tar(&["-xf", image_archive().to_str().unwrap()]);
    let manifest: Value = serde_json::from_slice(&fs::read(lab.folder.path().join("manifest.json")).unwrap()).unwrap();
    let bundle = tar(&[
        "-xOf",
        manifest[0]["Layers"][0].as_str().unwrap(),
        "etc/ssl/certs/ca-certificates.crt",
    ]);
    assert!(
        bundle
            .lines()
            .filter(|line| *line == "-----BEGIN CERTIFICATE-----")
            .count()
            > 100
    );

    load_image(&lab);
    let sample = workspace().join("samples/k8s-job.yaml");
    lab.kubectl(&["create", "configmap", "job", "--from-file", sample.to_str().unwrap()]);
    let container = json!({
        "name": "render", "image": OPERATOR_IMAGE, "args": ["render", "/job/k8s-job.yaml"],
        "securityContext": {"runAsNonRoot": true}, "volumeMounts": [{"name": "job", "mountPath": "/job"}],
    });
    let volumes = json!([{"name": "job", "configMap": {"name": "job"}}]);
    let spec = json!({"restartPolicy": "Never", "containers": [container], "volumes": volumes});
    lab.apply(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "render"}, "spec": spec}));
    let phase = || lab.find(&Kind::POD, "render").unwrap()["status"]["phase"].take();
    lab.until_true("the Pod's end", || {
        matches!(phase().as_str(), Some("Succeeded" | "Failed"))
    });
    assert_contains(lab.kubectl(&["logs", "render"]), "kind: Job");
    assert_eq!(phase(), "Succeeded");
}

fn demo(lab: &Lab, settings: &[&str]) -> std::process::Output {
    lab.command("make")
        .arg("-C")
        .arg(workspace())
        .arg("demo")
        .args(settings)
        .output()
        .unwrap()
}

#[test]
fn the_demo_never_falls_back_on_the_current_context() {
    let lab = Lab::without_operator("demo-unasked");
    let image = format!("IMAGE={OPERATOR_IMAGE}");
    for (settings, cause) in [
        (&["CONTEXT=", &image][..], "cannot use --context="),
        (&["CONTEXT=other", &image], "has no context 'other'"),
        (&[&image], "do not go together"),
    ] {
        let output = demo(&lab, settings);
        assert!(!output.status.success());
        assert_contains(String::from_utf8_lossy(&output.stderr), cause);
    }
}

#[test]
#[ignore = "long: make test-long runs it"]
fn the_demo_runs_on_a_named_context_and_leaves_nothing() {
    let lab = Lab::without_operator("demo");
    load_image(&lab);
    let kubeconfig = || fs::read(lab.folder.path().join("kubeconfig")).unwrap();
    let before = kubeconfig();
    for operator in [
        format!("IMAGE={OPERATOR_IMAGE}"),
        format!("BINARY={}", binary().display()),
    ] {
        assert_contains(
            stdout(demo(&lab, &["CONTEXT=lab", &operator])),
            "The task ran on k8s-job-",
        );
        assert!(
            !lab.kubectl(&["get", "namespaces", "-o", "name"])
                .contains("rayprism-demo-")
        );
    }
    assert_eq!(kubeconfig(), before);
}

#[test]
fn the_chart_runs_every_mode_and_is_upgraded_under_a_running_job() {
    let home = Lab::alone("chart");
    let lab = home.neighbour("chart-jobs");
    let release = Release::install(&home, &[]);
    lab.rayprism(&[
        "mode",
        "install",
        component("rogue").to_str().unwrap(),
        ROGUE_KINDS[0],
        ROGUE_KINDS[1],
        "--only-namespace",
        &lab.namespace,
        "--operator-namespace",
        &home.namespace,
    ]);

    let mut cluster = head_only();
    cluster["authOptions"] = json!({"mode": "token"});
    cluster["enableInTreeAutoscaling"] = json!(true);
    cluster["autoscalerOptions"] = json!({"resources": {"requests": {"cpu": "10m"}}});
    lab.shared_cluster(cluster);
    let jobs = [
        ("k8s-job", "K8sJobMode"),
        ("http", "HTTPMode"),
        ("interactive", "InteractiveMode"),
        ("custom", "RogueMode"),
    ];
    lab.apply(&list(
        jobs.map(|(name, mode)| job_on_shared(name, mode, UNTIL_RELEASED)),
    ));
    lab.submit_by_hand("interactive", UNTIL_RELEASED);
    for (name, _) in &jobs {
        lab.job_running(name);
    }

    lab.apply_policy("images", images());
    let said = lab.until("the webhook", || refusal(&lab, &job("bad", "HTTPMode", "true", evil())));
    assert_contains(said, EVIL);
    assert!(!release.logs().contains(DENIED), "{}", release.logs());

    let pods = || lab.list(&Kind::POD).iter().map(name_of).collect::<Vec<_>>();
    let leader = release.leader();
    let before = pods();
    release.helm("upgrade", &["podAnnotations.edition=second"]);
    home.until_true("a new leader", || ![&leader, &json!("")].contains(&&release.leader()));
    lab.release();
    for (name, _) in &jobs {
        assert_eq!(lab.job_succeeds(name)["status"]["failed"], 0);
    }
    assert_eq!(pods(), before);
    lab.apply(&job("sidecar", "SidecarMode", "true", head_only()));
    lab.job_succeeds("sidecar");

    let may = |verb, kind| {
        lab.command("kubectl")
            .args(["auth", "can-i", verb, kind, "--as=someone"])
            .output()
            .unwrap()
            .status
            .success()
    };
    lab.kubectl(&[
        "create",
        "clusterrolebinding",
        &lab.namespace,
        "--clusterrole=admin",
        "--user=someone",
    ]);
    assert!(may("create", "rayjobs") && !may("create", "submissionmodes") && !may("delete", "raypolicies"));
    drop(release);
    assert_eq!(
        lab.list(&Kind::RAY_JOB).len(),
        5,
        "removing the release must leave the CRDs and the jobs"
    );
    // With no operator, nobody else would drop the finalizers.
    for job in lab.list(&Kind::RAY_JOB) {
        lab.patch("rayjob", &name_of(&job), json!({"metadata": {"finalizers": null}}));
    }
}

#[test]
#[ignore = "long: make test-long runs it"]
fn the_chart_serves_chosen_namespaces_with_rights_in_those_alone() {
    let home = Lab::without_operator("chart-scoped");
    let served = home.neighbour("served");
    let other = home.neighbour("not-served");
    let release = Release::install(
        &home,
        &[
            &format!("watchNamespaces={{{}}}", served.namespace),
            "useKubernetesProxy=true",
        ],
    );
    for lab in [&served, &other] {
        lab.apply(&job("j", "HTTPMode", "true", head_only()));
    }
    served.job_succeeds("j");
    assert!(
        other.job("j")["status"].is_null() && !release.logs().contains(DENIED),
        "{}",
        release.logs()
    );

    let account = format!("--as=system:serviceaccount:{}:rayprism", home.namespace);
    assert!(
        !other
            .command("kubectl")
            .args(["auth", "can-i", "list", "secrets", &account])
            .output()
            .unwrap()
            .status
            .success()
    );
    served.kubectl(&["delete", "rayjob", "j"]);
}

#[test]
#[ignore = "long: make test-long runs it"]
fn the_chart_compiles_a_python_guest_within_its_default_memory_limit() {
    let home = Lab::alone("chart-python");
    let _release = Release::install(
        &home,
        &["replicas=1", &format!("watchNamespaces={{{}}}", home.namespace)],
    );
    home.rayprism(&["mode", "new", "PyMode", "--lang", "python"]);
    let folder = home.folder.path().join("PyMode");
    stdout(
        home.command(binary())
            .args(["mode", "build"])
            .current_dir(&folder)
            .output()
            .unwrap(),
    );
    home.install(&folder.join("dist/mode.wasm"), &[]);
    let modes = [
        "get",
        "submissionmodes",
        "-o",
        "jsonpath={.items[?(@.spec.mode=='PyMode')].status}",
    ];
    let status: Value = serde_json::from_str(&home.kubectl(&modes)).unwrap();
    assert_eq!(condition(&status, "Ready")["status"], "True", "{status:#}");
    let container = &home.list(&Kind::POD)[0]["status"]["containerStatuses"][0];
    assert_eq!(container["restartCount"], 0, "{container:#}");
}

#[test]
#[ignore = "long: make test-long runs it"]
fn the_chart_takes_kuberays_values_for_a_single_namespace() {
    let home = Lab::without_operator("chart-single");
    let leases = home.neighbour("chart-lease");
    home.kubectl(&["create", "serviceaccount", "mine"]);
    let release = Release::install(
        &home,
        &[
            "singleNamespaceInstall=true,serviceAccount.create=false,serviceAccount.name=mine",
            &format!("leaderElectionNamespace={},replicas=1", leases.namespace),
            "configuration.enabled=true,configuration.defaultPodLabels.team=vision",
            "featureGates[0].name=RayCronJob,featureGates[0].enabled=false",
            "logging.baseDir=/logs,logging.fileName=operator.log,\
             logging.stdoutEncoder=console,logging.fileEncoder=json",
            "metrics.enabled=true,reconcileConcurrency=1,kubeClient.qps=100,kubeClient.burst=200",
        ],
    );
    // The namespace's Pod Security level would refuse a head.
    home.kubectl(&[
        "label",
        "namespace",
        &home.namespace,
        "pod-security.kubernetes.io/enforce-",
    ]);
    home.apply(&job("j", "HTTPMode", "true", unschedulable(head_only())));
    assert_eq!(
        home.until("a head", || home.pods("head").pop())["metadata"]["labels"]["team"],
        "vision"
    );
    assert!(leases.find(&Kind::LEASE, "ray-operator-leader").is_some());
    assert!(!release.logs().contains(DENIED), "{}", release.logs());

    release.helm(
        "upgrade",
        &["singleNamespaceInstall=true,leaderElectionEnabled=false,replicas=1"],
    );
    home.kubectl(&["delete", "rayjob", "j", "--timeout=5m"]);
}

/// Adds a service that is in trouble in every way. Its series are read off its status, so it needs no Ray: another
/// controller manages it, and the test writes that status. An application's name is its author's text.
fn add_troubled_service(lab: &Lab) {
    let spec = json!({"managedBy": "kueue.x-k8s.io/multikueue", "rayClusterConfig": head_only()});
    lab.apply(&json!({"apiVersion": "ray.io/v1", "kind": "RayService", "metadata": {"name": "s"}, "spec": spec}));
    let condition = |name: &str, status: &str, reason: &str| {
        let time = "2026-01-01T00:00:00Z";
        let message = "It fails. [ServeUnhealthy]";
        json!({"type": name, "status": status, "reason": reason, "message": message, "lastTransitionTime": time})
    };
    let status = json!({
        "conditions": [
            condition("Ready", "True", "NonZeroServeEndpoints"),
            condition("ApplicationsHealthy", "False", "ApplicationDown"),
            condition("UpgradeInProgress", "True", "BothActivePendingClustersExist"),
        ],
        "activeServiceStatus": {"applicationStatuses": {"a \"b\"\n\\": {"status": "UNHEALTHY"}}},
    });
    let patch = json!({"status": status}).to_string();
    lab.kubectl(&[
        "patch",
        "rayservice",
        "s",
        "--subresource=status",
        "--type=merge",
        "-p",
        &patch,
    ]);
}

#[test]
fn the_metrics_suit_promtool_the_alerts_and_the_dashboard() {
    let lab = Lab::new("metrics");
    lab.apply_mode("HTTPMode", json!({"source": {"builtin": "HTTPMode"}}));
    lab.apply_policy("images", images());
    add_troubled_service(&lab);
    lab.apply(&pool("warm", 1, head_only()));
    lab.until_true("the pool's cluster", || lab.list(&Kind::RAY_CLUSTER).len() == 1);
    lab.apply(&job("blocked", "HTTPMode", "true", unschedulable(head_only())));
    lab.until_true("the pool", || lab.metric("rayprism_pool_ready_clusters{") == 1.0);
    lab.apply(&job("j", "HTTPMode", "true", head_only()));
    lab.job_when("j", |status| status["rayClusterName"].is_string());
    lab.patch("rayclusterpool", "warm", json!({"spec": {"replicas": 0}}));
    lab.job_succeeds("j");
    lab.until_true("a blocked job's series", || {
        lab.metric("rayprism_job_blocked_seconds{") > 0.0
    });
    let answer = lab.scrape("/metrics").unwrap();
    let metrics = answer.split_once("\r\n\r\n").unwrap().1;
    let files = workspace().join("deploy/chart/files");
    assert_contains(metrics, r#"cause="NotStarted""#);
    fs::write(lab.folder.path().join("metrics"), metrics).unwrap();
    stdout(
        lab.command("promtool")
            .args(["check", "metrics"])
            .stdin(fs::File::open(lab.folder.path().join("metrics")).unwrap())
            .output()
            .unwrap(),
    );
    stdout(
        lab.command("promtool")
            .args(["check", "rules"])
            .arg(files.join("alerts.yaml"))
            .output()
            .unwrap(),
    );

    let queries = ["alerts.yaml", "dashboard.json"]
        .map(|file| fs::read_to_string(files.join(file)).unwrap())
        .concat();
    let words = queries.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    for name in words.filter(|word| word.starts_with("rayprism_")) {
        assert!(
            metrics.lines().any(|line| line.split(['{', ' ']).next() == Some(name)),
            "there is no metric {name}"
        );
    }

    let check = fs::read_to_string(workspace().join("deploy/argocd/rayjob-health.lua")).unwrap();
    let unhealthy = "jobDeploymentStatus = 'Running', conditions = {{type = 'ModeHealthy', status = 'False'}}";
    let phases = [
        (
            &["Initializing", "Waiting", "Running", "Retrying", "Suspending"][..],
            "Progressing",
        ),
        (&["Suspended"], "Suspended"),
        (&["Complete"], "Healthy"),
        (&["Failed", "ValidationFailed"], "Degraded"),
    ];
    let by_phase = phases.into_iter().flat_map(|(phases, health)| {
        phases
            .iter()
            .map(move |phase| (format!("jobDeploymentStatus = '{phase}'"), health))
    });
    for (status, health) in by_phase.chain([(String::new(), "Progressing"), (unhealthy.to_owned(), "Degraded")]) {
        let script = format!("obj = {{status = {{{status}}}}}; print((function()\n{check}\nend)().status)");
        assert_contains(
            stdout(lab.command("lua").args(["-e", &script]).output().unwrap()),
            health,
        );
    }
}
