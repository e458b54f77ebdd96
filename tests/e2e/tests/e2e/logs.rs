//! The submitter prints the driver's log whole and once, however large it is and however the network behaves.
//! [`crate::versions`] checks this on each version of Ray. `rayprism logs -f` follows a job to its result.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::process::Stdio;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::lab::{Lab, assert_contains, name_of, stdout};
use crate::manifests::{Adjust, SHARED, cluster, head_only, job_on_shared};

/// Where Pods reach the test's own process.
const NODE: &str = "10.88.0.1";
const MEMORY_LIMIT_MIB: usize = 128;
const HEADER: (&str, &str) = ("X-Team", "vision");

pub fn a_script_can_follow_a_job_through_its_retry_and_learn_its_result(lab: &Lab) {
    let fails_in_colour = r#"echo >>/tmp/runs; printf 'run %s \033[31mwent wrong\033[0m\n' $(wc -l </tmp/runs); false"#;
    let failing = job_on_shared("failing", "HTTPMode", fails_in_colour).with(json!({"backoffLimit": 1}));
    lab.apply(&failing);
    lab.apply(&job_on_shared("good", "HTTPMode", "echo well"));
    let errors = |output: &std::process::Output| String::from_utf8_lossy(&output.stderr).into_owned();
    assert_contains(errors(&lab.try_rayprism(&["logs", "failing"])), "has not started yet");

    let spawn = |arguments: [&str; 3]| {
        let mut command = lab.command("rayprism");
        command
            .args(arguments)
            .arg("--exit-status")
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap()
    };
    let follower = spawn(["logs", "failing", "-f"]);
    let watcher = spawn(["explain", "failing", "--watch"]);
    lab.apply(&cluster(SHARED, head_only()));
    let message = lab.job_fails("failing", "AppFailed")["status"]["message"].take();
    assert_contains(message, "run 2 went wrong");

    let followed = follower.wait_with_output().unwrap();
    let log = String::from_utf8_lossy(&followed.stdout);
    let runs: Vec<_> = log
        .lines()
        .filter(|line| line.starts_with("run "))
        .map(|line| &line[..5])
        .collect();
    assert_eq!(runs, ["run 1", "run 2"], "{}", errors(&followed));
    assert_contains(errors(&followed), "Attempt 1 has failed (AppFailed)");
    assert_contains(errors(&followed), "Following attempt 2");
    assert_eq!(followed.status.code(), Some(1));
    assert_eq!(watcher.wait_with_output().unwrap().status.code(), Some(1));
    assert_eq!(
        lab.rayprism(&["explain", "failing", "--watch"])
            .matches("run 2 went wrong")
            .count(),
        1
    );
    assert_contains(lab.rayprism(&["logs", "good", "-f", "--exit-status"]), "well\n");
    lab.rayprism(&["explain", "good", "--watch", "--exit-status"]);

    lab.apply(&failing.with(json!({"entrypoint": "true"})));
    let warning = lab.until("the warning", || lab.events("EditHasNoEffect").pop());
    assert_contains(
        &warning["note"],
        "spec.entrypoint has no effect, since the job is Failed",
    );
}

pub fn driver_log(id: &str) -> String {
    format!("/tmp/ray/session_latest/logs/job-driver-{id}.log")
}

