//! Whole logs in a real S3 server.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::lab::{Lab, Process, assert_contains, free_port, stdout};
use crate::logs::driver_log;
use crate::manifests::*;

pub const STORE: &str = "--log-store=s3://logs/team";
const KEY: (&str, &str) = ("tester", "not-a-secret");

/// Lines of 1,000 bytes that differ and are not UTF-8, and a last one that is.
pub fn driver(megabytes: u32) -> String {
    let print = format!(r#"for i in range({megabytes}): sys.stdout.buffer.write((b"%998d\xff\n" % i) * 1000)"#);
    format!("python -c 'import sys\n{print}'; echo the end")
}

#[test]
#[ignore = "long: make test-long runs it"]
fn a_gigabyte_arrives_byte_for_byte_in_little_memory_while_other_jobs_go_on() {
    let mut lab = Lab::alone("gigabyte");
    let s3 = S3::start(&mut lab);
    lab.start_operator(&[STORE, "--save-logs-timeout=280"]);
    lab.apply(&job(
        "large",
        "HTTPMode",
        &format!("{UNTIL_RELEASED}; {}", driver(1000)),
        head_only(),
    ));
    let running = lab.job_running("large")["status"].take();
    let run_other = |name: &str| {
        let started = Instant::now();
        let selector = json!({"clusterSelector": {"ray.io/cluster": running["rayClusterName"]}});
        lab.apply(&job_on_shared(name, "HTTPMode", "echo short").with(selector));
        lab.job_succeeds(name);
        lab.until_true("its log", || s3.checksum(&lab, name).is_some());
        println!("{name} took {:.1?}, until its log was in the store", started.elapsed());
    };
    run_other("before");

    let memory_before = lab.operator_mib("VmRSS");
    s3.gate.allow(500_000_000);
    lab.release();
    lab.job_succeeds("large");
    let started = Instant::now();
    run_other("beside");
    lab.until_true("half of it", || s3.gate.is_holding.load(Relaxed));
    run_other("behind");
    assert_eq!(s3.checksum(&lab, "large"), None);
    s3.gate.allow(u64::MAX);
    let stored = lab.until("the log", || s3.checksum(&lab, "large"));
    let growth = lab.operator_mib("VmHWM") - memory_before;
    println!(
        "the upload took {:.1?}, and the operator's memory grew by at most {growth} MiB",
        started.elapsed()
    );
    assert!(growth < 50, "{growth} MiB");

    let file = driver_log(running["jobId"].as_str().unwrap());
    assert_eq!(
        stored,
        lab.kubectl(&["exec", &lab.head(), "--", "sh", "-c", r#"cksum <"$0""#, &file])
    );
    assert!(stored.split_whitespace().last().unwrap().parse::<u64>().unwrap() > 1_000_000_000);
    lab.patch("rayjob", "large", json!({"spec": {"shutdownAfterJobFinishes": true}}));
    lab.until_no_cluster();
    assert_eq!(shell(&lab, "rayprism logs large | cksum", &[]), Some(stored));
    assert_eq!(lab.events("FailedToSaveLog"), [Value::Null; 0]);

    lab.kubectl(&["delete", "rayjob", "before"]);
    assert_contains(lab.rayprism(&["logs", "before", STORE]), "\nshort\n");
}

#[test]
#[ignore = "long: make test-long runs it"]
fn an_upload_that_fails_holds_no_cluster_and_leaves_no_log_that_passes_for_whole() {
    const TIMEOUT: i64 = 30;
    let mut lab = Lab::without_operator("store-down");
    let mut s3 = S3::start(&mut lab);
    let flags = [STORE, &format!("--save-logs-timeout={TIMEOUT}")];
    lab.start_operator(&flags);
    let run = |lab: &Lab, name: &str| {
        lab.apply(&job(name, "HTTPMode", &driver(30), head_only()).with(json!({"shutdownAfterJobFinishes": true})));
        lab.job_succeeds(name);
    };
    let assert_only_its_end_is_kept = |lab: &Lab, name: &str, warning: &str| {
        lab.until_no_cluster();
        let about = |reason| {
            lab.events(reason)
                .into_iter()
                .find(|event| event["regarding"]["name"] == name)
        };
        assert_contains(&lab.until("a warning", || about("FailedToSaveLog"))["note"], warning);
        let time = |text: &Value| text.as_str().unwrap().parse::<Timestamp>().unwrap().as_second();
        let held = time(&about("DeletedRayCluster").unwrap()["eventTime"]) - time(&lab.job(name)["status"]["endTime"]);
        println!("{name} held its cluster for {held} s");
        assert!(held <= TIMEOUT + 5, "{held} s");
        let printed = lab.try_rayprism(&["logs", name]);
        assert!(printed.stdout.ends_with(b"the end\n") && printed.stdout.len() <= 256 << 10);
        assert_contains(String::from_utf8_lossy(&printed.stderr), "only a part of the log");
    };

    for (name, is_mended) in [("resumed", true), ("stalled", false)] {
        s3.gate.allow(12_000_000);
        run(&lab, name);
        lab.until_true("a part of it", || s3.gate.is_holding.load(Relaxed));
        lab.kill_operator();
        assert_eq!(s3.checksum(&lab, name), None);
        s3.gate.allow(if is_mended { u64::MAX } else { 0 });
        lab.start_operator(&flags);
        lab.until_no_cluster();
    }
    assert!(lab.try_rayprism(&["logs", "resumed"]).stdout.len() > 30_000_000);
    assert_only_its_end_is_kept(&lab, "stalled", "did not finish within 30 s");
    assert_eq!(s3.checksum(&lab, "stalled"), None);

    s3.server = None;
    run(&lab, "down");
    assert_only_its_end_is_kept(&lab, "down", "cannot write to s3://logs/team");
    assert_eq!(
        lab.metric(&format!(
            r#"rayprism_log_saves_total{{namespace="{}",result="failed"}}"#,
            lab.namespace
        )),
        2.0
    );
}

fn shell(lab: &Lab, script: &str, arguments: &[&str]) -> Option<String> {
    let output = lab
        .command("bash")
        .args(["-euo", "pipefail", "-c", script, "bash"])
        .args(arguments)
        .output()
        .unwrap();
    output.status.success().then(|| stdout(output))
}

pub struct S3 {
    server: Option<Process>,
    port: u16,
    gate: Arc<Gate>,
}

impl S3 {
    /// Whatever the lab starts from now on reaches it through the gate.
    pub fn start(lab: &mut Lab) -> Self {
        let folder = lab.folder.path().to_owned();
        let port = free_port();
        let identity =
            json!({"name": KEY.0, "credentials": [{"accessKey": KEY.0, "secretKey": KEY.1}], "actions": ["Admin"]});
        fs::write(folder.join("s3.json"), json!({"identities": [identity]}).to_string()).unwrap();
        let mut weed = lab.command("weed");
        weed.args([
            "server",
            "-ip=127.0.0.1",
            "-ip.bind=127.0.0.1",
            "-dir=.",
            "-s3",
            "-s3.config=s3.json",
            "-s3.port.iceberg=0",
        ]);
        weed.args([
            "-master.volumeSizeLimitMB=512",
            "-volume.max=30",
            "-volume.minFreeSpace=0",
            "-master.telemetry=false",
            &format!("-s3.port={port}"),
        ]);
        for flag in [
            "master.port",
            "master.port.grpc",
            "volume.port",
            "volume.port.grpc",
            "filer.port",
            "filer.port.grpc",
            "s3.port.grpc",
        ] {
            weed.arg(format!("-{flag}={}", free_port()));
        }
        let log = File::create(folder.join("weed.log")).unwrap();
        let server = Some(Process(
            weed.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap(),
        ));
        let (gate, gate_port) = Gate::start(port);
        let mut s3 = Self { server, port, gate };
        lab.until("the bucket", || {
            if let Some(status) = s3.server.as_mut()?.0.try_wait().unwrap() {
                let log = fs::read_to_string(folder.join("weed.log")).unwrap();
                panic!("the S3 server has ended with {status}:\n{log}");
            }
            s3.request(lab, "PUT", "logs")
        });
        lab.variables = vec![
            ("AWS_ACCESS_KEY_ID", KEY.0.to_owned()),
            ("AWS_SECRET_ACCESS_KEY", KEY.1.to_owned()),
            ("AWS_ENDPOINT", format!("http://127.0.0.1:{gate_port}")),
            ("AWS_ALLOW_HTTP", "true".to_owned()),
        ];
        s3
    }

    /// By another client than ours. Returns the checksum and the length of the answer, unless that is an error.
    fn request(&self, lab: &Lab, method: &str, path: &str) -> Option<String> {
        let script = r#"curl -fsS --aws-sigv4 aws:amz:us-east-1:s3 -H 'x-amz-content-sha256: UNSIGNED-PAYLOAD' \
            -u "$1" -X "$2" "$3" | cksum"#;
        shell(
            lab,
            script,
            &[
                &format!("{}:{}", KEY.0, KEY.1),
                method,
                &format!("http://127.0.0.1:{}/{path}", self.port),
            ],
        )
    }

    pub fn checksum(&self, lab: &Lab, job: &str) -> Option<String> {
        let uid = lab.job(job)["metadata"]["uid"].take();
        self.request(
            lab,
            "GET",
            &format!("logs/team/{}/{job}/{}/1.log", lab.namespace, uid.as_str().unwrap()),
        )
    }
}

/// A proxy that lets only so many bytes of large uploads through, and then holds them. Small requests always pass.
struct Gate {
    allowed: AtomicU64,
    is_holding: AtomicBool,
}

impl Gate {
    const LARGE_READ: usize = 16 << 10;

    fn start(server: u16) -> (Arc<Self>, u16) {
        let gate = Arc::new(Self {
            allowed: u64::MAX.into(),
            is_holding: false.into(),
        });
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let shared = gate.clone();
        let port = listener.local_addr().unwrap().port();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let gate = shared.clone();
                std::thread::spawn(move || gate.serve(client, TcpStream::connect(("127.0.0.1", server))?));
            }
        });
        (gate, port)
    }

    fn allow(&self, bytes: u64) {
        self.allowed.store(bytes, Relaxed);
        self.is_holding.store(false, Relaxed);
    }

    fn serve(&self, mut client: TcpStream, mut server: TcpStream) -> io::Result<()> {
        let mut answers = server.try_clone()?;
        let mut back = client.try_clone()?;
        std::thread::spawn(move || (io::copy(&mut answers, &mut back), back.shutdown(Shutdown::Both)));
        let mut buffer = vec![0; 4 * Self::LARGE_READ];
        while let length @ 1.. = client.read(&mut buffer)? {
            let take = || {
                self.allowed
                    .fetch_update(Relaxed, Relaxed, |left| left.checked_sub(length as u64))
            };
            while length >= Self::LARGE_READ && take().is_err() {
                self.is_holding.store(true, Relaxed);
                std::thread::sleep(Duration::from_millis(50));
            }
            server.write_all(&buffer[..length])?;
        }
        server.shutdown(Shutdown::Both)
    }
}
