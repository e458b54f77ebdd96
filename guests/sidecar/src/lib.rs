//! The component. Its logic is in `mode.rs`.

mod mode;

rayprism_sdk::export_mode!(mode::Sidecar);
