//! Works out from a log file's name which part of Serve wrote it.

use std::collections::BTreeMap;
use std::fmt;

use rayprism_api::service::ApplicationStatus;

/// An old Ray on Python 3.11 or later writes the second of these.
const REPLICA_PREFIXES: [&str; 2] = ["replica_", "ServeComponentType.REPLICA_"];

type Applications = BTreeMap<String, ApplicationStatus>;

pub enum Origin<'a> {
    Controller,
    /// The controller's task that imports an application has a log of its own.
    Build {
        application: &'a str,
    },
    Replica {
        application: &'a str,
        deployment: &'a str,
        id: &'a str,
    },
}

impl<'a> Origin<'a> {
    /// Returns `None` for a file that neither the controller nor a replica has written, such as a proxy's.
    pub fn of_file(file: &'a str, applications: &Applications) -> Option<Self> {
        let stem = file.strip_suffix(".log")?;
        // The id is a process's or a replica's, and has no underscore.
        let (component, id) = stem.rsplit_once('_')?;
        if component == "controller" {
            return Some(Self::Controller);
        }
        if let Some(application) = component.strip_prefix("controller_build_") {
            return Some(Self::Build { application });
        }
        let names = REPLICA_PREFIXES
            .iter()
            .find_map(|prefix| component.strip_prefix(prefix))?;
        let (application, deployment) = split_names(names, applications);
        Some(Self::Replica {
            application,
            deployment,
            id,
        })
    }
}

impl fmt::Display for Origin<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Controller => write!(formatter, "controller"),
            Self::Build { application } => write!(formatter, "controller/{application}"),
            Self::Replica {
                application,
                deployment,
                id,
            } => write!(formatter, "{application}/{deployment}/{id}"),
        }
    }
}

/// Splits `APPLICATION_DEPLOYMENT`. Both names may have underscores, so the service's status says where, if it can.
fn split_names<'a>(names: &'a str, applications: &Applications) -> (&'a str, &'a str) {
    let underscores = names.match_indices('_');
    let splits = underscores.map(|(index, _)| (&names[..index], &names[index + 1..]));
    let knows_application_and_deployment = |(application, deployment): &(&str, &str)| {
        let status = applications.get(*application);
        let has_deployment = status.is_some_and(|status| status.serve_deployment_statuses.contains_key(*deployment));
        (status.is_some(), has_deployment)
    };
    // Of equally good splits, `max_by_key` takes the last, which after `rev` is at the first underscore.
    let best = splits.rev().max_by_key(knows_application_and_deployment);
    // An old Ray leaves out the name of an application that has none, which the status calls `default`.
    best.unwrap_or(("default", names))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_files_name_says_who_wrote_it() {
        let applications = json!({
            "my": {"serveDeploymentStatuses": {"shop_Cart": {}}},
            "my_shop": {"serveDeploymentStatuses": {"Text_Model": {}}},
            "no_deployments": {},
        });
        let applications = serde_json::from_value(applications).unwrap();
        for (file, expected) in [
            ("controller_508.log", Some("controller")),
            ("controller_build_my_shop_459.log", Some("controller/my_shop")),
            ("replica_my_shop_Text_Model_a1.log", Some("my_shop/Text_Model/a1")),
            ("replica_my_shop_Cart_a1.log", Some("my/shop_Cart/a1")),
            ("replica_no_deployments_Old_a1.log", Some("no_deployments/Old/a1")),
            ("replica_gone_Text_Model_a1.log", Some("gone/Text_Model/a1")),
            ("replica_Model_a1.log", Some("default/Model/a1")),
            ("ServeComponentType.REPLICA_shop_Model_a1.log", Some("shop/Model/a1")),
            ("proxy_10.0.0.1.log", None),
            ("replica_shop_Model_a1.log.1", None),
            ("replica_.log", None),
        ] {
            let label = Origin::of_file(file, &applications).map(|origin| origin.to_string());
            assert_eq!(label.as_deref(), expected, "{file}");
        }
    }
}
