//! Starts, kills and watches the operator that serves a test's namespace.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::TcpStream;

use super::helpers::{Process, free_port};
use super::namespace::Lab;
use crate::paths::binary;

impl Lab {
    /// Makes a namespace, and starts an operator that serves it.
    pub fn new(name: &str) -> Self {
        let mut lab = Self::without_operator(name);
        lab.start_operator(&[]);
        lab
    }

    /// Starts an operator in place of any that runs, and returns once it is ready.
    pub fn start_operator(&mut self, flags: &[&str]) {
        self.spawn_operator(flags);
        self.until("the operator", || {
            self.scrape("/readyz")
                .filter(|answer| answer.starts_with("HTTP/1.0 200"))
        });
    }

    /// Kills any operator that runs, with no warning, and starts another without waiting for it.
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

    /// Reads a figure from the operator's `/proc/PID/status`, such as `VmRSS`.
    pub fn operator_mib(&self, figure: &str) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.operator.as_ref().unwrap().0.id())).unwrap();
        let line = status.lines().find(|line| line.starts_with(figure)).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() >> 10
    }

    pub fn scrape(&self, path: &str) -> Option<String> {
        let mut stream = TcpStream::connect(("127.0.0.1", self.metrics_port)).ok()?;
        let mut answer = String::new();
        write!(stream, "GET {path} HTTP/1.0\r\n\r\n")
            .and_then(|()| stream.read_to_string(&mut answer))
            .ok()?;
        Some(answer)
    }

    /// Sums the series that begin with `prefix`.
    pub fn metric(&self, prefix: &str) -> f64 {
        let metrics = self.scrape("/metrics").unwrap();
        metrics
            .lines()
            .filter(|line| line.starts_with(prefix))
            .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
            .sum()
    }
}
