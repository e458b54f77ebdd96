//! Reads from the API server once, without a cache.

use anyhow::{Context, Result};
use rayprism_api::object::Resource;
use rayprism_api::{Json, Kind, Object, RayJob, RayJobSpec, keys};
use rayprism_operator::guests::saved::{self, Saved};
use rayprism_operator::kube::{self, Api, Filter, Scope};

/// Lists the objects of a kind, in one namespace or in all. Secrets lose their data, and Jobs their Pod templates.
pub async fn list(api: &dyn Api, kind: &Kind, namespace: Option<&str>, filter: Filter) -> kube::Result<Vec<Object>> {
    let scope = Scope {
        kind: kind.clone(),
        namespace: namespace.map(String::from),
        filter,
    };
    let objects = api.list(&scope).await?;
    Ok(objects.into_iter().map(Object::abridged).collect())
}

/// Lists every object of a kind. A kind that the API server does not know, for lack of its CRD, has none.
pub async fn list_if_defined(api: &dyn Api, kind: &Kind) -> kube::Result<Vec<Object>> {
    match list(api, kind, None, Filter::All).await {
        Err(error) if error.code == 404 => Ok(Vec::new()),
        listed => listed,
    }
}

/// Looks for a revision among those that an operator has saved in `namespace`.
pub async fn find_saved(api: &dyn Api, namespace: &str, revision: &str) -> kube::Result<Option<Saved>> {
    let all = saved::list(api, namespace).await?;
    Ok(all.into_iter().find(|saved| saved.revision == revision))
}

/// Returns a saved revision's component and config. Any operator's copy will do, since a revision is named by its
/// content.
pub async fn saved_component(api: &dyn Api, revision: &str) -> Result<(Vec<u8>, Json)> {
    let config_maps = list(api, &Kind::CONFIG_MAP, None, Filter::HasLabel(saved::LABEL)).await?;
    let config_map = config_maps
        .iter()
        .find(|config_map| config_map.metadata.label(saved::LABEL) == Some(revision))
        .with_context(|| format!("revision {revision} is not saved"))?;
    let namespace = &config_map.metadata.namespace;
    let saved = find_saved(api, namespace, revision)
        .await?
        .with_context(|| format!("revision {revision} cannot be read"))?;
    let component = saved.component(api, namespace).await?;
    Ok((component, saved.config))
}

/// Returns a copy of a stored resource without its status and its records, so that it is rendered as a new one.
pub fn as_new<Status: Clone + Default + PartialEq>(resource: &Resource<Status>) -> Resource<Status> {
    let mut new = Resource {
        status: Status::default(),
        ..resource.clone()
    };
    new.metadata.annotations.edit(|annotations| {
        annotations.remove(keys::ATTEMPT);
        annotations.remove(keys::SUPERVISION);
    });
    new
}

/// Parses a stored job's spec. One that does not parse reads as empty.
pub fn job_spec(job: &RayJob) -> RayJobSpec {
    job.spec.parse("spec").unwrap_or_default()
}
