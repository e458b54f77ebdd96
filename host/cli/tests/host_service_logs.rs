//! `rayprism logs` for a RayService, against a scripted API server that also stands in for the dashboards behind it.
#![allow(clippy::unwrap_used, reason = "a helper's panic fails its test")]

#[allow(dead_code, reason = "these tests need only some of the helpers")]
mod server;

use std::collections::BTreeMap;
use std::fs;
use std::process::{Command, Output, Stdio};
use std::sync::Mutex;

use serde_json::{Value, json};
use server::{PROGRAM, Request, Server, assert_fails, assert_succeeds, command, reply};
use tempfile::TempDir;

const TOKEN: &str = "secret";
const CONTROLLER: &str = "controller_1.log";
const REPLICA: &str = "replica_my_shop_Model_live.log";

/// What the stand-in knows. Each cluster has the same nodes and files.
struct World {
    /// This is `None` once the service has been deleted.
    status: Option<Value>,
    head_phase: &'static str,
    may_proxy: bool,
    /// The text of each file by its node and name. A file without one cannot be read.
    files: BTreeMap<(&'static str, &'static str), Option<String>>,
    /// How often the service has been read. Under `-f`, the first round comes after the second time.
    service_reads: usize,
    /// This runs before each read of the service.
    script: fn(&mut World),
}

fn records(numbers: std::ops::Range<usize>) -> String {
    let record = |number| format!("INFO 2025-01-02 03:04:{:02},{:03} line\n", number / 1000, number % 1000);
    numbers.map(record).collect()
}

fn with_prefix(label: &str, text: &str) -> String {
    text.lines().map(|line| format!("[{label}] {line}\n")).collect()
}

fn cluster_status(name: &str) -> Value {
    json!({"rayClusterName": name, "applicationStatuses": {"my_shop": {"status": "RUNNING"}}})
}

fn ok(body: Value) -> Vec<u8> {
    reply(200, &[], body.to_string())
}

impl World {
    fn new() -> Self {
        let files = [
            (("head", CONTROLLER), Some("one\ntwo\n".to_owned())),
            (("head", "proxy_10.0.0.1.log"), Some("left out\n".to_owned())),
            (("worker", REPLICA), Some(records(0..2))),
        ];
        Self {
            status: Some(json!({"activeServiceStatus": cluster_status("blue")})),
            head_phase: "Running",
            may_proxy: true,
            files: files.into(),
            service_reads: 0,
            script: |_| {},
        }
    }

    fn write(&mut self, file: &'static str, text: &str) {
        self.files.insert(("worker", file), Some(text.to_owned()));
    }

    fn answer(&mut self, request: &Request) -> Vec<u8> {
        let target = request.line.trim_start_matches("GET ");
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        if let Some((_, path)) = path.split_once(":8265/proxy") {
            return self.answer_as_dashboard(request, path, query);
        }
        let resource =
            |name, kind| json!({"name": name, "singularName": "", "kind": kind, "namespaced": true, "verbs": ["get"]});
        let containers = json!([{"name": "ray", "env": [{"name": "RAY_AUTH_TOKEN", "value": TOKEN}]}]);
        let segments: Vec<_> = path.split('/').collect();
        match segments[..] {
            ["", "api", "v1"] => ok(json!({"groupVersion": "v1", "resources": [resource("pods", "Pod")]})),
            ["", "apis", "ray.io", "v1"] => ok(json!({"groupVersion": "ray.io/v1", "resources": [
                resource("rayjobs", "RayJob"),
                resource("rayclusters", "RayCluster"),
                resource("rayservices", "RayService"),
            ]})),
            [.., "rayservices", "shop"] => self.answer_for_service(),
            [.., "rayclusters", name] => ok(json!({
                "metadata": {"name": name, "namespace": "team", "uid": "cluster"},
                "spec": {"headGroupSpec": {"template": {"spec": {"containers": containers}}}},
                "status": {"head": {"podName": format!("{name}-head")}},
            })),
            [.., "pods", name] => ok(json!({
                "apiVersion": "v1",
                "kind": "Pod",
                "metadata": {"name": name, "namespace": "team", "ownerReferences": [
                    {"apiVersion": "v1", "kind": "RayCluster", "name": "c", "uid": "cluster", "controller": true},
                ]},
                "spec": {"containers": containers},
                "status": {"phase": self.head_phase, "podIP": "10.0.0.1"},
            })),
            _ => reply(404, &[], ""),
        }
    }

    fn answer_for_service(&mut self) -> Vec<u8> {
        self.service_reads += 1;
        (self.script)(self);
        let Some(status) = &self.status else {
            return reply(404, &[], "");
        };
        let metadata = json!({"name": "shop", "namespace": "team", "uid": "service"});
        ok(json!({"metadata": metadata, "spec": {}, "status": status}))
    }

