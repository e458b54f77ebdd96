//! What a call has read of its subject. The host is told, and may skip later calls that would read the same.

use std::cell::RefCell;
use std::collections::BTreeSet;

use crate::bindings::rayprism::policy::reads;

thread_local! {
    /// The JSON Pointers that this call has read so far.
    static POINTERS: RefCell<BTreeSet<String>> = const { RefCell::new(BTreeSet::new()) };
}

/// Notes that the call's answer may depend on the value at `pointer`.
///
/// Every way to the subject's contents must come through here, or a stale answer could admit a workload.
pub(crate) fn note(pointer: &str) {
    // The host counts every item of an array, whichever is named, so one pointer with `*` will do for them all.
    let mut general = String::with_capacity(pointer.len());
    for step in pointer.split('/').skip(1) {
        let is_index = step.parse::<usize>().is_ok();
        general.push('/');
        general.push_str(if is_index { "*" } else { step });
    }
    POINTERS.with_borrow_mut(|pointers| pointers.insert(general));
}

/// Tells the host all that has been noted. A call does so once, at its end.
pub(crate) fn declare() {
    let pointers: Vec<String> = POINTERS.take().into_iter().collect();
    reads::declare(&pointers);
}
