//! A real MLflow tracking server, which `scripts/with mlflow` installs.

use std::fs::{self, File};
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rayprism_operator::kube::web;
use serde_json::Value;
use tokio::time::{Instant, sleep};

use crate::lab;

const START_PATIENCE: Duration = Duration::from_secs(120);

/// Dropping it ends the server.
pub struct Mlflow {
    pub url: String,
    process: Child,
    client: reqwest::Client,
}

impl Mlflow {
    /// Starts a server that keeps its database and its log in `folder`, and returns once it answers.
    pub async fn start(folder: &Path) -> Result<Self> {
        let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
        let log_path = folder.join("mlflow.log");
        let log = File::create(&log_path)?;
        let process = Command::new("mlflow")
            .args(["server", "--host=127.0.0.1", &format!("--port={port}"), "--workers=1"])
            .args(["--backend-store-uri=sqlite:///mlflow.db", "--no-serve-artifacts"])
            .arg("--default-artifact-root")
            .arg(folder.join("artifacts"))
            .env("MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "false")
            .env("MLFLOW_DISABLE_TELEMETRY", "true")
            .current_dir(folder)
            .stdout(log.try_clone()?)
            .stderr(log)
            .process_group(0)
            .spawn()
            .context("cannot run mlflow; run this trial under `scripts/with python mlflow`")?;
        let mut server = Self {
            url: format!("http://127.0.0.1:{port}"),
            process,
            client: web::client().build()?,
        };

        let started = Instant::now();
        while server.get("/health").await.is_err() {
            let may_come = server.process.try_wait()?.is_none() && started.elapsed() < START_PATIENCE;
            ensure!(may_come, "MLflow did not start:\n{}", fs::read_to_string(&log_path)?);
            sleep(Duration::from_millis(200)).await;
        }
        Ok(server)
    }

    /// Returns the runs of the default experiment that have not been deleted.
    pub async fn runs(&self) -> Result<Vec<Value>> {
        let request = self
            .client
            .post(format!("{}/api/2.0/mlflow/runs/search", self.url))
            .header("content-type", "application/json")
            .body(r#"{"experiment_ids": ["0"], "max_results": 1000}"#);
        let answer = request.send().await?.error_for_status()?.bytes().await?;
        let found: Value = serde_json::from_slice(&answer)?;
        Ok(found["runs"].as_array().cloned().unwrap_or_default())
    }

    async fn get(&self, path: &str) -> Result<reqwest::Response> {
        let request = self.client.get(format!("{}{path}", self.url));
        Ok(request.send().await?.error_for_status()?)
    }
}

impl Drop for Mlflow {
    fn drop(&mut self) {
        // The command serves from a child process, so its whole group must go.
        _ = lab::run("kill", &["-KILL", "--", &format!("-{}", self.process.id())]);
        _ = self.process.wait();
    }
}
