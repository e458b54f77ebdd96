//! Guests give the same answer to the same question, so a review is run only when something in it has changed.

use std::sync::Arc;

use jiff::Timestamp;
use rayprism_api::policy::Mutation;

use super::{Finding, Problem, Review};
use crate::Backoff;

#[derive(Clone, Debug, Default)]
pub(crate) struct Memo {
    /// With a fingerprint of all that it rests on.
    last: Option<(u64, Arc<Review>)>,
    /// A guest that ran out of time may yet succeed, so a fault that holds work up is tried again.
    retry: Option<Backoff>,
}

impl Memo {
    pub fn get_or_run<E>(
        &mut self,
        key: u64,
        now: Timestamp,
        run: impl FnOnce() -> Result<Review, E>,
    ) -> Result<Arc<Review>, E> {
        let known = self
            .last
            .as_ref()
            .filter(|(known, _)| *known == key)
            .map(|(_, review)| review.clone());
        let mut retry = self.retry.filter(|_| known.is_some());
        if let Some(review) = known.filter(|_| retry.is_none_or(|it| now < it.retry_at)) {
            return Ok(review);
        }
        let review = Arc::new(run()?);
        let has_fault = review
            .findings
            .iter()
            .any(|it| it.blocks && matches!(it.problem, Problem::Fault(_)));
        self.retry = has_fault.then(|| {
            let backoff = retry.get_or_insert_default();
            backoff.fail(now);
            *backoff
        });
        Ok(self.last.insert((key, review)).1.clone())
    }

    pub fn retry_at(&self) -> Option<Timestamp> {
        self.retry.map(|retry| retry.retry_at)
    }

    pub fn review(&self) -> Option<&Review> {
        self.last.as_ref().map(|(_, review)| &**review)
    }

    pub fn mutations(&self) -> &[Mutation] {
        self.review().map_or(&[], |review| &review.mutations)
    }

    pub fn findings(&self) -> &[Finding] {
        self.review().map_or(&[], |review| &review.findings)
    }
}
