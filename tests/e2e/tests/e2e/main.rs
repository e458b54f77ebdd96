//! The whole product, on a real Kubernetes with real Ray. Each test has its own namespace and its own operator.
//!
//! Starting Ray is most of the cost, so a new check should join a test that has a cluster already, as in
//! [`shared_cluster`]. A test is `#[ignore]`d, and left to `make test-long`, if it is very slow or mostly repeats
//! another. [`manual`] runs the examples of a page in `docs/`.
#![allow(clippy::unwrap_used, reason = "a helper's panic fails its test")]

mod authoring;
mod chart;
mod cleanup;
mod clusters;
mod connections;
mod controls;
mod cron_jobs;
mod dashboards;
mod differences;
mod edits;
mod footprint;
mod heads;
mod install;
mod lab;
mod leadership;
mod log_budget;
mod log_store;
mod logs;
mod manifests;
mod manual;
mod misbehaviour;
mod modes;
mod old_crds;
mod on_call;
mod packages;
mod paths;
mod policies;
mod pools;
mod requests;
mod restoration;
mod rollout;
mod rules;
mod saved_logs;
mod service_safeguards;
mod services;
mod shared_cluster;
mod signatures;
mod stuck;
mod supervision;
mod tenants;
mod upgrade;
mod upgrade_workloads;
mod versions;
mod webhook;
