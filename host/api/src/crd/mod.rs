//! The CustomResourceDefinitions, generated from the types.

mod definitions;
mod markers;
mod schema;

pub use definitions::all;
