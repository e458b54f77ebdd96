//! The types and functions that are generated from `mode.wit`.
#![allow(missing_docs, unsafe_code, reason = "generated bindings")]

wit_bindgen::generate!({
    path: "wit",
    world: "mode",
    additional_derives: [PartialEq, Clone],
    pub_export_macro: true,
    export_macro_name: "export_world",
    default_bindings_module: "rayprism_sdk::export",
});
