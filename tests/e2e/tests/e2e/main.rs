//! The whole product, on a real Kubernetes with real Ray. Each test has its own namespace and its own operator.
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
mod heads;
mod install;
mod lab;
mod leadership;
mod log_budget;
mod log_store;
mod logs;
mod manifests;
mod misbehaviour;
mod modes;
mod old_crds;
mod on_call;
mod packages;
mod policies;
mod pools;
mod requests;
mod rollout;
mod rules;
mod saved_logs;
mod services;
mod signatures;
mod stuck;
mod upgrade;
mod versions;
mod webhook;
