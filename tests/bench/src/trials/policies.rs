//! What five policies cost: in the operator's CPU for a job, and in the time that its webhook takes to answer.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::Secret;
use rayprism_api::object::Kind;
use rayprism_api::{RayPolicyStatus, condition, keys};
use rayprism_operator::kube::{Api, Filter, Scope};
use rayprism_runtime::harness::workspace_component;
use serde_json::{Value, json};

use super::burst::{JOBS, MODE};
use super::{Figures, figures};
use crate::contender::Process;
use crate::stage::{NAMESPACE, Stage};
use crate::{audit, lab, manifests, stand_in};

const WEBHOOK: &str = "bench";
const ADDRESS: &str = "127.0.0.1:9443";
const REQUESTS: usize = 5000;
const BURSTS: usize = 4;
/// Each operator's namespace, and whether it has the policies.
const SIDES: [(&str, bool); 2] = [("team-a", false), ("team-b", true)];

/// Four of those that are built in, and the example, which both mutates and validates. Every job passes them.
fn policies() -> Vec<Value> {
    let defaults = json!({
        "env": [{"name": "RAY_USAGE_STATS_ENABLED", "value": "0"}],
        "labels": {"cost-center": "research"},
        "tolerations": [{"key": "dedicated", "value": "ray", "effect": "NoSchedule"}],
        "activeDeadlineSeconds": 3600,
    });
    let limits =
        json!({"maxResources": {"nvidia.com/gpu": 16, "cpu": 64}, "maxWorkers": 50, "maxActiveDeadlineSeconds": 3600});
    let all = [
        ("limits", json!({"builtin": "Limits"}), limits),
        (
            "images",
            json!({"builtin": "Images"}),
            json!({"allowedPrefixes": ["rayproject/"], "forbiddenTags": ["latest"]}),
        ),
        ("defaults", json!({"builtin": "Defaults"}), defaults),
        (
            "require",
            json!({"builtin": "Require"}),
            json!({"modes": [MODE], "shutdownAfterJobFinishes": true}),
        ),
        (
            "team",
            json!({"file": workspace_component("team-policy")}),
            json!({"team": "vision", "maxGpus": 8}),
        ),
    ];
    let Kind { api_version, kind } = Kind::RAY_POLICY;
    let policy = |(name, source, config)| json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": {"source": source, "config": config}});
    all.map(policy).into()
}

pub async fn run(stage: &Stage) -> Result<Figures> {
    stand_in::start(&stage.api).await?.lock().duration = Duration::from_secs(1);
    stage.create(&policies()).await?;
    let (p50, p99) = time_webhook(stage).await?;
    let operators = start_operators(stage).await?;
    let [without, with] = cpu_per_job(stage, &operators, job_of_a_sweep).await?;
    let [unlike_without, unlike_with] = cpu_per_job(stage, &operators, job_like_no_other).await?;
    Ok(figures([
        ("cpu_without_policies", without),
        ("cpu_with_policies", with),
        ("cpu_with_over_without", with / without),
        ("cpu_with_over_without_unlike", unlike_with / unlike_without),
        ("webhook_p50_ms", p50),
        ("webhook_p99_ms", p99),
    ]))
}

/// The burst's, with an entrypoint of its own.
fn job_of_a_sweep(index: usize) -> Value {
    let mut job = manifests::job(&manifests::job_name(index), MODE, manifests::WORKERS);
    job["spec"]["entrypoint"] = json!(format!("python train.py --seed {index}"));
    job
}

/// It asks for other amounts than any job before it, which every policy is shown, so no answer for another job is reused.
pub(super) fn job_like_no_other(index: usize) -> Value {
    let mut job = job_of_a_sweep(index);
    let ray = &mut job["spec"]["rayClusterSpec"]["headGroupSpec"]["template"]["spec"]["containers"][0];
    ray["resources"]["limits"]["memory"] = json!(format!("{}Mi", 3072 + index));
    job
}

/// One burst can cost a fifth more than the next, so two operators share each, with a namespace and every second job each.
async fn start_operators(stage: &Stage) -> Result<[Process; 2]> {
    let start = async |(namespace, has_policies): (&str, bool)| {
        stage
            .create(&[json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}})])
            .await?;
        stage
            .start_operator_with(&["--watch-namespace", namespace, &format!("--policies={has_policies}")])
            .await
    };
    Ok([start(SIDES[0]).await?, start(SIDES[1]).await?])
}

