//! The RayService resource, the Serve config in its spec, and the settings in its annotations.

mod config;
mod proxies;
mod resource;
mod settings;

pub use config::{changed_applications, only_applications, spelled_like};
pub use proxies::{ProxyOptions, ServePorts};
pub use resource::{
    ApplicationStatus, ClusterServeStatus, DeploymentStatus, IncrementalOptions, RayService, RayServiceSpec,
    RayServiceStatus, ServiceUpgradeStrategy, ServiceUpgradeType,
};
pub use settings::{ConfigUpgrade, ProbeMethod, PromotionProbe, ServiceSettings, initializing_timeout};
