//! The operator's log.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::sync::Mutex;

use anyhow::{Context, Result};
use file_rotate::compression::Compression;
use file_rotate::suffix::AppendCount;
use file_rotate::{ContentLimit, FileRotate};
use tracing_subscriber::fmt::MakeWriter;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{EnvFilter, Layer, Registry};

const FILE_SIZE: ContentLimit = ContentLimit::BytesSurpassed(500_000_000);
const OLD_FILES: usize = 10;

#[derive(clap::Args)]
pub struct Logging {
    /// error, info or debug; RUST_LOG overrides it
    #[arg(long, alias = "zap-log-level", value_name = "LEVEL", default_value = "info")]
    log_level: String,
    /// [default: console on a terminal, otherwise json]
    #[arg(long, alias = "zap-encoder", value_name = "FORMAT")]
    pub log_stdout_encoder: Option<Encoder>,
    /// Also log to this file, which is rotated at 500 MB
    #[arg(long, value_name = "FILE")]
    pub log_file_path: Option<String>,
    /// [default: json]
    #[arg(long, value_name = "FORMAT")]
    pub log_file_encoder: Option<Encoder>,
    /// Options of KubeRay's logger that have no counterpart here
    #[arg(long = "zap-devel", aliases = ["zap-stacktrace-level", "zap-time-encoding"], hide = true, num_args = 0..=1)]
    without_effect: Option<Option<String>>,
}

#[derive(Clone, Copy, clap::ValueEnum, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Encoder {
    Json,
    Console,
}

pub fn start(settings: &Logging) -> Result<()> {
    // zap takes a number for ever more detail.
    let level = if settings.log_level.parse::<u8>().is_ok() {
        "debug"
    } else {
        &settings.log_level
    };
    let level: tracing::Level = level
        .parse()
        .ok()
        .with_context(|| format!("--log-level: there is no level {level}"))?;
    // The libraries' own debug lines can hold headers.
    let filter =
        EnvFilter::try_from_default_env().unwrap_or_else(|_| format!("off,rayprism={level},guest={level}").into());
    let is_terminal = io::stdout().is_terminal();
    let encoder = settings
        .log_stdout_encoder
        .unwrap_or(if is_terminal { Encoder::Console } else { Encoder::Json });
    let mut layers = vec![layer(encoder, io::stdout, is_terminal)];
    if let Some(path) = settings.log_file_path.as_ref().filter(|path| !path.is_empty()) {
        // The rotating file drops its lines in silence if it cannot be opened.
        File::options()
            .create(true)
            .append(true)
            .open(path)
            .with_context(|| format!("cannot open {path}"))?;
        let file = FileRotate::new(path, AppendCount::new(OLD_FILES), FILE_SIZE, Compression::None, None);
        layers.push(layer(
            settings.log_file_encoder.unwrap_or(Encoder::Json),
            Mutex::new(file),
            false,
        ));
    }
    Ok(tracing_subscriber::registry().with(layers).with(filter).try_init()?)
}

type BoxedLayer = Box<dyn Layer<Registry> + Send + Sync>;

fn layer<W: for<'a> MakeWriter<'a> + Send + Sync + 'static>(encoder: Encoder, to: W, colour: bool) -> BoxedLayer {
    let layer = tracing_subscriber::fmt::layer()
        .with_writer(to)
        .with_ansi(colour)
        .with_target(false);
    match encoder {
        Encoder::Json => layer.json().flatten_event(true).with_span_list(false).boxed(),
        Encoder::Console => layer.boxed(),
    }
}
