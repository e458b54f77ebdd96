//! The container that submits a job to Ray and prints its log, in the user's own Ray image.

use serde_json::{Value, json};

use crate::json::items;
use crate::plan::Plan;
use crate::request::Request;
use crate::settings::EXPAND_IN_SUBMITTER;
use crate::snapshot::Snapshot;

/// The container's name, unless a template gives another.
pub const CONTAINER: &str = "ray-job-submitter";

/// The program's source. It travels in the container's environment, so the image needs nothing but Ray.
// Plans hold this text, and users' case files hold its digest. So any edit to the file makes their cases fail.
pub const PROGRAM: &str = include_str!("submitter.py");

/// The script that runs the program, with whichever of `python` and `python3` the image has.
const LAUNCH: &str =
    r#"type -P python >/dev/null && exec python -c "$RAYPRISM_PROGRAM"; exec python3 -c "$RAYPRISM_PROGRAM""#;

/// The variables by which Ray's client finds its credentials.
const AUTH_VARIABLES: [&str; 4] = [
    "RAY_AUTH_MODE",
    "RAY_AUTH_TOKEN",
    "RAY_AUTH_TOKEN_PATH",
    "RAY_ENABLE_K8S_TOKEN_AUTH",
];

/// The most of a request that goes into one variable. Linux starts no process with one of more than 128 KiB.
const CHUNK_BYTES: usize = 100_000;

/// Makes a submitter container with the default name and resources, and with the head's image, pull policy and security
/// context. It has no command yet.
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
    let fields = ["image", "imagePullPolicy", "securityContext"];
    inherit(container, &head_spec["containers"][0], &fields);
}

/// Gives a Pod's spec the head's pull secrets, security context and service account, where it has none of its own.
///
/// Admission, as on OpenShift, judges a security context by the account. The account's token is not needed for that,
/// so it is mounted only if the spec asks for it.
pub fn inherit_pod(pod_spec: &mut Value, head_spec: &Value) {
    inherit(pod_spec, head_spec, &["imagePullSecrets", "securityContext"]);
    if service_account(pod_spec).is_none()
        && let Some(account) = service_account(head_spec)
    {
        let inherited = json!({"serviceAccountName": account, "automountServiceAccountToken": false});
        let fields = ["serviceAccountName", "automountServiceAccountToken"];
        inherit(pod_spec, &inherited, &fields);
    }
}

/// Returns the service account that a Pod's spec names, in the current field or in the deprecated one.
fn service_account(pod_spec: &Value) -> Option<&str> {
    ["serviceAccountName", "serviceAccount"]
        .into_iter()
        .filter_map(|field| pod_spec[field].as_str())
        .find(|name| !name.is_empty())
}

/// Copies from `source` those of `fields` that `target` leaves unset.
pub fn inherit(target: &mut Value, source: &Value, fields: &[&str]) {
    for field in fields {
        let is_unset = target[field].is_null() || target[field] == "";
        if is_unset && !source[field].is_null() {
            target[field] = source[field].clone();
        }
    }
}

/// Makes `container` submit `request` to the dashboard at `address`.
///
/// A container that has a `command` of its own keeps it, and gets only the address, the id and the credentials.
pub fn configure(container: &mut Value, snapshot: &Snapshot, address: &str, request: &Request) {
    connect(container, snapshot, address);
    if has_own_command(container) {
        return;
    }
    if let Some(session) = &snapshot.ray.session {
        set_env(container, "RAYPRISM_SESSION", session);
    }
    if EXPAND_IN_SUBMITTER.is_on(snapshot) {
        set_env(container, "RAYPRISM_EXPAND", "1");
    }
    set_request(container, request);
    run_program(container, snapshot);
}

fn has_own_command(container: &Value) -> bool {
    !items(&container["command"]).is_empty()
}

/// Puts the request into the variables `RAYPRISM_REQUEST_0` and so on, which the program joins.
fn set_request(container: &mut Value, request: &Request) {
    // As JSON escapes, dollar signs mean nothing to Kubernetes, and need no doubling.
    let body = request.0.to_string().replace('$', "\\u0024");
    let mut rest = body.as_str();
    let mut index = 0;
    while !rest.is_empty() {
        let (chunk, after) = rest.split_at(rest.floor_char_boundary(CHUNK_BYTES));
        set_env(container, &format!("RAYPRISM_REQUEST_{index}"), chunk);
        rest = after;
        index += 1;
    }
}

