//! The types and functions that are generated from `policy.wit` and `supervisor.wit`.
#![allow(missing_docs, unsafe_code, reason = "generated bindings")]

wit_bindgen::generate!({
    path: ["wit", "src/supervisor.wit"],
    world: "rayprism:supervisor/supervising-policy",
    generate_all,
    additional_derives: [PartialEq, Clone],
    pub_export_macro: true,
    export_macro_name: "export_world",
    default_bindings_module: "rayprism_policy_sdk::export",
});
