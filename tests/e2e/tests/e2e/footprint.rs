//! The operator stays small with many jobs. `make bench` measures that beside KubeRay, with jobs that run.

use rayprism_api::object::Kind;

use crate::lab::Lab;
use crate::manifests::*;

const JOBS: usize = 1000;
/// This is a third of what KubeRay needs for as many running jobs, by `docs/performance.md`.
const LIMIT_MIB: u64 = 88;

#[test]
fn a_thousand_active_jobs_fit_in_a_third_of_kuberays_memory() {
    let lab = Lab::new("footprint");
    // The cluster that they select does not exist, so each starts an attempt, calls its guest, and needs no Pod.
    let jobs = (0..JOBS).map(|index| job_on_shared(&format!("job-{index}"), "K8sJobMode", "true"));
    std::fs::write(lab.folder.path().join("jobs.json"), list(jobs).to_string()).unwrap();
    lab.kubectl(&["create", "-f", "jobs.json"]);
    lab.job_saying(&format!("job-{}", JOBS - 1), "does not exist");

    let peak = lab.operator_mib("VmHWM");
    println!("the operator's memory peaked at {peak} MiB");
    assert!(peak <= LIMIT_MIB, "{peak} MiB");

    // The operator must remove their finalizers, or later tests that watch every namespace would meet them.
    let collection = format!("/apis/ray.io/v1/namespaces/{}/rayjobs", lab.namespace);
    lab.kubectl(&["delete", "--raw", &collection]);
    lab.until_true("the jobs to go", || lab.list(&Kind::RAY_JOB).is_empty());
}
