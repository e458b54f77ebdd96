//! Which logins of a pull Secret are for a reference. The rules are the kubelet's, so that one Secret serves both.

use super::error::{Cause, Error};
use super::login::{Credentials, DockerConfig, without_scheme};
use super::reference;

/// A registry, and a path in it: either a reference's, or the pattern under which a login is kept.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Location<'a> {
    host: &'a str,
    port: &'a str,
    path: &'a str,
}

impl<'a> Location<'a> {
    fn new(registry: &'a str, path: &'a str) -> Self {
        let (host, port) = registry.rsplit_once(':').unwrap_or((registry, ""));
        let host = match host {
            "index.docker.io" | "registry-1.docker.io" => "docker.io",
            other => other,
        };
        Self { host, port, path }
    }

    /// Parses the key of a login. It may be a URL, in which the version of the registry's API is no part of the path.
    fn of_key(key: &'a str) -> Self {
        let key = without_scheme(key);
        let (registry, path) = key.split_once('/').unwrap_or((key, ""));
        match path.split_once('/').unwrap_or((path, "")) {
            ("v1" | "v2", rest) => Self::new(registry, rest),
            _ => Self::new(registry, path),
        }
    }

    /// Says whether this pattern matches `wanted`. The ports must be equal, and the path must be a prefix of the wanted
    /// one. Only the host has wildcards, and each stays within one label.
    fn matches(&self, wanted: &Location) -> bool {
        if self.port != wanted.port || !wanted.path.starts_with(self.path) {
            return false;
        }
        let patterns: Vec<_> = self.host.split('.').collect();
        let labels: Vec<_> = wanted.host.split('.').collect();
        patterns.len() == labels.len()
            && std::iter::zip(patterns, labels).all(|(pattern, label)| matches_wildcards(pattern, label))
    }
}

/// Says whether `text` matches a pattern in which `*` stands for any characters.
fn matches_wildcards(pattern: &str, text: &str) -> bool {
    let Some((start, after_start)) = pattern.split_once('*') else {
        return pattern == text;
    };
    let (middle, end) = after_start.rsplit_once('*').unwrap_or(("", after_start));
    let Some(mut rest) = text.strip_prefix(start).and_then(|text| text.strip_suffix(end)) else {
        return false;
    };
    for literal in middle.split('*') {
        match rest.split_once(literal) {
            Some((_, after)) => rest = after,
            None => return false,
        }
    }
    true
}

impl DockerConfig {
    /// Returns the logins to try, in order: a name comes before a wildcard, and a longer path before a shorter one.
    pub fn pull_logins(&self, reference: &str) -> Result<Vec<Credentials>, Error> {
        let reference = reference::parse(reference)?;
        let wanted = Location::new(reference.registry(), reference.repository());
        let mut logins: Vec<_> = self
            .logins()
            .map(|(key, login)| (Location::of_key(key), login))
            .filter(|(pattern, _)| pattern.matches(&wanted))
            .collect();
        // The order is descending, since `*` sorts before every character of a name.
        logins.sort_by(|(one, _), (other, _)| other.cmp(one));
        Ok(logins.into_iter().map(|(_, login)| login).collect())
    }
}

/// Calls `pull` with each login in turn, for as long as the registry answers with a 4xx status, and returns the last
/// outcome. With no logins, it pulls once, anonymously.
pub async fn with_each_login<T, Pulling>(
    logins: Vec<Credentials>,
    pull: impl Fn(Credentials) -> Pulling,
) -> Result<T, Error>
where
    Pulling: Future<Output = Result<T, Error>>,
{
    let mut logins = logins.into_iter();
    let first = logins.next().unwrap_or(Credentials::Anonymous);
    let mut outcome = pull(first).await;
    for login in logins {
        if !outcome.as_ref().is_err_and(is_turned_down) {
            break;
        }
        outcome = pull(login).await;
    }
    outcome
}

fn is_turned_down(error: &Error) -> bool {
    matches!(error, Error::Pull(_, Cause::ErrorStatus(status, _)) if status.is_client_error())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// Returns the keys whose logins are tried for the reference, in order.
    fn tried(keys: &[&str], reference: &str) -> Vec<String> {
        let auths: Value = keys.iter().map(|key| (*key, json!({"registrytoken": key}))).collect();
        let config = DockerConfig::parse(json!({"auths": auths}).to_string().as_bytes()).unwrap();
        let key_of = |login| match login {
            Credentials::RegistryToken(key) => key,
            _ => unreachable!(),
        };
        config.pull_logins(reference).unwrap().into_iter().map(key_of).collect()
    }

    #[test]
    fn a_key_matches_as_it_does_for_the_kubelet() {
        for (key, reference, expected) in [
            ("*.example.com", "eu.example.com/mode:1", true),
            ("*.example.com", "example.com/mode:1", false),
            ("*.example.com", "a.eu.example.com/mode:1", false),
            ("*.example.com", "eu.example.com.test/mode:1", false),
            ("*.dkr.*.example.com", "123.dkr.eu-west.example.com/mode:1", true),
            ("eu-*-d*r.example.com", "eu-west-docker.example.com/mode:1", true),
            ("eu*u.example.com", "eu.example.com/mode:1", false),
            ("*.example.com", "eu.example.com:5000/mode:1", false),
            ("*.example.com:5000", "eu.example.com:5000/mode:1", true),
            ("example.com/team", "example.com/team/mode:1", true),
            ("example.com/team", "example.com/other/mode:1", false),
            ("example.com/*", "example.com/team/mode:1", false),
            ("https://example.com/", "example.com/mode:1", true),
            ("https://example.com/v2/team/", "example.com/team/mode:1", true),
            ("https://index.docker.io/v1/", "team/mode:1", true),
            ("docker.io", "example.com/mode:1", false),
        ] {
            assert_eq!(
                tried(&[key], reference).len(),
                usize::from(expected),
                "{key} for {reference}"
            );
        }
    }

    #[test]
    fn the_most_specific_login_comes_first() {
        let keys = [
            "eu.example.com/team/mode",
            "eu.example.com/team",
            "eu.example.com",
            "*.example.com",
        ];
        assert_eq!(tried(&keys, "eu.example.com/team/mode:1"), keys);
    }
}
