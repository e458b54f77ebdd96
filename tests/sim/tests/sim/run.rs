//! One seed, from start to finish.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use rayprism_api::object::{Kind, ObjectRef};
use rayprism_core::{Config, Gates};
use rayprism_operator::guests::{Component, DefaultMode, Loader, blob};
use rayprism_operator::{Dependencies, Operator, Options};
use rayprism_runtime::harness::workspace_component;
use rayprism_runtime::{Compiler, Limits, LoadError, Module, PolicyModule, Role, Runtime, builtin};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::connection::Connection;
use crate::world::{NAMESPACE, Shared, World, is_final};

pub const FAULTY_SECONDS: u64 = 60;
/// Enough for three attempts that each wait out a timeout.
const LONGEST_RECOVERY_SECONDS: u64 = 1200;
/// Enough to give up on a cluster that stays unready, and to start another.
const POOL_RECOVERY_SECONDS: u64 = 450;

pub const OPERATOR_NAMESPACE: &str = "operator";
pub const STANDBY: &str = "second";
/// The examples, which use only what anyone's guest can: one plans a Job before its cluster, and one after its end.
pub const THIRD_PARTY_MODES: [&str; 2] = ["StagedMode", "ArchiveMode"];
/// How long refusals and stuck Pods outlast the other faults: enough for a leader's Lease to expire, and then some.
const BLOCKED_SECONDS: u64 = 70;

/// The built-in modes, and then the others.
static MODES: LazyLock<Vec<DefaultMode>> = LazyLock::new(|| {
    let runtime = Runtime::new().unwrap();
    let load = |name: &str, component: Bytes| {
        let module = Arc::new(
            runtime
                .load(&component, &Limits::default(), &Compiler::InProcess)
                .unwrap(),
        );
        DefaultMode {
            name: name.to_owned(),
            module,
            component: Component {
                bytes: component,
                signature: None,
            },
        }
    };
    let read = |name: &str| std::fs::read(workspace_component(&name.to_lowercase().replace("mode", "-mode"))).unwrap();
    let built_in = builtin::MODES
        .iter()
        .map(|(name, component)| load(name, Bytes::from_static(component)));
    built_in
        .chain(THIRD_PARTY_MODES.map(|name| load(name, read(name).into())))
        .collect()
});

/// The built-in policies, and then the one that misbehaves on request.
pub static POLICIES: LazyLock<Vec<(Vec<u8>, Arc<PolicyModule>)>> = LazyLock::new(|| {
    let (runtime, rogue) = (
        Runtime::new().unwrap(),
        std::fs::read(workspace_component("rogue-policy")).unwrap(),
    );
    let load = |component: Vec<u8>| {
        let module = runtime
            .load_policy(&component, &Limits::default(), &Compiler::InProcess)
            .unwrap();
        (component, Arc::new(module))
    };
    builtin::POLICIES
        .iter()
        .map(|(_, component)| component.to_vec())
        .chain([rogue])
        .map(load)
        .collect()
});

/// The default modes as an operator saves them, which takes longer than the rest of a seed.
pub static SAVED_MODES: LazyLock<ConfigMaps> = LazyLock::new(|| config_maps_after(|_| {}));

/// The same for an operator that watches two namespaces.
pub static SAVED_SCOPED_MODES: LazyLock<ConfigMaps> = LazyLock::new(|| config_maps_after(World::watch_two_namespaces));

/// The same for each of the other modes, with its upload.
pub static UPLOADS: LazyLock<BTreeMap<&str, ConfigMaps>> = LazyLock::new(|| {
    let upload = |mode: &'static DefaultMode| {
        let first = Kind::CONFIG_MAP.named(OPERATOR_NAMESPACE, &mode.name.to_lowercase());
        let mut config_maps = config_maps_after(|world| {
            blob::split(&first, &Role::Mode.file_name(), &mode.component.bytes, None)
                .into_iter()
                .for_each(|(part, body)| _ = world.create(&part, body));
            world.install(&mode.name);
        });
        config_maps.retain(|target, _| !SAVED_MODES.contains_key(target));
        (mode.name.as_str(), config_maps)
    };
    MODES[builtin::MODES.len()..].iter().map(upload).collect()
});

/// The same for the policies of a seed.
pub static SAVED_POLICIES: LazyLock<ConfigMaps> = LazyLock::new(|| config_maps_after(World::install_policies));

type ConfigMaps = BTreeMap<ObjectRef, Arc<Value>>;

fn config_maps_after(set_up: impl FnOnce(&mut World)) -> ConfigMaps {
    let world = in_virtual_time(0, async |world| {
        set_up(&mut world.lock());
        pass_time(world, 5, |_| false).await
    });
    world.lock().all(&Kind::CONFIG_MAP).into_iter().collect()
}

struct Precompiled(Shared);

impl Precompiled {
    async fn take_time(&self, limits: Limits) -> Result<(), LoadError> {
        sleep(Duration::from_millis(500)).await;
        if self.0.lock().is_compiler_starved {
            return Err(LoadError::TooSlow(limits.compile_timeout.as_secs()));
        }
        Ok(())
    }
}

#[async_trait]
impl Loader for Precompiled {
    async fn load(&self, component: Bytes, limits: Limits) -> Result<Arc<Module>, LoadError> {
        self.take_time(limits).await?;
        MODES
            .iter()
            .find(|mode| mode.component.bytes == component)
            .map(|mode| mode.module.clone())
            .map_or_else(|| crate::uploaded_guests::mode(&component), Ok)
    }

