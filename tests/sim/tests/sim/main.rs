//! Runs the real operator and the real compiled guests against a model of the API server, the kubelet and Ray, on a
//! virtual clock, while things go wrong as a seed dictates.
//!
//! `SEEDS=100000` runs more of them, `FIRST_SEED` resumes such a run, and `SEED=7` replays one and prints its trace.
//! `TRACES=folder` saves each seed's trace there, to compare before and after a change that should alter nothing.
#![allow(clippy::unwrap_used, reason = "a helper's panic fails its test")]

mod activity;
mod auth;
mod blocked;
mod call_stories;
mod cluster_stories;
mod connection;
mod cron;
mod drain;
mod endings;
mod endpoint;
mod gate_stories;
mod history;
mod invariants;
mod kubelet;
mod logs;
mod lookup_stories;
mod lost_logs;
mod managed_fields;
mod mishaps;
mod notices;
mod old_ray;
mod policies;
mod policy_stories;
mod pool_fairness_stories;
mod pool_inputs;
mod pool_room;
mod pool_stories;
mod pools;
mod ray;
mod respelling_stories;
mod rules;
mod run;
mod safeguard_stories;
mod scenario;
mod serve;
mod server;
mod service_stories;
mod services;
mod stories;
mod tenant_stories;
mod tenants;
mod uploaded_guests;
mod world;

use std::sync::atomic::{AtomicU64, Ordering};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A long run goes on past a failure, since the next may have another cause.
const MOST_FAILURES: u64 = 10;

fn number(variable: &str) -> Option<u64> {
    std::env::var(variable).ok().map(|text| text.parse().unwrap())
}

#[test]
fn no_seed_breaks_a_promise() {
    if let Some(seed) = number("SEED") {
        let outcome = run::seed(seed);
        println!("{}", outcome.trace.join("\n"));
        return assert_eq!(outcome.violation, None);
    }
    let (next, end) = (
        AtomicU64::new(number("FIRST_SEED").unwrap_or(0)),
        number("SEEDS").unwrap_or(2300),
    );
    let traces = std::env::var_os("TRACES").map(std::path::PathBuf::from);
    traces
        .iter()
        .for_each(|folder| std::fs::create_dir_all(folder).unwrap());
    let failures = AtomicU64::new(0);
    let work = || {
        let seeds = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        for seed in seeds.take_while(|seed| *seed < end && failures.load(Ordering::Relaxed) < MOST_FAILURES) {
            let run::Outcome { trace, violation } = run::seed(seed);
            if let Some(folder) = &traces {
                std::fs::write(folder.join(seed.to_string()), trace.join("\n")).unwrap();
            }
            let Some(violation) = violation else { continue };
            if failures.fetch_add(1, Ordering::Relaxed) == 0 {
                println!("{}", trace.join("\n"));
            }
            println!("SEED={seed}: {violation}");
        }
    };
    std::thread::scope(|scope| {
        (0..std::thread::available_parallelism().unwrap().get()).for_each(|_| _ = scope.spawn(work))
    });
    assert_eq!(failures.into_inner(), 0, "seeds broke a promise; SEED=N replays one");
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 0..10 {
        assert_eq!(run::seed(seed).trace, run::seed(seed).trace);
    }
}
