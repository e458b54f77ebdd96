//! The components that the binary carries as defaults. Nothing else in the host knows their names.

macro_rules! embedded {
    ($file:literal) => {
        include_bytes!(concat!(env!("OUT_DIR"), "/", $file))
    };
}

pub static MODES: [(&str, &[u8]); 4] = [
    ("K8sJobMode", embedded!("k8s-job-mode.wasm")),
    ("HTTPMode", embedded!("http-mode.wasm")),
    ("InteractiveMode", embedded!("interactive-mode.wasm")),
    ("SidecarMode", embedded!("sidecar-mode.wasm")),
];

pub static POLICIES: [(&str, &[u8]); 4] = [
    ("Limits", embedded!("limits-policy.wasm")),
    ("Images", embedded!("images-policy.wasm")),
    ("Defaults", embedded!("defaults-policy.wasm")),
    ("Require", embedded!("require-policy.wasm")),
];

/// The two sorts of guest.
#[derive(Clone, Copy, Debug, PartialEq, strum_macros::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Role {
    Mode,
    Policy,
}

impl Role {
    fn table(self) -> &'static [(&'static str, &'static [u8])] {
        match self {
            Self::Mode => &MODES,
            Self::Policy => &POLICIES,
        }
    }

    pub fn builtin(self, name: &str) -> Option<&'static [u8]> {
        self.table()
            .iter()
            .find(|(known, _)| *known == name)
            .map(|(_, component)| *component)
    }

    pub fn builtin_names(self) -> Vec<&'static str> {
        self.table().iter().map(|(name, _)| *name).collect()
    }

    /// The name of the built-in guest that this is.
    pub fn builtin_name(self, component: &[u8]) -> Option<&'static str> {
        self.table()
            .iter()
            .find(|(_, known)| *known == component)
            .map(|(name, _)| *name)
    }

    /// What `build` calls a component, and so its usual key in a ConfigMap.
    pub fn file_name(self) -> String {
        format!("{self}.wasm")
    }
}
