//! A seed with a RayService and a RayCronJob: what befalls them, and what is promised of them.

use std::sync::Arc;
use std::time::Duration;

use rayprism_api::keys;
use rayprism_api::object::{Kind, ObjectRef};
use serde_json::{Value, json};

use crate::mishaps::{FORBIDDEN, WEBHOOK_DOWN};
use crate::policies::template;
use crate::run::{SAVED_POLICIES, pass_time};
use crate::serve::{PROBE_PATH, import_path};
use crate::world::{NAMESPACE, Shared, World, is_deleting, label, text, uid};

const FAULTY_SECONDS: u64 = 200;
/// Enough for the longest backoff, a rollback and an upgrade.
const RECOVERY_SECONDS: u64 = 600;
const EDITION: &str = "/headGroupSpec/template/metadata/annotations/edition";

pub fn the_service() -> ObjectRef {
    Kind::RAY_SERVICE.named(NAMESPACE, "web")
}

pub fn serve_config(edition: &str, how: &str) -> String {
    format!("applications: [{{name: app, import_path: '{edition}:{how}'}}]")
}

/// `way` is how its head breaks a policy.
pub fn service_spec(edition: &str, how: &str, way: u8) -> Value {
    let mut head = template(way);
    head["metadata"] = json!({"annotations": {"edition": edition}});
    let workers =
        json!({"groupName": "of-1", "replicas": 1, "minReplicas": 1, "maxReplicas": 1, "template": template(0)});
    let cluster =
        json!({"enableInTreeAutoscaling": true, "headGroupSpec": {"template": head}, "workerGroupSpecs": [workers]});
    json!({"serveConfigV2": serve_config(edition, how), "rayClusterConfig": cluster, "rayClusterDeletionDelaySeconds": 10})
}

pub fn incremental(surge: u8, step: u8) -> Value {
    let options =
        json!({"maxSurgePercent": surge, "stepSizePercent": step, "intervalSeconds": 3, "gatewayClassName": "any"});
    json!({"upgradeStrategy": {"type": "NewClusterWithIncrementalUpgrade", "clusterUpgradeOptions": options}})
}

pub async fn run(world: &Shared) {
    // In the other seeds no Pod is harmed, so no request may fail.
    let is_rough = world.lock().set_up_services();
    let mut has_served = false;
    let mut watch_requests = |world: &mut World| {
        let failure = world.request_failure();
        has_served |= failure.is_none();
        let failure = failure.filter(|_| has_served && !is_rough);
        world.require(
            failure.is_none(),
            format_args!("a request fails: {}", failure.unwrap_or_default()),
        );
    };
    pass_time(world, FAULTY_SECONDS, |world| {
        watch_requests(world);
        world
            .chance(0.02)
            .then(|| world.cause_service_mishap(is_rough))
            .is_some_and(|_| false)
    })
    .await;

    world.lock().calm_services_down();
    pass_time(world, RECOVERY_SECONDS, |world| {
        watch_requests(world);
        world.service_shortfall().is_none()
    })
    .await;
    pass_time(world, 90, |_| false).await;
    {
        let world = &mut *world.lock();
        let shortfall = world.service_shortfall();
        world.require(shortfall.is_none(), shortfall.unwrap_or_default());
        world.check_each_tick_has_run(is_rough);
        _ = world.delete(&crate::cron::the_cron_job(), "", false);
    }
    pass_time(world, 30, |_| false).await;
    let writes = world.lock().operator_writes;
    pass_time(world, 120, |_| false).await;
    let is_quiet = world.lock().operator_writes == writes;
    world.lock().require(is_quiet, "the operator still writes");

    _ = world.lock().delete(&the_service(), "", false);
    pass_time(world, 60, |_| false).await;
    world.lock().check_nothing_is_left();
}