/// Without policies, and with them.
async fn cpu_per_job(stage: &Stage, [without, with]: &[Process; 2], job: fn(usize) -> Value) -> Result<[f64; 2]> {
    let settled_cpu = async || {
        audit::settled_count().await?;
        anyhow::Ok([without.cpu_seconds()?, with.cpu_seconds()?])
    };
    let before = settled_cpu().await?;
    for burst in 0..BURSTS {
        shared_burst(stage, (burst * JOBS..).take(JOBS).map(job).collect()).await?;
    }
    let after = settled_cpu().await?;
    Ok([0, 1].map(|side| (after[side] - before[side]) / (BURSTS * JOBS / 2) as f64))
}

async fn shared_burst(stage: &Stage, mut jobs: Vec<Value>) -> Result<()> {
    for (job, (namespace, _)) in jobs.iter_mut().zip(SIDES.iter().cycle()) {
        job["metadata"]["namespace"] = json!(namespace);
    }
    stage.create(&jobs).await?;
    stage
        .until("the jobs to be Complete", |seen| seen.complete() == JOBS)
        .await?;
    stage
        .until("the clusters to go", |seen| seen.clusters.is_empty())
        .await?;
    for (namespace, has_policies) in SIDES {
        let submitters = stage.list_in(namespace, Kind::POD).await?;
        let mutated = submitters
            .iter()
            .filter(|pod| pod.metadata.label("cost-center").is_some());
        let mutated = mutated
            .filter(|pod| pod.metadata.label(keys::CLUSTER).is_none())
            .count();
        ensure!(
            mutated == if has_policies { JOBS / 2 } else { 0 },
            "{namespace} has {mutated} mutated submitters"
        );
    }
    stage.delete_jobs().await?;
    for (namespace, _) in SIDES {
        stage.until_none_in(namespace, Kind::POD).await?;
    }
    Ok(())
}

/// As the API server asks: over TLS, on a connection that stays open. Every tenth job has too many workers.
async fn time_webhook(stage: &Stage) -> Result<(f64, f64)> {
    let (Kind { api_version, kind }, url) = (Kind::WEBHOOK_CONFIGURATION, format!("https://{ADDRESS}/validate"));
    // It has no rules, so the API server itself sends nothing.
    let webhook = json!({"name": "bench.rayprism.dev", "clientConfig": {"url": url}, "sideEffects": "None", "admissionReviewVersions": ["v1"]});
    stage
        .create(&[
            json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": WEBHOOK}, "webhooks": [webhook]}),
        ])
        .await?;
    let _operator = stage
        .start_operator_with(&["--webhook", WEBHOOK, "--webhook-addr", ADDRESS])
        .await?;
    until_loaded(&stage.api).await?;
    let secret: Secret = stage
        .api
        .get(&Kind::SECRET.named(NAMESPACE, &format!("{WEBHOOK}-tls")))
        .await?
        .parse("")?;
    let certificate = secret
        .data
        .and_then(|mut data| data.remove("tls.crt"))
        .context("the webhook has no certificate")?;
    let client = rayprism_operator::kube::web::client()
        .tls_certs_only([reqwest::Certificate::from_pem(&certificate.0)?])
        .build()?;

    let mut times = Vec::new();
    for index in 0..REQUESTS {
        let is_allowed = index % 10 != 0;
        let mut job = job_like_no_other(index);
        if !is_allowed {
            job["spec"]["rayClusterSpec"]["workerGroupSpecs"][0]["numOfHosts"] = json!(26);
        }
        (job["metadata"]["namespace"], job["metadata"]["uid"]) = (json!(NAMESPACE), json!(index.to_string()));
        let (body, started) = (
            json!({"request": {"uid": "1", "object": job}}).to_string(),
            Instant::now(),
        );
        let answer = client.post(&url).body(body).send().await?.bytes().await?;
        times.push(started.elapsed());
        let answer = serde_json::from_slice::<Value>(&answer)?["response"].take();
        ensure!(
            answer["allowed"] == is_allowed && answer["warnings"] == json!([]),
            "the webhook answered {answer}"
        );
    }
    times.sort();
    let millis = |percent: usize| times[REQUESTS * percent / 100].as_secs_f64() * 1e3;
    Ok((millis(50), millis(99)))
}

async fn until_loaded(api: &dyn Api) -> Result<()> {
    let scope = Scope {
        kind: Kind::RAY_POLICY,
        namespace: None,
        filter: Filter::All,
    };
    for _ in 0..300 {
        let statuses: Vec<RayPolicyStatus> = api
            .list(&scope)
            .await?
            .iter()
            .map(|policy| policy.field("status"))
            .collect();
        if statuses
            .iter()
            .all(|status| status.conditions.is_true(condition::READY))
        {
            return Ok(());
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    anyhow::bail!(
        "the policies did not load: {}",
        String::from_utf8_lossy(&lab::run("kubectl", &["get", "raypolicies", "-o", "wide"])?)
    )
}
