//! Rules that hold for every workload. There is no webhook here, so all of it is the reconciler's work.

use rayprism_api::object::Kind;
use serde_json::{Value, json};

use crate::lab::{Lab, assert_contains, name_of, record};
use crate::manifests::*;

const GPU: &str = "nvidia.com/gpu";
pub const EVIL: &str = "evil.test/ray:1";

pub fn images() -> Value {
    builtin("Images", json!({"allowedPrefixes": ["rayproject/"]}))
}

/// At most four GPUs, and only Ray's own images.
fn guarded(name: &str) -> Lab {
    let lab = Lab::new(name);
    lab.apply_policy("cap", builtin("Limits", json!({"maxResources": {GPU: 4}})));
    lab.apply_policy("images", images());
    lab
}

fn container(name: &str, image: &str, gpus: u32) -> Value {
    json!({"name": name, "image": image, "resources": {"limits": {GPU: gpus}}})
}

/// A head that stays Pending, with these fields of its Pod.
fn head_with(fields: Value) -> Value {
    let mut spec = unschedulable(head_only());
    head_pod(&mut spec)
        .as_object_mut()
        .unwrap()
        .extend(fields.as_object().unwrap().clone());
    spec
}

pub fn evil() -> Value {
    head_with(json!({"containers": [container("ray", EVIL, 0)]}))
}

fn batch_job(container: Value) -> Value {
    let pod = json!({"restartPolicy": "Never", "nodeSelector": {"no": "such-node"}, "containers": [container]});
    json!({
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": "extra"},
        "spec": {"parallelism": 2, "template": {"spec": pod}},
    })
}

impl Lab {
    #[track_caller]
    pub fn assert_refused(&self, job: &str, policy: &str, parts: &[&str]) {
        let message = self.job_in(job, "ValidationFailed")["status"]["message"].take();
        assert_contains(&message, &format!("RayPolicy {}: ", self.mode_name(policy)));
        for part in parts {
            assert_contains(&message, part);
        }
    }

    #[track_caller]
    fn cluster_saying(&self, name: &str, part: &str) {
        self.until_true(part, || {
            self.find(&Kind::RAY_CLUSTER, name).unwrap()["status"]["reason"]
                .to_string()
                .contains(part)
        });
    }

    fn pod_uids(&self) -> Vec<Value> {
        self.list(&Kind::POD)
            .iter()
            .map(|pod| json!([pod["metadata"]["uid"], pod["metadata"]["deletionTimestamp"]]))
            .collect()
    }

    /// Events would show one that has gone again.
    #[track_caller]
    fn assert_no_pod_was_created(&self) {
        let created = [
            "CreatedHeadPod",
            "CreatedWorkerPod",
            "SuccessfulCreate",
            "FailedScheduling",
        ]
        .map(|reason| self.events(reason));
        assert_eq!((self.list(&Kind::POD), created.concat()), (Vec::new(), Vec::new()));
    }
}

