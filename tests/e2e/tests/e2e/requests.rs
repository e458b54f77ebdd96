//! A steady stream of requests, as a service's clients send them.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// A request that waits for a busy node has not failed.
const PATIENCE: Duration = Duration::from_secs(60);

/// The body of the answer, or why there was no good one. Each request has a connection of its own.
pub fn get(address: &str) -> Result<String, String> {
    let exchange = || {
        let mut stream = TcpStream::connect(address)?;
        let mut answer = String::new();
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.write_all(b"GET / HTTP/1.0\r\nHost: test\r\n\r\n")?;
        stream.read_to_string(&mut answer).map(|_| answer)
    };
    let answer = exchange().map_err(|error| error.to_string())?;
    match answer.split_once("\r\n\r\n") {
        Some((head, _)) if head.split(' ').nth(1) != Some("200") => Err(answer),
        // Serve sends chunks even to a client of HTTP/1.0. Every other line is a length.
        Some((head, body)) if head.contains("chunked") => Ok(body.lines().skip(1).step_by(2).collect()),
        Some((_, body)) => Ok(body.to_owned()),
        None => Err(answer),
    }
}

/// It goes on until it is dropped.
pub struct Requests(Arc<Mutex<Vec<Result<String, String>>>>);

impl Requests {
    /// Up to twenty a second.
    pub fn to(address: String) -> Self {
        let answers = Arc::new(Mutex::new(Vec::new()));
        let shared = Arc::downgrade(&answers);
        std::thread::spawn(move || {
            while let (answer, Some(answers)) = (get(&address), shared.upgrade()) {
                answers.lock().unwrap().push(answer);
                std::thread::sleep(Duration::from_millis(50));
            }
        });
        Self(answers)
    }

    /// Whether the last twenty answers are all that.
    pub fn all_say(&self, body: &str) -> bool {
        self.0
            .lock()
            .unwrap()
            .last_chunk::<20>()
            .is_some_and(|last| last.iter().all(|answer| answer.as_deref() == Ok(body)))
    }

    /// Panics unless every request so far was answered, and exactly these answers were given.
    #[track_caller]
    pub fn assert_none_failed(&self, bodies: &[&str]) {
        let mut counts = BTreeMap::<_, usize>::new();
        for answer in self.0.lock().unwrap().iter() {
            *counts.entry(answer.clone()).or_default() += 1;
        }
        println!("answers: {counts:?}");
        assert!(
            counts
                .keys()
                .map(Result::as_deref)
                .eq(bodies.iter().map(|body| Ok(*body))),
            "{counts:#?}"
        );
    }
}