    fn answer_as_dashboard(&self, request: &Request, path: &str, query: &str) -> Vec<u8> {
        if !self.may_proxy {
            let message = r#"pods "blue-head" is forbidden: User "u" cannot get resource "pods/proxy""#;
            let status = json!({"apiVersion": "v1", "kind": "Status", "message": message});
            return reply(403, &[], status.to_string());
        }
        if request.header("x-ray-authorization") != format!("Bearer {TOKEN}") {
            return reply(401, &[], "");
        }
        let parameters: BTreeMap<_, _> = query.split('&').filter_map(|pair| pair.split_once('=')).collect();
        let result = |result: Value| ok(json!({"result": true, "msg": "", "data": {"result": result}}));
        let on_node = self
            .files
            .iter()
            .filter(|((node, _), _)| *node == parameters["node_id"]);
        match path {
            "/api/version" => ok(json!({"ray_version": "2.55.0"})),
            "/api/v0/nodes" => result(json!({"result": [
                {"node_id": "head", "node_ip": "10.0.0.1"},
                {"node_id": "worker", "node_ip": "10.0.0.2"},
            ]})),
            "/api/v0/logs" => {
                let paths: Vec<_> = on_node.map(|((_, file), _)| format!("serve/{file}")).collect();
                result(json!({"internal": paths}))
            }
            _ => {
                let escaped = |file: &str| format!("serve%2F{}", file.replace('&', "%26"));
                let mut named = on_node.filter(|((_, file), _)| escaped(file) == parameters["filename"]);
                let text = named.next().and_then(|(_, text)| text.as_deref());
                file_reply(text, parameters["lines"])
            }
        }
    }
}

/// Answers as Ray 2.55 does, which fails on an empty file.
fn file_reply(text: Option<&str>, wanted_lines: &str) -> Vec<u8> {
    match text {
        None => reply(500, &[], "A file is not found"),
        Some("") => reply(500, &[], "500 Internal Server Error\n\nServer got itself in trouble"),
        Some(text) => {
            let lines: Vec<_> = text.split_inclusive('\n').collect();
            let wanted = wanted_lines.parse().unwrap_or(usize::MAX);
            reply(200, &[], lines[lines.len().saturating_sub(wanted)..].concat())
        }
    }
}

struct StandIn {
    server: Server,
    home: TempDir,
}

impl StandIn {
    fn start(world: World) -> Self {
        let world = Mutex::new(world);
        let server = Server::start(move |request| world.lock().unwrap().answer(request));
        let kubeconfig = json!({
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u", "namespace": "team"}}],
            "clusters": [{"name": "c", "cluster": {"server": format!("http://{}", server.address)}}],
            "users": [{"name": "u", "user": {}}],
        });
        let home = tempfile::tempdir().unwrap();
        fs::create_dir(home.path().join(".kube")).unwrap();
        fs::write(home.path().join(".kube/config"), kubeconfig.to_string()).unwrap();
        Self { server, home }
    }

    fn command(&self, arguments: &str) -> Command {
        let mut logs = command(PROGRAM, self.home.path());
        logs.arg("logs").args(arguments.split(' '));
        logs
    }

    fn logs(&self, arguments: &str) -> Output {
        self.command(arguments).output().unwrap()
    }
}

/// Returns the standard output and the standard error of a command that must succeed.
#[track_caller]
fn printed(output: Output) -> (String, String) {
    assert_succeeds(output.clone());
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (text(output.stdout), text(output.stderr))
}

#[test]
fn each_log_is_printed_with_its_origin_and_an_unreadable_one_is_a_warning() {
    let mut world = World::new();
    world.write("replica_my_shop_Q&A_dead.log", "ValueError");
    world.write("replica_my_shop_Model_empty.log", "");
    world.files.insert(("head", "replica_my_shop_Model_lost.log"), None);
    let (text, warnings) = printed(StandIn::start(world).logs("RayServices.ray.io/shop"));
    let expected = [
        with_prefix("controller", "one\ntwo"),
        with_prefix("my_shop/Model/live", &records(0..2)),
        with_prefix("my_shop/Q&A/dead", "ValueError"),
    ];
    assert_eq!(text, expected.concat());
    assert_eq!(warnings.lines().count(), 1, "{warnings}");
    assert!(warnings.contains("cannot read replica_my_shop_Model_lost.log"));
}

#[test]
fn an_upgrade_names_both_clusters_and_tail_applies_to_each_log() {
    let mut world = World::new();
    world.status.as_mut().unwrap()["pendingServiceStatus"] = cluster_status("green");
    let (text, _) = printed(StandIn::start(world).logs("rayservice/shop --tail 1"));
    let mut expected = String::new();
    for cluster in ["blue", "green"] {
        expected += &with_prefix(&format!("{cluster}/controller"), "two");
        expected += &with_prefix(&format!("{cluster}/my_shop/Model/live"), &records(1..2));
    }
    assert_eq!(text, expected);
}

