//! What comes of one call into a guest.

use std::time::Duration;

use rayprism_api::guest::Fault;

/// A call's outcome, with what it cost.
#[derive(Debug)]
pub struct Call<T> {
    pub result: Result<T, Fault>,
    pub usage: Usage,
}

/// What a call used, and what it logged.
#[derive(Clone, Debug, Default)]
pub struct Usage {
    pub fuel: u64,
    pub peak_memory_bytes: usize,
    pub elapsed: Duration,
    /// The first lines that the guest logged.
    pub log: Vec<(tracing::Level, String)>,
}

/// Is told of each call to a revision: the revision's name, the fault if there was one, and the usage.
pub type Observer = dyn Fn(&str, Option<&Fault>, &Usage) + Send + Sync;

impl<T> Call<T> {
    /// Tells the observer of this call, and returns its result.
    pub(crate) fn observed(self, revision: &str, observer: Option<&Observer>) -> Result<T, Fault> {
        if let Some(observer) = observer {
            observer(revision, self.result.as_ref().err(), &self.usage);
        }
        self.result
    }
}
