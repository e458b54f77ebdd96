//! One operator process's connection to the world, and all that can go wrong with it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use futures::StreamExt;
use futures::stream::BoxStream;
use rayprism_api::json::Json;
use rayprism_api::keys;
use rayprism_api::object::{Kind, Meta, Object, ObjectRef};
use rayprism_api::supervision::CallAnswer;
use rayprism_core::Dashboard;
use rayprism_operator::calls;
use rayprism_operator::kube::{Api, ApiError, Patch, Result, Scope, Unusable, WatchEvent};
use rayprism_operator::ray::{Chunks, Reply, Request, Transport};
use serde_json::Value;
use tokio::sync::{Notify, mpsc};
use tokio::time::{Instant, sleep, sleep_until};

use crate::managed_fields::{self, OPERATOR};
use crate::serve::PROXY_PATH;
use crate::world::{Shared, World};

const LATENCY: Duration = Duration::from_millis(40);

pub struct Watcher {
    scope: Scope,
    events: mpsc::UnboundedSender<(Instant, WatchEvent)>,
}

fn as_watched(kind: &Kind, object: &Value) -> Object {
    Object::parse(kind.clone(), Json::of(object).text()).unwrap()
}

fn is_in(scope: &Scope, object: &Value) -> bool {
    let mut metadata: Meta = serde_json::from_value(object["metadata"].clone()).unwrap();
    // The client leaves the namespace out for a cluster-scoped kind.
    if metadata.namespace.is_empty() {
        metadata.namespace = scope.namespace.clone().unwrap_or_default();
    }
    scope.contains(&metadata)
}

impl World {
    /// To a watch, an object that leaves its selector is deleted.
    pub fn broadcast(&mut self, kind: &Kind, old: Option<&Value>, object: &Value, is_gone: bool) {
        let due = Instant::now() + self.up_to(self.lag.get(kind).copied().unwrap_or(LATENCY));
        let relabelled = old.filter(|old| old["metadata"]["labels"] != object["metadata"]["labels"]);
        self.watchers.retain(|Watcher { scope, events }| {
            let event = match scope.kind == *kind {
                true if is_in(scope, object) && !is_gone => WatchEvent::Present,
                true if is_in(scope, relabelled.unwrap_or(object)) => WatchEvent::Deleted,
                _ => return true,
            };
            events.send((due, event(as_watched(kind, object)))).is_ok()
        });
    }

    /// Counts the open watches that cover an object.
    pub fn watches_showing(&self, target: &ObjectRef) -> usize {
        let object = self.get(target).unwrap();
        let open = self.watchers.iter().filter(|watcher| !watcher.events.is_closed());
        open.filter(|watcher| watcher.scope.kind == target.kind && is_in(&watcher.scope, &object))
            .count()
    }

    /// A real watch would run out first, but the operator loses no event by that, and so cannot tell the difference.
    pub fn end_forbidden_watches(&mut self) {
        let mut watchers = std::mem::take(&mut self.watchers);
        watchers.retain(|watcher| self.authorize_watch(&watcher.scope).is_ok());
        self.watchers = watchers;
    }

    /// Decides whether one of the operator's requests may go ahead.
    fn allow(&self, verb: &str, target: &ObjectRef) -> Result<()> {
        self.authorize(verb, target)?;
        self.admit(verb, target)
    }

    fn list_and_watch(
        &mut self,
        scope: &Scope,
    ) -> (VecDeque<WatchEvent>, mpsc::UnboundedReceiver<(Instant, WatchEvent)>) {
        let (events, receiver) = mpsc::unbounded_channel();
        self.watchers.push(Watcher {
            scope: scope.clone(),
            events,
        });
        let listed = self
            .all(&scope.kind)
            .into_iter()
            .filter(|(_, object)| is_in(scope, object));
        let listed = listed.map(|(_, object)| WatchEvent::Present(as_watched(&scope.kind, &object)));
        (
            [WatchEvent::ListStart]
                .into_iter()
                .chain(listed)
                .chain([WatchEvent::ListEnd])
                .collect(),
            receiver,
        )
    }
}

