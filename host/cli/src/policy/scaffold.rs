//! `rayprism policy new` chooses the source, the cases and the manifests of a new policy's project.

use anyhow::{Context, Result, bail};
use rayprism_api::{Kind, yaml};
use rayprism_runtime::Role;
use serde_json::json;

use crate::guest::project::{Language, Project, unknown_builtin};
use crate::guest::resource;
use crate::guest::sources::{self, File};

const EXAMPLES: &str = "\
Examples:
  rayprism policy new MyRule
  rayprism policy new TeamLimits --from Limits
  rayprism policy new PyRule --lang python
  rayprism policy new TsRule --lang typescript";

/// Create a folder with a new policy's source, and test cases that pass
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The policy's name, which is also the folder's
    name: String,
    /// Start from a copy of this built-in policy's source and cases
    #[arg(long, value_name = "POLICY")]
    from: Option<String>,
    /// The language to write the policy in
    #[arg(long, default_value = "rust")]
    lang: Language,
}

pub fn run(args: &Args) -> Result<()> {
    let project = Project {
        role: Role::Policy,
        language: args.lang,
        name: &args.name,
    };
    let mut files = match &args.from {
        Some(builtin) => copy_builtin(builtin, &project)?,
        None => starter_files(&project),
    };
    files.extend(sample_manifests(project.name, &files)?);
    project.create(files)
}

fn starter_files(project: &Project) -> Vec<File> {
    let mut files = project.starter_source();
    files.extend(sources::copy_template("policy/cases/", "cases/"));
    files
}

/// Copies a built-in policy's source and cases, and gives the guest the project's name.
fn copy_builtin(builtin: &str, project: &Project) -> Result<Vec<File>> {
    if !matches!(project.language, Language::Rust) {
        bail!("the built-in policies are in Rust, so --from cannot be used with another --lang");
    }
    if Role::Policy.builtin(builtin).is_none() {
        return Err(unknown_builtin(Role::Policy, builtin));
    }
    let mut files = sources::copy(&format!("guests/policies/{}/", builtin.to_lowercase()), "");
    // A policy's source gives its name as the first argument of its descriptor's `new`.
    let old_name = format!("new({builtin:?}");
    let new_name = format!("new({:?}", project.name);
    sources::replace_in(&mut files, &old_name, &new_name);
    Ok(files)
}

/// Returns two files with the config of the first case: one has it alone, and the other in a RayPolicy.
fn sample_manifests(name: &str, files: &[File]) -> Result<Vec<File>> {
    let case_file = files
        .iter()
        .find(|file| file.path.starts_with("cases/"))
        .context("the policy has no cases")?;
    let case = yaml::documents(&case_file.text)?.pop().unwrap_or_default();
    let config = &case["config"];
    let Kind { api_version, kind } = Kind::RAY_POLICY;
    let policy = json!({
        "apiVersion": api_version,
        "kind": kind,
        "metadata": {"name": resource::default_name(name, None)},
        "spec": {"source": {"file": "dist/policy.wasm"}, "config": config},
    });
    Ok(vec![
        File::new("config.yaml", yaml::to_string(config)?),
        File::new("policy.yaml", yaml::to_string(&policy)?),
    ])
}
