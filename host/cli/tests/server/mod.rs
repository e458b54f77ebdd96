//! Runs a scripted HTTP server on loopback, and the binary as its client.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Command, Output};
use std::sync::{Arc, Mutex};

#[derive(Clone)]
pub struct Request {
    /// The method and the path, such as `GET /v2/`.
    pub line: String,
    pub body: Vec<u8>,
    headers: HashMap<String, String>,
}

impl Request {
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }

    fn read(stream: &TcpStream) -> Option<Self> {
        let mut reader = BufReader::new(stream);
        let mut head = reader
            .by_ref()
            .lines()
            .map_while(Result::ok)
            .take_while(|line| !line.is_empty());
        let first_line = head.next()?;
        let (line, _http_version) = first_line.rsplit_once(' ')?;

        let mut headers = HashMap::new();
        for header in head {
            if let Some((name, value)) = header.split_once(": ") {
                headers.insert(name.to_lowercase(), value.to_owned());
            }
        }

        let length = headers
            .get("content-length")
            .map_or(0, |length| length.parse().unwrap());
        let mut body = vec![0; length];
        reader.read_exact(&mut body).ok()?;
        Some(Self {
            line: line.to_owned(),
            body,
            headers,
        })
    }
}

/// Builds an HTTP response. Each of `headers` is a whole line, such as `location: /v2/`.
pub fn reply(code: u16, headers: &[&str], body: impl AsRef<[u8]>) -> Vec<u8> {
    let body = body.as_ref();
    let headers: String = headers.iter().flat_map(|line| [line, "\r\n"]).collect();
    let head = format!(
        "HTTP/1.1 {code} \r\nconnection: close\r\ncontent-length: {}\r\n{headers}\r\n",
        body.len()
    );
    [head.as_bytes(), body].concat()
}

/// A server that answers one request for each connection, and keeps the requests.
pub struct Server {
    pub address: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Server {
    pub fn start(answer: impl Fn(&Request) -> Vec<u8> + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self {
            address: listener.local_addr().unwrap().to_string(),
            requests: Arc::default(),
        };
        let requests = server.requests.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let Some(request) = Request::read(&stream) else {
                    continue;
                };
                requests.lock().unwrap().push(request.clone());
                _ = stream.write_all(&answer(&request));
            }
        });
        server
    }

    /// Returns the requests so far whose line begins with `prefix`.
    pub fn requests(&self, prefix: &str) -> Vec<Request> {
        self.requests
            .lock()
            .unwrap()
            .iter()
            .filter(|request| request.line.starts_with(prefix))
            .cloned()
            .collect()
    }
}

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_rayprism");

/// Returns a command that has `home` as its only source of settings, and first on its PATH.
pub fn command(program: &str, home: &Path) -> Command {
    let mut command = Command::new(program);
    command
        .env_clear()
        .current_dir(home)
        .env("HOME", home)
        .env("PATH", format!("{}:/usr/bin:/bin", home.display()));
    command.env("RAYPRISM_CACHE", env!("CARGO_TARGET_TMPDIR"));
    command
}

/// Writes an executable shell script.
pub fn write_script(path: &Path, text: &str) {
    // Another process writes it. A file that this one had open for writing could not be run while a thread forks.
    let mut shell = Command::new("sh");
    shell
        .args(["-c", r#"printf '#!/bin/sh\n%s\n' "$1" >"$0" && chmod +x "$0""#])
        .arg(path)
        .arg(text);
    assert!(shell.status().unwrap().success());
}

#[track_caller]
pub fn assert_succeeds(output: Output) {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[track_caller]
pub fn assert_fails(output: Output, words: &str) {
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(
        !output.status.success() && errors.contains(words),
        "expected {words:?} in: {errors}"
    );
}
