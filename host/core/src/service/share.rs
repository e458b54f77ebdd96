//! Each cluster's share of a service's capacity and requests, as the status records it.

use rayprism_api::RayServiceStatus;
use rayprism_api::service::ClusterServeStatus;

/// One cluster's share, in percent.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Share {
    /// How many of each deployment's replicas run on the cluster.
    pub capacity: i32,
    /// How many of the requests go to the cluster.
    pub traffic: i32,
}

impl Share {
    pub const ALL: Self = Self {
        capacity: 100,
        traffic: 100,
    };
    pub const NOTHING: Self = Self {
        capacity: 0,
        traffic: 0,
    };

    /// Reads a share, unless a part of it is missing or is no percentage.
    fn stored(status: &ClusterServeStatus) -> Option<Self> {
        let capacity = status.target_capacity?;
        let traffic = status.traffic_routed_percent?;
        if !(0..=100).contains(&capacity) || !(0..=100).contains(&traffic) {
            return None;
        }
        Some(Self { capacity, traffic })
    }

    pub fn save(self, status: &mut ClusterServeStatus) {
        status.target_capacity = Some(self.capacity);
        status.traffic_routed_percent = Some(self.traffic);
    }
}

/// The shares of both clusters. Their traffic adds up to 100.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Shares {
    pub active: Share,
    pub pending: Share,
}

impl Shares {
    pub const BEFORE_UPGRADE: Self = Self {
        active: Share::ALL,
        pending: Share::NOTHING,
    };
    pub const AFTER_UPGRADE: Self = Self {
        active: Share::NOTHING,
        pending: Share::ALL,
    };

    /// Reads both shares. One that is missing or invalid is as before an upgrade. The active cluster's traffic is
    /// always what the pending one leaves, whatever the status says of it.
    pub fn of(status: &RayServiceStatus) -> Self {
        let pending = Share::stored(&status.pending_service_status).unwrap_or(Share::NOTHING);
        let mut active = Share::stored(&status.active_service_status).unwrap_or(Share::ALL);
        active.traffic = 100 - pending.traffic;
        Self { active, pending }
    }

    pub fn save(self, status: &mut RayServiceStatus) {
        self.active.save(&mut status.active_service_status);
        self.pending.save(&mut status.pending_service_status);
    }
}
