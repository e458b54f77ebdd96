//! Rayprism's controllers: everything around the decisions in `rayprism-core` that does I/O.
//!
//! ```text
//! api ─► cache ─► router ─► drive (one task for each resource) ─► core ─► effects ─► api
//!                              ▲                      │
//!                            ray ◄────────────────────┘          modes: SubmissionModes ─► loaded guests
//! ```

pub mod api;
pub mod cache;
mod drive;
mod events;
mod leader;
mod metrics;
pub mod modes;
mod operator;
pub mod ray;
mod router;
mod server;

pub use leader::{LEASE_NAME, LeadershipLost};
pub use operator::{Clock, Operator, Options, Surroundings};
pub use server::serve;
