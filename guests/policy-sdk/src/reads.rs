//! What a call has read of its subject. The host is told, and spares later calls that would read the same.

use std::cell::RefCell;
use std::collections::BTreeSet;

use crate::export::rayprism::policy::reads;

thread_local! {
    static POINTERS: RefCell<BTreeSet<String>> = const { RefCell::new(BTreeSet::new()) };
}

/// Every way to the subject's contents must come through here, or a stale answer could admit a workload.
pub(crate) fn note(pointer: &str) {
    // The host counts each item of an array, whichever is named, so one pointer will do for them all.
    let mut general = String::with_capacity(pointer.len());
    for step in pointer.split('/').skip(1) {
        general.extend(["/", if step.parse::<usize>().is_ok() { "*" } else { step }]);
    }
    POINTERS.with_borrow_mut(|all| all.insert(general));
}

pub(crate) fn declare() {
    reads::declare(&Vec::from_iter(POINTERS.take()));
}
