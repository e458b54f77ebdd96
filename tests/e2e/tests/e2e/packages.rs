//! The binary as users get it, with this checkout hidden from it.

use crate::lab::{Lab, assert_contains, stdout};
use crate::paths::workspace;

/// The first mount keeps the builds that the scaffolds share.
const SCRIPT: &str = r#"
    mkdir -p builds "$CHECKOUT/target/scaffolds"
    mount --bind "$CHECKOUT/target/scaffolds" builds
    if [[ -z ${INSTALLED:-} ]]; then
      tar -xzf "$CHECKOUT"/target/rayprism-*.tar.gz
    else
      cp -r "$INSTALLED" rayprism
      ln -s rayprism rayprism/kubectl-rayprism
    fi
    mount -t tmpfs hidden "$CHECKOUT"
    export PATH=$PWD/rayprism:$PATH CARGO_TARGET_DIR=$PWD/builds

    rayprism mode new Packaged
    cd Packaged
    rayprism mode test
    rayprism operator --watch-namespace "$NS" --enable-leader-election=false --metrics-addr=0 \
      --health-probe-bind-address=0 --mode Packaged=dist/mode.wasm >operator.log 2>&1 &
    trap 'kill $!' EXIT
    kubectl apply -f job.yaml
    kubectl wait --for=condition=Complete --timeout=300s rayjob/hello
    kubectl rayprism --kubeconfig "$KUBECONFIG" --context lab -n "$NS" explain hello
    kubectl rayprism --help
"#;

/// It takes the archive from `make dist`, or else the folder that `INSTALLED` names.
#[test]
fn the_packaged_binary_scaffolds_a_mode_and_runs_a_job() {
    let lab = Lab::alone("packaged");
    let mut bash = lab.command("unshare");
    bash.args(["--mount", "bash", "-euo", "pipefail", "-c", SCRIPT]);
    let output = stdout(
        bash.env("CHECKOUT", workspace())
            .env("NS", &lab.namespace)
            .output()
            .unwrap(),
    );
    assert_contains(&output, "rayjob.ray.io/hello condition met");
    assert_contains(&output, &format!("RayJob {}/hello", lab.namespace));
    assert_contains(&output, "Usage: kubectl rayprism");
    lab.job_succeeds("hello");
}
