//! Prometheus metrics. Their names and labels are an interface, and `docs/monitoring.md` lists them.
//!
//! [`Metrics`] counts what happens. [`render`] adds the gauges that are read off the cache at each scrape.

mod counters;
mod families;
mod jobs;
mod kuberay;
mod metered;
mod policies;
mod pools;
mod scrape;
mod services;

pub(crate) use counters::{CallOutcome, Metrics};
pub(crate) use metered::Metered;
pub(crate) use policies::PolicyHealth;
pub(crate) use scrape::{Scrape, render};
