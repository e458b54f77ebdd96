//! The components that the binary carries as defaults. Nothing else in the host knows their names.

/// Includes a component that the build script has made.
macro_rules! embedded {
    ($file:literal) => {
        include_bytes!(concat!(env!("OUT_DIR"), "/", $file))
    };
}

/// Each built-in mode's name and component.
pub static MODES: [(&str, &[u8]); 4] = [
    ("K8sJobMode", embedded!("k8s-job-mode.wasm")),
    ("HTTPMode", embedded!("http-mode.wasm")),
    ("InteractiveMode", embedded!("interactive-mode.wasm")),
    ("SidecarMode", embedded!("sidecar-mode.wasm")),
];

/// Each built-in policy's name and component.
pub static POLICIES: [(&str, &[u8]); 5] = [
    ("Limits", embedded!("limits-policy.wasm")),
    ("Images", embedded!("images-policy.wasm")),
    ("Defaults", embedded!("defaults-policy.wasm")),
    ("Require", embedded!("require-policy.wasm")),
    ("Cel", embedded!("cel-policy.wasm")),
];
