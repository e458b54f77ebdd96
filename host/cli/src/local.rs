//! Guests that are loaded in this process, from the binary or from files, and manifests from files.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use rayprism_api::json::parse_strict;
use rayprism_api::manifest::{self, Manifest};
use rayprism_api::{AttemptRecord, Json, RayJob, SubmissionModeSpec, yaml};
use rayprism_core::job::{Modes, Resolution};
use rayprism_runtime::{Compiler, Limits, Module, Permissions, PolicyModule, Revision, Role, Runtime};

use crate::output;

/// Larger components take long enough to compile to say so.
const QUICK_BYTES: usize = 2 << 20;

pub struct Host {
    pub runtime: Runtime,
    pub compiler: Compiler,
}

impl Host {
    pub fn new() -> Result<Self> {
        let folder = |name| {
            std::env::var_os(name)
                .filter(|path| !path.is_empty())
                .map(PathBuf::from)
        };
        let user_cache = || folder("XDG_CACHE_HOME").or_else(|| Some(folder("HOME")?.join(".cache")));
        let cache = folder("RAYPRISM_CACHE")
            .or_else(|| Some(user_cache()?.join("rayprism")))
            .map(|it| it.join("compiled"));
        // On Linux this is the running program, even after an upgrade has replaced its file.
        let running = Some(PathBuf::from("/proc/self/exe")).filter(|path| path.exists());
        let program = running
            .map_or_else(std::env::current_exe, Ok)
            .context("cannot find this program's own file")?;
        Ok(Self {
            runtime: Runtime::new()?,
            compiler: Compiler::Child { program, cache },
        })
    }

    pub fn load(&self, component: &[u8], limits: &Limits) -> Result<Arc<Module>> {
        announce(component);
        Ok(Arc::new(self.runtime.load(component, limits, &self.compiler)?))
    }

    pub fn load_policy(&self, component: &[u8], limits: &Limits) -> Result<Arc<PolicyModule>> {
        announce(component);
        Ok(Arc::new(self.runtime.load_policy(component, limits, &self.compiler)?))
    }

    /// The name and the version of a guest that loads in that role.
    pub fn identify(&self, role: Role, component: &[u8]) -> Result<(String, String)> {
        let limits = &Limits::default();
        match role {
            Role::Mode => self
                .load(component, limits)
                .map(|it| (it.descriptor.name.clone(), it.descriptor.version.clone())),
            Role::Policy => self
                .load_policy(component, limits)
                .map(|it| (it.descriptor.name.clone(), it.descriptor.version.clone())),
        }
    }

    /// The guest in a file, under a SubmissionMode's config and permissions, with the file's bytes.
    pub fn load_file(&self, path: &Path, spec: &SubmissionModeSpec) -> Result<(Revision, Vec<u8>)> {
        let (component, permissions) = (crate::guest::read(path)?, Permissions::from(spec));
        let module = self
            .load(&component, &permissions.limits)
            .with_context(|| path.display().to_string())?;
        Ok((Revision::new(module, &Json::of(&spec.config), permissions), component))
    }

    pub fn builtin(&self, component: &[u8]) -> Result<Revision> {
        Ok(Revision::new(
            self.load(component, &Limits::default())?,
            &Json::default(),
            Permissions::default(),
        ))
    }
}

fn announce(component: &[u8]) {
    if component.len() > QUICK_BYTES {
        let megabytes = component.len() / 1_000_000;
        output::progress(format_args!(
            "Loading a component of {megabytes} MB, which is slow the first time"
        ));
    }
}

/// The config, limits and allowed kinds to run a guest under.
#[derive(clap::Args)]
pub struct Under {
    /// A SubmissionMode manifest, whose config, limits and allowed kinds apply
    #[arg(long, value_name = "FILE")]
    under: Option<PathBuf>,
}

impl Under {
    pub fn spec(&self) -> Result<Option<SubmissionModeSpec>> {
        let read = |path: &PathBuf| -> Result<SubmissionModeSpec> {
            let documents = yaml::documents(&std::fs::read_to_string(path)?)?;
            let mode = documents.into_iter().find(|it| it["kind"] == "SubmissionMode");
            Ok(parse_strict(
                mode.context("it holds no SubmissionMode")?["spec"].take(),
                "spec",
            )?)
        };
        self.under
            .as_ref()
            .map(|path| read(path).with_context(|| path.display().to_string()))
            .transpose()
    }
}

/// The built-in modes, which are compiled when first asked for, and any that are added. Pins are ignored.
pub struct LocalModes<'a> {
    host: &'a Host,
    loaded: RefCell<BTreeMap<String, Arc<Revision>>>,
}

impl<'a> LocalModes<'a> {
    pub fn new(host: &'a Host) -> Self {
        Self {
            host,
            loaded: RefCell::default(),
        }
    }

    pub fn add(&self, mode: &str, revision: Revision) {
        self.loaded.borrow_mut().insert(mode.to_owned(), Arc::new(revision));
    }
}

impl Modes for LocalModes<'_> {
    fn current(&self, _job: &RayJob, mode: &str) -> Resolution {
        let ready = |guest: &Arc<Revision>| Resolution::Ready {
            guest: guest.clone(),
            seal: String::new(),
        };
        if let Some(guest) = self.loaded.borrow().get(mode) {
            return ready(guest);
        }
        match Role::Mode.builtin(mode).map(|component| self.host.builtin(component)) {
            Some(Ok(revision)) => ready(
                self.loaded
                    .borrow_mut()
                    .entry(mode.to_owned())
                    .or_insert(Arc::new(revision)),
            ),
            Some(Err(error)) => Resolution::Broken(error.to_string()),
            None => {
                let added = self.loaded.borrow().keys().cloned().collect::<Vec<_>>();
                let known: std::collections::BTreeSet<_> = Role::Mode
                    .builtin_names()
                    .into_iter()
                    .map(String::from)
                    .chain(added)
                    .collect();
                Resolution::Unknown {
                    known: known.into_iter().collect(),
                }
            }
        }
    }

    fn pinned(&self, job: &RayJob, record: &AttemptRecord) -> Resolution {
        self.current(job, &record.mode)
    }
}

/// `[NAME=]FILE`: a guest, and the mode that it serves if that is not its own name.
#[derive(Clone, Debug)]
pub struct ModuleArg {
    pub name: Option<String>,
    pub path: PathBuf,
}

impl std::str::FromStr for ModuleArg {
    type Err = std::convert::Infallible;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let named = text
            .split_once('=')
            .filter(|(name, _)| !name.is_empty() && rayprism_api::text::is_label_value(name));
        Ok(Self {
            name: named.map(|(name, _)| name.to_owned()),
            path: named.map_or(text, |(_, path)| path).into(),
        })
    }
}

/// `-` is standard input.
pub fn read_manifests(path: &Path) -> Result<Vec<Manifest>> {
    read_text(path)
        .and_then(|text| Ok(manifest::read(&text)?))
        .with_context(|| path.display().to_string())
}

/// UTF-8, or the UTF-16 that PowerShell's `>` writes. kubectl reads both.
fn read_text(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    if path == "-" {
        std::io::stdin().read_to_end(&mut bytes)?;
    } else {
        bytes = std::fs::read(path)?;
    }
    let unit = match bytes[..] {
        [0xff, 0xfe, ..] => u16::from_le_bytes,
        [0xfe, 0xff, ..] => u16::from_be_bytes,
        _ => return String::from_utf8(bytes).context("it is not UTF-8 text"),
    };
    String::from_utf16(&bytes.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>())
        .context("it is not UTF-16 text")
}
