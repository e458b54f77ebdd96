//! Describes a component, for `mode inspect` and `policy inspect`.

use std::fmt::Display;
use std::path::Path;

use anyhow::{Context, Result};
use rayprism_api::supervision::Needs;
use rayprism_runtime::{Limits, Module, PolicyModule, Role};

use crate::local::{Host, read_component_or_builtin};
use crate::output::{one_line, print_table};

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
    let extensions = &descriptor.extensions;
    let mut rows = vec![
        row("Name", &descriptor.name),
        row("Version", &descriptor.version),
        row("Creates", list_or_nothing(&descriptor.kinds)),
    ];
    rows.extend(describe_needs(&extensions.needs));
    rows.push(row("Job id from", format!("{:?}", descriptor.job_id).to_lowercase()));
    if let Some(seconds) = descriptor.grace_period_seconds() {
        rows.push(row("Grace period", format!("{seconds} s")));
    }
    if extensions.owns_result {
        rows.push(row("Owns the result", "yes"));
    }
    if let Some(sidecars) = &extensions.sidecars {
        rows.push(row("Sidecars", list_or_nothing(sidecars)));
    }
    if let Some(settings) = &extensions.host_settings {
        rows.push(row("Leaves to the host", list_or_nothing(settings)));
    }
    if extensions.min_ttl_seconds.is_some() {
        rows.push(row("Shortest TTL", format!("{} s", descriptor.min_ttl_seconds())));
    }
    rows.push(row("Size", format!("{} bytes", module.size)));
    rows.push(row("Digest", &module.digest));
    rows
}

fn describe_policy(module: &PolicyModule) -> Vec<Vec<String>> {
    let descriptor = &module.descriptor;
    let extensions = &descriptor.extensions;
    let validates = match (descriptor.validates, extensions.validates_with_lookups) {
        (true, true) => "yes, with lookups",
        (true, false) => "yes",
        (false, _) => "no",
    };
    let mut rows = vec![
        row("Name", &descriptor.name),
        row("Version", &descriptor.version),
        row("Mutates", if descriptor.mutates { "yes" } else { "no" }),
        row("Validates", validates),
    ];
    rows.extend(row_unless_empty("Supervises", &extensions.supervises));
    rows.extend(row_unless_empty("Creates", &extensions.needs.creates));
    rows.extend(describe_needs(&extensions.needs));
    rows.push(row("Size", format!("{} bytes", module.size)));
    rows.push(row("Digest", &module.digest));
    rows
}

/// Returns the rows that modes and policies have alike.
fn describe_needs(needs: &Needs) -> impl Iterator<Item = Vec<String>> {
    let rows = [
        row_unless_empty("Reads", &needs.reads),
        row_unless_empty("Looks up", &needs.looks_up),
        row_unless_empty("Calls", &needs.calls),
    ];
    rows.into_iter().flatten()
}

fn row_unless_empty(label: &str, items: &[impl Display]) -> Option<Vec<String>> {
    (!items.is_empty()).then(|| row(label, list_or_nothing(items)))
}

fn list_or_nothing(items: &[impl Display]) -> String {
    if items.is_empty() {
        return "nothing".to_owned();
    }
    let words: Vec<_> = items.iter().map(ToString::to_string).collect();
    one_line(&words.join(", "))
}

fn row(label: &str, value: impl Display) -> Vec<String> {
    vec![label.to_owned(), value.to_string()]
}
