//! Which logins of a pull Secret are for a reference. The rules are the kubelet's, so that one Secret serves both.

use super::login::{Credentials, DockerConfig};
use super::{Cause, Error};

/// A registry, and a path in it: either a reference's, or the pattern under which a login is kept.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Place<'a> {
    host: &'a str,
    port: &'a str,
    path: &'a str,
}

impl<'a> Place<'a> {
    fn new(registry: &'a str, path: &'a str) -> Self {
        let (host, port) = registry.rsplit_once(':').unwrap_or((registry, ""));
        let is_docker_hub = ["index.docker.io", "registry-1.docker.io"].contains(&host);
        Self {
            host: if is_docker_hub { "docker.io" } else { host },
            port,
            path,
        }
    }

    /// A key may be a URL, in which the version of the registry's API is no part of the path.
    fn of_key(key: &'a str) -> Self {
        let key = key.split_once("://").map_or(key, |(_, rest)| rest);
        let (registry, path) = key.split_once('/').unwrap_or((key, ""));
        let (first, rest) = path.split_once('/').unwrap_or((path, ""));
        Self::new(registry, if ["v1", "v2"].contains(&first) { rest } else { path })
    }

    /// A wildcard stays within one label of the host. A port and a path have none.
    fn covers(&self, place: &Place) -> bool {
        let patterns = self.host.split('.');
        let labels = place.host.split('.');
        self.port == place.port
            && place.path.starts_with(self.path)
            && patterns.clone().count() == labels.clone().count()
            && patterns
                .zip(labels)
                .all(|(pattern, label)| matches_wildcards(pattern, label))
    }
}

fn matches_wildcards(pattern: &str, text: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else {
        return pattern == text;
    };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = text.strip_prefix(start).and_then(|text| text.strip_suffix(end));
    between
        .and_then(|text| {
            middle
                .split('*')
                .try_fold(text, |text, part| Some(text.split_once(part)?.1))
        })
        .is_some()
}

impl DockerConfig {
    /// The logins to try, in order: a name comes before a wildcard, and a longer path before a shorter one.
    pub fn pull_logins(&self, reference: &str) -> Result<Vec<Credentials>, Error> {
        let reference = super::parse(reference)?;
        let wanted = Place::new(reference.registry(), reference.repository());
        let mut logins: Vec<_> = self.logins().map(|(key, login)| (Place::of_key(key), login)).collect();
        logins.retain(|(place, _)| place.covers(&wanted));
        // `*` sorts before every character of a name.
        logins.sort_by(|(one, _), (other, _)| other.cmp(one));
        Ok(logins.into_iter().map(|(_, login)| login).collect())
    }
}

/// Calls `pull` with each login in turn, for as long as the registry turns them down. With none, it is anonymous.
pub async fn with_each_login<T, Pulling>(
    logins: Vec<Credentials>,
    pull: impl Fn(Credentials) -> Pulling,
) -> Result<T, Error>
where
    Pulling: Future<Output = Result<T, Error>>,
{
    let mut logins = logins.into_iter();
    let mut pulled = pull(logins.next().unwrap_or(Credentials::Anonymous)).await;
    for login in logins {
        if !matches!(&pulled, Err(Error::Pull(_, Cause::Refused(status, _))) if status.is_client_error()) {
            break;
        }
        pulled = pull(login).await;
    }
    pulled
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// The keys whose logins are tried for the reference, in order.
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
