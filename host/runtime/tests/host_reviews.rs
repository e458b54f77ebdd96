//! A review spares calls and checks where it can, and must come out as if it had spared none.
#![allow(clippy::unwrap_used, reason = "a helper's panic fails its test")]

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

use rayprism_api::{Json, Meta, RayJob};
use rayprism_core::policy::{self, Policy, PolicyState, Review, Selection, Template, Workload};
use rayprism_core::{Config, no_lookups};
use rayprism_runtime::harness::workspace_component;
use rayprism_runtime::{Compiler, Limits, PolicyModule, PolicyRevision, Runtime};
use serde_json::{Value, json};

const PACKAGES: [&str; 6] = [
    "defaults-policy",
    "images-policy",
    "limits-policy",
    "require-policy",
    "team-policy",
    "rogue-policy",
];

/// Each package's compiled guest.
static MODULES: LazyLock<BTreeMap<&str, Arc<PolicyModule>>> = LazyLock::new(|| {
    let runtime = Runtime::new().unwrap();
    let mut modules = BTreeMap::new();
    for package in PACKAGES {
        let bytes = std::fs::read(workspace_component(package)).unwrap();
        let module = runtime.load_policy(&bytes, &Limits::default(), &Compiler::InProcess);
        modules.insert(package, Arc::new(module.unwrap()));
    }
    modules
});

/// Policies that keep their answers from one review to the next, as the operator's do.
struct InForce {
    selection: Selection,
    calls: Arc<AtomicUsize>,
}

impl InForce {
    /// Each policy is given as its name, its guest's package and its config.
    fn new<const N: usize>(all: [(&str, &str, Value); N]) -> Self {
        let calls = Arc::<AtomicUsize>::default();
        let policies = all.map(|(name, package, config)| {
            let mut guest = PolicyRevision::new(name, MODULES[package].clone(), &Json::of(&config), Limits::default());
            let calls = calls.clone();
            guest.observer = Some(Arc::new(move |_, _, _| {
                calls.fetch_add(1, Ordering::Relaxed);
            }));
            let state = PolicyState::Ready(Arc::new(guest));
            Arc::new(Policy::new(name, Default::default(), state))
        });
        Self {
            selection: Selection::of(&policies, &Meta::default(), &Meta::default()),
            calls,
        }
    }

    fn usual() -> Self {
        let env = json!([{"name": "TEAM", "value": "all"}, {"name": "ZONE", "value": "a"}]);
        let defaults =
            json!({"env": env, "labels": {"site": "a"}, "activeDeadlineSeconds": 60, "ttlSecondsAfterFinished": 5});
        let limits = json!({"maxWorkers": 4, "maxActiveDeadlineSeconds": 60});
        let require = json!({"labels": ["team"], "modes": ["K8sJobMode"], "tokenAuth": true});
        Self::new([
            ("defaults", "defaults-policy", defaults),
            ("images", "images-policy", json!({"allowedPrefixes": ["rayproject/"]})),
            ("limits", "limits-policy", limits),
            ("require", "require-policy", require),
            ("team", "team-policy", json!({"team": "vision", "maxGpus": 2})),
        ])
    }

    /// Returns the review, and the number of calls to guests that it took.
    fn review(&self, workload: Workload) -> (Review, usize) {
        let review = policy::review(workload, &self.selection, &Config::default(), &no_lookups);
        (review, self.calls.swap(0, Ordering::Relaxed))
    }
}

