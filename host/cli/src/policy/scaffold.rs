//! `rayprism policy new`

use anyhow::{Context, Result, bail, ensure};
use rayprism_api::{Kind, yaml};
use rayprism_runtime::Role;
use serde_json::json;

use crate::guest::project::{self, Files, Language, copies, template};
use crate::guest::rollout::resource_name;

/// Start a policy in a new folder, with passing cases
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  rayprism policy new MyRule\n  rayprism policy new TeamLimits --from Limits\n  rayprism policy new PyRule --lang python\n  rayprism policy new TsRule --lang typescript"
)]
pub struct Args {
    /// The policy's name, and the folder's
    name: String,
    /// Start from a built-in policy's source and cases
    #[arg(long, value_name = "POLICY")]
    from: Option<String>,
    /// The language to write it in
    #[arg(long, default_value = "rust")]
    lang: Language,
}

pub fn run(Args { name, from, lang }: &Args) -> Result<()> {
    let own = match (lang, from) {
        (_, None) => [lang.source(Role::Policy), template("policy/cases/", "cases/")].concat(),
        (Language::Rust, Some(policy)) => fork(policy, name)?,
        (_, Some(_)) => bail!("the built-in policies are in Rust, so --from cannot be used with another --lang"),
    };
    project::create(Role::Policy, *lang, name, [manifests(name, &own)?, own].concat())
}

fn fork(policy: &str, name: &str) -> Result<Files> {
    ensure!(
        Role::Policy.builtin(policy).is_some(),
        "there is no built-in policy {policy}; they are {}",
        Role::Policy.builtin_names().join(", ")
    );
    let folder = format!("guests/policies/{}/", policy.to_lowercase());
    let renamed =
        |(path, text): (String, String)| (path, text.replace(&format!("new({policy:?}"), &format!("new({name:?}")));
    Ok(copies(&folder, "").into_iter().map(renamed).collect())
}

/// The config of the first case, on its own and in a RayPolicy.
fn manifests(name: &str, files: &Files) -> Result<Files> {
    let (_, case) = files
        .iter()
        .find(|(path, _)| path.starts_with("cases/"))
        .context("the policy has no cases")?;
    let (config, Kind { api_version, kind }) = (
        yaml::documents(case)?.pop().unwrap_or_default()["config"].take(),
        Kind::RAY_POLICY,
    );
    let spec = json!({"source": {"file": "dist/policy.wasm"}, "config": config});
    let policy =
        json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": resource_name(name, None)}, "spec": spec});
    Ok(vec![
        ("config.yaml".into(), yaml::to_string(&config)?),
        ("policy.yaml".into(), yaml::to_string(&policy)?),
    ])
}