/// Prints one line that holds every other byte, and after a pause some short ones.
fn driver(mebibytes: usize, exit_code: u8) -> String {
    let program = [
        "import sys, time",
        "out = sys.stdout.buffer",
        r#"noise = bytes(range(256)).replace(b"\n", b"") * 4113"#,
        &format!(r#"for index in range({mebibytes}): out.write(b"%d" % index + noise)"#),
        "out.flush(); time.sleep(2)",
        r#"for index in range(20): out.write(b"\nline %d \xff" % index)"#,
        &format!(r#"out.write(b"\n"); sys.exit({exit_code})"#),
    ];
    format!("python -c '{}'", program.join("\n"))
}

/// `job` makes a K8sJobMode job, from a name and an entrypoint, for a running cluster with one worker.
pub fn assert_whole_by_each_route(lab: &Lab, job: impl Fn(&str, &str) -> Value) {
    let on_worker = |name: &str, entrypoint: &str, env: Value| {
        let resources = json!({"limits": {"memory": format!("{MEMORY_LIMIT_MIB}Mi")}, "requests": {"cpu": "150m"}});
        let container = json!({"name": "submitter", "resources": resources, "env": env});
        job(name, entrypoint).with(json!({
            "jobId": name,
            "entrypointNumCpus": 0.1,
            "submitterConfig": {"backoffLimit": 0},
            "submitterPodTemplate": {"spec": {"containers": [container]}},
        }))
    };
    let large = 2 * MEMORY_LIMIT_MIB;

    let open = Network::start(Agents::Reachable);
    lab.apply(&on_worker("from-agent", &driver(large, 0), open.variables()));
    lab.job_succeeds("from-agent");
    assert_whole(lab, "from-agent", large, "SUCCEEDED");
    open.assert_used_for("GET /logs/");

    let strict = Network::start(Agents::Hidden);
    lab.apply(&on_worker("from-dashboard", &driver(large, 0), strict.variables()));
    lab.job_succeeds("from-dashboard");
    assert_whole(lab, "from-dashboard", large, "SUCCEEDED");
    strict.assert_used_for("GET /api/v0/logs/file");

    lab.apply(&on_worker("failing", &driver(1, 3), json!([])));
    lab.job_fails("failing", "AppFailed");
    assert_whole(lab, "failing", 1, "FAILED");
}

/// Between its own first and last lines, the submitter has printed exactly the file on the worker.
fn assert_whole(lab: &Lab, name: &str, mebibytes: usize, result: &str) {
    let shell = |script: &str| {
        let arguments = [
            "-euo",
            "pipefail",
            "-c",
            script,
            "bash",
            name,
            &name_of(&lab.pods("worker")[0]),
            &driver_log(name),
        ];
        stdout(lab.command("bash").args(arguments).output().unwrap())
    };
    assert_eq!(
        shell(r#"kubectl logs "job/$1" >printed; tail -n 1 printed"#),
        format!("Job {name} ended: {result}\n")
    );
    let written = shell(r#"kubectl exec "$2" -c ray -- sh -c 'cksum <"$0"' "$3""#);
    assert_eq!(shell("tail -n +2 printed | head -n -1 | cksum"), written);
    assert!(mebibytes > 1 || shell(r#"rayprism logs "$1" | cksum"#) == written);
    assert!(written.split_whitespace().last().unwrap().parse::<usize>().unwrap() > mebibytes << 20);
}

#[derive(Clone, Copy, PartialEq)]
enum Agents {
    Reachable,
    /// As under a strict service mesh, where only Services can be reached.
    Hidden,
}

/// A proxy for all of a submitter's requests. It refuses the first submission as a head does whose agent is still
/// starting, and cuts the first long reply short.
struct Network {
    address: SocketAddr,
    agents: Agents,
    seen: Mutex<Seen>,
}

#[derive(Default)]
struct Seen {
    /// The start of each, such as `GET /api/version`.
    requests: Vec<String>,
    without_header: Vec<String>,
    agent: String,
    cut_short: Option<String>,
}

impl Network {
    const CUT_AFTER: u64 = 1_000_000;
    /// The end of what Ray 2.55 says on Python 3.10, where it is not "try again later".
    const AGENT_IS_STARTING: &str = "TimeoutError: Failed to get head node agent within 10 seconds.";

    fn start(agents: Agents) -> Arc<Self> {
        let listener = TcpListener::bind((NODE, 0)).unwrap();
        let network = Arc::new(Self {
            address: listener.local_addr().unwrap(),
            agents,
            seen: Mutex::default(),
        });
        let shared = network.clone();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let network = shared.clone();
                std::thread::spawn(move || network.serve(client));
            }
        });
        network
    }

    fn variables(&self) -> Value {
        json!([
            {"name": "http_proxy", "value": format!("http://{}", self.address)},
            {"name": "no_proxy", "value": NODE},
            {"name": "RAY_JOB_HEADERS", "value": json!({HEADER.0: HEADER.1}).to_string()},
        ])
    }

    fn assert_used_for(&self, log_request: &str) {
        let seen = self.seen.lock().unwrap();
        assert_eq!(seen.without_header, [""; 0]);
        assert_eq!(seen.requests[0], "GET /api/gcs_healthz");
        assert_eq!(
            seen.requests
                .iter()
                .filter(|request| request.starts_with("POST"))
                .count(),
            2
        );
        assert_contains(seen.cut_short.as_ref().unwrap(), log_request);
    }

    /// One request. Those for the dashboard name it in their target, and the others are for the agent.
    fn serve(&self, mut client: TcpStream) -> io::Result<()> {
        let mut reader = BufReader::new(client.try_clone()?);
        let head: Vec<_> = (&mut reader)
            .lines()
            .map_while(Result::ok)
            .take_while(|line| !line.is_empty())
            .collect();
        let header = |name: &str| {
            let mut headers = head.iter().filter_map(|line| line.split_once(": "));
            headers
                .find(|(found, _)| found.eq_ignore_ascii_case(name))
                .map(|(_, value)| value)
        };
        let mut body = vec![0; header("Content-Length").map_or(0, |length| length.parse().unwrap())];
        reader.read_exact(&mut body)?;
        let [method, target, _] = head[0].split(' ').collect::<Vec<_>>()[..] else {
            panic!("{head:?}")
        };
        let dashboard = target
            .strip_prefix("http://")
            .map(|rest| rest.split_at(rest.find('/').unwrap()));

        let mut seen = self.seen.lock().unwrap();
        let request = format!("{method} {}", dashboard.map_or(target, |(_, path)| path));
        let is_first_submission = method == "POST" && !seen.requests.contains(&request);
        seen.requests.push(request.clone());
        if header(HEADER.0) != Some(HEADER.1) {
            seen.without_header.push(request.clone());
        }
        let server = dashboard.map_or(seen.agent.clone(), |(host, _)| host.to_owned());
        drop(seen);
        if is_first_submission {
            return write!(
                client,
                "HTTP/1.0 500 Internal Server Error\r\n\r\n{}",
                Self::AGENT_IS_STARTING
            );
        } else if dashboard.is_none() && self.agents == Agents::Hidden {
            return Ok(());
        }

        let mut server = TcpStream::connect(server)?;
        let kept = head[1..]
            .iter()
            .filter(|line| !line.starts_with("Connection:"))
            .cloned()
            .collect::<Vec<_>>();
        let head = format!(
            "{request} HTTP/1.1\r\nConnection: close\r\n{}\r\n\r\n",
            kept.join("\r\n")
        );
        server.write_all(&[head.as_bytes(), &body].concat())?;
        if request.starts_with("GET /api/jobs/") {
            return client.write_all(self.stand_in_for_agent(io::read_to_string(server)?).as_bytes());
        }
        let is_long = io::copy(&mut (&server).take(Self::CUT_AFTER), &mut client)? == Self::CUT_AFTER;
        if is_long && self.seen.lock().unwrap().cut_short.replace(request).is_none() {
            return Ok(());
        }
        io::copy(&mut server, &mut client).map(drop)
    }

    /// Puts this proxy's address in a job's record, in place of the agent's and at the same length.
    fn stand_in_for_agent(&self, reply: String) -> String {
        let Some((_, rest)) = reply.split_once(r#""driver_agent_http_address": "http://"#) else {
            return reply;
        };
        let (agent, _) = rest.split_once('"').unwrap();
        self.seen.lock().unwrap().agent = agent.to_owned();
        reply.replace(
            &format!("{agent}\""),
            &format!("{:1$}", format!("{}\"", self.address), agent.len() + 1),
        )
    }
}