#[test]
fn each_way_round_a_gpu_cap_and_an_image_rule_fails_and_says_why() {
    let lab = guarded("ways-round");
    let greedy = || head_with(json!({"containers": [container("ray", IMAGE, 5)]}));
    for mode in MODES {
        let name = mode.to_lowercase();
        lab.apply(&list([
            job(&format!("{name}-gpus"), mode, "true", greedy()),
            job(&format!("{name}-image"), mode, "true", evil()),
        ]));
        lab.assert_refused(
            &format!("{name}-gpus"),
            "cap",
            &[
                "spec.rayClusterSpec.headGroupSpec: ",
                "can grow to 5 nvidia.com/gpu",
                "may have 4",
            ],
        );
        lab.assert_refused(
            &format!("{name}-image"),
            "images",
            &[
                "headGroupSpec.template.spec.containers[0].image",
                "Use an image from rayproject/",
            ],
        );
    }

    lab.apply_mode("RogueMode", json!({"source": {"file": component("rogue")}}));
    let rogue = |name, deed: String| job(name, "RogueMode", "true", head_with(json!({}))).annotated("rogue/do", &deed);
    let patch = |added| {
        format!(
            "patch {}",
            json!([{"op": "add", "path": "/spec/headGroupSpec/template/spec/containers/-", "value": added}])
        )
    };
    let mut scaled = unschedulable(with_workers(0));
    scaled["enableInTreeAutoscaling"] = json!(true);
    scaled["workerGroupSpecs"][0]["maxReplicas"] = json!(3);
    scaled["workerGroupSpecs"][0]["numOfHosts"] = json!(2);
    scaled["workerGroupSpecs"][0]["template"]["spec"]["containers"] = json!([container("ray", IMAGE, 1)]);
    let mut autoscaler = head_with(json!({}));
    autoscaler["enableInTreeAutoscaling"] = json!(true);
    autoscaler["autoscalerOptions"] = json!({"image": EVIL});
    let init = |image, gpus| head_with(json!({"initContainers": [container("init", image, gpus)]}));
    let submitter = json!({"submitterPodTemplate": {"spec": {"containers": [container("submitter", EVIL, 0)]}}});
    let ways = [
        (
            rogue("patched-gpus", patch(container("extra", IMAGE, 5))),
            "cap",
            "can grow to 5",
        ),
        (
            rogue("patched-image", patch(container("extra", EVIL, 0))),
            "images",
            "containers[1].image",
        ),
        (
            rogue(
                "planned-gpus",
                format!("object {}", batch_job(container("extra", IMAGE, 3))),
            ),
            "cap",
            "Job/extra.spec.template: the workload can grow to 6",
        ),
        (
            rogue(
                "planned-image",
                format!("object {}", batch_job(container("extra", EVIL, 0))),
            ),
            "images",
            "Job/extra.spec.template.spec.containers[0].image",
        ),
        (
            job("hosts", "HTTPMode", "true", scaled.clone()),
            "cap",
            "workerGroupSpecs[0]: the workload can grow to 6",
        ),
        (
            job("init-gpus", "HTTPMode", "true", init(IMAGE, 5)),
            "cap",
            "can grow to 5",
        ),
        (
            job("init-image", "HTTPMode", "true", init(EVIL, 0)),
            "images",
            "initContainers[0].image",
        ),
        (
            job("autoscaler", "HTTPMode", "true", autoscaler.clone()),
            "images",
            "autoscalerOptions.image",
        ),
        (
            job_on_shared("submitter", "K8sJobMode", "true").with(submitter),
            "images",
            "submitter.spec.containers[0].image",
        ),
        (
            job("queued", "HTTPMode", "true", evil()).with(json!({"suspend": true, "shutdownAfterJobFinishes": true})),
            "images",
            EVIL,
        ),
    ];
    lab.apply(&list(ways.iter().map(|(job, ..)| job.clone())));
    for (job, policy, part) in &ways {
        lab.assert_refused(&name_of(job), policy, &[part]);
    }

    // The last claims to be a job's, which would have been reviewed already.
    let mut forged = cluster("forged", evil());
    let owner = lab.job("queued")["metadata"].take();
    forged["metadata"]["ownerReferences"] = json!([{
        "apiVersion": "ray.io/v1",
        "kind": "RayJob",
        "name": owner["name"],
        "uid": owner["uid"],
        "controller": true,
    }]);
    let clusters = [
        (cluster("gpus", greedy()), GPU),
        (cluster("hosts", scaled), GPU),
        (cluster("autoscaler", autoscaler), EVIL),
        (forged, EVIL),
    ];
    lab.apply(&list(clusters.iter().map(|(cluster, _)| cluster.clone())));
    for (cluster, part) in &clusters {
        lab.cluster_saying(&name_of(cluster), part);
    }
    lab.assert_no_pod_was_created();
    assert_eq!(lab.list(&Kind::SERVICE), Vec::<Value>::new());

    lab.until_true("the count", || lab.policy("cap")["status"]["violations"] == 10);
    let row = lab.kubectl(&["get", "raypolicy", &lab.mode_name("cap"), "--no-headers"]);
    assert_eq!(
        row.split_whitespace().skip(1).take(4).collect::<Vec<_>>(),
        ["Limits", "Enforce", "True", "10"]
    );
    assert_eq!(
        lab.metric(&format!(
            "rayprism_policy_violations{{name=\"{}\"",
            lab.mode_name("cap")
        )),
        10.0
    );
    assert_contains(lab.rayprism(&["explain", "hosts"]), "Correct what the policy names");
    assert_contains(lab.rayprism(&["policy", "list"]), &lab.mode_name("images"));

    lab.patch(
        "rayjob",
        "init-image",
        json!({"spec": {"rayClusterSpec": init(IMAGE, 0)}}),
    );
    lab.job_in("init-image", "Initializing");
    lab.head();
}