impl World {
    fn set_up_services(&mut self) -> bool {
        self.fault_rate = self.random.choice([0.0, 0.02, 0.1]).unwrap();
        for kind in [
            Kind::RAY_SERVICE,
            Kind::RAY_CRON_JOB,
            Kind::RAY_JOB,
            Kind::RAY_CLUSTER,
            Kind::POD,
            Kind::SERVICE,
            Kind::ENDPOINT_SLICE,
            Kind::HTTP_ROUTE,
        ] {
            let seconds = self.random.choice([0, 0, 1, 5]).unwrap();
            self.lag.insert(kind, Duration::from_secs(seconds));
        }
        if self.chance(0.25) {
            self.objects.extend(SAVED_POLICIES.clone());
            self.install_policies();
        }
        let (mut spec, is_rough) = (service_spec("0", "first", 0), self.random.bool());
        if self.random.bool() {
            let (surge, step) = self.random.choice([(100, 50), (50, 25), (30, 30)]).unwrap();
            json_patch::merge(&mut spec, &incremental(surge, step));
        }
        self.may_cut_requests = is_rough;
        self.longest_answer = Duration::from_secs(self.random.choice([0, 40]).unwrap());
        let mut annotations = json!({});
        if self.chance(0.3) {
            annotations[keys::CONFIG_UPGRADE] = json!("NewCluster");
        }
        if self.random.bool() {
            annotations[keys::PROMOTION_PROBE] = json!(format!("path: {PROBE_PATH}"));
        }
        self.note(format!(
            "fault rate {}, rough: {is_rough}, {} {annotations}",
            self.fault_rate, spec["upgradeStrategy"]
        ));
        let service = json!({"metadata": {"annotations": annotations}, "spec": spec});
        self.create(&the_service(), service).unwrap();
        self.add_cron_job("* * * * *");
        is_rough
    }

    fn cause_service_mishap(&mut self, is_rough: bool) -> Option<()> {
        let (service, new) = (self.get(&the_service()).ok()?, self.version.to_string());
        let edition_of = |spec: &Value| text(spec.pointer(EDITION).unwrap()).to_owned();
        let has_setting = |key: &str| service["metadata"]["annotations"][key].is_string();
        let edition = edition_of(&service["spec"]["rayClusterConfig"]);
        let edit = match self.random.u8(0..if is_rough { 17 } else { 11 }) {
            0 | 1 => service_spec(&new, "fine", 0),
            2 => {
                let way = if self.has_policies { self.random.u8(0..4) } else { 0 };
                service_spec(&new, self.random.choice(["broken", "refused", "'unreadable"])?, way)
            }
            3 => service_spec(
                &edition_of(&self.cluster_in(&service, "activeServiceStatus")?["spec"]),
                &new,
                0,
            ),
            4 => json!({"serveConfigV2": serve_config(&edition, &new)}),
            5 => return self.stop_signals.get("first").map(|signal| signal.notify_one()),
            6 => {
                let writes = [
                    ("create", Kind::RAY_CLUSTER),
                    ("patch", Kind::RAY_CLUSTER),
                    ("delete", Kind::RAY_CLUSTER),
                ];
                let others = [
                    ("patch", Kind::SERVICE),
                    ("create", Kind::SERVICE),
                    ("patch", Kind::HTTP_ROUTE),
                    ("status", Kind::RAY_SERVICE),
                ];
                let (verb, kind) = self.random.choice([&writes[..], &others].concat())?;
                let (cause, seconds) = (
                    self.random.choice([FORBIDDEN, WEBHOOK_DOWN])?,
                    self.random.choice([5, 40])?,
                );
                self.note(format_args!(
                    "mishap: for {seconds} s, {verb} of a {} is refused",
                    kind.kind
                ));
                self.refuse(verb, kind, cause, seconds);
                return None;
            }
            // In place, such a config fails requests until it has been taken back.
            7 if is_rough || has_setting(keys::CONFIG_UPGRADE) => {
                json!({"serveConfigV2": serve_config(&edition, "broken")})
            }
            8 if has_setting(keys::PROMOTION_PROBE) => service_spec(&new, "erring", 0),
            // An undo, to the spec of any cluster that is left.
            7..=9 => {
                let (cluster, _) = self.random.choice(self.owned_by(&Kind::RAY_CLUSTER, &service))?;
                let (edition, how) = import_path(&self.head_of(&cluster.name)?.serve.as_ref()?.config);
                service_spec(edition, how, 0)
            }
            10 | 11 => return self.cause_cron_mishap(is_rough),
            12 => json!({"suspend": service["spec"]["suspend"] != true}),
            13 => {
                let kind = self
                    .random
                    .choice([Kind::RAY_CLUSTER, Kind::SERVICE, Kind::HTTP_ROUTE])?;
                let (target, _) = self.random.choice(self.owned_by(&kind, &service))?;
                self.note(format_args!("mishap: {target} is deleted"));
                return self.delete(&target, "", false).ok();
            }
            14 => {
                let (head, until) = (self.random.usize(..self.heads.len().max(1)), self.soon(20));
                return self.heads.get_mut(head).map(|head| head.hangs_until = until);
            }
            _ => {
                let (target, pod) = self.random.choice(self.all(&Kind::POD))?;
                self.note(format_args!("mishap: {target} is evicted"));
                self.fail_pod(&target, &pod);
                return None;
            }
        };
        self.note(format_args!(
            "user: edits the service: {} {}",
            edit["serveConfigV2"], edit["suspend"]
        ));
        self.edit(&the_service(), json!({"spec": edit}));
        Some(())
    }

