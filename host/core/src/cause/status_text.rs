//! How a cause is stored in a status.
//!
//! KubeRay's CRDs prune any field of our own, so the kind ends the message, in brackets:
//! `The head Pod cannot pull the image ray:0 for container ray [ImagePull]`.

use super::{Cause, CauseKind};

impl Cause {
    /// Returns the text for a status's message or reason.
    pub fn to_status(&self) -> String {
        if self.kind == CauseKind::Unknown || self.message.is_empty() {
            return self.message.clone();
        }
        format!("{} [{}]", self.message, self.kind.name())
    }

    /// Reads such a text back. A text that names no kind is all message, and its kind is `Unknown`.
    pub fn from_status(text: &str) -> Self {
        if let Some(unclosed) = text.strip_suffix(']')
            && let Some((message, name)) = unclosed.rsplit_once(" [")
            && let Some(kind) = CauseKind::from_name(name)
            && kind != CauseKind::Unknown
            && !message.is_empty()
        {
            return kind.because(message);
        }
        CauseKind::Unknown.because(text)
    }

    /// Reads a text that is empty while nothing is wrong, such as a cluster's `status.reason`.
    pub fn from_optional_status(text: &str) -> Option<Self> {
        if text.is_empty() {
            None
        } else {
            Some(Self::from_status(text))
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn only_a_known_kind_at_the_very_end_counts() {
        for (text, kind, message) in [
            ("no image [ImagePull]", CauseKind::ImagePull, "no image"),
            ("a [ImagePull] b [NoHead]", CauseKind::NoHead, "a [ImagePull] b"),
            ("a [ImagePull] b", CauseKind::Unknown, "a [ImagePull] b"),
            ("IndexError: items [3]", CauseKind::Unknown, "IndexError: items [3]"),
        ] {
            assert_eq!(Cause::from_status(text), kind.because(message));
        }
    }

    proptest! {
        #[test]
        fn any_wording_keeps_its_kind(message in "(.| \\[NoHead\\]){1,20}") {
            let cause = CauseKind::ImagePull.because(message);
            prop_assert_eq!(Cause::from_status(&cause.to_status()), cause);
        }

        /// Otherwise a status that was only read would be written again.
        #[test]
        fn any_text_is_stored_as_it_was_read(text in "(.| \\[(NoHead|Unknown|)\\]){0,4}") {
            prop_assert_eq!(Cause::from_status(&text).to_status(), text);
        }
    }
}
