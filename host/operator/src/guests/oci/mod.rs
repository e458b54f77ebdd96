//! Components in OCI registries, in the layout of the CNCF's Wasm working group.

mod error;
mod login;
mod manifest;
mod pull;
mod pull_secret;
mod push;
mod reference;
mod reply;
mod repository;
mod session;
mod signatures;

pub use error::{Cause, Error, Part};
pub use login::{Credentials, DockerConfig, login_server};
pub use pull::pull;
pub use pull_secret::with_each_login;
pub use push::push;
