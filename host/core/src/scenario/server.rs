//! The stand-in for the API server and its garbage collector. It is also the operator's cache, which never lags.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use jiff::Timestamp;
use rayprism_api::condition::whole_seconds;
use rayprism_api::supervision::Lookup;
use rayprism_api::{Kind, Meta, Object, ObjectRef, Pod, RayCluster, RayClusterPool, RayJob, RayService};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::lookups::{LookupResult, look_up_among};
use crate::time::seconds_after;
use crate::world::World;

const MAX_OBJECTS: usize = 2000;
/// The operator remembers this many of a cluster's deleted Pods.
const DEPARTED_PODS: usize = 32;
const POD_GRACE_SECONDS: u32 = 30;
const FOREGROUND: &str = "foregroundDeletion";

pub(super) struct Server {
    pub now: Timestamp,
    /// This grows with each change to any object.
    pub version: u64,
    objects: BTreeMap<ObjectRef, Arc<Stored>>,
    /// The UIDs of removed objects whose dependents have yet to be collected.
    removed: BTreeSet<String>,
    /// By the UID of their cluster.
    departed_pods: BTreeMap<String, VecDeque<Arc<Pod>>>,
    /// What the last server-side apply has set in each object.
    applied: BTreeMap<ObjectRef, Value>,
}

/// One version of an object, in each form in which it is read.
pub(super) struct Stored {
    pub target: ObjectRef,
    pub manifest: Value,
    object: Arc<Object>,
    pub pod: Option<Arc<Pod>>,
    pub job: Option<Arc<RayJob>>,
    pub cluster: Option<Arc<RayCluster>>,
    pub service: Option<Arc<RayService>>,
}

/// Why the server turns down a write.
#[derive(Debug, thiserror::Error)]
pub(super) enum Refusal {
    #[error("it has changed or gone")]
    Conflict,
    #[error("it already exists")]
    Exists,
    #[error("{0}")]
    Invalid(String),
}

impl Stored {
    fn parse(target: &ObjectRef, manifest: Value) -> serde_json::Result<Self> {
        fn parse_if<T: DeserializeOwned>(is_that_kind: bool, text: &str) -> serde_json::Result<Option<Arc<T>>> {
            is_that_kind
                .then(|| serde_json::from_str(text).map(Arc::new))
                .transpose()
        }
        let text = manifest.to_string();
        let kind = &target.kind;
        Ok(Self {
            target: target.clone(),
            object: Arc::new(Object::parse(kind.clone(), &text)?.abridged()),
            pod: parse_if(*kind == Kind::POD, &text)?,
            job: parse_if(*kind == Kind::RAY_JOB, &text)?,
            cluster: parse_if(*kind == Kind::RAY_CLUSTER, &text)?,
            service: parse_if(*kind == Kind::RAY_SERVICE, &text)?,
            manifest,
        })
    }

    pub fn metadata(&self) -> &Meta {
        &self.object.metadata
    }

    pub fn object(&self) -> &Object {
        &self.object
    }

    fn is_owned_by(&self, uid: &str) -> bool {
        self.metadata().owner_references.iter().any(|owner| owner.uid == uid)
    }
}

impl Server {
    pub fn new(now: Timestamp) -> Self {
        Self {
            now,
            version: 0,
            objects: BTreeMap::new(),
            removed: BTreeSet::new(),
            departed_pods: BTreeMap::new(),
            applied: BTreeMap::new(),
        }
    }

    /// Returns the time as Kubernetes writes it.
    pub fn time(&self) -> Value {
        json!(whole_seconds(self.now))
    }

    pub fn get(&self, target: &ObjectRef) -> Option<Arc<Stored>> {
        self.objects.get(target).cloned()
    }

    /// Returns the objects that `keep` accepts, by kind and then by name.
    pub fn select(&self, keep: impl Fn(&Stored) -> bool) -> Vec<Arc<Stored>> {
        self.objects.values().filter(|stored| keep(stored)).cloned().collect()
    }

    pub fn of_kind(&self, kind: &Kind) -> Vec<Arc<Stored>> {
        self.select(|stored| stored.target.kind == *kind)
    }

    pub fn controlled_by(&self, kind: &Kind, owner: &Meta) -> Vec<Arc<Stored>> {
        self.select(|stored| stored.target.kind == *kind && stored.metadata().is_controlled_by(owner))
    }

