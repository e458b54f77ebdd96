//! `rayprism mode new`

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use rayprism_api::text::is_label_value;
use rayprism_runtime::builtin;

use crate::output::print;

/// Paths in the workspace, and their text.
const SOURCES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/sources.rs"));
/// The templates plan as this guest does, so they pass its cases.
const PLAIN_GUEST: &str = "http";

macro_rules! template {
    ($path:literal) => {
        include_str!(concat!("../../templates/", $path))
    };
}

/// Start a mode in a new folder, with passing cases
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  rayprism mode new MyMode\n  rayprism mode new TeamMode --from K8sJobMode\n  rayprism mode new PyMode --lang python"
)]
pub struct Args {
    /// The mode's name, and the folder's
    name: String,
    /// Start from a built-in mode's source and cases
    #[arg(long, value_name = "MODE")]
    from: Option<String>,
    /// The language to write it in
    #[arg(long, default_value = "rust")]
    lang: Language,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Language {
    Rust,
    Python,
}

type Files = Vec<(String, String)>;

pub fn run(args: &Args) -> Result<()> {
    let name = &args.name;
    let is_valid = is_label_value(name) && name.starts_with(|first: char| first.is_ascii_alphabetic());
    ensure!(
        is_valid,
        "{name:?} cannot name a mode: use at most 63 letters, digits, dashes, dots and underscores, and begin with a letter"
    );
    let (mut files, guest) = match (args.lang, &args.from) {
        (Language::Rust, None) => (rust(vec![("src/lib.rs".into(), template!("rust/lib.rs").into())]), PLAIN_GUEST),
        (Language::Rust, Some(mode)) => fork(mode, name)?,
        (Language::Python, None) => (python(), PLAIN_GUEST),
        (Language::Python, Some(_)) => {
            bail!("the built-in modes are in Rust, so --from cannot be used with --lang python")
        }
    };
    files.extend(copies(&format!("guests/{guest}/cases/"), "cases/"));
    files.extend(
        [("README.md", template!("README.md")), ("job.yaml", template!("job.yaml"))]
            .map(|(path, text)| (path.into(), text.into())),
    );
    files.push((".gitignore".into(), "/dist\n/target\n__pycache__/\n".into()));

    let slug = name.to_lowercase().replace(['.', '_'], "-");
    fs::create_dir(name).with_context(|| format!("cannot create the folder {name}"))?;
    for (path, text) in files {
        let path = Path::new(name).join(path);
        let written = path
            .parent()
            .map_or(Ok(()), fs::create_dir_all)
            .and_then(|()| fs::write(&path, text.replace("@NAME@", name).replace("@slug@", &slug)));
        written.with_context(|| format!("cannot write {}", path.display()))?;
    }
    print(format_args!(
        "Created {name}. Next:\n  cd {name}\n  rayprism mode test\n  rayprism mode install dist/mode.wasm"
    ))
}

fn copies(from: &str, to: &str) -> Files {
    SOURCES
        .iter()
        .filter_map(|(path, text)| Some((format!("{to}{}", path.strip_prefix(from)?), (*text).to_owned())))
        .collect()
}

fn rust(mut files: Files) -> Files {
    let fixed = [
        ("Cargo.toml", template!("rust/Cargo.toml.in")),
        ("sdk/Cargo.toml", template!("rust/sdk.toml.in")),
        ("tests/cases.rs", template!("rust/cases.rs")),
    ];
    files.extend(fixed.map(|(path, text)| (path.to_owned(), text.to_owned())));
    files.extend(copies("guests/sdk/src/", "sdk/src/").into_iter().chain(copies("wit/", "sdk/wit/")));
    files
}

fn python() -> Files {
    [copies("wit/", "wit/"), vec![("app.py".into(), template!("python/app.py").into())]].concat()
}

/// A built-in mode's logic as the project's own source. Returns the folder of its guest too.
fn fork(mode: &str, name: &str) -> Result<(Files, &'static str)> {
    let quoted = format!("{mode:?}");
    let found = SOURCES.iter().find_map(|(path, entry)| {
        let guest = path.strip_prefix("guests/")?.strip_suffix("/src/lib.rs").filter(|_| entry.contains(&quoted))?;
        let module = guest.replace('-', "_");
        let (_, logic) = copies(&format!("guests/sdk/src/builtin/{module}.rs"), "").pop()?;
        Some((guest, module, entry, logic))
    });
    let known = || builtin::names().collect::<Vec<_>>().join(", ");
    let (guest, module, entry, logic) =
        found.with_context(|| format!("there is no built-in mode {mode}; they are {}", known()))?;
    let body = entry.split_once('\n').map_or(*entry, |(_, body)| body).replace(&quoted, &format!("{name:?}"));
    let entry = format!(
        "//! {name}. Its logic is in `{module}.rs`.\n{}",
        body.replace(&format!("use rayprism_sdk::builtin::{module};"), &format!("mod {module};\n"))
    );
    Ok((
        rust(vec![
            ("src/lib.rs".into(), entry),
            (format!("src/{module}.rs"), logic.replace("crate::", "rayprism_sdk::")),
        ]),
        guest,
    ))
}
