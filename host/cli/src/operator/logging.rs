//! Sets up the operator's own log, on standard output and in a file.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::sync::Mutex;

use anyhow::{Context, Result};
use file_rotate::compression::Compression;
use file_rotate::suffix::AppendCount;
use file_rotate::{ContentLimit, FileRotate};
use tracing::Level;
use tracing_subscriber::fmt::MakeWriter;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{EnvFilter, Layer, Registry};

const MAX_FILE_SIZE: ContentLimit = ContentLimit::BytesSurpassed(500_000_000);
const MAX_OLD_FILES: usize = 10;

type BoxedLayer = Box<dyn Layer<Registry> + Send + Sync>;

/// The flags for the operator's own log. Their aliases are the flags of zap, which is KubeRay's logger.
#[derive(clap::Args)]
pub struct Logging {
    /// How much the operator logs: error, info or debug. RUST_LOG overrides it
    #[arg(long, alias = "zap-log-level", value_name = "LEVEL", default_value = "info")]
    log_level: String,
    /// The format of the log on standard output [default: console on a terminal, otherwise json]
    #[arg(long, alias = "zap-encoder", value_name = "FORMAT")]
    pub log_stdout_encoder: Option<Encoder>,
    /// Also log to this file, which is rotated at 500 MB
    #[arg(long, value_name = "FILE")]
    pub log_file_path: Option<String>,
    /// The format of the log file [default: json]
    #[arg(long, value_name = "FORMAT")]
    pub log_file_encoder: Option<Encoder>,
    /// Options of KubeRay's logger that have no counterpart here
    #[arg(long = "zap-devel", aliases = ["zap-stacktrace-level", "zap-time-encoding"], hide = true, num_args = 0..=1)]
    without_effect: Option<Option<String>>,
}

/// The format of a log's lines.
#[derive(Clone, Copy, clap::ValueEnum, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Encoder {
    Json,
    Console,
}

#[derive(PartialEq)]
enum Colour {
    On,
    Off,
}

/// Installs the logger for the whole process.
pub fn start(settings: &Logging) -> Result<()> {
    let level = parse_level(&settings.log_level)?;
    // The libraries' own lines are off, since their debug lines can hold headers.
    let our_lines_only = format!("off,rayprism={level},guest={level}");
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| our_lines_only.into());

    let mut layers = vec![stdout_layer(settings.log_stdout_encoder)];
    if let Some(path) = &settings.log_file_path
        && !path.is_empty()
    {
        layers.push(file_layer(path, settings.log_file_encoder)?);
    }
    tracing_subscriber::registry().with(layers).with(filter).try_init()?;
    Ok(())
}

fn parse_level(name: &str) -> Result<Level> {
    // zap also takes a number, which asks for ever more detail.
    if name.parse::<u8>().is_ok() {
        return Ok(Level::DEBUG);
    }
    name.parse()
        .ok()
        .with_context(|| format!("--log-level: there is no level {name}"))
}

fn stdout_layer(encoder: Option<Encoder>) -> BoxedLayer {
    if io::stdout().is_terminal() {
        layer(io::stdout, encoder.unwrap_or(Encoder::Console), Colour::On)
    } else {
        layer(io::stdout, encoder.unwrap_or(Encoder::Json), Colour::Off)
    }
}

fn file_layer(path: &str, encoder: Option<Encoder>) -> Result<BoxedLayer> {
    // `FileRotate` drops its lines in silence if it cannot open the file, so that is tried here first.
    File::options()
        .create(true)
        .append(true)
        .open(path)
        .with_context(|| format!("cannot open {path}"))?;
    let old_files = AppendCount::new(MAX_OLD_FILES);
    let file = FileRotate::new(path, old_files, MAX_FILE_SIZE, Compression::None, None);
    Ok(layer(Mutex::new(file), encoder.unwrap_or(Encoder::Json), Colour::Off))
}

fn layer<W>(writer: W, encoder: Encoder, colour: Colour) -> BoxedLayer
where
    W: for<'a> MakeWriter<'a> + Send + Sync + 'static,
{
    let layer = tracing_subscriber::fmt::layer()
        .with_writer(writer)
        .with_ansi(colour == Colour::On)
        .with_target(false);
    match encoder {
        Encoder::Json => layer.json().flatten_event(true).with_span_list(false).boxed(),
        Encoder::Console => layer.boxed(),
    }
}
