//! The container that submits a job to Ray and prints its log, in the user's own Ray image.

use serde_json::{Value, json};

use crate::json::items;
use crate::settings::EXPAND_IN_SUBMITTER;
use crate::{Plan, Request, Snapshot};

/// The container's name, unless a template gives another.
pub const CONTAINER: &str = "ray-job-submitter";

/// The program's source. It travels in the container's environment, so the image needs nothing but Ray.
pub const PROGRAM: &str = include_str!("submitter.py");
const LAUNCH: &str =
    r#"type -P python >/dev/null && exec python -c "$RAYPRISM_PROGRAM"; exec python3 -c "$RAYPRISM_PROGRAM""#;

const AUTH_VARIABLES: [&str; 4] = [
    "RAY_AUTH_MODE",
    "RAY_AUTH_TOKEN",
    "RAY_AUTH_TOKEN_PATH",
    "RAY_ENABLE_K8S_TOKEN_AUTH",
];

/// Linux refuses to start a process with a variable of more than 128 KiB.
const CHUNK_BYTES: usize = 100_000;

/// A submitter container that has only what it takes from the head: the image, and the rights to run it.
pub fn default_container(head_spec: &Value) -> Value {
    let mut container = json!({
        "name": CONTAINER,
        "resources": {"requests": {"cpu": "500m", "memory": "200Mi"}, "limits": {"cpu": "1", "memory": "1Gi"}},
    });
    inherit_container(&mut container, head_spec);
    container
}

/// Gives a container the head's image, pull policy and security context, where it has none of its own.
pub fn inherit_container(container: &mut Value, head_spec: &Value) {
    inherit(
        container,
        &head_spec["containers"][0],
        &["image", "imagePullPolicy", "securityContext"],
    );
}

/// Lets a Pod run wherever the head can: gives its spec the head's pull secrets, security context and service account,
/// where it has none of its own.
///
/// Admission, as on OpenShift, judges a security context by the account. The account's token is not needed for that,
/// so it is mounted only if the spec asks for it.
pub fn inherit_pod(pod_spec: &mut Value, head_spec: &Value) {
    inherit(pod_spec, head_spec, &["imagePullSecrets", "securityContext"]);
    if let (None, Some(account)) = (service_account(pod_spec), service_account(head_spec)) {
        let inherited = json!({"serviceAccountName": account, "automountServiceAccountToken": false});
        inherit(
            pod_spec,
            &inherited,
            &["serviceAccountName", "automountServiceAccountToken"],
        );
    }
}

fn service_account(pod_spec: &Value) -> Option<String> {
    let named = |field| {
        pod_spec[field]
            .as_str()
            .filter(|name| !name.is_empty())
            .map(str::to_owned)
    };
    named("serviceAccountName").or_else(|| named("serviceAccount"))
}

/// Copies the fields that `target` leaves unset.
pub fn inherit(target: &mut Value, source: &Value, fields: &[&str]) {
    for field in fields {
        if (target[field].is_null() || target[field] == "") && !source[field].is_null() {
            target[field] = source[field].clone();
        }
    }
}

/// Makes `container` submit `request` to the dashboard at `address`.
///
/// One that has a `command` of its own keeps it, and gets only the address, the id and the credentials.
pub fn configure(container: &mut Value, snapshot: &Snapshot, address: &str, request: &Request) {
    connect(container, snapshot, address);
    if !items(&container["command"]).is_empty() {
        return;
    }
    if let Some(session) = &snapshot.ray.session {
        set_env(container, "RAYPRISM_SESSION", session);
    }
    if EXPAND_IN_SUBMITTER.is_on(snapshot) {
        set_env(container, "RAYPRISM_EXPAND", "1");
    }
    // As JSON escapes, dollar signs mean nothing to Kubernetes, and need no doubling.
    let body = request.0.to_string().replace('$', "\\u0024");
    let mut rest = body.as_str();
    for index in 0.. {
        let (chunk, after) = rest.split_at(rest.floor_char_boundary(CHUNK_BYTES));
        set_env(container, &format!("RAYPRISM_REQUEST_{index}"), chunk);
        rest = after;
        if rest.is_empty() {
            break;
        }
    }
    run_program(container, snapshot);
}

/// Makes `container`, which has no `command`, write the job's log as it stands to the file at `path`, and end.
pub fn save_log(container: &mut Value, snapshot: &Snapshot, address: &str, path: &str) {
    connect(container, snapshot, address);
    set_env(container, "RAYPRISM_SAVE_LOG", path);
    run_program(container, snapshot);
}

