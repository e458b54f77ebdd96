//! A server that guests call, which records each request and fails as a story tells it to.

use std::collections::VecDeque;

use rayprism_api::supervision::CallAnswer;
use rayprism_operator::calls::Request;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Conduct {
    #[default]
    Accept,
    /// It answers with the status 503.
    Fail,
    /// It acts on the request, and the connection breaks before the answer.
    LoseAnswer,
    Hang,
}

#[derive(Default)]
pub struct Endpoint {
    /// What it does with the next requests, one each.
    pub next: VecDeque<Conduct>,
    /// What it does with all later ones.
    pub usual: Conduct,
    pub requests: Vec<Received>,
}

#[derive(Debug)]
pub struct Received {
    pub key: String,
    pub url: String,
    pub authorization: String,
    pub body: Option<String>,
    pub conduct: Conduct,
}

impl Endpoint {
    /// Returns `None` if it hangs.
    pub fn serve(&mut self, request: Request) -> Option<Result<CallAnswer, String>> {
        let header = |name: &str| {
            let value = request.headers.get(name);
            value.map_or("", |value| value.to_str().unwrap()).to_owned()
        };
        let conduct = self.next.pop_front().unwrap_or(self.usual);
        self.requests.push(Received {
            key: header("idempotency-key"),
            url: request.url.to_string(),
            authorization: header("authorization"),
            body: request.body.clone(),
            conduct,
        });
        let answer = |status, body: &str| CallAnswer {
            status,
            body: body.to_owned(),
            truncated: false,
        };
        match conduct {
            Conduct::Accept => Some(Ok(answer(200, "thanks"))),
            Conduct::Fail => Some(Ok(answer(503, "later"))),
            Conduct::LoseAnswer => Some(Err("the connection was closed".to_owned())),
            Conduct::Hang => None,
        }
    }

    /// Returns the position of the first request under that key that it has accepted and answered.
    pub fn first_accepted(&self, key: &str) -> Option<usize> {
        let is_it = |request: &Received| request.key == key && request.conduct == Conduct::Accept;
        self.requests.iter().position(is_it)
    }
}
