//! The end of a running log, held in memory.

use parking_lot::Mutex;

/// The end of a log as it was last read. The keeper leaves it here for the task that saves the log.
#[derive(Default)]
pub(super) struct LastRead {
    bytes: Mutex<Vec<u8>>,
}

impl LastRead {
    pub fn get(&self) -> Vec<u8> {
        self.bytes.lock().clone()
    }

    pub fn set(&self, end: Vec<u8>) {
        *self.bytes.lock() = end;
    }

    /// Replaces what is held with `end`, unless it ends with `end` already. Returns whether it was replaced.
    pub fn update(&self, end: Vec<u8>) -> bool {
        let mut bytes = self.bytes.lock();
        if bytes.ends_with(&end) {
            return false;
        }
        *bytes = end;
        true
    }
}
