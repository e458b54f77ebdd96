//! One seed, from start to finish.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use rayprism_api::object::{Kind, ObjectRef};
use rayprism_operator::modes::{DefaultMode, Loader};
use rayprism_operator::{Operator, Options, Surroundings};
use rayprism_runtime::{Compiler, Limits, LoadError, Module, Runtime, builtin};
use serde_json::Value;
use tokio::time::{Instant, sleep};

use crate::connection::Connection;
use crate::world::{Shared, World, is_final};

const FAULTY_SECONDS: u64 = 60;
/// Enough for three attempts that each wait out a timeout.
const LONGEST_RECOVERY_SECONDS: u64 = 1200;

static MODES: LazyLock<Vec<DefaultMode>> = LazyLock::new(|| {
    let runtime = Runtime::new().unwrap();
    let load = |bytes| Arc::new(runtime.load(bytes, &Limits::default(), &Compiler::InProcess).unwrap());
    builtin::ALL
        .iter()
        .map(|(name, bytes)| DefaultMode { name: (*name).into(), module: load(bytes), component: (*bytes).into() })
        .collect()
});

/// The default modes as an operator saves them, which takes longer than the rest of a seed.
static SAVED_MODES: LazyLock<BTreeMap<ObjectRef, Arc<Value>>> = LazyLock::new(|| {
    let saved = in_virtual_time(0, async |world| pass_time(world, 5, |_| false).await);
    let world = saved.lock();
    world.all(&Kind::CONFIG_MAP).into_iter().collect()
});

struct Precompiled;

#[async_trait]
impl Loader for Precompiled {
    async fn load(&self, component: Bytes, _limits: Limits) -> Result<Arc<Module>, LoadError> {
        sleep(Duration::from_millis(500)).await;
        MODES.iter().find(|mode| mode.component == component).map(|mode| mode.module.clone()).ok_or(LoadError::NotWasm)
    }
}

pub struct Outcome {
    pub trace: Vec<String>,
    pub violation: Option<String>,
}

/// Runs `story` in a world that has nothing yet but an operator.
pub fn tell(seed: u64, story: impl AsyncFnOnce(&Shared)) -> Outcome {
    let saved_modes = SAVED_MODES.clone();
    let world = in_virtual_time(seed, async |world| {
        world.lock().objects = saved_modes;
        world.lock().version += 1000;
        story(world).await;
    });
    let world = &mut *world.lock();
    Outcome { trace: std::mem::take(&mut world.trace), violation: world.violation.take() }
}

pub fn seed(seed: u64) -> Outcome {
    tell(seed, async |world| {
        world.lock().set_up();
        let mishap_rate = world.lock().random.choice([0.0, 0.02, 0.06]).unwrap();
        pass_time(world, FAULTY_SECONDS, |world| {
            world.chance(mishap_rate).then(|| world.cause_mishap()).is_some_and(|_| false)
        })
        .await;

        world.lock().calm_down();
        pass_time(world, LONGEST_RECOVERY_SECONDS, |world| {
            world.all(&Kind::RAY_JOB).iter().all(|(_, job)| is_final(job))
        })
        .await;
        pass_time(world, 150, |_| false).await;
        world.lock().check_settled();
        // A name that stays taken is asked for again and again, but only while a job runs.
        let writes = world.lock().operator_writes;
        pass_time(world, 400, |_| false).await;
        let is_quiet = world.lock().operator_writes == writes;
        world.lock().require(is_quiet, "the operator still writes");

        world.lock().delete_everything();
        pass_time(world, 60, |_| false).await;
        world.lock().check_nothing_is_left();
    })
}

fn in_virtual_time(seed: u64, story: impl AsyncFnOnce(&Shared)) -> Shared {
    // The operator's own jitter.
    fastrand::seed(seed);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    runtime.block_on(async {
        let world = Shared::new(World::new(seed).into());
        tokio::spawn(keep_operator_running(world.clone()));
        story(&world).await;
        world
    })
}

/// Runs the rest of Kubernetes for that long, or until `each_step` says to stop, or a promise is broken.
pub async fn pass_time(world: &Shared, seconds: u64, mut each_step: impl FnMut(&mut World) -> bool) {
    let end = Instant::now() + Duration::from_secs(seconds);
    while Instant::now() < end {
        let pause = {
            let world = &mut *world.lock();
            world.collect_garbage();
            world.run_jobs();
            world.run_pods();
            world.act_as_interactive_users();
            if each_step(world) || world.violation.is_some() {
                return;
            }
            // While nothing happens, looking often would only cost time.
            let is_quiet =
                world.started.elapsed().as_secs() > FAULTY_SECONDS && world.last_change.elapsed().as_secs() > 30;
            Duration::from_millis(if is_quiet { 10_000 } else { 400 })
        };
        sleep(pause).await;
    }
}

async fn keep_operator_running(world: Shared) {
    loop {
        let (connection, clock) = (Connection::new(&world), world.lock().clock());
        let options = Options {
            config: Default::default(),
            namespaces: Vec::new(),
            own_namespace: "operator".to_owned(),
            lease_namespace: None,
            identity: "sim".to_owned(),
            concurrency: 4,
            default_modes: MODES.clone(),
            kuberay_metrics: false,
        };
        let surroundings =
            Surroundings { api: connection.clone(), ray: connection.clone(), loader: Arc::new(Precompiled), clock };
        Operator::new(options, surroundings).run(connection.crashed.notified()).await.unwrap();
        let downtime = {
            let world = &mut *world.lock();
            let longest = world.random.choice([1, 1, 1, 20]).unwrap();
            world.up_to(Duration::from_secs(longest))
        };
        sleep(downtime).await;
        world.lock().note("the operator starts again");
    }
}
