//! The work that keeps a cluster in use: drivers, submitted jobs and Serve's applications.

use std::collections::BTreeMap;

use rayprism_api::supervision::Drivers;
use rayprism_api::text::keep_start;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::kube::Unusable;
use crate::ray::Reply;
use crate::ray::client::RayClient;
use crate::ray::job_record::JobInRay;

/// The ids of the jobs that the operator runs for itself begin with these. Ray leaves its own drivers out of its list.
const OWN_JOBS: [&str; 2] = ["rayprism-warm-up-", "rayprism-drain-"];
const MAX_APPLICATIONS: usize = 1000;
const MAX_NAME_BYTES: usize = 253;
/// Ray's status if Serve is not installed.
const NOT_IMPLEMENTED: u16 = 501;

#[derive(Deserialize)]
struct ServeDetails {
    applications: BTreeMap<String, IgnoredAny>,
}

pub(super) fn drivers(jobs: &[JobInRay]) -> Drivers {
    let mut drivers = Drivers::default();
    for job in jobs {
        if OWN_JOBS.iter().any(|prefix| job.id.starts_with(prefix)) {
            continue;
        }
        if job.record.status.is_final() {
            let ended_at = job.record.ended_at.map(|time| time.as_millisecond());
            drivers.last_ended_at = drivers.last_ended_at.max(ended_at);
        } else {
            drivers.running += 1;
        }
    }
    drivers
}

/// Lists every application, however it was deployed. To ask does not start Serve.
pub(super) async fn ask_applications(client: &mut RayClient<'_>) -> Result<Vec<String>, Unusable> {
    applications(&client.get("/api/serve/applications/").await?)
}

fn applications(reply: &Reply) -> Result<Vec<String>, Unusable> {
    if reply.status == NOT_IMPLEMENTED {
        return Ok(Vec::new());
    }
    let details: ServeDetails = reply.parse()?;
    let names = details.applications.keys().take(MAX_APPLICATIONS);
    Ok(names.map(|name| keep_start(name, MAX_NAME_BYTES)).collect())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn the_operators_own_jobs_are_no_drivers() {
        let submitted = |id: &str, status: &str, end: Value| {
            let kind = "SUBMISSION";
            json!({"type": kind, "submission_id": id, "job_id": null, "status": status, "end_time": end})
        };
        let driver = |status: &str, end: u64| {
            let kind = "DRIVER";
            json!({"type": kind, "submission_id": null, "job_id": "02000000", "status": status, "end_time": end})
        };
        let warm_up = submitted("rayprism-warm-up-1", "SUCCEEDED", json!(900));
        let drain = submitted("rayprism-drain-17-1", "RUNNING", Value::Null);
        let pending = submitted("a", "PENDING", Value::Null);
        let stopped = submitted("b", "STOPPED", json!(700));
        for (jobs, running, last_ended_at) in [
            (json!([]), 0, None),
            (json!([warm_up, drain]), 0, None),
            (json!([pending, driver("RUNNING", 0)]), 2, None),
            (json!([warm_up, stopped, driver("SUCCEEDED", 500)]), 0, Some(700)),
        ] {
            let jobs: Vec<JobInRay> = Reply::of_json(&jobs).parse().unwrap();
            assert_eq!(drivers(&jobs), Drivers { running, last_ended_at });
        }
    }

    #[test]
    fn a_ray_without_serve_has_no_applications_and_one_that_fails_has_unknown_ones() {
        let not_started = r#"{"deploy_mode": "MULTI_APP", "controller_info": {}, "proxies": {}, "applications": {}}"#;
        let two = r#"{"applications": {"b": {"status": "RUNNING"}, "a": {"status": "DEPLOYING"}}}"#;
        for (status, body, expected) in [
            (501, "Serve dependencies are not installed.", json!([])),
            (200, not_started, json!([])),
            (200, two, json!(["a", "b"])),
            (503, "Failed to get a response from the controller.", Value::Null),
            (404, "404: Not Found", Value::Null),
        ] {
            let body = body.into();
            assert_eq!(json!(applications(&Reply { status, body }).ok()), expected);
        }
    }
}
