//! RayCronJobs, on a real API server.

use jiff::{SignedDuration, Timestamp};
use rayprism_api::object::Kind;
use serde_json::json;

use crate::lab::{Lab, assert_contains, name_of};
use crate::manifests::*;
use crate::manual::Reader;

#[test]
fn the_cron_jobs_page_schedules_the_sample() {
    let mut lab = Lab::without_operator("cron-page");
    lab.start_operator(&["--feature-gates=RayCronJob=true"]);
    let mut reader = Reader::open(&lab, "cron-jobs.md");
    reader.follow_to_end();
    reader.assert_saved_sample("cron-job.yaml");
}

#[test]
fn after_a_bad_schedule_and_downtime_only_the_latest_tick_gets_a_job() {
    let mut lab = Lab::without_operator("cron");
    let mut cron_job = sample("cron-job").with(json!({"schedule": "0 0 30 2 *"}));
    cron_job["spec"]["jobTemplate"]["rayClusterSpec"] = unschedulable(head_only());
    lab.apply(&cron_job);
    let check = lab.try_rayprism(&["check", "-n", &lab.namespace]);
    assert_contains(
        String::from_utf8(check.stdout).unwrap(),
        "nightly: it needs --feature-gates=RayCronJob=true",
    );
    lab.start_operator(&["--feature-gates=RayCronJob=true"]);
    let refusal = lab.until("the refusal", || lab.events("InvalidRayCronJobSpec").pop());
    assert_contains(&refusal["note"], "spec.schedule: never fires");
    assert_contains(
        lab.rayprism(&["explain", "raycronjob/nightly"]),
        "spec.schedule: never fires",
    );

    // Kathmandu is 5 h 45 min ahead, and has no summer time. The latest tick was ten minutes ago.
    let tick = Timestamp::from_second(Timestamp::now().as_second() / 60 * 60 - 600).unwrap();
    let schedule = (tick + SignedDuration::from_mins(345))
        .strftime("%M %H * * *")
        .to_string();
    let status = json!({"status": {"lastScheduleTime": tick - SignedDuration::from_hours(72)}}).to_string();
    lab.kubectl(&[
        "patch",
        "raycronjob",
        "nightly",
        "--subresource=status",
        "--type=merge",
        "-p",
        &status,
    ]);
    lab.patch(
        "raycronjob",
        "nightly",
        json!({"spec": {"schedule": schedule, "timeZone": "Asia/Kathmandu"}}),
    );

    let name = format!("nightly-{}", tick.as_second() / 60);
    lab.until("its job", || lab.find(&Kind::RAY_JOB, &name));
    let job = lab.job_in(&name, "Initializing");
    assert_eq!(
        job["metadata"]["annotations"]["ray.io/cronjob-scheduled-timestamp"],
        json!(tick)
    );
    assert_eq!(
        Vec::from_iter(lab.list(&Kind::RAY_JOB).iter().map(name_of)),
        [name.as_str()]
    );
    assert_contains(
        &lab.until("the count", || lab.events("MissedSchedule").pop())["note"],
        "2 tick(s) since",
    );

    lab.kubectl(&["delete", "rayjob", &name]);
    lab.start_operator(&["--feature-gates=RayCronJob=true"]);
    lab.for_a_while(3, "the tick stays done", || lab.list(&Kind::RAY_JOB).is_empty());
    let next = tick + SignedDuration::from_hours(24);
    assert_contains(
        lab.rayprism(&["explain", "raycronjob/nightly"]),
        &format!("Its next job is due at {next}."),
    );
}

#[test]
#[ignore = "long: make test-long runs it"]
fn a_tick_replaces_one_that_a_quota_held_and_the_history_is_trimmed() {
    let mut lab = Lab::without_operator("cron-history");
    lab.kubectl(&["create", "quota", "none", "--hard=pods=0"]);
    lab.start_operator(&["--feature-gates=RayCronJob=true"]);
    let template = job("", "HTTPMode", "true", head_only())["spec"].take();
    let mut cron_job = sample("cron-job").with(json!({"schedule": "* * * * *,", "timeZone": "Local"}));
    cron_job["spec"]["jobTemplate"] = template;
    cron_job["metadata"]["labels"] = json!({"team": "vision", "app.kubernetes.io/instance": "ml"});
    cron_job["metadata"]["annotations"] = json!({"rayprism.dev/successfulJobsHistoryLimit": "0"});
    lab.apply(&cron_job);

    let held = lab.until("the first job", || lab.list(&Kind::RAY_JOB).pop());
    assert_eq!(
        held["metadata"]["labels"],
        json!({"team": "vision", "ray.io/cronjob-name": "nightly"})
    );
    let warning = lab.until("its replacement", || lab.events("MissedSchedule").pop());
    assert_contains(&warning["note"], &format!("RayJob {} never started", name_of(&held)));
    lab.until_true("the first job to go", || {
        lab.find(&Kind::RAY_JOB, &name_of(&held)).is_none()
    });

    lab.patch("raycronjob", "nightly", json!({"spec": {"suspend": true}}));
    assert_eq!(lab.list(&Kind::RAY_JOB).len(), 1);
    lab.kubectl(&["delete", "quota", "none"]);
    lab.until("the second to succeed, and be deleted", || {
        lab.events("DeletedRayJob").pop()
    });
    lab.until_no_cluster();
}