    fn calm_services_down(&mut self) {
        self.note("the faults stop, and the spec is good");
        (self.fault_rate, self.refusals) = (0.0, Vec::new());
        let edition = self.get(&the_service()).unwrap()["spec"]["rayClusterConfig"]
            .pointer(EDITION)
            .cloned()
            .unwrap();
        let mut spec = service_spec(text(&edition), "last", 0);
        spec["suspend"] = json!(false);
        self.edit(&the_service(), json!({"spec": spec}));
        self.edit(&crate::cron::the_cron_job(), json!({"spec": {"suspend": false}}));
    }

    pub fn cluster_in(&self, service: &Value, role: &str) -> Option<Arc<Value>> {
        self.get(&Kind::RAY_CLUSTER.named(NAMESPACE, text(&service["status"][role]["rayClusterName"])))
            .ok()
    }

    /// The clusters that requests are sent to. An entry is empty for a Service that is missing.
    pub fn destinations(&self) -> Vec<String> {
        let route = self.get(&Kind::HTTP_ROUTE.named(NAMESPACE, "web-httproute"));
        let plain = json!([{"name": "web-serve-svc"}]);
        let backends = route
            .as_ref()
            .map_or(&plain, |route| &route["spec"]["rules"][0]["backendRefs"]);
        let selected = |backend: &Value| {
            let service = self.get(&Kind::SERVICE.named(NAMESPACE, text(&backend["name"])));
            service
                .map(|service| text(&service["spec"]["selector"][keys::CLUSTER]).to_owned())
                .unwrap_or_default()
        };
        backends
            .as_array()
            .unwrap()
            .iter()
            .filter(|backend| backend["weight"] != 0)
            .map(selected)
            .collect()
    }

    /// Why a request could fail now.
    pub fn request_failure(&self) -> Option<String> {
        let (pods, destinations) = (self.all(&Kind::POD), self.destinations());
        let failure = |cluster: &String| {
            let takes = |pod: &Value| label(pod, keys::CLUSTER) == cluster && label(pod, keys::SERVE) == "true";
            let is_ready = |pod: &Value| pod["status"]["conditions"][0]["status"] == "True" && !is_deleting(pod);
            let serve = self.head_of(cluster).and_then(|head| head.serve.as_ref());
            let has_replicas = serve.is_some_and(|serve| !serve.is_broken() && serve.config["target_capacity"] != 0);
            let has_endpoint = pods.iter().any(|(_, pod)| takes(pod) && is_ready(pod));
            (!has_endpoint || !has_replicas)
                .then(|| format!("{cluster:?} has an endpoint: {has_endpoint}, replicas: {has_replicas}"))
        };
        destinations
            .iter()
            .find_map(failure)
            .or(destinations.is_empty().then(|| "the route leads nowhere".to_owned()))
    }