#[test]
fn an_edit_after_admission_gets_no_pod_that_breaks_a_rule() {
    let lab = guarded("policy-edits");
    lab.apply(
        &job("j", "HTTPMode", "true", unschedulable(with_workers(1))).with(json!({"shutdownAfterJobFinishes": true})),
    );
    lab.until_true("its Pods", || lab.list(&Kind::POD).len() == 2);
    let own = name_of(&lab.list(&Kind::RAY_CLUSTER)[0]);
    let before = lab.pod_uids();
    let edit_workers = |replicas: u32, image, gpus| {
        let mut groups = unschedulable(with_workers(replicas))["workerGroupSpecs"].take();
        groups[0]["template"]["spec"]["containers"] = json!([container("ray", image, gpus)]);
        lab.patch("raycluster", &own, json!({"spec": {"workerGroupSpecs": groups}}));
    };
    edit_workers(5, IMAGE, 1);
    lab.cluster_saying(&own, "spec.workerGroupSpecs[0]: the workload can grow to 5");
    edit_workers(2, EVIL, 0);
    lab.job_saying("j", EVIL);
    assert_eq!(lab.pod_uids(), before);
    assert_contains(audit(&lab), &format!("RayCluster {}/{own}", lab.namespace));
    edit_workers(2, IMAGE, 1);
    lab.until_true("the second worker", || lab.pods("worker").len() == 2);

    // A job's own spec has its effect on the next attempt.
    lab.patch("rayjob", "j", json!({"spec": {"rayClusterSpec": evil()}}));
    lab.job_when("j", |status| {
        condition(status, "PoliciesMet")["message"].to_string().contains(EVIL)
    });
    for suspend in [true, false] {
        lab.patch("rayjob", "j", json!({"spec": {"suspend": suspend}}));
        lab.assert_refused("j", "images", &[EVIL]);
    }
    lab.until_true("its Pods to go", || lab.list(&Kind::POD).is_empty());
    assert_eq!(lab.events("CreatedHeadPod").len(), 1);
}

#[test]
fn nothing_slips_through_while_a_policy_is_deleted_and_made_again() {
    let mut lab = guarded("replaced");
    lab.apply(&list([
        job("before", "HTTPMode", "true", evil()),
        cluster("before", evil()),
    ]));
    lab.assert_refused("before", "images", &[EVIL]);
    lab.cluster_saying("before", EVIL);

    lab.kubectl(&["delete", "raypolicy", &lab.mode_name("images")]);
    lab.job_saying("before", "has been deleted. The refusal stands");
    lab.apply(&list([
        job("between", "HTTPMode", "true", evil()),
        cluster("between", evil()),
    ]));
    lab.job_saying("between", "a deleted policy stays in force");
    lab.cluster_saying("between", "a deleted policy stays in force");
    lab.start_operator(&[]);
    lab.job_saying("between", "deleted just before the operator started");

    lab.apply_policy("images", images());
    for name in ["before", "between"] {
        lab.job_saying(name, EVIL);
        lab.cluster_saying(name, EVIL);
    }
    lab.assert_no_pod_was_created();
}

