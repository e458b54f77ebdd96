//! Helpers that need no namespace.

use std::net::TcpListener;
use std::process::{Child, Output};
use std::sync::atomic::{AtomicU16, Ordering};

use serde_json::Value;

/// Returns a port that is free, and that no other test is given.
///
/// The ports lie below the kernel's ephemeral range. One from that range could be given out again, or be taken by a
/// client's connection, before its server has started.
pub fn free_port() -> u16 {
    static NEXT: AtomicU16 = AtomicU16::new(21_000);
    loop {
        let port = NEXT.fetch_add(1, Ordering::Relaxed);
        if TcpListener::bind(("0.0.0.0", port)).is_ok() {
            return port;
        }
    }
}

/// Returns the standard output of a command that must have succeeded.
pub fn stdout(output: Output) -> String {
    let out = String::from_utf8_lossy(&output.stdout);
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{}\n{out}\n{errors}", output.status);
    out.into_owned()
}

#[track_caller]
pub fn assert_contains(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "expected {part:?} in:\n{text}");
}

pub fn name_of(object: &Value) -> String {
    object["metadata"]["name"].as_str().unwrap().to_owned()
}

/// Parses the job's attempt record.
pub fn record(job: &Value) -> Value {
    job["metadata"]["annotations"]["rayprism.dev/attempt"]
        .as_str()
        .map_or(Value::Null, |text| serde_json::from_str(text).unwrap())
}

/// A process that ends with the test.
pub struct Process(pub Child);

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.0.kill().and_then(|()| self.0.wait());
    }
}
