//! Policies that are loaded in this process, from manifests or from a cluster.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use rayprism_api::manifest::Manifest;
use rayprism_api::mode::Source;
use rayprism_api::policy::RayPolicy;
use rayprism_api::{Json, Kind, Meta, RayPolicySpec, RayPolicyStatus, validate};
use rayprism_core::policy::{Policies, Policy, PolicyState, Selection};
use rayprism_operator::guests::oci;
use rayprism_operator::kube::{Api, Filter};
use rayprism_runtime::{Limits, PolicyRevision, Role};

use crate::local::{Host, ModuleArg, read_manifests};
use crate::{guest, live};

#[derive(clap::Args)]
pub struct PolicyFiles {
    /// RayPolicies to apply, and Namespaces whose labels they select
    #[arg(long, value_name = "FILE")]
    policy: Vec<PathBuf>,
    /// The component for the RayPolicy of that name, in the place of its source
    #[arg(long, value_name = "NAME=FILE")]
    policy_module: Vec<ModuleArg>,
}

#[derive(Default)]
pub struct LocalPolicies {
    policies: BTreeMap<String, Arc<Policy>>,
    namespaces: BTreeMap<String, Meta>,
}

impl LocalPolicies {
    /// The revisions that are in force there. Without their CRD there are none.
    pub async fn of_cluster(api: &dyn Api, host: &Host) -> Result<Self> {
        let mut all = Self::default();
        let listed = match live::list(api, &Kind::RAY_POLICY, None, Filter::All).await {
            Err(error) if error.code == 404 => Vec::new(),
            listed => listed.context("cannot list RayPolicies")?,
        };
        for policy in listed {
            let (name, spec, status): (_, RayPolicySpec, RayPolicyStatus) =
                (&policy.metadata.name, policy.field("spec"), policy.field("status"));
            let loading = async {
                let (component, config) = match status.revision.as_str() {
                    "" => (
                        spec.source
                            .builtin
                            .as_ref()
                            .and_then(|it| Role::Policy.builtin(it))
                            .context("no operator has loaded it")?
                            .to_vec(),
                        Json::of(&spec.config),
                    ),
                    revision => live::saved_component(api, revision).await?,
                };
                load(host, name, &spec, &component, &config)
            };
            let state = loading
                .await
                .unwrap_or_else(|error| PolicyState::Broken(format!("{error:#}")));
            all.policies.insert(name.clone(), Policy::new(name, spec, state).into());
        }
        match live::list(api, &Kind::NAMESPACE, None, Filter::All).await {
            Err(_) if all.policies.is_empty() => {}
            listed => all.namespaces.extend(
                listed
                    .context("cannot list namespaces")?
                    .into_iter()
                    .map(|it| (it.metadata.name.clone(), it.metadata)),
            ),
        }
        Ok(all)
    }

    /// Adds those in `files` and among `manifests`. Each replaces any of its name.
    pub async fn add(&mut self, host: &Host, files: &PolicyFiles, mut manifests: Vec<Manifest>) -> Result<()> {
        for path in &files.policy {
            let read = read_manifests(path)?;
            ensure!(
                read.iter()
                    .any(|it| matches!(it, Manifest::Policy(_) | Manifest::Namespace(_))),
                "{} holds no RayPolicy",
                path.display()
            );
            manifests.extend(read);
        }
        for manifest in manifests {
            match manifest {
                Manifest::Policy(policy) => {
                    let name = &policy.metadata.name;
                    let loaded = load_manifest(host, &policy, &files.policy_module)
                        .await
                        .with_context(|| format!("RayPolicy {name}"))?;
                    self.policies.insert(name.clone(), loaded.into());
                }
                Manifest::Namespace(namespace) => _ = self.namespaces.insert(namespace.name.clone(), *namespace),
                _workload => {}
            }
        }
        for ModuleArg { name, path } in &files.policy_module {
            ensure!(
                name.as_ref().is_some_and(|name| self.exists(name)),
                "--policy-module for {} needs a RayPolicy's name before =",
                path.display()
            );
        }
        Ok(())
    }

    /// Those that pass the workload over only because nothing says what labels its namespace has.
    pub fn skipped_for_unknown_labels(&self, workload: &Meta) -> Vec<&str> {
        let selected = self.select(workload).policies;
        let is_skipped = |policy: &&Arc<Policy>| {
            policy.spec.namespace_selector.is_some() && selected.iter().all(|it| it.name != policy.name)
        };
        let unknown = self
            .policies
            .values()
            .filter(|_| !self.namespaces.contains_key(&workload.namespace));
        unknown.filter(is_skipped).map(|policy| policy.name.as_str()).collect()
    }
}

async fn load_manifest(host: &Host, policy: &RayPolicy, modules: &[ModuleArg]) -> Result<Policy> {
    let (name, spec): (_, RayPolicySpec) = (&policy.metadata.name, policy.spec.parse("spec")?);
    let remedy = || format!("give its component with --policy-module {name}=FILE");
    let given = modules.iter().find(|module| module.name.as_ref() == Some(name));
    let component = match (given, &spec.source) {
        (Some(module), _) => guest::read(&module.path)?,
        (
            _,
            Source {
                builtin: Some(builtin), ..
            },
        ) => {
            let unknown = || {
                format!(
                    "there is no built-in policy {builtin}; they are {}",
                    Role::Policy.builtin_names().join(", ")
                )
            };
            Role::Policy.builtin(builtin).with_context(unknown)?.to_vec()
        }
        (_, Source { file: Some(path), .. }) => guest::read(path.as_ref()).with_context(remedy)?,
        (_, Source { oci: Some(source), .. }) => {
            let login = guest::push::credentials(&oci::login_server(&source.reference)?)?;
            oci::pull(source, login, Limits::from(&spec.limits).module_bytes, false)
                .await?
                .0
                .into()
        }
        (
            _,
            Source {
                config_map: Some(_), ..
            },
        ) => bail!("its source is in a cluster; {}", remedy()),
        _ => bail!("spec.source: is empty"),
    };
    let state = load(host, name, &spec, &component, &Json::of(&spec.config))?;
    Ok(Policy::new(name, spec, state))
}

fn load(host: &Host, name: &str, spec: &RayPolicySpec, component: &[u8], config: &Json) -> Result<PolicyState> {
    let limits = Limits::from(&spec.limits);
    let revision = PolicyRevision::new(name, host.load_policy(component, &limits)?, config, limits);
    let violations = revision.config_violations()?;
    ensure!(violations.is_empty(), validate::describe(&violations));
    Ok(PolicyState::Ready(Arc::new(revision)))
}

impl Policies for LocalPolicies {
    fn select(&self, workload: &Meta) -> Selection {
        let mut namespace = self.namespaces.get(&workload.namespace).cloned().unwrap_or_default();
        // As the API server completes a namespace.
        namespace.name.clone_from(&workload.namespace);
        namespace
            .labels
            .edit(|labels| labels.insert("kubernetes.io/metadata.name".to_owned(), workload.namespace.clone()));
        Selection::of(self.policies.values(), workload, &namespace)
    }

    fn exists(&self, name: &str) -> bool {
        self.policies.contains_key(name)
    }
}
