//! Keeping a guest's last answer. Guests are pure, so the answer stands for as long as the question is the same.

/// The last answer, with a fingerprint of the whole question.
#[derive(Clone, Debug)]
pub(crate) struct Remembered<T>(Option<(u64, T)>);

impl<T> Default for Remembered<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T> Remembered<T> {
    /// Returns the answer if it was given to this question.
    pub fn answer_to(&self, question: u64) -> Option<&T> {
        let (asked, answer) = self.0.as_ref()?;
        (*asked == question).then_some(answer)
    }

    /// Returns the answer, whatever the question was.
    pub fn latest(&self) -> Option<&T> {
        self.0.as_ref().map(|(_, answer)| answer)
    }

    pub fn remember(&mut self, question: u64, answer: T) {
        self.0 = Some((question, answer));
    }

    pub fn forget(&mut self) {
        self.0 = None;
    }
}
