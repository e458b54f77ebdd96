//! Keeping a guest's last answer. Guests are pure, so the answer stands for as long as the inputs are the same.

/// The last answer, with a fingerprint of all its inputs.
#[derive(Clone, Debug)]
pub(crate) struct Remembered<T>(Option<(u64, T)>);

impl<T> Default for Remembered<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T> Remembered<T> {
    /// Returns the answer if it was for the inputs with this fingerprint.
    pub fn get(&self, inputs_hash: u64) -> Option<&T> {
        let (last_hash, answer) = self.0.as_ref()?;
        (*last_hash == inputs_hash).then_some(answer)
    }

    /// Returns the answer, whatever the inputs were.
    pub fn latest(&self) -> Option<&T> {
        self.0.as_ref().map(|(_, answer)| answer)
    }

    pub fn remember(&mut self, inputs_hash: u64, answer: T) {
        self.0 = Some((inputs_hash, answer));
    }

    pub fn forget(&mut self) {
        self.0 = None;
    }
}
