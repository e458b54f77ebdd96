//! Sending guests' calls to the endpoints that an admin has named.
//!
//! An endpoint's URL can be a secret, and a job's author reads the errors. So no error or log line here holds a URL
//! or a value from a Secret.

mod access;
mod address;
mod outbox;
mod sender;
#[cfg(test)]
mod tests;
mod transport;

pub(crate) use outbox::Outbox;
pub(crate) use sender::Sender;
pub use transport::{Http, Request, Transport};
