//! A steady stream of requests, as a service's clients send them.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::lab::Process;

/// A request that waits for a busy node has not failed.
const PATIENCE: Duration = Duration::from_secs(60);

/// The body of an answer, or why there was no good one.
type Answer = Result<String, String>;

/// Sends one request, on a connection of its own.
pub fn get(address: &str) -> Answer {
    Client::new(address).get()
}

/// A client that keeps its connection until an answer says to close it, and never tries a request again.
struct Client {
    address: String,
    connection: Option<BufReader<TcpStream>>,
}

impl Client {
    fn new(address: &str) -> Self {
        Self {
            address: address.to_owned(),
            connection: None,
        }
    }

    fn get(&mut self) -> Answer {
        let (head, body) = self.exchange().map_err(|error| error.to_string())?;
        match head.split(' ').nth(1) {
            Some("200") => Ok(body),
            status => Err(format!("HTTP {}: {body}", status.unwrap_or_default())),
        }
    }

    /// Returns the answer's head, in lower case, and its body.
    fn exchange(&mut self) -> io::Result<(String, String)> {
        let mut connection = match self.connection.take() {
            Some(connection) => connection,
            None => BufReader::new(TcpStream::connect(&self.address)?),
        };
        connection.get_ref().set_read_timeout(Some(PATIENCE))?;
        connection
            .get_mut()
            .write_all(b"GET / HTTP/1.1\r\nHost: test\r\n\r\n")?;

        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            head += &read_line(&mut connection)?.to_lowercase();
        }
        let body = match head.lines().find_map(|line| line.strip_prefix("content-length: ")) {
            Some(length) => read_text(&mut connection, length.parse().unwrap())?,
            None => read_chunks(&mut connection)?,
        };
        if !head.contains("\nconnection: close") {
            self.connection = Some(connection);
        }
        Ok((head, body))
    }
}

fn read_line(connection: &mut impl BufRead) -> io::Result<String> {
    let mut line = String::new();
    match connection.read_line(&mut line)? {
        0 => Err(io::ErrorKind::UnexpectedEof.into()),
        _ => Ok(line),
    }
}

fn read_text(connection: &mut impl Read, length: usize) -> io::Result<String> {
    let mut bytes = vec![0; length];
    connection.read_exact(&mut bytes)?;
    Ok(String::from_utf8(bytes).unwrap())
}

fn read_chunks(connection: &mut impl BufRead) -> io::Result<String> {
    let mut body = String::new();
    loop {
        let length = usize::from_str_radix(read_line(connection)?.trim(), 16).unwrap();
        body += &read_text(connection, length)?;
        read_line(connection)?;
        if length == 0 {
            return Ok(body);
        }
    }
}

/// The requests go on until this is dropped.
pub struct Requests {
    answers: Arc<Mutex<Vec<Answer>>>,
    _client: Option<Process>,
}

impl Requests {
    /// Sends up to twenty requests a second, on a connection that is kept alive.
    pub fn to(address: &str) -> Self {
        let mut client = Client::new(address);
        let answers = std::iter::repeat_with(move || {
            std::thread::sleep(Duration::from_millis(50));
            client.get()
        });
        Self::collect(answers, None)
    }

    /// Runs a client that prints each answer on a line, and ends at its first failure.
    pub fn from_client(command: &mut Command) -> Self {
        let mut client = command.stdout(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(client.stdout.take().unwrap()).lines();
        let answers = lines.map(|line| Ok(line.unwrap()));
        let end = Err("the client has ended".to_owned());
        Self::collect(answers.chain([end]), Some(Process(client)))
    }

    fn collect(source: impl Iterator<Item = Answer> + Send + 'static, client: Option<Process>) -> Self {
        let answers = Arc::new(Mutex::new(Vec::new()));
        let shared = Arc::downgrade(&answers);
        std::thread::spawn(move || {
            for answer in source {
                let Some(answers) = shared.upgrade() else { return };
                answers.lock().unwrap().push(answer);
            }
        });
        Self {
            answers,
            _client: client,
        }
    }

    /// Whether the last twenty answers are all that.
    pub fn all_say(&self, body: &str) -> bool {
        let answers = self.answers.lock().unwrap();
        let last = answers.last_chunk::<20>();
        last.is_some_and(|last| last.iter().all(|answer| answer.as_deref() == Ok(body)))
    }

    pub fn last(&self) -> Option<Answer> {
        self.answers.lock().unwrap().last().cloned()
    }

    /// Panics unless every request so far was answered, and exactly these answers were given.
    #[track_caller]
    pub fn assert_none_failed(&self, bodies: &[&str]) {
        let mut counts = BTreeMap::<_, usize>::new();
        for answer in self.answers.lock().unwrap().iter() {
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
