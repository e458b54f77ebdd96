//! What the chart makes of its values, and when its alerts fire. These need Helm and promtool, but no cluster.

use std::collections::BTreeSet;
use std::fs;
use std::process::{Command, Output};

use rayprism_api::yaml;
use serde_json::{Value, json};

use crate::lab::{assert_contains, stdout};
use crate::paths::workspace;

/// Of the release `r`, in the namespace `ops`.
fn try_template(values: &str) -> Output {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, values).unwrap();
    let mut helm = Command::new("helm");
    helm.args(["template", "r", "--namespace=ops", "--values"])
        .arg(file.path());
    helm.arg(workspace().join("deploy/chart")).output().unwrap()
}

fn template(values: &str) -> Vec<Value> {
    yaml::documents(&stdout(try_template(values))).unwrap()
}

fn parse(text: &str) -> Value {
    yaml::documents(text).unwrap().remove(0)
}

fn read(path: &str) -> String {
    fs::read_to_string(workspace().join(path)).unwrap()
}

fn the<'a>(kind: &str, objects: &'a [Value]) -> &'a Value {
    objects
        .iter()
        .find(|object| object["kind"] == kind)
        .unwrap_or_else(|| panic!("there is no {kind}"))
}

fn pod(objects: &[Value]) -> &Value {
    &the("Deployment", objects)["spec"]["template"]
}

fn all_flags(objects: &[Value]) -> Vec<&str> {
    let arguments = pod(objects)["spec"]["containers"][0]["args"].as_array().unwrap();
    arguments[1..].iter().map(|flag| flag.as_str().unwrap()).collect()
}

/// But for the webhook's, which is there by default.
fn flags(objects: &[Value]) -> Vec<&str> {
    all_flags(objects)
        .into_iter()
        .filter(|flag| *flag != "--webhook=r.ops")
        .collect()
}

/// The namespaces in which a role that is bound allows that, with `*` for all.
fn allowed_in<'a>(objects: &'a [Value], verb: &str, resource: &str) -> Vec<&'a str> {
    let has = |list: &Value, item: &str| list.as_array().unwrap().contains(&json!(item));
    // A list that is confined to one name, as of the webhook's certificate, shows nothing else.
    let is_whole = |rule: &Value| verb != "list" || rule["resourceNames"].is_null();
    let allows = |rule: &Value| has(&rule["verbs"], verb) && has(&rule["resources"], resource) && is_whole(rule);
    let is_bound = |role: &Value| {
        objects
            .iter()
            .any(|binding| binding["roleRef"]["kind"] == role["kind"] && binding["metadata"] == role["metadata"])
    };
    let roles = objects
        .iter()
        .filter(|role| is_bound(role) && role["rules"].as_array().unwrap().iter().any(allows));
    let namespaces = roles.map(|role| role["metadata"]["namespace"].as_str().unwrap_or("*"));
    namespaces.collect::<BTreeSet<_>>().into_iter().collect()
}

/// The refusal must name each of `names`, and not be a template's crash.
#[track_caller]
fn assert_refused(values: &str, names: &[&str]) {
    let output = try_template(values);
    let error = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success(), "this was taken: {values}");
    assert!(
        error.contains("schema") || error.contains("these values are refused"),
        "{values}: {error}"
    );
    for name in names {
        assert_contains(&error, name);
    }
}

#[test]
fn a_misspelt_value_is_refused_by_name_at_any_depth() {
    for (values, name) in [
        ("watchNamespaecs: [a]", "watchNamespaecs"),
        ("image: {repo: a}", "repo'"),
        ("monitoring: {alert: true}", "alert'"),
        ("metrics: {serviceMonitor: {honourLabels: true}}", "honourLabels"),
        ("configuration: {enabled: true, defaultEnvs: []}", "defaultEnvs"),
        ("batchScheduler: {nmae: volcano}", "nmae"),
        ("batchScheduler: vulcano", "vulcano"),
        ("featureGates: [{name: RayCron, enabled: false}]", "RayCron"),
        ("env: [{name: A, vaule: b}]", "vaule"),
        ("resources: {limit: {memory: 2Gi}}", "limit'"),
        ("securityContext: {fsGroup: 1}", "fsGroup"),
        ("watchNamespace: ['']", "watchNamespace"),
        ("singleNamespaceInstall: 'false'", "singleNamespaceInstall"),
        (
            "modes: {m: {mode: M, source: {biultin: HTTPMode}}}",
            "modes.m.source.biultin",
        ),
        (
            "policies: {p: {source: {builtin: Limits}, acton: Warn}}",
            "policies.p.acton: a RayPolicy has no such field",
        ),
        ("webhook: {enable: false}", "enable'"),
        ("trustedKeys: cosign.pub", "--set-file trustedKeys"),
    ] {
        assert_refused(values, &[name]);
    }
}

