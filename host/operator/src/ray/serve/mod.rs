//! Keeping a config deployed on each of a service's heads, and following its applications and its proxy.

mod deployer;
mod follower;
mod state;

pub(crate) use follower::ServeFollower;
