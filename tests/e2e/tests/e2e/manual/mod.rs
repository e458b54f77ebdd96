//! The manual under test: its examples run as they are written, and its links lead somewhere.
//!
//! A page whose example needs Ray is followed by the test of its topic, which goes on to use the same cluster.

mod links;
mod output;
mod page;
mod reader;

pub use page::Page;
pub use reader::{REVISION, Reader};
