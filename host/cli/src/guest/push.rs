//! Pushes a guest to an OCI registry, for `mode push` and `policy push`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use rayprism_operator::guests::oci;
use rayprism_runtime::{Digest, Role};

use super::login::credentials;
use super::resource;
use crate::local::{Host, read_component};
use crate::output::{print, progress};

#[derive(clap::Args)]
pub struct Args {
    /// The component's .wasm file
    #[arg(value_name = "FILE")]
    component: PathBuf,
    /// Where to push it, as REGISTRY/REPOSITORY:TAG
    reference: String,
    /// Use plain HTTP instead of HTTPS
    #[arg(long)]
    insecure: bool,
}

/// Pushes the component if it loads, and prints the `source` by which a resource can refer to it.
pub async fn run(role: Role, args: &Args) -> Result<()> {
    let reference = &args.reference;
    let login = credentials(&oci::login_server(reference)?)?;
    let component = read_component(&args.component)?;
    Host::new()?
        .identify(role, &component)
        .with_context(|| args.component.display().to_string())?;

    let digest = Digest::of(&component);
    let kind = resource::kind(role).kind;
    progress(format_args!("Pushing to {reference}; this is the source for a {kind}:"));
    oci::push(reference, args.insecure, login, component.into()).await?;
    print(format_args!("oci:\n  reference: {reference}\n  digest: {digest}"))
}
