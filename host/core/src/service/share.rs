//! Each cluster's share of a service's capacity and requests, as the status records it.

use rayprism_api::RayServiceStatus;
use rayprism_api::service::ClusterServeStatus;

/// A cluster's part, in percent.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Share {
    pub capacity: i32,
    pub traffic: i32,
}

pub(super) const ALL: Share = Share {
    capacity: 100,
    traffic: 100,
};
pub(super) const NOTHING: Share = Share {
    capacity: 0,
    traffic: 0,
};

impl Share {
    fn of(status: &ClusterServeStatus) -> Option<Self> {
        let percent = |value: Option<i32>| value.filter(|value| (0..=100).contains(value));
        Some(Self {
            capacity: percent(status.target_capacity)?,
            traffic: percent(status.traffic_routed_percent)?,
        })
    }

    pub fn save(self, status: &mut ClusterServeStatus) {
        (status.target_capacity, status.traffic_routed_percent) = (Some(self.capacity), Some(self.traffic));
    }
}

/// Those of the active and of the pending cluster.
pub(super) fn shares(status: &RayServiceStatus) -> [Share; 2] {
    let pending = Share::of(&status.pending_service_status).unwrap_or(NOTHING);
    let active = Share::of(&status.active_service_status).unwrap_or(ALL);
    [
        Share {
            traffic: 100 - pending.traffic,
            ..active
        },
        pending,
    ]
}
