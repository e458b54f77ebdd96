//! Signatures in each scheme, from `testdata`.

use super::{Signature, TrustedKeys, Untrusted};

/// Verifies `text` with the key and the signature of these names. Each signature in `testdata` is of the text `abc`.
fn verify(key: &str, signature: &str, text: &str) -> Result<(), Untrusted> {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/src/guests/signature/testdata");
    let read = |name: String| std::fs::read_to_string(format!("{folder}/{name}")).unwrap();
    let keys = TrustedKeys::parse(&read(format!("{key}.pub"))).unwrap();
    let signature = Signature::parse(read(format!("{signature}.sig")).as_bytes()).unwrap();
    keys.verify(text.as_bytes(), vec![signature]).map(drop)
}

#[test]
fn a_supported_scheme_verifies_only_what_was_signed() {
    for (key, signature) in [("rsa", "rsa-pss"), ("rsa", "rsa-sha512"), ("ed25519", "ed25519")] {
        assert_eq!(verify(key, signature, "abc"), Ok(()), "{signature}");
        assert!(verify(key, signature, "abd").is_err(), "{signature}");
    }
}

#[test]
fn an_unsupported_scheme_is_refused_by_name() {
    for (key, signature, name) in [
        ("p521", "p521", "P-521"),
        ("ed25519", "ed25519ph", "Ed25519ph"),
        ("rsa", "rsa-pss-long-salt", "RSA-PSS"),
    ] {
        let message = verify(key, signature, "abc").unwrap_err().to_string();
        assert!(
            message.contains(name) && message.contains("cosign generate-key-pair"),
            "{message}"
        );
    }
    assert_eq!(verify("p521", "rsa-pss", "abc"), Err(Untrusted::OtherKey));
    assert_eq!(verify("ed25519", "p521", "abc"), Err(Untrusted::OtherKey));
}
