//! A scripted HTTP server on loopback, and the binary as its client.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Command, Output};
use std::sync::{Arc, Mutex};

#[derive(Clone)]
pub struct Request {
    /// Such as `GET /v2/`.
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
        let line = head.next()?.rsplit_once(' ')?.0.to_owned();
        let header = |line: String| {
            line.split_once(": ")
                .map(|(name, value)| (name.to_lowercase(), value.to_owned()))
        };
        let headers: HashMap<_, _> = head.filter_map(header).collect();
        let mut body = vec![
            0;
            headers
                .get("content-length")
                .map_or(0, |length| length.parse().unwrap())
        ];
        reader.read_exact(&mut body).ok()?;
        Some(Self { line, body, headers })
    }
}

/// `headers` are whole lines.
pub fn reply(code: u16, headers: &[&str], body: impl AsRef<[u8]>) -> Vec<u8> {
    let (headers, body) = (
        headers.iter().flat_map(|line| [line, "\r\n"]).collect::<String>(),
        body.as_ref(),
    );
    let head = format!(
        "HTTP/1.1 {code} \r\nconnection: close\r\ncontent-length: {}\r\n{headers}\r\n",
        body.len()
    );
    [head.as_bytes(), body].concat()
}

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

    /// Those whose line begins with `prefix`.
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

/// With `home` as its only source of settings, and first on its PATH.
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

pub fn write_script(path: &Path, text: &str) {
    // By another process: a file that this one had open for writing cannot be run while any thread is forking.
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
