//! Finds the user's login for an OCI registry, in the places where Docker keeps it.

use std::io::{ErrorKind, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use rayprism_operator::guests::oci::{Credentials, DockerConfig};
use serde::Deserialize;

/// A credential helper that has no login answers with these words. Its protocol has no other way to say so.
const HELPER_HAS_NO_LOGIN: &str = "credentials not found";
/// A credential helper gives this user name when the secret is a token and not a password.
const TOKEN_USER: &str = "<token>";

/// What a credential helper prints.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct HelperAnswer {
    username: String,
    secret: String,
}

/// Returns the login from the server's credential helper, or else from Docker's `config.json` itself, or else an
/// anonymous one. A helper that fails is an error only if that file has no login either.
pub fn credentials(server: &str) -> Result<Credentials> {
    let config = read_docker_config()?;
    let from_file = config.credentials(server);
    let Some(helper) = config.helper(server) else {
        return Ok(from_file.unwrap_or(Credentials::Anonymous));
    };
    let program = format!("docker-credential-{helper}");
    match ask_helper(&program, server) {
        Ok(Some(login)) => Ok(login),
        Ok(None) => Ok(from_file.unwrap_or(Credentials::Anonymous)),
        Err(error) => match from_file {
            Some(login) => Ok(login),
            None => Err(error.context(format!("cannot get the login for {server} from {program}"))),
        },
    }
}

/// Reads Docker's `config.json`. A file that is missing or blank has no logins.
fn read_docker_config() -> Result<DockerConfig> {
    let Some(folder) = docker_folder() else {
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

fn docker_folder() -> Option<PathBuf> {
    match std::env::var_os("DOCKER_CONFIG") {
        Some(folder) if !folder.is_empty() => Some(folder.into()),
        _ => Some(std::env::home_dir()?.join(".docker")),
    }
}

/// Runs a credential helper, and returns the login that it has for the server, if any.
fn ask_helper(program: &str, server: &str) -> Result<Option<Credentials>> {
    let mut helper = Command::new(program)
        .arg("get")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    if let Some(mut input) = helper.stdin.take() {
        // A helper that exits without reading says why in its output.
        _ = input.write_all(server.as_bytes());
    }
    let output = helper.wait_with_output()?;
    let text = String::from_utf8_lossy(&output.stdout);
    if text.starts_with(HELPER_HAS_NO_LOGIN) {
        return Ok(None);
    }
    ensure!(output.status.success(), "{}: {:.300}", output.status, text.trim());

    // The parser's error is dropped, since it could quote the secret.
    let HelperAnswer { username, secret } = serde_json::from_str(&text).ok().context("its answer is not a login")?;
    if secret.is_empty() {
        return Ok(None);
    }
    if username == TOKEN_USER {
        return Ok(Some(Credentials::IdentityToken(secret)));
    }
    Ok(Some(Credentials::Password {
        user: username,
        password: secret,
    }))
}
