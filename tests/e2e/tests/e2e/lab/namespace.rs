//! A test's own namespace and folder: running commands there, reading objects, and waiting for them to change.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Output, Stdio};
use std::sync::{Once, RwLock};
use std::time::{Duration, Instant};

use rayprism_api::object::Kind;
use rayprism_operator::kube::{Api, Client, Filter, Scope};
use serde_json::{Value, json};

use super::helpers::{Process, stdout};
use crate::paths::{binary, workspace};

/// Tests share two cores, so a cluster can take a minute to start.
pub const PATIENCE: Duration = Duration::from_secs(300);

/// A test that needs every namespace, or both cores, has the cluster to itself.
static CLUSTER: RwLock<()> = RwLock::new(());

/// One test's corner of the local cluster. Dropping it deletes what the test made.
pub struct Lab {
    pub namespace: String,
    pub folder: tempfile::TempDir,
    /// These are set for each command that starts from now on.
    pub variables: Vec<(&'static str, String)>,
    runtime: tokio::runtime::Runtime,
    client: Client,
    pub(super) operator: Option<Process>,
    pub(super) metrics_port: u16,
    /// The guard of [`CLUSTER`], which is held until the test ends.
    _claim: Box<dyn std::any::Any>,
}

impl Lab {
    pub fn without_operator(name: &str) -> Self {
        Self::with_claim(name, Box::new(CLUSTER.read()))
    }

    /// Waits until no other test runs, and keeps them out. It starts no operator.
    pub fn alone(name: &str) -> Self {
        Self::with_claim(name, Box::new(CLUSTER.write()))
    }

    /// Makes another namespace for the same test.
    pub fn neighbour(&self, name: &str) -> Self {
        Self::with_claim(name, Box::new(()))
    }

    fn with_claim(name: &str, claim: Box<dyn std::any::Any>) -> Self {
        let state = std::env::var("RAYPRISM_LAB").expect("these tests run only in the local cluster: make test-e2e");
        let folder = tempfile::tempdir().unwrap();
        let namespace = format!("{name}-{}", std::process::id());
        let kubeconfig = folder.path().join("kubeconfig");
        fs::copy(Path::new(&state).join("kubeconfig"), &kubeconfig).unwrap();
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .unwrap();
        let client = runtime
            .block_on(async { Client::connect(Some(&kubeconfig), None, None) })
            .unwrap();
        let lab = Self {
            namespace,
            folder,
            variables: Vec::new(),
            runtime,
            client,
            operator: None,
            metrics_port: 0,
            _claim: claim,
        };

        static CRDS: Once = Once::new();
        CRDS.call_once(|| lab.install_crds());
        lab.kubectl(&["create", "namespace", &lab.namespace]);
        lab.kubectl(&["config", "set-context", "--current", "--namespace", &lab.namespace]);
        lab.until("the namespace's account", || {
            lab.find(&Kind::SERVICE_ACCOUNT, "default")
        });
        lab
    }

    fn install_crds(&self) {
        self.kubectl(&["apply", "-f", workspace().join("crds").to_str().unwrap()]);
        // `kubectl wait` would fail on a CRD that has no conditions yet.
        let kinds = "rayjobs,rayclusters,rayservices,raycronjobs,rayclusterpools,submissionmodes,raypolicies";
        self.until_true("the CRDs", || {
            let listing = self.command("kubectl").args(["get", kinds]).output().unwrap();
            listing.status.success()
        });
    }

    /// Makes a command that runs in the test's folder and namespace. Its PATH has `rayprism`, and that folder's `bin`.
    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let path = format!(
            "{}:{}:{}",
            self.folder.path().join("bin").display(),
            binary().parent().unwrap().display(),
            std::env::var("PATH").unwrap()
        );
        let mut command = Command::new(program);
        command
            .current_dir(&self.folder)
            .env("KUBECONFIG", self.folder.path().join("kubeconfig"))
            .env("PATH", path);
        command.envs(self.variables.clone());
        command
    }

    pub fn kubectl(&self, arguments: &[&str]) -> String {
        stdout(self.command("kubectl").args(arguments).output().unwrap())
    }

    /// Writes a kubeconfig that logs in as one of the namespace's service accounts, and returns the flag that names it.
    pub fn kubeconfig_flag_for(&self, account: &str) -> String {
        let file = self.folder.path().join("limited");
        std::fs::copy(self.folder.path().join("kubeconfig"), &file).unwrap();
        let flag = format!("--kubeconfig={}", file.display());
        let token = self.kubectl(&["create", "token", account]);
        self.kubectl(&[&flag, "config", "set-credentials", "limited", "--token", token.trim()]);
        self.kubectl(&[&flag, "config", "set-context", "--current", "--user=limited"]);
        flag
    }

    pub fn try_rayprism(&self, arguments: &[&str]) -> Output {
        self.command(binary()).args(arguments).output().unwrap()
    }

    pub fn rayprism(&self, arguments: &[&str]) -> String {
        stdout(self.try_rayprism(arguments))
    }

    pub fn operator_log(&self) -> String {
        fs::read_to_string(self.folder.path().join("operator.log")).unwrap_or_default()
    }

    pub fn apply(&self, object: &Value) {
        stdout(self.try_apply(object, &[]));
    }