#[derive(Clone)]
pub struct Connection {
    pub world: Shared,
    identity: String,
    pub is_dead: Arc<AtomicBool>,
    /// Rung by a crash, and by SIGTERM.
    pub stop: Arc<Notify>,
}

#[derive(Clone, Copy, Debug)]
enum Fault {
    CrashBefore,
    CrashAfter,
    ReplyLost,
    ReplyLate,
    Error(u16),
}

impl Connection {
    pub fn new(world: &Shared, identity: &str) -> Arc<Self> {
        let (identity, stop) = (identity.to_owned(), Arc::new(Notify::new()));
        world.lock().stop_signals.insert(identity.clone(), stop.clone());
        Arc::new(Self {
            world: world.clone(),
            identity,
            is_dead: Arc::default(),
            stop,
        })
    }

    async fn crash<T>(&self) -> T {
        self.is_dead.store(true, Ordering::Relaxed);
        self.stop.notify_one();
        std::future::pending().await
    }

    async fn travel(&self) {
        let delay = self.world.lock().up_to(LATENCY);
        sleep(delay).await;
        if self.is_dead.load(Ordering::Relaxed) {
            std::future::pending().await
        }
    }

    /// Replicas ask for the Lease all the time, so these requests meet a tenth of the faults, and stay out of the
    /// trace.
    async fn lease_request(&self, serve: impl FnOnce(&mut World) -> Result<Arc<Value>>) -> Result<Json> {
        self.travel().await;
        let world = &mut *self.world.lock();
        let (leader, served) = (world.leader(), serve(world));
        if world.leader() != leader {
            world.note(format!("the leader is {:?}", world.leader()));
        }
        match world.chance(world.fault_rate / 10.0) {
            true => Err(ApiError::no_answer("injected")),
            false => served.map(|lease| Json::of(&lease)),
        }
    }

    /// `what` is for the trace, which has every write, and every request that meets a fault.
    async fn request<T>(&self, what: String, is_write: bool, serve: impl FnOnce(&mut World) -> Result<T>) -> Result<T> {
        use Fault::*;
        self.travel().await;
        let (fault, served) = {
            let world = &mut *self.world.lock();
            let faults = [
                CrashBefore,
                CrashAfter,
                ReplyLost,
                ReplyLost,
                ReplyLate,
                Error(429),
                Error(500),
                Error(409),
            ];
            let fault = world
                .chance(world.fault_rate)
                .then(|| world.random.choice(faults).unwrap());
            let mut fault = fault.or(world.is_congested.then_some(ReplyLate));
            if is_write && let Some(writes) = world.writes_until_crash.take() {
                if writes > 1 {
                    world.writes_until_crash = Some(writes - 1);
                } else {
                    fault = Some(CrashAfter);
                }
            }
            let served = match fault {
                Some(Error(code)) => Err(ApiError {
                    code,
                    message: "injected".to_owned(),
                }),
                Some(CrashBefore) => Err(ApiError::no_answer("never sent")),
                _ => serve(world),
            };
            world.operator_writes += u64::from(is_write);
            let may_write = !world.has_standby || world.leader().as_ref() == Some(&self.identity);
            world.require(
                !is_write || may_write,
                format_args!("{} wrote without the Lease", self.identity),
            );
            if is_write || fault.is_some() {
                let code = served
                    .as_ref()
                    .err()
                    .map(|error| format!(" -> {}", error.code))
                    .unwrap_or_default();
                world.note(format_args!(
                    "operator: {what}{code}{}",
                    fault.map(|it| format!("  [{it:?}]")).unwrap_or_default()
                ));
            }
            (fault, served)
        };
        match fault {
            Some(CrashBefore | CrashAfter) => return self.crash().await,
            Some(ReplyLost) => return Err(ApiError::no_answer("injected")),
            Some(ReplyLate) => sleep(Duration::from_secs(2)).await,
            _ => self.travel().await,
        }
        served
    }
}

