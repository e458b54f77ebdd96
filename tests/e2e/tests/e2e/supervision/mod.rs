//! Guests that supervise running work: they see, remember, look up, call out and stack.
//!
//! The trial `calls` of `tests/bench` has calls to a real MLflow while operators are killed.

pub mod activity;
mod children;
mod containment;
mod controls;
mod grants;
mod hook;
mod prediction;
mod rogue;
mod rules;
mod stacking;
mod waits;

use crate::lab::Lab;
use crate::manifests::{head_only, job_on_shared};

/// The checks take turns on one cluster. Each one's policies select only that check's jobs, by this label.
const CHECK_LABEL: &str = "check";

#[test]
fn modes_with_later_steps_and_child_jobs_on_one_cluster() {
    let lab = Lab::new("guest-steps");
    lab.shared_cluster(head_only());
    children::a_sweep_runs_each_trial_once_and_sums_them_up(&lab);
    children::training_is_followed_by_its_evaluation(&lab);
    children::a_failed_job_is_captured_with_the_plan_that_failed_it(&lab);
}

#[test]
fn supervisors_on_one_cluster() {
    let lab = Lab::new("supervisors");
    lab.shared_cluster(head_only());
    containment::a_broken_supervisor_stops_no_running_job(&lab);
    activity::a_supervisor_sees_what_ray_is_doing(&lab, job_on_shared);
    // This one ends the cluster.
    controls::a_supervisor_suspends_a_cluster(&lab);
}
