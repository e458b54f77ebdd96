//! `rayprism render`

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use rayprism_api::manifest::{self, Manifest};
use rayprism_core::{Config, render};

use crate::local::{Host, LocalModes, ModuleArg, Under};
use crate::operator::Behaviour;
use crate::output::{self, Format};

/// With no cluster, validate a manifest and print every object that it leads to
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  rayprism render job.yaml -o json\n  rayprism render job.yaml --module dist/mode.wasm"
)]
pub struct Args {
    /// RayJobs and RayClusters, as YAML or JSON; - for standard input. Other kinds are passed over
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// YAML documents, or one JSON List
    #[arg(short, long, default_value = "yaml")]
    output: Format,
    /// A guest, for the mode of that name or else of its own
    #[arg(long, value_name = "[NAME=]FILE")]
    module: Vec<ModuleArg>,
    #[command(flatten)]
    under: Under,
    #[command(flatten, next_help_heading = "As the operator is run")]
    behaviour: Behaviour,
}

pub fn run(args: &Args) -> Result<()> {
    let (config, host) = (args.behaviour.config()?, Host::new()?);
    let (modes, spec) = (LocalModes::new(&host), args.under.spec()?);
    for ModuleArg { name, path } in &args.module {
        let (guest, _) = host.load_file(path, &spec.clone().unwrap_or_default())?;
        let own_name = guest.module.descriptor.name.clone();
        modes.add(name.as_ref().or(spec.as_ref().map(|spec| &spec.mode)).unwrap_or(&own_name), guest);
    }
    let mut objects = Vec::new();
    for path in &args.files {
        objects.extend(render_file(path, &config, &modes).with_context(|| path.display().to_string())?);
    }
    args.output.print_objects(objects)
}

fn render_file(path: &Path, config: &Config, modes: &LocalModes) -> Result<Vec<serde_json::Value>> {
    let manifests = manifest::read(&read_text(path)?)?;
    if manifests.is_empty() {
        output::warning(format_args!("{} holds no RayJob and no RayCluster", path.display()));
    }
    let mut objects = Vec::new();
    for manifest in manifests {
        let (subject, rendering) = match &manifest {
            Manifest::Job(job) => (format!("RayJob {}", job.metadata.name), render::job(job, config, modes)),
            Manifest::Cluster(cluster) => {
                (format!("RayCluster {}", cluster.metadata.name), render::cluster(cluster, config))
            }
        };
        let rendering = rendering.map_err(|cause| anyhow!("{subject}: {cause}"))?;
        rendering.warnings.iter().for_each(|warning| output::warning(format_args!("{subject}: {}", warning.message)));
        objects.extend(rendering.objects);
    }
    Ok(objects)
}

/// UTF-8, or the UTF-16 that PowerShell's `>` writes. kubectl reads both.
fn read_text(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    if path == "-" {
        std::io::stdin().read_to_end(&mut bytes)?;
    } else {
        bytes = std::fs::read(path)?;
    }
    let unit = match bytes[..] {
        [0xff, 0xfe, ..] => u16::from_le_bytes,
        [0xfe, 0xff, ..] => u16::from_be_bytes,
        _ => return String::from_utf8(bytes).context("it is not UTF-8 text"),
    };
    String::from_utf16(&bytes.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>())
        .context("it is not UTF-16 text")
}
