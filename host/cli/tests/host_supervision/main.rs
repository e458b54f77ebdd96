//! Tests the commands that show, grant, try out and look up for guests, against an API server on loopback.
#![allow(clippy::unwrap_used, reason = "a helper's panic fails its test")]

mod api_server;
mod capture;
mod explain;
mod install;
mod lookups;
mod objects;
#[allow(dead_code, reason = "other tests use the rest of it")]
#[path = "../server/mod.rs"]
mod server;
