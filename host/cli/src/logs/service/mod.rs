//! Prints the logs of a RayService's Serve controller and replicas, from each of its clusters.

mod lines;
mod log;
mod origin;
mod reader;
mod trail;

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use rayprism_api::{ObjectRef, RayService};
use rayprism_operator::kube::{Api, Client};
use rayprism_operator::ray::Dashboards;

use self::reader::{Reader, Reading};
use crate::{connect, output};

/// A pause is as long as the round before it, within these limits, so that a service with many logs is asked less
/// often.
const MIN_PAUSE: Duration = Duration::from_secs(1);
const MAX_PAUSE: Duration = Duration::from_secs(10);

/// Prints each log as it is now. It fails only if no log can be read.
pub async fn print(client: &Client, target: &ObjectRef, tail: Option<usize>) -> Result<()> {
    let service = require_service(client, target).await?;
    let dashboards = Dashboards::through_api_server(client.clone());
    let mut reader = Reader::new(client, &dashboards, &service, Reading::Once, tail);
    let round = reader.print_new_lines(&service).await?;
    if !round.has_read_a_log {
        bail!(round.errors.join("\n"));
    }
    for error in &round.errors {
        output::warning(error);
    }
    Ok(())
}

/// Keeps printing until the service is deleted, and waits for whatever it lacks.
pub async fn follow(client: &Client, target: &ObjectRef, tail: Option<usize>) -> Result<()> {
    let first = require_service(client, target).await?;
    let dashboards = Dashboards::through_api_server(client.clone());
    let mut reader = Reader::new(client, &dashboards, &first, Reading::Repeatedly, tail);
    let mut reported_errors = BTreeSet::new();
    loop {
        let round_started = Instant::now();
        let errors = match find_service(client, target).await {
            Ok(Some(service)) if service.metadata.uid == first.metadata.uid => {
                reader.print_new_lines(&service).await?.errors
            }
            // A new service of the same name does not count.
            Ok(_) => {
                output::progress(format_args!("RayService {} has been deleted", target.name));
                return Ok(());
            }
            Err(error) => vec![format!("{error:#}")],
        };

        // An error is reported once for as long as it lasts.
        let errors = BTreeSet::from_iter(errors);
        for error in errors.difference(&reported_errors) {
            output::warning(error);
        }
        reported_errors = errors;
        tokio::time::sleep(round_started.elapsed().clamp(MIN_PAUSE, MAX_PAUSE)).await;
    }
}

async fn require_service(api: &dyn Api, target: &ObjectRef) -> Result<RayService> {
    let ObjectRef { namespace, name, .. } = target;
    let service = find_service(api, target).await?;
    service.with_context(|| format!("there is no RayService {name} in the namespace {namespace}"))
}

async fn find_service(api: &dyn Api, target: &ObjectRef) -> Result<Option<RayService>> {
    let Some(json) = connect::find(api, &target.kind, &target.namespace, &target.name).await? else {
        return Ok(None);
    };
    Ok(Some(serde_json::from_str(json.text())?))
}
