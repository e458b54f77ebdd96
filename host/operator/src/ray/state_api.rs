//! The envelope in which the dashboard answers for everything but jobs and Serve.

use rayprism_api::text::keep_start;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::client::RayClient;
use super::reply::Reply;
use crate::kube::Unusable;

/// The limit is the highest that Ray allows by default. Without one, it lists only 100 nodes.
const LIVE_NODES_PATH: &str = "/api/v0/nodes?limit=10000&filter_keys=state&filter_predicates=%3D&filter_values=ALIVE";
const MAX_MESSAGE_BYTES: usize = 500;

#[derive(Deserialize)]
struct Envelope<T> {
    #[serde(default)]
    msg: String,
    data: T,
}

#[derive(Deserialize)]
struct Listed<T> {
    result: T,
}

pub(super) fn data_of<T: DeserializeOwned>(reply: &Reply) -> Result<T, Unusable> {
    Ok(reply.parse::<Envelope<T>>()?.data)
}

/// Returns the result in a reply of Ray's state API.
pub(super) fn result_of<T: DeserializeOwned>(reply: &Reply) -> Result<T, Unusable> {
    let Envelope::<Listed<Option<T>>> { msg, data } = reply.parse()?;
    // An old Ray reports a failure with the status 200 and no result.
    data.result.ok_or_else(|| keep_start(&msg, MAX_MESSAGE_BYTES).into())
}

pub(super) async fn live_nodes<Node: DeserializeOwned>(client: &mut RayClient<'_>) -> Result<Vec<Node>, Unusable> {
    let nodes: Listed<Vec<Node>> = result_of(&client.get(LIVE_NODES_PATH).await?)?;
    Ok(nodes.result)
}
