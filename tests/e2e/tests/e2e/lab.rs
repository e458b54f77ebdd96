//! A test's corner of the local cluster.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::{Once, RwLock};
use std::time::{Duration, Instant};

use rayprism_api::object::Kind;
use rayprism_operator::kube::{Api, Client, Filter, Scope};
use serde_json::{Value, json};

/// Tests share two cores, so a cluster can take a minute to start.
pub const PATIENCE: Duration = Duration::from_secs(300);

pub fn workspace() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../..")
        .canonicalize()
        .unwrap()
}

/// This test program is in `target/release/deps`.
pub fn binary() -> PathBuf {
    std::env::current_exe()
        .unwrap()
        .ancestors()
        .nth(2)
        .unwrap()
        .join("rayprism")
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// Standard output, of a command that must succeed.
pub fn stdout(output: Output) -> String {
    let (out, errors) = (
        String::from_utf8_lossy(&output.stdout),
        String::from_utf8_lossy(&output.stderr),
    );
    assert!(output.status.success(), "{}\n{out}\n{errors}", output.status);
    out.into_owned()
}

#[track_caller]
pub fn assert_contains(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "expected {part:?} in:\n{text}");
}

/// A process that ends with the test.
pub struct Process(pub Child);

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// A test that needs every namespace, or both cores, has the cluster to itself.
static CLUSTER: RwLock<()> = RwLock::new(());

pub struct Lab {
    pub namespace: String,
    pub folder: tempfile::TempDir,
    /// For each command that starts from now on.
    pub variables: Vec<(&'static str, String)>,
    runtime: tokio::runtime::Runtime,
    client: Client,
    operator: Option<Process>,
    metrics_port: u16,
    _claim: Box<dyn std::any::Any>,
}

impl Lab {
    pub fn new(name: &str) -> Self {
        let mut lab = Self::without_operator(name);
        lab.start_operator(&[]);
        lab
    }

    pub fn without_operator(name: &str) -> Self {
        Self::with_claim(name, Box::new(CLUSTER.read()))
    }

    pub fn alone(name: &str) -> Self {
        Self::with_claim(name, Box::new(CLUSTER.write()))
    }

    /// Another namespace, for the same test.
    pub fn neighbour(&self, name: &str) -> Self {
        Self::with_claim(name, Box::new(()))
    }

