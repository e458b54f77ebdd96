//! Checks that need only some running Ray cluster. A cluster takes longer to start than most of them take to run, so
//! they take turns on one. Each check is in the file of its topic.

use rayprism_api::object::Kind;

use crate::lab::Lab;
use crate::manifests::head_only;
use crate::{authoring, clusters, differences, logs, misbehaviour, modes, rollout, stuck};

#[test]
fn jobs_in_the_built_in_modes() {
    let lab = Lab::new("shared-jobs");
    let checks = [
        // This one starts the cluster, since its jobs must be there first.
        logs::a_script_can_follow_a_job_through_its_retry_and_learn_its_result,
        modes::a_failing_script_fails_the_job_with_its_error,
        clusters::token_auth_works_for_the_modes_that_submit_from_outside,
        differences::the_request_reaches_ray_byte_for_byte,
        differences::jobs_on_a_kept_cluster_are_stopped_retried_and_deleted_as_they_ask,
        // This one leaves a quota that admits no Pod.
        stuck::a_submission_that_fails_is_explained,
    ];
    for check in checks {
        check(&lab);
        remove_jobs(&lab);
    }
}

#[test]
fn jobs_while_guests_and_operators_change() {
    let mut lab = Lab::new("shared-guests");
    lab.shared_cluster(head_only());
    // This one compares the namespace's ConfigMaps, so no earlier check may have left a revision to be collected.
    misbehaviour::each_misdeed_is_stopped_with_its_cause_and_nothing_is_applied(&lab);

    modes::deleting_a_job_stops_it_and_removes_its_submitter_but_not_a_selected_cluster(&mut lab);

    lab.start_operator(&[]);
    rollout::jobs_keep_their_guest_through_an_operator_upgrade_and_its_rollback(&mut lab);
    remove_jobs(&lab);

    authoring::a_released_guest_replaces_k8s_job_mode_in_one_namespace(&lab);
}

/// Frees the names of a check's jobs, and undoes [`Lab::release`].
fn remove_jobs(lab: &Lab) {
    lab.kubectl(&["delete", "rayjobs", "--all"]);
    lab.until_true("the submitters to go", || lab.list(&Kind::JOB).is_empty());
    lab.kubectl(&["exec", &lab.head(), "--", "rm", "-f", "/tmp/release"]);
}
