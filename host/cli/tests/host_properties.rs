//! Tests what holds for any input, from a manifest's text to the objects that the compiled guests make of it.
#![allow(clippy::unwrap_used, reason = "a helper's panic fails its test")]

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock};

use proptest::prelude::*;
use proptest::sample::{Index, select};
use rayprism_api::cluster::{self, RayClusterSpec};
use rayprism_api::job::{AttemptRecord, RayJob};
use rayprism_api::json::Json;
use rayprism_api::manifest::{self, Manifest};
use rayprism_api::{keys, text, yaml};
use rayprism_core::Config;
use rayprism_core::job::{Modes, Resolution};
use rayprism_core::no_lookups;
use rayprism_core::policy::NoPolicies;
use rayprism_core::render::{self, Rendering};
use rayprism_runtime::{Compiler, Digest, Limits, Permissions, Revision, Runtime, builtin};
use serde_json::{Value, json};

const SAMPLES: [&str; 7] = [
    include_str!("../../../samples/k8s-job.yaml"),
    include_str!("../../../samples/http.yaml"),
    include_str!("../../../samples/sidecar.yaml"),
    include_str!("../../../samples/interactive.yaml"),
    include_str!("../../../samples/pool.yaml"),
    include_str!("../../../samples/service.yaml"),
    include_str!("../../../samples/cron-job.yaml"),
];
/// This pattern makes any text, rich in the characters that shells, Kubernetes and JSON treat specially.
const AWKWARD: &str = r#"(?s)(\$\(A\)|\$\$|[$'"`\\\n ;]|.){0,20}"#;

/// The built-in modes, by name.
struct Builtins(BTreeMap<&'static str, Arc<Revision>>);

static MODES: LazyLock<Builtins> = LazyLock::new(|| {
    let runtime = Runtime::new().unwrap();
    let mut modes = BTreeMap::new();
    for (name, component) in builtin::MODES {
        let module = runtime
            .load(component, &Limits::default(), &Compiler::InProcess)
            .unwrap();
        let revision = Revision::new(module.into(), &Json::default(), Permissions::default());
        modes.insert(name, Arc::new(revision));
    }
    Builtins(modes)
});

impl Modes for Builtins {
    fn current(&self, _job: &RayJob, mode: &str) -> Resolution {
        match self.0.get(mode) {
            Some(guest) => Resolution::Ready {
                guest: guest.clone(),
                seal: String::new(),
            },
            None => Resolution::Unknown { known: Vec::new() },
        }
    }

    fn pinned(&self, job: &RayJob, record: &AttemptRecord) -> Resolution {
        self.current(job, &record.mode)
    }
}

fn sample(text: &str) -> Value {
    yaml::documents(text).unwrap().pop().unwrap()
}

/// Renders the last manifest in a text. The error is the message that a user would get.
fn render(text: &str) -> Result<Rendering, String> {
    let config = Config::default();
    let mut manifests = manifest::read(text).map_err(|error| error.to_string())?;
    let rendered = match manifests.pop() {
        Some(Manifest::Job(job)) => render::job(&job, &config, &*MODES, &NoPolicies, &[], &no_lookups),
        Some(Manifest::Pool(pool)) => {
            render::pool(&pool, &config, &NoPolicies, &no_lookups).map(|(rendering, _)| rendering)
        }
        Some(Manifest::Service(service)) => render::service(&service, &config, &NoPolicies, &no_lookups),
        Some(Manifest::CronJob(cron_job)) => {
            render::cron_job(&cron_job, &config, &*MODES, &NoPolicies, &[], &no_lookups)
        }
        _ => Ok(Rendering::default()),
    };
    rendered.map_err(|error| error.0)
}

fn any_json() -> impl Strategy<Value = Value> {
    let number = select(vec![-1, 0, 1, 3, 65_536, i64::from(i32::MAX), i64::MAX]);
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        number.prop_map(Value::from),
        prop_oneof![AWKWARD, "[a-z0-9]{1,5}"].prop_map(Value::from),
    ];
    leaf.prop_recursive(3, 12, 3, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::btree_map("[a-c/~\"]{0,2}", inner, 0..3).prop_map(Value::from_iter),
        ]
    })
}

/// Returns the JSON Pointer of everything in `value`. The last is that of `value` itself.
fn pointers(value: &Value) -> Vec<String> {
    let mut all = Vec::new();
    let mut add_below = |step: String, child: &Value| {
        for pointer in pointers(child) {
            all.push(format!("/{step}{pointer}"));
        }
    };
    match value {
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                add_below(index.to_string(), item);
            }
        }
        Value::Object(fields) => {
            for (name, field) in fields {
                add_below(name.replace('~', "~0").replace('/', "~1"), field);
            }
        }
        _ => {}
    }
    all.push(String::new());
    all
}

/// Returns the request that the operator posts, or else the one that a submitter finds in its environment.
fn delivered_request(rendering: &Rendering) -> Value {
    let pods = rendering
        .objects
        .iter()
        .map(|object| object.pointer("/spec/template").unwrap_or(object));
    let containers = pods.filter_map(|pod| pod["spec"]["containers"].as_array()).flatten();
    let variables = containers.filter_map(|container| container["env"].as_array()).flatten();
    let chunks = variables.filter(|variable| variable["name"].as_str().unwrap().starts_with("RAYPRISM_REQUEST_"));
    let text: String = chunks.map(|chunk| chunk["value"].as_str().unwrap()).collect();
    assert!(!text.contains('$'), "Kubernetes would expand {text}");
    match &rendering.submission {
        Some(request) => request.value(),
        None => serde_json::from_str(&text).unwrap(),
    }
}