#[test]
fn following_prints_each_line_once_until_the_service_is_deleted() {
    let mut world = World::new();
    world.write(REPLICA, &records(0..5000));
    world.script = |world| match world.service_reads {
        3 => world.write(REPLICA, &(records(0..5100) + "unfin")),
        4 => world.write(REPLICA, &(records(0..5100) + "unfinished\n")),
        5 => world.write("replica_my_shop_Model_new.log", "a\nb\n"),
        6 => world.status = Some(json!({"activeServiceStatus": cluster_status("green")})),
        7 => world.status = None,
        _ => {}
    };
    let stand_in = StandIn::start(world);
    let (text, _) = printed(stand_in.logs("rayservice/shop -f --tail 1"));
    let of_blue = [
        with_prefix("controller", "two"),
        with_prefix("my_shop/Model/live", &(records(4999..5100) + "unfinished")),
        with_prefix("my_shop/Model/new", "a\nb"),
    ];
    let of_green = [
        with_prefix("controller", "one\ntwo"),
        with_prefix("my_shop/Model/live", &(records(0..5100) + "unfinished")),
        with_prefix("my_shop/Model/new", "a\nb"),
    ];
    assert!(text == of_blue.concat() + &of_green.concat(), "{text:.2000}");

    let to_blue = stand_in.server.requests("GET /api/v1/namespaces/team/pods/blue-head:");
    let reads_all = |request: &Request| request.line.contains(&format!("{REPLICA}&lines=-1"));
    assert!(!to_blue.iter().any(reads_all));
}

#[test]
fn following_waits_for_a_head_and_goes_on_in_a_rotated_file() {
    let mut world = World::new();
    world.head_phase = "Pending";
    world.script = |world| match world.service_reads {
        4 => world.head_phase = "Running",
        5 => world.write(REPLICA, &records(2..4)),
        7 => world.status = None,
        _ => {}
    };
    let (text, warnings) = printed(StandIn::start(world).logs("rayservice/shop -f"));
    let expected = with_prefix("controller", "one\ntwo") + &with_prefix("my_shop/Model/live", &records(0..4));
    assert_eq!(text, expected);
    assert_eq!(warnings.matches("has no running head").count(), 1, "{warnings}");
}

#[test]
fn a_closed_pipe_ends_the_command_quietly() {
    let mut world = World::new();
    world.write(REPLICA, &records(0..50_000));
    let stand_in = StandIn::start(world);
    let mut logs = stand_in.command("rayservice/shop -f");
    let mut child = logs.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    drop(child.stdout.take());
    let (_, warnings) = printed(child.wait_with_output().unwrap());
    assert_eq!(warnings, "");
}

#[test]
fn a_bare_name_means_the_service_if_there_is_no_such_job() {
    let stand_in = StandIn::start(World::new());
    for subject in ["shop", "rayservice/shop"] {
        let mut logs = stand_in.command(subject);
        logs.env("RAYPRISM_LOG_STORE", "no URL");
        let (text, _) = printed(logs.output().unwrap());
        assert!(text.starts_with("[controller] one\n"), "{text}");
    }
    assert_fails(stand_in.logs("shop --attempt 1"), "RayJob");
}

#[test]
fn what_makes_no_sense_for_a_service_is_refused_by_name() {
    let stand_in = StandIn::start(World::new());
    for (arguments, words) in [
        ("rayservice/shop --attempt 1", "--attempt is for a RayJob"),
        ("rayservice/shop -f --exit-status", "--exit-status is for a RayJob"),
        (
            "rayservice/shop --log-store file:///logs",
            "--log-store is for a RayJob",
        ),
        ("raycluster/blue", "a RayCluster has no log of its own"),
        ("rayservice/other", "there is no RayService other in the namespace team"),
    ] {
        assert_fails(stand_in.logs(arguments), words);
    }
}

#[test]
fn a_service_without_logs_says_why() {
    let assert_fails_after = |change: fn(&mut World), arguments: &str, words: &str| {
        let mut world = World::new();
        change(&mut world);
        assert_fails(StandIn::start(world).logs(arguments), words);
    };
    let suspend = |world: &mut World| {
        let condition = json!({
            "type": "Suspended",
            "status": "True",
            "reason": "SuspendComplete",
            "message": "",
            "lastTransitionTime": "2025-01-02T03:04:05Z",
        });
        world.status = Some(json!({"conditions": [condition]}));
    };
    assert_fails_after(suspend, "shop", "is suspended");
    assert_fails_after(|world| world.status = Some(json!({})), "shop", "has no cluster");
    assert_fails_after(|world| world.head_phase = "Pending", "shop", "has no running head");
    assert_fails_after(|world| world.files.clear(), "shop", "Serve has not started");
    assert_fails_after(|world| world.may_proxy = false, "shop -f", "right to get pods/proxy");
}