#[test]
fn what_only_kuberay_has_is_refused_all_at_once() {
    let values = "
        image: {repository: mirror.example.com/kuberay/operator, tag: v1.7.0}
        operatorCommand: /wrapper
        nameOverride: a
        fullnameOverride: a
        componentOverride: a
        batchScheduler: {enabled: false, name: ''}
        featureGates: [{name: RayClusterMTLS, enabled: true}]
        env: [{name: ENABLE_WEBHOOKS, value: 'true'}]";
    let names = [
        "operatorCommand:",
        "\nnameOverride:",
        "fullnameOverride:",
        "componentOverride:",
    ];
    assert_refused(
        values,
        &[&names[..], &["image.repository:", "RayClusterMTLS", "ENABLE_WEBHOOKS"]].concat(),
    );
}

#[test]
fn kuberays_values_that_are_empty_or_have_no_effect_change_nothing() {
    let usual = template("");
    for values in [
        "metrics: {serviceMonitor: {selector: {}}}",
        "crNamespacedRbacEnable: false",
        "{nameOverride: kuberay-operator, fullnameOverride: r, componentOverride: ''}",
        "{operatorCommand: /manager, operatorComand: /manager}",
        "configuration: {defaultPodLabels: {a: b}}",
        "logging: {fileName: a.log, sizeLimit: 1Gi}",
        "batchScheduler: {enabled: null, name: null}",
        "{tolerations: {}, affinity: [], nodeSelector: [], imagePullSecrets: {}, env: {}, annotations: null}",
    ] {
        assert_eq!(template(values), usual, "{values}");
    }
    assert_eq!(flags(&template("logging: {baseDir: /logs}")), [""; 0]);
    let objects = template("metrics: {serviceMonitor: {enabled: true, selector: {release: p}}}");
    assert_eq!(the("ServiceMonitor", &objects)["metadata"]["labels"]["release"], "p");
}

#[test]
fn the_cpu_request_is_enough_to_compile_and_never_exceeds_the_limit() {
    for (values, request) in [
        ("", json!("250m")),
        ("resources: {limits: {cpu: 100m, memory: 512Mi}}", json!("100m")),
        ("resources: {limits: {cpu: 0.2}}", json!(0.2)),
        ("resources: {limits: {cpu: '2'}}", json!("250m")),
    ] {
        assert_eq!(
            pod(&template(values))["spec"]["containers"][0]["resources"]["requests"]["cpu"],
            request,
            "{values}"
        );
    }
}

#[test]
fn the_operator_gets_rights_over_what_guests_read_and_create_and_only_where_they_do() {
    let objects = template(
        "
        watchNamespaces: [a, b]
        readableKinds:
          - {apiVersion: v1, kind: Node, namespaces: ['*']}
          - {apiVersion: example.com/v1, kind: Index, resource: indices, namespaces: [platform]}
        policies:
          p:
            source: {builtin: Limits}
            readableKinds: [{apiVersion: example.com/v1, kind: Index}]
        modes:
          m:
            mode: M
            allowedKinds: [{apiVersion: example.com/v1, kind: RetryPolicy}]",
    );
    assert_eq!(allowed_in(&objects, "list", "nodes"), ["*"]);
    assert_eq!(allowed_in(&objects, "watch", "indices"), ["a", "b", "platform"]);
    assert!(allowed_in(&objects, "create", "indices").is_empty());
    assert_eq!(allowed_in(&objects, "create", "retrypolicies"), ["a", "b"]);
}

#[test]
fn a_value_that_another_would_cancel_is_refused() {
    for (values, name) in [
        ("{watchNamespace: [a], watchNamespaces: [b]}", "watchNamespace:"),
        ("{singleNamespaceInstall: true, modes: {m: {mode: M}}}", "modes:"),
        ("{rbacEnable: false, extraRules: [{verbs: [get]}]}", "extraRules:"),
        (
            "{rbacEnable: false, readableKinds: [{apiVersion: v1, kind: Node}]}",
            "readableKinds:",
        ),
        ("serviceAccount: {create: false}", "serviceAccount.name:"),
        ("{leaderElectionEnabled: false, replicas: 2}", "leaderElectionEnabled:"),
        (
            "{leaderElectionEnabled: false, replicas: 1, leaderElectionNamespace: a}",
            "leaderElectionNamespace:",
        ),
        (
            "batchScheduler: {enabled: true, name: yunikorn}",
            "batchScheduler.enabled:",
        ),
        ("labels: {app.kubernetes.io/name: a}", "labels:"),
    ] {
        assert_refused(values, &[name]);
    }
}

