//! Modes that run child RayJobs on their job's cluster.

use rayprism_api::object::Kind;
use rayprism_api::yaml;
use serde_json::{Value, json};

use crate::lab::{Lab, assert_contains, name_of, stdout};
use crate::manifests::*;

const ALLOW_CHILDREN: [&str; 2] = ["--allow-kind", "ray.io/v1/RayJob"];
/// A trial notes its name, and then runs its command.
const TRIAL: &str = r#"trial() { echo $1 >>/tmp/trials; eval "$2"; }; trial"#;

pub fn a_sweep_runs_each_trial_once_and_sums_them_up(lab: &Lab) {
    lab.install(&component("sweep"), &ALLOW_CHILDREN);
    let trials = json!([
        "quick true",
        "failing false",
        format!("held '{UNTIL_RELEASED}'"),
        "endless 'sleep 3600'"
    ]);
    lab.apply(&job_on_shared("sweep", "SweepMode", TRIAL).annotated("sweep.example/trials", &trials.to_string()));
    lab.supervised_job("sweep", |status| {
        let count = |key: &str| status["outputs"][key].as_str().map_or(0, |text| text.parse().unwrap());
        count("succeeded") + count("failed") >= 2
    });
    assert_eq!(children(lab, "sweep").len(), 4);
    let started_trials = || {
        let noted = lab.kubectl(&["exec", &lab.head(), "--", "sort", "/tmp/trials"]);
        noted.lines().map(str::to_owned).collect::<Vec<_>>()
    };
    lab.soon_true("every trial to start", || started_trials().len() >= 4);

    // One has ended, and keeps its result. The other still runs, and counts as failed.
    for trial in ["quick", "endless"] {
        let is_the_trial = |child: &Value| child["spec"]["entrypoint"].to_string().contains(trial);
        let child = children(lab, "sweep").into_iter().find(is_the_trial).unwrap();
        lab.kubectl(&["delete", "rayjob", &name_of(&child), "--timeout=60s"]);
    }
    lab.soon_true("the second failure", || lab.output("sweep", "failed") == "2");
    lab.release();

    let status = lab.job_soon_in("sweep", "Failed")["status"].take();
    assert_eq!(status["outputs"]["succeeded"], "2", "{status:#}");
    assert_eq!(status["outputs"]["failed"], "2", "{status:#}");
    assert_contains(lab.rayprism(&["explain", "sweep"]), "2 of 4 trials succeeded");
    assert_eq!(started_trials(), ["endless", "failing", "held", "quick"]);
    assert_eq!(children(lab, "sweep").len(), 2);

    lab.kubectl(&["delete", "rayjob", "sweep", "--timeout=60s"]);
    lab.soon_true("the children to go", || lab.list(&Kind::RAY_JOB).is_empty());
}

pub fn training_is_followed_by_its_evaluation(lab: &Lab) {
    lab.install(&component("train-evaluate"), &ALLOW_CHILDREN);
    let trained = |name, training, evaluation| {
        job_on_shared(name, "TrainEvaluate", training).annotated("evaluate.example/entrypoint", evaluation)
    };
    lab.apply(&list([
        trained("good", "sleep 2; touch /tmp/model", "test -e /tmp/model"),
        trained("bad", "true", "echo too many errors; false"),
        trained("untrained", "false", "true"),
    ]));

    lab.supervised_job_in("good", "Complete");
    assert_eq!(lab.output("good", "evaluation"), "Complete");
    assert_eq!(children(lab, "good")[0]["status"]["jobStatus"], "SUCCEEDED");

    let bad = lab.supervised_job_in("bad", "Failed");
    assert_eq!(lab.output("bad", "evaluation"), "Failed");
    assert_contains(&bad["status"]["message"], "The evaluation has failed");

    lab.supervised_job_in("untrained", "Failed");
    assert_eq!(children(lab, "untrained"), Vec::<Value>::new());
}

/// This takes the jobs that [`training_is_followed_by_its_evaluation`] has left.
pub fn a_failed_job_is_captured_with_the_plan_that_failed_it(lab: &Lab) {
    let capture = |job| {
        let case = stdout(lab.mode_command(&["capture", job, "-o", "-"]));
        yaml::documents(&case).unwrap().remove(0)
    };
    let untrained = capture("untrained");
    assert_eq!(
        untrained["snapshot"]["ray"]["job"]["found"]["exitCode"], 1,
        "{untrained:#}"
    );
    assert_eq!(
        untrained["expect"]["plan"]["status"]["phase"], "Failed",
        "{untrained:#}"
    );

    let bad = capture("bad");
    let status = &bad["expect"]["plan"]["status"];
    assert_eq!(status["phase"], "Failed", "{bad:#}");
    assert_contains(&status["message"], "The evaluation has failed");
}

fn children(lab: &Lab, parent: &str) -> Vec<Value> {
    let mut jobs = lab.list(&Kind::RAY_JOB);
    jobs.retain(|job| job["metadata"]["ownerReferences"][0]["name"] == parent);
    jobs
}
