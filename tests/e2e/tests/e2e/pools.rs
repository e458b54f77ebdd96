//! Jobs on a pool's clusters.

use std::collections::BTreeSet;

use rayprism_api::object::Kind;
use serde_json::{Value, json};

use crate::lab::{Lab, assert_contains, name_of, record};
use crate::manifests::*;
use crate::manual::{REVISION, Reader};

/// Prints the name of the Pod that a task runs in. No head here has a CPU for it.
const ON_A_WORKER: &str =
    "python -c 'import ray, socket; print(ray.get(ray.remote(lambda: socket.gethostname()).remote()))'";

impl Lab {
    /// The pool's only cluster, once it can be taken.
    fn warm_cluster(&self, pool: &str) -> Value {
        let is_warm = |cluster: &Value| {
            cluster["metadata"]["labels"]["rayprism.dev/pool"] == pool
                && cluster["metadata"]["annotations"]["rayprism.dev/warmed-head"].is_string()
        };
        let cluster = self.until("a warm cluster", || {
            self.list(&Kind::RAY_CLUSTER).into_iter().find(is_warm)
        });
        self.until_true("the pool's status", || self.pool_status(pool)["readyReplicas"] == 1);
        cluster
    }

    fn pool_status(&self, pool: &str) -> Value {
        self.find(&Kind::RAY_CLUSTER_POOL, pool).unwrap()["status"].take()
    }

    fn pods_of(&self, cluster: &Value) -> Vec<Value> {
        let mut pods = self.list(&Kind::POD);
        pods.retain(|pod| pod["metadata"]["ownerReferences"][0]["uid"] == cluster["metadata"]["uid"]);
        pods
    }

    /// Applies the job, and returns once it has taken that cluster.
    fn take(&self, job: &Value, cluster: &Value) {
        self.apply(job);
        let started = self.job_when(&name_of(job), |status| status["rayClusterName"].is_string());
        assert_eq!(
            started["status"]["rayClusterName"],
            name_of(cluster),
            "{}",
            record(&started)
        );
    }
}

fn uids(pods: &[Value]) -> Vec<&Value> {
    pods.iter().map(|pod| &pod["metadata"]["uid"]).collect()
}

#[test]
fn the_pools_page_runs_a_job_on_a_warm_cluster_and_a_used_cluster_is_replaced() {
    let lab = Lab::new("pools-page");
    let token_of = |head: &str| lab.kubectl(&["exec", head, "--", "printenv", "RAY_AUTH_TOKEN"]);
    let mut reader = Reader::open(&lab, "pools.md").varying(REVISION);
    reader.follow_until("Run a job on it");
    let first_head = lab.head();
    let first_token = token_of(&first_head);

    reader.follow_until("Resize or remove the pool");
    let job = lab.job_succeeds("report");
    assert_eq!(job["status"]["rayClusterStatus"]["head"]["podName"], first_head);
    assert_eq!(lab.metric("rayprism_pool_taken_total{"), 1.0);

    let refill = name_of(&lab.warm_cluster("warm"));
    lab.until_true("the job's head to go", || lab.pods("head").len() == 1);
    assert_ne!(token_of(&lab.head()), first_token);
    crate::dashboards::assert_closed(&lab, &refill);
    assert_replaced_after_a_driver_has_run(&lab, &refill);

    reader.follow_to_end();
    lab.until_true("every cluster to go", || lab.list(&Kind::RAY_CLUSTER).is_empty());
}

/// `used` is the namespace's only cluster.
fn assert_replaced_after_a_driver_has_run(lab: &Lab, used: &str) {
    // The cluster may be gone before the driver has ended.
    _ = lab
        .command("kubectl")
        .args(["exec", &lab.head(), "--", "python", "-c", "import ray; ray.init()"])
        .output();
    let deleted = lab.until("the cluster to go", || {
        let mut events = lab.events("DeletedRayCluster").into_iter();
        events.find(|event| event["note"].to_string().contains(used))
    });
    assert_contains(&deleted["note"], &format!("{used}: someone has run the job 0"));
    lab.until_true(
        "another",
        || matches!(&lab.list(&Kind::RAY_CLUSTER)[..], [only] if name_of(only) != used),
    );
}