    pub fn try_apply(&self, object: &Value, flags: &[&str]) -> Output {
        let mut kubectl = self.command("kubectl");
        let mut kubectl = kubectl
            .args(["apply", "-f", "-"])
            .args(flags)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        kubectl
            .stdin
            .take()
            .unwrap()
            .write_all(object.to_string().as_bytes())
            .unwrap();
        kubectl.wait_with_output().unwrap()
    }

    pub fn patch(&self, kind: &str, name: &str, patch: Value) {
        self.kubectl(&["patch", kind, name, "--type=merge", "-p", &patch.to_string()]);
    }

    pub fn find(&self, kind: &Kind, name: &str) -> Option<Value> {
        let namespace = if [Kind::SUBMISSION_MODE, Kind::RAY_POLICY, Kind::WEBHOOK_CONFIGURATION].contains(kind) {
            ""
        } else {
            &self.namespace
        };
        self.runtime
            .block_on((&self.client as &dyn Api).find(&kind.named(namespace, name)))
            .unwrap()
            .map(|json| json.value())
    }

    pub fn list(&self, kind: &Kind) -> Vec<Value> {
        let scope = Scope {
            kind: kind.clone(),
            namespace: Some(self.namespace.clone()),
            filter: Filter::All,
        };
        self.runtime
            .block_on((&self.client as &dyn Api).list(&scope))
            .unwrap()
            .iter()
            .map(|object| json!(object))
            .collect()
    }

    pub fn events(&self, reason: &str) -> Vec<Value> {
        self.list(&Kind::EVENT)
            .into_iter()
            .filter(|event| event["reason"] == reason)
            .collect()
    }

    /// Returns a label selector for this namespace alone.
    pub fn selector(&self) -> Value {
        json!({"matchLabels": {"kubernetes.io/metadata.name": self.namespace}})
    }

    /// Has the API server refuse that write, until the webhook configuration with the namespace's name is deleted.
    pub fn call_absent_webhook(&self, operation: &str, group: &str, resource: &str) {
        let rule = |operation, group, resource| {
            json!({
                "operations": [operation],
                "apiGroups": [group],
                "apiVersions": ["v1"],
                "resources": [resource],
            })
        };
        self.apply(&json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "ValidatingWebhookConfiguration",
            "metadata": {"name": self.namespace},
            "webhooks": [{
                "name": "down.example.com",
                "admissionReviewVersions": ["v1"],
                "sideEffects": "None",
                "clientConfig": {"service": {"namespace": self.namespace, "name": "missing"}},
                "namespaceSelector": self.selector(),
                "rules": [rule(operation, group, resource), rule("CREATE", "", "resourcequotas")],
            }],
        }));
        let probe = || {
            self.command("kubectl")
                .args(["create", "quota", "probe", "--dry-run=server"])
                .output()
                .unwrap()
        };
        self.until_true("the webhook to count", || !probe().status.success());
    }

    /// Polls until `found` returns something, and panics after [`PATIENCE`].
    #[track_caller]
    pub fn until<T>(&self, what: &str, found: impl FnMut() -> Option<T>) -> T {
        self.until_within(PATIENCE, what, found)
    }

    #[track_caller]
    pub fn until_within<T>(&self, patience: Duration, what: &str, mut found: impl FnMut() -> Option<T>) -> T {
        let deadline = Instant::now() + patience;
        while Instant::now() < deadline {
            match found() {
                Some(found) => return found,
                None => std::thread::sleep(Duration::from_millis(200)),
            }
        }
        panic!("gave up waiting for {what}");
    }

    #[track_caller]
    pub fn until_true(&self, what: &str, mut holds: impl FnMut() -> bool) {
        self.until(what, || holds().then_some(()));
    }

    /// Panics unless `holds` does, for that many seconds.
    #[track_caller]
    pub fn for_a_while(&self, seconds: u64, what: &str, mut holds: impl FnMut() -> bool) {
        let end = Instant::now() + Duration::from_secs(seconds);
        while Instant::now() < end {
            assert!(holds(), "it is no longer so that {what}");
            std::thread::sleep(Duration::from_millis(300));
        }
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        let kubectl = |arguments: &str| {
            self.command("kubectl")
                .args(arguments.split(' '))
                .output()
                .unwrap()
                .stdout
        };
        if std::thread::panicking() {
            let state = [
                kubectl("get rayjobs,rayclusters,rayservices,rayclusterpools,jobs,pods -o wide"),
                kubectl("get events"),
                kubectl("logs -l ray.io/originated-from-crd --all-containers"),
            ];
            eprintln!("{}\n{}", String::from_utf8_lossy(&state.concat()), self.operator_log());
        }
        // The next test needs the node, so the Pods get no time to stop.
        kubectl("delete rayclusterpools,raycronjobs,rayservices,rayjobs,rayclusters --all --wait=false");
        kubectl("delete pods --all --force --wait=false");
        let guests = String::from_utf8(kubectl("get submissionmodes,raypolicies -o name")).unwrap();
        for guest in guests.lines().filter(|guest| guest.ends_with(&self.namespace)) {
            kubectl(&format!("delete {guest}"));
        }
        kubectl(&format!("delete namespace {} --wait=false", self.namespace));
    }
}
