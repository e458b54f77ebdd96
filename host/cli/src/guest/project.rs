//! Writing a new guest's project.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use rayprism_api::text::is_label_value;
use rayprism_runtime::Role;

use crate::output::print;

/// Paths in the workspace, and their text.
pub const SOURCES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/sources.rs"));

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Language {
    Rust,
    Python,
}

/// Paths in the project, and their text.
pub type Files = Vec<(String, String)>;

/// The workspace's files below `from`, to go below `to`. `from` may be one file, too.
pub fn copies(from: &str, to: &str) -> Files {
    let inside = SOURCES.iter().filter_map(|(path, text)| Some((path.strip_prefix(from)?, *text)));
    inside.map(|(path, text)| (format!("{to}{path}"), text.to_owned())).collect()
}

/// The same for the templates.
pub fn template(from: &str, to: &str) -> Files {
    copies(&format!("host/cli/templates/{from}"), to)
}

/// All but the guest's own source and cases.
pub fn frame(role: Role, language: Language) -> Files {
    let (sdk, wit) = match role {
        Role::Mode => ("sdk", "wit/mode.wit"),
        Role::Policy => ("policy-sdk", "wit/policy/policy.wit"),
    };
    let mut files = vec![(".gitignore".to_owned(), "/dist\n/target\n__pycache__/\n".to_owned())];
    files.extend([template(&format!("{role}/README.md"), "README.md"), template("job.yaml", "job.yaml")].concat());
    files.extend(match language {
        Language::Python => copies(wit, &format!("wit/{role}.wit")),
        Language::Rust => [
            template(&format!("{role}/Cargo.toml.in"), "Cargo.toml"),
            template(&format!("{role}/sdk.toml.in"), "sdk/Cargo.toml"),
            template("cases.rs", "tests/cases.rs"),
            copies(&format!("guests/{sdk}/src/"), "sdk/src/"),
            copies(wit, &format!("sdk/wit/{role}.wit")),
        ]
        .concat(),
    });
    files
}

pub fn create(role: Role, name: &str, files: Files) -> Result<()> {
    let is_valid = is_label_value(name) && name.starts_with(|first: char| first.is_ascii_alphabetic());
    ensure!(
        is_valid,
        "{name:?} cannot name a {role}: use at most 63 letters, digits, dashes, dots and underscores, and begin with a letter"
    );
    let (slug, mode) =
        (name.to_lowercase().replace(['.', '_'], "-"), if role == Role::Mode { name } else { "K8sJobMode" });
    let gaps = [("@NAME@", name), ("@slug@", &slug), ("@MODE@", mode), ("@role@", &role.to_string())];
    fs::create_dir(name).with_context(|| format!("cannot create the folder {name}"))?;
    for (path, text) in files {
        let (path, text) =
            (Path::new(name).join(path), gaps.iter().fold(text, |text, (gap, value)| text.replace(gap, value)));
        let written = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(&path, text));
        written.with_context(|| format!("cannot write {}", path.display()))?;
    }
    let config = if role == Role::Policy { " --config config.yaml" } else { "" };
    print(format_args!(
        "Created {name}. Next:\n  cd {name}\n  rayprism {role} test\n  rayprism {role} install dist/{role}.wasm{config}"
    ))
}