#[test]
#[ignore = "long: make test-long runs it"]
fn an_unchanged_job_takes_a_cluster_in_each_mode_and_no_two_share_a_token() {
    let lab = Lab::new("pool-modes");
    lab.install_rogue(&component("rogue"), &[]);
    let with_token = |mut spec: Value| {
        spec["authOptions"] = json!({"mode": "token"});
        spec
    };
    let with_worker = job("httpmode", "HTTPMode", ON_A_WORKER, with_token(with_workers(1)));
    std::fs::write(lab.folder.path().join("job.yaml"), with_worker.to_string()).unwrap();
    std::fs::write(
        lab.folder.path().join("pool.yaml"),
        lab.rayprism(&["pool", "new", "job.yaml", "--head-only", "--name=heads"]),
    )
    .unwrap();
    lab.kubectl(&["apply", "-f", "pool.yaml"]);

    let others = ["K8sJobMode", "InteractiveMode", "RogueMode"]
        .map(|mode| job(&mode.to_lowercase(), mode, "true", with_token(head_only())));
    let mut tokens = BTreeSet::new();
    for job in others.into_iter().chain([with_worker]) {
        let name = name_of(&job);
        let cluster = lab.warm_cluster("heads");
        let head = name_of(&lab.pods_of(&cluster)[0]);
        tokens.insert(lab.kubectl(&["exec", &head, "--", "printenv", "RAY_AUTH_TOKEN"]));
        lab.take(&job.with(json!({"shutdownAfterJobFinishes": true})), &cluster);
        match name.as_str() {
            "interactivemode" => lab.submit_by_hand(&name, "true"),
            "httpmode" => _ = lab.kubectl(&["scale", "rayclusterpool", "heads", "--replicas=0"]),
            _ => {}
        }
        assert_eq!(
            lab.job_succeeds(&name)["status"]["rayClusterStatus"]["head"]["podName"],
            head
        );
        assert_contains(
            lab.rayprism(&["explain", &name]),
            "Its cluster came from RayClusterPool heads.",
        );
    }
    assert_eq!((tokens.len(), lab.metric("rayprism_pool_taken_total{")), (4, 4.0));
    lab.until_true("every cluster to go", || lab.list(&Kind::RAY_CLUSTER).is_empty());
}

#[test]
#[ignore = "long: make test-long runs it"]
fn the_autoscaler_of_a_pools_head_gives_the_job_its_workers() {
    let lab = Lab::new("pool-autoscaler");
    let autoscaled = |mut spec: Value| {
        spec["enableInTreeAutoscaling"] = json!(true);
        spec["autoscalerOptions"] = json!({"resources": {"requests": {"cpu": "50m"}}});
        spec
    };
    lab.apply(&pool("heads", 1, autoscaled(head_only())));
    let cluster = lab.warm_cluster("heads");
    let mut spec = autoscaled(with_workers(0));
    spec["workerGroupSpecs"][0]["rayStartParams"]["num-cpus"] = json!("1");
    lab.take(&job("j", "HTTPMode", ON_A_WORKER, spec), &cluster);
    lab.kubectl(&["delete", "rayclusterpool", "heads"]);
    let job = lab.job_succeeds("j");
    lab.until_true("the pool's next head to go", || lab.pods("head").len() == 1);
    assert_contains(lab.ray_log(&job), &format!("{}-small-worker-", name_of(&cluster)));
    let containers = lab.pods("head")[0]["status"]["containerStatuses"].take();
    assert_eq!(
        Vec::from_iter(
            containers
                .as_array()
                .unwrap()
                .iter()
                .map(|container| &container["restartCount"])
        ),
        [0, 0]
    );
}

#[test]
fn warm_pods_become_the_jobs_and_no_change_to_the_pool_disturbs_it() {
    let lab = Lab::new("pool-edits");
    let labelled = |labels: Value| {
        let mut spec = with_workers(1);
        spec["headGroupSpec"]["template"]["metadata"] = json!({"labels": labels});
        spec["workerGroupSpecs"][0]["template"]["metadata"] = json!({"labels": labels});
        spec
    };
    lab.apply(&pool("whole", 1, labelled(json!({"idle": "yes"}))));
    let cluster = lab.warm_cluster("whole");
    let warm = lab.pods_of(&cluster);
    assert_contains(lab.rayprism(&["explain", "rayclusterpool/whole"]), "It is full.");
    assert_contains(
        String::from_utf8_lossy(&lab.try_rayprism(&["check", "--rollback", "-n", &lab.namespace]).stdout),
        "/whole: KubeRay would keep",
    );

    lab.apply(&job("other", "HTTPMode", "true", unschedulable(head_only())));
    lab.job_in("other", "Initializing");
    let difference = "RayClusterPool whole differs in spec.rayClusterSpec.headGroupSpec.template.spec.nodeSelector.";
    assert_contains(lab.rayprism(&["explain", "other"]), difference);
    assert_contains(lab.until("the event", || lab.events("ColdStart").pop()), difference);
    lab.kubectl(&["delete", "rayjob", "other"]);

    lab.take(
        &job("j", "HTTPMode", UNTIL_RELEASED, labelled(json!({"team": "vision"}))),
        &cluster,
    );
    lab.apply(&pool("whole", 1, unschedulable(head_only())));
    lab.job_running("j");
    let pods = lab.pods_of(&cluster);
    let taken = lab.find(&Kind::RAY_CLUSTER, &name_of(&cluster)).unwrap();
    assert_eq!(uids(&pods), uids(&warm));
    for labels in pods.iter().map(|pod| &pod["metadata"]["labels"]) {
        assert_eq!(
            [&labels["team"], &labels["idle"], &labels["rayprism.dev/pool"]],
            [&json!("vision"), &Value::Null, &Value::Null]
        );
    }
    assert_eq!(taken["metadata"]["labels"]["ray.io/originated-from-cr-name"], "j");
    assert_eq!(taken["metadata"]["ownerReferences"][0]["name"], "j");

    let says = |part: &str| {
        lab.until_true(part, || {
            lab.pool_status("whole")["conditions"][0].to_string().contains(part)
        })
    };
    says("cannot be scheduled");
    lab.patch(
        "rayclusterpool",
        "whole",
        json!({"spec": {"replicas": 3, "maxAgeSeconds": 1}}),
    );
    says("spec.maxAgeSeconds: must be at least 600");
    assert_eq!(lab.list(&Kind::RAY_CLUSTER).len(), 2);
    lab.kubectl(&["delete", "rayclusterpool", "whole", "--cascade=foreground"]);
    lab.until_true("the pool's Pods to go", || lab.list(&Kind::POD).len() == 2);
    lab.release();
    lab.job_succeeds("j");
    assert_eq!(uids(&lab.list(&Kind::POD)), uids(&warm));
}

