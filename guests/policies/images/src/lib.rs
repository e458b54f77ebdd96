//! Images: where a workload's images may come from, and which tags they may not have.

use rayprism_policy_sdk::{Policy, Result, Subject, Violation, export_policy};

const DOCKER_HUB: &str = "docker.io";
const DOCKER_HUB_ALIAS: &str = "index.docker.io";

/// Where a request to Ray can name an image.
const REQUEST_POINTERS: [&str; 2] = ["/runtime_env/image_uri", "/runtime_env/container/image"];

#[derive(Default, serde::Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Config {
    /// How an image's name may begin. An empty list allows all.
    allowed_prefixes: Vec<String>,
    forbidden_tags: Vec<String>,
}

/// One place in which the workload names an image.
struct Reference {
    field: String,
    image: String,
}

fn check_config(config: &Config) -> Vec<Violation> {
    for (index, prefix) in config.allowed_prefixes.iter().enumerate() {
        if prefix.is_empty() || prefix.contains('*') || prefix.contains("://") {
            let message = "must be how an image's name begins, such as registry.example.com/ml/";
            return vec![Violation::new(format!("config.allowedPrefixes[{index}]"), message)];
        }
    }
    if config.allowed_prefixes.is_empty() && config.forbidden_tags.is_empty() {
        return vec![Violation::new("config", "set allowedPrefixes or forbiddenTags")];
    }
    Vec::new()
}

fn validate(subject: &Subject, config: &Config) -> Result<Vec<Violation>> {
    let mut violations = Vec::new();
    for Reference { field, image } in references(subject) {
        if let Err(message) = check_image(&image, config) {
            violations.push(Violation::new(field, message));
        }
    }
    Ok(violations)
}

/// Lists the images of the containers, of the image volumes and of the runtime env.
fn references(subject: &Subject) -> Vec<Reference> {
    let mut references = Vec::new();
    for container in subject.containers() {
        // The autoscaler has Ray's image unless it names another, and one remedy will do for both.
        let is_added_by_operator = container.pointer.is_none();
        if is_added_by_operator && is_in_a_template(subject, &container.image) {
            continue;
        }
        references.push(Reference {
            field: format!("{}.image", container.field),
            image: container.image.clone(),
        });
    }
    for volume in subject.pods.iter().flat_map(|pods| &pods.image_volumes) {
        references.push(Reference {
            field: volume.field.clone(),
            image: volume.image.clone(),
        });
    }
    if let Some(request) = &subject.request {
        for pointer in REQUEST_POINTERS {
            if let Some(image) = request.string(pointer) {
                let field = format!("request{}", pointer.replace('/', "."));
                references.push(Reference { field, image });
            }
        }
    }
    references
}

/// Whether a container that is written in one of the Pod templates has this image.
fn is_in_a_template(subject: &Subject, image: &str) -> bool {
    subject
        .containers()
        .any(|container| container.pointer.is_some() && container.image == image)
}

/// Checks an image against the allowed prefixes, and then the forbidden tags. The error is the violation's message.
fn check_image(image: &str, config: &Config) -> Result<(), String> {
    if !is_allowed(image, &config.allowed_prefixes) {
        let sources = config.allowed_prefixes.join(" or ");
        return Err(format!("{image:?} is not allowed. Use an image from {sources}"));
    }
    if let Some(tag) = tag(image)
        && config.forbidden_tags.iter().any(|forbidden| forbidden == tag)
    {
        return Err(format!("{image:?} has the forbidden tag {tag}. Name a version"));
    }
    Ok(())
}

/// Whether any spelling of the image begins with one of `prefixes`. With no prefixes, every image is allowed.
fn is_allowed(image: &str, prefixes: &[String]) -> bool {
    let has_a_prefix = |spelling: &String| prefixes.iter().any(|prefix| begins_with(spelling, prefix));
    prefixes.is_empty() || spellings(image).iter().any(has_a_prefix)
}

/// Whether `image` begins with `prefix`. A prefix that has no slash and does not end in a colon must match a whole
/// name.
fn begins_with(image: &str, prefix: &str) -> bool {
    let Some(rest) = image.strip_prefix(prefix) else {
        return false;
    };
    if prefix.contains('/') || prefix.ends_with(':') {
        return true;
    }
    // Any other prefix must be a whole name, or `example.com` would allow `example.com.evil.test/ray`.
    rest.is_empty() || rest.starts_with(['/', ':', '@'])
}

/// Lists the ways to write an image. One on Docker Hub may leave out the registry, and an official one `library/` too.
fn spellings(image: &str) -> Vec<String> {
    let (registry, path) = split_registry(image).unwrap_or((DOCKER_HUB, image));
    let is_on_docker_hub = registry == DOCKER_HUB || registry == DOCKER_HUB_ALIAS;
    // Without its registry, `docker.io/example.com/ray` would pass for an image from `example.com`.
    let path_looks_like_a_registry = split_registry(path).is_some();
    if !is_on_docker_hub || path_looks_like_a_registry {
        return vec![image.to_owned()];
    }

    let short = match path.strip_prefix("library/") {
        Some(official) if !official.contains('/') => official,
        _ => path,
    };
    let full = if short.contains('/') {
        short.to_owned()
    } else {
        format!("library/{short}")
    };
    vec![image.to_owned(), format!("{DOCKER_HUB}/{full}"), full, short.to_owned()]
}

/// Splits an image into its registry and its path there, if it begins with the name of a host.
fn split_registry(image: &str) -> Option<(&str, &str)> {
    let (first, path) = image.split_once('/')?;
    let is_host = first.contains(['.', ':']) || first == "localhost";
    is_host.then_some((first, path))
}

/// Returns an image's tag. With neither a tag nor a digest, it has the tag `latest`.
fn tag(image: &str) -> Option<&str> {
    let name = image.split_once('@').map_or(image, |(name, _digest)| name);
    // A colon before the last slash belongs to the registry's port.
    let last_part = name.rsplit('/').next()?;
    match last_part.split_once(':') {
        Some((_, tag)) => Some(tag),
        None if image.contains('@') => None,
        None => Some("latest"),
    }
}

export_policy!(
    Policy::new("Images", env!("CARGO_PKG_VERSION"))
        .check_config(check_config)
        .validate(validate)
);