#[async_trait]
impl Api for Connection {
    async fn get(&self, target: &ObjectRef) -> Result<Json> {
        if target.kind == Kind::LEASE {
            return self.lease_request(|world| world.get(target)).await;
        }
        let serve = |world: &mut World| world.allow("get", target).and_then(|()| world.get(target));
        self.request(format!("get {target}"), false, serve)
            .await
            .map(|object| Json::of(&object))
    }

    async fn create(&self, target: &ObjectRef, object: &Value) -> Result<Json> {
        let cursed = self.world.lock().cursed;
        if target.kind == Kind::EVENT {
            let world = &mut *self.world.lock();
            world.operator_writes += 1;
            world.note(format_args!(
                "event: {} {}: {}",
                object["regarding"]["name"], object["reason"], object["note"]
            ));
            world.events.push(object.clone());
            return Ok(Json::default());
        } else if target.kind == Kind::LEASE {
            return self.lease_request(|world| world.create(target, object.clone())).await;
        }
        assert!(
            !cursed.is_some_and(|prefix| target.name.starts_with(prefix)),
            "an injected panic"
        );
        self.request(format!("create {target}"), true, |world| {
            world.allow("create", target)?;
            world
                .create(target, managed_fields::created(object.clone()))
                .map(|it| Json::of(&it))
        })
        .await
    }

    async fn patch(&self, target: &ObjectRef, how: Patch, patch: &Value) -> Result<Json> {
        if target.kind == Kind::LEASE {
            return self.lease_request(|world| world.patch(target, how, patch)).await;
        }
        let status = &patch[1]["value"];
        let shown =
            ["jobDeploymentStatus", "jobStatus", "state", "reason", "message"].map(|field| status[field].as_str());
        let what = match how {
            Patch::Status => {
                format!(
                    "status of {target}: {}",
                    shown.into_iter().flatten().collect::<Vec<_>>().join(" ")
                )
            }
            _ => format!("patch {target}"),
        };
        self.request(what, true, |world| {
            // A refusal is remembered in an annotation.
            let is_permanent =
                patch["metadata"]["annotations"].get(keys::REFUSED_BY).is_some() && patch.get("spec").is_none();
            let is_its_own = how == Patch::Status || is_permanent || crate::auth::only_records_choice(patch);
            world.check_operator_may_write(target, is_its_own);
            world.allow(if how == Patch::Status { "status" } else { "patch" }, target)?;
            world
                .patch_as(OPERATOR, target, how, patch)
                .map(|object| Json::of(&object))
        })
        .await
    }

    async fn delete(&self, target: &ObjectRef, uid: &str, foreground: bool) -> Result<()> {
        self.request(format!("delete {target}"), true, |world| {
            let victim = world.get(target)?;
            world.allow("delete", target)?;
            world
                .delete(target, uid, foreground)
                .inspect(|()| world.check_operator_deleted(target, &victim))
        })
        .await
    }

    async fn delete_unchanged(&self, target: &ObjectRef, version: &str) -> Result<()> {
        self.request(format!("delete {target} if unchanged"), true, |world| {
            let victim = world.get(target)?;
            world.allow("delete", target)?;
            if victim["metadata"]["resourceVersion"] != version {
                return Err(ApiError {
                    code: 409,
                    message: "the object has been modified".to_owned(),
                });
            }
            world
                .delete(target, "", false)
                .inspect(|()| world.check_operator_deleted(target, &victim))
        })
        .await
    }

