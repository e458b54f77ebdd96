//! The components that the binary carries as defaults. Nothing else in the host knows their names.

macro_rules! embedded {
    ($file:literal) => {
        include_bytes!(concat!(env!("OUT_DIR"), "/", $file))
    };
}

pub static ALL: [(&str, &[u8]); 4] = [
    ("K8sJobMode", embedded!("k8s-job-mode.wasm")),
    ("HTTPMode", embedded!("http-mode.wasm")),
    ("InteractiveMode", embedded!("interactive-mode.wasm")),
    ("SidecarMode", embedded!("sidecar-mode.wasm")),
];

pub fn component(mode: &str) -> Option<&'static [u8]> {
    ALL.iter().find(|(name, _)| *name == mode).map(|(_, bytes)| *bytes)
}

pub fn names() -> impl Iterator<Item = &'static str> {
    ALL.iter().map(|(name, _)| *name)
}
