//! A standby's guests, for its webhook: the revisions that the leader reports, from the copies that it has saved.

use std::convert::Infallible;
use std::time::Duration;

use rayprism_api::condition::READY;
use rayprism_api::{Kind, Object, RayPolicySpec, SubmissionModeSpec};
use rayprism_core::guests::{GuestResource, GuestSpec, Loaded, Serving};

use super::error::FetchError;
use super::loadable::Loadable;
use super::store::Store;

/// A round reads only the cache, unless something has changed.
const INTERVAL: Duration = Duration::from_millis(200);
const INTERVAL_AFTER_ERROR: Duration = Duration::from_secs(5);

/// Opens the catalogs, and keeps loading the revisions that the statuses of modes and policies name. When the future is
/// dropped, the modes' catalog is closed again and the index of saved copies is emptied.
pub(crate) async fn mirror(store: &Store) -> Infallible {
    store.policies.in_force.open(Vec::new());
    store.serve_defaults();
    let _close_on_drop = CloseOnDrop(store);
    loop {
        // No controller runs here to withdraw a SubmissionMode. The policies' catalog hears of deletions by itself.
        store.modes.guests.remove_deleted();

        let mut resources = store.modes.guests.resources();
        resources.extend(store.policies.in_force.guests.resources());

        let mut pause = INTERVAL;
        for resource in resources {
            if let Err(error) = follow(store, &resource).await {
                tracing::debug!(%error, resource = %resource.reference(), "cannot load what the leader serves");
                pause = INTERVAL_AFTER_ERROR;
            }
        }
        tokio::time::sleep(pause).await;
    }
}

/// What is saved may have changed by the time this replica leads, so it starts afresh then.
struct CloseOnDrop<'a>(&'a Store);

impl Drop for CloseOnDrop<'_> {
    fn drop(&mut self) {
        self.0.modes.close();
        self.0.saved.replace_all(Vec::new());
    }
}

async fn follow(store: &Store, resource: &Object) -> Result<(), FetchError> {
    // A catalog reports it if the namespaces cannot be listed.
    _ = store.modes.namespaces.client.watches.ensure(&Kind::NAMESPACE).await;
    if resource.kind == Kind::RAY_POLICY {
        follow_policy(store, &GuestResource::parse(resource)).await
    } else {
        follow_mode(store, &GuestResource::parse(resource)).await
    }
}

/// Loads the revision that the policy's status names, and puts it in force with the error that the status reports. Does
/// nothing if it is in force already, or if the policy selects no watched namespace.
async fn follow_policy(store: &Store, policy: &GuestResource<RayPolicySpec>) -> Result<(), FetchError> {
    let GuestResource { metadata, spec, status } = policy;
    let in_force = &store.policies.in_force;
    let known = in_force.guests.get(&metadata.name).unwrap_or_default();
    let is_current = known.main_name() == status.revision && known.generation == status.observed_generation;
    if is_current || !store.modes.namespaces.may_select(spec.namespace_selector()) {
        return Ok(());
    }

    let mut serving = Serving {
        uid: metadata.uid.clone(),
        generation: status.observed_generation,
        ..Serving::default()
    };
    if !status.revision.is_empty() {
        serving.main = Some(load_reported(store, &status.revision, spec).await?);
    }
    if let Some(ready) = status.conditions.get(READY)
        && ready.status != "True"
    {
        serving.error = Some(ready.message.clone());
    }
    in_force.publish(&metadata.name, &serving);
    Ok(())
}

/// Loads and serves the main revision that the mode's status names, unless it serves already or the mode selects no
/// watched namespace. A canary is left out: which jobs it gets is for the leader to say.
async fn follow_mode(store: &Store, mode: &GuestResource<SubmissionModeSpec>) -> Result<(), FetchError> {
    let GuestResource { metadata, spec, status } = mode;
    let guests = &store.modes.guests;
    let known = guests.get(&metadata.name).unwrap_or_default();
    let is_current = known.uid == metadata.uid && known.main_name() == status.revision;
    if is_current || status.revision.is_empty() || !store.modes.namespaces.may_select(spec.namespace_selector()) {
        return Ok(());
    }

    let serving = Serving {
        uid: metadata.uid.clone(),
        main: Some(load_reported(store, &status.revision, spec).await?),
        ..Serving::default()
    };
    guests.insert(&metadata.name, serving);
    Ok(())
}

/// Loads a revision from its saved copy. The index is first listed afresh, since the leader may have saved the revision
/// only just now.
async fn load_reported<G: Loadable>(store: &Store, revision: &str, spec: &G::Spec) -> Result<Loaded<G>, FetchError> {
    let config_maps = Kind::CONFIG_MAP.named(&store.sources.namespace, "");
    let listed = store.list_saved().await;
    let copies = listed.map_err(|error| FetchError::api(config_maps, error))?;
    store.saved.replace_all(copies);
    store.restore(revision, spec, G::Spec::LAST_GOOD_LIMITS).await
}