    async fn stream_log(&self, pod: &ObjectRef, _container: &str) -> Result<BoxStream<'static, Result<bytes::Bytes>>> {
        let printed = self
            .request(format!("log of {pod}"), false, |world| world.container_log(pod))
            .await?;
        Ok(futures::stream::iter([Ok(printed)]).boxed())
    }

    fn watch(&self, scope: &Scope) -> BoxStream<'static, Result<WatchEvent>> {
        let watch_again = {
            let connection = self.clone();
            let scope = scope.clone();
            move |()| connection.watch(&scope)
        };
        let authorized = self.world.lock().authorize_watch(scope);
        let admitted = authorized.and_then(|()| self.world.lock().admit("list", &scope.kind.named("", "")));
        if let Err(error) = admitted {
            // This is how long the real client waits after its first few failures.
            let later = futures::stream::once(sleep(Duration::from_secs(5))).flat_map(watch_again);
            return futures::stream::iter([Ok(WatchEvent::ListStart), Err(error)])
                .chain(later)
                .boxed();
        }
        let first = self.world.lock().list_and_watch(scope);
        let stream = futures::stream::unfold(
            (self.world.clone(), scope.clone(), first),
            |(world, scope, (mut listed, mut events))| async {
                while listed.is_empty() {
                    let (due, event) = events.recv().await?;
                    sleep_until(due).await;
                    let mut world = world.lock();
                    // A watch that breaks is listed again, and never tells of what happened in between.
                    let rate = world.fault_rate;
                    if world.chance(rate) || world.is_congested {
                        world.authorize_watch(&scope).ok()?;
                        (listed, events) = world.list_and_watch(&scope);
                    } else {
                        listed.push_back(event);
                    }
                }
                Some((Ok(listed.pop_front()?), (world, scope, (listed, events))))
            },
        );
        // It ends only when the right to watch is lost.
        stream.chain(futures::stream::iter([()]).flat_map(watch_again)).boxed()
    }
}

#[async_trait]
impl calls::Transport for Connection {
    async fn send(&self, request: calls::Request) -> Result<CallAnswer, Unusable> {
        let what = format!("{} {}", request.method, request.url);
        match self
            .request(what, true, |world| Ok(world.endpoint.serve(request)))
            .await
        {
            Ok(Some(answer)) => Ok(answer?),
            Ok(None) => std::future::pending().await,
            Err(error) => Err(error.message.into()),
        }
    }
}

#[async_trait]
impl Transport for Connection {
    async fn length(&self, to: &Dashboard, request: Request<'_>) -> Result<u64, Unusable> {
        let what = format!("{} {} on {}", request.method, request.path, to.pod);
        let asked = self.request(what, false, |world| Ok(world.log_size(to, &request)));
        Ok(asked.await.map_err(|error| error.message)??)
    }

    async fn stream(&self, to: &Dashboard, request: Request<'_>) -> Result<(u16, Chunks), Unusable> {
        let is_whole = crate::logs::last_lines_asked(&request).is_none();
        let Reply { status, body } = self.send(to, request).await?;
        Ok((status, self.world.lock().logs.deliver(to, is_whole, body)))
    }

    async fn send(&self, to: &Dashboard, request: Request<'_>) -> Result<Reply, Unusable> {
        let (what, is_write) = (
            format!("{} {} on {}", request.method, request.path, to.pod),
            request.method != "GET",
        );
        // A proxy that the operator cannot reach is rightly taken for one that users cannot, so only a mishap does
        // that.
        if request.path == PROXY_PATH {
            self.travel().await;
            let reply = self.world.lock().serve_dashboard(to, &request);
            return Ok(reply.unwrap_or(Err("no answer".to_owned()))?);
        }
        match self
            .request(what, is_write, |world| Ok(world.serve_dashboard(to, &request)))
            .await
        {
            Ok(Some(reply)) => Ok(reply?),
            Ok(None) => std::future::pending().await,
            Err(error) => {
                self.world.lock().unanswered.insert(to.pod.clone(), Instant::now());
                Err(error.message.into())
            }
        }
    }
}
