//! Taking over a release's policy, pool, service in mid-upgrade, cron job, bare cluster and saved logs.

use std::collections::BTreeSet;
use std::fs;

use rayprism_api::object::Kind;
use serde_json::{Value, json};

use crate::lab::{Lab, assert_contains, name_of, record};
use crate::manifests::*;
use crate::requests::get;
use crate::restoration::Restoration;
use crate::restoration::released::{self, Release, Scene, text};

/// The store that the release's saved logs name.
const RELEASED_STORE: &str = "file:///tmp/released-log-store";
const RESOURCES: [&str; 6] = [
    "raypolicies",
    "rayclusterpools",
    "rayservices",
    "raycronjobs",
    "rayjobs",
    "rayclusters",
];
const CHILDREN: [&str; 5] = ["secrets", "serviceaccounts", "roles", "rolebindings", "services"];
/// An upgrade may delete or replace no object of these kinds.
const KEPT: [Kind; 4] = [Kind::POD, Kind::RAY_CLUSTER, Kind::RAY_JOB, Kind::CONFIG_MAP];

fn store_url(lab: &Lab) -> String {
    format!("file://{}/store", lab.folder.path().display())
}

fn named(scene: &Scene, plural: &str, name: &str) -> Value {
    scene
        .objects(plural)
        .into_iter()
        .find(|object| name_of(object) == name)
        .unwrap()
}

fn idle_cluster(scene: &Scene) -> Value {
    scene
        .objects("rayclusters")
        .into_iter()
        .find(|cluster| cluster["status"]["state"] == "pooled")
        .unwrap()
}

fn head_of(job: &Value) -> &str {
    text(&job["status"]["rayClusterStatus"]["head"]["podName"])
}

fn restore(lab: &Lab, release: &Release, scene: &Scene) {
    let mut restoration = Restoration::new(lab, scene);
    restoration.replace(RELEASED_STORE, &store_url(lab));
    for plural in RESOURCES.into_iter().chain(CHILDREN) {
        // A pool replaces a cluster that is older than a ConfigMap which its Pods read.
        if plural == "rayclusters" {
            restoration.create_all("configmaps");
        }
        restoration.create_all(plural);
    }
    restore_pods(lab, scene, &mut restoration);

    let taker = named(scene, "rayjobs", "taker");
    restoration.replace_session(&taker, head_of(&taker));
    restoration.submit(&taker, head_of(&taker));
    let idle = idle_cluster(scene);
    let warm_up_id = format!("rayprism-warm-up-{}", text(&idle["metadata"]["uid"]));
    restoration.post(
        &json!({"submission_id": warm_up_id, "entrypoint": "true"}),
        text(&idle["status"]["head"]["podName"]),
    );
    for job in scene.objects("rayjobs") {
        restoration.restore_record(&job);
    }
    restoration.restore_annotations("rayclusters");
    for plural in RESOURCES {
        restoration.restore_status(plural);
    }

    let store = release.0.join("log-store");
    for log in released::files_in(&store) {
        let key = restoration.translate_text(log.strip_prefix(&store).unwrap().to_str().unwrap());
        let copy = lab.folder.path().join("store").join(key);
        fs::create_dir_all(copy.parent().unwrap()).unwrap();
        fs::copy(log, copy).unwrap();
    }
}

/// Heads start one at a time, since Ray times out if several start at once.
fn restore_pods(lab: &Lab, scene: &Scene, restoration: &mut Restoration) {
    for pod in scene.objects("pods") {
        restoration.create(&pod);
        let waits_for_a_node = pod["spec"]["nodeSelector"].is_object();
        let waits_for_the_gate = pod["spec"]["volumes"]
            .as_array()
            .unwrap()
            .iter()
            .any(|entry| entry["name"] == "gate");
        if !waits_for_a_node && !waits_for_the_gate {
            lab.kubectl(&["wait", "pod", &name_of(&pod), "--for=condition=Ready", "--timeout=300s"]);
        }
    }
}

/// Lists each object with its UID and generation, so that a replacement or an edit of its spec shows.
fn identities(lab: &Lab, kind: &Kind) -> BTreeSet<String> {
    let identity = |object: &Value| {
        format!(
            "{} {} {}",
            name_of(object),
            object["metadata"]["uid"],
            object["metadata"]["generation"]
        )
    };
    lab.list(kind).iter().map(identity).collect()
}

fn service_status(lab: &Lab) -> Value {
    lab.find(&Kind::RAY_SERVICE, "hello").unwrap()["status"].take()
}

fn until_served(lab: &Lab) {
    let service = lab.find(&Kind::SERVICE, "hello-serve-svc").unwrap();
    let address = format!("{}:8000", text(&service["spec"]["clusterIP"]));
    assert_contains(lab.until("an answer", || get(&address).ok()), "hello");
}

