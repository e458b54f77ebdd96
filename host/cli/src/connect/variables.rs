//! The environment variables that tell Ray's tools where the dashboard is, and how to log in.

use anyhow::{Context, Result};
use rayprism_core::Dashboard;
use rayprism_operator::kube::Client;
use rayprism_operator::ray::{Tunnel, read_token};

use crate::output;

/// The name and the value of each variable.
pub type Variables = Vec<(&'static str, String)>;

pub fn for_address(url: &str) -> Variables {
    // A newer Ray prefers the second variable, so a value left in the user's shell would lead elsewhere.
    vec![
        ("RAY_ADDRESS", url.to_owned()),
        ("RAY_API_SERVER_ADDRESS", url.to_owned()),
    ]
}

/// Returns the auth mode, and the token if Ray wants one. It warns if that token is in no Secret. Ray itself is asked
/// whether it wants a token, since a Secret or an image may have decided that.
pub async fn for_auth(client: &Client, dashboard: &Dashboard) -> Result<Variables> {
    let Dashboard { pod, port, .. } = dashboard;
    let tunnel = Tunnel::open(client, dashboard)
        .await
        .with_context(|| format!("cannot forward a port of Pod {pod}"))?;
    let wants_token = tunnel
        .wants_token()
        .await
        .with_context(|| format!("the dashboard does not answer on port {port} of Pod {pod}"))?;
    if !wants_token {
        return Ok(vec![("RAY_AUTH_MODE", "disabled".to_owned())]);
    }
    let mut variables = vec![("RAY_AUTH_MODE", "token".to_owned())];
    match read_token(client, dashboard).await? {
        Some(token) => variables.push(("RAY_AUTH_TOKEN", token)),
        None => output::warning("Ray wants a token that is in no Secret of the cluster's; set RAY_AUTH_TOKEN yourself"),
    }
    Ok(variables)
}

/// Prints the variables as commands for a shell.
pub fn print_exports(variables: &Variables) -> Result<()> {
    for (name, value) in variables {
        output::print(format_args!("export {name}={}", quote_for_shell(value)))?;
    }
    Ok(())
}

fn quote_for_shell(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn a_shell_reads_any_token_back_as_it_was() {
        let token = r#"a'b"c $(echo d) `e` \ ;f"#;
        let script = format!("printf %s {}", quote_for_shell(token));
        let output = Command::new("sh").args(["-c", &script]).output().unwrap();
        assert_eq!(output.stdout, token.as_bytes());
    }
}
