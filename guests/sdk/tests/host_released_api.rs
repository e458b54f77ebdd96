//! What a mode's source could do with the released SDK: build its structs from their fields, and match its enums with
//! no wildcard. None of these may gain a field or a variant, so additions go into types that are `non_exhaustive`.

use rayprism_sdk::builtin::{http, interactive, k8s_job, sidecar};
use rayprism_sdk::{Access, Cluster, ClusterPlan, Completion, Descriptor, Document, JobIdSource, Kind, Mode, Object};
use rayprism_sdk::{ObjectState, Phase, Plan, Reason, Request, Result, Snapshot, Status, Submitter, Violation};

/// It has only the methods that were required at the release.
struct Released;

impl Mode for Released {
    fn describe() -> Descriptor {
        Descriptor {
            name: "Released".to_owned(),
            version: "1".to_owned(),
            kinds: Vec::new(),
            job_id: JobIdSource::Host,
            extensions: "{}".to_owned(),
        }
    }

    fn reconcile(snapshot: &Snapshot) -> Result<Plan> {
        let Cluster {
            desired: _,
            live: _,
            ready: _,
            desired_workers: _,
            min_workers: _,
            head_pod: _,
        } = snapshot.cluster;
        let Access {
            address: _,
            port: _,
            env: _,
            env_from: _,
            volumes: _,
            volume_mounts: _,
            shell: _,
        } = snapshot.access;
        Ok(literal_plan())
    }
}

fn literal_plan() -> Plan {
    Plan {
        status: Status::new(Phase::Running),
        cluster: ClusterPlan::Hold,
        later_pods: Vec::new(),
        objects: Vec::new(),
        submit: None,
        events: Vec::new(),
        state: String::new(),
        wake_at: None,
        hold_teardown: false,
    }
}

type Describe = fn(&str, &str) -> Descriptor;
type Validate = fn(&Document, &Document) -> Vec<Violation>;
type MakePlan = fn(&Snapshot, Request) -> Result<Plan>;

/// The functions of each built-in mode, with their released signatures.
const BUILT_IN: [(Describe, Validate, MakePlan); 4] = [
    (http::describe, http::validate, http::plan),
    (interactive::describe, interactive::validate, interactive::plan),
    (k8s_job::describe, k8s_job::validate, k8s_job::plan),
    (sidecar::describe, sidecar::validate, sidecar::plan),
];

#[test]
fn released_structs_are_built_from_their_fields_and_enums_matched_whole() {
    assert_eq!(Released::describe(), Descriptor::new("Released", "1"));
    assert_eq!(literal_plan(), Plan::hold(Status::new(Phase::Running)));
    let kind = Kind {
        api_version: "batch/v1".to_owned(),
        kind: "Job".to_owned(),
    };
    let object = Object {
        kind,
        name: "a".to_owned(),
        state: ObjectState::Gone,
    };
    // Each of these compiles only while its pattern covers the whole enum.
    match object.state {
        ObjectState::Pending | ObjectState::Gone | ObjectState::Refused(_) => {}
        ObjectState::Live { object: _, pods: _ } => {}
    }
    let (Completion::Unfinished | Completion::Succeeded(_) | Completion::Failed(_)) = object.completion();
    let (ClusterPlan::Hold | ClusterPlan::Create(_)) = literal_plan().cluster;
    let (Reason::AppFailed | Reason::SubmissionFailed) = Reason::AppFailed;
}

#[test]
fn a_mode_that_builds_on_a_built_in_one_declares_nothing_until_it_says_so() {
    for (describe, ..) in BUILT_IN {
        assert_eq!(describe("Mine", "1").extensions, "{}");
    }
    let declared = http::describe("Mine", "1")
        .requires("a")
        .submits_by(&[Submitter::Job])
        .requires("b");
    assert_eq!(declared.extensions, r#"{"requires":["a","b"],"submitters":["Job"]}"#);
}
