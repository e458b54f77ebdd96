//! The flags that let a guest create, look up and call things, and the check that it gets all that it declares.

use anyhow::{Result, bail, ensure};
use rayprism_api::supervision::{ANY_NAMESPACE, Endpoint, Grants, Needs, ReadableKind};
use rayprism_api::text::is_dns_subdomain;
use rayprism_api::{Kind, validate};
use serde_json::{Value, json};

#[derive(clap::Args)]
pub struct GrantFlags {
    /// Let the guest create objects of this kind, such as v1/Secret or ray.io/v1/RayJob
    #[arg(long, value_name = "API_VERSION/KIND", value_parser = parse_kind)]
    allow_kind: Vec<Kind>,
    /// Let the guest look up objects of this kind, in that namespace or with * in any [default NAMESPACE: each
    /// workload's own]
    #[arg(long, value_name = "API_VERSION/KIND[@NAMESPACE]", value_parser = parse_readable_kind)]
    allow_lookup: Vec<ReadableKind>,
    /// Send the guest's calls for the endpoint NAME to this URL
    #[arg(long, value_name = "NAME=URL", value_parser = parse_pair)]
    endpoint: Vec<(String, String)>,
    /// Take that endpoint's credentials, or its URL too, from this Secret in the operator's namespace
    #[arg(long, value_name = "NAME=SECRET", value_parser = parse_secret)]
    endpoint_secret: Vec<(String, String)>,
}

/// What a resource grants, in lists that can be added to.
#[derive(Debug, PartialEq)]
pub struct Granted {
    pub allowed_kinds: Vec<Kind>,
    pub readable_kinds: Vec<ReadableKind>,
    pub endpoints: Vec<Endpoint>,
}

impl GrantFlags {
    /// Returns the fields of a spec that add the flags' grants to `present`. It fails, and names the flags to add, if
    /// the guest would still lack something that it `needs`.
    pub fn spec_patch(&self, present: Grants, guest: &str, needs: &Needs) -> Result<Value> {
        let granted = self.added_to(present);
        let faulty_endpoints = granted.grants().violations(&Needs::default());
        ensure!(faulty_endpoints.is_empty(), validate::describe(&faulty_endpoints));
        let missing = granted.missing(needs);
        if !missing.is_empty() {
            bail!(
                "{guest} needs more than it would be granted, so nothing was installed:\n  {}",
                missing.join("\n  ")
            );
        }

        // A list that no flag changes is left out, so that it keeps following its default.
        let mut patch = json!({});
        if granted.allowed_kinds != present.allowed_kinds {
            patch["allowedKinds"] = json!(granted.allowed_kinds);
        }
        if granted.readable_kinds != present.readable_kinds {
            patch["readableKinds"] = json!(granted.readable_kinds);
        }
        if granted.endpoints != present.endpoints {
            patch["endpoints"] = json!(granted.endpoints);
        }
        Ok(patch)
    }

    fn added_to(&self, present: Grants) -> Granted {
        let mut granted = Granted::from(present);
        for kind in &self.allow_kind {
            push_if_new(&mut granted.allowed_kinds, kind);
        }
        for readable in &self.allow_lookup {
            push_if_new(&mut granted.readable_kinds, readable);
        }
        for (name, url) in &self.endpoint {
            granted.endpoint(name).url = Some(url.clone());
        }
        for (name, secret) in &self.endpoint_secret {
            granted.endpoint(name).secret_name = Some(secret.clone());
        }
        granted
    }
}

impl From<Grants<'_>> for Granted {
    fn from(grants: Grants) -> Self {
        Self {
            allowed_kinds: grants.allowed_kinds.to_vec(),
            readable_kinds: grants.readable_kinds.to_vec(),
            endpoints: grants.endpoints.to_vec(),
        }
    }
}

impl Granted {
    /// Adds the kinds that a guest declares, for a trial in this process. A kind that was not readable becomes so in
    /// every namespace. A trial sends no call, and so needs no endpoint.
    pub fn with_declared_kinds(mut self, needs: &Needs) -> Self {
        for kind in &needs.creates {
            push_if_new(&mut self.allowed_kinds, kind);
        }
        for kind in &needs.looks_up {
            let anywhere = readable_kind(kind, Some(ANY_NAMESPACE));
            let is_listed = |listed: &ReadableKind| listed.api_version == kind.api_version && listed.kind == kind.kind;
            if !self.readable_kinds.iter().any(is_listed) {
                self.readable_kinds.push(anywhere);
            }
        }
        self
    }

