//! What guests' answers lead to, over as many decisions as it takes for a workload to come to rest.

mod calls;
mod choices;
mod given;
mod limits;
mod modes;
mod objects;