fn assert_nothing_is_disturbed(lab: &mut Lab) {
    let before = KEPT.map(|kind| identities(lab, &kind));
    lab.start_operator(&["--feature-gates=RayCronJob=true", "--log-store", &store_url(lab)]);
    until_served(lab);
    lab.for_a_while(10, "all is as the release left it", || {
        for (kind, before) in KEPT.iter().zip(&before) {
            let now = identities(lab, kind);
            // The operator saves its own revisions of the built-in modes.
            let is_same = if *kind == Kind::CONFIG_MAP {
                now.is_superset(before)
            } else {
                now == *before
            };
            assert!(is_same, "{before:#?} became {now:#?}");
        }
        true
    });
}

fn assert_logs_open(lab: &Lab) {
    let whole = lab.rayprism(&["logs", "logged"]);
    assert!(
        whole.contains("\n1\n2\n3\n") && whole.ends_with("\n50000\nteam=vision.\n"),
        "the store's log is cut"
    );

    // Without the store, only the ConfigMap has it.
    let store = lab.folder.path().join("store");
    let aside = lab.folder.path().join("aside");
    fs::rename(&store, &aside).unwrap();
    assert_eq!(
        lab.rayprism(&["logs", "logged", "--tail", "2"]),
        "50000\nteam=vision.\n"
    );
    fs::rename(&aside, &store).unwrap();
}

fn assert_history_limits_spare_released_jobs(lab: &Lab) {
    let ticks = || -> BTreeSet<_> {
        lab.list(&Kind::RAY_JOB)
            .iter()
            .map(name_of)
            .filter(|name| name.starts_with("nightly-"))
            .collect()
    };
    let released_ticks = ticks();
    let limits = json!({"rayprism.dev/successfulJobsHistoryLimit": "0", "rayprism.dev/failedJobsHistoryLimit": "0"});
    lab.patch(
        "raycronjob",
        "nightly",
        json!({"metadata": {"annotations": limits}, "spec": {"suspend": false}}),
    );
    let new_tick = lab.until("a new tick", || ticks().difference(&released_ticks).next().cloned());
    lab.until_true("the new tick's job to run and go", || !ticks().contains(&new_tick));
    lab.patch("raycronjob", "nightly", json!({"spec": {"suspend": true}}));
    assert!(ticks().is_superset(&released_ticks));
}

fn assert_taken_cluster_runs_its_job_once(lab: &Lab, taker: &Value) {
    lab.run_in(head_of(taker), &["touch", "/tmp/release"]);
    assert_eq!(record(&lab.job_succeeds("taker"))["number"], 1);
    assert_eq!(lab.run_in(head_of(taker), &["cat", "/tmp/runs"]).stdout, b"taker\n");
    assert_contains(lab.rayprism(&["logs", "taker"]), "team=vision.");
    lab.kubectl(&["delete", "rayjob/taker"]);
}

fn assert_idle_cluster_is_taken(lab: &Lab, scene: &Scene) {
    let idle = idle_cluster(scene);
    let spec = named(scene, "rayclusterpools", "warm")["spec"]["rayClusterSpec"].take();
    lab.apply(&job("fresh", "HTTPMode", "echo $COLOUR $TEAM.", spec));
    let taken = lab.job_when("fresh", |status| status["rayClusterName"].is_string());
    assert_eq!(
        taken["status"]["rayClusterName"],
        idle["metadata"]["name"],
        "{}",
        record(&taken)
    );
    lab.kubectl(&["delete", "rayclusterpool/warm"]);
    lab.job_succeeds("fresh");
    assert_contains(lab.rayprism(&["logs", "fresh"]), "green vision.");
    lab.kubectl(&["delete", "rayjob/fresh"]);
}

/// Creates the ConfigMap that the pending cluster's head waits for.
fn let_pending_cluster_start(lab: &Lab, pending: &Value) {
    assert_eq!(service_status(lab)["pendingServiceStatus"]["rayClusterName"], *pending);
    lab.kubectl(&["create", "configmap", "gate"]);
}

fn assert_upgrade_ends_on(lab: &Lab, pending: &Value) {
    lab.until_true("the promotion", || {
        service_status(lab)["activeServiceStatus"]["rayClusterName"] == *pending
    });
    until_served(lab);
}

#[test]
fn an_upgrade_restarts_no_pod_starts_no_rollout_and_deletes_no_job_or_log() {
    let releases = released::all();
    let scenes: Vec<_> = releases
        .iter()
        .filter_map(|release| Some((release, release.workloads()?)))
        .collect();
    assert!(!scenes.is_empty());
    for (index, (release, scene)) in scenes.iter().enumerate() {
        let mut lab = Lab::alone(&format!("workloads-{index}"));
        restore(&lab, release, scene);
        assert_nothing_is_disturbed(&mut lab);

        // The kubelet tries a failed mount again ever more slowly, so the other checks run while the upgrade waits.
        let pending = named(scene, "rayservices", "hello")["status"]["pendingServiceStatus"]["rayClusterName"].take();
        let_pending_cluster_start(&lab, &pending);
        assert_logs_open(&lab);
        assert_history_limits_spare_released_jobs(&lab);
        assert_taken_cluster_runs_its_job_once(&lab, &named(scene, "rayjobs", "taker"));
        assert_idle_cluster_is_taken(&lab, scene);
        assert_upgrade_ends_on(&lab, &pending);
    }
}
