//! Guests that are loaded in this process, from the binary or from files.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use rayprism_api::job::{AttemptRecord, RayJob};
use rayprism_api::json::{Json, parse_strict};
use rayprism_api::mode::SubmissionModeSpec;
use rayprism_api::yaml;
use rayprism_core::job::{Modes, Resolution};
use rayprism_runtime::{Compiler, Limits, Module, Policy, Revision, Runtime, builtin};

use crate::output;

/// Larger components take long enough to compile to say so.
const QUICK_BYTES: usize = 2 << 20;

pub struct Host {
    pub runtime: Runtime,
    pub compiler: Compiler,
}

impl Host {
    pub fn new() -> Result<Self> {
        let folder = |name| std::env::var_os(name).filter(|path| !path.is_empty()).map(PathBuf::from);
        let user_cache = || folder("XDG_CACHE_HOME").or_else(|| Some(folder("HOME")?.join(".cache")));
        let cache =
            folder("RAYPRISM_CACHE").or_else(|| Some(user_cache()?.join("rayprism"))).map(|it| it.join("compiled"));
        // On Linux this is the running program, even after an upgrade has replaced its file.
        let running = Some(PathBuf::from("/proc/self/exe")).filter(|path| path.exists());
        let program = running.map_or_else(std::env::current_exe, Ok).context("cannot find this program's own file")?;
        Ok(Self { runtime: Runtime::new()?, compiler: Compiler::Child { program, cache } })
    }

    pub fn load(&self, component: &[u8], limits: &Limits) -> Result<Arc<Module>> {
        if component.len() > QUICK_BYTES {
            output::progress(format_args!(
                "Loading a component of {} MB, which is slow the first time",
                component.len() / 1_000_000
            ));
        }
        Ok(Arc::new(self.runtime.load(component, limits, &self.compiler)?))
    }

    /// The guest in a file, under a SubmissionMode's config and policy, with the file's bytes.
    pub fn load_file(&self, path: &Path, spec: &SubmissionModeSpec) -> Result<(Revision, Vec<u8>)> {
        let (component, policy) =
            (std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?, Policy::from(spec));
        let module = self.load(&component, &policy.limits).with_context(|| path.display().to_string())?;
        Ok((Revision::new(module, &Json::of(&spec.config), policy), component))
    }

    pub fn builtin(&self, component: &[u8]) -> Result<Revision> {
        Ok(Revision::new(self.load(component, &Limits::default())?, &Json::default(), Policy::default()))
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
            let mut mode = documents
                .into_iter()
                .find(|it| it["kind"] == "SubmissionMode")
                .context("it holds no SubmissionMode")?;
            Ok(parse_strict(mode["spec"].take(), "spec")?)
        };
        self.under.as_ref().map(|path| read(path).with_context(|| path.display().to_string())).transpose()
    }
}

/// The built-in modes, which are compiled when first asked for, and any that are added. Pins are ignored.
pub struct LocalModes<'a> {
    host: &'a Host,
    loaded: RefCell<BTreeMap<String, Arc<Revision>>>,
}

impl<'a> LocalModes<'a> {
    pub fn new(host: &'a Host) -> Self {
        Self { host, loaded: RefCell::default() }
    }

    pub fn add(&self, mode: &str, revision: Revision) {
        self.loaded.borrow_mut().insert(mode.to_owned(), Arc::new(revision));
    }
}

impl Modes for LocalModes<'_> {
    fn current(&self, _job: &RayJob, mode: &str) -> Resolution {
        let ready = |guest: &Arc<Revision>| Resolution::Ready { guest: guest.clone(), seal: String::new() };
        if let Some(guest) = self.loaded.borrow().get(mode) {
            return ready(guest);
        }
        match builtin::component(mode).map(|component| self.host.builtin(component)) {
            Some(Ok(revision)) => ready(self.loaded.borrow_mut().entry(mode.to_owned()).or_insert(Arc::new(revision))),
            Some(Err(error)) => Resolution::Broken(error.to_string()),
            None => {
                let added = self.loaded.borrow().keys().cloned().collect::<Vec<_>>();
                let known: std::collections::BTreeSet<_> = builtin::names().map(String::from).chain(added).collect();
                Resolution::Unknown { known: known.into_iter().collect() }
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
        let named =
            text.split_once('=').filter(|(name, _)| !name.is_empty() && rayprism_api::text::is_label_value(name));
        Ok(Self { name: named.map(|(name, _)| name.to_owned()), path: named.map_or(text, |(_, path)| path).into() })
    }
}
