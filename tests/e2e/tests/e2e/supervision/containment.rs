//! A supervisor that loops, traps or answers nonsense is contained.

use serde_json::{Value, json};

use super::{CHECK_LABEL, rogue};
use crate::lab::{Lab, assert_contains, record};
use crate::manifests::*;

const CHECK: &str = "containment";
const MISDEEDS: [&str; 5] = ["loop", "trap", "garbage", "error", "restless"];

pub fn a_broken_supervisor_stops_no_running_job(lab: &Lab) {
    let supervised = |name, entrypoint| job_on_shared(name, "HTTPMode", entrypoint).labelled(CHECK_LABEL, CHECK);
    lab.apply(&supervised("running", UNTIL_RELEASED));
    lab.job_running("running");

    for misdeed in MISDEEDS {
        rogue::supervise(lab, misdeed, CHECK, json!({"do": misdeed}));
    }
    for misdeed in MISDEEDS {
        lab.soon_true(&format!("the policy {misdeed} to be unhealthy"), || {
            condition(&lab.policy(misdeed)["status"], "Healthy")["status"] == "False"
        });
        lab.soon_true(&format!("a warning of the policy {misdeed}"), || {
            let warnings = lab.events("SupervisorFailed");
            let names_it = |warning: &Value| warning["note"].to_string().contains(&lab.mode_name(misdeed));
            warnings.iter().any(names_it)
        });
    }
    let looping = lab.policy("loop")["status"].take();
    assert_contains(&condition(&looping, "Healthy")["message"], "fuel");

    // Any of them might have held a new job, so that waits.
    lab.apply(&supervised("later", "true"));
    lab.job_soon_saying("later", "a policy is broken");

    assert_eq!(lab.job("running")["status"]["jobStatus"], "RUNNING");
    lab.release();
    assert_eq!(record(&lab.job_succeeds("running"))["number"], 1);

    for misdeed in MISDEEDS {
        let ignored = json!({"spec": {"failurePolicy": "Ignore"}});
        lab.patch("raypolicy", &lab.mode_name(misdeed), ignored);
    }
    lab.job_soon_in("later", "Complete");
    lab.kubectl(&["delete", "rayjobs", "--all", "--timeout=60s"]);
}
