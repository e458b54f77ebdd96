//! The one gate through which every kind of workload passes its policies.
//!
//! A controller builds a [`Workload`], and the gate says whether the work may go ahead. The gate waits for policies
//! that are loading, reuses the last review, warns the workload's author, asks for a reconcile when its answer could
//! change by itself, and upholds the denials of policies that have been deleted.

use std::sync::Arc;

use jiff::Timestamp;
use rayprism_api::policy::{Mutation, PolicyRefusal};
use rayprism_api::{Json, Kind, Meta, keys};
use serde_json::json;

use super::failure::PolicyFailure;
use super::hold::Hold;
use super::review::{Review, review};
use super::selection::{Policies, Selection};
use super::workload::Workload;
use crate::actions::Actions;
use crate::backoff::Backoff;
use crate::config::Config;
use crate::decision::Effect;
use crate::names::fingerprint;
use crate::remembered::Remembered;
use crate::world::World;

/// The policies as they stand for one resource, in one reconcile.
pub(crate) struct Gate<'a> {
    now: Timestamp,
    config: &'a Config,
    /// Where a validation's lookups are made.
    world: &'a dyn World,
    /// The policies that cover the resource.
    pub selection: Selection,
    /// The denial that an earlier reconcile has stored with the resource.
    stored_denial: PolicyRefusal,
    /// The policies in that denial that have been deleted since, unless the resource has been edited.
    deleted_deniers: Vec<String>,
    /// Hashes all that the resource's author has written. Most reconciles never need it.
    authored_hash: Box<dyn Fn() -> String + 'a>,
}

/// The gate's answer.
pub(crate) struct Checked {
    /// `Ok` if the work may go ahead.
    pub permission: Result<(), Hold>,
    /// The review behind that, with the mutated workload. There is none without policies, or while they load.
    pub review: Option<Arc<Review>>,
}

/// The last review of one workload, which a controller keeps from one reconcile to the next.
#[derive(Clone, Debug, Default)]
pub(crate) struct LastReview {
    review: Remembered<Arc<Review>>,
    /// This is set while a guest's fault holds the work. A guest that ran out of time may yet succeed.
    retry: Option<Backoff>,
}

impl<'a> Gate<'a> {
    /// `selection` is the part of `policies` that covers the resource.
    pub fn new(
        now: Timestamp,
        config: &'a Config,
        world: &'a dyn World,
        policies: &dyn Policies,
        selection: Selection,
        stored_denial: PolicyRefusal,
        authored_hash: impl Fn() -> String + 'a,
    ) -> Self {
        let mut deleted_deniers = stored_denial.policies.clone();
        deleted_deniers.retain(|name| !policies.exists(name));
        if !deleted_deniers.is_empty() && stored_denial.hash != authored_hash() {
            deleted_deniers.clear();
        }
        Self {
            now,
            config,
            world,
            selection,
            stored_denial,
            deleted_deniers,
            authored_hash: Box::new(authored_hash),
        }
    }

    /// Returns whether any workload would pass as it is.
    pub fn is_open(&self) -> bool {
        self.selection.is_empty() && self.deleted_deniers.is_empty()
    }

    pub fn has_stored_denial(&self) -> bool {
        !self.stored_denial.policies.is_empty()
    }

    /// Says whether the workload may go ahead. `workload` is called only if there are policies to show it to.
    ///
    /// This also asks for a reconcile at the time when the answer may change by itself. If the workload has
    /// `should_warn_author`, it records the policies' warnings as events. A resource may be reviewed several times, and
    /// only one of those reviews warns.
    pub fn check(&self, last: &mut LastReview, actions: &mut Actions, workload: impl FnOnce() -> Workload) -> Checked {
        if let Some(checked) = self.check_without_review(last) {
            return checked;
        }
        let review = self.review_or_reuse(last, workload());

        // No watch event marks the retry of a faulty guest or the expiry of a deleted policy, so both are scheduled.
        if let Some(retry) = last.retry {
            actions.wake_by(retry.retry_at);
        }
        if let Some(expiry) = self.selection.next_deleted_policy_expiry() {
            actions.wake_by(expiry);
        }
        if review.workload.should_warn_author {
            review.warn_author(actions);
        }
        let permission = self.with_denials_of_deleted_policies(review.permission());
        Checked {
            permission,
            review: Some(review),
        }
    }

