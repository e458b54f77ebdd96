//! Incremental upgrades: moving capacity and requests from one cluster to the other, a step at a time.

use jiff::Timestamp;
use rayprism_api::RayServiceStatus;
use rayprism_api::condition::{UPGRADE_IN_PROGRESS, whole_seconds};
use rayprism_api::service::{ClusterServeStatus, IncrementalOptions};

use super::member::Member;
use super::observe::Observed;
use super::outcome::Outcome;
use super::share::{Share, Shares};
use super::state::{names_active, names_pending};
use super::{gateway, serve};
use crate::actions::Actions;
use crate::cause::CauseKind;
use crate::time::seconds_after;

/// A Gateway's controller that has taken longer than this over new weights is the cause of the wait.
const GATEWAY_SECONDS: i64 = 30;
/// A Gateway may go on sending requests for a moment after it has accepted new weights.
const MIN_SECONDS_BEFORE_SHRINKING: i32 = 4;

/// How far a change of the clusters' shares has got. It is done only once the stored status has the final shares.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Shift {
    UnderWay,
    Done,
}

/// Sets each cluster's share in the status to suit the upgrade strategy.
///
/// The rollout must wait while this returns `UnderWay`, since each of its steps starts from the stored shares.
pub(super) fn align_shares(seen: &Observed, out: &mut Outcome) -> Shift {
    if seen.incremental().is_some() {
        fill_in_shares(seen, &mut out.status);
    } else if must_restore_active(seen, out) {
        out.status.active_service_status.target_capacity = Some(100);
        return Shift::UnderWay;
    } else {
        reset_shares(seen, &mut out.status);
    }

    let stored = &seen.service.status;
    let is_stored = out.status.active_service_status == stored.active_service_status
        && out.status.pending_service_status == stored.pending_service_status;
    if is_stored { Shift::Done } else { Shift::UnderWay }
}

/// Gives a share to each cluster that the status names.
fn fill_in_shares(seen: &Observed, status: &mut RayServiceStatus) {
    match (names_active(status), names_pending(status)) {
        // A pending cluster starts from nothing, even if it is being created again.
        (true, true) if seen.pending.is_none() => Shares::BEFORE_UPGRADE.save(status),
        (true, true) => Shares::of(&seen.service.status).save(status),
        (true, false) => Share::ALL.save(&mut status.active_service_status),
        (false, true) => Share::ALL.save(&mut status.pending_service_status),
        (false, false) => {}
    }
}

/// For a service whose upgrades are not incremental, returns whether one that was is still half done, and the active
/// cluster is not yet fit to take all requests back.
fn must_restore_active(seen: &Observed, out: &Outcome) -> bool {
    // Only the incremental strategy sets a capacity, so one that is still set shows that the strategy has changed.
    if !names_active(&out.status) || out.status.active_service_status.target_capacity.is_none() {
        return false;
    }
    let shares = Shares::of(&seen.service.status);
    if shares.active.capacity < 100 {
        return true;
    }

    // Requests go back only to replicas that run. If none have to go back, or they fail where they are now, a broken
    // active cluster must not hold up the upgrade that would replace it.
    let is_running = |member: &Member| serve::is_running(out, member);
    let does_pending_serve_requests = shares.pending.traffic > 0 && seen.pending.as_ref().is_some_and(is_running);
    let is_up_but_not_running = |active: &Member| active.can_take_requests() && !is_running(active);
    does_pending_serve_requests && seen.active.as_ref().is_some_and(is_up_but_not_running)
}

/// Removes the capacities, and gives the active cluster all requests, as for a service that is not incremental.
fn reset_shares(seen: &Observed, status: &mut RayServiceStatus) {
    for cluster in [&mut status.active_service_status, &mut status.pending_service_status] {
        cluster.target_capacity = None;
        cluster.traffic_routed_percent = None;
    }
    // A route that exists goes on following the active cluster.
    if seen.route().is_some() {
        status.active_service_status.traffic_routed_percent = Some(100);
        if names_pending(status) {
            status.pending_service_status.traffic_routed_percent = Some(0);
        }
    }
}

/// Gives a pending cluster that has yet to prove itself its first capacity, and nothing more.
pub(super) fn prepare_pending(seen: &Observed, out: &mut Outcome) {
    if Shares::of(&out.status) == Shares::BEFORE_UPGRADE {
        move_to_pending(seen, out);
    }
}

/// Takes the next step of an upgrade. When that is done, the pending cluster may become the active one.
pub(super) fn move_to_pending(seen: &Observed, out: &mut Outcome) -> Shift {
    let Some(options) = stepwise_options(seen) else {
        return Shift::Done;
    };
    let shares = Shares::of(&out.status);
    if shares == Shares::AFTER_UPGRADE {
        return Shift::Done;
    }
    if has_last_step_landed(seen, out, seen.active.as_ref()) {
        let (active, pending) = step(options, shares.active, shares.pending);
        save_step(seen, out, options, Shares { active, pending });
    }
    Shift::UnderWay
}

