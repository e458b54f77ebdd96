//! A node and Ray dashboards that cost next to nothing, and cannot tell one operator from another.

mod dashboards;
mod node;
mod ray;

use std::sync::Arc;

use anyhow::Result;
pub use ray::{FAILING, Ray, State};
use rayprism_operator::kube::Client;

/// They run for as long as the process does.
pub async fn start(api: &Client) -> Result<Arc<Ray>> {
    let ray = Arc::new(Ray::default());
    tokio::spawn(dashboards::serve(dashboards::listen()?, ray.clone()));
    tokio::spawn(node::run(api.clone(), ray.clone()));
    Ok(ray)
}
