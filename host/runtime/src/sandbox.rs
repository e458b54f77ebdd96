//! One call's store: the limits on it, and what it used.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use rayprism_api::guest::Fault;
use rayprism_api::policy::Answer;
use rayprism_api::text::{MESSAGE_BYTES, keep_end, keep_start};
use wasmtime::{Engine, ResourceLimiter, Store, Trap};

use crate::Limits;

/// The precision of a call's time limit.
pub(crate) const TICK: Duration = Duration::from_millis(100);

// What one call may instantiate. A Python guest, the largest that we know, needs about half of each.
pub(crate) const CORE_INSTANCES: u32 = 64;
pub(crate) const MEMORIES: u32 = 2;
pub(crate) const TABLES: u32 = 8;
pub(crate) const TABLE_ELEMENTS: usize = 50_000;

/// Room for a label's or an annotation's key.
const POINTER_BYTES: usize = 512;

const LOG_LINES: usize = 32;
const LOG_LINE_BYTES: usize = 2048;
/// A guest that logs this often is not just talkative.
const LOG_FLOOD: usize = 1000;

/// A call's outcome, with what it cost.
#[derive(Debug)]
pub struct Call<T> {
    pub result: Result<T, Fault>,
    pub usage: Usage,
}

/// Told of each call to a revision, by its name, and of the fault if there is one.
pub type Observer = dyn Fn(&str, Option<&Fault>, &Usage) + Send + Sync;

impl<T> Call<T> {
    pub(crate) fn observed(self, revision: &str, observer: Option<&Observer>) -> Result<T, Fault> {
        observer.inspect(|tell| tell(revision, self.result.as_ref().err(), &self.usage));
        self.result
    }
}

#[derive(Clone, Debug, Default)]
pub struct Usage {
    pub fuel: u64,
    pub peak_memory_bytes: usize,
    pub elapsed: Duration,
    /// The first lines that the guest logged.
    pub log: Vec<(tracing::Level, String)>,
}

pub(crate) struct Sandbox {
    memory_limit: usize,
    usage: Usage,
    lines_logged: usize,
    last_error: Option<String>,
    /// What a policy has declared.
    pub reads: Option<Vec<String>>,
}

impl Sandbox {
    /// The answer of a guest that has logged stands for no other call's, whose lines would be missing.
    pub fn answer<T>(&mut self, value: T) -> Answer<T> {
        let is_bounded = |reads: &Vec<String>| reads.iter().all(|pointer| pointer.len() <= POINTER_BYTES);
        let reads = self
            .reads
            .take()
            .filter(|reads| self.lines_logged == 0 && is_bounded(reads));
        Answer {
            value,
            reads: reads.map(BTreeSet::from_iter),
        }
    }

    pub fn log(&mut self, level: tracing::Level, message: &str) -> wasmtime::Result<()> {
        self.lines_logged += 1;
        if self.lines_logged > LOG_FLOOD {
            return Err(Fault::OverLimit(format!("it logged more than {LOG_FLOOD} lines in one call")).into());
        }
        let line = keep_start(message, LOG_LINE_BYTES);
        if level == tracing::Level::ERROR {
            self.last_error = Some(line.clone());
        }
        if self.usage.log.len() < LOG_LINES {
            self.usage.log.push((level, line));
        }
        Ok(())
    }
}

pub(crate) fn run<T>(
    engine: &Engine,
    limits: &Limits,
    call: impl FnOnce(&mut Store<Sandbox>) -> wasmtime::Result<T>,
) -> Call<T> {
    let started = Instant::now();
    let sandbox = Sandbox {
        memory_limit: limits.memory_bytes,
        usage: Usage::default(),
        lines_logged: 0,
        last_error: None,
        reads: None,
    };
    let mut store = Store::new(engine, sandbox);
    store.limiter(|sandbox| sandbox);
    // The next tick may be due at once, hence one more.
    store.set_epoch_deadline(limits.timeout.div_duration_f64(TICK).ceil() as u64 + 1);
    // Bounds what is copied out of the guest. The plan check measures the plan exactly.
    store.set_hostcall_fuel(limits.plan_bytes.saturating_add(1 << 20));

    let result = store.set_fuel(limits.fuel).and_then(|()| call(&mut store));
    let fuel = limits.fuel - store.get_fuel().unwrap_or(0);
    let Sandbox { usage, last_error, .. } = store.into_data();
    let usage = Usage {
        fuel,
        elapsed: started.elapsed(),
        ..usage
    };
    Call {
        result: result.map_err(|error| explain(&error, limits, last_error)),
        usage,
    }
}

/// For an error that a guest has returned.
pub(crate) fn reported(message: String) -> Fault {
    Fault::Reported(keep_end(&message, MESSAGE_BYTES / 2))
}

fn explain(error: &wasmtime::Error, limits: &Limits, last_error: Option<String>) -> Fault {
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
        // wasmtime gives this error no public type.
        None if cause.contains("hostcall") => crate::check::too_large(limits),
        _ => Fault::Crashed(last_error.unwrap_or_else(|| keep_start(&cause, LOG_LINE_BYTES))),
    }
}

impl ResourceLimiter for Sandbox {
    /// The limit is on all memories together.
    fn memory_growing(&mut self, current: usize, desired: usize, _maximum: Option<usize>) -> wasmtime::Result<bool> {
        let total = self
            .usage
            .peak_memory_bytes
            .saturating_add(desired.saturating_sub(current));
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
