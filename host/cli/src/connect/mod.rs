//! `rayprism connect`

mod target;

use std::ffi::OsString;
use std::io::ErrorKind;
use std::net::Ipv4Addr;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use rayprism_core::Dashboard;
use rayprism_operator::kube::Client;
use rayprism_operator::ray::{Tunnel, read_token};
use rustix::process::{Pid, Signal, kill_process};
use tokio::net::{TcpListener, TcpStream};
use tokio::process::Command;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;

use crate::live::Connection;
use crate::output;

const USUAL_PORT: u16 = 8265;

type Variables = Vec<(&'static str, String)>;

/// Forward the dashboard of a job, a cluster or a service, and give `ray job` its token
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  rayprism connect my-job\n  rayprism connect raycluster/shared -- ray job submit --working-dir . -- python train.py"
)]
pub struct Args {
    /// The name of a RayJob, a RayCluster or a RayService; or rayjob/NAME, raycluster/NAME or rayservice/NAME
    #[arg(value_name = "[KIND/]NAME")]
    subject: String,
    /// [default: the kubeconfig's]
    #[arg(short, long)]
    namespace: Option<String>,
    /// The port to listen on, at 127.0.0.1 [default: 8265, or any if that is taken]
    #[arg(short, long)]
    port: Option<u16>,
    #[command(flatten)]
    connection: Connection,
    /// Run this with the variables set, and exit with its code
    #[arg(last = true)]
    command: Vec<OsString>,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let client = args.connection.client()?;
    let namespace = args.namespace.as_deref().unwrap_or(client.namespace());
    let dashboard = target::find_dashboard(&client, namespace, &args.subject).await?;
    let auth = auth_variables(&client, &dashboard).await?;
    let listener = listen(args.port).await?;
    let address = format!("http://{}", listener.local_addr()?);
    // A newer Ray prefers the second, so one from the user's shell would lead elsewhere.
    let mut variables = vec![
        ("RAY_ADDRESS", address.clone()),
        ("RAY_API_SERVER_ADDRESS", address.clone()),
    ];
    variables.extend(auth);

    let Some((program, arguments)) = args.command.split_first() else {
        for (name, value) in &variables {
            output::print(format_args!("export {name}={}", shell_word(value)))?;
        }
        output::progress(format_args!(
            "The dashboard of {} is at {address} until you press Ctrl-C.",
            args.subject
        ));
        return tokio::select! {
            error = forward(listener, &client, &dashboard) => Err(error),
            interrupted = tokio::signal::ctrl_c() => Ok(interrupted.map(|()| ExitCode::SUCCESS)?),
        };
    };
    // The command sees the port close, and decides what a lost head means.
    tokio::spawn(async move { output::warning(format_args!("{:#}", forward(listener, &client, &dashboard).await)) });
    let mut command = Command::new(program);
    command.args(arguments).envs(variables);
    run_command(command)
        .await
        .with_context(|| format!("cannot run {}", program.display()))
}

/// Asks Ray whether it wants a token, since a Secret or an image may have decided that.
async fn auth_variables(client: &Client, dashboard: &Dashboard) -> Result<Variables> {
    let Dashboard { pod, port, .. } = dashboard;
    let tunnel = Tunnel::open(client, dashboard)
        .await
        .with_context(|| format!("cannot forward a port of Pod {pod}"))?;
    let wants_token = tunnel.wants_token().await;
    if !wants_token.with_context(|| format!("the dashboard does not answer on port {port} of Pod {pod}"))? {
        return Ok(vec![("RAY_AUTH_MODE", "disabled".to_owned())]);
    }
    let mut variables = vec![("RAY_AUTH_MODE", "token".to_owned())];
    match read_token(client, dashboard).await? {
        Some(token) => variables.push(("RAY_AUTH_TOKEN", token)),
        None => output::warning("Ray wants a token that is in no Secret of the cluster's; set RAY_AUTH_TOKEN yourself"),
    }
    Ok(variables)
}

async fn listen(port: Option<u16>) -> Result<TcpListener> {
    let first_choice = port.unwrap_or(USUAL_PORT);
    let bound = match TcpListener::bind((Ipv4Addr::LOCALHOST, first_choice)).await {
        Err(_) if port.is_none() => TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await,
        bound => bound,
    };
    bound.with_context(|| format!("cannot listen on 127.0.0.1:{first_choice}"))
}

/// Forwards each connection, and returns only the reason why no more can be.
async fn forward(listener: TcpListener, client: &Client, dashboard: &Dashboard) -> anyhow::Error {
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            accepted = listener.accept() => match accepted {
                Ok((stream, _)) => _ = connections.spawn(forward_one(stream, client.clone(), dashboard.clone())),
                Err(error) if error.kind() == ErrorKind::ConnectionAborted => {}
                Err(error) => return anyhow::Error::new(error).context("cannot accept a connection"),
            },
            Some(Ok(Err(error))) = connections.join_next() => return error,
        }
    }
}

/// Fails only if the head is gone. After any other error, the next connection may work.
async fn forward_one(stream: TcpStream, client: Client, dashboard: Dashboard) -> Result<()> {
    _ = stream.set_nodelay(true);
    let cause = match Tunnel::open(&client, &dashboard).await {
        Err(error) if error.code == 404 => bail!("the head {} is gone; connect again", dashboard.pod),
        Err(error) => error.to_string(),
        Ok(tunnel) => match tunnel.relay(stream).await {
            // A browser drops connections all the time.
            Err(error) if !matches!(error.kind(), ErrorKind::BrokenPipe | ErrorKind::ConnectionReset) => {
                error.to_string()
            }
            _ => return Ok(()),
        },
    };
    output::warning(format_args!("a connection to the dashboard failed: {cause}"));
    Ok(())
}

async fn run_command(mut command: Command) -> Result<ExitCode> {
    // The terminal sends Ctrl-C to the command too, which may need the dashboard in order to clean up.
    let _ignored = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut child = command.spawn()?;
    let status = loop {
        tokio::select! {
            status = child.wait() => break status?,
            _ = terminate.recv() => {
                if let Some(pid) = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
                    kill_process(pid, Signal::TERM)?;
                }
            }
        }
    };
    // A shell reports a signal in the same way.
    let code = status.code().or(status.signal().map(|number| 128 + number));
    Ok(code
        .and_then(|code| u8::try_from(code).ok())
        .map_or(ExitCode::FAILURE, ExitCode::from))
}

fn shell_word(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

#[test]
fn a_shell_reads_any_token_back_as_it_was() {
    let token = r#"a'b"c $(echo d) `e` \ ;f"#;
    let script = format!("printf %s {}", shell_word(token));
    assert_eq!(
        std::process::Command::new("sh")
            .args(["-c", &script])
            .output()
            .unwrap()
            .stdout,
        token.as_bytes()
    );
}
