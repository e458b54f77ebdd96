//! A mode for tests. It plans as HTTPMode does, unless the job's annotation `rogue/do` orders it to misbehave. An order
//! is an action, a space, and an argument.
//!
//! It implements the WIT world directly, since the SDK would keep it from several of these.

use std::hint::black_box;

use rayprism_sdk::builtin::http;
use rayprism_sdk::export::rayprism::mode::types::{ClusterPlan, Plan, PlannedObject, Snapshot};
use rayprism_sdk::export::{Adapter, Guest};
use rayprism_sdk::{Descriptor, Document, Level, Mode, ObjectPolicy, Phase, Violation, json, log};

/// Tests make a second version by changing these bytes in the component.
static VERSION: &str = "rogue-version-1";
/// Tests change these bytes too, to have it require a capability that no host has.
static REQUIRED: &str = "submitters";

/// Returns what the job's annotation orders, or an empty string.
fn order(job: &Document) -> String {
    job.annotation("rogue/do").unwrap_or_default()
}

/// The mode that [`Rogue`] starts from.
struct WellBehaved;

impl Mode for WellBehaved {
    fn describe() -> Descriptor {
        Descriptor::new("RogueMode", black_box(VERSION))
            .requires(black_box(REQUIRED))
            .creates("v1", "ConfigMap")
            .creates("v1", "Secret")
            .creates("batch/v1", "Job")
            .creates("rbac.authorization.k8s.io/v1", "RoleBinding")
    }

    fn reconcile(snapshot: &rayprism_sdk::Snapshot) -> rayprism_sdk::Result<rayprism_sdk::Plan> {
        let mut plan = http::plan(snapshot, snapshot.request())?;
        plan.status.message = Some(black_box(VERSION).to_owned());
        Ok(plan)
    }

    fn extend_plan(snapshot: &rayprism_sdk::Snapshot, extensions: &mut rayprism_sdk::PlanExtensions) {
        let is_asked = order(&snapshot.job) == "run-head-once";
        extensions.head_runs_once = is_asked && snapshot.host_has("headRunsOnce");
    }
}

struct Rogue;

impl Guest for Rogue {
    fn describe() -> Descriptor {
        WellBehaved::describe()
    }

    fn validate(job: String, _config: String) -> Result<Vec<Violation>, String> {
        let stalls = order(&Document::new(job)) == "stall";
        while black_box(stalls) {}
        Ok(Vec::new())
    }

    fn reconcile(snapshot: Snapshot) -> Result<Plan, String> {
        let order = order(&Document::new(snapshot.job.clone()));
        let (action, argument) = order.split_once(' ').unwrap_or((&order, ""));
        let calls = snapshot.state.parse().unwrap_or(0) + 1;
        let mut plan = Adapter::<WellBehaved>::reconcile(snapshot)?;
        if action == "rename" {
            rename(calls, &mut plan);
        }
        misbehave(action, argument, &mut plan)?;
        Ok(plan)
    }
}

/// Plans an invalid ConfigMap, under a new name in each call.
fn rename(calls: i32, plan: &mut Plan) {
    let metadata = json!({"name": format!("try-{calls}")});
    let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"no key": ""}});
    plan.objects.push(PlannedObject {
        policy: ObjectPolicy::CreateOnce,
        object: object.to_string(),
    });
    plan.state = calls.to_string();
}

fn misbehave(action: &str, argument: &str, plan: &mut Plan) -> Result<(), String> {
    // With no argument, an action goes on until a limit stops it.
    let amount: usize = argument.parse().unwrap_or(usize::MAX);
    match action {
        "loop" => {
            for round in 0..amount {
                black_box(round);
            }
        }
        "allocate" => {
            for _mebibyte in 0..amount {
                std::mem::forget(black_box(Vec::<u8>::with_capacity(1 << 20)));
            }
        }
        "recurse" => {
            recurse(amount);
        }
        "log" => {
            for _line in 0..amount {
                log(Level::Info, "chatter");
            }
        }
        "panic" => panic!("{argument}"),
        "fail" => return Err(argument.to_owned()),
        "bytes" => apply(plan, config_map("large", &"x".repeat(amount))),
        "objects" => {
            for index in 0..amount {
                apply(plan, config_map(&format!("many-{index}"), ""));
            }
        }
        "object" => apply(plan, argument.to_owned()),
        "object-once-ready" if plan.submit.is_some() => apply(plan, argument.to_owned()),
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

fn apply(plan: &mut Plan, object: String) {
    plan.objects.push(PlannedObject {
        policy: ObjectPolicy::Apply,
        object,
    });
}

fn config_map(name: &str, text: &str) -> String {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"text": text}}).to_string()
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
