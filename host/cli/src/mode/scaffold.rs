//! `rayprism mode new` chooses the source and the cases of a new mode's project.

use anyhow::{Result, bail};
use rayprism_runtime::Role;

use crate::guest::project::{Language, Project, unknown_builtin};
use crate::guest::sources::{self, File, SOURCES};

const EXAMPLES: &str = "\
Examples:
  rayprism mode new MyMode
  rayprism mode new TeamMode --from K8sJobMode
  rayprism mode new PyMode --lang python
  rayprism mode new TsMode --lang typescript";

/// The starter source plans as the guest in this folder of `guests/` does, so it passes that guest's cases.
const STARTER_CASES_FOLDER: &str = "http";

/// Create a folder with a new mode's source, and test cases that pass
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The mode's name, which is also the folder's
    name: String,
    /// Start from a copy of this built-in mode's source and cases
    #[arg(long, value_name = "MODE")]
    from: Option<String>,
    /// The language to write the mode in
    #[arg(long, default_value = "rust")]
    lang: Language,
}

pub fn run(args: &Args) -> Result<()> {
    let project = Project {
        role: Role::Mode,
        language: args.lang,
        name: &args.name,
    };
    let files = match &args.from {
        Some(builtin) => copy_builtin(builtin, &project)?,
        None => starter_files(&project),
    };
    project.create(files)
}

fn starter_files(project: &Project) -> Vec<File> {
    let mut files = project.starter_source();
    files.extend(copy_cases(STARTER_CASES_FOLDER));
    files
}

/// Copies a built-in mode's source and cases, and gives the guest the project's name.
fn copy_builtin(builtin: &str, project: &Project) -> Result<Vec<File>> {
    let Some(folder) = folder_of_builtin(builtin) else {
        return Err(unknown_builtin(Role::Mode, builtin));
    };
    let mut files = match project.language {
        Language::Rust => sources::copy(&format!("guests/{folder}/src/"), "src/"),
        Language::Python => {
            let module = folder.replace('-', "_");
            sources::copy(&format!("guests/python/rayprism_sdk/builtin/{module}.py"), "app.py")
        }
        Language::TypeScript => {
            bail!("the built-in modes are in Rust and Python, so --from cannot be used with --lang typescript")
        }
    };
    sources::replace_in(&mut files, &format!("{builtin:?}"), &format!("{:?}", project.name));
    files.extend(copy_cases(folder));
    Ok(files)
}

/// Finds the folder of `guests/` whose `src/mode.rs` describes itself as that mode.
fn folder_of_builtin(mode: &str) -> Option<&'static str> {
    let declaration = format!("describe({mode:?}");
    SOURCES
        .iter()
        .filter(|(_, text)| text.contains(&declaration))
        .find_map(|(path, _)| path.strip_prefix("guests/")?.strip_suffix("/src/mode.rs"))
}

fn copy_cases(guest_folder: &str) -> Vec<File> {
    sources::copy(&format!("guests/{guest_folder}/cases/"), "cases/")
}
