//! The URL of a call, which stays below that of its endpoint whatever the guest asks for.

use rayprism_api::supervision::Call;
use url::Url;

use crate::kube::{Unusable, segment};

/// Parses the URL that an admin has given an endpoint.
pub(super) fn parse_base(text: &str) -> Result<Url, Unusable> {
    // The parser's errors never quote their input.
    let mut url = Url::parse(text.trim()).map_err(|error| format!("the endpoint's URL is invalid: {error}"))?;
    if !matches!(url.scheme(), "http" | "https") {
        return Err("the endpoint's URL must begin with http:// or https://".into());
    }
    url.set_fragment(None);
    Ok(url)
}

/// Adds the call's path to that of `base`, and its query to that of `base`.
pub(super) fn url_of(base: &Url, call: &Call) -> Result<Url, Unusable> {
    // No escape keeps a server from resolving such a segment, and some servers take a backslash for a slash.
    if call.path.split(['/', '\\']).any(|part| matches!(part, "." | "..")) {
        return Err("its path may not have the segment . or ..".into());
    }
    let mut url = base.clone();
    if !call.path.is_empty() {
        let mut path = base.path().trim_end_matches('/').to_owned();
        for part in call.path.strip_prefix('/').unwrap_or(&call.path).split('/') {
            path += &format!("/{}", segment(part));
        }
        url.set_path(&path);
    }
    if !call.query.is_empty() {
        url.query_pairs_mut().extend_pairs(call.query.iter());
    }
    Ok(url)
}

#[cfg(test)]
mod tests {
    use percent_encoding::percent_decode_str;
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;

    fn join(base: &str, call: Value) -> Result<Url, Unusable> {
        url_of(&parse_base(base)?, &serde_json::from_value(call).unwrap())
    }

    #[test]
    fn a_path_is_text_below_the_endpoints_path() {
        for (base, path, expected) in [
            ("https://h.test/hook", "", "https://h.test/hook"),
            ("https://h.test/hook/\n", "", "https://h.test/hook/"),
            ("https://h.test/hook/", "/a/b/", "https://h.test/hook/a/b/"),
            ("https://h.test/a%2Fb#part", "/c", "https://h.test/a%2Fb/c"),
            ("https://h.test", "//evil", "https://h.test//evil"),
            ("https://h.test", "@evil", "https://h.test/%40evil"),
            ("https://h.test:8", "/\\evil", "https://h.test:8/%5Cevil"),
            ("https://h.test/v1", "/%2e%2e/x", "https://h.test/v1/%252e%252e/x"),
            (
                "https://h.test/v1?k=1",
                "/a?k=2#c",
                "https://h.test/v1/a%3Fk%3D2%23c?k=1",
            ),
            ("https://h.test/v1", "/.\t./.\n./x", "https://h.test/v1/.%09./.%0A./x"),
            ("https://h.test/v1", "/..;/ é", "https://h.test/v1/..%3B/%20%C3%A9"),
        ] {
            assert_eq!(join(base, json!({"path": path})).unwrap().as_str(), expected);
        }
        for path in ["/..", "/a/../../b", "/./a", "/a\\..\\b", ".."] {
            assert!(join("https://h.test/v1", json!({"path": path})).is_err(), "{path}");
        }
    }

    #[test]
    fn a_query_follows_the_endpoints_own() {
        let url = join("http://h.test/?sig=a%2Bb", json!({"query": {"q": "x&y=#z", "a b": ""}}));
        assert_eq!(url.unwrap().as_str(), "http://h.test/?sig=a%2Bb&a+b=&q=x%26y%3D%23z");
    }

    #[test]
    fn a_bad_url_is_not_quoted() {
        for text in [
            "hooks.test/s3cret",
            "ftp://hooks.test/s3cret",
            "https://h.test:s3cret/",
            "",
        ] {
            let Unusable(error) = parse_base(text).unwrap_err();
            assert!(error.starts_with("the endpoint's URL") && !error.contains("s3cret"));
        }
    }

    proptest! {
        #[test]
        fn no_call_leaves_its_endpoint(path in "(?s)/(%2e|[/.\\\\@?#:\t\n\r ]|.){0,12}", value in "(?s).{0,9}") {
            let call = json!({"path": path, "query": {"v": value}});
            if let Ok(url) = join("https://h.test:8/v1?k=1", call) {
                let sent = Url::parse(url.as_str()).unwrap();
                prop_assert_eq!(sent.origin().ascii_serialization(), "https://h.test:8");
                prop_assert_eq!(percent_decode_str(sent.path()).decode_utf8().unwrap(), format!("/v1{path}"));
                let pairs = Vec::from_iter(sent.query_pairs().into_owned());
                prop_assert_eq!(pairs, [("k".to_owned(), "1".to_owned()), ("v".to_owned(), value)]);
            }
        }
    }
}
