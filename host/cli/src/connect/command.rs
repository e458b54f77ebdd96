//! Defines the flags of `rayprism connect`, and runs it with or without a command of the user's.

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::{Context, Result};
use tokio::process::Command;

use super::child::run_child;
use super::forward::Forwarder;
use super::{target, variables};
use crate::live::{Connection, NamespaceFlag};
use crate::output;

const EXAMPLES: &str = "\
Examples:
  rayprism connect my-job
  rayprism connect raycluster/shared -- ray job submit --working-dir . -- python train.py";

/// Forward a Ray dashboard to a local port, and give `ray job` its address and token
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The name of a RayJob, a RayCluster or a RayService; or rayjob/NAME, raycluster/NAME or rayservice/NAME
    #[arg(value_name = "[KIND/]NAME")]
    subject: String,
    #[command(flatten)]
    namespace: NamespaceFlag,
    /// The port to listen on, at 127.0.0.1 [default: 8265, or a free port if that is taken]
    #[arg(short, long)]
    port: Option<u16>,
    #[command(flatten)]
    connection: Connection,
    /// Run this command with RAY_ADDRESS and the token in its environment, and exit with its code [default: print the
    /// variables, and forward until Ctrl-C]
    #[arg(last = true)]
    command: Vec<OsString>,
}

/// Forwards the dashboard for as long as the user's command runs, and returns that command's exit code. Without a
/// command, it prints the variables, which include any token, and forwards until Ctrl-C.
pub async fn run(args: &Args) -> Result<ExitCode> {
    let client = args.connection.client()?;
    let namespace = args.namespace.resolve(&client);
    let dashboard = target::find_dashboard(&client, &namespace, &args.subject).await?;
    let auth_variables = variables::for_auth(&client, &dashboard).await?;
    let forwarder = Forwarder::listen(args.port, client, dashboard).await?;
    let url = forwarder.local_url()?;
    let mut environment = variables::for_address(&url);
    environment.extend(auth_variables);

    let Some((program, arguments)) = args.command.split_first() else {
        variables::print_exports(&environment)?;
        output::progress(format_args!(
            "The dashboard of {} is at {url} until you press Ctrl-C.",
            args.subject
        ));
        forward_until_interrupted(forwarder).await?;
        return Ok(ExitCode::SUCCESS);
    };

    // If forwarding ends, the command sees the port close, and decides for itself what a lost head means.
    tokio::spawn(async move {
        let error = forwarder.run().await;
        output::warning(format_args!("{error:#}"));
    });
    let mut command = Command::new(program);
    command.args(arguments).envs(environment);
    run_child(command)
        .await
        .with_context(|| format!("cannot run {}", program.display()))
}

async fn forward_until_interrupted(forwarder: Forwarder) -> Result<()> {
    tokio::select! {
        error = forwarder.run() => Err(error),
        interrupted = tokio::signal::ctrl_c() => Ok(interrupted?),
    }
}
