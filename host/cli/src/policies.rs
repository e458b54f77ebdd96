//! Loads policies into this process, from manifests or from a cluster, so that a command can review workloads itself.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use rayprism_api::manifest::Manifest;
use rayprism_api::mode::OciSource;
use rayprism_api::{Json, Kind, Meta, Object, RayPolicySpec, RayPolicyStatus, validate};
use rayprism_core::policy::{Policies, Policy, PolicyState, Selection};
use rayprism_operator::guests::oci;
use rayprism_operator::kube::{Api, Filter};
use rayprism_runtime::{Limits, PolicyRevision, Role};

use crate::guest::grants::Granted;
use crate::guest::login::credentials;
use crate::guest::project::unknown_builtin;
use crate::guest::resource::NOT_LOADED;
use crate::live;
use crate::local::{Host, ModuleArg, read_component, read_documents};

/// The API server gives every namespace this label, with the namespace's name as its value.
const NAMESPACE_NAME_LABEL: &str = "kubernetes.io/metadata.name";

#[derive(clap::Args)]
pub struct PolicyFiles {
    /// RayPolicies to apply, and Namespaces whose labels they select
    #[arg(long, value_name = "FILE")]
    policy: Vec<PathBuf>,
    /// The component for the RayPolicy of that name, in the place of its source. It may look up whatever it declares
    #[arg(long, value_name = "NAME=FILE")]
    policy_module: Vec<ModuleArg>,
}

/// Loaded policies, and the namespaces that their selectors are matched against. Both are kept by name.
#[derive(Default)]
pub struct LocalPolicies {
    policies: BTreeMap<String, Arc<Policy>>,
    namespaces: BTreeMap<String, Meta>,
}

impl LocalPolicies {
    /// Loads the revisions that are in force in a cluster, and reads its namespaces. A policy that does not load is
    /// kept as a broken one, and is no error.
    pub async fn of_cluster(api: &dyn Api, host: &Host) -> Result<Self> {
        let mut local = Self::default();
        let listed = live::list_if_defined(api, &Kind::RAY_POLICY).await;
        for resource in listed.context("cannot list RayPolicies")? {
            let spec: RayPolicySpec = resource.field("spec");
            let state = match load_installed(api, host, &resource, &spec).await {
                Ok(revision) => PolicyState::Ready(Arc::new(revision)),
                Err(error) => PolicyState::Broken(format!("{error:#}")),
            };
            local.insert_policy(Policy::new(&resource.metadata.name, spec, state));
        }

        let listed = live::list(api, &Kind::NAMESPACE, None, Filter::All).await;
        // A cluster without policies needs no right to list namespaces.
        if listed.is_err() && local.policies.is_empty() {
            return Ok(local);
        }
        for namespace in listed.context("cannot list namespaces")? {
            local.insert_namespace(namespace.metadata);
        }
        Ok(local)
    }

    /// Loads and adds the RayPolicies and Namespaces among `manifests`, and then those in the files of `--policy`. Each
    /// replaces any of its name, and a `--policy-module` replaces the component of any policy, an installed one too.
    /// This fails if one does not load, or if a `--policy-module` names no known policy.
    ///
    /// Returns all the objects in those files, for guests to look up.
    pub async fn add(
        &mut self,
        host: &Host,
        files: &PolicyFiles,
        mut manifests: Vec<Manifest>,
    ) -> Result<Vec<Arc<Object>>> {
        let mut objects = Vec::new();
        for path in &files.policy {
            let in_file = read_documents(path)?;
            let is_of_use = |manifest: &Manifest| matches!(manifest, Manifest::Policy(_) | Manifest::Namespace(_));
            ensure!(
                in_file.manifests.iter().any(is_of_use),
                "{} holds no RayPolicy",
                path.display()
            );
            manifests.extend(in_file.manifests);
            objects.extend(in_file.objects);
        }

        let mut to_load = BTreeMap::new();
        for manifest in manifests {
            match manifest {
                Manifest::Policy(policy) => {
                    let name = policy.metadata.name;
                    let spec = policy.spec.parse("spec").with_context(|| format!("RayPolicy {name}"))?;
                    to_load.insert(name, ToLoad { spec, module: None });
                }
                Manifest::Namespace(namespace) => self.insert_namespace(*namespace),
                _workload => {}
            }
        }
        for module in &files.policy_module {
            self.give_module(module, &mut to_load)?;
        }
        for (name, policy) in to_load {
            let loaded = policy.load(host, &name).await;
            self.insert_policy(loaded.with_context(|| format!("RayPolicy {name}"))?);
        }
        Ok(objects)
    }

    /// Gives a module to the policy that it names. An installed policy joins `to_load` for that.
    fn give_module(&self, module: &ModuleArg, to_load: &mut BTreeMap<String, ToLoad>) -> Result<()> {
        let name = module.name.clone().unwrap_or_default();
        let spec = match (to_load.remove(&name), self.policies.get(&name)) {
            (Some(from_manifest), _) => from_manifest.spec,
            (None, Some(installed)) => RayPolicySpec::clone(&installed.spec),
            (None, None) => bail!(
                "--policy-module for {} needs a RayPolicy's name before =",
                module.path.display()
            ),
        };
        let module = Some(module.path.clone());
        to_load.insert(name, ToLoad { spec, module });
        Ok(())
    }

