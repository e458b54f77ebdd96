//! Keeping a config deployed on each of a service's heads, following its applications and its proxy, and draining it.

mod deployer;
mod drainer;
mod follower;
mod prober;
mod state;

pub(crate) use follower::ServeFollower;
