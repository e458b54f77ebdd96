//! Compiles and loads guests in this process.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use rayprism_api::guest::Descriptor;
use rayprism_api::supervision::Needs;
use rayprism_api::{Json, SubmissionModeSpec, validate};
use rayprism_runtime::{Compiler, Limits, Module, Permissions, PolicyModule, Revision, Role, Runtime};

use super::compile_time::{explain, with_flag};
use super::files::read_component;
use crate::output;

/// A component above this size takes so long to compile that the user is told.
const SLOW_COMPONENT_BYTES: usize = 2 << 20;

/// The WebAssembly runtime, with a compiler that runs as a child process and keeps its results in the user's cache.
pub struct Host {
    pub runtime: Runtime,
    pub compiler: Compiler,
}

/// What a guest calls itself.
pub struct GuestIdentity {
    pub name: String,
    pub version: String,
}

impl Host {
    pub fn new() -> Result<Self> {
        let compiler = Compiler::Child {
            program: own_program().context("cannot find this program's own file")?,
            cache: cache_folder().map(|folder| folder.join("compiled")),
        };
        Ok(Self {
            runtime: Runtime::new()?,
            compiler,
        })
    }

    pub fn load_mode(&self, component: &[u8], limits: &Limits) -> Result<Arc<Module>> {
        announce_if_slow(component);
        let loaded = self.runtime.load(component, &with_flag(limits), &self.compiler);
        Ok(Arc::new(loaded.map_err(explain)?))
    }

    pub fn load_policy(&self, component: &[u8], limits: &Limits) -> Result<Arc<PolicyModule>> {
        announce_if_slow(component);
        let loaded = self.runtime.load_policy(component, &with_flag(limits), &self.compiler);
        Ok(Arc::new(loaded.map_err(explain)?))
    }

    /// Checks that a component loads in that role, and returns its name and version.
    pub fn identify(&self, role: Role, component: &[u8]) -> Result<GuestIdentity> {
        let (identity, _needs) = self.identify_with_needs(role, component)?;
        Ok(identity)
    }

    /// Does the same, and also returns what the guest needs to be granted.
    pub fn identify_with_needs(&self, role: Role, component: &[u8]) -> Result<(GuestIdentity, Needs)> {
        let limits = Limits::default();
        match role {
            Role::Mode => {
                let descriptor = &self.load_mode(component, &limits)?.descriptor;
                let identity = GuestIdentity {
                    name: descriptor.name.clone(),
                    version: descriptor.version.clone(),
                };
                Ok((identity, needs_of_mode(descriptor)))
            }
            Role::Policy => {
                let descriptor = &self.load_policy(component, &limits)?.descriptor;
                let identity = GuestIdentity {
                    name: descriptor.name.clone(),
                    version: descriptor.version.clone(),
                };
                Ok((identity, descriptor.extensions.needs.clone()))
            }
        }
    }

    /// Loads a mode's guest, ready to be called with that config and those permissions.
    pub fn load_revision(&self, component: &[u8], config: &Json, permissions: Permissions) -> Result<Revision> {
        let module = self.load_mode(component, &permissions.limits)?;
        Ok(Revision::new(module, config, permissions))
    }

    /// Loads the mode's guest in a file, with the config and the permissions of a SubmissionMode or else the defaults.
    /// Like the operator, it refuses a SubmissionMode that lacks a lookup or an endpoint which the guest declares.
    pub fn load_revision_from_file(&self, path: &Path, spec: Option<&SubmissionModeSpec>) -> Result<Revision> {
        let component = read_component(path)?;
        let settings = spec.cloned().unwrap_or_default();
        let guest = self
            .load_revision(&component, &Json::of(&settings.config), Permissions::from(&settings))
            .with_context(|| path.display().to_string())?;
        if spec.is_some() {
            // A mode may declare kinds that it is not allowed to create, since it may never plan one.
            let needs = Needs {
                creates: Vec::new(),
                ..needs_of_mode(&guest.module.descriptor)
            };
            let violations = guest.permissions.grants().violations(&needs);
            ensure!(
                violations.is_empty(),
                "the SubmissionMode of --under grants too little to {}: {}",
                path.display(),
                validate::describe(&violations)
            );
        }
        Ok(guest)
    }
}

/// Returns what a mode needs, with the kinds that it creates, which its descriptor names apart from the rest.
pub fn needs_of_mode(descriptor: &Descriptor) -> Needs {
    Needs {
        creates: descriptor.kinds.clone(),
        ..descriptor.extensions.needs.clone()
    }
}

fn own_program() -> std::io::Result<PathBuf> {
    // On Linux this is the running program, even after an upgrade has replaced its file.
    let running = PathBuf::from("/proc/self/exe");
    if running.exists() {
        return Ok(running);
    }
    std::env::current_exe()
}

fn cache_folder() -> Option<PathBuf> {
    if let Some(folder) = folder_from_env("RAYPRISM_CACHE") {
        return Some(folder);
    }
    if let Some(user_cache) = folder_from_env("XDG_CACHE_HOME") {
        return Some(user_cache.join("rayprism"));
    }
    let home = folder_from_env("HOME")?;
    Some(home.join(".cache/rayprism"))
}

fn folder_from_env(variable: &str) -> Option<PathBuf> {
    std::env::var_os(variable)
        .filter(|path| !path.is_empty())
        .map(PathBuf::from)
}

fn announce_if_slow(component: &[u8]) {
    if component.len() > SLOW_COMPONENT_BYTES {
        let megabytes = component.len() / 1_000_000;
        output::progress(format_args!(
            "Loading a component of {megabytes} MB, which is slow the first time"
        ));
    }
}
