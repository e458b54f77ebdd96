//! What the host and a supervising guest say to each other, and what a workload remembers of that.
//!
//! `docs/supervision-reference.md` documents each field. The serialized forms are the interface itself, so a view may
//! gain only keys that a guest can ignore, and actions only keys that a guest can leave out.

mod actions;
mod activity;
mod call;
mod grants;
mod lookup;
mod needs;
mod record;
mod requests;
mod view;

pub use actions::*;
pub use activity::*;
pub use call::*;
pub use grants::*;
pub use lookup::*;
pub use needs::*;
pub use record::*;
pub use requests::*;
pub use view::*;

/// Milliseconds since the Unix epoch.
pub type Millis = i64;