#[test]
fn rights_follow_the_namespaces_and_always_cover_the_modes_in_use() {
    for (values, expected_flags, jobs, modes) in [
        ("", &[][..], &["*"][..], &["*"][..]),
        (
            "watchNamespaces: [a, b]",
            &["--watch-namespace=a,b"],
            &["a", "b"],
            &["*"],
        ),
        (
            "watchNamespace: [a, b, a]",
            &["--watch-namespace=a,b"],
            &["a", "b"],
            &["*"],
        ),
        (
            "{watchNamespace: [a], crNamespacedRbacEnable: false}",
            &["--watch-namespace=a"],
            &["a"],
            &["*"],
        ),
        ("watchNamespace: a,b", &["--watch-namespace=a,b"], &["a", "b"], &["*"]),
        (
            "singleNamespaceInstall: true",
            &["--submission-modes=false", "--watch-namespace=ops"],
            &["ops"],
            &[],
        ),
        (
            "{singleNamespaceInstall: true, watchNamespace: [a]}",
            &["--submission-modes=false", "--watch-namespace=a"],
            &["a"],
            &[],
        ),
        (
            "{singleNamespaceInstall: true, crNamespacedRbacEnable: false}",
            &["--submission-modes=false", "--watch-namespace=ops"],
            &[],
            &[],
        ),
        ("rbacEnable: false", &[], &[], &[]),
    ] {
        let objects = template(values);
        assert_eq!(flags(&objects), expected_flags, "{values}");
        assert_eq!(allowed_in(&objects, "list", "secrets"), jobs, "{values}");
        assert_eq!(allowed_in(&objects, "list", "events"), jobs, "{values}");
        assert_eq!(allowed_in(&objects, "list", "submissionmodes"), modes, "{values}");
        let is_namespaced = objects.iter().all(|object| object["metadata"]["namespace"].is_string());
        assert_eq!(is_namespaced, modes.is_empty(), "{values}");
    }
}

#[test]
fn the_lease_has_rights_where_it_is() {
    for (values, expected_flags, namespaces) in [
        ("", &[][..], &["ops"][..]),
        (
            "leaderElectionNamespace: ray",
            &["--leader-election-namespace=ray"],
            &["ray"],
        ),
        ("leaderElectionEnabled: false", &["--enable-leader-election=false"], &[]),
    ] {
        let objects = template(values);
        assert_eq!(flags(&objects), expected_flags);
        assert_eq!(allowed_in(&objects, "patch", "leases"), namespaces);
        assert_eq!(
            the("Deployment", &objects)["spec"]["strategy"]["type"] == "Recreate",
            namespaces.is_empty()
        );
        assert_eq!(
            the("Deployment", &objects)["spec"]["replicas"],
            if namespaces.is_empty() { 1 } else { 2 }
        );
    }
}

#[test]
fn the_batch_scheduler_is_a_name_or_kuberays_map() {
    for scheduler in ["volcano", "{name: volcano}", "{enabled: true, name: ''}"] {
        let objects = template(&format!("batchScheduler: {scheduler}"));
        assert_eq!(flags(&objects), ["--batch-scheduler=volcano"]);
        assert_eq!(allowed_in(&objects, "create", "podgroups"), ["*"]);
    }
    for none in [
        "batchScheduler: ''",
        "{batchScheduler: {enabled: false, name: ''}, env: null}",
    ] {
        assert_eq!(template(none), template(""));
    }
}