proptest! {
    #[test]
    fn a_manifest_with_any_one_value_replaced_renders_soundly_or_is_refused_with_a_cause(
        text in select(SAMPLES.as_slice()), place: Index, value in any_json(),
    ) {
        let mut job = sample(text);
        let pointer = place.get(&pointers(&job)).clone();
        *job.pointer_mut(&pointer).unwrap() = value;
        match render(&job.to_string()) {
            // The guests are ours, so a fault in one is a bug, and not a valid cause.
            Err(cause) => prop_assert!(!cause.is_empty() && !cause.starts_with("Mode "), "{cause}"),
            Ok(rendering) => {
                let mut names = BTreeSet::new();
                for object in &rendering.objects {
                    let name = object["metadata"]["name"].as_str().unwrap();
                    prop_assert!(text::is_dns_subdomain(name), "{name}");
                    let is_unique = names.insert((object["kind"].as_str(), name));
                    prop_assert!(is_unique, "{name}");
                }
            }
        }
    }

    #[test]
    fn a_manifest_that_is_damaged_anywhere_is_read_or_refused_briefly(
        text in select(SAMPLES.as_slice()),
        place: Index,
        lost in 0..40usize,
        noise in r"[\[\]{}:&*!|>#\t\n' -]{0,3}",
    ) {
        let start = place.index(text.len());
        let damaged = [&text[..start], &noise, text.get(start + lost..).unwrap_or_default()].concat();
        if let Err(cause) = manifest::read(&damaged) {
            prop_assert!((10..1000).contains(&cause.to_string().len()), "{cause}");
        }
    }

    #[test]
    fn a_users_text_reaches_ray_unchanged_in_every_mode_that_submits(
        text in select(&SAMPLES[..3]),
        words in AWKWARD,
        value in AWKWARD,
        repeats in select([1, 1, 1, 9000].as_slice()),
    ) {
        let mut job = sample(text);
        let entrypoint = format!("echo {}", words.repeat(repeats));
        job["spec"]["entrypoint"] = json!(entrypoint);
        job["spec"]["runtimeEnvYAML"] = json!(yaml::to_string(&json!({"env_vars": {"A": value}})).unwrap());
        let request = delivered_request(&render(&job.to_string()).unwrap());
        prop_assert_eq!(&request["entrypoint"], &entrypoint);
        prop_assert_eq!(&request["runtime_env"]["env_vars"]["A"], &value);
    }

    #[test]
    fn any_document_survives_being_printed_as_yaml(value in any_json()) {
        let document = json!({"value": value});
        prop_assert_eq!(yaml::documents(&yaml::to_string(&document).unwrap()).unwrap(), [document]);
    }

    #[test]
    fn the_sdk_finds_what_a_whole_parse_would(value in any_json(), place: Index, beyond in "(|/0|/a)") {
        let pointer = place.get(&pointers(&value)).clone() + &beyond;
        let found = rayprism_sdk::Document::new(format!("{value:#}")).at(&pointer);
        prop_assert_eq!(found, value.pointer(&pointer).cloned().unwrap_or_default());
    }

    #[test]
    fn a_guests_patch_never_changes_whose_cluster_it_is(
        op in "add|replace|remove|move|copy", path: Index, from: Index, value in any_json(),
    ) {
        let metadata = json!({"name": "c", "namespace": "n", "labels": {keys::ORIGIN_NAME: "j"}, "annotations": {}});
        let desired = json!({"metadata": metadata, "spec": sample(SAMPLES[0])["spec"]["rayClusterSpec"]});
        let places = pointers(&desired);
        let patch = json!([{"op": op, "path": path.get(&places), "from": from.get(&places), "value": value}]);
        if let Ok(cluster) = cluster::patched(&Json::of(&desired), &Json::of(&patch)) {
            let metadata = &cluster.metadata;
            prop_assert_eq!(&metadata.name, "c");
            prop_assert_eq!(&metadata.namespace, "n");
            prop_assert_eq!(metadata.label(keys::ORIGIN_NAME), Some("j"));
            prop_assert!(cluster.spec.parse::<RayClusterSpec>("spec").is_ok());
        }
    }

    #[test]
    fn an_attempt_record_reads_back_on_its_own_job_alone(number: u32, state in AWKWARD, uid in "[ab]") {
        let record = AttemptRecord { uid: "a".to_owned(), number, state, ..AttemptRecord::default() };
        let job = json!({"metadata": {"uid": uid, "annotations": {keys::ATTEMPT: Json::of(&record).text()}}});
        let job: RayJob = serde_json::from_value(job).unwrap();
        let expected = if uid == record.uid { Some(record) } else { None };
        prop_assert_eq!(AttemptRecord::stored(&job), expected);
    }

    #[test]
    fn a_ray_version_is_read_whatever_follows_its_minor(
        major in 0..9u8, minor: u8, rest in r"(|\.0|\.1rc1|-py311|\.0\.dev0)",
    ) {
        let spec = RayClusterSpec { ray_version: format!("{major}.{minor}{rest}"), ..RayClusterSpec::default() };
        prop_assert_eq!(spec.version(), Some((major.into(), minor.into())));
    }

    #[test]
    fn only_a_whole_digest_reads_back(bytes: Vec<u8>, place: Index) {
        let digest = Digest::of(&bytes);
        let text = digest.to_string();
        prop_assert_eq!(Digest::parse(&text), Some(digest));
        let shortened = &text[..place.index(text.len())];
        prop_assert_eq!(Digest::parse(shortened), None);
    }
}
