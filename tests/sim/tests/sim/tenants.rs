//! Rights that the operator loses, namespaces that are deleted, and what must hold meanwhile.

use std::time::Duration;

use jiff::Timestamp;
use rayprism_api::keys;
use rayprism_api::object::{Kind, ObjectRef};
use rayprism_operator::kube::{ApiError, Result, Scope};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::run::{FAULTY_SECONDS, SAVED_MODES, SAVED_SCOPED_MODES, pass_time};
use crate::world::{NAMESPACE, Shared, World, is_active, is_deleting, label, owner_uid, text, uid};

/// An operator that is confined to some namespaces watches this one too.
pub const NEIGHBOUR: &str = "neighbour";
/// This is enough for a standby to take over, and for each wait of a job's deletion to run out.
const NAMESPACE_DELETION_SECONDS: u64 = 300;
/// It stands for the finalizer in a namespace's spec.
const NAMESPACE_FINALIZER: &str = "kubernetes";

/// The operator may not list or watch one kind for a while.
pub struct LostRight {
    kind: Kind,
    /// By this time even a watch that lags has been refused.
    noticed: Timestamp,
    until: Instant,
}

fn forbidden(message: String) -> Result<()> {
    Err(ApiError { code: 403, message })
}

fn has_ray_finalizer(object: &Value) -> bool {
    let mut finalizers = object["metadata"]["finalizers"].as_array().into_iter().flatten();
    finalizers.any(|finalizer| text(finalizer).starts_with("ray.io/"))
}

impl World {
    /// Confines the operator to two namespaces from its next start on, as the chart's `watchNamespaces` does.
    pub fn watch_two_namespaces(&mut self) {
        self.note("the operator watches two namespaces");
        self.watched = vec![NAMESPACE.to_owned(), NEIGHBOUR.to_owned()];
        self.create_namespace(NEIGHBOUR);
    }

    /// Does the same for an operator that has never watched any others. The second namespace may be missing.
    pub fn set_up_two_namespaces(&mut self) {
        self.objects.retain(|target, _| !SAVED_MODES.contains_key(target));
        self.objects.extend(SAVED_SCOPED_MODES.clone());
        self.watch_two_namespaces();
        if self.chance(0.3) {
            self.delete_namespace(NEIGHBOUR);
            self.empty_deleted_namespaces();
        }
    }

    /// The operator gets its rights there too.
    pub fn create_namespace(&mut self, name: &str) {
        if self
            .create(&Kind::NAMESPACE.named("", name), json!({"metadata": {}}))
            .is_ok()
        {
            self.unbound_namespaces.remove(name);
        }
    }

    pub fn delete_namespace(&mut self, name: &str) {
        let target = Kind::NAMESPACE.named("", name);
        self.note(format_args!("user: deletes the namespace {name}"));
        self.edit(&target, json!({"metadata": {"finalizers": [NAMESPACE_FINALIZER]}}));
        if self.delete(&target, "", false).is_ok() {
            self.terminating_namespaces.insert(name.to_owned());
        }
    }

    pub fn has_namespace(&self, name: &str) -> bool {
        self.get(&Kind::NAMESPACE.named("", name)).is_ok()
    }

    /// Acts as the namespace controller, under the chart's policy that keeps the RoleBinding until it is not needed.
    pub fn empty_deleted_namespaces(&mut self) {
        for name in self.terminating_namespaces.clone() {
            let content = |world: &Self| {
                let inside = world.objects.iter().filter(|(target, _)| target.namespace == name);
                Vec::from_iter(inside.map(|(target, object)| (target.clone(), object.clone())))
            };
            for (target, _) in content(self).iter().filter(|(_, object)| !is_deleting(object)) {
                _ = self.delete(target, "", false);
            }
            let left = content(self);
            if !self.watched.is_empty() && !left.iter().any(|(_, object)| has_ray_finalizer(object)) {
                self.unbind(&name);
            }
            if left.is_empty() {
                self.terminating_namespaces.remove(&name);
                self.edit(
                    &Kind::NAMESPACE.named("", &name),
                    json!({"metadata": {"finalizers": null}}),
                );
            }
        }
    }

    /// Takes away all the operator's rights in that namespace.
    pub fn unbind(&mut self, namespace: &str) {
        if self.unbound_namespaces.insert(namespace.to_owned()) {
            self.note(format_args!("the operator has no rights in {namespace}"));
            self.end_forbidden_watches();
        }
    }

    pub fn lose_right_to_list(&mut self, kind: Kind, duration: Duration) {
        let lag = self.lag.get(&kind).copied().unwrap_or_default();
        let noticed = self.clock().now() + lag + Duration::from_millis(100);
        self.lost_rights.push(LostRight {
            kind,
            noticed,
            until: Instant::now() + duration,
        });
        self.end_forbidden_watches();
    }

