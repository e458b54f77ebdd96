//! Turning a component into machine code.
//!
//! The compiler can take hundreds of megabytes, and a hostile module can make it take far more, so the operator runs
//! it in a child process that it can cap and kill.

mod cache;
mod child;
mod compiler;
mod mapped;
mod memory;

pub use child::{CHILD_ARGUMENT, child_main};
pub use compiler::Compiler;
pub use mapped::off_heap;
pub use memory::Memory;