#[test]
fn kuberays_settings_become_flags_and_a_file() {
    let values = "
        featureGates: [{name: RayMultiHostIndexing, enabled: false}, {name: RayCronJob, enabled: false}]
        metrics: {enabled: true}
        useKubernetesProxy: true
        reconcileConcurrency: 4
        kubeClient: {qps: 2.5, burst: 1000000}
        logging: {stdoutEncoder: console, fileEncoder: json, baseDir: /logs, fileName: a.log, sizeLimit: 1Gi}
        args: [--qps=7]
        configuration: {enabled: true, defaultPodLabels: {team: a}, defaultContainerEnvs: [{name: A, value: 'on'}]}";
    let objects = template(values);
    let expected = "--burst=1000000 --config=/etc/rayprism/config.yaml --enable-metrics=true \
        --feature-gates=RayMultiHostIndexing=false,RayCronJob=false --log-file-encoder=json \
        --log-file-path=/logs/a.log --log-stdout-encoder=console --qps=2.5 --reconcile-concurrency=4 \
        --use-kubernetes-proxy=true --qps=7";
    assert_eq!(flags(&objects).join(" "), expected);
    assert_eq!(
        pod(&objects)["spec"]["volumes"][2],
        json!({"name": "logs", "emptyDir": {"sizeLimit": "1Gi"}})
    );
    assert_eq!(
        parse(the("ConfigMap", &objects)["data"]["config.yaml"].as_str().unwrap()),
        json!({
            "apiVersion": "config.ray.io/v1alpha1", "kind": "Configuration",
            "defaultPodLabels": {"team": "a"}, "defaultContainerEnvs": [{"name": "A", "value": "on"}],
        })
    );
    let edited = template(&values.replace("team: a", "team: b"));
    assert_ne!(pod(&edited), pod(&objects), "a new configuration must replace the Pods");
}

#[test]
fn kuberays_settings_reach_the_pod() {
    let objects = template(
        "
        image: {pullSecrets: [{name: a}]}
        imagePullSecrets: [{name: b}]
        podAnnotations: {a: '1'}
        annotations: {b: '2'}
        affinity: {podAntiAffinity: {}}
        env: [{name: CLUSTER_DOMAIN, value: example.com}]
        podSecurityContext: {fsGroup: 7}
        securityContext: {readOnlyRootFilesystem: false}
        livenessProbe: {failureThreshold: 9}
        readinessProbe: {periodSeconds: 8}
        service: {type: NodePort, port: 80}",
    );
    for (path, expected) in [
        ("/metadata/annotations", "{a: '1', b: '2'}"),
        ("/spec/imagePullSecrets", "[{name: a}, {name: b}]"),
        ("/spec/affinity", "{podAntiAffinity: {}}"),
        (
            "/spec/securityContext",
            "{fsGroup: 7, runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}",
        ),
        (
            "/spec/containers/0/securityContext",
            "{readOnlyRootFilesystem: false, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}",
        ),
        ("/spec/containers/0/env/1", "{name: CLUSTER_DOMAIN, value: example.com}"),
        ("/spec/containers/0/livenessProbe/failureThreshold", "9"),
        ("/spec/containers/0/readinessProbe/periodSeconds", "8"),
    ] {
        assert_eq!(pod(&objects).pointer(path), Some(&parse(expected)), "{path}");
    }
    let service = &the("Service", &objects)["spec"];
    assert_eq!(
        (&service["type"], &service["ports"][0]["port"]),
        (&json!("NodePort"), &json!(80))
    );
}

#[test]
fn the_named_account_runs_the_pod_and_gets_the_rights() {
    for create in [true, false] {
        let objects = template(&format!("serviceAccount: {{create: {create}, name: mine}}"));
        assert_eq!(pod(&objects)["spec"]["serviceAccountName"], "mine");
        let subjects: Vec<_> = objects.iter().filter_map(|object| object.get("subjects")).collect();
        assert_eq!(
            subjects,
            [&json!([{"kind": "ServiceAccount", "name": "mine", "namespace": "ops"}]); 2]
        );
        let account = objects.iter().find(|object| object["kind"] == "ServiceAccount");
        assert_eq!(
            account.and_then(|account| account["metadata"]["name"].as_str()),
            create.then_some("mine")
        );
    }
}

#[test]
fn labels_go_on_everything_and_the_monitor_has_its_own_too() {
    let objects = template(
        "
        labels: {team: a}
        modes: {m: {mode: M, source: {builtin: HTTPMode}, config: {anything: 1}}}
        configuration: {enabled: true}
        monitoring: {alerts: true, dashboard: true, labels: {release: p}}
        metrics:
          serviceMonitor: {enabled: true, interval: 5s, honorLabels: false, namespace: p, additionalLabels: {b: c}}",
    );
    for object in objects.iter().chain([pod(&objects)]) {
        assert_eq!(object["metadata"]["labels"]["team"], "a", "{object}");
    }
    let monitor = the("ServiceMonitor", &objects);
    let mut metadata = the("PrometheusRule", &objects)["metadata"].clone();
    assert_eq!(
        (&metadata["namespace"], &metadata["labels"]["release"]),
        (&json!("ops"), &json!("p"))
    );
    metadata["namespace"] = json!("p");
    metadata["labels"]["b"] = json!("c");
    assert_eq!(monitor["metadata"], metadata);
    assert_eq!(monitor["spec"]["namespaceSelector"], json!({"matchNames": ["ops"]}));
    assert_eq!(
        monitor["spec"]["endpoints"],
        json!([{"port": "metrics", "honorLabels": false, "interval": "5s"}])
    );

    let objects = template("monitoring: {serviceMonitor: true}");
    assert_eq!(
        the("ServiceMonitor", &objects)["spec"]["endpoints"],
        json!([{"port": "metrics", "honorLabels": true}])
    );
}

