//! One call's store: the limits on it, and what it used.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use rayprism_api::guest::Fault;
use rayprism_api::policy::Answer;
use rayprism_api::text::{MESSAGE_BYTES, keep_end, keep_start};
use wasmtime::{Engine, ResourceLimiter, Store, Trap};

use crate::call::{Call, Usage};
use crate::limits::Limits;

/// The precision of a call's time limit.
pub(crate) const TICK: Duration = Duration::from_millis(100);

// What one call may instantiate. A Python guest, the largest that we know, needs about half of each.
pub(crate) const CORE_INSTANCES: u32 = 64;
pub(crate) const MEMORIES: u32 = 2;
pub(crate) const TABLES: u32 = 8;
pub(crate) const TABLE_ELEMENTS: usize = 50_000;

/// The longest JSON Pointer that a policy may declare as read. It has room for a label's or an annotation's key.
const MAX_POINTER_BYTES: usize = 512;
/// The JSON Pointer of the whole subject.
const EVERYTHING: &str = "";

/// How many of a call's lines are kept.
const KEPT_LOG_LINES: usize = 32;
const LOG_LINE_BYTES: usize = 2048;
/// A call that logs more lines than this is stopped.
const MAX_LOG_LINES: usize = 1000;

/// How much more than its plan's size may be copied out of a guest, before the plan itself is measured exactly.
const COPY_MARGIN_BYTES: usize = 1 << 20;

/// The host's state during one call.
#[derive(Default)]
pub(crate) struct Sandbox {
    memory_limit: usize,
    usage: Usage,
    lines_logged: usize,
    /// The last line that was logged as an error. An SDK logs a panic's message so.
    last_error: Option<String>,
    /// The JSON Pointers that a policy has declared as read.
    reads: Option<Vec<String>>,
}

impl Sandbox {
    /// Takes a line that the guest has logged. Only the first `KEPT_LOG_LINES` and the last error are kept. Beyond
    /// `MAX_LOG_LINES` this fails, which stops the call.
    pub fn log(&mut self, level: tracing::Level, message: &str) -> wasmtime::Result<()> {
        self.lines_logged += 1;
        if self.lines_logged > MAX_LOG_LINES {
            return Err(Fault::OverLimit(format!("it logged more than {MAX_LOG_LINES} lines in one call")).into());
        }
        let line = keep_start(message, LOG_LINE_BYTES);
        if level == tracing::Level::ERROR {
            self.last_error = Some(line.clone());
        }
        if self.usage.log.len() < KEPT_LOG_LINES {
            self.usage.log.push((level, line));
        }
        Ok(())
    }

    /// Notes what a policy says that it has read. One that declares twice is taken to have read everything.
    pub fn declare_reads(&mut self, pointers: Vec<String>) {
        self.reads = match self.reads {
            None => Some(pointers),
            Some(_) => Some(vec![EVERYTHING.to_owned()]),
        };
    }

    /// Joins a policy's answer with the JSON Pointers that it has declared as read. With those, the answer can be
    /// reused for a subject that has the same values there.
    pub fn answer<T>(&mut self, value: T) -> Answer<T> {
        let reads = self.take_reusable_reads();
        Answer { value, reads }
    }

    /// Takes the declared pointers. Returns `None`, so that the answer is not reused, if the policy has made no
    /// declaration, has logged, or has declared a pointer that is too long.
    fn take_reusable_reads(&mut self) -> Option<BTreeSet<String>> {
        let reads = self.reads.take()?;
        // A reused answer comes with no call, so the lines that the policy logs would be missing.
        let has_logged = self.lines_logged > 0;
        if has_logged || reads.iter().any(|pointer| pointer.len() > MAX_POINTER_BYTES) {
            return None;
        }
        Some(reads.into_iter().collect())
    }
}

/// Runs `call` in a fresh store, under `limits`.
pub(crate) fn run<T>(
    engine: &Engine,
    limits: &Limits,
    call: impl FnOnce(&mut Store<Sandbox>) -> wasmtime::Result<T>,
) -> Call<T> {
    let started = Instant::now();
    let mut store = new_store(engine, limits);
    let result = store.set_fuel(limits.fuel).and_then(|()| call(&mut store));

    let fuel_left = store.get_fuel().unwrap_or(0);
    let sandbox = store.into_data();
    let usage = Usage {
        fuel: limits.fuel - fuel_left,
        elapsed: started.elapsed(),
        ..sandbox.usage
    };
    Call {
        result: result.map_err(|error| to_fault(&error, limits, sandbox.last_error)),
        usage,
    }
}

fn new_store(engine: &Engine, limits: &Limits) -> Store<Sandbox> {
    let sandbox = Sandbox {
        memory_limit: limits.memory_bytes,
        ..Sandbox::default()
    };
    let mut store = Store::new(engine, sandbox);
    store.limiter(|sandbox| sandbox);
    let ticks = limits.timeout.div_duration_f64(TICK).ceil() as u64;
    // The next tick may be due at once, so it does not count.
    store.set_epoch_deadline(ticks + 1);
    store.set_hostcall_fuel(limits.plan_bytes.saturating_add(COPY_MARGIN_BYTES));
    store
}

/// Makes a fault of an error that a guest has returned.
pub(crate) fn reported(message: String) -> Fault {
    Fault::Reported(keep_end(&message, MESSAGE_BYTES / 2))
}

/// Says why a call failed, in the terms of the guest's limits where it met one. A crash is described by `last_error`,
/// the last line that the guest logged as an error, if there is one.
fn to_fault(error: &wasmtime::Error, limits: &Limits, last_error: Option<String>) -> Fault {
    if let Some(fault) = error.downcast_ref::<Fault>() {
        return fault.clone();
    }
    let cause = error.root_cause().to_string();
    match error.downcast_ref::<Trap>() {
        Some(Trap::OutOfFuel) => Fault::OverLimit(format!("it used all its fuel (limits.fuel is {})", limits.fuel)),
        Some(Trap::Interrupt) => {
            let millis = limits.timeout.as_millis();
            Fault::OverLimit(format!("it ran out of time (limits.timeoutMilliseconds is {millis})"))
        }
        Some(Trap::StackOverflow) => Fault::OverLimit("it overflowed its stack".to_owned()),
        // Too much was to be copied out of the guest. wasmtime gives this error no public type.
        None if cause.contains("hostcall") => limits.answer_too_large(),
        _ => Fault::Crashed(last_error.unwrap_or_else(|| keep_start(&cause, LOG_LINE_BYTES))),
    }
}

impl ResourceLimiter for Sandbox {
    /// Counts the growth against the limit, which is on all memories together. Going over it ends the call with a
    /// fault. Memories never shrink, so the peak is also the present total.
    fn memory_growing(&mut self, current: usize, desired: usize, _maximum: Option<usize>) -> wasmtime::Result<bool> {
        let growth = desired.saturating_sub(current);
        let total = self.usage.peak_memory_bytes.saturating_add(growth);
        if total > self.memory_limit {
            let limit = self.memory_limit;
            return Err(Fault::OverLimit(format!("it ran out of memory (limits.memory is {limit})")).into());
        }
        self.usage.peak_memory_bytes = total;
        Ok(true)
    }

    fn table_growing(&mut self, _current: usize, desired: usize, _maximum: Option<usize>) -> wasmtime::Result<bool> {
        Ok(desired <= TABLE_ELEMENTS)
    }

    fn instances(&self) -> usize {
        CORE_INSTANCES as usize
    }

    fn tables(&self) -> usize {
        TABLES as usize
    }

    fn memories(&self) -> usize {
        MEMORIES as usize
    }
}
