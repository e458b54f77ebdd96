//! HTTPMode, until the job's annotation `rogue/do` says otherwise: a deed, a space, and an argument.
//!
//! It implements the WIT world directly, since the SDK would keep it from several of these.

use std::hint::black_box;

use rayprism_sdk::builtin::http;
use rayprism_sdk::export::rayprism::mode::types::{ClusterPlan, Plan, PlannedObject, Snapshot};
use rayprism_sdk::export::{Adapter, Guest};
use rayprism_sdk::{Descriptor, Document, Level, Mode, ObjectPolicy, Phase, Violation, json, log};

/// Tests make a second version by changing these bytes in the component.
static VERSION: &str = "rogue-version-1";
/// Likewise, to have it require what no host has.
static REQUIRED: &str = "submitters";

struct WellBehaved;

impl Mode for WellBehaved {
    fn describe() -> Descriptor {
        let kinds = [
            ("v1", "ConfigMap"),
            ("v1", "Secret"),
            ("batch/v1", "Job"),
            ("rbac.authorization.k8s.io/v1", "RoleBinding"),
        ];
        let plain = Descriptor::new("RogueMode", black_box(VERSION)).requires(black_box(REQUIRED));
        kinds.iter().fold(plain, |descriptor, (api_version, kind)| {
            descriptor.creates(api_version, kind)
        })
    }

    fn reconcile(snapshot: &rayprism_sdk::Snapshot) -> rayprism_sdk::Result<rayprism_sdk::Plan> {
        let mut plan = http::plan(snapshot, snapshot.request())?;
        plan.status.message = Some(black_box(VERSION).to_owned());
        Ok(plan)
    }

    fn extend_plan(snapshot: &rayprism_sdk::Snapshot, extensions: &mut rayprism_sdk::PlanExtensions) {
        let is_asked = snapshot
            .job
            .annotation("rogue/do")
            .is_some_and(|deed| deed == "run-head-once");
        extensions.head_runs_once = is_asked && snapshot.host_has("headRunsOnce");
    }
}

struct Rogue;

impl Guest for Rogue {
    fn describe() -> Descriptor {
        WellBehaved::describe()
    }

    fn validate(job: String, _config: String) -> Result<Vec<Violation>, String> {
        let stalls = Document::new(job)
            .annotation("rogue/do")
            .is_some_and(|deed| deed == "stall");
        while black_box(stalls) {}
        Ok(Vec::new())
    }

    fn reconcile(snapshot: Snapshot) -> Result<Plan, String> {
        let order = Document::new(snapshot.job.clone())
            .annotation("rogue/do")
            .unwrap_or_default();
        let (deed, argument) = order.split_once(' ').unwrap_or((&order, ""));
        let calls = snapshot.state.parse().unwrap_or(0) + 1;
        let mut plan = Adapter::<WellBehaved>::reconcile(snapshot)?;
        if deed == "rename" {
            let metadata = json!({"name": format!("try-{calls}")});
            let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"no key": ""}});
            plan.objects.push(PlannedObject {
                policy: ObjectPolicy::CreateOnce,
                object: object.to_string(),
            });
            plan.state = calls.to_string();
        }
        misbehave(deed, argument, &mut plan).map(|()| plan)
    }
}

fn misbehave(deed: &str, argument: &str, plan: &mut Plan) -> Result<(), String> {
    let amount: usize = argument.parse().unwrap_or(usize::MAX);
    let apply = |object: String| PlannedObject {
        policy: ObjectPolicy::Apply,
        object,
    };
    let config_map = |name: String, text: String| {
        apply(
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"text": text}})
                .to_string(),
        )
    };
    match deed {
        "loop" => (0..amount).for_each(|round| _ = black_box(round)),
        "allocate" => (0..amount).for_each(|_| std::mem::forget(black_box(Vec::<u8>::with_capacity(1 << 20)))),
        "recurse" => _ = recurse(amount),
        "log" => (0..amount).for_each(|_| log(Level::Info, "chatter")),
        "panic" => panic!("{argument}"),
        "fail" => return Err(argument.to_owned()),
        "bytes" => plan.objects.push(config_map("large".into(), "x".repeat(amount))),
        "objects" => plan
            .objects
            .extend((0..amount).map(|index| config_map(format!("many-{index}"), String::new()))),
        "object" => plan.objects.push(apply(argument.to_owned())),
        "object-once-ready" if plan.submit.is_some() => plan.objects.push(apply(argument.to_owned())),
        "patch" => plan.cluster = ClusterPlan::Create(argument.to_owned()),
        "submit" => plan.submit = Some(argument.to_owned()),
        "state" => plan.state = "x".repeat(amount),
        "reason" => plan.status.reason = Some(argument.to_owned()),
        "wait" => plan.status.phase = Phase::Waiting,
        "run" => plan.status.phase = Phase::Running,
        "extend" => plan.extensions = argument.to_owned(),
        _ => {}
    }
    Ok(())
}

fn recurse(depth: usize) -> usize {
    if depth == 0 {
        0
    } else {
        black_box(recurse(depth - 1)) + 1
    }
}

#[allow(unsafe_code)]
const _: () = {
    rayprism_sdk::export::export_world!(Rogue with_types_in rayprism_sdk::export);
};
