//! Writes the folder of a new guest, for `mode new` and `policy new`.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use rayprism_api::text::is_label_value;
use rayprism_runtime::Role;

use super::resource::slug;
use super::sources::{File, copy, copy_template, replace_in};
use crate::output::print;

/// Where a Python or TypeScript policy's project has the package `rayprism:supervisor`.
pub const SUPERVISOR_WIT: &str = "wit/supervisor.wit";

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Language {
    Rust,
    Python,
    #[value(name = "typescript")]
    TypeScript,
}

/// A guest's project that is about to be created.
pub struct Project<'a> {
    pub role: Role,
    pub language: Language,
    /// The guest's name, which is also the folder's.
    pub name: &'a str,
}

/// Returns the error for a `--from` that names no built-in guest.
pub fn unknown_builtin(role: Role, name: &str) -> anyhow::Error {
    let known = role.builtin_names().join(", ");
    anyhow!("there is no built-in {role} {name}; they are {known}")
}

impl Project<'_> {
    /// Returns the source of a guest that does not start from a built-in one.
    pub fn starter_source(&self) -> Vec<File> {
        let role = self.role;
        match self.language {
            Language::Rust => copy_template(&format!("{role}/lib.rs"), "src/lib.rs"),
            Language::Python => copy_template(&format!("{role}/app.py"), "app.py"),
            Language::TypeScript => copy_template(&format!("{role}/app.ts"), "app.ts"),
        }
    }

    /// Creates the folder, and tells the user what to do next. `guest_files` are the guest's own source and cases.
    pub fn create(&self, guest_files: Vec<File>) -> Result<()> {
        let Self { role, name, .. } = *self;
        ensure!(
            is_label_value(name) && name.starts_with(|first: char| first.is_ascii_alphabetic()),
            "{name:?} cannot name a {role}: use at most 63 letters, digits, dashes, dots and underscores, and begin \
             with a letter"
        );
        let mut files = self.supporting_files();
        files.extend(guest_files);
        add_dependencies(&mut files);
        self.fill_placeholders(&mut files);

        fs::create_dir(name).with_context(|| format!("cannot create the folder {name}"))?;
        for file in files {
            let path = Path::new(name).join(&file.path);
            write_with_parents(&path, &file.text).with_context(|| format!("cannot write {}", path.display()))?;
        }
        self.print_next_steps()
    }

    /// Returns all files but the guest's own source and cases.
    fn supporting_files(&self) -> Vec<File> {
        let mut files = vec![self.gitignore(), self.readme()];
        files.extend(copy_template("job.yaml", "job.yaml"));
        files.extend(match self.language {
            Language::Rust => rust_files(self.role),
            Language::Python => python_files(self.role),
            Language::TypeScript => typescript_files(self.role),
        });
        files
    }

    fn gitignore(&self) -> File {
        let tool_output = match self.language {
            Language::Rust => "/target\n",
            Language::Python => "/.venv\n__pycache__/\n",
            Language::TypeScript => "/node_modules\n",
        };
        File::new(".gitignore", format!("/dist\n{tool_output}"))
    }

    /// Joins the README of the role with that of the language.
    fn readme(&self) -> File {
        let mut parts = copy_template(&format!("{}/README.md", self.role), "");
        match self.language {
            Language::Rust => {}
            Language::Python => parts.extend(copy_template("python/README.md", "")),
            Language::TypeScript => parts.extend(copy_template("typescript/README.md", "")),
        }
        File::new("README.md", parts.into_iter().map(|part| part.text).collect())
    }

    fn fill_placeholders(&self, files: &mut [File]) {
        let mode_of_sample_job = match self.role {
            Role::Mode => self.name,
            Role::Policy => "K8sJobMode",
        };
        replace_in(files, "@NAME@", self.name);
        replace_in(files, "@slug@", &slug(self.name));
        replace_in(files, "@MODE@", mode_of_sample_job);
        replace_in(files, "@role@", &self.role.to_string());
    }

    fn print_next_steps(&self) -> Result<()> {
        let Self { role, language, name } = *self;
        let mut steps = vec![format!("cd {name}")];
        match language {
            Language::Rust => {}
            Language::Python => steps.push("pip install -r requirements.txt".to_owned()),
            Language::TypeScript => steps.push("npm ci".to_owned()),
        }
        steps.push(format!("rayprism {role} test"));
        let install_flags = match role {
            Role::Mode => "",
            Role::Policy => " --config config.yaml",
        };
        steps.push(format!("rayprism {role} install dist/{role}.wasm{install_flags}"));
        print(format_args!("Created {name}. Next:\n  {}", steps.join("\n  ")))
    }
}

/// Moves the crates that a built-in guest's source needs from their own file into the project's manifest.
fn add_dependencies(files: &mut Vec<File>) {
    const HEADING: &str = "[dependencies]\n";
    let Some(index) = files.iter().position(|file| file.path == "dependencies.toml.in") else {
        return;
    };
    let dependencies = files.remove(index).text;
    if let Some(manifest) = files.iter_mut().find(|file| file.path == "Cargo.toml") {
        manifest.text = manifest.text.replace(HEADING, &format!("{HEADING}{dependencies}"));
    }
}

fn rust_files(role: Role) -> Vec<File> {
    let sdk_source = match role {
        Role::Mode => "guests/sdk/src/",
        Role::Policy => "guests/policy-sdk/src/",
    };
    let mut files = copy_template(&format!("{role}/Cargo.toml.in"), "Cargo.toml");
    files.extend(copy_template(&format!("{role}/sdk.toml.in"), "sdk/Cargo.toml"));
    files.extend(copy_template("cases.rs", "tests/cases.rs"));
    files.extend(copy(sdk_source, "sdk/src/"));
    files.extend(copy_wit(role, "sdk/wit"));
    files
}

fn python_files(role: Role) -> Vec<File> {
    let mut files = copy_template("python/requirements.txt.in", "requirements.txt");
    files.extend(copy_template("python/test_cases.py.in", "test_cases.py"));
    files.extend(copy("guests/python/rayprism_sdk/", "rayprism_sdk/"));
    files.extend(copy_world(role));
    files
}

fn typescript_files(role: Role) -> Vec<File> {
    let mut files = copy("guests/typescript/", "");
    // The other role's entry point would not pass the type check against this project's `app.ts`.
    let other_entry_point = match role {
        Role::Mode => "sdk/component/policy.ts",
        Role::Policy => "sdk/component/mode.ts",
    };
    files.retain(|file| file.path != other_entry_point);
    files.extend(copy_template("typescript/cases.test.ts", "cases.test.ts"));
    files.extend(copy_world(role));
    files
}

/// Copies into `wit/` the packages of the world for which a Python or TypeScript guest is built.
fn copy_world(role: Role) -> Vec<File> {
    match role {
        Role::Mode => copy_wit(role, "wit"),
        Role::Policy => {
            let mut files = copy("wit/supervisor/supervisor.wit", SUPERVISOR_WIT);
            files.extend(copy_wit(role, "wit/deps/policy"));
            files
        }
    }
}

/// Copies the role's interface into a folder of the project.
fn copy_wit(role: Role, folder: &str) -> Vec<File> {
    let source = match role {
        Role::Mode => "wit/mode.wit",
        Role::Policy => "wit/policy/policy.wit",
    };
    copy(source, &format!("{folder}/{role}.wit"))
}

fn write_with_parents(path: &Path, text: &str) -> std::io::Result<()> {
    if let Some(parent) = path.parent() {
        fs::create_dir_all(parent)?;
    }
    fs::write(path, text)
}
