//! The whole product, on a real Kubernetes with real Ray. Each test has its own namespace and its own operator.
#![allow(clippy::unwrap_used, reason = "a helper's panic fails its test")]

mod authoring;
mod cleanup;
mod clusters;
mod differences;
mod heads;
mod install;
mod lab;
mod leadership;
mod manifests;
mod misbehaviour;
mod modes;
mod packages;
mod rollout;
mod stuck;
