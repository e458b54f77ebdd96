//! Rayprism's controllers: everything around the decisions in `rayprism-core` that does I/O.
//!
//! ```text
//! kube (watches, cache) ─► engine (wake-ups, queue) ─► controllers ─► core ─► engine (apply) ─► kube
//!                                                        ▲      ▲
//!                                     ray (job pollers) ─┘      └─ guests (catalogs, store)
//! ```

mod app;
pub mod calls;
mod clock;
mod controllers;
mod engine;
pub mod guests;
pub mod kube;
pub mod logs;
mod metrics;
mod pool_inputs;
pub mod ray;
mod server;

pub use self::kube::lease::{LEASE_NAME, LeadershipLost};
pub use app::{Dependencies, Operator, Options};
pub use clock::Clock;