/// Makes a job that the usual policies accept, and applies `edit` to it.
///
/// `edit` gets the manifest, with the submitter's template under the further key `submitter`.
fn job(edit: impl FnOnce(&mut Value)) -> Workload {
    let template = json!({"spec": {"containers": [{"name": "ray", "image": "rayproject/ray:2.55.0"}]}});
    let group = json!({"groupName": "small", "replicas": 1, "template": template});
    let cluster = json!({
        "rayVersion": "2.55.0",
        "authOptions": {"mode": "token"},
        "headGroupSpec": {"template": template},
        "workerGroupSpecs": [group],
    });
    let mut job = json!({
        "metadata": {"name": "first", "namespace": "default", "labels": {"team": "vision"}},
        "spec": {"entrypoint": "python train.py", "shutdownAfterJobFinishes": true, "rayClusterSpec": cluster},
        "submitter": template,
    });
    edit(&mut job);
    let submitter = Template {
        name: "submitter".to_owned(),
        template: job["submitter"].take().into(),
        count: 1,
    };
    let job = RayJob {
        metadata: serde_json::from_value(job["metadata"].take()).unwrap(),
        spec: Json::of(&job["spec"]),
        ..RayJob::default()
    };
    Workload::of_job(&job, vec![submitter]).unwrap()
}

fn policy_failures(review: &Review) -> Vec<String> {
    review.policy_failures.iter().map(ToString::to_string).collect()
}

#[test]
fn a_job_that_differs_only_in_what_no_policy_reads_takes_no_call() {
    let policies = InForce::usual();
    let (first, calls) = policies.review(job(|_| {}));
    assert_eq!((policy_failures(&first), calls), (Vec::new(), 7));

    let (second, calls) = policies.review(job(|job| {
        job["metadata"]["name"] = json!("second");
        job["metadata"]["labels"]["run"] = json!("2");
        job["spec"]["entrypoint"] = json!("python train.py --rate 2");
    }));
    assert_eq!(
        (policy_failures(&second), &second.mutations, calls),
        (Vec::new(), &first.mutations, 0)
    );
    assert_eq!(second.workload.cluster.unwrap().metadata.name, "second");
}

#[test]
fn submitters_that_differ_only_in_their_names_and_their_variables_values_take_no_call() {
    let policies = InForce::usual();
    let calls = ["first", "second"].map(|id| {
        let mut workload =
            job(|job| job["submitter"]["spec"]["containers"][0]["env"] = json!([{"name": "ID", "value": id}]));
        workload.templates[0].name = format!("Job/{id}.spec.template");
        let (review, calls) = policies.review(workload);
        let submitter = &review.workload.templates[0].template;
        assert_eq!(submitter["spec"]["containers"][0]["env"][0]["value"], id);
        calls
    });
    assert_eq!(calls, [7, 0]);
}

#[test]
fn whatever_was_reviewed_before_a_job_gets_the_answers_that_it_would_get_alone() {
    const HEAD: &str = "/spec/rayClusterSpec/headGroupSpec/template";
    const GROUP: &str = "/spec/rayClusterSpec/workerGroupSpecs/0";
    let head = format!("{HEAD}/spec/containers/0");
    let worker = format!("{GROUP}/template/spec/containers/0");
    let edits = [
        ("/metadata", "labels", json!({})),
        ("/spec", "submissionMode", json!("HTTPMode")),
        ("/spec", "activeDeadlineSeconds", json!(61)),
        ("/spec", "ttlSecondsAfterFinished", json!(1)),
        ("/spec", "shutdownAfterJobFinishes", json!(false)),
        ("/spec", "runtimeEnvYAML", json!("image_uri: elsewhere/ray")),
        ("/spec", "clusterSelector", json!({"ray.io/cluster": "shared"})),
        ("/spec/rayClusterSpec/authOptions", "mode", json!("disabled")),
        (HEAD, "metadata", json!({"annotations": {"a": "b"}})),
        (HEAD, "metadata", json!({"labels": {"site": "b"}})),
        (&head, "env", json!([{"name": "RAY_AUTH_MODE", "value": "disabled"}])),
        (GROUP, "replicas", json!(5)),
        (&worker, "image", json!("elsewhere/ray")),
        (&worker, "resources", json!({"limits": {"nvidia.com/gpu": "3"}})),
        (&worker, "env", json!([{"name": "ZONE", "value": "b"}])),
        ("/submitter/spec/containers/0", "image", json!("elsewhere/ray")),
        (
            "/submitter/spec/containers/0",
            "env",
            json!([{"name": "ZONE", "value": "b"}]),
        ),
    ];
    let outcome = |policies: &InForce, workload: &Workload| {
        let (review, _) = policies.review(workload.clone());
        (
            policy_failures(&review),
            policy::changes(workload, &review.workload),
            review.mutations,
        )
    };
    let shared = InForce::usual();
    let plain = job(|_| {});
    let of_plain = outcome(&InForce::usual(), &plain);
    // Each edit is tried twice, since the first time teaches the host what each guest reads.
    for (place, field, value) in edits.iter().chain(&edits) {
        let edited = job(|job| job.pointer_mut(place).unwrap()[field] = value.clone());
        assert_eq!(outcome(&shared, &plain), of_plain);
        assert_eq!(
            outcome(&shared, &edited),
            outcome(&InForce::usual(), &edited),
            "{place}/{field}"
        );
    }
}

