//! For each state of a RayService, a table of what is observed and the whole decision that follows.
//!
//! The first cluster is called `old`, and the one that replaces it `new`. A share is written `capacity/traffic`.

mod given;
mod life;
mod safeguards;
mod situations;
