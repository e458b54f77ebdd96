//! What the operator serves over HTTP: its probes and metrics, and the validating webhook.

mod certificate;
mod endpoints;
mod serving;
mod webhook;

pub(crate) use certificate::Certificate;
pub(crate) use endpoints::Endpoints;
pub(crate) use webhook::Webhook;
