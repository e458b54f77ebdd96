//! `rayprism mode new`

use anyhow::{Context, Result, bail};
use rayprism_runtime::Role;

use crate::guest::project::{self, Files, Language, SOURCES, copies};

/// The templates plan as this guest does, so they pass its cases.
const PLAIN_GUEST: &str = "http";

/// Start a mode in a new folder, with passing cases
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  rayprism mode new MyMode\n  rayprism mode new TeamMode --from K8sJobMode\n  rayprism mode new PyMode --lang python\n  rayprism mode new TsMode --lang typescript"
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

pub fn run(Args { name, from, lang }: &Args) -> Result<()> {
    let (source, guest) = match from {
        None => (lang.source(Role::Mode), PLAIN_GUEST),
        Some(mode) => fork(mode, name, *lang)?,
    };
    let cases = copies(&format!("guests/{guest}/cases/"), "cases/");
    project::create(Role::Mode, *lang, name, [source, cases].concat())
}

/// A built-in mode's source as the project's own. Returns the folder of its guest too.
fn fork(mode: &str, name: &str, language: Language) -> Result<(Files, &'static str)> {
    let quoted = format!("{mode:?}");
    let mut sources = SOURCES
        .iter()
        .filter(|(_, text)| text.contains(&format!("describe({quoted}")));
    let guest = sources.find_map(|(path, _)| path.strip_prefix("guests/")?.strip_suffix("/src/mode.rs"));
    let known = || Role::Mode.builtin_names().join(", ");
    let guest = guest.with_context(|| format!("there is no built-in mode {mode}; they are {}", known()))?;
    let source = match language {
        Language::Rust => copies(&format!("guests/{guest}/src/"), "src/"),
        Language::Python => copies(
            &format!("guests/python/rayprism_sdk/builtin/{}.py", guest.replace('-', "_")),
            "app.py",
        ),
        Language::TypeScript => {
            bail!("the built-in modes are in Rust and Python, so --from cannot be used with --lang typescript")
        }
    };
    let renamed = |(path, text): (String, String)| (path, text.replace(&quoted, &format!("{name:?}")));
    Ok((source.into_iter().map(renamed).collect(), guest))
}