/// Makes `container`, which has no `command`, write the job's log as it stands to the file at `path`, and end.
pub fn save_log(container: &mut Value, snapshot: &Snapshot, address: &str, path: &str) {
    connect(container, snapshot, address);
    set_env(container, "RAYPRISM_SAVE_LOG", path);
    run_program(container, snapshot);
}

/// Gives `container` the dashboard's address, the job's id and the credentials.
fn connect(container: &mut Value, snapshot: &Snapshot, address: &str) {
    let job_id = snapshot.attempt.job_id.as_deref().unwrap_or_default();
    set_env(container, "PYTHONUNBUFFERED", "1");
    set_env(container, "RAY_DASHBOARD_ADDRESS", address);
    set_env(container, "RAY_JOB_SUBMISSION_ID", job_id);

    let access = &snapshot.access;
    merge(container, "env", &access.env.value(), "name");
    merge(container, "volumeMounts", &access.volume_mounts.value(), "mountPath");
    import_auth_variables(container, &access.env_from.value());
}

/// Adds to `container` a reference to each of Ray's auth variables in each of `sources`, which are the head's
/// `envFrom`. It takes nothing else from those Secrets and ConfigMaps, and skips a variable that the container has
/// already.
///
/// Any source may have any of them, and the last that does counts. A Pod says that by repeating the name, but a
/// RayCluster may not. So our program, which also runs in the head Pod, gets the earlier sources under aliases.
fn import_auth_variables(container: &mut Value, sources: &Value) {
    let runs_our_program = !has_own_command(container);
    for name in AUTH_VARIABLES {
        if has_variable(container, name) {
            continue;
        }
        let references: Vec<_> = items(sources)
            .iter()
            .filter_map(|source| key_reference(source, name))
            .collect();
        for (index, reference) in references.iter().enumerate() {
            let is_last = index + 1 == references.len();
            let name = if runs_our_program && !is_last {
                format!("RAYPRISM_AUTH_{index:03}_{name}")
            } else {
                name.to_owned()
            };
            push(container, "env", json!({"name": name, "valueFrom": reference}));
        }
    }
}

/// Returns a `valueFrom` for the key of an `envFrom` source that would become `variable`, or `None` if the source's
/// prefix rules that out. The reference is optional, since the source may lack the key.
fn key_reference(source: &Value, variable: &str) -> Option<Value> {
    let prefix = source["prefix"].as_str().unwrap_or_default();
    let key = variable.strip_prefix(prefix)?;
    if key.is_empty() {
        return None;
    }
    if let Some(secret) = source["secretRef"]["name"].as_str() {
        return Some(json!({"secretKeyRef": {"name": secret, "key": key, "optional": true}}));
    }
    let config_map = source["configMapRef"]["name"].as_str()?;
    Some(json!({"configMapKeyRef": {"name": config_map, "key": key, "optional": true}}))
}

fn has_variable(container: &Value, name: &str) -> bool {
    items(&container["env"]).iter().any(|variable| variable["name"] == name)
}

/// Sets the container's command and arguments so that it runs `PROGRAM`, which goes into a variable.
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
    let escaped = value.replace('$', "$$");
    push(container, "env", json!({"name": name, "value": escaped}));
}

/// Appends to the array `parent[field]` each of `additions` whose `key` it does not have yet.
pub fn merge(parent: &mut Value, field: &str, additions: &Value, key: &str) {
    for addition in items(additions) {
        let is_present = items(&parent[field]).iter().any(|item| item[key] == addition[key]);
        if !is_present {
            push(parent, field, addition.clone());
        }
    }
}

/// Appends to the array `parent[field]`, and creates it if need be.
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
    for variable in items(&container["env"]) {
        let Some(name) = variable["name"].as_str() else {
            continue;
        };
        let is_on_head = has_variable(&head["containers"][0], name);
        let is_in_runtime_env = !request.0["runtime_env"]["env_vars"][name].is_null();
        if !is_on_head && !is_in_runtime_env && uses_variable(&text, name) {
            let remedy = "Set it on the head, or annotate the job with rayprism.dev/entrypointShell: Submitter.";
            let message = format!("The job uses ${name}, which only the submitter has. {remedy}");
            plan.warn("SubmitterVariable", message);
        }
    }
}

/// Whether `text` has `$NAME`, `${NAME}` or `$(NAME)`, and not merely a longer name that begins the same.
fn uses_variable(text: &str, name: &str) -> bool {
    let continues_name = |character: char| character.is_ascii_alphanumeric() || character == '_';
    text.split('$').skip(1).any(|after_dollar| {
        let after_name = after_dollar.trim_start_matches(['{', '(']).strip_prefix(name);
        after_name.is_some_and(|rest| !rest.starts_with(continues_name))
    })
}