    /// Creates an object. It keeps a UID and a time of creation that its manifest has, which a scenario may give.
    pub fn create(&mut self, target: &ObjectRef, manifest: &Value) -> Result<(), Refusal> {
        if self.objects.contains_key(target) {
            return Err(Refusal::Exists);
        }
        if self.objects.len() >= MAX_OBJECTS {
            return Err(Refusal::Invalid(format!("a scenario may have {MAX_OBJECTS} objects")));
        }
        let mut created = json!({
            "apiVersion": target.kind.api_version,
            "kind": target.kind.kind,
            "metadata": {"uid": format!("uid-{}", self.version), "creationTimestamp": self.time(), "generation": 1},
        });
        if target.kind == Kind::POD {
            created["status"] = json!({"phase": "Pending"});
        } else if target.kind == Kind::SERVICE {
            created["spec"] = json!({"clusterIP": "192.0.2.2"});
        }
        json_patch::merge(&mut created, manifest);
        self.store(target, created)
    }

    /// Applies a JSON merge patch, if the object has the UID and the version that the patch may name.
    pub fn patch(&mut self, target: &ObjectRef, patch: &Value) -> Result<(), Refusal> {
        let stored = self.get(target).ok_or(Refusal::Conflict)?;
        for precondition in ["uid", "resourceVersion"] {
            let wanted = &patch["metadata"][precondition];
            if !wanted.is_null() && *wanted != stored.manifest["metadata"][precondition] {
                return Err(Refusal::Conflict);
            }
        }
        let mut patched = stored.manifest.clone();
        json_patch::merge(&mut patched, patch);
        self.store(target, patched)
    }

    /// Patches an object on behalf of a stand-in, whose patches are valid. One that has gone meanwhile needs none.
    pub fn update(&mut self, target: &ObjectRef, patch: Value) {
        _ = self.patch(target, &patch);
    }

    /// Does a server-side apply, which also removes the fields that only the last one had.
    pub fn apply(&mut self, target: &ObjectRef, manifest: &Value) -> Result<(), Refusal> {
        if self.objects.contains_key(target) || manifest["metadata"]["uid"].is_string() {
            let earlier = self.applied.get(target).unwrap_or(&Value::Null);
            self.patch(target, &replacing(earlier, manifest))?;
        } else {
            self.create(target, manifest)?;
        }
        self.applied.insert(target.clone(), manifest.clone());
        Ok(())
    }

    /// Replaces all of an object but for what the server has set in its metadata.
    pub fn replace(&mut self, target: &ObjectRef, manifest: &Value) -> Result<(), Refusal> {
        let Some(stored) = self.get(target) else {
            return self.create(target, manifest);
        };
        let mut replaced = manifest.clone();
        for key in ["uid", "resourceVersion", "generation", "creationTimestamp"] {
            replaced["metadata"][key] = stored.manifest["metadata"][key].clone();
        }
        self.store(target, replaced)
    }

    pub fn set_status(&mut self, target: &ObjectRef, status: Value) -> Result<(), Refusal> {
        let mut manifest = self.get(target).ok_or(Refusal::Conflict)?.manifest.clone();
        manifest["status"] = status;
        self.store(target, manifest)
    }

    /// Starts to delete an object. It stays while it has finalizers, and a Pod that runs stays until the kubelet has
    /// stopped it. In the `foreground`, it also waits for its dependents.
    pub fn delete(&mut self, target: &ObjectRef, foreground: bool) {
        let Some(stored) = self.get(target).filter(|stored| !stored.metadata().is_deleting()) else {
            return;
        };
        let mut metadata = json!({"deletionTimestamp": self.time(), "deletionGracePeriodSeconds": 0});
        if stored.pod.as_ref().is_some_and(|pod| pod.is_running()) {
            metadata["deletionTimestamp"] = json!(whole_seconds(seconds_after(self.now, POD_GRACE_SECONDS)));
            metadata["deletionGracePeriodSeconds"] = json!(POD_GRACE_SECONDS);
        }
        if foreground && let Some(finalizers) = stored.metadata().finalizers_with(FOREGROUND, true) {
            metadata["finalizers"] = json!(finalizers);
        }
        self.update(target, json!({"metadata": metadata}));
    }

    /// Deletes the dependents of objects that have gone or wait for them, and lets an owner go that has none left.
    pub fn collect_garbage(&mut self) {
        for uid in std::mem::take(&mut self.removed) {
            self.delete_dependents(&uid, false);
        }
        for owner in self.select(|stored| stored.metadata().has_finalizer(FOREGROUND)) {
            let metadata = owner.metadata();
            if self.delete_dependents(&metadata.uid, true) == 0 {
                let finalizers = metadata.finalizers_with(FOREGROUND, false);
                self.update(&owner.target, json!({"metadata": {"finalizers": finalizers}}));
            }
        }
    }

    /// Forgets what only the operator's cache knew.
    pub fn forget_departed_pods(&mut self) {
        self.departed_pods.clear();
    }

