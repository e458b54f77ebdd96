//! A RayCluster that exists, with its Pods, as a job, a pool or a service sees it.

use std::cell::OnceCell;
use std::sync::Arc;

use rayprism_api::{Kind, Meta, ObjectRef, Pod, RayCluster, RayClusterSpec};

use crate::cause::Cause;
use crate::config::Config;
use crate::template::Blueprint;
use crate::world::World;

pub(crate) struct LiveCluster {
    pub resource: Arc<RayCluster>,
    /// By name.
    pub pods: Vec<Arc<Pod>>,
    /// The spec is parsed when it is first needed, which for most finished jobs is never.
    spec: OnceCell<ParsedSpec>,
}

#[derive(Default)]
struct ParsedSpec {
    spec: RayClusterSpec,
    is_readable: bool,
}

/// Returns the Pod that counts as a cluster's head. `pods` must be sorted by name.
///
/// A cluster has more than one only by accident. Then a head that stays counts before one that is being deleted, and
/// the last by name before the others.
pub(crate) fn head_among(pods: &[Arc<Pod>]) -> Option<&Pod> {
    let heads = pods.iter().map(Arc::as_ref).filter(|pod| pod.is_head());
    heads.max_by_key(|head| !head.metadata.is_deleting())
}

/// Returns how often Ray has restarted in a head Pod.
pub(crate) fn ray_restarts(head: &Pod) -> i32 {
    head.ray_container().map_or(0, |ray| ray.restart_count)
}

impl LiveCluster {
    pub fn new(resource: Arc<RayCluster>, world: &dyn World) -> Self {
        let pods = world.pods(&resource.metadata);
        Self {
            resource,
            pods,
            spec: OnceCell::new(),
        }
    }

    pub fn metadata(&self) -> &Meta {
        &self.resource.metadata
    }

    pub fn name(&self) -> &str {
        &self.resource.metadata.name
    }

    pub fn reference(&self) -> ObjectRef {
        Kind::RAY_CLUSTER.named(&self.metadata().namespace, self.name())
    }

    pub fn is_deleting(&self) -> bool {
        self.metadata().is_deleting()
    }

    /// Returns the spec, or an empty one if it cannot be read.
    pub fn spec(&self) -> &RayClusterSpec {
        &self.parsed().spec
    }

    pub fn readable_spec(&self) -> Option<&RayClusterSpec> {
        let parsed = self.parsed();
        parsed.is_readable.then_some(&parsed.spec)
    }

    fn parsed(&self) -> &ParsedSpec {
        self.spec.get_or_init(|| match self.resource.spec.parse("spec") {
            Ok(spec) => ParsedSpec {
                spec,
                is_readable: true,
            },
            Err(_) => ParsedSpec::default(),
        })
    }

    pub fn blueprint<'a>(&'a self, config: &'a Config) -> Blueprint<'a> {
        Blueprint {
            config,
            metadata: self.metadata(),
            spec: self.spec(),
        }
    }

    /// Returns what the cluster's own controller says is wrong with it.
    pub fn cause(&self) -> Option<Cause> {
        Cause::from_optional_status(&self.resource.status.reason)
    }

    /// Returns the head, even if it is being deleted: Ray may still answer there.
    pub fn head(&self) -> Option<&Pod> {
        head_among(&self.pods)
    }

    /// Returns the head, unless it is being deleted.
    pub fn staying_head(&self) -> Option<&Pod> {
        self.head().filter(|head| !head.metadata.is_deleting())
    }

    pub fn ready_head(&self) -> Option<&Pod> {
        self.staying_head().filter(|head| head.is_ready())
    }

    /// Returns an id that changes whenever Ray starts anew: when the head is replaced, and when its container restarts.
    /// Pools store it in an annotation.
    pub fn head_life(&self) -> Option<String> {
        let head = self.staying_head()?;
        Some(format!("{}.{}", head.metadata.uid, ray_restarts(head)))
    }
}