    /// Names the policies that have a namespace selector and do not cover the workload, since they might if its
    /// namespace's labels were known. It names none if that namespace is known.
    pub fn skipped_for_unknown_labels(&self, workload: &Meta) -> Vec<&str> {
        if self.namespaces.contains_key(&workload.namespace) {
            return Vec::new();
        }
        let selected = self.select(workload).policies;
        let is_selected = |name: &str| selected.iter().any(|policy| policy.name == name);
        self.policies
            .values()
            .filter(|policy| policy.spec.namespace_selector.is_some() && !is_selected(&policy.name))
            .map(|policy| policy.name.as_str())
            .collect()
    }

    fn insert_policy(&mut self, policy: Policy) {
        self.policies.insert(policy.name.clone(), Arc::new(policy));
    }

    fn insert_namespace(&mut self, namespace: Meta) {
        self.namespaces.insert(namespace.name.clone(), namespace);
    }
}

impl Policies for LocalPolicies {
    fn select(&self, workload: &Meta) -> Selection {
        // Even a namespace that no manifest describes has what the API server would give it.
        let name = &workload.namespace;
        let mut namespace = self.namespaces.get(name).cloned().unwrap_or_default();
        namespace.name.clone_from(name);
        namespace
            .labels
            .edit(|labels| labels.insert(NAMESPACE_NAME_LABEL.to_owned(), name.clone()));
        Selection::of(self.policies.values(), workload, &namespace)
    }

    fn exists(&self, name: &str) -> bool {
        self.policies.contains_key(name)
    }
}

/// Loads the revision that a RayPolicy's status names. If it names none, only a built-in guest can be loaded.
async fn load_installed(api: &dyn Api, host: &Host, resource: &Object, spec: &RayPolicySpec) -> Result<PolicyRevision> {
    let name = &resource.metadata.name;
    let status: RayPolicyStatus = resource.field("status");
    if status.revision.is_empty() {
        let builtin = spec.source.builtin.as_ref().context(NOT_LOADED)?;
        let component = Role::Policy.builtin(builtin).context(NOT_LOADED)?;
        return load(host, name, spec, component, &Json::of(&spec.config));
    }
    let (component, config) = live::saved_component(api, &status.revision).await?;
    load(host, name, spec, &component, &config)
}

/// A policy's spec, and the file that `--policy-module` gives it.
struct ToLoad {
    spec: RayPolicySpec,
    module: Option<PathBuf>,
}

impl ToLoad {
    /// Loads the policy from its module, which is on trial and so is granted whatever it declares. A policy without one
    /// is loaded from its source, and fails as it would in the operator if its spec grants too little.
    async fn load(self, host: &Host, name: &str) -> Result<Policy> {
        let Self { mut spec, module } = self;
        let component = match &module {
            Some(path) => read_component(path)?,
            None => fetch_source(name, &spec).await?,
        };
        let revision = load(host, name, &spec, &component, &Json::of(&spec.config))?;
        let needs = &revision.module.descriptor.extensions.needs;
        if module.is_some() {
            let granted = Granted::from(spec.grants()).with_declared_kinds(needs);
            spec.allowed_kinds = granted.allowed_kinds;
            spec.readable_kinds = granted.readable_kinds;
        } else {
            let violations = spec.grants().violations(needs);
            ensure!(violations.is_empty(), validate::describe(&violations));
        }
        Ok(Policy::new(name, spec, PolicyState::Ready(Arc::new(revision))))
    }
}

/// Returns the component that a spec's `source` names, if it can be had without a cluster.
async fn fetch_source(name: &str, spec: &RayPolicySpec) -> Result<Vec<u8>> {
    let source = &spec.source;
    let remedy = format!("give its component with --policy-module {name}=FILE");
    if let Some(builtin) = &source.builtin {
        match Role::Policy.builtin(builtin) {
            Some(component) => Ok(component.to_vec()),
            None => Err(unknown_builtin(Role::Policy, builtin)),
        }
    } else if let Some(path) = &source.file {
        read_component(path.as_ref()).context(remedy)
    } else if let Some(artifact) = &source.oci {
        pull(artifact, &Limits::from(&spec.limits)).await
    } else if source.config_map.is_some() {
        bail!("its source is in a cluster; {remedy}")
    } else {
        bail!("spec.source: is empty")
    }
}

async fn pull(artifact: &OciSource, limits: &Limits) -> Result<Vec<u8>> {
    let login = credentials(&oci::login_server(&artifact.reference)?)?;
    let with_signatures = false;
    let (component, _signatures) = oci::pull(artifact, login, limits.module_bytes, with_signatures).await?;
    Ok(component.into())
}

/// Compiles a component, and has it check its config.
fn load(host: &Host, name: &str, spec: &RayPolicySpec, component: &[u8], config: &Json) -> Result<PolicyRevision> {
    let limits = Limits::from(&spec.limits);
    let compiled = host.load_policy(component, &limits)?;
    let revision = PolicyRevision::new(name, compiled, config, limits);
    let violations = revision.config_violations()?;
    ensure!(violations.is_empty(), validate::describe(&violations));
    Ok(revision)
}