    /// How the service falls short of one cluster, of its spec, that serves its config.
    pub fn service_shortfall(&self) -> Option<String> {
        let service = self.get(&the_service()).unwrap();
        let (clusters, status) = (self.owned_by(&Kind::RAY_CLUSTER, &service), &service["status"]);
        let [(only, cluster)] = &clusters[..] else {
            return Some(format!("it has {} clusters", clusters.len()));
        };
        let deployed = self
            .head_of(&only.name)
            .and_then(|head| head.serve.as_ref())
            .map(|serve| &serve.config);
        let is_as_asked = cluster["spec"].pointer(EDITION) == service["spec"]["rayClusterConfig"].pointer(EDITION)
            && deployed
                .map(import_path)
                .is_some_and(|(edition, how)| service["spec"]["serveConfigV2"] == serve_config(edition, how))
            && deployed.is_some_and(|config| config["target_capacity"].is_null())
            && self.destinations() == [only.name.clone()]
            && (&status["serviceStatus"], &status["pendingServiceStatus"]) == (&json!("Running"), &Value::Null);
        self.request_failure()
            .or((!is_as_asked).then(|| format!("it is not as its spec says: {status}")))
    }

    /// When Serve is sent a config.
    pub fn check_config_is_the_clusters_own(&mut self, name: &str, config: &Value) {
        let Ok(cluster) = self.get(&Kind::RAY_CLUSTER.named(NAMESPACE, name)) else {
            return;
        };
        let is_own = cluster["spec"]
            .pointer(EDITION)
            .is_some_and(|edition| edition == import_path(config).0);
        self.require(is_own, format_args!("{name} was sent the config of another cluster"));
    }

    /// When the service has changed.
    pub fn check_service_status(&mut self, old: &Value, new: &Value) {
        let (before, after) = (&old["status"], &new["status"]);
        let (active, pending) = (&after["activeServiceStatus"], &after["pendingServiceStatus"]);
        let is_named = active["rayClusterName"].is_string();
        self.require(
            after["serviceStatus"] != "Running" || is_named,
            "the service is ready without a cluster",
        );

        let traffic = |status: &Value| status["trafficRoutedPercent"].as_u64().unwrap_or(0);
        let is_promoted = is_named && active["rayClusterName"] != before["activeServiceStatus"]["rayClusterName"];
        let gains = is_named && traffic(pending) > traffic(&before["pendingServiceStatus"]);
        let gainer = [(is_promoted, active), (gains, pending)]
            .into_iter()
            .find(|(gains, _)| *gains);
        let head = gainer.and_then(|(_, status)| self.head_of(text(&status["rayClusterName"])));
        let serve = head.and_then(|head| head.serve.as_ref());
        let has_probe = new["metadata"]["annotations"][keys::PROMOTION_PROBE].is_string();
        let is_broken = serve.is_some_and(|serve| serve.is_broken() || (has_probe && serve.is_erring()));
        let is_being_drained = head.is_some_and(|head| head.clients.is_being_drained());
        self.require(!is_broken, "a broken application gets requests");
        self.require(!is_being_drained, "a cluster that is being drained gets requests");
    }

    pub fn check_service_can_spare(&mut self, target: &ObjectRef, victim: &Value) {
        let Ok(service) = self.get(&the_service()) else { return };
        let is_in_use = self.destinations().contains(&target.name)
            || self
                .cluster_in(&service, "activeServiceStatus")
                .is_some_and(|active| uid(&active) == uid(victim));
        let is_ready = service["status"]["serviceStatus"] == "Running" && !is_deleting(&service);
        self.require(
            !(is_in_use && is_ready),
            format_args!("the operator deleted {target}, which serves"),
        );
        let has_clients = self
            .head_of(&target.name)
            .is_some_and(|head| head.clients.busy_until.is_some());
        self.require(
            !(has_clients && is_ready) || self.may_cut_requests,
            format_args!("the operator deleted {target}, which has connections"),
        );
    }
}
