//! Defines the flags of `rayprism check`, reads the cluster, and prints the report.

use std::process::ExitCode;

use anyhow::Result;

use super::modes::ClusterModes;
use super::report::{Report, Section};
use super::schemas::Schemas;
use super::takeover::Takeover;
use super::workloads::Workloads;
use super::{installation, rollback};
use crate::live::{Connection, Live};
use crate::local::Host;
use crate::operator::{Behaviour, uses_routes};
use crate::output::{EXIT_CODE_FOUND, print};
use crate::policies::LocalPolicies;

const AFTER_HELP: &str = "\
The exit code is 2 if something stands in the way: a workload that would be rejected or would not run as written, or \
a feature that the other operator lacks.

Examples:
  rayprism check
  rayprism check --rollback -n team-a";

/// Check what would happen to a cluster's workloads if Rayprism replaced KubeRay. Changes nothing
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    /// Check the way back instead: list what KubeRay could not take over from Rayprism
    #[arg(long)]
    rollback: bool,
    /// Check only this namespace [default: all]
    #[arg(short, long)]
    namespace: Option<String>,
    #[command(flatten)]
    connection: Connection,
    #[command(flatten, next_help_heading = "As the operator is run")]
    behaviour: Behaviour,
}

/// Checks the move to Rayprism, or with `--rollback` the move back, and prints the report. The exit code is 2 if
/// something blocks the move. If the policies cannot be read, the report says so, and the check goes on without them.
pub async fn run(args: &Args) -> Result<ExitCode> {
    let client = args.connection.client()?;
    let host = Host::new()?;
    let mut config = args.behaviour.config_ignoring_unsupported()?;
    config.use_routes = uses_routes(&client).await?;
    let live = Live::open(client, args.namespace.as_deref()).await?;
    let api = &*live.api;

    let mut report = Report::default();
    let modes = ClusterModes::read(api, &host).await?;
    let policies = match LocalPolicies::of_cluster(api, &host).await {
        Ok(policies) => policies,
        Err(error) => {
            report.add(Section::Unchecked, format!("{error:#}"));
            LocalPolicies::default()
        }
    };

    let workloads;
    if args.rollback {
        workloads = Workloads::read(&live).await?;
        rollback::check(&live, &workloads, &config, &modes, &mut report).await?;
    } else {
        let schemas = Schemas::read(api).await?;
        workloads = Workloads::read(&live).await?;
        let takeover = Takeover {
            live: &live,
            config: &config,
            modes: &modes,
            policies: &policies,
            schemas: &schemas,
        };
        takeover.check(&workloads, &mut report).await?;
        for setting in args.behaviour.unsupported_settings()? {
            report.add(Section::Unsupported, setting);
        }
        installation::check(api, &schemas, &mut report).await?;
    }

    report.print()?;
    let checked = workloads.describe_counts();
    if report.blocks_the_move() {
        print(format_args!("Checked {checked}: something stands in the way."))?;
        return Ok(ExitCode::from(EXIT_CODE_FOUND));
    }
    print(format_args!("Checked {checked}: nothing stands in the way."))?;
    Ok(ExitCode::SUCCESS)
}
