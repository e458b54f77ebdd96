//! The API server and its garbage collector: versions, preconditions, finalizers and owners.

use std::collections::BTreeSet;
use std::sync::Arc;

use rayprism_api::object::{Kind, ObjectRef};
use rayprism_operator::kube::{ApiError, Patch, Result};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::managed_fields::{self, USER};
use crate::world::{World, is_deleting, owner_uid, uid};

const FOREGROUND: &str = "foregroundDeletion";
const GRACE_SECONDS: i64 = 30;

/// What authorization, validation, a quota or a webhook does to one verb on one kind, in the jobs' namespace.
pub struct Refusal {
    pub verb: &'static str,
    pub kind: Kind,
    pub code: u16,
    pub words: &'static str,
    pub until: Instant,
}

fn refusal<T>(code: u16, message: &str) -> Result<T> {
    Err(ApiError {
        code,
        message: message.to_owned(),
    })
}

fn has_finalizers(object: &Value) -> bool {
    object["metadata"]["finalizers"]
        .as_array()
        .is_some_and(|finalizers| !finalizers.is_empty())
}

impl World {
    pub fn get(&self, target: &ObjectRef) -> Result<Arc<Value>> {
        self.objects
            .get(target)
            .cloned()
            .map_or_else(|| refusal(404, "not found"), Ok)
    }

    pub fn admit(&self, verb: &str, target: &ObjectRef) -> Result<()> {
        let applies = |it: &&Refusal| it.verb == verb && it.kind == target.kind && Instant::now() < it.until;
        self.refusals
            .iter()
            .find(applies)
            .map_or(Ok(()), |it| refusal(it.code, it.words))
    }

    pub fn create(&mut self, target: &ObjectRef, mut object: Value) -> Result<Arc<Value>> {
        if self.objects.contains_key(target) {
            return refusal(409, "already exists");
        }
        self.check_quota(target, &object)?;
        let (uid, created) = (format!("uid-{}", self.version), self.timestamp());
        let given = json!({"name": target.name, "namespace": target.namespace, "uid": uid, "generation": 1, "creationTimestamp": created});
        json_patch::merge(&mut object["metadata"], &given);
        // A ConfigMap has no spec, and so no generation: only its version shows an edit.
        if target.kind == Kind::CONFIG_MAP {
            json_patch::merge(&mut object["metadata"], &json!({"generation": null}));
        }
        // This is the CRD's default.
        if target.kind == Kind::RAY_JOB && object["spec"].is_object() && object["spec"]["backoffLimit"].is_null() {
            object["spec"]["backoffLimit"] = json!(0);
        }
        if target.kind == Kind::POD && object["spec"]["schedulingGates"][0].is_object() {
            let gated = json!({"type": "PodScheduled", "status": "False", "reason": "SchedulingGated"});
            object["status"] = json!({"phase": "Pending", "conditions": [gated]});
        }
        Ok(self.store(target, object))
    }

    pub fn patch(&mut self, target: &ObjectRef, how: Patch, patch: &Value) -> Result<Arc<Value>> {
        self.patch_as(USER, target, how, patch)
    }

    pub fn patch_as(&mut self, manager: &str, target: &ObjectRef, how: Patch, patch: &Value) -> Result<Arc<Value>> {
        let old = self.get(target)?;
        let mut new = Value::clone(&old);
        match how {
            Patch::Status => json_patch::patch(
                &mut new,
                &serde_json::from_value::<json_patch::Patch>(patch.clone()).unwrap(),
            )
            .unwrap(),
            Patch::Merge => {
                json_patch::merge(&mut new, patch);
                managed_fields::note_update(manager, &old, &mut new);
            }
            Patch::Apply => new = managed_fields::apply(&old, patch),
        }
        if ["resourceVersion", "uid"]
            .iter()
            .any(|field| new["metadata"][field] != old["metadata"][field])
        {
            return refusal(409, "the object has been modified");
        }
        // As KubeRay's own CRD does.
        if self.has_stock_crds && target.kind == Kind::RAY_JOB {
            new.get_mut("status")
                .and_then(Value::as_object_mut)
                .map(|status| status.remove("conditions"));
        }
        if let Some(status) = new.get_mut("status").and_then(Value::as_object_mut) {
            status.retain(|field, _| {
                !self
                    .pruned
                    .iter()
                    .any(|(kind, name)| *kind == target.kind && name == field)
            });
        }
        if new.get("spec") != old.get("spec") {
            new["metadata"]["generation"] = json!(old["metadata"]["generation"].as_u64().unwrap() + 1);
        }
        Ok(if new == *old { old } else { self.store(target, new) })
    }

    pub fn edit(&mut self, target: &ObjectRef, patch: Value) {
        _ = self.patch(target, Patch::Merge, &patch);
    }

    pub fn delete(&mut self, target: &ObjectRef, expected_uid: &str, foreground: bool) -> Result<()> {
        let mut object = Value::clone(&*self.get(target)?);
        if !expected_uid.is_empty() && expected_uid != uid(&object) {
            return refusal(409, "the UID differs");
        } else if !is_deleting(&object) {
            object["metadata"]["deletionTimestamp"] = self.timestamp();
            if target.kind == Kind::POD {
                let end = self.clock().now() + jiff::SignedDuration::from_secs(GRACE_SECONDS);
                object["metadata"]["deletionTimestamp"] = json!(rayprism_api::condition::whole_seconds(end));
                object["metadata"]["deletionGracePeriodSeconds"] = json!(GRACE_SECONDS);
            }
            if foreground {
                object["metadata"]["finalizers"] = json!([FOREGROUND]);
            }
            self.store(target, object);
        }
        Ok(())
    }

    /// A Pod that is being deleted stays until the kubelet removes it.
    fn store(&mut self, target: &ObjectRef, object: Value) -> Arc<Value> {
        let is_gone = is_deleting(&object) && !has_finalizers(&object) && target.kind != Kind::POD;
        self.commit(target, object, is_gone)
    }

    pub fn commit(&mut self, target: &ObjectRef, mut object: Value, is_gone: bool) -> Arc<Value> {
        self.version += 1;
        if target.kind != Kind::LEASE {
            self.last_change = Instant::now();
        }
        object["metadata"]["resourceVersion"] = json!(self.version.to_string());
        let object = Arc::new(object);
        let old = if is_gone {
            self.objects.remove(target)
        } else {
            self.objects.insert(target.clone(), object.clone())
        };
        self.check_change(target, old.as_deref(), &object);
        self.broadcast(&target.kind, old.as_deref(), &object, is_gone);
        object
    }

    pub fn collect_garbage(&mut self) {
        if std::mem::replace(&mut self.collected_at, self.version) == self.version {
            return;
        }
        let is_waiting = |object: &Value| object["metadata"]["finalizers"][0] == FOREGROUND;
        let objects = self.objects.clone();
        let owners: BTreeSet<_> = objects
            .values()
            .filter(|object| !is_waiting(object))
            .map(|object| uid(object))
            .collect();
        for (target, object) in &objects {
            if owner_uid(object).is_some_and(|owner| !owners.contains(owner)) {
                _ = self.delete(target, "", false);
            }
            if is_waiting(object) && objects.values().all(|other| owner_uid(other) != Some(uid(object))) {
                self.edit(target, json!({"metadata": {"finalizers": null}}));
            }
        }
    }
}