    /// Returns how many dependents there were.
    fn delete_dependents(&mut self, uid: &str, foreground: bool) -> usize {
        let dependents = self.select(|stored| stored.is_owned_by(uid));
        for dependent in &dependents {
            self.delete(&dependent.target, foreground && dependent.pod.is_none());
        }
        dependents.len()
    }

    /// Saves a new version of an object, unless nothing has changed. One whose deletion has nothing left to wait for is
    /// removed.
    fn store(&mut self, target: &ObjectRef, mut manifest: Value) -> Result<(), Refusal> {
        if !manifest["metadata"].is_object() {
            return Err(Refusal::Invalid("metadata must be a map".to_owned()));
        }
        manifest["metadata"]["name"] = json!(target.name);
        if !target.namespace.is_empty() {
            manifest["metadata"]["namespace"] = json!(target.namespace);
        }
        if let Some(earlier) = self.objects.get(target) {
            if earlier.manifest == manifest {
                return Ok(());
            }
            if earlier.manifest["spec"] != manifest["spec"] {
                manifest["metadata"]["generation"] = json!(earlier.metadata().generation.saturating_add(1));
            }
        }
        manifest["metadata"]["resourceVersion"] = json!((self.version + 1).to_string());
        let stored = Stored::parse(target, manifest).map_err(|error| Refusal::Invalid(error.to_string()))?;
        self.version += 1;

        let metadata = stored.metadata();
        if metadata.deletion_grace_period_seconds == Some(0) && metadata.finalizers.is_empty() {
            self.remove(&stored);
        } else {
            self.objects.insert(target.clone(), Arc::new(stored));
        }
        Ok(())
    }

    fn remove(&mut self, stored: &Stored) {
        self.objects.remove(&stored.target);
        self.applied.remove(&stored.target);
        self.removed.insert(stored.metadata().uid.clone());
        if let Some(pod) = &stored.pod
            && let Some(owner) = pod.metadata.controller()
        {
            let departed = self.departed_pods.entry(owner.uid.clone()).or_default();
            departed.push_back(pod.clone());
            if departed.len() > DEPARTED_PODS {
                departed.pop_front();
            }
        }
    }
}

/// Returns the merge patch that sets what `new` has, and removes what only `old` has.
fn replacing(old: &Value, new: &Value) -> Value {
    let (Value::Object(old), Value::Object(new)) = (old, new) else {
        return new.clone();
    };
    let mut patch = new.clone();
    for (key, old_value) in old {
        let value = new.get(key).map(|new_value| replacing(old_value, new_value));
        patch.insert(key.clone(), value.unwrap_or_default());
    }
    patch.into()
}

impl World for Server {
    fn job(&self, namespace: &str, name: &str) -> Option<Arc<RayJob>> {
        self.get(&Kind::RAY_JOB.named(namespace, name))?.job.clone()
    }

    fn cluster(&self, namespace: &str, name: &str) -> Option<Arc<RayCluster>> {
        self.get(&Kind::RAY_CLUSTER.named(namespace, name))?.cluster.clone()
    }

    fn service(&self, namespace: &str, name: &str) -> Option<Arc<RayService>> {
        self.get(&Kind::RAY_SERVICE.named(namespace, name))?.service.clone()
    }

    fn clusters(&self, owner: &Meta) -> Vec<Arc<RayCluster>> {
        let mut clusters = self.all_clusters();
        clusters.retain(|cluster| cluster.metadata.is_controlled_by(owner));
        clusters
    }

    fn all_clusters(&self) -> Vec<Arc<RayCluster>> {
        let all = self.objects.values();
        all.filter_map(|stored| stored.cluster.clone()).collect()
    }

    /// No pool runs in a scenario, so every start is cold.
    fn pools(&self, _namespace: &str) -> Vec<Arc<RayClusterPool>> {
        Vec::new()
    }

    fn owned(&self, kind: &Kind, owner: &Meta) -> Vec<Arc<Object>> {
        let owned = self.select(|stored| stored.target.kind == *kind && stored.is_owned_by(&owner.uid));
        owned.iter().map(|stored| stored.object.clone()).collect()
    }

    fn pods(&self, owner: &Meta) -> Vec<Arc<Pod>> {
        let pods = self.controlled_by(&Kind::POD, owner);
        pods.iter().filter_map(|stored| stored.pod.clone()).collect()
    }

    fn departed_pods(&self, cluster: &Meta) -> Vec<Arc<Pod>> {
        let departed = self.departed_pods.get(&cluster.uid);
        departed.into_iter().flatten().cloned().collect()
    }

    fn look_up(&self, lookup: &Lookup) -> LookupResult {
        let objects: Vec<_> = self.objects.values().map(|stored| stored.object.clone()).collect();
        look_up_among(&objects, lookup)
    }
}
