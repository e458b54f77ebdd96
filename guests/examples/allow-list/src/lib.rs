//! Allows only the images that a ConfigMap lists. Its key `images` has one prefix on each line.

use rayprism_policy_sdk::{Lookup, Policy, Result, Subject, Violation, export_policy};

/// Where the ConfigMap is.
#[derive(serde::Deserialize)]
struct Config {
    namespace: String,
    name: String,
}

impl Config {
    fn lookup(&self) -> Lookup {
        Lookup::named("v1", "ConfigMap", &self.name).in_namespace(&self.namespace)
    }
}

fn check_config(config: &Config) -> Vec<Violation> {
    // With no namespace, each workload's own would be read, where its author could write the list.
    [("config.namespace", &config.namespace), ("config.name", &config.name)]
        .into_iter()
        .filter(|(_, value)| value.is_empty())
        .map(|(field, _)| Violation::new(field, "must not be empty"))
        .collect()
}

fn lookups(_subject: &Subject, config: &Config) -> Result<Vec<Lookup>> {
    Ok(vec![config.lookup()])
}

fn validate(subject: &Subject, config: &Config) -> Result<Vec<Violation>> {
    let source = format!("the ConfigMap {}/{}", config.namespace, config.name);
    let found = subject.found(&config.lookup()).unwrap_or_default();
    let Some(config_map) = found.first() else {
        let message = format!("no image is allowed, since {source} does not exist. Ask an admin to create it");
        return Ok(vec![Violation::new("owner.spec", message)]);
    };
    let list = config_map.string("/data/images").unwrap_or_default();
    // An empty line would be a prefix of every image.
    let prefixes: Vec<_> = list.lines().map(str::trim).filter(|line| !line.is_empty()).collect();

    let mut violations = Vec::new();
    for (field, image) in images(subject) {
        if !prefixes.iter().any(|prefix| image.starts_with(prefix)) {
            let message = format!("{image} is not allowed. Use an image that {source} lists under images");
            violations.push(Violation::new(field, message));
        }
    }
    Ok(violations)
}

/// Returns each image that the workload pulls, after its field.
fn images(subject: &Subject) -> Vec<(String, &str)> {
    let mut images = Vec::new();
    for pods in &subject.pods {
        for container in &pods.containers {
            images.push((format!("{}.image", container.field), container.image.as_str()));
        }
        for volume in &pods.image_volumes {
            images.push((volume.field.clone(), volume.image.as_str()));
        }
    }
    images
}

export_policy!(
    Policy::new("AllowList", env!("CARGO_PKG_VERSION"))
        .check_config(check_config)
        .looks_up("v1", "ConfigMap")
        .validation_lookups(lookups)
        .validate(validate)
);
