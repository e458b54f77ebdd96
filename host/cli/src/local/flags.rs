//! The flags that name a guest's file, and the settings to run it under.

use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, Result};
use rayprism_api::json::parse_strict;
use rayprism_api::text::is_label_value;
use rayprism_api::{SubmissionModeSpec, yaml};
use rayprism_runtime::Revision;

/// The flag that gives a mode's guest the settings which it would have in a cluster.
#[derive(clap::Args)]
pub struct Under {
    /// Run the mode with the config, limits and allowed kinds of the SubmissionMode in this file
    #[arg(long, value_name = "FILE")]
    under: Option<PathBuf>,
}

impl Under {
    /// Reads the SubmissionMode's spec, if the flag was given.
    pub fn spec(&self) -> Result<Option<SubmissionModeSpec>> {
        let Some(path) = &self.under else {
            return Ok(None);
        };
        let spec = read_submission_mode(path).with_context(|| path.display().to_string())?;
        Ok(Some(spec))
    }
}

fn read_submission_mode(path: &Path) -> Result<SubmissionModeSpec> {
    let text = std::fs::read_to_string(path)?;
    let mut manifest = yaml::documents(&text)?
        .into_iter()
        .find(|document| document["kind"] == "SubmissionMode")
        .context("it holds no SubmissionMode")?;
    Ok(parse_strict(manifest["spec"].take(), "spec")?)
}

/// Chooses the mode that a guest from a file serves: the one that the user named, or the one in the SubmissionMode of
/// `--under`, or else the guest's own name.
pub fn mode_to_serve(named: Option<&str>, under: Option<&SubmissionModeSpec>, guest: &Revision) -> String {
    match (named, under) {
        (Some(mode), _) => mode.to_owned(),
        (None, Some(spec)) => spec.mode.clone(),
        (None, None) => guest.module.descriptor.name.clone(),
    }
}

/// A flag's value of the form `[NAME=]FILE`.
#[derive(Clone, Debug)]
pub struct ModuleArg {
    /// The mode or the RayPolicy that the guest is for.
    pub name: Option<String>,
    pub path: PathBuf,
}

impl FromStr for ModuleArg {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // A path may contain `=` too, so the part before it counts only if it is a valid name.
        let (name, path) = match text.split_once('=') {
            Some((name, path)) if !name.is_empty() && is_label_value(name) => (Some(name), path),
            _ => (None, text),
        };
        Ok(Self {
            name: name.map(String::from),
            path: path.into(),
        })
    }
}
