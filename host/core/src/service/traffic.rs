//! Incremental upgrades: moving capacity and requests from one cluster to the other, a step at a time.

use rayprism_api::condition::whole_seconds;
use rayprism_api::service::IncrementalOptions;
use rayprism_api::{Kind, RayServiceStatus};

use super::member::Member;
use super::observe::Observed;
use super::outcome::Outcome;
use super::share::{ALL, NOTHING, Share, shares};
use super::{network, serve};
use crate::time::seconds_after;

/// Gives each cluster the share that it has outside an incremental upgrade. Returns whether that is still under way.
pub(super) fn reset_shares(seen: &Observed, out: &mut Outcome) -> bool {
    let is_active_starting = |it: &Member| it.can_take_requests() && !serve::is_running(out, it);
    let is_active_starting = seen.active.as_ref().is_some_and(is_active_starting);
    let RayServiceStatus {
        active_service_status: active,
        pending_service_status: pending,
        ..
    } = &mut out.status;
    let (has_active, has_pending) = (
        !active.ray_cluster_name.is_empty(),
        !pending.ray_cluster_name.is_empty(),
    );
    let [active_share, pending_share] = shares(&seen.service.status);
    match seen.incremental() {
        // The strategy has been changed in mid-upgrade. Requests go back once the active cluster has room for them.
        None if active.target_capacity.is_some()
            && has_active
            && (active_share.capacity < 100 || is_active_starting) =>
        {
            active.target_capacity = Some(100);
            return true;
        }
        // A route that there is goes on following the active cluster.
        None if seen.only(&Kind::HTTP_ROUTE).is_some() => {
            [&mut *active, &mut *pending]
                .into_iter()
                .for_each(|status| status.target_capacity = None);
            (active.traffic_routed_percent, pending.traffic_routed_percent) = (Some(100), has_pending.then_some(0));
        }
        None => {
            for status in [&mut *active, &mut *pending] {
                (status.target_capacity, status.traffic_routed_percent) = (None, None);
            }
        }
        // It starts from nothing, even if it is being created again.
        Some(_) if has_active && has_pending && seen.pending.is_none() => {
            ALL.save(active);
            NOTHING.save(pending);
        }
        Some(_) if has_active && has_pending => {
            active_share.save(active);
            pending_share.save(pending);
        }
        Some(_) if has_active => ALL.save(active),
        Some(_) if has_pending => ALL.save(pending),
        Some(_) => {}
    }
    let stored = &seen.service.status;
    (&*active, &*pending) != (&stored.active_service_status, &stored.pending_service_status)
}

/// Returns whether the pending cluster has all that it must have before it becomes the active one.
pub(super) fn move_to_pending(seen: &Observed, out: &mut Outcome, is_pending_ready: bool) -> bool {
    let (Some(options), Some(_), [active, pending]) = (seen.incremental(), &seen.active, shares(&out.status)) else {
        return true;
    };
    let is_done = (active, pending) == (NOTHING, ALL);
    // A cluster that has yet to prove itself may get capacity, and nothing more.
    let may_step = is_pending_ready || (active, pending) == (ALL, NOTHING);
    if !is_done && may_step && has_last_step_landed(seen, out, seen.active.as_ref()) {
        let (active, pending) = step(options, active, pending);
        save_step(seen, out, options, [active, pending]);
    }
    is_done
}

/// Returns whether the pending cluster is out of use.
pub(super) fn move_to_active(seen: &Observed, out: &mut Outcome) -> bool {
    let (Some(options), Some(_), [active, pending]) = (seen.incremental(), &seen.active, shares(&out.status)) else {
        return true;
    };
    let is_done = active == ALL && (pending == NOTHING || seen.pending.as_ref().and_then(Member::serve).is_none());
    // Requests go back only to replicas that run, unless they have nowhere else to go.
    let is_running = |member: &Option<Member>| member.as_ref().is_some_and(|it| serve::is_running(out, it));
    let is_active_catching_up = active.traffic < active.capacity && !is_running(&seen.active);
    let may_step = !(is_active_catching_up && is_running(&seen.pending));
    if !is_done && may_step && has_last_step_landed(seen, out, seen.pending.as_ref()) {
        let (pending, active) = step(options, pending, active);
        save_step(seen, out, options, [active, pending]);
    }
    is_done
}

/// Neither cluster ever has more of the requests than of the capacity.
fn step(options: &IncrementalOptions, mut from: Share, mut to: Share) -> (Share, Share) {
    if to.traffic < to.capacity {
        to.traffic = (to.traffic + options.step_size_percent).min(to.capacity);
        from.traffic = 100 - to.traffic;
    } else if from.capacity + to.capacity <= 100 {
        to.capacity = (to.capacity + options.max_surge_percent).min(100);
    } else {
        from.capacity = (from.capacity - options.max_surge_percent).max(from.traffic);
    }
    (from, to)
}

/// Whether the Gateway has the weights that the status gives. Capacities need no such wait: requests move to a
/// cluster only once it runs at its own.
fn has_last_step_landed(seen: &Observed, out: &mut Outcome, from: Option<&Member>) -> bool {
    // Requests fail there anyway, and a Gateway may not accept a route until that cluster is out of it.
    if !from.is_some_and(Member::can_take_requests) {
        return true;
    }
    let gateway = network::check_gateway(seen);
    let is_route_changing = seen
        .only(&Kind::HTTP_ROUTE)
        .is_some_and(|route| out.actions.writes(&route.reference()));
    let has_landed = gateway.is_ok() && !is_route_changing && network::is_route_current(seen);
    out.note(gateway);
    has_landed
}

fn save_step(seen: &Observed, out: &mut Outcome, options: &IncrementalOptions, new: [Share; 2]) {
    let old = shares(&out.status);
    let RayServiceStatus {
        active_service_status: active,
        pending_service_status: pending,
        ..
    } = &mut out.status;
    // Capacity waits too before it falls, since a Gateway takes a moment to stop sending requests.
    let is_paced = (0..2).any(|side| new[side].traffic != old[side].traffic || new[side].capacity < old[side].capacity);
    let due = pending
        .last_traffic_migrated_time
        .as_ref()
        .map(|last| seconds_after(last.0, options.interval_seconds));
    if is_paced && due.is_some_and(|due| !out.actions.elapsed_or_requeue(due)) {
        return;
    }
    for ((status, new), old) in [active, pending].into_iter().zip(new).zip(old) {
        new.save(status);
        if new.traffic != old.traffic {
            status.last_traffic_migrated_time = Some(whole_seconds(seen.now));
        } else if new.capacity != old.capacity {
            let message = format!(
                "RayCluster {} gets {}% of the capacity",
                status.ray_cluster_name, new.capacity
            );
            out.actions.report("UpdatedServeTargetCapacity", message);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_move_that_turns_round_anywhere_ends_and_keeps_within_its_bounds(
            (surge, size) in (1..=100).prop_flat_map(|surge| (Just(surge), 1..=surge)),
            turn in 0..300,
        ) {
            let options = IncrementalOptions {
                max_surge_percent: surge,
                step_size_percent: size,
                interval_seconds: 1,
                gateway_class_name: String::new(),
            };
            let (mut from, mut to) = (ALL, NOTHING);
            for count in 0..700 {
                (from, to) = if count == turn { (to, from) } else { step(&options, from, to) };
                prop_assert!(from.traffic <= from.capacity && to.traffic <= to.capacity);
                prop_assert!(from.traffic + to.traffic == 100 && from.capacity + to.capacity <= 100 + surge);
            }
            prop_assert_eq!((from, to), (NOTHING, ALL));
        }
    }
}
