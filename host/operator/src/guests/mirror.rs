//! A standby's guests, for its webhook: the revisions that the leader reports, from the copies that it has saved.

use std::convert::Infallible;
use std::time::Duration;

use rayprism_api::condition::READY;
use rayprism_api::{Kind, Object, RayPolicyStatus, SubmissionModeSpec, SubmissionModeStatus};
use rayprism_runtime::Permissions;

use super::blob::FetchError;
use super::{LoadedPolicy, Serving, Store, saved};
use crate::kube::cache::Item;

/// It reads only the cache, unless something has changed.
const EVERY: Duration = Duration::from_millis(200);
const RETRY_EVERY: Duration = Duration::from_secs(5);

/// Runs until it is dropped.
pub(crate) async fn mirror(store: &Store) -> Infallible {
    let client = &store.catalog.namespaces.client;
    store.policies.open([]);
    store.serve_defaults();
    // What is saved may have changed by the time this replica leads, so it starts afresh then.
    let _closer = Closer(store);
    loop {
        let mut pause = EVERY;
        let all = [Kind::SUBMISSION_MODE, Kind::RAY_POLICY]
            .into_iter()
            .flat_map(|kind| client.cache.all(&kind));
        for object in all.filter_map(Item::try_as_other).collect::<Vec<_>>() {
            _ = client.watches.ensure(&Kind::NAMESPACE).await;
            let followed = if object.kind == Kind::RAY_POLICY {
                follow_policy(store, &object).await
            } else {
                follow_mode(store, &object).await
            };
            if let Err(error) = followed {
                tracing::debug!(%error, resource = %object.reference(), "cannot load what the leader serves");
                pause = RETRY_EVERY;
            }
        }
        tokio::time::sleep(pause).await;
    }
}

struct Closer<'a>(&'a Store);

impl Drop for Closer<'_> {
    fn drop(&mut self) {
        *self.0.catalog.state.lock() = Default::default();
    }
}

async fn follow_policy(store: &Store, policy: &Object) -> Result<(), FetchError> {
    let (status, loaded): (RayPolicyStatus, _) = (policy.field("status"), store.policies.loaded(&policy.metadata.name));
    let is_same = loaded.revision.as_ref().map_or("", |revision| &revision.name) == status.revision;
    let selector = policy.field::<rayprism_api::RayPolicySpec>("spec").namespace_selector;
    if (is_same && loaded.generation == status.observed_generation)
        || !store.catalog.namespaces.may_select(selector.as_ref())
    {
        return Ok(());
    }
    let revision = match status.revision.as_str() {
        "" => None,
        name => Some(list_saved(store).await.map(|()| store.load_saved_policy(name))?.await?),
    };
    let error = status
        .conditions
        .get(READY)
        .filter(|ready| ready.status != "True")
        .map(|ready| ready.message.clone());
    store.policies.publish(
        &policy.metadata,
        LoadedPolicy {
            generation: status.observed_generation,
            revision,
            error,
        },
    );
    Ok(())
}

/// A canary is left out: which jobs it gets is for the leader to say.
async fn follow_mode(store: &Store, mode: &Object) -> Result<(), FetchError> {
    let (metadata, spec, status): (_, SubmissionModeSpec, SubmissionModeStatus) =
        (&mode.metadata, mode.field("spec"), mode.field("status"));
    let is_current =
        |it: &Serving| it.uid == metadata.uid && it.main.as_ref().is_some_and(|main| main.name == status.revision);
    let is_followed = store
        .catalog
        .state
        .lock()
        .serving
        .get(&metadata.name)
        .is_some_and(is_current);
    if is_followed
        || status.revision.is_empty()
        || !store.catalog.namespaces.may_select(spec.namespace_selector.as_ref())
    {
        return Ok(());
    }
    list_saved(store).await?;
    let mut main = store.load_saved(&status.revision).await?;
    main.permissions = Permissions::from(&spec);
    let serving = Serving {
        uid: metadata.uid.clone(),
        main: Some(main),
        ..Serving::default()
    };
    store
        .catalog
        .state
        .lock()
        .serving
        .insert(metadata.name.clone(), serving);
    Ok(())
}

async fn list_saved(store: &Store) -> Result<(), FetchError> {
    let namespace = &store.sources.namespace;
    let listed = saved::list(&*store.sources.api, namespace).await;
    store.catalog.state.lock().saved =
        listed.map_err(|error| FetchError::Api(Kind::CONFIG_MAP.named(namespace, ""), error))?;
    Ok(())
}
