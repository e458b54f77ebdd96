//! Pushing a guest to a registry, and the login for that.

use std::io::{ErrorKind, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use rayprism_api::Kind;
use rayprism_operator::guests::oci::{self, Credentials, DockerConfig};
use rayprism_runtime::{Digest, Role};
use serde::Deserialize;

use crate::local::Host;
use crate::output::{print, progress};

#[derive(clap::Args)]
pub struct Args {
    /// The component
    #[arg(value_name = "FILE")]
    component: PathBuf,
    /// Where to push it
    reference: String,
    /// Use plain HTTP
    #[arg(long)]
    insecure: bool,
}

pub async fn run(
    role: Role,
    Args {
        component: path,
        reference,
        insecure,
    }: &Args,
) -> Result<()> {
    let (credentials, component) = (credentials(&oci::login_server(reference)?)?, super::read(path)?);
    Host::new()?
        .identify(role, &component)
        .with_context(|| path.display().to_string())?;
    let (kind, digest) = (
        if role == Role::Mode {
            Kind::SUBMISSION_MODE
        } else {
            Kind::RAY_POLICY
        },
        Digest::of(&component),
    );
    progress(format_args!(
        "Pushing to {reference}; this is the source for a {}:",
        kind.kind
    ));
    oci::push(reference, *insecure, credentials, component.into()).await?;
    print(format_args!("oci:\n  reference: {reference}\n  digest: {digest}"))
}

/// From the server's credential helper, or else from Docker's `config.json` itself.
pub fn credentials(server: &str) -> Result<Credentials> {
    let config = docker_config()?;
    let ask = |name| {
        let program = format!("docker-credential-{name}");
        ask_helper(&program, server).with_context(|| format!("cannot get the login for {server} from {program}"))
    };
    match (config.helper(server).map_or(Ok(None), ask), config.credentials(server)) {
        (Ok(Some(login)), _) | (_, Some(login)) => Ok(login),
        (Ok(None), None) => Ok(Credentials::Anonymous),
        (Err(error), None) => Err(error),
    }
}

fn docker_config() -> Result<DockerConfig> {
    let folder = std::env::var_os("DOCKER_CONFIG")
        .filter(|folder| !folder.is_empty())
        .map(PathBuf::from);
    let Some(folder) = folder.or_else(|| Some(std::env::home_dir()?.join(".docker"))) else {
        return Ok(DockerConfig::default());
    };
    let path = folder.join("config.json");
    match std::fs::read(&path) {
        Ok(text) if text.trim_ascii().is_empty() => Ok(DockerConfig::default()),
        Ok(text) => DockerConfig::parse(&text).with_context(|| path.display().to_string()),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(DockerConfig::default()),
        Err(error) => Err(error).with_context(|| format!("cannot read {}", path.display())),
    }
}

fn ask_helper(program: &str, server: &str) -> Result<Option<Credentials>> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Login {
        username: String,
        secret: String,
    }
    let mut helper = Command::new(program)
        .arg("get")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    // One that ends without reading says why in its output.
    _ = helper.stdin.take().map(|mut input| input.write_all(server.as_bytes()));
    let output = helper.wait_with_output()?;
    let text = String::from_utf8_lossy(&output.stdout);
    // The protocol has no other way to say so.
    if text.starts_with("credentials not found") {
        return Ok(None);
    }
    ensure!(output.status.success(), "{}: {:.300}", output.status, text.trim());
    let Login { username, secret } = serde_json::from_str(&text).ok().context("its answer is not a login")?;
    Ok(match username.as_str() {
        _ if secret.is_empty() => None,
        "<token>" => Some(Credentials::IdentityToken(secret)),
        _ => Some(Credentials::Password {
            user: username,
            password: secret,
        }),
    })
}
