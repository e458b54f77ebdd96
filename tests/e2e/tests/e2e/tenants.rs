//! One namespace's slow guest or deletion delays no other, and a right that is lost fails closed.

use rayprism_api::object::Kind;
use rayprism_api::yaml;
use serde_json::{Value, json};

use crate::lab::{Lab, assert_contains, stdout};
use crate::manifests::*;
use crate::paths::workspace;

/// The chart's rights for an operator that watches two namespaces. The operator itself runs outside the cluster.
struct Rights<'a> {
    home: &'a Lab,
    objects: Value,
    /// These flags run an operator under those rights.
    flags: [String; 2],
}

impl<'a> Rights<'a> {
    fn grant(home: &'a Lab, namespaces: [&str; 2]) -> Self {
        let namespaces = namespaces.join(",");
        let mut helm = home.command("helm");
        helm.args(["template", "rayprism", "--namespace", &home.namespace])
            .arg(workspace().join("deploy/chart"));
        helm.args([
            "--set",
            &format!("watchNamespaces={{{namespaces}}},aggregateRoles=false,webhook.enabled=false"),
        ]);
        for template in ["rbac", "namespace-deletion", "flow-schema"] {
            helm.args(["--show-only", &format!("templates/{template}.yaml")]);
        }
        let objects = list(yaml::documents(&stdout(helm.output().unwrap())).unwrap());
        home.apply(&objects);

        let kubeconfig = home.kubeconfig_flag_for("rayprism");
        Self {
            home,
            objects,
            flags: [kubeconfig, format!("--watch-namespace={namespaces}")],
        }
    }

    /// Starts an operator, which lives for as long as the returned namespace does.
    fn start_operator(&self, name: &str) -> Lab {
        let mut operator = self.home.neighbour(name);
        operator.start_operator(&[&self.flags[0], &self.flags[1]]);
        operator
    }
}

impl Drop for Rights<'_> {
    fn drop(&mut self) {
        let file = self.home.folder.path().join("rights.json");
        _ = std::fs::write(&file, self.objects.to_string());
        _ = self
            .home
            .command("kubectl")
            .args(["delete", "--ignore-not-found", "-f"])
            .arg(file)
            .output();
    }
}

fn pending_job(name: &str) -> Value {
    job(name, "HTTPMode", "true", unschedulable(head_only()))
}

#[test]
fn a_policy_that_is_slow_in_one_namespace_delays_no_job_in_another() {
    let mut quick = Lab::without_operator("quick");
    let slow = quick.neighbour("slow");
    let namespaces = format!("--watch-namespace={},{}", quick.namespace, slow.namespace);
    quick.start_operator(&[&namespaces, "--reconcile-concurrency=2"]);
    let limits = json!({"fuel": i64::MAX / 2, "timeoutMilliseconds": 60_000});
    slow.apply_policy(
        "rogue",
        json!({"source": {"file": policy_component("rogue")}, "limits": limits}),
    );
    slow.apply(&list(
        ["a", "b", "c"].map(|name| pending_job(name).annotated("rogue-policy/do", "loop")),
    ));

    quick.apply(&pending_job("bystander"));
    quick.head();
    // None of the slow calls has ended.
    assert!(
        !quick
            .scrape("/metrics")
            .unwrap()
            .lines()
            .any(|line| { line.starts_with("rayprism_policy_calls_total") && !line.contains(r#"result="ok""#) })
    );
    assert!(slow.job("a")["status"].is_null());
    quick.kill_operator();
    quick.patch("rayjob", "bystander", json!({"metadata": {"finalizers": null}}));
}

#[test]
#[ignore = "long: make test-long runs it"]
fn a_watched_namespace_that_is_deleted_goes_and_the_other_is_still_served() {
    let home = Lab::without_operator("tenants");
    let staying = home.neighbour("staying");
    let leaving = home.neighbour("leaving");
    let rights = Rights::grant(&home, [&staying.namespace, &leaving.namespace]);
    let operator = rights.start_operator("first");
    leaving.apply(&pending_job("a"));
    leaving.head();
    drop(operator);

    // With no operator, nothing can win a race against the namespace's controller.
    home.kubectl(&["delete", "namespace", &leaving.namespace, "--wait=false"]);
    home.until_true("the job's deletion", || {
        leaving.job("a")["metadata"]["deletionTimestamp"].is_string()
    });
    home.for_a_while(5, "the operator has its rights", || {
        leaving.list(&Kind::ROLE_BINDING).len() == 1
    });
    let operator = rights.start_operator("second");
    home.until_true("the namespace to go", || {
        !home.kubectl(&["get", "namespaces"]).contains(&leaving.namespace)
    });
    drop(operator);

    let operator = rights.start_operator("third");
    staying.apply(&pending_job("b"));
    staying.head();
    assert_contains(
        operator.scrape("/readyz").unwrap(),
        &format!("{} is not served", leaving.namespace),
    );
    let served = |lab: &Lab| {
        operator.metric(&format!(
            r#"rayprism_namespace_served{{namespace="{}"}}"#,
            lab.namespace
        ))
    };
    assert_eq!((served(&staying), served(&leaving)), (1.0, 0.0));
    staying.kubectl(&["delete", "rayjob", "b"]);

    // Outside a namespace that is being deleted, the rights can be taken away as ever.
    staying.kubectl(&["delete", "rolebindings", "--all"]);
}

#[test]
#[ignore = "long: make test-long runs it"]
fn an_operator_that_loses_the_right_to_list_policies_starts_nothing_until_it_is_back() {
    let home = Lab::without_operator("lost-right");
    let jobs = home.neighbour("lost-right-jobs");
    let rights = Rights::grant(&home, [&home.namespace, &jobs.namespace]);
    let operator = rights.start_operator("lost-right-operator");

    let role = format!("rayprism.{}", home.namespace);
    let only_modes = json!([{"op": "replace", "path": "/rules/0/resources", "value": ["submissionmodes"]}]);
    home.kubectl(&[
        "patch",
        "clusterrole",
        &role,
        "--type=json",
        "-p",
        &only_modes.to_string(),
    ]);
    let readiness = home.until("the loss to show", || {
        operator.scrape("/readyz").filter(|answer| answer.contains(" 503 "))
    });
    assert_contains(readiness, "cannot list RayPolicies");
    jobs.apply(&pending_job("a"));
    jobs.job_saying("a", "cannot list RayPolicies");
    assert!(jobs.list(&Kind::RAY_CLUSTER).is_empty());

    home.apply(&rights.objects);
    jobs.head();
    assert_contains(operator.scrape("/readyz").unwrap(), " 200 ");
    jobs.kubectl(&["delete", "rayjob", "a"]);
}
