//! The wasmtime engine that all guests share.

use std::sync::Arc;

use parking_lot::{Condvar, Mutex};
use rustix::process::{Resource, getrlimit};
use wasmtime::component::Linker;
use wasmtime::{Config, Enabled, Engine, InstanceAllocationStrategy, PoolingAllocationConfig, Store};

use crate::sandbox::{self, CORE_INSTANCES, MEMORIES, Sandbox, TABLE_ELEMENTS, TABLES, TICK};
use crate::{Call, Limits, LoadError, policy_wit_1_0, wit_1_0};

/// Further calls wait, since the instance pool has room for no more.
const MAX_CONCURRENT_CALLS: u32 = 16;
/// More than a built-in guest writes in a call.
const RESIDENT_BYTES: usize = 256 << 10;

/// Where address space is limited: the room that a guest's memory has to grow in before it is moved.
const GROWTH_BYTES: u64 = 16 << 20;
const GUARD_BYTES: u64 = 64 << 10;

/// Cheap to clone.
#[derive(Clone)]
pub struct Runtime(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub engine: Engine,
    pub linker: Linker<Sandbox>,
    calls: Mutex<u32>,
    call_ended: Condvar,
}

impl Runtime {
    pub fn new() -> Result<Self, LoadError> {
        let engine = new_engine().map_err(LoadError::internal)?;
        let mut linker = Linker::new(&engine);
        wit_1_0::link(&mut linker)
            .and_then(|()| policy_wit_1_0::link(&mut linker))
            .map_err(LoadError::internal)?;

        // A plain thread, so that no busy executor can delay a deadline. It ends with the engine.
        let ticking = engine.weak();
        let tick = move || {
            while let Some(engine) = ticking.upgrade() {
                engine.increment_epoch();
                drop(engine);
                std::thread::sleep(TICK);
            }
        };
        std::thread::Builder::new()
            .name("guest-clock".into())
            .spawn(tick)
            .map_err(LoadError::internal)?;
        Ok(Self(Arc::new(Shared {
            engine,
            linker,
            calls: Mutex::new(0),
            call_ended: Condvar::new(),
        })))
    }

    /// Runs `call` in a fresh store, under `limits`.
    pub(crate) fn call<T>(
        &self,
        limits: &Limits,
        call: impl FnOnce(&mut Store<Sandbox>) -> wasmtime::Result<T>,
    ) -> Call<T> {
        let _slot = self.slot();
        sandbox::run(&self.0.engine, limits, call)
    }

    /// Blocks until the pool has room for one more call.
    fn slot(&self) -> Slot<'_> {
        let mut calls = self.0.calls.lock();
        self.0
            .call_ended
            .wait_while(&mut calls, |calls| *calls >= MAX_CONCURRENT_CALLS);
        *calls += 1;
        Slot(&self.0)
    }
}

struct Slot<'a>(&'a Shared);

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        *self.0.calls.lock() -= 1;
        self.0.call_ended.notify_one();
    }
}

fn new_engine() -> wasmtime::Result<Engine> {
    if is_address_space_limited() {
        return Engine::new(&config());
    }
    let mut pooled = config();
    pooled.allocation_strategy(InstanceAllocationStrategy::Pooling(pool()));
    // The pool halves the cost of a call, but reserves more address space than some sandboxes allow.
    Engine::new(&pooled).or_else(|_| Engine::new(&config()))
}

/// As under `ulimit -v`. The compiler's process inherits the limit, and so comes to the same settings.
fn is_address_space_limited() -> bool {
    getrlimit(Resource::As).current.is_some()
}

/// The settings that compiled code depends on.
pub(crate) fn config() -> Config {
    let mut config = Config::new();
    config.consume_fuel(true).epoch_interruption(true);
    // The same snapshot must give the same plan on every machine.
    config
        .cranelift_nan_canonicalization(true)
        .relaxed_simd_deterministic(true);
    config.wasm_backtrace_max_frames(None).generate_address_map(false);
    if is_address_space_limited() {
        // Otherwise each memory reserves over 4 GiB, which spares the compiled code its bounds checks.
        config
            .memory_reservation(0)
            .memory_reservation_for_growth(GROWTH_BYTES)
            .memory_guard_size(GUARD_BYTES);
    }
    config
}

fn pool() -> PoolingAllocationConfig {
    let mut pool = PoolingAllocationConfig::new();
    pool.total_component_instances(MAX_CONCURRENT_CALLS)
        .total_core_instances(MAX_CONCURRENT_CALLS * CORE_INSTANCES)
        .total_memories(MAX_CONCURRENT_CALLS * MEMORIES)
        .total_tables(MAX_CONCURRENT_CALLS * TABLES)
        .max_core_instances_per_component(CORE_INSTANCES)
        .max_memories_per_component(MEMORIES)
        .max_tables_per_component(TABLES)
        .max_memories_per_module(MEMORIES)
        .max_tables_per_module(TABLES)
        .table_elements(TABLE_ELEMENTS);
    // Where the kernel can say which pages a call wrote, wiping those is cheaper than faulting them in again.
    if PoolingAllocationConfig::is_pagemap_scan_available() {
        pool.pagemap_scan(Enabled::Auto)
            .linear_memory_keep_resident(RESIDENT_BYTES)
            .table_keep_resident(RESIDENT_BYTES);
    }
    pool
}