    fn grants(&self) -> Grants<'_> {
        Grants {
            readable_kinds: &self.readable_kinds,
            endpoints: &self.endpoints,
            allowed_kinds: &self.allowed_kinds,
        }
    }

    /// Returns the endpoint of that name, which is added if there is none.
    fn endpoint(&mut self, name: &str) -> &mut Endpoint {
        let position = self.endpoints.iter().position(|endpoint| endpoint.name == name);
        let index = position.unwrap_or(self.endpoints.len());
        if position.is_none() {
            self.endpoints.push(Endpoint {
                name: name.to_owned(),
                ..Endpoint::default()
            });
        }
        &mut self.endpoints[index]
    }

    /// Returns a line for each need that is not met, with the flag that would meet it.
    fn missing(&self, needs: &Needs) -> Vec<String> {
        let mut lines = Vec::new();
        for (need, flag) in each_need_with_its_flag(needs) {
            for violation in self.grants().violations(&need) {
                lines.push(format!("{violation}; add {flag}"));
            }
        }
        lines
    }
}

fn each_need_with_its_flag(needs: &Needs) -> Vec<(Needs, String)> {
    let mut each = Vec::new();
    for kind in &needs.creates {
        let need = Needs {
            creates: vec![kind.clone()],
            ..Needs::default()
        };
        each.push((need, format!("--allow-kind {}/{}", kind.api_version, kind.kind)));
    }
    for kind in &needs.looks_up {
        let need = Needs {
            looks_up: vec![kind.clone()],
            ..Needs::default()
        };
        each.push((need, format!("--allow-lookup {}/{}", kind.api_version, kind.kind)));
    }
    for name in &needs.calls {
        let need = Needs {
            calls: vec![name.clone()],
            ..Needs::default()
        };
        each.push((
            need,
            format!("--endpoint {name}=URL or --endpoint-secret {name}=SECRET"),
        ));
    }
    each
}

fn push_if_new<T: Clone + PartialEq>(list: &mut Vec<T>, item: &T) {
    if !list.contains(item) {
        list.push(item.clone());
    }
}

fn readable_kind(kind: &Kind, namespace: Option<&str>) -> ReadableKind {
    ReadableKind {
        api_version: kind.api_version.to_string(),
        kind: kind.kind.to_string(),
        namespaces: namespace.into_iter().map(String::from).collect(),
    }
}

/// Parses the value of `--allow-kind`.
pub fn parse_kind(text: &str) -> Result<Kind> {
    let (api_version, kind) = text.rsplit_once('/').unwrap_or_default();
    let is_api_version = api_version.splitn(2, '/').all(is_dns_subdomain);
    let is_capitalized = kind.starts_with(|first: char| first.is_ascii_uppercase());
    let is_kind = is_capitalized && kind.bytes().all(|byte| byte.is_ascii_alphanumeric());
    ensure!(
        is_api_version && is_kind,
        "write a manifest's apiVersion, a slash and its kind, such as v1/ConfigMap or batch/v1/Job"
    );
    Ok(Kind::new(api_version, kind))
}

fn parse_readable_kind(text: &str) -> Result<ReadableKind> {
    let Some((kind, namespace)) = text.split_once('@') else {
        return Ok(readable_kind(&parse_kind(text)?, None));
    };
    ensure!(
        namespace == ANY_NAMESPACE || is_dns_subdomain(namespace),
        "after @ comes a namespace's name, or * for all"
    );
    Ok(readable_kind(&parse_kind(kind)?, Some(namespace)))
}

fn parse_pair(text: &str) -> Result<(String, String)> {
    match text.split_once('=') {
        Some((name, value)) if !name.is_empty() && !value.is_empty() => Ok((name.to_owned(), value.to_owned())),
        _ => bail!("write the endpoint's name, an = and the value"),
    }
}

fn parse_secret(text: &str) -> Result<(String, String)> {
    let (name, secret) = parse_pair(text)?;
    ensure!(is_dns_subdomain(&secret), "after = comes the name of a Secret");
    Ok((name, secret))
}
