//! Images: where a workload's images may come from, and which tags they may not have.

use rayprism_policy_sdk::{Policy, Result, Subject, Violation, export_policy};

const DOCKER_HUB: &str = "docker.io";

#[derive(Default, serde::Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Config {
    allowed_prefixes: Vec<String>,
    forbidden_tags: Vec<String>,
}

fn check_config(config: &Config) -> Vec<Violation> {
    let is_wrong = |prefix: &String| prefix.is_empty() || prefix.contains('*') || prefix.contains("://");
    match config.allowed_prefixes.iter().position(is_wrong) {
        Some(index) => {
            let message = "must be how an image's name begins, such as registry.example.com/ml/";
            vec![Violation::new(format!("config.allowedPrefixes[{index}]"), message)]
        }
        None if config.allowed_prefixes.is_empty() && config.forbidden_tags.is_empty() => {
            vec![Violation::new("config", "set allowedPrefixes or forbiddenTags")]
        }
        None => Vec::new(),
    }
}

fn validate(subject: &Subject, config: &Config) -> Result<Vec<Violation>> {
    // The autoscaler has Ray's image unless it names another, and one remedy will do for both.
    let is_named = |image: &str| subject.containers().any(|it| it.pointer.is_some() && it.image == image);
    let containers = subject
        .containers()
        .filter(|it| it.pointer.is_some() || !is_named(&it.image));
    let mut images: Vec<_> = containers
        .map(|it| (format!("{}.image", it.field), it.image.clone()))
        .collect();
    images.extend(
        subject
            .pods
            .iter()
            .flat_map(|pods| &pods.image_volumes)
            .map(|it| (it.field.clone(), it.image.clone())),
    );
    for pointer in ["/runtime_env/image_uri", "/runtime_env/container/image"] {
        let image = subject.request.as_ref().and_then(|request| request.string(pointer));
        images.extend(image.map(|image| (format!("request{}", pointer.replace('/', ".")), image)));
    }
    Ok(images
        .into_iter()
        .filter_map(|(field, image)| Some(Violation::new(field, objection(&image, config)?)))
        .collect())
}

fn objection(
    image: &str,
    Config {
        allowed_prefixes,
        forbidden_tags,
    }: &Config,
) -> Option<String> {
    let is_allowed = |name: &String| allowed_prefixes.iter().any(|prefix| begins_with(name, prefix));
    if !allowed_prefixes.is_empty() && !spellings(image).iter().any(is_allowed) {
        return Some(format!(
            "{image:?} is not allowed. Use an image from {}",
            allowed_prefixes.join(" or ")
        ));
    }
    let tag = tag(image).filter(|tag| forbidden_tags.iter().any(|forbidden| forbidden == tag))?;
    Some(format!("{image:?} has the forbidden tag {tag}. Name a version"))
}

/// A prefix with no slash is a whole name, or `example.com` would allow `example.com.evil.test/ray`.
fn begins_with(image: &str, prefix: &str) -> bool {
    let is_open = prefix.contains('/') || prefix.ends_with(':');
    image
        .strip_prefix(prefix)
        .is_some_and(|rest| is_open || rest.is_empty() || rest.starts_with(['/', ':', '@']))
}

fn split_registry(image: &str) -> Option<(&str, &str)> {
    image
        .split_once('/')
        .filter(|(first, _)| first.contains(['.', ':']) || *first == "localhost")
}

/// An image on Docker Hub may leave out the registry, and an official one `library/` too.
fn spellings(image: &str) -> Vec<String> {
    let (registry, path) = split_registry(image).unwrap_or((DOCKER_HUB, image));
    if ![DOCKER_HUB, "index.docker.io"].contains(&registry) || split_registry(path).is_some() {
        return vec![image.to_owned()];
    }
    let short = path
        .strip_prefix("library/")
        .filter(|name| !name.contains('/'))
        .unwrap_or(path);
    let full = if short.contains('/') {
        short.to_owned()
    } else {
        format!("library/{short}")
    };
    vec![image.to_owned(), format!("{DOCKER_HUB}/{full}"), full, short.to_owned()]
}

/// With neither a tag nor a digest, an image has the tag `latest`.
fn tag(image: &str) -> Option<&str> {
    let (name, implied) = image
        .split_once('@')
        .map_or((image, Some("latest")), |(name, _)| (name, None));
    name.rsplit('/').next()?.split_once(':').map(|(_, tag)| tag).or(implied)
}

export_policy!(
    Policy::new("Images", env!("CARGO_PKG_VERSION"))
        .check_config(check_config)
        .validate(validate)
);