    async fn load_policy(&self, component: Bytes, limits: Limits) -> Result<Arc<PolicyModule>, LoadError> {
        self.take_time(limits).await?;
        POLICIES
            .iter()
            .find(|(known, _)| *known == component)
            .map(|(_, module)| module.clone())
            .map_or_else(|| crate::uploaded_guests::policy(&component), Ok)
    }
}

pub struct Outcome {
    pub trace: Vec<String>,
    pub violation: Option<String>,
}

/// Runs `story` in a world that has nothing yet but an operator.
pub fn tell(seed: u64, story: impl AsyncFnOnce(&Shared)) -> Outcome {
    let saved_modes = SAVED_MODES.clone();
    // Each needs a runtime of its own, which cannot start inside the story's.
    LazyLock::force(&UPLOADS);
    LazyLock::force(&SAVED_POLICIES);
    LazyLock::force(&SAVED_SCOPED_MODES);
    let world = in_virtual_time(seed, async |world| {
        world.lock().objects = saved_modes;
        world.lock().version += 1000;
        world
            .lock()
            .create(&Kind::NAMESPACE.named("", NAMESPACE), json!({"metadata": {}}))
            .unwrap();
        story(world).await;
    });
    let world = &mut *world.lock();
    Outcome {
        trace: std::mem::take(&mut world.trace),
        violation: world.violation.take(),
    }
}

/// One seed in eight has a RayService and a RayCronJob, and the others have jobs.
pub fn seed(seed: u64) -> Outcome {
    if seed % 8 == 7 {
        return tell(seed, crate::services::run);
    }
    tell(seed, async |world| {
        world.lock().set_up();
        if world.lock().has_standby {
            tokio::spawn(keep_operator_running(world.clone(), STANDBY));
        }
        // Most often there is time for the pool to fill, and otherwise its first clusters race with the jobs.
        let filling = world.lock().random.choice([0, 20, 20, 20]).unwrap();
        pass_time(world, filling, |world| !world.has_pool).await;
        world.lock().create_missing_jobs();
        let mishap_rate = world.lock().random.choice([0.0, 0.03, 0.1]).unwrap();
        pass_time(world, FAULTY_SECONDS, |world| {
            world
                .chance(mishap_rate)
                .then(|| world.cause_mishap())
                .is_some_and(|_| false)
        })
        .await;
        if world.lock().chance(0.08) {
            return crate::tenants::delete_the_jobs_namespace(world).await;
        }

        world.lock().fault_rate = 0.0;
        world.lock().note("the faults stop");
        let jobs = world.lock().all(&Kind::RAY_JOB);
        pass_time(world, BLOCKED_SECONDS, |world| {
            jobs.iter()
                .all(|(job, _)| world.get(job).map_or(true, |it| is_final(&it)))
        })
        .await;
        world.lock().check_blocked_jobs_say_why(&jobs);

        world.lock().calm_down();
        pass_time(world, LONGEST_RECOVERY_SECONDS, |world| {
            world.all(&Kind::RAY_JOB).iter().all(|(_, job)| is_final(job))
        })
        .await;
        pass_time(world, 150, |_| false).await;
        pass_time(world, POOL_RECOVERY_SECONDS, |world| {
            !world.has_pool || world.is_pool_full()
        })
        .await;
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
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()
        .unwrap();
    runtime.block_on(async {
        let world = Shared::new(World::new(seed).into());
        tokio::spawn(keep_operator_running(world.clone(), "first"));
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
            world.empty_deleted_namespaces();
            world.collect_garbage();
            world.run_jobs();
            world.run_pods();
            world.run_network();
            world.run_clients();
            world.act_as_interactive_users();
            world.finish_replacing_policies();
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

/// The standby stays away once all is calm, where it would only cost time.
async fn keep_operator_running(world: Shared, replica: &str) {
    for start in (0..).take_while(|_| replica != STANDBY || !world.lock().is_calm) {
        let connection = Connection::new(&world, replica);
        let clock = world.lock().clock();
        let namespaces = world.lock().watched.clone();
        let log_store = world.lock().logs.store.clone();
        let options = Options {
            config: Config {
                gates: Gates {
                    cron_jobs: true,
                    ..Config::default().gates
                },
                ..Config::default()
            },
            namespaces,
            own_namespace: OPERATOR_NAMESPACE.to_owned(),
            lease_namespace: world.lock().has_standby.then(|| OPERATOR_NAMESPACE.to_owned()),
            identity: format!("{replica}.{start}"),
            concurrency: 4,
            default_modes: MODES[..builtin::MODES.len()].to_vec(),
            submission_modes: true,
            policies: true,
            trusted_keys: None,
            kuberay_metrics: false,
            log_store,
        };
        let loader = Arc::new(Precompiled(world.clone()));
        let dependencies = Dependencies {
            api: connection.clone(),
            ray: connection.clone(),
            calls: connection.clone(),
            loader,
            clock,
        };
        let ended = Operator::new(options, dependencies)
            .run(connection.stop.notified())
            .await;
        connection.is_dead.store(true, Ordering::Relaxed);
        let downtime = {
            let world = &mut *world.lock();
            world.note(format_args!("{replica} has stopped: {ended:?}"));
            let longest = world.random.choice([1, 1, 1, 20]).unwrap();
            world.up_to(Duration::from_secs(longest))
        };
        sleep(downtime).await;
        world.lock().note(format_args!("{replica} starts again"));
    }
}
