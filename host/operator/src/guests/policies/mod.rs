//! What only policies have: the selection of those that cover a workload, and the tally of their violators.

mod catalog;
mod in_force;

pub(crate) use catalog::PolicyCatalog;
pub(crate) use in_force::PoliciesInForce;
