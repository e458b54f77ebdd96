//! The lookups that have a watch, their answers, and the limits on both.

use std::collections::BTreeMap;
use std::time::Duration;

use rayprism_api::supervision::Lookup;
use rayprism_core::LookupResult;
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::readers::Readers;
use crate::engine::latch::Latch;

/// Each watch holds a request open at the API server.
pub(super) const WATCHES: Limit = Limit {
    in_all: 1024,
    per_tenant: 256,
    unit: "watches",
};
const KEPT_BYTES: Limit = Limit {
    in_all: 64 << 20,
    per_tenant: 16 << 20,
    unit: "bytes",
};
/// A watch outlasts its last use by this long, since the next job is likely to make the same lookup.
pub(super) const IDLE_TIME: Duration = Duration::from_secs(120);

/// Jobs' authors often choose what is looked up, so one namespace must leave room for the others.
pub(super) struct Limit {
    in_all: usize,
    pub per_tenant: usize,
    unit: &'static str,
}

/// What a watch has found.
pub(super) struct Answer {
    pub result: LookupResult,
    pub bytes: usize,
}

impl Answer {
    pub fn failure(cause: String) -> Self {
        Self {
            result: Err(cause),
            bytes: 0,
        }
    }
}

#[derive(Default)]
pub(super) struct Watched(BTreeMap<Lookup, Watch>);

struct Watch {
    /// The namespace of the workload that first made the lookup. The watch counts against its limits.
    tenant: String,
    answer: Option<Answer>,
    first_answer: Latch,
    last_used: Instant,
    /// Dropping this ends the watch.
    _task: JoinSet<()>,
}

impl Watch {
    fn bytes(&self) -> usize {
        self.answer.as_ref().map_or(0, |answer| answer.bytes)
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.first_answer.open();
    }
}

impl Watched {
    /// Returns `None` if the lookup has no watch. Otherwise it returns the answer, or what opens once there is one.
    pub fn answer(&mut self, lookup: &Lookup) -> Option<Result<LookupResult, Latch>> {
        let watch = self.0.get_mut(lookup)?;
        watch.last_used = Instant::now();
        Some(match &watch.answer {
            Some(answer) => Ok(answer.result.clone()),
            None => Err(watch.first_answer.clone()),
        })
    }

    pub fn has_answer(&self, lookup: &Lookup) -> bool {
        self.0.get(lookup).is_some_and(|watch| watch.answer.is_some())
    }

    /// Runs `follow` for as long as the lookup is watched. Returns what opens once it has an answer.
    pub fn start(&mut self, lookup: &Lookup, tenant: &str, follow: impl Future<Output = ()> + Send + 'static) -> Latch {
        let first_answer = Latch::new();
        let watch = Watch {
            tenant: tenant.to_owned(),
            answer: None,
            first_answer: first_answer.clone(),
            last_used: Instant::now(),
            _task: JoinSet::from_iter([follow]),
        };
        self.0.insert(lookup.clone(), watch);
        first_answer
    }

    /// Returns whether the answer replaces a different one. Whoever waits for a first answer needs no wake-up.
    pub fn set_answer(&mut self, lookup: &Lookup, answer: Answer) -> bool {
        let Some(watch) = self.0.get_mut(lookup) else {
            return false;
        };
        let has_changed = watch.answer.as_ref().is_some_and(|old| old.result != answer.result);
        watch.answer = Some(answer);
        watch.first_answer.open();
        has_changed
    }

    pub fn end_if_unused(&mut self, lookup: &Lookup, readers: &Readers) {
        let Some(watch) = self.0.get_mut(lookup) else {
            return;
        };
        if readers.has_any(lookup) {
            watch.last_used = Instant::now();
        } else if watch.last_used.elapsed() >= IDLE_TIME {
            self.0.remove(lookup);
        }
    }

    /// Makes room for one more watch of that namespace's, or fails with the limit that is in the way.
    pub fn make_room(&mut self, tenant: &str, readers: &Readers) -> Result<(), String> {
        self.fit(&WATCHES, tenant, 1, readers, |_, _| 1)
    }

    /// Makes room for the lookup's answer to have that size, or fails with the limit that is in the way.
    pub fn make_room_for_bytes(&mut self, lookup: &Lookup, bytes: usize, readers: &Readers) -> Result<(), String> {
        let Some(watch) = self.0.get(lookup).filter(|watch| bytes > watch.bytes()) else {
            return Ok(());
        };
        let tenant = watch.tenant.clone();
        let size_of = |other: &Lookup, watch: &Watch| if other == lookup { 0 } else { watch.bytes() };
        self.fit(&KEPT_BYTES, &tenant, bytes, readers, size_of)
    }

    /// Ends watches that no workload reads, the longest unused first, until `added` more fits under the limit.
    fn fit(
        &mut self,
        limit: &Limit,
        tenant: &str,
        added: usize,
        readers: &Readers,
        size_of: impl Fn(&Lookup, &Watch) -> usize,
    ) -> Result<(), String> {
        for (only_tenant, most) in [(Some(tenant), limit.per_tenant), (None, limit.in_all)] {
            let share_of = |lookup: &Lookup, watch: &Watch| {
                let counts = only_tenant.is_none_or(|tenant| watch.tenant == tenant);
                if counts { size_of(lookup, watch) } else { 0 }
            };
            let mut used: usize = self.0.iter().map(|(lookup, watch)| share_of(lookup, watch)).sum();
            while used + added > most {
                let is_spare = |lookup: &Lookup, watch: &Watch| share_of(lookup, watch) > 0 && !readers.has_any(lookup);
                let spare = self.0.iter().filter(|(lookup, watch)| is_spare(lookup, watch));
                let Some((lookup, watch)) = spare.min_by_key(|(_, watch)| watch.last_used) else {
                    let whose = only_tenant.map_or("all namespaces".to_owned(), |name| format!("the namespace {name}"));
                    return Err(format!("the lookups of {whose} need more than {most} {}", limit.unit));
                };
                used -= share_of(lookup, watch);
                let lookup = lookup.clone();
                self.0.remove(&lookup);
            }
        }
        Ok(())
    }
}
