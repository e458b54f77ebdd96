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
    #[value(name = "typescript")]
    TypeScript,
}

impl Language {
    /// The guest's source, from the template of its role.
    pub fn source(self, role: Role) -> Files {
        match self {
            Self::Rust => template(&format!("{role}/lib.rs"), "src/lib.rs"),
            Self::Python => template(&format!("{role}/app.py"), "app.py"),
            Self::TypeScript => template(&format!("{role}/app.ts"), "app.ts"),
        }
    }
}

/// Paths in the project, and their text.
pub type Files = Vec<(String, String)>;

/// The workspace's files below `from`, to go below `to`. `from` may be one file, too.
pub fn copies(from: &str, to: &str) -> Files {
    let inside = SOURCES
        .iter()
        .filter_map(|(path, text)| Some((path.strip_prefix(from)?, *text)));
    inside
        .map(|(path, text)| (format!("{to}{path}"), text.to_owned()))
        .collect()
}

/// The same for the templates.
pub fn template(from: &str, to: &str) -> Files {
    copies(&format!("host/cli/templates/{from}"), to)
}

/// All but the guest's own source and cases.
fn frame(role: Role, language: Language) -> Files {
    let (sdk, wit) = match role {
        Role::Mode => ("sdk", "wit/mode.wit"),
        Role::Policy => ("policy-sdk", "wit/policy/policy.wit"),
    };
    let (ignored, readme, own) = match language {
        Language::Rust => (
            "/target\n",
            Files::new(),
            vec![
                template(&format!("{role}/Cargo.toml.in"), "Cargo.toml"),
                template(&format!("{role}/sdk.toml.in"), "sdk/Cargo.toml"),
                template("cases.rs", "tests/cases.rs"),
                copies(&format!("guests/{sdk}/src/"), "sdk/src/"),
                copies(wit, &format!("sdk/wit/{role}.wit")),
            ],
        ),
        Language::Python => (
            "/.venv\n__pycache__/\n",
            template("python/README.md", ""),
            vec![
                template("python/requirements.txt.in", "requirements.txt"),
                template("python/test_cases.py.in", "test_cases.py"),
                copies("guests/python/rayprism_sdk/", "rayprism_sdk/"),
                copies(wit, &format!("wit/{role}.wit")),
            ],
        ),
        Language::TypeScript => {
            let mut package = copies("guests/typescript/", "");
            // The other role's entry point would not pass the type check against this `app.ts`.
            let other = if role == Role::Mode { Role::Policy } else { Role::Mode };
            package.retain(|(path, _)| *path != format!("sdk/component/{other}.ts"));
            let test = template("typescript/cases.test.ts", "cases.test.ts");
            let readme = template("typescript/README.md", "");
            (
                "/node_modules\n",
                readme,
                vec![package, test, copies(wit, &format!("wit/{role}.wit"))],
            )
        }
    };
    let readme = template(&format!("{role}/README.md"), "")
        .into_iter()
        .chain(readme)
        .map(|(_, text)| text)
        .collect();
    let notes = vec![
        (".gitignore".to_owned(), format!("/dist\n{ignored}")),
        ("README.md".to_owned(), readme),
    ];
    [notes, template("job.yaml", "job.yaml"), own.concat()].concat()
}

/// `files` are the guest's own source and cases.
pub fn create(role: Role, language: Language, name: &str, files: Files) -> Result<()> {
    let is_valid = is_label_value(name) && name.starts_with(|first: char| first.is_ascii_alphabetic());
    ensure!(
        is_valid,
        "{name:?} cannot name a {role}: use at most 63 letters, digits, dashes, dots and underscores, and begin with a letter"
    );
    let (slug, mode) = (
        name.to_lowercase().replace(['.', '_'], "-"),
        if role == Role::Mode { name } else { "K8sJobMode" },
    );
    let gaps = [
        ("@NAME@", name),
        ("@slug@", &slug),
        ("@MODE@", mode),
        ("@role@", &role.to_string()),
    ];
    fs::create_dir(name).with_context(|| format!("cannot create the folder {name}"))?;
    for (path, text) in [frame(role, language), files].concat() {
        let (path, text) = (
            Path::new(name).join(path),
            gaps.iter().fold(text, |text, (gap, value)| text.replace(gap, value)),
        );
        let written = path
            .parent()
            .map_or(Ok(()), fs::create_dir_all)
            .and_then(|()| fs::write(&path, text));
        written.with_context(|| format!("cannot write {}", path.display()))?;
    }
    let config = if role == Role::Policy {
        " --config config.yaml"
    } else {
        ""
    };
    let get_tools = match language {
        Language::Rust => "",
        Language::Python => "  pip install -r requirements.txt\n",
        Language::TypeScript => "  npm ci\n",
    };
    print(format_args!(
        "Created {name}. Next:\n  cd {name}\n{get_tools}  rayprism {role} test\n  rayprism {role} install dist/{role}.wasm{config}"
    ))
}