    fn with_claim(name: &str, claim: Box<dyn std::any::Any>) -> Self {
        let state = std::env::var("RAYPRISM_LAB").expect("these tests run only in the local cluster: make test-e2e");
        let (folder, namespace) = (tempfile::tempdir().unwrap(), format!("{name}-{}", std::process::id()));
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
        CRDS.call_once(|| {
            lab.kubectl(&["apply", "-f", workspace().join("crds").to_str().unwrap()]);
            // Not `kubectl wait`, which fails on a CRD that has no conditions yet.
            let list = || {
                lab.command("kubectl")
                    .args([
                        "get",
                        "rayjobs,rayclusters,rayservices,raycronjobs,rayclusterpools,submissionmodes,raypolicies",
                    ])
                    .output()
                    .unwrap()
            };
            lab.until_true("the CRDs", || list().status.success());
        });
        lab.kubectl(&["create", "namespace", &lab.namespace]);
        lab.kubectl(&["config", "set-context", "--current", "--namespace", &lab.namespace]);
        lab.until("the namespace's account", || {
            lab.find(&Kind::SERVICE_ACCOUNT, "default")
        });
        lab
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

    pub fn try_rayprism(&self, arguments: &[&str]) -> Output {
        self.command(binary()).args(arguments).output().unwrap()
    }

    pub fn rayprism(&self, arguments: &[&str]) -> String {
        stdout(self.try_rayprism(arguments))
    }

    /// A `mode` command that has to find this test's operator among the others.
    pub fn mode_command(&self, arguments: &[&str]) -> Output {
        self.try_rayprism(&[&["mode"], arguments, &["--operator-namespace", &self.namespace]].concat())
    }

    pub fn install(&self, component: &Path, arguments: &[&str]) {
        let fixed = [
            "install",
            component.to_str().unwrap(),
            "--only-namespace",
            &self.namespace,
        ];
        stdout(self.mode_command(&[&fixed, arguments].concat()));
    }

    /// Returns once it is ready.
    pub fn start_operator(&mut self, flags: &[&str]) {
        self.spawn_operator(flags);
        self.until("the operator", || {
            self.scrape("/readyz")
                .filter(|answer| answer.starts_with("HTTP/1.0 200"))
        });
    }

    /// Kills the one that runs, if any, with no warning.
    pub fn spawn_operator(&mut self, flags: &[&str]) {
        self.kill_operator();
        self.metrics_port = free_port();
        let log = File::options()
            .create(true)
            .append(true)
            .open(self.folder.path().join("operator.log"))
            .unwrap();
        let mut command = self.command(binary());
        command.args([
            "operator",
            "--watch-namespace",
            &self.namespace,
            "--enable-leader-election=false",
        ]);
        command.args([
            "--metrics-addr",
            &format!("127.0.0.1:{}", self.metrics_port),
            "--health-probe-bind-address=0",
        ]);
        command
            .args(["--log-stdout-encoder=console", "--enable-metrics"])
            .args(flags);
        self.operator = Some(Process(
            command.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap(),
        ));
    }

    pub fn kill_operator(&mut self) {
        self.operator = None;
    }

    /// A figure from the operator's `/proc/PID/status`, such as `VmRSS`.
    pub fn operator_mib(&self, figure: &str) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.operator.as_ref().unwrap().0.id())).unwrap();
        let line = status.lines().find(|line| line.starts_with(figure)).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() >> 10
    }

    /// Not by the log's end: Ray writes a line of its own at about the time of the driver's first.
    pub fn until_logged(&self, job: &str, line: &str) {
        let log = || String::from_utf8_lossy(&self.try_rayprism(&["logs", job]).stdout).into_owned();
        self.until_true(&format!("the line {line:?}"), || {
            log().lines().any(|logged| logged == line)
        });
    }

    pub fn until_no_cluster(&self) {
        self.until_true("the cluster to go", || {
            self.list(&Kind::RAY_CLUSTER).is_empty() && self.pods("head").is_empty()
        });
    }

    pub fn operator_log(&self) -> String {
        fs::read_to_string(self.folder.path().join("operator.log")).unwrap_or_default()
    }

    pub fn scrape(&self, path: &str) -> Option<String> {
        let (mut stream, mut answer) = (
            TcpStream::connect(("127.0.0.1", self.metrics_port)).ok()?,
            String::new(),
        );
        write!(stream, "GET {path} HTTP/1.0\r\n\r\n")
            .and_then(|()| stream.read_to_string(&mut answer))
            .ok()?;
        Some(answer)
    }

    /// The sum of the series that begin with `prefix`.
    pub fn metric(&self, prefix: &str) -> f64 {
        let metrics = self.scrape("/metrics").unwrap();
        metrics
            .lines()
            .filter(|line| line.starts_with(prefix))
            .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
            .sum()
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

    /// The Pods whose `ray.io/node-type` is that.
    pub fn pods(&self, node_type: &str) -> Vec<Value> {
        self.list(&Kind::POD)
            .into_iter()
            .filter(|pod| pod["metadata"]["labels"]["ray.io/node-type"] == node_type)
            .collect()
    }

    pub fn head(&self) -> String {
        self.until("a head", || self.pods("head").pop().map(|head| name_of(&head)))
    }

    /// Ray's own answer to a GET.
    pub fn ask_ray(&self, path: &str) -> Value {
        let url = format!("http://127.0.0.1:8265{path}");
        let curl = r#"curl -sS -H "Authorization: Bearer ${RAY_AUTH_TOKEN-}" "$0""#;
        serde_json::from_str(&self.kubectl(&["exec", &self.head(), "--", "sh", "-c", curl, &url])).unwrap()
    }

    pub fn ray_log(&self, job: &Value) -> String {
        self.ask_ray(&format!("/api/jobs/{}/logs", job["status"]["jobId"].as_str().unwrap()))["logs"]
            .as_str()
            .unwrap()
            .to_owned()
    }

    pub fn events(&self, reason: &str) -> Vec<Value> {
        self.list(&Kind::EVENT)
            .into_iter()
            .filter(|event| event["reason"] == reason)
            .collect()
    }

    #[track_caller]
    pub fn until<T>(&self, what: &str, mut found: impl FnMut() -> Option<T>) -> T {
        let deadline = Instant::now() + PATIENCE;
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

    pub fn job(&self, name: &str) -> Value {
        self.find(&Kind::RAY_JOB, name).unwrap()
    }

    /// The job, once its status is as wanted. If it ends otherwise, the test fails at once.
    #[track_caller]
    pub fn job_when(&self, name: &str, wanted: impl Fn(&Value) -> bool) -> Value {
        let is_over = |status: &Value| status["endTime"].is_string();
        let job = self.until(name, || {
            Some(self.job(name)).filter(|job| wanted(&job["status"]) || is_over(&job["status"]))
        });
        assert!(wanted(&job["status"]), "{name} ended with {:#}", job["status"]);
        job
    }

    #[track_caller]
    pub fn job_in(&self, name: &str, phase: &str) -> Value {
        self.job_when(name, |status| status["jobDeploymentStatus"] == phase)
    }

    #[track_caller]
    pub fn job_running(&self, name: &str) -> Value {
        self.job_when(name, |status| status["jobStatus"] == "RUNNING")
    }

    #[track_caller]
    pub fn job_saying(&self, name: &str, part: &str) -> Value {
        self.job_when(name, |status| {
            status["message"].as_str().is_some_and(|message| message.contains(part))
        })
    }

    #[track_caller]
    pub fn job_succeeds(&self, name: &str) -> Value {
        let job = self.job_in(name, "Complete");
        assert_eq!(
            (&job["status"]["jobStatus"], &job["status"]["succeeded"]),
            (&json!("SUCCEEDED"), &json!(1))
        );
        job
    }

    #[track_caller]
    pub fn job_fails(&self, name: &str, reason: &str) -> Value {
        let job = self.job_in(name, "Failed");
        assert_eq!(job["status"]["reason"], reason, "{:#}", job["status"]);
        job
    }

    /// Starts a cluster for jobs to select, and returns once it is ready.
    pub fn shared_cluster(&self, spec: Value) {
        self.apply(&crate::manifests::cluster(crate::manifests::SHARED, spec));
        self.until_true("the shared cluster", || {
            self.find(&Kind::RAY_CLUSTER, crate::manifests::SHARED).unwrap()["status"]["state"] == "ready"
        });
    }

    /// Lets the jobs that run [`crate::manifests::UNTIL_RELEASED`] end.
    pub fn release(&self) {
        self.kubectl(&["exec", &self.head(), "-c", "ray", "--", "touch", "/tmp/release"]);
    }
}

pub fn name_of(object: &Value) -> String {
    object["metadata"]["name"].as_str().unwrap().to_owned()
}

/// The job's attempt record.
pub fn record(job: &Value) -> Value {
    job["metadata"]["annotations"]["rayprism.dev/attempt"]
        .as_str()
        .map_or(Value::Null, |text| serde_json::from_str(text).unwrap())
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
        guests
            .lines()
            .filter(|it| it.ends_with(&self.namespace))
            .for_each(|it| _ = kubectl(&format!("delete {it}")));
        kubectl(&format!("delete namespace {} --wait=false", self.namespace));
    }
}
