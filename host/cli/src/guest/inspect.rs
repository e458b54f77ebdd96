//! Describes a component, for `mode inspect` and `policy inspect`.

use std::path::Path;

use anyhow::{Context, Result};
use rayprism_api::Kind;
use rayprism_runtime::{Limits, Module, PolicyModule, Role};

use crate::local::{Host, read_component_or_builtin};
use crate::output::print_table;

/// Prints a table about the component in a file, or about the built-in guest of that name.
pub fn run(role: Role, path: &Path) -> Result<()> {
    let component = read_component_or_builtin(role, path)?;
    let host = Host::new()?;
    let limits = Limits::default();
    let file_name = || path.display().to_string();
    let rows = match role {
        Role::Mode => {
            let module = host.load_mode(&component, &limits).with_context(file_name)?;
            describe_mode(&module)
        }
        Role::Policy => {
            let module = host.load_policy(&component, &limits).with_context(file_name)?;
            describe_policy(&module)
        }
    };
    print_table(&rows)
}

fn describe_mode(module: &Module) -> Vec<Vec<String>> {
    let descriptor = &module.descriptor;
    let kinds: Vec<_> = descriptor.kinds.iter().map(Kind::to_string).collect();
    let creates = if kinds.is_empty() {
        "nothing".to_owned()
    } else {
        kinds.join(", ")
    };
    vec![
        row("Name", &descriptor.name),
        row("Version", &descriptor.version),
        row("Creates", creates),
        row("Job id from", format!("{:?}", descriptor.job_id).to_lowercase()),
        row("Size", format!("{} bytes", module.size)),
        row("Digest", &module.digest),
    ]
}

fn describe_policy(module: &PolicyModule) -> Vec<Vec<String>> {
    let descriptor = &module.descriptor;
    vec![
        row("Name", &descriptor.name),
        row("Version", &descriptor.version),
        row("Mutates", if descriptor.mutates { "yes" } else { "no" }),
        row("Validates", if descriptor.validates { "yes" } else { "no" }),
        row("Size", format!("{} bytes", module.size)),
        row("Digest", &module.digest),
    ]
}

fn row(label: &str, value: impl std::fmt::Display) -> Vec<String> {
    vec![label.to_owned(), value.to_string()]
}