/// What `policy audit` prints, which must have found something.
fn audit(lab: &Lab) -> String {
    let output = lab.try_rayprism(&["policy", "audit", "-n", &lab.namespace]);
    assert_eq!(output.status.code(), Some(2), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// One cluster of real Ray serves all that needs one.
#[test]
fn defaults_reach_ray_and_no_change_of_policy_disturbs_a_running_job() {
    let lab = Lab::new("running");
    let team = |value| {
        builtin(
            "Defaults",
            json!({"env": [{"name": "TEAM", "value": value}], "activeDeadlineSeconds": 3600}),
        )
    };
    lab.apply_policy("a", team("vision"));
    lab.apply_policy("b", team("speech"));
    let script = "import os, ray; ray.init(); team = lambda: os.environ['TEAM']; \
                  print('driver', team(), 'worker', ray.get(ray.remote(num_cpus=1)(team).remote()), flush=True)";
    let manifest = job(
        "j",
        "K8sJobMode",
        &format!("python -c \"{script}\"; {UNTIL_RELEASED}"),
        with_workers(1),
    );
    let stored: Value = serde_json::from_slice(&lab.try_apply(&manifest, &["-o", "json"]).stdout).unwrap();
    let running = lab.job_running("j");
    // The head has no CPUs to offer, so the task ran on the worker.
    lab.until_true("the variable", || {
        lab.ray_log(&running).contains("driver vision worker vision")
    });
    assert_contains(
        lab.rayprism(&["explain", "j"]),
        &format!("env[TEAM], where it conflicts with RayPolicy {}", lab.mode_name("b")),
    );
    assert_eq!(lab.events("PolicyConflict").len(), 1);

    let before = lab.pod_uids();
    lab.apply_policy("a", team("changed"));
    lab.apply_policy(
        "images",
        builtin("Images", json!({"allowedPrefixes": ["registry.example.com/"]})),
    );
    lab.until_true("the violation", || {
        lab.policy("images")["status"]["violators"][0]["name"] == "j"
    });
    let wrong = lab.apply_policy(
        "images",
        builtin("Images", json!({"allowedPrefixes": "registry.example.com/"})),
    );
    assert_contains(
        &condition(&wrong, "Ready")["message"],
        "config.allowedPrefixes: invalid type",
    );
    assert_eq!(condition(&wrong, "Serving")["reason"], "LastGoodRevision");
    let listed = audit(&lab);
    assert!(
        listed
            .lines()
            .any(|line| line.contains(&format!("RayJob {}/j ", lab.namespace))
                && line.contains("Running")
                && line.contains(IMAGE)),
        "{listed}"
    );
    // The rogue allows everything, so the violation goes if it takes the installed policy's place.
    let candidate = format!("{}={}", lab.mode_name("images"), policy_component("rogue").display());
    lab.rayprism(&["policy", "audit", "-n", &lab.namespace, "--policy-module", &candidate]);
    lab.apply_policy(
        "rogue",
        json!({"source": {"file": policy_component("rogue")}, "config": {"do": "panic"}}),
    );
    lab.until_true("the fault", || {
        condition(&lab.policy("rogue")["status"], "Healthy")["reason"] == "GuestCrashed"
    });
    assert_eq!(lab.pod_uids(), before);

    lab.release();
    let ended = lab.job_succeeds("j");
    assert_eq!(
        (&ended["spec"], &ended["metadata"]["generation"]),
        (&stored["spec"], &json!(1))
    );
    assert_eq!((lab.pod_uids(), &record(&ended)["number"]), (before, &json!(1)));
}

#[test]
fn a_job_that_a_mode_plans_later_is_withheld() {
    let lab = guarded("planned-later");
    lab.apply_mode("RogueMode", json!({"source": {"file": component("rogue")}}));
    // No Ray is needed for a cluster to count as ready.
    let mut idle = head_only();
    let probe = json!({"exec": {"command": ["true"]}, "periodSeconds": 1});
    head_pod(&mut idle)["containers"] = json!([{
        "name": "ray",
        "image": IMAGE,
        "command": ["sleep", "infinity"],
        "readinessProbe": probe,
        "livenessProbe": probe,
    }]);
    let deed = format!("object-once-ready {}", batch_job(container("extra", IMAGE, 3)));
    lab.apply(
        &job("j", "RogueMode", "true", idle)
            .annotated("rogue/do", &deed)
            .annotated("ray.io/overwrite-container-cmd", "true"),
    );
    assert_contains(
        &lab.job_saying("j", "nothing more is created")["status"]["message"],
        "Job/extra.spec.template: the workload can grow to 6",
    );
    assert_eq!(lab.list(&Kind::JOB), Vec::<Value>::new());
}

#[test]
fn a_policy_that_misbehaves_holds_only_the_work_that_it_fails_on() {
    let lab = Lab::new("rogue-policy");
    let rogue = json!({"source": {"file": policy_component("rogue")}, "limits": {"fuel": 50_000_000}});
    lab.apply_policy("rogue", rogue);
    lab.apply_policy(
        "few",
        json!({"source": {"builtin": "Limits"}, "config": {"maxActiveDeadlineSeconds": 1}, "action": "Warn"}),
    );
    let deeds = [
        ("loop", "it used all its fuel"),
        ("panic", "the guest crashed"),
        ("patch", "the guest's patch was refused"),
    ];
    let ordered = |deed| job(deed, "HTTPMode", "true", head_with(json!({}))).annotated("rogue-policy/do", deed);
    lab.apply(&list(
        deeds
            .iter()
            .map(|(deed, _)| ordered(deed))
            .chain([ordered("bystander")]),
    ));
    lab.job_in("bystander", "Initializing");
    for (deed, cause) in deeds {
        assert!(lab.job_saying(deed, cause)["status"]["jobDeploymentStatus"].is_null());
    }
    lab.until_true("the count", || {
        condition(&lab.policy("rogue")["status"], "Healthy")["message"]
            .to_string()
            .contains("It fails on 3 workload(s)")
    });
    assert_eq!(
        (lab.metric("rayprism_policy_faults"), lab.list(&Kind::RAY_CLUSTER).len()),
        (3.0, 1)
    );
    assert_contains(
        &lab.until("the warning", || lab.events("PolicyWarning").pop())["note"],
        "spec.activeDeadlineSeconds",
    );

    lab.patch(
        "raypolicy",
        &lab.mode_name("rogue"),
        json!({"spec": {"failurePolicy": "Ignore"}}),
    );
    for (deed, _) in &deeds {
        lab.job_in(deed, "Initializing");
    }
}

#[test]
fn the_team_policy_example_covers_one_namespace() {
    let lab = Lab::new("team-policy");
    let mut neighbour = lab.neighbour("team-neighbour");
    neighbour.start_operator(&[]);
    lab.apply_policy(
        "team",
        json!({"source": {"file": policy_component("team")}, "config": {"team": "vision", "maxGpus": 1}}),
    );
    let with_gpus = |name, gpus| {
        job(
            name,
            "SidecarMode",
            "true",
            head_with(json!({"containers": [container("ray", IMAGE, gpus)]})),
        )
    };
    lab.apply(&list([with_gpus("modest", 1), with_gpus("greedy", 2)]));
    neighbour.apply(&with_gpus("greedy", 2));
    lab.assert_refused("greedy", "team", &["may grow to 2 GPUs; the cap is 1"]);
    let team = |lab: &Lab| {
        lab.find(&Kind::POD, &lab.head()).unwrap()["spec"]
            .to_string()
            .matches("vision")
            .count()
    };
    assert_eq!(
        (team(&lab), team(&neighbour)),
        (2, 0),
        "Ray's container and the submitter's"
    );
}