#[test]
#[ignore = "long: make test-long runs it"]
fn a_job_gets_the_present_value_of_a_secret_and_the_quota_that_an_idle_head_holds() {
    let lab = Lab::new("pool-secret");
    let set_password = |value: &str| {
        lab.apply(
            &json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"}, "stringData": {"PW": value}}),
        );
    };
    set_password("old");
    let quota = json!({"hard": {"pods": "2"}});
    lab.apply(&json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "q"}, "spec": quota}));
    let mut spec = head_only();
    head_pod(&mut spec)["containers"][0]["envFrom"] = json!([{"secretRef": {"name": "db"}}]);
    lab.apply(&pool("heads", 1, spec.clone()));

    // Its submitter needs the place that the pool would refill.
    let cluster = lab.warm_cluster("heads");
    lab.take(&job("first", "K8sJobMode", "echo PW=$PW", spec.clone()), &cluster);
    lab.job_succeeds("first");
    assert_contains(lab.rayprism(&["logs", "first"]), "PW=old");
    lab.kubectl(&["delete", "rayjob", "first"]);

    // This one starts cold, so the pool's new head is in its submitter's way.
    lab.warm_cluster("heads");
    set_password("new");
    lab.apply(&job("second", "K8sJobMode", "echo PW=$PW", spec));
    assert_contains(record(&lab.job_succeeds("second")), "NoneReady");
    assert_contains(lab.rayprism(&["logs", "second"]), "PW=new");
    assert_contains(json!(lab.events("DeletedRayCluster")), "waits for quota");
}

#[test]
#[ignore = "long: make test-long runs it"]
fn the_autoscaler_outlives_a_renamed_group_and_leaves_the_job_its_warm_worker() {
    let lab = Lab::new("pool-groups");
    let autoscaled = |min_replicas: u32, other_group: &str| {
        let mut spec = with_workers(1);
        spec["enableInTreeAutoscaling"] = json!(true);
        spec["autoscalerOptions"] =
            json!({"version": "v2", "idleTimeoutSeconds": 30, "resources": {"requests": {"cpu": "50m"}}});
        let mut kept = spec["workerGroupSpecs"][0].take();
        kept["rayStartParams"]["num-cpus"] = json!("1");
        kept["minReplicas"] = json!(min_replicas);
        let mut other = kept.clone();
        other["groupName"] = json!(other_group);
        other["replicas"] = json!(min_replicas);
        spec["workerGroupSpecs"] = json!([kept, other]);
        spec
    };
    lab.apply(&pool("whole", 1, autoscaled(1, "old")));
    let cluster = lab.warm_cluster("whole");
    let is_kept = |pod: &Value| pod["metadata"]["labels"]["ray.io/group"] == "small";
    let warm = name_of(&lab.pods_of(&cluster).into_iter().find(is_kept).unwrap());
    lab.for_a_while(35, "the worker to be idle for longer than its timeout", || {
        lab.find(&Kind::POD, &warm).is_some()
    });

    let entrypoint = format!("sleep 8; {ON_A_WORKER}");
    lab.take(&job("j", "HTTPMode", &entrypoint, autoscaled(0, "new")), &cluster);
    lab.kubectl(&["delete", "rayclusterpool", "whole"]);
    let head = lab.job_succeeds("j")["status"]["rayClusterStatus"]["head"]["podName"].take();
    assert_contains(lab.rayprism(&["logs", "j"]), &warm);
    lab.until_true("the autoscaler to remove the idle worker", || {
        lab.find(&Kind::POD, &warm).is_none()
    });
    let log = lab.kubectl(&["logs", head.as_str().unwrap(), "-c", "autoscaler"]);
    assert!(!log.contains("KeyError"), "{log}");
}
