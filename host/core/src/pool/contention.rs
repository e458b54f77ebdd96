//! Reading the messages of the API server and the scheduler, to tell whether a pool holds what a workload lacks.
//!
//! Throughout, `requested` has the names of the resources that the pool's Pods ask for.

use std::collections::BTreeSet;

use rayprism_api::quantity::Amount;

/// A quota can count these, and a pool's clusters have none of them.
const NEVER_HELD: [&str; 4] = [
    "configmaps",
    "count/configmaps",
    "count/jobs.batch",
    "count/rayjobs.ray.io",
];
/// Apart from a lack of resources, these are the scheduler's reasons that another Pod on the node can cause.
const CONFLICTS: [&str; 3] = ["free ports", "anti-affinity rules", "topology spread constraints"];

/// Returns whether the pool's clusters may hold some of a resource, which is spelled as by a quota or the scheduler.
///
/// An extended resource or huge pages count only if requested. Any other counts unless it is in `NEVER_HELD`.
fn is_held(resource: &str, requested: &BTreeSet<String>) -> bool {
    let name = resource.trim_start_matches("requests.").trim_start_matches("limits.");
    let is_extended = name.contains('/') && !name.starts_with("count/");
    if is_extended || name.starts_with("hugepages-") {
        return requested.contains(name);
    }
    // A LimitRange can give a Pod the common resources without its asking.
    !NEVER_HELD.contains(&name)
}

/// Returns whether giving up clusters could make room under a quota: the pool holds one of the resources that were
/// refused, and none of the refused amounts is above the quota's whole limit.
///
/// The message ends as in `requested: cpu=2,pods=1, used: cpu=3,pods=4, limited: cpu=4,pods=4`.
pub(super) fn could_free_quota(message: &str, requested: &BTreeSet<String>) -> bool {
    let wanted = amounts_after("requested: ", message);
    let limits = amounts_after("limited: ", message);
    for (name, amount) in &wanted {
        let never_fits = limits
            .iter()
            .any(|(limited, limit)| limited == name && amount.exceeds(*limit));
        if never_fits {
            return false;
        }
    }
    // A message that lists nothing could be about anything.
    wanted.is_empty() || wanted.iter().any(|(name, _)| is_held(name, requested))
}

/// Parses the list, such as `cpu=2,pods=1`, that follows the heading.
fn amounts_after<'a>(heading: &str, message: &'a str) -> Vec<(&'a str, Amount)> {
    let Some((_, rest)) = message.split_once(heading) else {
        return Vec::new();
    };
    let list = rest.split(' ').next().unwrap_or_default();
    let mut amounts = Vec::new();
    for entry in list.split(',') {
        if let Some((name, amount)) = entry.split_once('=')
            && let Ok(amount) = amount.parse()
        {
            amounts.push((name, amount));
        }
    }
    amounts
}

/// Returns whether giving up clusters could make some node fit.
///
/// The message begins as in `0/5 nodes are available: 2 Insufficient cpu, 3 node(s) had untolerated taint(s). `. A node
/// is counted under each resource that it lacks, or else under one other reason.
pub(super) fn could_free_a_node(message: &str, requested: &BTreeSet<String>) -> bool {
    let Some((nodes, rest)) = message.split_once(" nodes are available: ") else {
        return false;
    };
    let reasons = rest.split(". ").next().unwrap_or_default().trim_end_matches('.');

    // This starts as all nodes. The loop takes away those that are ruled out by something other than resources.
    let mut candidates: usize = nodes.trim_start_matches("0/").parse().unwrap_or_default();
    // At least this many of the candidates lack a resource of which the pool has none. One node may be counted under
    // several resources, so this is the largest such count and not their sum.
    let mut beyond_help = 0;
    let mut lacks_held_resource = false;
    for (count, reason) in reasons.split(", ").filter_map(|entry| entry.split_once(' ')) {
        let count: usize = count.parse().unwrap_or_default();
        match lacking_resource(reason) {
            Some(resource) if is_held(resource, requested) => lacks_held_resource = true,
            Some(_) => beyond_help = beyond_help.max(count),
            None if CONFLICTS.iter().any(|conflict| reason.contains(conflict)) => return true,
            None => candidates = candidates.saturating_sub(count),
        }
    }
    lacks_held_resource && beyond_help < candidates
}

/// Returns the resource that one of the scheduler's reasons is about, if any.
fn lacking_resource(reason: &str) -> Option<&str> {
    if reason == "Too many pods" {
        return Some("pods");
    }
    reason.strip_prefix("Insufficient ")
}