fn connect(container: &mut Value, snapshot: &Snapshot, address: &str) {
    set_env(container, "PYTHONUNBUFFERED", "1");
    set_env(container, "RAY_DASHBOARD_ADDRESS", address);
    set_env(
        container,
        "RAY_JOB_SUBMISSION_ID",
        snapshot.attempt.job_id.as_deref().unwrap_or_default(),
    );
    merge(container, "env", &snapshot.access.env.value(), "name");
    merge(
        container,
        "volumeMounts",
        &snapshot.access.volume_mounts.value(),
        "mountPath",
    );
    import_auth_variables(container, &snapshot.access.env_from.value());
}

/// Takes Ray's auth variables from the head's `envFrom`, and nothing else that those Secrets and ConfigMaps hold.
///
/// Any source may have any of them, and the last that does counts. A Pod says that by repeating the name, but a
/// RayCluster may not. So our program, which also runs in the head Pod, gets the earlier sources under aliases.
fn import_auth_variables(container: &mut Value, sources: &Value) {
    let runs_our_program = items(&container["command"]).is_empty();
    for name in AUTH_VARIABLES {
        if items(&container["env"]).iter().any(|variable| variable["name"] == name) {
            continue;
        }
        let references: Vec<_> = items(sources)
            .iter()
            .filter_map(|source| key_reference(source, name))
            .collect();
        for (index, reference) in references.iter().enumerate() {
            let needs_alias = runs_our_program && index + 1 < references.len();
            let name = if needs_alias {
                format!("RAYPRISM_AUTH_{index:03}_{name}")
            } else {
                name.to_owned()
            };
            push(container, "env", json!({"name": name, "valueFrom": reference}));
        }
    }
}

/// Refers to the key of an `envFrom` source that would become this variable.
fn key_reference(source: &Value, variable: &str) -> Option<Value> {
    let key = variable
        .strip_prefix(source["prefix"].as_str().unwrap_or_default())
        .filter(|key| !key.is_empty())?;
    [("secretRef", "secretKeyRef"), ("configMapRef", "configMapKeyRef")]
        .into_iter()
        .find_map(|(whole, one_key)| {
            Some(json!({one_key: {"name": source[whole]["name"].as_str()?, "key": key, "optional": true}}))
        })
}

fn run_program(container: &mut Value, snapshot: &Snapshot) {
    container["command"] = json!(snapshot.access.shell);
    container["args"] = json!([LAUNCH]);
    set_env(container, "RAYPRISM_PROGRAM", PROGRAM);
}

/// Gives a container's variable exactly this value, which Kubernetes then leaves unexpanded.
pub fn set_env(container: &mut Value, name: &str, value: &str) {
    if let Some(variables) = container.get_mut("env").and_then(Value::as_array_mut) {
        variables.retain(|variable| variable["name"] != name);
    }
    push(
        container,
        "env",
        json!({"name": name, "value": value.replace('$', "$$")}),
    );
}

/// Appends to the array `parent[field]` each of `additions` whose `key` it does not have yet.
pub fn merge(parent: &mut Value, field: &str, additions: &Value, key: &str) {
    for addition in items(additions) {
        if !items(&parent[field])
            .iter()
            .any(|present| present[key] == addition[key])
        {
            push(parent, field, addition.clone());
        }
    }
}

fn push(parent: &mut Value, field: &str, item: Value) {
    match &mut parent[field] {
        Value::Array(items) => items.push(item),
        absent => *absent = json!([item]),
    }
}

/// Warns of each variable that the request uses and only `container` has: Ray gets the text unexpanded.
pub fn warn_of_local_variables(plan: &mut Plan, snapshot: &Snapshot, container: &Value, request: &Request) {
    let text = request.0.to_string();
    if !text.contains('$') || EXPAND_IN_SUBMITTER.is_on(snapshot) {
        return;
    }
    let head = snapshot.cluster.head_spec();
    let names = |container: &Value| -> Vec<String> {
        items(&container["env"])
            .iter()
            .filter_map(|variable| Some(variable["name"].as_str()?.to_owned()))
            .collect()
    };
    let on_head = names(&head["containers"][0]);
    for name in names(container) {
        let on_cluster = on_head.contains(&name) || !request.0["runtime_env"]["env_vars"][&name].is_null();
        if !on_cluster && uses_variable(&text, &name) {
            let remedy = "Set it on the head, or annotate the job with rayprism.dev/entrypointShell: Submitter.";
            plan.warn(
                "SubmitterVariable",
                format!("The job uses ${name}, which only the submitter has. {remedy}"),
            );
        }
    }
}

fn uses_variable(text: &str, name: &str) -> bool {
    text.split('$').skip(1).any(|after| {
        let rest = after.trim_start_matches(['{', '(']).strip_prefix(name);
        rest.is_some_and(|rest| !rest.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_'))
    })
}
