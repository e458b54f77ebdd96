//! An API server on loopback that holds a list of objects, and the binary as its client.

use std::fs;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::server::{PROGRAM, Request, Server, command, reply};

const KINDS: [(&str, &str); 16] = [
    ("ConfigMap", "configmaps"),
    ("EndpointSlice", "endpointslices"),
    ("Job", "jobs"),
    ("Namespace", "namespaces"),
    ("Pod", "pods"),
    ("RayCluster", "rayclusters"),
    ("RayClusterPool", "rayclusterpools"),
    ("RayCronJob", "raycronjobs"),
    ("RayJob", "rayjobs"),
    ("RayPolicy", "raypolicies"),
    ("RayService", "rayservices"),
    ("RoleBinding", "rolebindings"),
    ("Secret", "secrets"),
    ("Service", "services"),
    ("ServiceAccount", "serviceaccounts"),
    ("SubmissionMode", "submissionmodes"),
];

/// A cluster, and the home folder of a user whose kubeconfig leads to its namespace `default`.
pub struct Cluster {
    home: TempDir,
    server: Server,
    objects: Arc<Mutex<Vec<Value>>>,
}

/// The result of one command.
pub struct Ran {
    pub code: Option<i32>,
    pub printed: String,
    /// The standard error.
    pub said: String,
}

impl Cluster {
    pub fn with(objects: Vec<Value>) -> Self {
        let objects = Arc::new(Mutex::new(objects));
        let stored = objects.clone();
        let server = Server::start(move |request| answer(request, &mut stored.lock().unwrap()));
        let kubeconfig = json!({
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u", "namespace": "default"}}],
            "clusters": [{"name": "c", "cluster": {"server": format!("http://{}", server.address)}}],
            "users": [{"name": "u", "user": {}}],
        });
        let home = tempfile::tempdir().unwrap();
        fs::create_dir(home.path().join(".kube")).unwrap();
        fs::write(home.path().join(".kube/config"), kubeconfig.to_string()).unwrap();
        Self { home, server, objects }
    }

    pub fn write_file(&self, name: &str, content: &Value) {
        fs::write(self.home.path().join(name), content.to_string()).unwrap();
    }

    pub fn run(&self, arguments: &[&str]) -> Ran {
        let output = command(PROGRAM, self.home.path()).args(arguments).output().unwrap();
        Ran {
            code: output.status.code(),
            printed: String::from_utf8(output.stdout).unwrap(),
            said: String::from_utf8(output.stderr).unwrap(),
        }
    }

    /// Returns the spec of the first object of that kind.
    pub fn spec_of(&self, kind: &str) -> Value {
        let objects = self.objects.lock().unwrap();
        objects.iter().find(|object| object["kind"] == kind).unwrap()["spec"].clone()
    }

    pub fn writes(&self) -> usize {
        self.server.requests("POST").len() + self.server.requests("PATCH").len()
    }
}

impl Ran {
    /// Asserts the exit code, and that each of `parts` is in one of the two streams.
    #[track_caller]
    pub fn expect(self, code: i32, parts: &[&str]) -> Self {
        let all = format!("{}{}", self.printed, self.said);
        assert_eq!(self.code, Some(code), "{all}");
        for part in parts {
            assert!(all.contains(part), "expected {part:?} in:\n{all}");
        }
        self
    }
}

/// What the path of a request names.
struct Target<'a> {
    kind: &'static str,
    namespace: Option<&'a str>,
    name: Option<&'a str>,
}

impl<'a> Target<'a> {
    /// Returns `None` for an unknown kind. `segments` are those after the API version.
    fn of(segments: &[&'a str]) -> Option<Self> {
        let (namespace, rest) = match segments {
            ["namespaces", namespace, rest @ ..] if !rest.is_empty() => (Some(*namespace), rest),
            all => (None, all),
        };
        let (kind, _) = KINDS.into_iter().find(|(_, plural)| *plural == rest[0])?;
        let name = rest.get(1).copied();
        Some(Self { kind, namespace, name })
    }

    fn covers(&self, object: &Value) -> bool {
        let metadata = &object["metadata"];
        object["kind"] == self.kind
            && self
                .namespace
                .is_none_or(|namespace| metadata["namespace"] == namespace)
            && self.name.is_none_or(|name| metadata["name"] == name)
    }
}

fn answer(request: &Request, objects: &mut Vec<Value>) -> Vec<u8> {
    let (method, url) = request.line.split_once(' ').unwrap();
    let (path, query) = url.split_once('?').unwrap_or((url, ""));
    let segments: Vec<_> = path.split('/').skip(1).collect();
    let after_version = match segments.as_slice() {
        ["api", _version, rest @ ..] => rest,
        ["apis", group, _version, rest @ ..] if !group.contains("openshift") => rest,
        _ => return not_found(),
    };
    if after_version.is_empty() {
        let resources = KINDS.map(|(kind, plural)| {
            let is_namespaced = !["Namespace", "RayPolicy", "SubmissionMode"].contains(&kind);
            json!({"kind": kind, "name": plural, "namespaced": is_namespaced})
        });
        return found(&json!({"resources": resources}));
    }
    let Some(target) = Target::of(after_version) else {
        return not_found();
    };
    if query.contains("watch=true") {
        return reply(200, &[], "");
    }
    if method == "GET" && target.name.is_none() {
        let listed = objects.iter().filter(|object| target.covers(object));
        let items: Vec<_> = listed.filter(|object| has_selected_label(object, query)).collect();
        return found(&json!({"metadata": {"resourceVersion": "1"}, "items": items}));
    }

    let body = serde_json::from_slice(&request.body).unwrap_or_default();
    let object = if method == "POST" {
        objects.push(json!({}));
        objects.last_mut()
    } else {
        objects.iter_mut().find(|object| target.covers(object))
    };
    let Some(object) = object else {
        return not_found();
    };
    if method != "GET" {
        store(object, &body);
    }
    found(object)
}

/// Applies the only selector whose absence would mislead the binary: that of saved revisions.
fn has_selected_label(object: &Value, query: &str) -> bool {
    let wants_revisions = query.contains("labelSelector") && query.contains("revision");
    !wants_revisions || object["metadata"]["labels"]["rayprism.dev/revision"].is_string()
}

/// Merges a write into an object. It also gives it the status of a guest that an operator has loaded.
fn store(object: &mut Value, body: &Value) {
    json_patch::merge(object, body);
    let ready = json!({
        "type": "Ready",
        "status": "True",
        "reason": "Loaded",
        "message": "",
        "lastTransitionTime": "2026-01-01T00:00:00Z",
    });
    object["metadata"]["uid"] = json!("uid");
    object["status"] = json!({"revision": "loaded", "conditions": [ready]});
}

fn found(body: &Value) -> Vec<u8> {
    reply(200, &[], body.to_string())
}

fn not_found() -> Vec<u8> {
    let status = json!({"kind": "Status", "status": "Failure", "code": 404, "reason": "NotFound", "message": "absent"});
    reply(404, &[], status.to_string())
}