    fn rights_lost_now(&self) -> impl Iterator<Item = &LostRight> {
        self.lost_rights.iter().filter(|lost| Instant::now() < lost.until)
    }

    /// Applies RBAC, and the rule that nothing is created in a namespace that is being deleted.
    pub fn authorize(&self, verb: &str, target: &ObjectRef) -> Result<()> {
        let ObjectRef { kind, namespace, .. } = target;
        let is_lost = verb == "list" && self.rights_lost_now().any(|lost| lost.kind == *kind);
        if is_lost || self.unbound_namespaces.contains(namespace) {
            return forbidden(format!("the operator's account cannot {verb} a {}", kind.kind));
        }
        if verb == "create" && self.terminating_namespaces.contains(namespace) {
            let cause = format!("unable to create new content in namespace {namespace} because it is being terminated");
            return forbidden(format!("{target} is forbidden: {cause}"));
        }
        Ok(())
    }

    pub fn authorize_watch(&self, scope: &Scope) -> Result<()> {
        self.authorize(
            "list",
            &scope.kind.named(scope.namespace.as_deref().unwrap_or_default(), ""),
        )
    }

    pub fn cause_tenant_mishap(&mut self) -> Option<String> {
        if !self.watched.is_empty() && self.random.bool() {
            if self.has_namespace(NEIGHBOUR) {
                self.delete_namespace(NEIGHBOUR);
                return Some("the other namespace is deleted".to_owned());
            }
            self.create_namespace(NEIGHBOUR);
            return Some("the other namespace is made again".to_owned());
        }
        let guests = [Kind::RAY_POLICY, Kind::SUBMISSION_MODE];
        let kind = self
            .random
            .choice([&guests[..], &guests, &[Kind::RAY_JOB, Kind::POD]].concat())?;
        // The rights are back when the faults stop.
        let rest = Duration::from_secs(FAULTY_SECONDS).saturating_sub(self.started.elapsed());
        let duration = Duration::from_secs(self.random.choice([1, 10, 40])?).min(rest);
        self.lose_right_to_list(kind.clone(), duration);
        // So that new jobs come while the right is missing.
        if self.random.bool() {
            for (job, _) in self.all(&Kind::RAY_JOB) {
                _ = self.delete(&job, "", false);
            }
        }
        Some(format!("for {duration:.1?}, the operator may not list {}s", kind.kind))
    }

    /// Work that was created after the operator had been refused a list does not start while it is refused.
    pub fn check_lost_rights_fail_closed(&mut self, target: &ObjectRef, old: Option<&Value>, new: &Value) {
        if self.lost_rights.is_empty() {
            return;
        }
        let is_held_back_by = |lost: &LostRight, workload: &Value| {
            let created: Timestamp = text(&workload["metadata"]["creationTimestamp"]).parse().unwrap();
            created >= lost.noticed
        };
        let breaks = |lost: &&LostRight| match old {
            Some(old) if target.kind == Kind::RAY_JOB => {
                is_active(new) && !is_active(old) && is_held_back_by(lost, new)
            }
            None if target.kind == Kind::POD && !label(new, keys::NODE_TYPE).is_empty() => {
                let cluster = self.get(&Kind::RAY_CLUSTER.named(&target.namespace, label(new, keys::CLUSTER)));
                lost.kind != Kind::SUBMISSION_MODE
                    && cluster.is_ok_and(|it| owner_uid(new) == Some(uid(&it)) && is_held_back_by(lost, &it))
            }
            _ => false,
        };
        let kind = self.rights_lost_now().find(breaks).map(|lost| lost.kind.clone());
        if let Some(kind) = kind {
            self.require(
                false,
                format_args!("{target} started while the operator could not list {}s", kind.kind),
            );
        }
    }
}

/// Deletes the jobs' namespace with whatever is under way there. It must go, whichever namespaces are watched.
pub async fn delete_the_jobs_namespace(world: &Shared) {
    world.lock().delete_namespace(NAMESPACE);
    pass_time(world, 10, |world| !world.has_namespace(NAMESPACE)).await;
    world.lock().fault_rate = 0.0;
    world.lock().calm_down();
    pass_time(world, NAMESPACE_DELETION_SECONDS, |world| {
        !world.has_namespace(NAMESPACE)
    })
    .await;
    let world = &mut *world.lock();
    let left = world
        .objects
        .keys()
        .find(|target| target.namespace == NAMESPACE)
        .cloned();
    if let Some(left) = left {
        world.require(false, format_args!("{left} keeps its namespace from going"));
    }
}
