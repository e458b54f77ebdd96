//! A guest's allocator. An instance serves one call, so its first allocations need never be freed.
//!
//! The standard one begins by growing the memory, which costs the host two system calls: a third of a short call.
#![allow(unsafe_code, reason = "an allocator")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::UnsafeCell;
use std::mem::MaybeUninit;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// Enough for a workload of a few groups. A larger one gets the rest from the standard allocator.
const BYTES: usize = 128 << 10;

#[cfg(target_family = "wasm")]
#[global_allocator]
static ALLOCATOR: Arena = Arena::new();

struct Arena {
    bytes: UnsafeCell<[MaybeUninit<u8>; BYTES]>,
    used: AtomicUsize,
}

// SAFETY: `used` only grows, and atomically, so no byte is handed out twice.
unsafe impl Sync for Arena {}

impl Arena {
    const fn new() -> Self {
        Self {
            bytes: UnsafeCell::new([MaybeUninit::uninit(); BYTES]),
            used: AtomicUsize::new(0),
        }
    }

    fn start(&self) -> *mut u8 {
        self.bytes.get().cast()
    }

    fn holds(&self, block: *mut u8) -> bool {
        block.addr().wrapping_sub(self.start().addr()) < BYTES
    }
}

// SAFETY: a block is either an aligned part of `bytes` that no other overlaps, or else from `System`, which gets it back.
unsafe impl GlobalAlloc for Arena {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let aligned = |used: usize| used + (self.start().addr() + used).wrapping_neg() % layout.align();
        let take = |used| aligned(used).checked_add(layout.size()).filter(|end| *end <= BYTES);
        match self.used.fetch_update(Relaxed, Relaxed, take) {
            Ok(used) => self.start().wrapping_add(aligned(used)),
            Err(_) => unsafe { System.alloc(layout) },
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if !self.holds(block) {
            unsafe { System.dealloc(block, layout) }
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // `System` can often grow a large block in its place, where a copy might pass the guest's limit on memory.
        if !self.holds(block) {
            return unsafe { System.realloc(block, layout, size) };
        }
        let moved = unsafe { self.alloc(Layout::from_size_align_unchecked(size, layout.align())) };
        if !moved.is_null() {
            unsafe { block.copy_to_nonoverlapping(moved, layout.size().min(size)) }
        }
        moved
    }
}

#[test]
fn blocks_are_aligned_and_keep_their_bytes_when_the_arena_has_run_out() {
    let arena = Arena::new();
    let grown = |index: usize| unsafe {
        let (size, align) = (1 + index * 7, 1 << (index % 8));
        let layout = Layout::from_size_align_unchecked(size, align);
        let block = arena.alloc(layout);
        block.write_bytes(index as u8, size);
        (arena.realloc(block, layout, 2 * size), layout)
    };
    let blocks = Vec::from_iter((0..250).map(grown));
    assert!(arena.holds(blocks[0].0) && !arena.holds(blocks[249].0));
    for (index, (block, layout)) in blocks.into_iter().enumerate() {
        assert_eq!(block.addr() % layout.align(), 0);
        assert!(
            unsafe { std::slice::from_raw_parts(block, layout.size()) }
                .iter()
                .all(|byte| *byte == index as u8)
        );
        unsafe {
            arena.dealloc(
                block,
                Layout::from_size_align_unchecked(2 * layout.size(), layout.align()),
            )
        }
    }
}
