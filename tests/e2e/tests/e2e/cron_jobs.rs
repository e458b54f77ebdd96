//! RayCronJobs, on a real API server.

use jiff::{SignedDuration, Timestamp};
use rayprism_api::object::Kind;
use serde_json::json;

use crate::lab::{Lab, assert_contains, name_of};
use crate::manifests::*;

#[test]
fn after_a_bad_schedule_and_downtime_only_the_latest_tick_gets_a_job() {
    let mut lab = Lab::without_operator("cron");
    let mut cron_job = sample("cron-job").with(json!({"schedule": "0 0 30 2 *"}));
    cron_job["spec"]["jobTemplate"]["rayClusterSpec"] = unschedulable(head_only());
    lab.apply(&cron_job);
    let check = lab.try_rayprism(&["check", "-n", &lab.namespace]);
    assert_contains(String::from_utf8(check.stdout).unwrap(), "nightly: it needs --feature-gates=RayCronJob=true");
    lab.start_operator(&["--feature-gates=RayCronJob=true"]);
    let refusal = lab.until("the refusal", || lab.events("InvalidRayCronJobSpec").pop());
    assert_contains(&refusal["note"], "spec.schedule: never fires");
    assert_contains(lab.rayprism(&["explain", "raycronjob/nightly"]), "spec.schedule: never fires");

    // Kathmandu is 5 h 45 min ahead, and has no summer time. The latest tick was ten minutes ago.
    let tick = Timestamp::from_second(Timestamp::now().as_second() / 60 * 60 - 600).unwrap();
    let schedule = (tick + SignedDuration::from_mins(345)).strftime("%M %H * * *").to_string();
    let status = json!({"status": {"lastScheduleTime": tick - SignedDuration::from_hours(72)}}).to_string();
    lab.kubectl(&["patch", "raycronjob", "nightly", "--subresource=status", "--type=merge", "-p", &status]);
    lab.patch("raycronjob", "nightly", json!({"spec": {"schedule": schedule, "timeZone": "Asia/Kathmandu"}}));

    let name = format!("nightly-{}", tick.as_second() / 60);
    lab.until("its job", || lab.find(&Kind::RAY_JOB, &name));
    let job = lab.job_in(&name, "Initializing");
    assert_eq!(job["metadata"]["annotations"]["ray.io/cronjob-scheduled-timestamp"], json!(tick));
    assert_eq!(Vec::from_iter(lab.list(&Kind::RAY_JOB).iter().map(name_of)), [name.as_str()]);
    assert_contains(&lab.until("the count", || lab.events("MissedSchedule").pop())["note"], "2 tick(s) since");

    lab.kubectl(&["delete", "rayjob", &name]);
    lab.start_operator(&["--feature-gates=RayCronJob=true"]);
    lab.for_a_while(3, "the tick stays done", || lab.list(&Kind::RAY_JOB).is_empty());
    let next = tick + SignedDuration::from_hours(24);
    assert_contains(lab.rayprism(&["explain", "raycronjob/nightly"]), &format!("Its next job is due at {next}."));
}
