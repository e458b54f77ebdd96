//! The wasmtime engine that all guests share.

use std::sync::Arc;

use parking_lot::{Condvar, Mutex};
use rustix::process::{Resource, getrlimit};
use wasmtime::component::Linker;
use wasmtime::{Config, Enabled, Engine, InstanceAllocationStrategy, PoolingAllocationConfig, Store};

use crate::call::Call;
use crate::error::LoadError;
use crate::limits::Limits;
use crate::sandbox::{self, CORE_INSTANCES, MEMORIES, Sandbox, TABLE_ELEMENTS, TABLES, TICK};
use crate::{policy_wit_1_0, wit_1_0};

/// How many calls run at once. Further calls wait, since the instance pool has room for no more.
const MAX_CONCURRENT_CALLS: u32 = 16;
/// How much of an instance's memory the pool keeps between calls. It is more than a built-in guest writes in one.
const RESIDENT_BYTES: usize = 256 << 10;

/// Where address space is limited, a guest's memory has this much room to grow in before it is moved.
const GROWTH_BYTES: u64 = 16 << 20;
const GUARD_BYTES: u64 = 64 << 10;

/// Loads and calls guests. Its clones share one engine.
#[derive(Clone)]
pub struct Runtime(Arc<Shared>);

struct Shared {
    engine: Engine,
    linker: Linker<Sandbox>,
    running_calls: Mutex<u32>,
    call_ended: Condvar,
}

impl Runtime {
    /// Builds the engine, links the imports of modes and policies, and starts the thread that times calls.
    pub fn new() -> Result<Self, LoadError> {
        let engine = new_engine().map_err(LoadError::internal)?;
        let mut linker = Linker::new(&engine);
        wit_1_0::link(&mut linker).map_err(LoadError::internal)?;
        policy_wit_1_0::link(&mut linker).map_err(LoadError::internal)?;
        start_clock(&engine).map_err(LoadError::internal)?;
        Ok(Self(Arc::new(Shared {
            engine,
            linker,
            running_calls: Mutex::new(0),
            call_ended: Condvar::new(),
        })))
    }

    pub(crate) fn engine(&self) -> &Engine {
        &self.0.engine
    }

    pub(crate) fn linker(&self) -> &Linker<Sandbox> {
        &self.0.linker
    }

    /// Runs `call` in a fresh store, under `limits`. It first blocks while `MAX_CONCURRENT_CALLS` others run, and that
    /// wait does not count against the time limit.
    pub(crate) fn call<T>(
        &self,
        limits: &Limits,
        call: impl FnOnce(&mut Store<Sandbox>) -> wasmtime::Result<T>,
    ) -> Call<T> {
        let _slot = self.wait_for_slot();
        sandbox::run(&self.0.engine, limits, call)
    }

    /// Blocks until the pool has room for one more call.
    fn wait_for_slot(&self) -> Slot<'_> {
        let mut running = self.0.running_calls.lock();
        while *running >= MAX_CONCURRENT_CALLS {
            self.0.call_ended.wait(&mut running);
        }
        *running += 1;
        Slot(&self.0)
    }
}

/// One call's place in the instance pool, which is given up when this is dropped.
struct Slot<'a>(&'a Shared);

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        *self.0.running_calls.lock() -= 1;
        self.0.call_ended.notify_one();
    }
}

/// Starts the thread whose ticks time the calls. It ends with the engine.
///
/// It is a plain thread, so that no busy executor can delay a deadline.
fn start_clock(engine: &Engine) -> std::io::Result<()> {
    let weak_engine = engine.weak();
    let tick = move || {
        while let Some(engine) = weak_engine.upgrade() {
            engine.increment_epoch();
            // The thread must not keep the engine alive while it sleeps.
            drop(engine);
            std::thread::sleep(TICK);
        }
    };
    std::thread::Builder::new().name("guest-clock".into()).spawn(tick)?;
    Ok(())
}

/// Builds an engine with an instance pool, or without one if address space is limited or the pool cannot be made.
fn new_engine() -> wasmtime::Result<Engine> {
    if is_address_space_limited() {
        return Engine::new(&config());
    }
    let mut pooled = config();
    pooled.allocation_strategy(InstanceAllocationStrategy::Pooling(pool()));
    // The pool halves the cost of a call, but reserves more address space than some sandboxes allow.
    Engine::new(&pooled).or_else(|_| Engine::new(&config()))
}

/// Whether `ulimit -v` is in force. The compiler's process inherits the limit, and so comes to the same settings.
fn is_address_space_limited() -> bool {
    getrlimit(Resource::As).current.is_some()
}

/// Returns the settings that compiled code depends on.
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

/// Returns the settings of an instance pool that has room for `MAX_CONCURRENT_CALLS` calls.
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