#[test]
fn a_part_that_nests_too_deeply_for_the_host_does_not_pass_for_another() {
    let policies = InForce::new([("images", "images-policy", json!({"allowedPrefixes": ["rayproject/"]}))]);
    let violations = ["rayproject/ray", "elsewhere/ray"].map(|image| {
        let deep = (0..200).fold(json!(1), |inner, _| json!([inner]));
        let request = json!({"metadata": deep, "runtime_env": {"image_uri": image}});
        let mut workload = job(|_| {});
        workload.request = Some(Json::of(&request));
        policies.review(workload).0.policy_failures.len()
    });
    assert_eq!(violations, [0, 1]);
}

#[test]
fn a_number_does_not_pass_for_another_with_the_same_bits() {
    let policies = InForce::new([("limits", "limits-policy", json!({"maxActiveDeadlineSeconds": 60}))]);
    let violations = [json!(1), json!(f64::from_bits(1))].map(|seconds| {
        let mut workload = job(|_| {});
        workload.owner = Json::of(&json!({"kind": "RayJob", "spec": {"activeDeadlineSeconds": seconds}}));
        policies.review(workload).0.policy_failures.len()
    });
    assert_eq!(violations, [0, 1]);
}

#[test]
fn a_patch_to_a_request_is_skipped_where_there_is_none() {
    let patch = r#"patch [{"op": "add", "path": "/request", "value": {"metadata": {}}}]"#;
    let mut workload = job(|_| {});
    workload.request = None;
    let (review, _) = InForce::new([("rogue", "rogue-policy", json!({"do": patch}))]).review(workload);
    assert_eq!((policy_failures(&review), review.workload.request), (Vec::new(), None));
}

#[test]
fn a_guest_that_does_not_say_what_it_reads_is_called_each_time() {
    let policies = InForce::new([("rogue", "rogue-policy", json!({}))]);
    for _ in 0..2 {
        let (_, calls) = policies.review(job(|_| {}));
        assert_eq!(calls, 2);
    }
}

#[test]
fn an_invalid_patch_is_put_down_to_its_own_policy_whichever_comes_first() {
    for bad in ["a", "z"] {
        let policies = InForce::new([
            (bad, "defaults-policy", json!({"tolerations": [{"kee": "gpu"}]})),
            ("team", "team-policy", json!({"team": "vision", "maxGpus": 2})),
        ]);
        let (review, _) = policies.review(job(|_| {}));
        let [failure] = &policy_failures(&review)[..] else {
            panic!("{review:?}")
        };
        assert!(failure.starts_with(&format!("RayPolicy {bad}:")), "{failure}");
        assert!(failure.contains("kee: unknown field"), "{failure}");
        let mutators: Vec<_> = review.mutations.iter().map(|mutation| &mutation.policy).collect();
        assert_eq!(mutators, ["team"; 3]);
    }
}
