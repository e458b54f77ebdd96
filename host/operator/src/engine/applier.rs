//! What every reconcile needs in order to read and write.

use std::cell::RefCell;
use std::sync::Arc;

use rayprism_api::{Kind, ObjectRef};
use rayprism_core::World;

use super::latch::Latch;
use super::lookups::{Lookups, Reader};
use super::seal_key::SealKey;
use crate::clock::Clock;
use crate::kube::cache::CachedClient;
use crate::kube::events::Recorder;
use crate::metrics::Metrics;

/// The handles that the tasks of all resources share. A clone is cheap.
#[derive(Clone)]
pub(crate) struct Applier {
    pub client: CachedClient,
    pub lookups: Arc<Lookups>,
    pub seal_key: Arc<SealKey>,
    pub recorder: Recorder,
    pub clock: Clock,
    pub metrics: Arc<Metrics>,
}

/// Something that is fetched only once a decision asks for it, and that a decision has just asked for.
pub(super) enum Awaited {
    /// The first list of this kind, whose watch may have yet to be started.
    Kind(Kind),
    /// The first answer to a lookup, or the first try to get the key.
    Answer(Latch),
}

impl Applier {
    /// Runs a workload's decision. If that needs something which is not known yet, its result is dropped.
    pub(super) fn read<T>(&self, workload: &ObjectRef, decide: impl FnOnce(&dyn World) -> T) -> Result<T, Awaited> {
        let awaited_key = RefCell::new(None);
        let seal = |text: &str| match self.seal_key.seal(text) {
            Ok(sealed) => sealed.map(Some),
            Err(first_try) => {
                awaited_key.replace(Some(first_try));
                Err("the key has yet to be read".to_owned())
            }
        };
        let read = self.lookups.read(Reader::Decision(workload), |look_up| {
            self.client.read_with(look_up, &seal, decide)
        });
        let decided = read.map_err(Awaited::Answer)?.map_err(Awaited::Kind)?;
        match awaited_key.into_inner() {
            None => Ok(decided),
            Some(first_try) => Err(Awaited::Answer(first_try)),
        }
    }

    /// Waits until the thing is known, or is known to be out of reach. The next decision sees which it is.
    pub(super) async fn wait_for(&self, awaited: Awaited) {
        match awaited {
            Awaited::Kind(kind) => _ = self.client.watches.ensure(&kind).await,
            Awaited::Answer(answer) => answer.wait().await,
        }
    }
}