/// Takes the next step of a rollback. When that is done, the pending cluster is out of use.
pub(super) fn move_to_active(seen: &Observed, out: &mut Outcome) -> Shift {
    let Some(options) = stepwise_options(seen) else {
        return Shift::Done;
    };
    let shares = Shares::of(&out.status);
    let is_pending_silent = seen.pending.as_ref().and_then(Member::serve).is_none();
    if shares.active == Share::ALL && (shares.pending == Share::NOTHING || is_pending_silent) {
        return Shift::Done;
    }

    // Requests go back only to replicas that run, unless they have nowhere else to go.
    let is_running = |member: &Member| serve::is_running(out, member);
    let are_requests_next = shares.active.traffic < shares.active.capacity;
    let is_active_running = seen.active.as_ref().is_some_and(is_running);
    let is_pending_running = seen.pending.as_ref().is_some_and(is_running);
    if are_requests_next && !is_active_running && is_pending_running {
        return Shift::UnderWay;
    }

    if has_last_step_landed(seen, out, seen.pending.as_ref()) {
        let (pending, active) = step(options, shares.pending, shares.active);
        save_step(seen, out, options, Shares { active, pending });
    }
    Shift::UnderWay
}

/// Returns the pace at which requests move, or `None` if they move all at once, as they do to a first cluster.
fn stepwise_options<'s>(seen: &'s Observed) -> Option<&'s IncrementalOptions> {
    if seen.active.is_some() {
        seen.incremental()
    } else {
        None
    }
}

/// Returns `from` and `to` after one step. Neither cluster ever has more of the requests than of the capacity.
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

/// Returns whether the Gateway has the weights that the status gives. `from` is the cluster that requests are leaving.
///
/// Capacities need no such wait: requests move to a cluster only once it runs at its own.
fn has_last_step_landed(seen: &Observed, out: &mut Outcome, from: Option<&Member>) -> bool {
    // Requests fail there anyway, and a Gateway may not accept a route until that cluster is out of it.
    if !from.is_some_and(Member::can_take_requests) {
        return true;
    }
    if let Err(cause) = gateway::check(seen) {
        out.note(Err(cause));
        return false;
    }
    let is_route_changing = seen.route().is_some_and(|route| out.actions.writes(&route.reference()));
    if is_route_changing {
        return false;
    }
    let is_current = gateway::is_route_current(seen);
    if !is_current && is_gateway_late(seen, out) {
        let message = "The Gateway's controller has not said that it has the route's latest weights.";
        out.note(Err(CauseKind::GatewayNotReady.because(message)));
    }
    is_current
}

/// Returns whether `GATEWAY_SECONDS` have passed since requests last moved, or else since the upgrade began.
fn is_gateway_late(seen: &Observed, out: &mut Outcome) -> bool {
    let status = &seen.service.status;
    let began = status.conditions.get(UPGRADE_IN_PROGRESS);
    let began = began.map(|condition| &condition.last_transition_time);
    let Some(since) = status
        .pending_service_status
        .last_traffic_migrated_time
        .as_ref()
        .or(began)
    else {
        return false;
    };
    out.actions.elapsed_or_requeue(seconds_after(since.0, GATEWAY_SECONDS))
}

/// Puts the new shares in the status, unless they must wait for the end of the interval.
fn save_step(seen: &Observed, out: &mut Outcome, options: &IncrementalOptions, new: Shares) {
    let old = Shares::of(&out.status);
    let pause = pause_before(options, old.active, new.active).max(pause_before(options, old.pending, new.pending));
    if let Some(seconds) = pause
        && let Some(last_move) = &out.status.pending_service_status.last_traffic_migrated_time
    {
        let due = seconds_after(last_move.0, seconds);
        if !out.actions.elapsed_or_requeue(due) {
            return;
        }
    }

    let active = &mut out.status.active_service_status;
    save_share(active, old.active, new.active, seen.now, &mut out.actions);
    let pending = &mut out.status.pending_service_status;
    save_share(pending, old.pending, new.pending, seen.now, &mut out.actions);
}

/// Returns for how many seconds after requests last moved a change of one cluster's share must wait, if it must.
fn pause_before(options: &IncrementalOptions, old: Share, new: Share) -> Option<i32> {
    if new.capacity < old.capacity {
        Some(options.interval_seconds.max(MIN_SECONDS_BEFORE_SHRINKING))
    } else if new.traffic != old.traffic {
        Some(options.interval_seconds)
    } else {
        None
    }
}

fn save_share(status: &mut ClusterServeStatus, old: Share, new: Share, now: Timestamp, actions: &mut Actions) {
    new.save(status);
    if new.traffic != old.traffic {
        status.last_traffic_migrated_time = Some(whole_seconds(now));
    } else if new.capacity != old.capacity {
        let name = &status.ray_cluster_name;
        let message = format!("RayCluster {name} gets {}% of the capacity", new.capacity);
        actions.report("UpdatedServeTargetCapacity", message);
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
            let mut from = Share::ALL;
            let mut to = Share::NOTHING;
            for count in 0..700 {
                if count == turn {
                    std::mem::swap(&mut from, &mut to);
                } else {
                    (from, to) = step(&options, from, to);
                }
                prop_assert!(from.traffic <= from.capacity && to.traffic <= to.capacity);
                prop_assert!(from.traffic + to.traffic == 100 && from.capacity + to.capacity <= 100 + surge);
            }
            prop_assert_eq!((from, to), (Share::NOTHING, Share::ALL));
        }
    }
}