/// `helm upgrade --reuse-values` puts the installed chart's values in place of the defaults.
#[test]
fn the_values_of_the_first_release_are_enough() {
    let mut values = parse(
        "
        image: {repository: rayprism, tag: '', pullPolicy: IfNotPresent, pullSecrets: []}
        replicas: 2
        watchNamespaces: []
        args: []
        env: []
        batchScheduler: ''
        useKubernetesProxy: false
        modes: {}
        extraRules: []
        aggregateRoles: true
        resources: {requests: {cpu: 50m, memory: 64Mi}, limits: {memory: 1Gi}}
        extraVolumes: []
        extraVolumeMounts: []
        podAnnotations: {}
        nodeSelector: {}
        tolerations: []
        priorityClassName: ''
        monitoring: {serviceMonitor: false, alerts: false, dashboard: false, labels: {}}",
    );
    // A null removes a default.
    for name in parse(&read("deploy/chart/values.yaml")).as_object().unwrap().keys() {
        values.as_object_mut().unwrap().entry(name).or_insert(Value::Null);
    }
    assert_eq!(
        template(&values.to_string()),
        template("resources: {requests: {cpu: 50m}}")
    );
}

#[test]
fn the_alerts_fire_and_stay_quiet() {
    let tests = workspace().join("deploy/tests/alerts.yaml");
    stdout(
        Command::new("promtool")
            .args(["test", "rules"])
            .arg(&tests)
            .output()
            .unwrap(),
    );
    let rules = parse(&read("deploy/chart/files/alerts.yaml"));
    let tests = fs::read_to_string(tests).unwrap();
    for rule in rules["groups"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|group| group["rules"].as_array().unwrap())
    {
        assert_contains(&tests, rule["alert"].as_str().unwrap());
        let advice = rule["annotations"]["description"].as_str().unwrap();
        assert!(
            advice.contains("kubectl ") || advice.contains("rayprism "),
            "{} names no command",
            rule["alert"]
        );
    }
}

#[test]
fn the_webhook_is_on_unless_it_is_turned_off_or_nothing_may_be_cluster_scoped() {
    let objects = template("watchNamespaces: [a, b]");
    let webhook = &the("ValidatingWebhookConfiguration", &objects)["webhooks"][0];
    assert_eq!(
        (&webhook["failurePolicy"], &webhook["rules"][0]["operations"]),
        (&json!("Ignore"), &json!(["CREATE", "UPDATE"]))
    );
    assert_eq!(
        webhook["namespaceSelector"]["matchExpressions"][0]["values"],
        json!(["a", "b"])
    );
    assert!(all_flags(&objects).contains(&"--webhook=r.ops"));
    assert!(all_flags(&template("{rbacEnable: false, webhook: {enabled: true}}")).contains(&"--webhook=r.ops"));
    for values in [
        "webhook: {enabled: false}",
        "singleNamespaceInstall: true",
        "rbacEnable: false",
    ] {
        assert!(
            !json!(template(values)).to_string().to_lowercase().contains("webhook"),
            "{values}"
        );
    }
}

#[test]
fn trusted_keys_and_policies_reach_the_operator() {
    let key = "-----BEGIN PUBLIC KEY-----\nAAAA\n-----END PUBLIC KEY-----\n";
    let objects =
        template(&json!({"trustedKeys": key, "policies": {"cap": {"source": {"builtin": "Limits"}}}}).to_string());
    assert_eq!(the("ConfigMap", &objects)["data"], json!({"trusted-keys.pem": key}));
    assert!(flags(&objects).contains(&"--trusted-keys=/etc/rayprism/trusted-keys.pem"));
    assert_contains(&pod(&objects)["spec"]["containers"][0]["volumeMounts"], "/etc/rayprism");
    assert_eq!(the("RayPolicy", &objects)["metadata"]["name"], "cap");
}
