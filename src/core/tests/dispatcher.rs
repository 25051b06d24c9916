//! Why the log has no `Layer`: an event reaches one only through a dispatcher, and a hook may not allocate.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use tamer_core::log::{Event, Explainer, Kind, Line, Origin, write_event};
use tracing_core::Dispatch;
use tracing_core::subscriber::NoSubscriber;
use tracing_subscriber::layer::{Identity, Layer};

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

struct Counting;

// SAFETY: the system's allocator does the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller keeps the same contract.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static COUNTING: Counting = Counting;

fn allocations(work: impl FnOnce()) -> usize {
    let before = ALLOCATIONS.get();
    work();
    ALLOCATIONS.get() - before
}

#[test]
fn a_dispatcher_allocates_and_a_line_does_not() {
    assert!(allocations(|| drop(Dispatch::new(Identity::new().with_subscriber(NoSubscriber::new())))) > 0);

    let (mut line, cause) = (Line::default(), |to: Explainer| tamer_core::explain!(to, "code", ("why"), ("Fix.")));
    let origin = Origin { pid: 1, program: b"p", unix_millis: 0, json: false };
    assert_eq!(
        allocations(|| write_event(&origin, &Event::new(Kind::Cut, format_args!("what"), &cause), &mut line)),
        0
    );
    assert_eq!(&*line, b"tamer[1 p]: what: why. Fix.\n");
}
