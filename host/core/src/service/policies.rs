//! Whether a service's spec may be acted on. Its clusters check their own Pods, and mutate them, as any cluster does.

use std::convert::Infallible;

use rayprism_api::{Json, Kind, RayCluster, validate};

use super::clusters::inherited_metadata;
use super::outcome::Objection;
use super::{Observed, Outcome, authored_hash};
use crate::names::fingerprint;
use crate::policy::{Memo, Ruling, Workload, review, save_refusal, stored_refusal};

pub(super) fn object(seen: &Observed, out: &mut Outcome) -> Option<Objection> {
    let earlier = std::mem::take(&mut out.review);
    if !seen.violations.is_empty() {
        let in_metadata = seen
            .violations
            .iter()
            .any(|violation| violation.field.starts_with("metadata"));
        let message = validate::describe(&seen.violations);
        out.actions.warn(
            if in_metadata {
                "InvalidRayServiceMetadata"
            } else {
                "InvalidRayServiceSpec"
            },
            &message,
        );
        return Some(Objection::Invalid(message));
    } else if let Err(violation) = &seen.serve_config {
        let message = validate::describe(std::slice::from_ref(violation));
        out.actions.warn("InvalidRayServiceSpec", &message);
        return Some(Objection::Refused(message));
    }
    let (metadata, ruling) = (
        &seen.service.metadata,
        rule(seen, out, earlier).upholding(&seen.deleted_refusers),
    );
    let refusal = ruling.refusal(&stored_refusal(metadata), || authored_hash(seen.service));
    save_refusal(&mut out.actions, &Kind::RAY_SERVICE, metadata, &refusal);
    let message = ruling.objection(&mut out.actions)?;
    Some(match ruling {
        Ruling::Refused { .. } => Objection::Refused(message),
        Ruling::Waits { is_loading: true, .. } => Objection::PolicyLoading,
        Ruling::Waits { .. } | Ruling::Admitted => Objection::Waits(message),
    })
}

fn rule(seen: &Observed, out: &mut Outcome, earlier: Memo) -> Ruling {
    if let Some(cause) = seen.policies.loading() {
        return Ruling::loading(&cause);
    } else if seen.policies.is_empty() {
        return Ruling::Admitted;
    }
    out.review = earlier;
    let run = || {
        let metadata = inherited_metadata(&seen.service.metadata, &format!("{}-xxxxx", seen.service.metadata.name));
        let cluster = RayCluster {
            metadata,
            spec: Json::of(&seen.spec.ray_cluster_config),
            ..RayCluster::default()
        };
        let workload = Workload::of_cluster(&cluster).in_service(seen.service);
        let workload = Workload {
            cluster_field: "spec.rayClusterConfig",
            ..workload
        };
        Ok::<_, Infallible>(review(workload, &seen.policies, seen.config, true))
    };
    let key = fingerprint(&(seen.policies.fingerprint(), authored_hash(seen.service)));
    let Ok(review) = out.review.get_or_run(key, seen.now, run);
    out.review
        .retry_at()
        .into_iter()
        .chain(seen.policies.expires())
        .for_each(|time| out.actions.wake_by(time));
    review.warn(&mut out.actions);
    review.ruling(|_| true)
}