    /// Returns the answer if it does not depend on the workload: no policy covers the resource, the policies are
    /// unknown, or an enforced one is still loading.
    pub fn check_without_review(&self, last: &mut LastReview) -> Option<Checked> {
        let permission = if let Some(cause) = self.selection.wait_cause() {
            Err(Hold::Loading(cause.as_wait()))
        } else if self.selection.is_empty() {
            *last = LastReview::default();
            Ok(())
        } else {
            return None;
        };
        Some(Checked {
            permission: self.with_denials_of_deleted_policies(permission),
            review: None,
        })
    }

    /// Returns the last review, or runs and remembers a new one. Guests are pure, so a new one is needed only when the
    /// workload, the policies or what they looked up have changed, or when it is time to try a faulty guest again.
    fn review_or_reuse(&self, last: &mut LastReview, workload: Workload) -> Arc<Review> {
        let inputs_hash = fingerprint(&(self.selection.fingerprint(), &workload));
        let is_retry_due = last.retry.is_some_and(|retry| self.now >= retry.retry_at);
        let look_up = |lookup: &_| self.world.look_up(lookup);
        match last
            .review
            .get(inputs_hash)
            .filter(|known| known.looked_up.is_current(&look_up))
        {
            Some(known) if !is_retry_due => return known.clone(),
            // The inputs are the same, and the retry is due. The backoff is kept, so that it grows.
            Some(_) => {}
            // New inputs start a new backoff.
            None => last.retry = None,
        }
        let review = Arc::new(review(workload, &self.selection, self.config, &look_up));
        if review.has_blocking_fault() {
            last.retry.get_or_insert_default().fail(self.now);
        } else {
            last.retry = None;
        }
        last.review.remember(inputs_hash, review.clone());
        review
    }

    /// Adds the denials of deleted policies. Tools replace a policy by deleting it and creating it again, and what the
    /// policy has denied must not slip through in between. A deleted policy stays in the selection for a short
    /// while, but a denial that is stored with the resource outlasts that.
    pub fn with_denials_of_deleted_policies(&self, permission: Result<(), Hold>) -> Result<(), Hold> {
        if self.deleted_deniers.is_empty() {
            return permission;
        }
        Err(Hold::denied_by_deleted(&self.deleted_deniers, permission.err()))
    }

    /// Returns the denial to store with the resource after this answer. A wait says nothing new, and keeps the last.
    pub fn denial_to_store(&self, permission: &Result<(), Hold>) -> PolicyRefusal {
        match permission {
            Ok(()) => PolicyRefusal::default(),
            Err(Hold::Denied { policies, .. }) => PolicyRefusal {
                policies: policies.clone(),
                hash: (self.authored_hash)(),
            },
            Err(Hold::Unavailable(_) | Hold::Loading(_)) => self.stored_denial.clone(),
        }
    }

    /// Stores that denial in an annotation, for the kinds whose status has no place for it on KubeRay's CRDs.
    pub fn store_denial(&self, permission: &Result<(), Hold>, kind: &Kind, resource: &Meta, actions: &mut Actions) {
        let denial = self.denial_to_store(permission);
        if denial == self.stored_denial || resource.is_deleting() {
            return;
        }
        let text = if denial.policies.is_empty() {
            None
        } else {
            Some(Json::of(&denial).text().to_owned())
        };
        let patch = json!({"metadata": {"annotations": {keys::REFUSED_BY: text}}});
        // The answer holds whether or not it is stored, and a failed write is tried again.
        _ = actions.attempt(Effect::patch(kind, resource, patch));
    }
}

/// Reads what [`Gate::store_denial`] has written.
pub(crate) fn stored_denial(resource: &Meta) -> PolicyRefusal {
    let text = resource.annotation(keys::REFUSED_BY);
    text.and_then(|text| serde_json::from_str(text).ok())
        .unwrap_or_default()
}

impl LastReview {
    pub fn mutations(&self) -> &[Mutation] {
        self.review.latest().map_or(&[], |review| &review.mutations)
    }

    pub fn policy_failures(&self) -> &[PolicyFailure] {
        self.review.latest().map_or(&[], |review| &review.policy_failures)
    }
}
